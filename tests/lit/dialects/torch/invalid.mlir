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

// -----

// expected-error @+1 {{!torch.list takes 1 element types, not 2}}
func.func private @two_element_types(!torch.list<int, int>)

// -----

// expected-error @+1 {{expected a torch type, such as int or vtensor}}
func.func private @builtin_element(!torch.list<i64>)

// -----

// expected-error @+1 {{expected '?' or a size between 0 and 2**63 - 1}}
func.func private @negative_size(!torch.vtensor<[-2],f32>)

// -----

// expected-error @+1 {{expected a #sparse_tensor.encoding}}
func.func private @other_encoding(!torch.vtensor<[2],f32,"packed">)

// -----

// expected-error @+1 {{expected a 64-bit integer}}
%too_large = torch.constant.int 9223372036854775808

// -----

// expected-error @+1 {{expected a float with a point, such as 1.0}}
%without_a_point = torch.constant.float 1

// -----

// expected-error @+1 {{the elements do not form the shape [3]}}
%too_short = torch.vtensor.literal(dense<[1, 2]> : tensor<3xsi64>) : !torch.vtensor<[3],si64>

// -----

// expected-error @+1 {{256 does not fit in ui8}}
%too_large = torch.vtensor.literal(dense<256> : tensor<ui8>) : !torch.vtensor<[],ui8>

// -----

// expected-error @+1 {{the type needs 8 bytes, but there are 3}}
%cut_short = torch.vtensor.literal(dense<"0x000080"> : tensor<2xf32>) : !torch.vtensor<[2],f32>

// -----

// expected-error @+1 {{min_val must not be above max_val}}
%empty_range = torch.symbolic_int "s0" {min_val = 9, max_val = 2} : !torch.int

// -----

func.func @dict_with_a_key_of_another_type(%n: !torch.int) {
  // expected-error @+1 {{!torch.dict<str, int> cannot hold a !torch.int}}
  %0 = torch.prim.DictConstruct keys(%n : !torch.int) values(%n : !torch.int) -> !torch.dict<str, int>
  return
}

// -----

func.func @unchecked_cast_that_widens(%n: !torch.int) {
  // expected-error @+1 {{cannot cast !torch.int to !torch.optional<int>}}
  %0 = torch.prim.unchecked_cast %n : !torch.int -> !torch.optional<int>
  return
}

// -----

func.func @overwrite_of_a_value_tensor(%x: !torch.vtensor) {
  // expected-error @+1 {{operand 1 (overwritten) must be MutableTensor, got !torch.vtensor}}
  torch.overwrite.tensor.contents %x overwrites %x : !torch.vtensor, !torch.vtensor
  return
}

// -----

func.func @operand_of_a_builtin_type(%n: i64) {
  // expected-error @+1 {{operand 0 must have a torch type, got i64}}
  torch.prim.Print(%n) : i64
  return
}

// -----

func.func @binding_with_too_few_symbols(%x: !torch.vtensor<[?],f32>) {
  // expected-error @+1 {{the map takes 1 symbols, not 0}}
  torch.bind_symbolic_shape %x, [], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  return
}

// -----

func.func @binding_that_divides_by_zero(%x: !torch.vtensor<[?],f32>) {
  // expected-error @+1 {{a size is divided by zero}}
  torch.bind_symbolic_shape %x, [], affine_map<() -> (4 floordiv 0)> : !torch.vtensor<[?],f32>
  return
}

// -----

func.func @region_on_a_plain_op(%x: !torch.vtensor) {
  // expected-error @+1 {{expected no regions}}
  %0 = "torch.aten.neg"(%x) ({}) : (!torch.vtensor) -> !torch.vtensor
  return
}

// -----

func.func @loop_without_an_index(%c: !torch.bool, %n: !torch.int) {
  // expected-error @+1 {{the body's first argument must be a !torch.int}}
  torch.prim.Loop %n, %c, init() {
    torch.prim.Loop.condition %c, iter()
  } : (!torch.int, !torch.bool) -> ()
  return
}

// -----

torch.class_type @Twins {
  torch.attr "size" : !torch.int
  // expected-error @+1 {{the class has two members named "size"}}
  torch.attr "size" : !torch.float
}

// -----

torch.global_slot @rate : !torch.float
torch.global_slot.module_initializer {
  %one = torch.constant.int 1
  // expected-error @+1 {{@rate holds a !torch.float, not a !torch.int}}
  torch.initialize.global_slots [@rate(%one : !torch.int)]
}
