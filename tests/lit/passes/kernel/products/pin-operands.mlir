// RUN: smelt-opt %s --kernel-pin-operands --verify-each | filecheck %s
// RUN: not smelt-opt %s --kernel-pin-operands=target=z80 2>&1 | filecheck %s --check-prefix=REFUSED

// REFUSED: target must be one of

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

// CHECK-LABEL: func.func @a_sum_over_rows_is_parted_from_what_follows_it
// CHECK:         over k0 < 64 tile
// CHECK:         neg(in0[i0, i1, i2])
func.func @a_sum_over_rows_is_parted_from_what_follows_it(%q: !memory.buffer<[8, 64, 16], f32>, %k: !memory.buffer<[8, 16, 64], f32>) -> !memory.buffer<[8, 64, 16], f32> {
  %scores = kernel.compute(%q, %k) <
    in0: f32[8, 64, 16], in1: f32[8, 16, 64], out0: f32[8, 64, 64]
    for b < 8, i < 64, j < 64 over k < 16 { out0[b, i, j] = reduce add(mul(in0[b, i, k], in1[b, k, j])) }
  >
  %sums = kernel.compute(%scores, %q) <
    in0: f32[8, 64, 64], in1: f32[8, 64, 16], out0: f32[8, 64, 16]
    for b < 8, j < 64, d < 16 over i < 64 { out0[b, j, d] = neg(reduce add(mul(in0[b, i, j], in1[b, i, d]))) }
  >
  return %sums : !memory.buffer<[8, 64, 16], f32>
}

// CHECK-LABEL: func.func @too_few_matrices_for_the_threads_are_left_alone
// CHECK-NOT:     tile
func.func @too_few_matrices_for_the_threads_are_left_alone(%q: !memory.buffer<[2, 64, 16], f32>, %k: !memory.buffer<[2, 16, 64], f32>) -> !memory.buffer<[2, 64, 16], f32> {
  %scores = kernel.compute(%q, %k) <
    in0: f32[2, 64, 16], in1: f32[2, 16, 64], out0: f32[2, 64, 64]
    for b < 2, i < 64, j < 64 over k < 16 { out0[b, i, j] = reduce add(mul(in0[b, i, k], in1[b, k, j])) }
  >
  %sums = kernel.compute(%scores, %q) <
    in0: f32[2, 64, 64], in1: f32[2, 64, 16], out0: f32[2, 64, 16]
    for b < 2, j < 64, d < 16 over i < 64 { out0[b, j, d] = reduce add(mul(in0[b, i, j], in1[b, i, d])) }
  >
  return %sums : !memory.buffer<[2, 64, 16], f32>
}
