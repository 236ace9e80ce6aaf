// RUN: smelt-opt %s --kernel-split-reductions | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @a_long_sum_gets_partial_sums
// CHECK:         for i0 < 16 over k0 < min(-i0 * 6272 + 100000, 6272)
// CHECK-NEXT:    reduce add(in0[i0 * 6272 + k0])
// CHECK:         for over k0 < 16
// CHECK-NEXT:    sqrt(reduce add(in0[k0]))
func.func @a_long_sum_gets_partial_sums(%x: !memory.buffer<[100000], f32>) -> !memory.buffer<[], f32> {
  %y = kernel.compute(%x) <in0: f32[100000], out0: f32[] for over k < 100000 { out0[] = sqrt(reduce add(in0[k])) }>
  return %y : !memory.buffer<[], f32>
}

// CHECK-LABEL: func.func @many_results_are_work_enough
// CHECK:         for i < 100 over k < 100000
func.func @many_results_are_work_enough(%x: !memory.buffer<[100, 100000], f32>) -> !memory.buffer<[100], f32> {
  %y = kernel.compute(%x) <in0: f32[100, 100000], out0: f32[100] for i < 100 over k < 100000 { out0[i] = reduce add(in0[i, k]) }>
  return %y : !memory.buffer<[100], f32>
}

// CHECK-LABEL: func.func @a_short_sum_stays_whole
// CHECK:         for over k < 1000
// CHECK-NOT:     kernel.compute
func.func @a_short_sum_stays_whole(%x: !memory.buffer<[1000], f32>) -> !memory.buffer<[], f32> {
  %y = kernel.compute(%x) <in0: f32[1000], out0: f32[] for over k < 1000 { out0[] = reduce add(in0[k]) }>
  return %y : !memory.buffer<[], f32>
}
