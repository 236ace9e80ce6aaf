// RUN: smelt-opt %s --torch-onnx-choose-branches | filecheck %s

// CHECK-LABEL: func.func @only_a_matrix_can_be_multiplied
// CHECK:         %[[OTHERWISE:.*]] = torch.aten.__not__ %arg0
// CHECK:         torch.aten._assert_scalar %[[OTHERWISE]]
// CHECK:         torch.prim.If %false
func.func @only_a_matrix_can_be_multiplied(%flag: !torch.bool, %vector: !torch.vtensor<[3],f32>, %matrix: !torch.vtensor<[3,3],f32>) -> !torch.vtensor {
  %a = torch.tensor_static_info_cast %vector : !torch.vtensor<[3],f32> to !torch.vtensor
  %b = torch.tensor_static_info_cast %matrix : !torch.vtensor<[3,3],f32> to !torch.vtensor
  %either = torch.prim.If %flag -> (!torch.vtensor) {
    torch.prim.If.yield %a : !torch.vtensor
  } else {
    torch.prim.If.yield %b : !torch.vtensor
  }
  %y = torch.aten.mm %either, %b : !torch.vtensor, !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @either_rank_can_be_negated
// CHECK-NOT:     torch.constant.bool
// CHECK:         torch.prim.If %arg0
func.func @either_rank_can_be_negated(%flag: !torch.bool, %vector: !torch.vtensor<[3],f32>, %matrix: !torch.vtensor<[3,3],f32>) -> !torch.vtensor {
  %a = torch.tensor_static_info_cast %vector : !torch.vtensor<[3],f32> to !torch.vtensor
  %b = torch.tensor_static_info_cast %matrix : !torch.vtensor<[3,3],f32> to !torch.vtensor
  %either = torch.prim.If %flag -> (!torch.vtensor) {
    torch.prim.If.yield %a : !torch.vtensor
  } else {
    torch.prim.If.yield %b : !torch.vtensor
  }
  %y = torch.aten.neg %either : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}
