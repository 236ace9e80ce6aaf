// RUN: smelt-opt %s --torch-refine-public-return | filecheck %s

// CHECK-LABEL: func.func @widening_is_undone_and_narrowing_is_not
// CHECK-SAME:    -> (!torch.vtensor<[?],f16>, !torch.vtensor<[6],f16>, !torch.int)
func.func @widening_is_undone_and_narrowing_is_not(%x: !torch.vtensor<[?],f16>, %n: !torch.int) -> (!torch.tensor, !torch.vtensor<[6],f16>, !torch.number) {
  %erased = torch.tensor_static_info_cast %x : !torch.vtensor<[?],f16> to !torch.vtensor
  %mutable = torch.copy.to_tensor %erased : !torch.tensor
  %typed = torch.tensor_static_info_cast %x : !torch.vtensor<[?],f16> to !torch.vtensor<[6],f16>
  %number = torch.derefine %n : !torch.int to !torch.number
  return %mutable, %typed, %number : !torch.tensor, !torch.vtensor<[6],f16>, !torch.number
}

// CHECK-LABEL: func.func @a_tensor_written_through_a_view_is_read_at_the_end
// CHECK:         torch.aten.neg_
// CHECK-NEXT:    %[[FINAL:.*]] = torch.copy.to_vtensor
// CHECK-NEXT:    return %[[FINAL]] : !torch.vtensor
func.func @a_tensor_written_through_a_view_is_read_at_the_end(%x: !torch.vtensor) -> !torch.tensor {
  %mutable = torch.copy.to_tensor %x : !torch.tensor
  %view = torch.aten.t %mutable : !torch.tensor -> !torch.tensor
  %same = torch.aten.neg_ %view : !torch.tensor -> !torch.tensor
  return %mutable : !torch.tensor
}

// CHECK-LABEL: func.func @a_function_that_is_called_keeps_its_type
// CHECK-SAME:    -> !torch.number
func.func @a_function_that_is_called_keeps_its_type(%n: !torch.int) -> !torch.number {
  %number = torch.derefine %n : !torch.int to !torch.number
  return %number : !torch.number
}
func.func private @caller(%n: !torch.int) {
  %number = call @a_function_that_is_called_keeps_its_type(%n) : (!torch.int) -> !torch.number
  return
}
