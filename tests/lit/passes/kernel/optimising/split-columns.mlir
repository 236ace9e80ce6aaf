// RUN: smelt-opt %s --kernel-split-columns=target=avx2 | smelt-opt | filecheck %s
// RUN: smelt-opt %s --kernel-split-columns=target=avx2 --kernel-fuse-rows | filecheck %s --check-prefix FUSED

// CHECK-LABEL: func.func @sums_of_columns_go_by_blocks_of_rows
// CHECK:         for i0 < 160, i1 < 64 over k0 < 25
// CHECK-NEXT:    reduce add(in0[i0 * 25 + k0, i1])
// CHECK:         for i0 < 160, i1 < 64 over k0 < 25
// CHECK-NEXT:    reduce maximum(in0[i0 * 25 + k0, i1])
// CHECK:         for i0 < 64 over k0 < 160
// CHECK-NEXT:    sqrt(reduce add(in0[k0, i0]))
// FUSED-LABEL: func.func @sums_of_columns_go_by_blocks_of_rows
// FUSED:         shared 1
// FUSED:         reduce add(in0[i0 * 25 + k0, i1])
// FUSED-NOT:     kernel.compute
// FUSED:         reduce maximum(in0[i0 * 25 + k0, i1])
func.func @sums_of_columns_go_by_blocks_of_rows(%x: !memory.buffer<[4000, 64], f32>) -> (!memory.buffer<[64], f32>, !memory.buffer<[64], f32>) {
  %y = kernel.compute(%x) <in0: f32[4000, 64], out0: f32[64] for j < 64 over k < 4000 { out0[j] = sqrt(reduce add(in0[k, j])) }>
  %z = kernel.compute(%x) <in0: f32[4000, 64], out0: f32[64] for j < 64 over k < 4000 { out0[j] = reduce maximum(in0[k, j]) }>
  return %y, %z : !memory.buffer<[64], f32>, !memory.buffer<[64], f32>
}

// CHECK-LABEL: func.func @the_gradient_of_a_small_weight_gets_partial_products
// CHECK:         for i0 < 8, i1 < {{[0-9]+}}, i2 < 16, i3 < 48 over k0 < {{[0-9]+}} {
// CHECK:         for i0 < 16, i1 < 48 over k0 < 8, k1 <
func.func @the_gradient_of_a_small_weight_gets_partial_products(%g: !memory.buffer<[8, 4096, 16], f32>, %x: !memory.buffer<[8, 4096, 48], f32>) -> !memory.buffer<[16, 48], f32> {
  %w = kernel.compute(%g, %x) <in0: f32[8, 4096, 16], in1: f32[8, 4096, 48], out0: f32[16, 48]
    for i < 16, j < 48 over n < 8, k < 4096 { out0[i, j] = reduce add(mul(in0[n, k, i], in1[n, k, j])) }>
  return %w : !memory.buffer<[16, 48], f32>
}

// CHECK-LABEL: func.func @rows_and_small_or_dynamic_columns_stay_whole
// CHECK:         for i < 64 over k < 4000
// CHECK:         for j < 64 over k < 200
// CHECK:         for j < 64 over k < s0
func.func @rows_and_small_or_dynamic_columns_stay_whole(%a: !memory.buffer<[64, 4000], f32>, %b: !memory.buffer<[200, 64], f32>, %c: !memory.buffer<[s0, 64], f32>) -> (!memory.buffer<[64], f32>, !memory.buffer<[64], f32>, !memory.buffer<[64], f32>) {
  %x = kernel.compute(%a) <in0: f32[64, 4000], out0: f32[64] for i < 64 over k < 4000 { out0[i] = reduce add(in0[i, k]) }>
  %y = kernel.compute(%b) <in0: f32[200, 64], out0: f32[64] for j < 64 over k < 200 { out0[j] = reduce add(in0[k, j]) }>
  %z = kernel.compute(%c) <in0: f32[s0, 64], out0: f32[64] for j < 64 over k < s0 { out0[j] = reduce add(in0[k, j]) }>
  return %x, %y, %z : !memory.buffer<[64], f32>, !memory.buffer<[64], f32>, !memory.buffer<[64], f32>
}

// CHECK-LABEL: func.func @a_group_of_columns_is_reduced_column_by_column
// CHECK:         out0[i0] = in0[floordiv(i0, 4)]
// CHECK:         for i0 < 32 over k0 < 200
// CHECK-NEXT:    reduce add(sub(in0[k0, i0], in1[i0]))
// CHECK:         for i0 < 8 over k0 < 4
// CHECK-NEXT:    reduce add(in0[i0 * 4 + k0])
func.func @a_group_of_columns_is_reduced_column_by_column(%x: !memory.buffer<[200, 32], f32>, %means: !memory.buffer<[8], f32>) -> !memory.buffer<[8], f32> {
  %y = kernel.compute(%x, %means) <in0: f32[200, 32], in1: f32[8], out0: f32[8]
    for g < 8 over k < 200, c < 4 { out0[g] = reduce add(sub(in0[k, g * 4 + c], in1[g])) }>
  return %y : !memory.buffer<[8], f32>
}
