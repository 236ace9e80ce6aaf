// RUN: smelt-opt %s --kernel-use-dots=target=avx2 | smelt-opt | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: smelt-opt %s --kernel-use-dots=target=avx512-vnni | filecheck %s --check-prefixes=CHECK,VNNI

// CHECK-LABEL: func.func @each_block_is_summed_in_integers
// AVX2:          over k0 < 2, k1 < 16 {
// AVX2:          dot_si16_si8(
// VNNI:          mul(convert f32(reduce add(convert si32(in0[i0, i1, k0]))), f32 "-16.0")
// VNNI:          over k0 < 2, k1 < 8 {
// VNNI:          dot_si8_ui8(v0, xor(v1, si32 "-2139062144"),
func.func @each_block_is_summed_in_integers(%x: !memory.buffer<[8, 2, 32], si8>, %s: !memory.buffer<[8, 2], f32>) -> !memory.buffer<[8, 16], f32> {
  %w = memory.constant(dense<3> : tensor<16x2x32xsi8>) : !memory.buffer<[16, 2, 32], si8>
  %y = kernel.compute(%x, %s, %w) <
    in0: si8[8, 2, 32], in1: f32[8, 2], in2: si8[16, 2, 32], out0: f32[8, 16]
    for i < 8, j < 16 over b < 2, k < 32 {
      out0[i, j] = reduce add(mul(mul(convert f32(in0[i, b, k]), in1[i, b]), convert f32(in2[j, b, k])))
    }
  >
  return %y : !memory.buffer<[8, 16], f32>
}

// CHECK-LABEL: func.func @float_activations_are_left_alone
// CHECK-NOT:     dot_
func.func @float_activations_are_left_alone(%x: !memory.buffer<[8, 2, 32], f32>) -> !memory.buffer<[8, 16], f32> {
  %w = memory.constant(dense<3> : tensor<16x2x32xsi8>) : !memory.buffer<[16, 2, 32], si8>
  %y = kernel.compute(%x, %w) <
    in0: f32[8, 2, 32], in1: si8[16, 2, 32], out0: f32[8, 16]
    for i < 8, j < 16 over b < 2, k < 32 { out0[i, j] = reduce add(mul(in0[i, b, k], convert f32(in1[j, b, k]))) }
  >
  return %y : !memory.buffer<[8, 16], f32>
}
