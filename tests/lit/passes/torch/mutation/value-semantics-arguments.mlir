// RUN: smelt-opt %s --torch-reduce-op-variants --torch-maximize-value-semantics | filecheck %s

!square = !torch.tensor<[4,4],f32>
!flat = !torch.tensor<[16],f32>

// CHECK-LABEL: func.func @only_what_is_read_after_a_write_is_unshared
// CHECK-SAME:    %arg1: !torch.vtensor<[4,4],f32>, %arg2: !torch.vtensor<[4,4],f32> {smelt.unshared})
func.func @only_what_is_read_after_a_write_is_unshared(%x: !square, %early: !square, %late: !square) -> !square {
  %same = torch.aten.mul_.Tensor %x, %early : !square, !square -> !square
  %y = torch.aten.neg %late : !square -> !square
  return %y : !square
}

// CHECK-LABEL: func.func @a_write_through_a_reshape_needs_a_contiguous_argument
// CHECK-SAME:    (%arg0: !torch.vtensor<[4,4],f32> {smelt.layout = {{.*}}dense{{.*}}, %arg1: !torch.vtensor<[4,4],f32>,
func.func @a_write_through_a_reshape_needs_a_contiguous_argument(%x: !square, %y: !square, %n: !torch.int) -> !flat {
  %read = torch.aten.flatten.using_ints %y, %n, %n : !square, !torch.int, !torch.int -> !flat
  %written = torch.aten.flatten.using_ints %x, %n, %n : !square, !torch.int, !torch.int -> !flat
  %same = torch.aten.mul_.Tensor %written, %read : !flat, !flat -> !flat
  return %same : !flat
}
