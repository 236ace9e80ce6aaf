// RUN: smelt-opt %s --kernel-use-dots=target=avx512-bf16 | smelt-opt | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: smelt-opt %s --kernel-use-dots=target=avx2 | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: smelt-opt %s --kernel-use-dots=target=neon-sdot | filecheck %s --check-prefixes=CHECK,NEON
// RUN: smelt-opt %s --kernel-use-dots=target=neon | filecheck %s --check-prefix=NONE

// NONE-NOT: dot_

// CHECK-LABEL: func.func @a_zero_point_becomes_a_correction
// VNNI:          mul(reduce add(convert si32(in0[k0, i0])), si32 "3")
// VNNI:          over k0 < 8 {
// VNNI-NEXT:     v0 = pack si32(in0[i0, k0 * 4], in0[i0, k0 * 4 + 1], in0[i0, k0 * 4 + 2], in0[i0, k0 * 4 + 3])
// VNNI:          sub(reduce add(dot_ui8_si8(v0, v1, si32 "0")), in2[i1])
// AVX2:          out0: si16[8, 32]
// AVX2:          over k0 < 16 {
// AVX2:          dot_si16_si8(pack si32(in0[i0, k0 * 2], in0[i0, k0 * 2 + 1]), pack si16(
// NEON:          convert si8(xor(in0[i0, i1], ui8 "128"))
// NEON:          si32 "-125"
// NEON:          dot_si8_si8
func.func @a_zero_point_becomes_a_correction(%x: !memory.buffer<[8, 32], ui8>, %w: !memory.buffer<[32, 16], si8>) -> !memory.buffer<[8, 16], si32> {
  %y = kernel.compute(%x, %w) <
    in0: ui8[8, 32], in1: si8[32, 16], out0: si32[8, 16]
    for i < 8, j < 16 over k < 32 { out0[i, j] = reduce add(mul(sub(convert si32(in0[i, k]), si32 "3"), convert si32(in1[k, j]))) }
  >
  return %y : !memory.buffer<[8, 16], si32>
}

// CHECK-LABEL: func.func @an_odd_depth_ends_in_a_zero
// VNNI:          out0: si32[8, 3]
// VNNI:          dot_bf16_bf16(in0[i0, k0], pack si32(in1[k0 * 2, i1], in1[k0 * 2 + 1, i1] if [-k0 * 2 + 3]), f32 "0.0")
// AVX2-NOT:      dot_
func.func @an_odd_depth_ends_in_a_zero(%x: !memory.buffer<[8, 5], bf16>, %w: !memory.buffer<[5, 16], bf16>) -> !memory.buffer<[8, 16], f32> {
  %y = kernel.compute(%x, %w) <
    in0: bf16[8, 5], in1: bf16[5, 16], out0: f32[8, 16]
    for i < 8, j < 16 over k < 5 { out0[i, j] = reduce add(mul(convert f32(in0[i, k]), convert f32(in1[k, j]))) }
  >
  return %y : !memory.buffer<[8, 16], f32>
}

// CHECK-LABEL: func.func @one_row_does_not_repay_packing_an_argument
// CHECK-NOT:     dot_
func.func @one_row_does_not_repay_packing_an_argument(%x: !memory.buffer<[32], ui8>, %w: !memory.buffer<[32, 16], si8>) -> !memory.buffer<[16], si32> {
  %y = kernel.compute(%x, %w) <
    in0: ui8[32], in1: si8[32, 16], out0: si32[16]
    for j < 16 over k < 32 { out0[j] = reduce add(mul(convert si32(in0[k]), convert si32(in1[k, j]))) }
  >
  return %y : !memory.buffer<[16], si32>
}

// CHECK-LABEL: func.func @small_weights_cannot_saturate
// VNNI:          dot_ui8_si8(
// AVX2:          dot_ui8_si8_small(
func.func @small_weights_cannot_saturate(%x: !memory.buffer<[8, 32], ui8>) -> !memory.buffer<[8, 16], si32> {
  %w = memory.constant(dense<-64> : tensor<32x16xsi8>) : !memory.buffer<[32, 16], si8>
  %y = kernel.compute(%x, %w) <
    in0: ui8[8, 32], in1: si8[32, 16], out0: si32[8, 16]
    for i < 8, j < 16 over k < 32 { out0[i, j] = reduce add(mul(convert si32(in0[i, k]), convert si32(in1[k, j]))) }
  >
  return %y : !memory.buffer<[8, 16], si32>
}
