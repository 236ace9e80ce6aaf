// RUN: smelt-opt %s --torch-maximize-value-semantics | filecheck %s

!value = !torch.vtensor
!tensor = !torch.tensor

// CHECK-LABEL: func.func @a_write_goes_up_the_views_and_down_to_a_sibling
// CHECK:         %[[TURNED:.*]] = torch.aten.t %arg0
// CHECK:         %[[SCATTERED:.*]] = torch.aten.select_scatter %[[TURNED]], %arg1, %arg2, %arg2
// CHECK:         %[[WHOLE:.*]] = torch.aten.t %[[SCATTERED]]
// CHECK:         %[[SIBLING:.*]] = torch.aten.unsqueeze %[[WHOLE]]
// CHECK:         return %arg0, %[[SIBLING]]
func.func @a_write_goes_up_the_views_and_down_to_a_sibling(%x: !value, %new: !value, %n: !torch.int) -> (!value, !value) {
  %whole = torch.copy.to_tensor %x : !tensor
  %before = torch.copy.to_vtensor %whole : !value
  %sibling = torch.aten.unsqueeze %whole, %n : !tensor, !torch.int -> !tensor
  %turned = torch.aten.t %whole : !tensor -> !tensor
  %column = torch.aten.select.int %turned, %n, %n : !tensor, !torch.int, !torch.int -> !tensor
  torch.overwrite.tensor.contents %new overwrites %column : !value, !tensor
  %after = torch.copy.to_vtensor %sibling : !value
  return %before, %after : !value, !value
}

// CHECK-LABEL: func.func @a_view_with_no_inverse_scatters_by_position
// CHECK:         torch.aten.arange
// CHECK:         %[[POSITIONS:.*]] = torch.aten.unfold
// CHECK:         %[[INDICES:.*]] = torch.prim.ListConstruct %[[POSITIONS]]
// CHECK:         torch.aten.index_put %{{.*}}, %[[INDICES]], %arg1
func.func @a_view_with_no_inverse_scatters_by_position(%x: !value, %new: !value, %n: !torch.int) -> !value {
  %whole = torch.copy.to_tensor %x : !tensor
  %windows = torch.aten.unfold %whole, %n, %n, %n : !tensor, !torch.int, !torch.int, !torch.int -> !tensor
  torch.overwrite.tensor.contents %new overwrites %windows : !value, !tensor
  %after = torch.copy.to_vtensor %whole : !value
  return %after : !value
}

// CHECK-LABEL: func.func @a_mutated_argument_becomes_an_update
// CHECK-SAME:    (%arg0: !torch.vtensor, %arg1: !torch.vtensor) -> (!torch.vtensor {smelt.update = 1 : i64})
// CHECK-NEXT:    return %arg0
func.func @a_mutated_argument_becomes_an_update(%read: !tensor, %written: !tensor) {
  %new = torch.copy.to_vtensor %read : !value
  torch.overwrite.tensor.contents %new overwrites %written : !value, !tensor
  return
}

// CHECK-LABEL: func.func @a_branch_yields_what_it_writes
// CHECK-NEXT:    %[[MERGED:.*]] = torch.prim.If %arg2 -> (!torch.vtensor) {
// CHECK-NEXT:      torch.prim.If.yield %arg1
// CHECK-NEXT:    } else {
// CHECK-NEXT:      torch.prim.If.yield %arg0
// CHECK:         return %[[MERGED]]
func.func @a_branch_yields_what_it_writes(%x: !value, %new: !value, %flag: !torch.bool) -> !value {
  %tensor = torch.copy.to_tensor %x : !tensor
  torch.prim.If %flag -> () {
    torch.overwrite.tensor.contents %new overwrites %tensor : !value, !tensor
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  %after = torch.copy.to_vtensor %tensor : !value
  return %after : !value
}

// CHECK-LABEL: func.func @a_loop_carries_what_it_writes
// CHECK:         %[[FINAL:.*]] = torch.prim.Loop %arg2, %true, init(%arg0) {
// CHECK-NEXT:    ^bb0(%[[INDEX:.*]]: !torch.int, %[[SO_FAR:.*]]: !torch.vtensor):
// CHECK-NEXT:      %[[NEXT:.*]] = torch.aten.select_scatter %[[SO_FAR]], %arg1, %int0, %[[INDEX]]
// CHECK-NEXT:      torch.prim.Loop.condition %true, iter(%[[NEXT]] : !torch.vtensor)
// CHECK:         return %[[FINAL]]
func.func @a_loop_carries_what_it_writes(%x: !value, %new: !value, %n: !torch.int) -> !value {
  %true = torch.constant.bool true
  %dim = torch.constant.int 0
  %tensor = torch.copy.to_tensor %x : !tensor
  torch.prim.Loop %n, %true, init() {
  ^bb0(%index: !torch.int):
    %row = torch.aten.select.int %tensor, %dim, %index : !tensor, !torch.int, !torch.int -> !tensor
    torch.overwrite.tensor.contents %new overwrites %row : !value, !tensor
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  %after = torch.copy.to_vtensor %tensor : !value
  return %after : !value
}

// CHECK-LABEL: func.func @a_write_that_may_or_may_not_reach_a_later_read_stays
// CHECK:         torch.overwrite.tensor.contents
func.func @a_write_that_may_or_may_not_reach_a_later_read_stays(%x: !value, %new: !value, %flag: !torch.bool) -> !value {
  %left = torch.copy.to_tensor %x : !tensor
  %right = torch.copy.to_tensor %x : !tensor
  %either = torch.prim.If %flag -> (!tensor) {
    torch.prim.If.yield %left : !tensor
  } else {
    torch.prim.If.yield %right : !tensor
  }
  torch.overwrite.tensor.contents %new overwrites %either : !value, !tensor
  %after = torch.copy.to_vtensor %left : !value
  return %after : !value
}

// CHECK-LABEL: func.func @strides_decide_that_contiguous_copies
// CHECK-NEXT:    return %arg0
func.func @strides_decide_that_contiguous_copies(%x: !torch.vtensor<[2,3],f32>, %new: !value) -> !torch.vtensor<[2,3],f32> {
  %format = torch.constant.int 0
  %whole = torch.copy.to_tensor %x : !torch.tensor<[2,3],f32>
  %turned = torch.aten.t %whole : !torch.tensor<[2,3],f32> -> !tensor
  %copy = torch.aten.contiguous %turned, %format : !tensor, !torch.int -> !tensor
  torch.overwrite.tensor.contents %new overwrites %copy : !value, !tensor
  %after = torch.copy.to_vtensor %whole : !torch.vtensor<[2,3],f32>
  return %after : !torch.vtensor<[2,3],f32>
}
