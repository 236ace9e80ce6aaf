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

// -----

func.func @a_symbol_is_not_in_scope(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{the symbol s0 is not in scope}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = convert f32([s0]) }>
  return
}

// -----

func.func @a_reduced_axis_escapes(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{an axis `over` is used outside the reduce}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 over k < 8 { out0[i] = add(in0[k], reduce add(in0[k])) }>
  return
}

// -----

func.func @halves_have_no_arithmetic(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{neg cannot take f16}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = convert f32(neg(convert f16(in0[i]))) }>
  return
}

// -----

func.func @a_store_does_not_convert(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{a tensor of f32 cannot hold si64}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = [i] }>
  return
}

// -----

func.func @only_a_bool_is_asserted(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{an asserted value must be i1}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = after(assert(in0[i], "no"), in0[i]) }>
  return
}

// -----

func.func @shared_axes_differ(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{the stages do not share their first 1 axes}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] shared 1 for i < 8 { out0[i] = in0[i] } for i < 4 { out0[i] = in0[i] }>
  return
}

// -----

func.func @a_body_takes_no_halves(%x: !memory.buffer<[8], f16>) {
  // expected-error @below {{other than of 16-bit floats}}
  %y = kernel.call "f"(%x) -> (!memory.buffer<[8], f32>)
  return
}

// -----

func.func @a_call_has_a_result(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{expected a result}}
  kernel.call "f"(%x)
  return
}

// -----

func.func @rows_differ(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{all its buffers must have the same rows}}
  %y = kernel.call "f"(%x) by_rows -> (!memory.buffer<[4], f32>)
  return
}

// -----

func.func @only_a_binding_call_makes_symbols(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{the symbol s1 is not in scope}}
  %y = kernel.call "f"(%x) -> (!memory.buffer<[s1], f32>)
  return
}

// -----

func.func @a_binding_call_knows_no_size(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{must be a symbol of its own}}
  %y = kernel.call "f"(%x) binding -> (!memory.buffer<[s1, 4], f32>)
  return
}

// -----

func.func @a_symbol_is_bound_once(%x: !memory.buffer<[s0], f32>) {
  // expected-error @below {{the name s0 is taken already}}
  %y = kernel.call "f"(%x) binding -> (!memory.buffer<[s0], f32>)
  return
}

// -----

func.func @a_pattern_has_a_hole_for_each_input(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{does not fit its inputs}}
  %y = kernel.call "f"(%x) -> (!memory.buffer<[8], f32>) {arguments = "(..., ...)"}
  return
}

// -----

func.func @a_span_is_not_of_positions(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{a span takes tmp tensors of si64, si64 and i1}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] shared 1 span in0 to in0 of 8 if in0 for i < 8 { out0[i] = in0[i] }>
  return
}

// -----

func.func @a_scan_runs_along_a_shared_axis(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{only a running total orders a shared axis}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] shared 1 for i < 8 ordered { out0[i] = add(out0[i - 1] if [i - 1], in0[i]) }>
  return
}

// -----

func.func @a_scan_has_no_order(%x: !memory.buffer<[8], f32>) {
  // expected-error @+1 {{a scan needs an ordered axis}}
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] for i < 8 { out0[i] = scan add(in0[i]) }>
  return
}
