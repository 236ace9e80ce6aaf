// RUN: smelt-opt %s --kernel-skip-masked --verify-each | smelt-opt | filecheck %s
// RUN: smelt-opt %s --kernel-skip-masked --convert-kernels-to-loops --verify-each | filecheck %s --check-prefix=LOOPS

// LOOPS: loop.for {{.*}} < 2 while

// CHECK-LABEL: func.func @columns_past_a_position_are_left_out
// CHECK:         span tmp0 to tmp1 of 256 if [[SUFFICES:tmp[0-9]+]]
// CHECK:           tmp1[i0] = add(add(in0[], [i0]), si64 "1")
// CHECK:         for i0 < 8, i1 < span_length {
// CHECK:         for i0 < 8 over k0 < span_length {
// CHECK:           [[SUFFICES]][i0] = gt({{.*}}, f32 "-500000000.0")
// CHECK:         for i0 < 8 over k0 < span_length {
// CHECK-NOT:     kernel.compute
func.func @columns_past_a_position_are_left_out(%x: !memory.buffer<[8, 256], f32>, %at: !memory.buffer<[], si64>) -> !memory.buffer<[8], f32> {
  %scores = kernel.compute(%x, %at) <
    in0: f32[8, 256], in1: si64[], out0: f32[8, 256]
    for i < 8, j < 256 { out0[i, j] = where(le([j], add(in1[], [i])), in0[i, j], f32 "-1e9") }
  >
  %peak = kernel.compute(%scores) <in0: f32[8, 256], out0: f32[8] for i < 8 over k < 256 { out0[i] = reduce maximum(in0[i, k]) }>
  %total = kernel.compute(%scores, %peak) <
    in0: f32[8, 256], in1: f32[8], out0: f32[8]
    for i < 8 over k < 256 { out0[i] = reduce add(exp(sub(in0[i, k], in1[i]))) }
  >
  return %total : !memory.buffer<[8], f32>
}

// CHECK-LABEL: func.func @a_window_has_two_limits
// CHECK:           tmp0[i0] = [i0 - 15]
// CHECK-NEXT:      tmp1[i0] = [i0 + 1]
func.func @a_window_has_two_limits(%x: !memory.buffer<[s0, s0], f32>) -> !memory.buffer<[s0], f32> {
  %scores = kernel.compute(%x) <
    in0: f32[s0, s0], out0: f32[s0, s0]
    for i < s0, j < s0 { out0[i, j] = where(or(gt([j], [i]), ge([i - j], si64 "16")), f32 "-inf", in0[i, j]) }
  >
  %peak = kernel.compute(%scores) <in0: f32[s0, s0], out0: f32[s0] for i < s0 over k < s0 { out0[i] = reduce maximum(in0[i, k]) }>
  return %peak : !memory.buffer<[s0], f32>
}

// CHECK-LABEL: func.func @a_reduction_that_masked_values_change_keeps_them
// CHECK-NOT:     span
func.func @a_reduction_that_masked_values_change_keeps_them(%x: !memory.buffer<[64, 64], f32>) -> !memory.buffer<[64], f32> {
  %scores = kernel.compute(%x) <
    in0: f32[64, 64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = where(gt([j], [i]), f32 "-inf", in0[i, j]) }
  >
  %least = kernel.compute(%scores) <in0: f32[64, 64], out0: f32[64] for i < 64 over k < 64 { out0[i] = reduce minimum(in0[i, k]) }>
  return %least : !memory.buffer<[64], f32>
}

// CHECK-LABEL: func.func @scores_that_are_returned_are_all_computed
// CHECK-NOT:     span
func.func @scores_that_are_returned_are_all_computed(%x: !memory.buffer<[64, 64], f32>) -> !memory.buffer<[64, 64], f32> {
  %scores = kernel.compute(%x) <
    in0: f32[64, 64], out0: f32[64, 64]
    for i < 64, j < 64 { out0[i, j] = where(gt([j], [i]), f32 "-inf", in0[i, j]) }
  >
  return %scores : !memory.buffer<[64, 64], f32>
}

// CHECK-LABEL: func.func @a_long_mask_that_is_data_is_searched_once_for_all_rows
// CHECK:         for over k0 < 512 {
// CHECK:           reduce minimum(
// CHECK:         for over k0 < 512 {
// CHECK:           reduce maximum(
// CHECK:         span tmp0 to tmp1 of 512
func.func @a_long_mask_that_is_data_is_searched_once_for_all_rows(%q: !memory.buffer<[8, 4], f32>, %k: !memory.buffer<[4, 512], f32>, %mask: !memory.buffer<[512], i1>) -> !memory.buffer<[8], f32> {
  %scores = kernel.compute(%q, %k, %mask) <
    in0: f32[8, 4], in1: f32[4, 512], in2: i1[512], out0: f32[8, 512]
    for i < 8, j < 512 over k < 4 { out0[i, j] = where(in2[j], reduce add(mul(in0[i, k], in1[k, j])), f32 "-inf") }
  >
  %peak = kernel.compute(%scores) <in0: f32[8, 512], out0: f32[8] for i < 8 over k < 512 { out0[i] = reduce maximum(in0[i, k]) }>
  return %peak : !memory.buffer<[8], f32>
}
