// RUN: smelt-opt %s --torch-resolve-strides --split-input-file --verify-diagnostics | filecheck %s

!square = !torch.vtensor<[4,4],f32>
!row = !torch.vtensor<[4],f32>
!ints = !torch.list<int>

// CHECK-LABEL: func.func @an_offset_counts_from_the_start_of_the_storage
// CHECK-SAME:    {smelt.layout = {{.*}}dense{{.*}}offset = 0 : i64
// CHECK:         torch.aten.as_strided %arg0, {{.*}} {smelt.row_major}
func.func @an_offset_counts_from_the_start_of_the_storage(%x: !square, %sizes: !ints, %n: !torch.int) -> !row {
  %row = torch.aten.select.int %x, %n, %n : !square, !torch.int, !torch.int -> !row
  %y = torch.aten.as_strided %row, %sizes, %sizes, %n : !row, !ints, !ints, !torch.int -> !row
  return %y : !row
}

// CHECK-LABEL: func.func @a_contiguous_copy_is_its_own_storage
// CHECK-NOT:     smelt.layout
// CHECK:         %[[COPY:.*]] = torch.aten.clone
// CHECK:         torch.aten.as_strided %[[COPY]], {{.*}} {smelt.row_major}
func.func @a_contiguous_copy_is_its_own_storage(%x: !square, %sizes: !ints, %n: !torch.int) -> !row {
  %contiguous = torch.constant.int 0
  %t = torch.aten.t %x : !square -> !square
  %copy = torch.aten.clone %t, %contiguous : !square, !torch.int -> !square
  %y = torch.aten.as_strided %copy, %sizes, %sizes, %n : !square, !ints, !ints, !torch.int -> !row
  return %y : !row
}

// -----

!square = !torch.vtensor<[4,4],f32>
!ints = !torch.list<int>

func.func @unknown_strides(%x: !square, %sizes: !ints, %n: !torch.int) -> !square {
  %t = torch.aten.t %x : !square -> !square
  %mixed = torch.aten.mul.Tensor %t, %x : !square, !square -> !square
  // expected-error @below {{depends on the strides of its operand, which are not known}}
  %y = torch.aten.as_strided %mixed, %sizes, %sizes, %n : !square, !ints, !ints, !torch.int -> !square
  return %y : !square
}
