// RUN: smelt-opt %s --torch-onnx-prepare | filecheck %s

// CHECK-LABEL: func.func @constants_become_literals
// CHECK:         torch.vtensor.literal(dense<[1, 2]> : tensor<2xsi64>)
// CHECK:         torch.vtensor.literal(dense<5.000000e-01> : tensor<f32>)
func.func @constants_become_literals() -> (!torch.vtensor<[2],si64>, !torch.vtensor<[],f32>) attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %sizes = torch.operator "onnx.Constant"() {torch.onnx.value_ints = [1 : si64, 2 : si64]} : () -> !torch.vtensor<[2],si64>
  %half = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<f32>} : () -> !torch.vtensor<[],f32>
  return %sizes, %half : !torch.vtensor<[2],si64>, !torch.vtensor<[],f32>
}

// CHECK-LABEL: func.func @a_rank_of_zero_is_not_believed
// CHECK:         "onnx.Relu"(%arg0) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<*,f32>
func.func @a_rank_of_zero_is_not_believed(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[],f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.Relu"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// CHECK-LABEL: func.func @the_else_branch_is_written_first
// CHECK:         torch.prim.If
// CHECK-NEXT:      "onnx.Neg"
// CHECK:         else
// CHECK-NEXT:      "onnx.Abs"
func.func @the_else_branch_is_written_first(%c: !torch.vtensor<[],i1>, %x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[3],f32> {
    %else = torch.operator "onnx.Abs"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %else : !torch.vtensor<[3],f32>
  }, {
    %then = torch.operator "onnx.Neg"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %then : !torch.vtensor<[3],f32>
  }
  return %y : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @other_operators_are_left_alone
// CHECK-NEXT:    torch.operator "mine.Constant"() : () -> !torch.vtensor<[],f32>
func.func @other_operators_are_left_alone() -> !torch.vtensor<[],f32> {
  %y = torch.operator "mine.Constant"() : () -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}
