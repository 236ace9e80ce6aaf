// RUN: smelt-opt %s --torch-backend-to-linalg-on-tensors-backend-pipeline | filecheck %s

// CHECK-NOT:   func.func private
// CHECK-LABEL: func.func @calls_are_inlined(%arg0: tensor<3xf32>) -> tensor<3xf32>
// CHECK:         math.tanh
func.func private @activate(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  %y = torch.aten.tanh %x : !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}
func.func @calls_are_inlined(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  %y = call @activate(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @a_lowered_function_stays
// CHECK-NEXT:    return %arg0 : tensor<3xf32>
func.func @a_lowered_function_stays(%x: tensor<3xf32>) -> tensor<3xf32> {
  return %x : tensor<3xf32>
}
