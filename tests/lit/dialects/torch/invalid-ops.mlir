// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @too_few_operands(%x: !torch.vtensor) {
  // expected-error @+1 {{torch.aten.add.Tensor: expected 3 operands, got 2}}
  %0 = torch.aten.add.Tensor %x, %x : !torch.vtensor, !torch.vtensor -> !torch.vtensor
  return
}

// -----

func.func @operand_of_another_type(%x: !torch.vtensor) {
  // expected-error @+1 {{operand 1 (dim) must be int, got !torch.vtensor}}
  %0 = torch.aten.unsqueeze %x, %x : !torch.vtensor, !torch.vtensor -> !torch.vtensor
  return
}

// -----

func.func @list_of_another_type(%x: !torch.vtensor, %l: !torch.list<float>) {
  // expected-error @+1 {{operand 1 (size) must be int[], got !torch.list<float>}}
  %0 = torch.aten.view %x, %l : !torch.vtensor, !torch.list<float> -> !torch.vtensor
  return
}

// -----

func.func @result_of_another_type(%x: !torch.vtensor) {
  // expected-error @+1 {{result 0 must be Tensor, got !torch.int}}
  %0 = torch.aten.relu %x : !torch.vtensor -> !torch.int
  return
}

// -----

func.func @list_cannot_hold(%n: !torch.int) {
  // expected-error @+1 {{!torch.list<float> cannot hold a !torch.int}}
  %0 = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<float>
  return
}

// -----

func.func @tuple_too_short(%n: !torch.int) {
  // expected-error @+1 {{!torch.tuple<int, int> cannot hold (!torch.int)}}
  %0 = torch.prim.TupleConstruct %n : !torch.int -> !torch.tuple<int, int>
  return
}

// -----

func.func @literal_of_another_shape() {
  // expected-error @+1 {{the value is a !torch.vtensor<[2],f32>, but the result is a !torch.vtensor<[3],f32>}}
  %0 = torch.vtensor.literal(dense<1.0> : tensor<2xf32>) : !torch.vtensor<[3],f32>
  return
}

// -----

func.func @cast_that_cannot_hold(%x: !torch.vtensor<[2],f32>) {
  // expected-error @+1 {{cannot cast}}
  %0 = torch.tensor_static_info_cast %x : !torch.vtensor<[2],f32> to !torch.vtensor<[3],f32>
  return
}

// -----

func.func @copy_that_changes_the_dtype(%x: !torch.vtensor<[2],f32>) {
  // expected-error @+1 {{must have the same sizes and dtype}}
  %0 = torch.copy.to_tensor %x : !torch.tensor<[2],f64>
  return
}

// -----

func.func @derefine_that_narrows(%n: !torch.optional<int>) {
  // expected-error @+1 {{cannot cast !torch.optional<int> to !torch.int}}
  %0 = torch.derefine %n : !torch.optional<int> to !torch.int
  return
}

// -----

func.func @constant_without_a_value() {
  // expected-error @+1 {{'value' must be a 64-bit integer}}
  %0 = "torch.constant.int"() : () -> !torch.int
  return
}

// -----

func.func @branch_yields_too_little(%c: !torch.bool, %n: !torch.int) {
  // expected-error @+1 {{a branch yields (), but the results are (!torch.int)}}
  %0 = torch.prim.If %c -> (!torch.int) {
    torch.prim.If.yield %n : !torch.int
  } else {
    torch.prim.If.yield
  }
  return
}

// -----

func.func @branch_without_a_yield(%c: !torch.bool) {
  // expected-error @+1 {{expected a region of one block that ends in torch.prim.If.yield}}
  torch.prim.If %c -> () {
  } else {
  }
  return
}

// -----

func.func @loop_changes_a_type(%c: !torch.bool, %n: !torch.int) {
  // expected-error @+1 {{the loop yields (!torch.bool), but the results are (!torch.int)}}
  %0 = torch.prim.Loop %n, %c, init(%n) {
  ^bb0(%i: !torch.int, %sum: !torch.int):
    torch.prim.Loop.condition %c, iter(%c : !torch.bool)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  return
}

// -----

func.func @yield_outside_a_branch() {
  // expected-error @+1 {{must be directly inside a torch.prim.If}}
  torch.prim.If.yield
}

// -----

func.func @binding_of_another_rank(%x: !torch.vtensor<[?],f32>) {
  %s = torch.symbolic_int "s0" {min_val = 0, max_val = 9} : !torch.int
  // expected-error @+1 {{the map gives 2 sizes}}
  torch.bind_symbolic_shape %x, [%s], affine_map<()[s0] -> (s0, 2)> : !torch.vtensor<[?],f32>
  return
}

// -----

func.func @binding_to_a_plain_int(%x: !torch.vtensor<[?],f32>, %n: !torch.int) {
  // expected-error @+1 {{each symbol must come from a torch.symbolic_int}}
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  return
}

// -----

func.func @op_that_torch_mlir_lacks(%n: !torch.int) {
  // expected-error @+1 {{torch.aten.special_i0e: operand 0 (self) must be Tensor, got !torch.int}}
  %0 = torch.aten.special_i0e %n : !torch.int -> !torch.vtensor
  return
}
