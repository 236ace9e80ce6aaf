// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @alias_of_a_new_tensor(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.alias = 0 : i64}) {
  %y = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  // expected-error @below {{result 0 is marked smelt.alias = 0, but is not that argument}}
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @alias_of_the_old_contents(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.alias = 0 : i64}, !torch.vtensor<[4],f32> {smelt.update = 0 : i64}) {
  %y = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  // expected-error @below {{but is not that argument}}
  return %x, %y : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

func.func @alias_that_is_fresh(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.alias = 0 : i64, smelt.fresh}) {
  // expected-error @below {{but is also marked smelt.fresh}}
  return %x : !torch.vtensor<[4],f32>
}

// -----

func.func @update_of_nothing(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.update = 1 : i64}) {
  %y = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  // expected-error @below {{the function has no such argument}}
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @two_updates(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.update = 0 : i64}, !torch.vtensor<[4],f32> {smelt.update = 0 : i64}) {
  %y = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  // expected-error @below {{another result updates that argument}}
  return %x, %y : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

func.func @update_of_another_shape(%x: !torch.vtensor<[4],f32>, %z: !torch.vtensor<[5],f32>) -> (!torch.vtensor<[4],f32> {smelt.update = 1 : i64}) {
  // expected-error @below {{differs from that argument in shape or dtype}}
  return %x : !torch.vtensor<[4],f32>
}

// -----

func.func @update_of_a_buffer(%x: !memory.buffer<[4], f32>) -> (!memory.buffer<[4], f32> {smelt.update = 0 : i64}) {
  // expected-error @below {{is marked smelt.update, which does not apply}}
  return %x : !memory.buffer<[4], f32>
}

// -----

func.func @alias_without_an_index(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32> {smelt.alias}) {
  // expected-error @below {{has a value of the wrong kind for smelt.alias}}
  return %x : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{argument 0 cannot be marked smelt.alias}}
func.func @misplaced_mark(%x: !torch.vtensor<[4],f32> {smelt.alias = 0 : i64}) -> !torch.vtensor<[4],f32> {
  return %x : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{is marked smelt.mutated, which does not apply}}
func.func @mutated_value(%x: !torch.vtensor<[4],f32> {smelt.mutated}) -> !torch.vtensor<[4],f32> {
  return %x : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{is marked smelt.scalar, but has dimensions}}
func.func @scalar_with_dimensions(%x: !memory.buffer<[4], f32> {smelt.scalar}) -> !memory.buffer<[4], f32> {
  return %x : !memory.buffer<[4], f32>
}

// -----

// expected-error @below {{which its first value in smelt.state is not}}
func.func @state_of_another_dtype(%x: !torch.vtensor<[4],f32> {smelt.state = dense<1> : tensor<4xsi64>}) -> !torch.vtensor<[4],f32> {
  return %x : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{has a smelt.layout that does not describe}}
func.func @layout_of_another_rank(%x: !torch.vtensor<[4],f32> {smelt.layout = {order = [1, 0]}}) -> !torch.vtensor<[4],f32> {
  return %x : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{describes 1 arguments and 2 results}}
func.func @nesting_of_other_results(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> attributes {smelt.nesting = "{\"names\": [\"x\"], \"arguments\": [null], \"results\": {\"list\": [null, null]}}"} {
  return %x : !torch.vtensor<[4],f32>
}
