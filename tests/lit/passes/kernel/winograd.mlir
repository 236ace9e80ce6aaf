// RUN: smelt-opt %s --kernel-winograd | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @a_large_image_gets_tiles_of_four
// CHECK:         in0: f32[30, 30, 64], out0: f32[7, 7, 36, 64]
// CHECK:         for i0 < 7, i1 < 7, i2 < 36, i3 < 64 over k0 < 64
// CHECK:         out0[i0 * 4 + 3, i1 * 4 + 3, i2] =
func.func @a_large_image_gets_tiles_of_four(%x: !memory.buffer<[30, 30, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = memory.constant(dense<1.0> : tensor<3x3x64x64xf32>) : !memory.buffer<[3, 3, 64, 64], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      out0[y, x, f] = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @few_channels_do_not_repay_the_transforms
// CHECK:         over dy < 3, dx < 3, c < 3
func.func @few_channels_do_not_repay_the_transforms(%x: !memory.buffer<[30, 30, 3], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = memory.constant(dense<1.0> : tensor<3x3x3x64xf32>) : !memory.buffer<[3, 3, 3, 64], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 3], in1: f32[3, 3, 3, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 3 {
      out0[y, x, f] = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @a_stride_rules_it_out
// CHECK:         over dy < 3, dx < 3, c < 64
func.func @a_stride_rules_it_out(%x: !memory.buffer<[57, 57, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = memory.constant(dense<1.0> : tensor<3x3x64x64xf32>) : !memory.buffer<[3, 3, 64, 64], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[57, 57, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      out0[y, x, f] = reduce add(mul(in0[y * 2 + dy, x * 2 + dx, c], in1[dy, dx, c, f]))
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}
