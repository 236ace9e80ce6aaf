// RUN: smelt-opt %s --torch-narrow-to-bf16 | filecheck %s
// RUN: smelt-opt %s --torch-narrow-to-bf16=winograd=false | filecheck %s --check-prefix=DIRECT
// RUN: not smelt-opt %s --torch-narrow-to-bf16=keep-wide=head 2>&1 | filecheck %s --check-prefix=TYPO

// TYPO: error: no layer is named 'head'

// CHECK-LABEL: func.func @weights_are_stored_narrow_and_data_is_rounded
// CHECK-DAG:     %[[W:.*]] = torch.vtensor.literal({{.*}}) : !torch.vtensor<[8,4],bf16>
// CHECK:         %[[X:.*]] = torch.aten.to.dtype %arg0{{.*}} -> !torch.vtensor<[?,8],bf16>
// CHECK:         %[[WIDE:.*]] = torch.aten.to.dtype %[[X]]{{.*}} -> !torch.vtensor<[?,8],f32>
// CHECK:         torch.aten.mm %[[WIDE]], {{.*}} -> !torch.vtensor<[?,4],f32>
func.func @weights_are_stored_narrow_and_data_is_rounded(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,4],f32> {
  %w = torch.vtensor.literal(dense<[[1.1, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0]]> : tensor<8x4xf32>) : !torch.vtensor<[8,4],f32>
  %y = torch.aten.mm %x, %w : !torch.vtensor<[?,8],f32>, !torch.vtensor<[8,4],f32> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// CHECK-LABEL: func.func @a_product_of_two_activations_is_left_alone
// CHECK-NOT:     bf16
// CHECK:         return
func.func @a_product_of_two_activations_is_left_alone(%x: !torch.vtensor<[8,8],f32>) -> !torch.vtensor<[8,8],f32> {
  %e = torch.aten.exp %x : !torch.vtensor<[8,8],f32> -> !torch.vtensor<[8,8],f32>
  %y = torch.aten.mm %x, %e : !torch.vtensor<[8,8],f32>, !torch.vtensor<[8,8],f32> -> !torch.vtensor<[8,8],f32>
  return %y : !torch.vtensor<[8,8],f32>
}

// CHECK-LABEL: func.func @a_convolution_is_left_for_winograd
// CHECK-NOT:     bf16
// CHECK:         return
// DIRECT-LABEL: func.func @a_convolution_is_left_for_winograd
// DIRECT:        -> !torch.vtensor<[1,16,32,32],bf16>
func.func @a_convolution_is_left_for_winograd(%x: !torch.vtensor<[1,16,32,32],f32>) -> !torch.vtensor<[1,16,32,32],f32> {
  %w = torch.vtensor.literal(dense<0.3> : tensor<16x16x3x3xf32>) : !torch.vtensor<[16,16,3,3],f32>
  %none = torch.constant.none
  %false = torch.constant.bool false
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %zeros = torch.prim.ListConstruct %zero, %zero : (!torch.int, !torch.int) -> !torch.list<int>
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.convolution %x, %w, %none, %ones, %ones, %ones, %false, %zeros, %one : !torch.vtensor<[1,16,32,32],f32>, !torch.vtensor<[16,16,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int -> !torch.vtensor<[1,16,32,32],f32>
  return %y : !torch.vtensor<[1,16,32,32],f32>
}

// CHECK-LABEL: func.func @a_large_depthwise_input_is_rounded_ahead_of_its_padding
// CHECK:         %[[X:.*]] = torch.aten.to.dtype {{.*}} -> !torch.vtensor<[1,32,256,256],bf16>
// CHECK:         %[[WIDE:.*]] = torch.aten.to.dtype %[[X]]
// CHECK:         %[[PADDED:.*]] = torch.aten.constant_pad_nd %[[WIDE]]
// CHECK:         torch.aten.convolution %[[PADDED]]
func.func @a_large_depthwise_input_is_rounded_ahead_of_its_padding(%x: !torch.vtensor<[1,32,256,256],f32>) -> !torch.vtensor<[1,32,254,256],f32> {
  %w = torch.vtensor.literal(dense<0.3> : tensor<32x1x3x3xf32>) : !torch.vtensor<[32,1,3,3],f32>
  %none = torch.constant.none
  %false = torch.constant.bool false
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %groups = torch.constant.int 32
  %zeros = torch.prim.ListConstruct %zero, %zero : (!torch.int, !torch.int) -> !torch.list<int>
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %e = torch.aten.exp %x : !torch.vtensor<[1,32,256,256],f32> -> !torch.vtensor<[1,32,256,256],f32>
  %p = torch.aten.constant_pad_nd %e, %ones, %zero : !torch.vtensor<[1,32,256,256],f32>, !torch.list<int>, !torch.int -> !torch.vtensor<[1,32,256,258],f32>
  %y = torch.aten.convolution %p, %w, %none, %ones, %zeros, %ones, %false, %zeros, %groups : !torch.vtensor<[1,32,256,258],f32>, !torch.vtensor<[32,1,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int -> !torch.vtensor<[1,32,254,256],f32>
  return %y : !torch.vtensor<[1,32,254,256],f32>
}
