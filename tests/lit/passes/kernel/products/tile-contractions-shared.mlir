// RUN: smelt-opt %s '--kernel-tile-contractions=target=avx2 shared-weights=true' | filecheck %s
// RUN: smelt-opt %s --kernel-tile-contractions=target=avx2 | filecheck %s --check-prefix=ALONE

// CHECK-LABEL: func.func @one_row_takes_the_panels_of_many
// CHECK:         tile 1 by 16
// ALONE:         tile 1 by 48
func.func @one_row_takes_the_panels_of_many(%x: !memory.buffer<[8], f32>) -> !memory.buffer<[96], f32> {
  %w = memory.constant(dense<2.0> : tensor<96x8xf32>) : !memory.buffer<[96, 8], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[8], in1: f32[96, 8], out0: f32[96]
    for j < 96 over k < 8 { out0[j] = reduce add(mul(in0[k], in1[j, k])) }
  >
  return %y : !memory.buffer<[96], f32>
}

// CHECK-LABEL: func.func @many_rows
// CHECK:         tile 6 by 16
func.func @many_rows(%x: !memory.buffer<[s0, 8], f32>) -> !memory.buffer<[s0, 96], f32> {
  %w = memory.constant(dense<2.0> : tensor<96x8xf32>) : !memory.buffer<[96, 8], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[s0, 8], in1: f32[96, 8], out0: f32[s0, 96]
    for i < s0, j < 96 over k < 8 { out0[i, j] = reduce add(mul(in0[i, k], in1[j, k])) }
  >
  return %y : !memory.buffer<[s0, 96], f32>
}
