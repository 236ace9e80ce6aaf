// RUN: smelt-opt %s --kernel-evaluate-weights | filecheck %s

// CHECK-LABEL: func.func @a_splat_stores_one_element_for_all
// CHECK-NEXT:    memory.constant(dense<-3.000000e+00> : tensor<4x8xf32>)
func.func @a_splat_stores_one_element_for_all() -> !memory.buffer<[4, 8], f32> {
  %w = memory.constant(dense<3.0> : tensor<8x4xf32>) : !memory.buffer<[8, 4], f32>
  %y = kernel.compute(%w) <in0: f32[8, 4], out0: f32[4, 8] for i < 4, j < 8 { out0[i, j] = neg(in0[j, i]) }>
  return %y : !memory.buffer<[4, 8], f32>
}

// CHECK-LABEL: func.func @a_fill_that_is_updated_at_run_time_stays
// CHECK-NOT:     memory.constant
func.func @a_fill_that_is_updated_at_run_time_stays(%x: !memory.buffer<[8], f32>) -> !memory.buffer<[4, 8], f32> {
  %zeros = kernel.compute() <out0: f32[4, 8] for i < 4, j < 8 { out0[i, j] = f32 "0.0" }>
  %y = kernel.compute(%zeros, %x) <in0: f32[4, 8], in1: f32[8], out0: f32[4, 8] = in0 for j < 8 { out0[1, j] = in1[j] }>
  return %y : !memory.buffer<[4, 8], f32>
}
