// RUN: smelt-opt %s --kernel-winograd=target=avx2 | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @a_filter_in_training_is_transformed_into_panels
// CHECK:         out0: f32[16, 257, 16]
// CHECK:         for i0 < 16, i1 < 4, i2 < 12, i3 < 12, i4 < 64 over k0 < 64 tile 6 by 16
func.func @a_filter_in_training_is_transformed_into_panels(%x: !memory.buffer<[4, 26, 26, 64], f32>, %w: !memory.buffer<[64, 64, 3, 3], f32>) -> !memory.buffer<[4, 24, 24, 64], f32> attributes {smelt.training} {
  %y = kernel.compute(%x, %w) <in0: f32[4, 26, 26, 64], in1: f32[64, 64, 3, 3], out0: f32[4, 24, 24, 64]
    for n < 4, y < 24, x < 24, f < 64 over a < 3, b < 3, c < 64 { out0[n, y, x, f] = reduce add(mul(in0[n, y + a, x + b, c], in1[f, c, a, b])) }>
  return %y : !memory.buffer<[4, 24, 24, 64], f32>
}

// CHECK-LABEL: func.func @the_gradient_of_a_filter_sums_over_tiles
// CHECK:         for i0 < 36, i1 < 64, i2 < 64 over k0 < 4, k1 < 6, k2 < 6 tile 6 by 16
func.func @the_gradient_of_a_filter_sums_over_tiles(%x: !memory.buffer<[4, 26, 26, 64], f32>, %g: !memory.buffer<[4, 24, 24, 64], f32>) -> !memory.buffer<[3, 3, 64, 64], f32> attributes {smelt.training} {
  %w = kernel.compute(%x, %g) <in0: f32[4, 26, 26, 64], in1: f32[4, 24, 24, 64], out0: f32[3, 3, 64, 64]
    for a < 3, b < 3, c < 64, f < 64 over n < 4, y < 24, x < 24 { out0[a, b, c, f] = reduce add(mul(in0[n, y + a, x + b, c], in1[n, y, x, f])) }>
  return %w : !memory.buffer<[3, 3, 64, 64], f32>
}

// CHECK-LABEL: func.func @elsewhere_an_unknown_filter_may_be_hand_made
// CHECK:         for n < 4, y < 24, x < 24, f < 64 over a < 3, b < 3, c < 64
func.func @elsewhere_an_unknown_filter_may_be_hand_made(%x: !memory.buffer<[4, 26, 26, 64], f32>, %w: !memory.buffer<[64, 64, 3, 3], f32>) -> !memory.buffer<[4, 24, 24, 64], f32> {
  %y = kernel.compute(%x, %w) <in0: f32[4, 26, 26, 64], in1: f32[64, 64, 3, 3], out0: f32[4, 24, 24, 64]
    for n < 4, y < 24, x < 24, f < 64 over a < 3, b < 3, c < 64 { out0[n, y, x, f] = reduce add(mul(in0[n, y + a, x + b, c], in1[f, c, a, b])) }>
  return %y : !memory.buffer<[4, 24, 24, 64], f32>
}

// CHECK-LABEL: func.func @planes_that_would_dwarf_the_tensors_are_not_made
// CHECK:         for n < 8, y < 224, x < 224, f < 64 over a < 3, b < 3, c < 64
func.func @planes_that_would_dwarf_the_tensors_are_not_made(%x: !memory.buffer<[8, 226, 226, 64], f32>, %w: !memory.buffer<[64, 64, 3, 3], f32>) -> !memory.buffer<[8, 224, 224, 64], f32> attributes {smelt.training} {
  %y = kernel.compute(%x, %w) <in0: f32[8, 226, 226, 64], in1: f32[64, 64, 3, 3], out0: f32[8, 224, 224, 64]
    for n < 8, y < 224, x < 224, f < 64 over a < 3, b < 3, c < 64 { out0[n, y, x, f] = reduce add(mul(in0[n, y + a, x + b, c], in1[f, c, a, b])) }>
  return %y : !memory.buffer<[8, 224, 224, 64], f32>
}
