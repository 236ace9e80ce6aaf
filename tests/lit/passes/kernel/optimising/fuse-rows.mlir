// RUN: smelt-opt %s --kernel-fuse-rows --verify-each | filecheck %s
// RUN: not smelt-opt %s --kernel-fuse-rows=target=z80 2>&1 | filecheck %s --check-prefix=REFUSED

// REFUSED: target must be one of

// CHECK-LABEL: func.func @what_passes_between_rows_becomes_scratch
// CHECK:         out0: f32[64, 64], tmp0: f32[64]
// CHECK-NEXT:    shared 1
// CHECK-NOT:     kernel.compute
func.func @what_passes_between_rows_becomes_scratch(%x: !memory.buffer<[64, 64], f32>) -> (!memory.buffer<[64, 64], f32>) {
  %sums = kernel.compute(%x) <in0: f32[64, 64], out0: f32[64] for i < 64 over k < 64 { out0[i] = reduce add(in0[i, k]) }>
  %y = kernel.compute(%x, %sums) <
    in0: f32[64, 64], in1: f32[64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = div(in0[i, j], in1[i]) }
  >
  return %y : !memory.buffer<[64, 64], f32>
}

// CHECK-LABEL: func.func @what_is_used_later_stays_an_output
// CHECK:         out0: f32[64], out1: f32[64, 64]{{$}}
// CHECK-NEXT:    shared 1
func.func @what_is_used_later_stays_an_output(%x: !memory.buffer<[64, 64], f32>) -> (!memory.buffer<[64, 64], f32>, !memory.buffer<[64], f32>) {
  %sums = kernel.compute(%x) <in0: f32[64, 64], out0: f32[64] for i < 64 over k < 64 { out0[i] = reduce add(in0[i, k]) }>
  %y = kernel.compute(%x, %sums) <
    in0: f32[64, 64], in1: f32[64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = div(in0[i, j], in1[i]) }
  >
  return %y, %sums : !memory.buffer<[64, 64], f32>, !memory.buffer<[64], f32>
}

// CHECK-LABEL: func.func @a_reader_of_other_rows_stays_apart
// CHECK-NOT:     shared
func.func @a_reader_of_other_rows_stays_apart(%x: !memory.buffer<[64, 64], f32>) -> (!memory.buffer<[64, 64], f32>) {
  %sums = kernel.compute(%x) <in0: f32[64, 64], out0: f32[64] for i < 64 over k < 64 { out0[i] = reduce add(in0[i, k]) }>
  %y = kernel.compute(%x, %sums) <
    in0: f32[64, 64], in1: f32[64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = div(in0[i, j], in1[j]) }
  >
  return %y : !memory.buffer<[64, 64], f32>
}

// CHECK-LABEL: func.func @few_rows_are_better_shared_within_each_stage
// CHECK-NOT:     shared
func.func @few_rows_are_better_shared_within_each_stage(%x: !memory.buffer<[2, 64], f32>) -> (!memory.buffer<[2, 64], f32>) {
  %sums = kernel.compute(%x) <in0: f32[2, 64], out0: f32[2] for i < 2 over k < 64 { out0[i] = reduce add(in0[i, k]) }>
  %y = kernel.compute(%x, %sums) <
    in0: f32[2, 64], in1: f32[2], out0: f32[2, 64]
    for i < 2, j < 64 { out0[i, j] = div(in0[i, j], in1[i]) }
  >
  return %y : !memory.buffer<[2, 64], f32>
}

// CHECK-LABEL: func.func @groups_that_follow_the_rows_are_not_shared
// CHECK:         shared 1
func.func @groups_that_follow_the_rows_are_not_shared(%x: !memory.buffer<[64, 8], f32>, %w: !memory.buffer<[4, 8, 16], f32>) -> !memory.buffer<[64, 4, 16], f32> {
  %products = kernel.compute(%x, %w) <
    in0: f32[64, 8], in1: f32[4, 8, 16], out0: f32[64, 4, 16]
    for i < 64, g < 4, j < 16 over k < 8 tile 6 by 16 { out0[i, g, j] = reduce add(mul(in0[i, k], in1[g, k, j])) }
  >
  %y = kernel.compute(%products) <
    in0: f32[64, 4, 16], out0: f32[64, 4, 16]
    for i < 64, g < 4, j < 16 { out0[i, g, j] = tanh(in0[i, g, j]) }
  >
  return %y : !memory.buffer<[64, 4, 16], f32>
}

// CHECK-LABEL: func.func @a_sum_over_rows_becomes_a_running_total
// CHECK:         out0: f32[8, 64, 16] = in0, tmp0: f32[8, 64, 64]
// CHECK-NEXT:    shared 2
// CHECK:         for i0 < 8, i1 < 64 ordered, i2 < 64, i3 < 16 {
// CHECK:           out0[i0, i2, i3] = add(out0[i0, i2, i3], mul(tmp0[i0, i1, i2], in1[i0, i1, i3]))
func.func @a_sum_over_rows_becomes_a_running_total(%q: !memory.buffer<[8, 64, 16], f32>, %k: !memory.buffer<[8, 16, 64], f32>) -> !memory.buffer<[8, 64, 16], f32> {
  %scores = kernel.compute(%q, %k) <
    in0: f32[8, 64, 16], in1: f32[8, 16, 64], out0: f32[8, 64, 64]
    for b < 8, i < 64, j < 64 over k < 16 { out0[b, i, j] = reduce add(mul(in0[b, i, k], in1[b, k, j])) }
  >
  %sums = kernel.compute(%scores, %q) <
    in0: f32[8, 64, 64], in1: f32[8, 64, 16], out0: f32[8, 64, 16]
    for b < 8, j < 64, d < 16 over i < 64 { out0[b, j, d] = reduce add(mul(in0[b, i, j], in1[b, i, d])) }
  >
  return %sums : !memory.buffer<[8, 64, 16], f32>
}
