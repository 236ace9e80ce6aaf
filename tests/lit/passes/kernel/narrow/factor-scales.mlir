// RUN: smelt-opt %s --kernel-factor-scales | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @two_quantised_operands_make_a_sum_of_integers
// CHECK:         v0 = mul(sub(convert si32(in0[i0, k0]), si32 "3"), convert si32(in1[i1, k0]))
// CHECK-NEXT:    mul(mul(convert f32(reduce add(v0)), in2[i1]), f32 "0.5")
func.func @two_quantised_operands_make_a_sum_of_integers(%x: !memory.buffer<[4, 32], ui8>, %w: !memory.buffer<[16, 32], si8>, %s: !memory.buffer<[16], f32>) -> !memory.buffer<[4, 16], f32> {
  %y = kernel.compute(%x, %w, %s) <
    in0: ui8[4, 32], in1: si8[16, 32], in2: f32[16], out0: f32[4, 16]
    for i < 4, j < 16 over k < 32 {
      out0[i, j] = reduce add(mul(mul(sub(convert f32(in0[i, k]), f32 "3.0"), f32 "0.5"), mul(convert f32(in1[j, k]), in2[j])))
    }
  >
  return %y : !memory.buffer<[4, 16], f32>
}

// CHECK-LABEL: func.func @quantised_weights_alone_lose_their_scale
// CHECK:         mul(reduce add(mul(in0[i0, k0], convert f32(in1[i1, k0]))), in2[i1])
func.func @quantised_weights_alone_lose_their_scale(%x: !memory.buffer<[4, 32], f32>, %w: !memory.buffer<[16, 32], si8>, %s: !memory.buffer<[16], f32>) -> !memory.buffer<[4, 16], f32> {
  %y = kernel.compute(%x, %w, %s) <
    in0: f32[4, 32], in1: si8[16, 32], in2: f32[16], out0: f32[4, 16]
    for i < 4, j < 16 over k < 32 { out0[i, j] = reduce add(mul(in0[i, k], mul(convert f32(in1[j, k]), in2[j]))) }
  >
  return %y : !memory.buffer<[4, 16], f32>
}

// CHECK-LABEL: func.func @a_scale_along_the_depth_stays_inside
// CHECK:         reduce add(mul(in0[i, k], mul(convert f32(in1[j, k]), in2[k])))
func.func @a_scale_along_the_depth_stays_inside(%x: !memory.buffer<[4, 32], f32>, %w: !memory.buffer<[16, 32], si8>, %s: !memory.buffer<[32], f32>) -> !memory.buffer<[4, 16], f32> {
  %y = kernel.compute(%x, %w, %s) <
    in0: f32[4, 32], in1: si8[16, 32], in2: f32[32], out0: f32[4, 16]
    for i < 4, j < 16 over k < 32 { out0[i, j] = reduce add(mul(in0[i, k], mul(convert f32(in1[j, k]), in2[k]))) }
  >
  return %y : !memory.buffer<[4, 16], f32>
}

// CHECK-LABEL: func.func @a_sum_that_might_overflow_stays_in_floats
// CHECK-NOT:     si32
func.func @a_sum_that_might_overflow_stays_in_floats(%x: !memory.buffer<[40000], ui8>, %w: !memory.buffer<[16, 40000], ui8>) -> !memory.buffer<[16], f32> {
  %y = kernel.compute(%x, %w) <
    in0: ui8[40000], in1: ui8[16, 40000], out0: f32[16]
    for j < 16 over k < 40000 { out0[j] = reduce add(mul(convert f32(in0[k]), convert f32(in1[j, k]))) }
  >
  return %y : !memory.buffer<[16], f32>
}
