// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @a_size_is_not_in_scope(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{the symbol s1 is not in scope}}
  %y = memory.alloc : !memory.buffer<[s1], f32>
  return
}

// -----

func.func @lengths_differ(%x: !memory.buffer<[8], f32>) {
  %half = memory.view %x shape [4]
  // expected-error @below {{differ in length}}
  memory.copy %x to %half
  return
}

// -----

func.func @a_view_of_a_constant_is_read_only(%x: !memory.buffer<[8], f32>) {
  %c = memory.constant(dense<1.0> : tensor<8xf32>) : !memory.buffer<[8], f32>
  %view = memory.view %c shape [2, 4]
  // expected-error @below {{cannot write to a constant}}
  memory.copy %x to %view
  return
}

// -----

func.func @a_view_has_the_shape_that_it_states(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{its shape differs from that of}}
  %y = "memory.view"(%x) <{shape = #memory.sizes<[2]>}> : (!memory.buffer<[8], f32>) -> !memory.buffer<[4], f32>
  return
}

// -----

func.func @a_literal_has_the_type_of_its_buffer(%x: !memory.buffer<[8], f32>) {
  // expected-error @below {{expected a literal for}}
  %y = memory.constant(dense<1.0> : tensor<4xf32>) : !memory.buffer<[8], f32>
  return
}

// -----

func.func @only_a_buffer_is_freed(%x: !memory.buffer<[8], f32>) {
  %n = loop.index [1]
  // expected-error @below {{buffer}}
  memory.free %n
  return
}
