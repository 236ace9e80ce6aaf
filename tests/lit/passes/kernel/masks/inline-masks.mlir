// RUN: smelt-opt %s --kernel-inline-masks --verify-each | filecheck %s

// CHECK-LABEL: func.func @a_mask_of_positions_is_computed_where_it_is_applied
// CHECK-NEXT:    kernel.compute
// CHECK:           where(le([i1], [i0]), in0[i0, i1], f32 "-inf")
// CHECK-NOT:     kernel.compute
func.func @a_mask_of_positions_is_computed_where_it_is_applied(%x: !memory.buffer<[64, 64], f32>) -> !memory.buffer<[64, 64], f32> {
  %mask = kernel.compute() <out0: i1[64, 64] for i < 64, j < 64 { out0[i, j] = le([j], [i]) }>
  %scores = kernel.compute(%x, %mask) <
    in0: f32[64, 64], in1: i1[64, 64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = where(in1[i, j], in0[i, j], f32 "-inf") }
  >
  return %scores : !memory.buffer<[64, 64], f32>
}

// CHECK-LABEL: func.func @positions_that_mask_no_scores_stay_stored
// CHECK:           where(in0[i, j], in1[i, j], f32 "1.0")
func.func @positions_that_mask_no_scores_stay_stored(%x: !memory.buffer<[64, 64], f32>) -> !memory.buffer<[64, 64], f32> {
  %mask = kernel.compute() <out0: i1[64, 64] for i < 64, j < 64 { out0[i, j] = le([j], [i]) }>
  %y = kernel.compute(%mask, %x) <
    in0: i1[64, 64], in1: f32[64, 64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = where(in0[i, j], in1[i, j], f32 "1.0") }
  >
  return %y : !memory.buffer<[64, 64], f32>
}
