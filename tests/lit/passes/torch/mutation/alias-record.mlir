// RUN: smelt-opt %s --torch-record-aliases --canonicalize --torch-record-aliases=folded=true --torch-record-aliases | filecheck %s

!row = !torch.vtensor<[4],f32>

// CHECK-LABEL: func.func @detach_keeps_the_link_and_clone_does_not
// CHECK-SAME:    -> (!torch.vtensor<[4],f32> {smelt.alias = 1 : i64}, !torch.vtensor<[4],f32> {smelt.fresh}, !torch.int) {
// CHECK-NEXT:    return %arg1, %arg1, %arg0
func.func @detach_keeps_the_link_and_clone_does_not(%n: !torch.int, %x: !row) -> (!row, !row, !torch.int) {
  %none = torch.constant.none
  %detached = torch.aten.detach %x : !row -> !row
  %copy = torch.aten.clone %x, %none : !row, !torch.none -> !row
  return %detached, %copy, %n : !row, !row, !torch.int
}

// CHECK-LABEL: func.func @an_in_place_op_gives_its_operand
// CHECK-SAME:    -> (!torch.tensor {smelt.alias = 0 : i64}, !torch.tensor) {
func.func @an_in_place_op_gives_its_operand(%x: !torch.tensor) -> (!torch.tensor, !torch.tensor) {
  %same = torch.aten.neg_ %x : !torch.tensor -> !torch.tensor
  %view = torch.aten.t %x : !torch.tensor -> !torch.tensor
  return %same, %view : !torch.tensor, !torch.tensor
}

// CHECK-LABEL: func.func @the_old_value_of_an_updated_argument_is_no_alias
// CHECK-SAME:    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> {smelt.update = 0 : i64}) {
func.func @the_old_value_of_an_updated_argument_is_no_alias(%x: !row) -> (!row, !row {smelt.update = 0 : i64}) {
  %new = torch.aten.neg %x : !row -> !row
  return %x, %new : !row, !row
}
