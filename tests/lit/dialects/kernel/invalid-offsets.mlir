// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @a_row_too_many(%x: !memory.buffer<[1, 8], f32>) {
  // expected-error @below {{an offset reaches element 15 of a tensor of 8}}
  %y = kernel.compute(%x) <in0: f32[1, 8], out0: f32[2, 8] for i < 2, j < 8 { out0[i, j] = in0[i, j] }>
  return
}

// -----

func.func @a_guard_makes_it_safe(%x: !memory.buffer<[8], f32>) {
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = in0[i - 1] if [i - 1] }>
  return
}
