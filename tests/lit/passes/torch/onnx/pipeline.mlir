// RUN: smelt-opt %s --torch-onnx-to-torch-backend-pipeline | filecheck %s
// RUN: smelt-opt %s --convert-torch-onnx-to-torch | filecheck %s

// CHECK-LABEL: func.func @a_shape_passes_through_tensors
// CHECK-SAME:    -> !torch.vtensor<[?,12],f32>
// CHECK-NOT:     torch.aten.cat
func.func @a_shape_passes_through_tensors(%x: !torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[],f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %first = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0> : tensor<1xsi64>} : () -> !torch.vtensor<[1],si64>
  %rest = torch.operator "onnx.Constant"() {torch.onnx.value = dense<-1> : tensor<1xsi64>} : () -> !torch.vtensor<[1],si64>
  %shape = torch.operator "onnx.Shape"(%x) : (!torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[3],si64>
  %batch = torch.operator "onnx.Gather"(%shape, %first) : (!torch.vtensor<[3],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[1],si64>
  %new = torch.operator "onnx.Concat"(%batch, %rest) {torch.onnx.axis = 0 : si64} : (!torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Reshape"(%x, %new) : (!torch.vtensor<[?,3,4],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// CHECK-LABEL: func.func @the_opset_picks_the_definition
// CHECK:         torch.aten.sum.dim_IntList {{.*}} -> !torch.vtensor<[2,1],f32>
func.func @the_opset_picks_the_definition(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[2,3,4],f32> attributes {torch.onnx_meta.opset_version = 11 : si64} {
  %y = torch.operator "onnx.Softmax"(%x) : (!torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}
