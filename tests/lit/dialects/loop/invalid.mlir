// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func private @dtypes_differ(%x: !memory.buffer<[8], f32>) {
  %f = loop.load %x[0]
  %n = loop.index [1]
  // expected-error @below {{add cannot take f32, si64}}
  %y = loop.apply add(%f, %n) : f32
  return
}

// -----

func.func private @only_a_bool_is_asserted(%x: !memory.buffer<[8], f32>) {
  %f = loop.load %x[0]
  // expected-error @below {{expected a value of type i1, got f32}}
  loop.assert %f, "no"
  return
}

// -----

func.func private @lanes_cannot_branch(%x: !memory.buffer<[8], f32>) {
  %true = loop.constant 1 : i1
  loop.for i < 8 vector 4 {
    // expected-error @below {{cannot stand in a vector or unrolled loop}}
    loop.if %true { loop.yield } else { loop.yield }
    loop.yield
  }
  return
}

// -----

func.func private @vectors_do_not_nest(%x: !memory.buffer<[8], f32>) {
  %true = loop.constant 1 : i1
  loop.for i < 8 vector 4 {
    // expected-error @below {{vector loops cannot nest}}
    loop.for j < 8 vector 4 { loop.yield }
    loop.yield
  }
  return
}

// -----

func.func private @an_offset_leaves_its_buffer(%x: !memory.buffer<[8], f32>) {
  %true = loop.constant 1 : i1
  loop.for i < 8 {
    // expected-error @below {{reaches element 8 of a buffer of 8}}
    %f = loop.load %x[i + 1]
    loop.yield
  }
  return
}

// -----

func.func private @a_kernel_chooses_only_scalars(%x: !memory.buffer<[8], f32>) {
  %true = loop.constant 1 : i1
  // expected-error @below {{expected a scalar}}
  %y = loop.if %true -> (!memory.buffer<[8], f32>) { loop.yield %x } else { loop.yield %x }
  return
}

// -----

func.func @a_host_has_no_lanes(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{only a kernel can hold a loop marked vector}}
  loop.for i < 8 vector 4 { loop.yield }
  return
}

// -----

func.func @a_kernel_is_missing(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{there is no function @absent}}
  loop.launch @absent() into (%x)
  return
}

// -----

func.func @an_input_is_written(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{stores to buffer 0, which is an input}}
  loop.launch @clear(%x) into ()
  return
}
func.func private @clear(%x: !memory.buffer<[8], f32>) {
  %zero = loop.constant 0.0 : f32
  loop.store %zero to %x[0]
  return
}

// -----

func.func @a_kernel_calls_no_body(%x: !memory.buffer<[8], f32>) {
  loop.launch @kernel() into (%x)
  return
}
func.func private @kernel(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{cannot stand in a kernel}}
  loop.call "f"() into (%x)
  return
}

// -----

func.func @a_call_fills_or_returns(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{expected either buffers to fill or results}}
  %y = loop.call "f"() into (%x) -> (!memory.buffer<[s1], f32>)
  return
}

// -----

func.func @a_call_cannot_fill_a_constant(%x: !memory.buffer<[8], f32>) {
  %c = memory.constant(dense<1.0> : tensor<8xf32>) : !memory.buffer<[8], f32>
  // expected-error @below {{cannot write to a constant}}
  loop.call "f"(%x) into (%c)
  return
}

// -----

func.func @numbers_are_wide(%x: !memory.buffer<[8], f32>) {
  %f = loop.load %x[0]
  // expected-error @below {{an i1, si64 or f64, got f32}}
  loop.call "f"(%f) into (%x)
  return
}
