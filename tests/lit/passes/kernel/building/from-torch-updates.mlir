// RUN: smelt-opt %s --convert-torch-to-kernels | smelt-opt | filecheck %s

!whole = !torch.vtensor<[8,4],f32>
!rows = !torch.vtensor<[2,4],f32>
!corner = !torch.vtensor<[2,1],f32>

// CHECK-LABEL: func.func @a_write_to_a_view_of_a_view_is_one_update
// CHECK-NEXT:    kernel.compute(%arg0, %arg1)
// CHECK-NEXT:      out0: f32[8, 4] = in0
// CHECK-NEXT:      for i0 < 2 {
// CHECK-NEXT:        out0[i0 + 2, 1] = in1[i0, 0]
// CHECK-NOT:     kernel.compute
func.func @a_write_to_a_view_of_a_view_is_one_update(%x: !whole, %new: !corner) -> !whole {
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %4 = torch.constant.int 4
  %rows = torch.aten.slice.Tensor %x, %0, %2, %4, %1 : !whole, !torch.int, !torch.int, !torch.int, !torch.int -> !rows
  %changed = torch.aten.slice_scatter %rows, %new, %1, %1, %2, %1 : !rows, !corner, !torch.int, !torch.int, !torch.int, !torch.int -> !rows
  %y = torch.aten.slice_scatter %x, %changed, %0, %2, %4, %1 : !whole, !rows, !torch.int, !torch.int, !torch.int, !torch.int -> !whole
  return %y : !whole
}

// CHECK-LABEL: func.func @a_part_that_is_computed_from_itself_is_read_in_place
// CHECK:         out0[i0, i1] = neg(out0[i0, i1])
// CHECK-NOT:     kernel.compute
func.func @a_part_that_is_computed_from_itself_is_read_in_place(%x: !whole) -> !whole {
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %rows = torch.aten.slice.Tensor %x, %0, %0, %2, %1 : !whole, !torch.int, !torch.int, !torch.int, !torch.int -> !rows
  %new = torch.aten.neg %rows : !rows -> !rows
  %y = torch.aten.slice_scatter %x, %new, %0, %0, %2, %1 : !whole, !rows, !torch.int, !torch.int, !torch.int, !torch.int -> !whole
  return %y : !whole
}

// CHECK-LABEL: func.func @a_source_elsewhere_in_the_tensor_is_read_first
// CHECK:         %[[SOURCE:.*]] = kernel.compute(%arg0)
// CHECK-NEXT:      out0: f32[2, 4]
// CHECK:         kernel.compute(%arg0, %[[SOURCE]])
// CHECK:           out0[i0 + 1, i1] = in1[i0, i1]
func.func @a_source_elsewhere_in_the_tensor_is_read_first(%x: !whole) -> !whole {
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %3 = torch.constant.int 3
  %rows = torch.aten.slice.Tensor %x, %0, %0, %2, %1 : !whole, !torch.int, !torch.int, !torch.int, !torch.int -> !rows
  %y = torch.aten.slice_scatter %x, %rows, %0, %1, %3, %1 : !whole, !rows, !torch.int, !torch.int, !torch.int, !torch.int -> !whole
  return %y : !whole
}

// CHECK-LABEL: func.func @an_old_part_that_is_needed_later_is_saved_before_the_write
// CHECK:         %[[OLD:.*]] = kernel.compute(%arg0)
// CHECK-NEXT:      out0: f32[2, 4]
// CHECK:         kernel.compute(%arg0, %arg1)
// CHECK:         kernel.compute(%[[OLD]])
// CHECK:           neg(
func.func @an_old_part_that_is_needed_later_is_saved_before_the_write(%x: !whole, %new: !rows) -> (!whole, !rows) {
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %rows = torch.aten.slice.Tensor %x, %0, %0, %2, %1 : !whole, !torch.int, !torch.int, !torch.int, !torch.int -> !rows
  %y = torch.aten.slice_scatter %x, %new, %0, %0, %2, %1 : !whole, !rows, !torch.int, !torch.int, !torch.int, !torch.int -> !whole
  %late = torch.aten.neg %rows : !rows -> !rows
  return %y, %late : !whole, !rows
}
