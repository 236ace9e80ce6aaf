// RUN: smelt-opt %s --kernel-evaluate-weights --verify-diagnostics

func.func @elided_weights_have_no_value() -> !memory.buffer<[8], f32> {
  // expected-error @below {{the data of dense_resource<__elided__> is missing}}
  %w = memory.constant(dense_resource<__elided__> : tensor<8xf32>) : !memory.buffer<[8], f32>
  %y = kernel.compute(%w) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = neg(in0[i]) }>
  return %y : !memory.buffer<[8], f32>
}
