// RUN: smelt-opt %s --kernel-inline-masks --verify-each | filecheck %s
// RUN: not smelt-opt %s --kernel-inline-masks=target=z80 2>&1 | filecheck %s --check-prefix=REFUSED

// REFUSED: target must be one of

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

// CHECK-LABEL: func.func @keys_up_to_a_position_that_is_data_are_read_in_place
// CHECK:         over k0 < 32 tile
// CHECK:           in1[i1, k0]
func.func @keys_up_to_a_position_that_is_data_are_read_in_place(%q: !memory.buffer<[8, 32], f32>, %k: !memory.buffer<[4096, 32], f32>, %at: !memory.buffer<[], si64>) -> !memory.buffer<[8], f32> {
  %scores = kernel.compute(%q, %k, %at) <
    in0: f32[8, 32], in1: f32[4096, 32], in2: si64[], out0: f32[8, 4096]
    for i < 8, j < 4096 over k < 32 {
      out0[i, j] = add(reduce add(mul(in0[i, k], in1[j, k])), where(lt([j], in2[]), f32 "0.0", f32 "-inf"))
    }
  >
  %peak = kernel.compute(%scores) <in0: f32[8, 4096], out0: f32[8] for i < 8 over k < 4096 { out0[i] = reduce maximum(in0[i, k]) }>
  return %peak : !memory.buffer<[8], f32>
}
