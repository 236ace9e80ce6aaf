// RUN: smelt-opt %s --kernel-evaluate-weights --kernel-winograd --verify-each | filecheck %s

// The sines stand for learnt weights.

// CHECK-LABEL: func.func @a_large_image_gets_tiles_of_four
// CHECK:         in0: f32[30, 30, 64], out0: f32[36, 3152]
// CHECK:         for i0 < 36, i1 < 7, i2 < 7, i3 < 64 over k0 < 64
// CHECK:         out0[i0 * 4 + 3, i1 * 4 + 3, i2] =
func.func @a_large_image_gets_tiles_of_four(%x: !memory.buffer<[30, 30, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = kernel.compute() <
    out0: f32[3, 3, 64, 64]
    for dy < 3, dx < 3, c < 64, f < 64 { out0[dy, dx, c, f] = sin(convert f32([dy * 7 + dx * 3 + c * 11 + f])) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      sum = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = add(sum, f32 "0.5")
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @without_a_bias_tiles_are_of_two
// CHECK:         out0: f32[16, 12560]
func.func @without_a_bias_tiles_are_of_two(%x: !memory.buffer<[30, 30, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = kernel.compute() <
    out0: f32[3, 3, 64, 64]
    for dy < 3, dx < 3, c < 64, f < 64 { out0[dy, dx, c, f] = sin(convert f32([dy * 7 + dx * 3 + c * 11 + f])) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      sum = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = sum
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @few_channels_do_not_repay_the_transforms
// CHECK:         over dy < 3, dx < 3, c < 3
func.func @few_channels_do_not_repay_the_transforms(%x: !memory.buffer<[30, 30, 3], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = kernel.compute() <
    out0: f32[3, 3, 3, 64]
    for dy < 3, dx < 3, c < 3, f < 64 { out0[dy, dx, c, f] = sin(convert f32([dy * 7 + dx * 3 + c * 11 + f])) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 3], in1: f32[3, 3, 3, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 3 {
      sum = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = add(sum, f32 "0.5")
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @a_stride_rules_it_out
// CHECK:         over dy < 3, dx < 3, c < 64
func.func @a_stride_rules_it_out(%x: !memory.buffer<[57, 57, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = kernel.compute() <
    out0: f32[3, 3, 64, 64]
    for dy < 3, dx < 3, c < 64, f < 64 { out0[dy, dx, c, f] = sin(convert f32([dy * 7 + dx * 3 + c * 11 + f])) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[57, 57, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      sum = reduce add(mul(in0[y * 2 + dy, x * 2 + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = add(sum, f32 "0.5")
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @integer_filters_stay_exact
// CHECK:         over dy < 3, dx < 3, c < 64
func.func @integer_filters_stay_exact(%x: !memory.buffer<[30, 30, 64], f32>) -> !memory.buffer<[28, 28, 64], f32> {
  %w = kernel.compute() <
    out0: f32[3, 3, 64, 64]
    for dy < 3, dx < 3, c < 64, f < 64 { out0[dy, dx, c, f] = convert f32([dy - dx * 2 + c - f]) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 64], in1: f32[3, 3, 64, 64], out0: f32[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      sum = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = add(sum, f32 "0.5")
    }
  >
  return %y : !memory.buffer<[28, 28, 64], f32>
}

// CHECK-LABEL: func.func @a_result_that_is_compared_stays_exact
// CHECK:         over dy < 3, dx < 3, c < 64
func.func @a_result_that_is_compared_stays_exact(%x: !memory.buffer<[30, 30, 64], f32>) -> !memory.buffer<[28, 28, 64], i1> {
  %w = kernel.compute() <
    out0: f32[3, 3, 64, 64]
    for dy < 3, dx < 3, c < 64, f < 64 { out0[dy, dx, c, f] = sin(convert f32([dy * 7 + dx * 3 + c * 11 + f])) }
  >
  %y = kernel.compute(%x, %w) <
    in0: f32[30, 30, 64], in1: f32[3, 3, 64, 64], out0: i1[28, 28, 64]
    for y < 28, x < 28, f < 64 over dy < 3, dx < 3, c < 64 {
      sum = reduce add(mul(in0[y + dy, x + dx, c], in1[dy, dx, c, f]))
      out0[y, x, f] = gt(add(sum, f32 "0.5"), f32 "1.0")
    }
  >
  return %y : !memory.buffer<[28, 28, 64], i1>
}
