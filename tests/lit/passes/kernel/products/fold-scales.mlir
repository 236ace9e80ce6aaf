// RUN: smelt-opt %s --kernel-fold-scales --kernel-evaluate-weights | filecheck %s

// CHECK-LABEL: func.func @the_scale_joins_the_weights_and_the_shifts_become_one
// CHECK:         memory.constant(dense<[-4.000000e+00, -1.200000e+01]> : tensor<2xf32>)
// CHECK:         %[[Y:.*]] = kernel.compute
// CHECK:         v0 = reduce add(mul(in0[i0, k0], mul(in1[k0, i1], mul(f32 "1.0", in2[i1]))))
// CHECK-NEXT:    out0[i0, i1] = add(v0, in3[i1])
func.func @the_scale_joins_the_weights_and_the_shifts_become_one(%x: !memory.buffer<[8, 2], f32>) -> !memory.buffer<[8, 2], f32> {
  %w = memory.constant(dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>) : !memory.buffer<[2, 2], f32>
  %mean = memory.constant(dense<[2.0, 3.0]> : tensor<2xf32>) : !memory.buffer<[2], f32>
  %scale = memory.constant(dense<[2.0, 4.0]> : tensor<2xf32>) : !memory.buffer<[2], f32>
  %y = kernel.compute(%x, %w, %mean, %scale) <
    in0: f32[8, 2], in1: f32[2, 2], in2: f32[2], in3: f32[2], out0: f32[8, 2]
    for i < 8, j < 2 over k < 2 {
      out0[i, j] = mul(sub(reduce add(mul(in0[i, k], in1[k, j])), in2[j]), in3[j])
    }
  >
  return %y : !memory.buffer<[8, 2], f32>
}

// CHECK-LABEL: func.func @an_infinite_scale_stays_outside
// CHECK:         mul(reduce add(mul(in0[i, k], in1[k, j])), in2[j])
func.func @an_infinite_scale_stays_outside(%x: !memory.buffer<[8, 2], f32>) -> !memory.buffer<[8, 2], f32> {
  %w = memory.constant(dense<[[1.0, 0.0], [3.0, 4.0]]> : tensor<2x2xf32>) : !memory.buffer<[2, 2], f32>
  %scale = memory.constant(dense<[2.0, 0x7F800000]> : tensor<2xf32>) : !memory.buffer<[2], f32>
  %y = kernel.compute(%x, %w, %scale) <
    in0: f32[8, 2], in1: f32[2, 2], in2: f32[2], out0: f32[8, 2]
    for i < 8, j < 2 over k < 2 { out0[i, j] = mul(reduce add(mul(in0[i, k], in1[k, j])), in2[j]) }
  >
  return %y : !memory.buffer<[8, 2], f32>
}

// CHECK-LABEL: func.func @a_scale_passes_through_the_relu_of_a_product_of_bytes
// CHECK:         over k0 < 4 {
// CHECK:         out0[i0, i1] = maximum(muladd(v0, in2[], in3[]), f32 "0.0")
func.func @a_scale_passes_through_the_relu_of_a_product_of_bytes(%x: !memory.buffer<[8, 4], ui8>) -> !memory.buffer<[8, 4], f32> {
  %w = memory.constant(dense<3> : tensor<4x4xsi8>) : !memory.buffer<[4, 4], si8>
  %y = kernel.compute(%x, %w) <
    in0: ui8[8, 4], in1: si8[4, 4], out0: f32[8, 4]
    for i < 8, j < 4 over k < 4 {
      sum = convert f32(reduce add(mul(convert si32(in0[i, k]), convert si32(in1[k, j]))))
      relu = maximum(add(mul(sum, f32 "0.5"), f32 "1.0"), f32 "0.0")
      out0[i, j] = maximum(mul(relu, f32 "8.0"), f32 "0.0")
    }
  >
  return %y : !memory.buffer<[8, 4], f32>
}
