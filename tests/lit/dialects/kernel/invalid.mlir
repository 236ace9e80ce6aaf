// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @dtypes_differ(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{add cannot take f32, si64}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = add(in0[i], [i]) }>
  return
}

// -----

func.func @too_few_indices(%x: !memory.buffer<[8, 2], f32>) {
  // expected-error @+1 {{in0 needs 2 indices}}
  %y = kernel.compute(%x) <in0: f32[8, 2], out0: f32[8] for i < 8 { out0[i] = in0[i] }>
  return
}

// -----

func.func @an_input_is_written(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{stages must write every out and tmp, only}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { in0[i] = f32 "0.0" }>
  return
}

// -----

func.func @an_operand_is_not_as_declared(%x: !memory.buffer<[4], f32>) {
  // expected-error @+1 {{differ from those its body declares}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = in0[i] }>
  return
}

// -----

func.func @nothing_to_reduce_over(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{a stage has one reduce if it has axes `over`}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = reduce add(in0[i]) }>
  return
}
