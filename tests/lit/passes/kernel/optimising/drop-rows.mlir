// RUN: smelt-opt %s --kernel-drop-rows --verify-each | filecheck %s

// CHECK-LABEL: func.func @the_last_row_passes_up_through_a_product
// CHECK:         for i0 < 16 over k0 < 16 {
// CHECK-NEXT:      in0[s0 - 1, k0]
// CHECK:         for over k0 < 16 {
// CHECK-NEXT:      reduce add(in0[k0])
func.func @the_last_row_passes_up_through_a_product(%x: !memory.buffer<[s0, 16], f32>, %w: !memory.buffer<[16, 16], f32>) -> !memory.buffer<[], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[s0, 16], in1: f32[16, 16], out0: f32[s0, 16]
    for i < s0, j < 16 over k < 16 { out0[i, j] = reduce add(mul(in0[i, k], in1[k, j])) }
  >
  %sums = kernel.compute(%y) <in0: f32[s0, 16], out0: f32[s0] for i < s0 over k < 16 { out0[i] = reduce add(in0[i, k]) }>
  %last = kernel.compute(%sums) <in0: f32[s0], out0: f32[] for { out0[] = neg(in0[s0 - 1]) }>
  return %last : !memory.buffer<[], f32>
}

// CHECK-LABEL: func.func @readers_of_different_rows_keep_them_all
// CHECK:         for i < 64 {
func.func @readers_of_different_rows_keep_them_all(%x: !memory.buffer<[64], f32>) -> !memory.buffer<[], f32> {
  %y = kernel.compute(%x) <in0: f32[64], out0: f32[64] for i < 64 { out0[i] = exp(in0[i]) }>
  %ends = kernel.compute(%y) <in0: f32[64], out0: f32[] for { out0[] = add(in0[0], in0[63]) }>
  return %ends : !memory.buffer<[], f32>
}

// CHECK-LABEL: func.func @every_index_is_still_checked
// CHECK:         for i < 64 {
func.func @every_index_is_still_checked(%x: !memory.buffer<[64], si64>) -> !memory.buffer<[], si64> {
  %y = kernel.compute(%x) <in0: si64[64], out0: si64[64] for i < 64 { out0[i] = bounded(in0[i], 9, "out of range") }>
  %first = kernel.compute(%y) <in0: si64[64], out0: si64[] for { out0[] = in0[0] }>
  return %first : !memory.buffer<[], si64>
}

// CHECK-LABEL: func.func @a_row_that_is_looked_up_is_looked_up_in_the_operand
// CHECK:         out0: f32[4]
// CHECK:           bounded(
// CHECK:         for i0 < 16 over k0 < 4 {
func.func @a_row_that_is_looked_up_is_looked_up_in_the_operand(%x: !memory.buffer<[64, 4], f32>, %w: !memory.buffer<[4, 16], f32>, %at: !memory.buffer<[], si64>) -> !memory.buffer<[16], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[64, 4], in1: f32[4, 16], out0: f32[64, 16]
    for i < 64, j < 16 over k < 4 { out0[i, j] = reduce add(mul(in0[i, k], in1[k, j])) }
  >
  %row = kernel.compute(%y, %at) <
    in0: f32[64, 16], in1: si64[], out0: f32[16]
    for j < 16 { out0[j] = in0[0, j] + (mul(bounded(in1[], 64, "out of range"), si64 "16")) }
  >
  return %row : !memory.buffer<[16], f32>
}
