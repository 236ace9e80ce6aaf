// RUN: smelt-opt %s --convert-torch-to-kernels | filecheck %s

// CHECK-LABEL: func.func @buffers_have_their_dims_in_the_marked_order
// CHECK-SAME:    !memory.buffer<[3, 4, 2], f32> {smelt.order = [1, 2, 0]}
// CHECK-SAME:    -> (!memory.buffer<[3, 4, 2], f32> {smelt.order = [1, 2, 0]})
// CHECK:         out0[i0, i1, i2] = neg(in0[i0, i1, i2])
func.func @buffers_have_their_dims_in_the_marked_order(%x: !torch.vtensor<[2,3,4],f32> {smelt.order = [1, 2, 0]})
    -> (!torch.vtensor<[2,3,4],f32> {smelt.order = [1, 2, 0]}) {
  %y = torch.aten.neg %x : !torch.vtensor<[2,3,4],f32> -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}
