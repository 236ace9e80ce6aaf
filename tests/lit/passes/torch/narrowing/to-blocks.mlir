// RUN: smelt-opt %s --torch-narrow-weights=bits=4 | filecheck %s
// RUN: not smelt-opt %s --torch-narrow-weights=bits=3 2>&1 | filecheck %s --check-prefix=THREE

// THREE: bits must be 4 or 8, not 3

// CHECK-LABEL: func.func @two_codes_share_a_byte_and_activations_become_int8
// CHECK-DAG:     torch.vtensor.literal({{.*}}) : !torch.vtensor<[8,2,1,16],ui8>
// CHECK-DAG:     torch.vtensor.literal({{.*}}) : !torch.vtensor<[8,2,1],{{bf16|f32}}>
// CHECK:         torch.aten.amax {{.*}} -> !torch.vtensor<[?,2,1],f32>
// CHECK:         torch.aten.to.dtype {{.*}} -> !torch.vtensor<[?,2,32],si8>
// CHECK:         torch.aten.mm {{.*}} -> !torch.vtensor<[?,8],f32>
func.func @two_codes_share_a_byte_and_activations_become_int8(%x: !torch.vtensor<[?,64],f32>) -> !torch.vtensor<[?,8],f32> {
  %w = torch.vtensor.literal(dense<0.3> : tensor<64x8xf32>) : !torch.vtensor<[64,8],f32>
  %y = torch.aten.mm %x, %w : !torch.vtensor<[?,64],f32>, !torch.vtensor<[64,8],f32> -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// CHECK-LABEL: func.func @a_depth_of_less_than_a_block_is_left_alone
// CHECK-NOT:     si8
// CHECK:         return
func.func @a_depth_of_less_than_a_block_is_left_alone(%x: !torch.vtensor<[?,16],f32>) -> !torch.vtensor<[?,8],f32> {
  %w = torch.vtensor.literal(dense<0.3> : tensor<16x8xf32>) : !torch.vtensor<[16,8],f32>
  %y = torch.aten.mm %x, %w : !torch.vtensor<[?,16],f32>, !torch.vtensor<[16,8],f32> -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}
