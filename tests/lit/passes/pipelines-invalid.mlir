// RUN: smelt-opt %s --split-input-file --torch-function-to-torch-backend-pipeline --verify-diagnostics

func.func @a_rank_that_depends_on_a_branch(%x: !torch.vtensor<[3],f32>, %y: !torch.vtensor<[3,3],f32>, %flag: !torch.bool) -> !torch.vtensor {
  %a = torch.tensor_static_info_cast %x : !torch.vtensor<[3],f32> to !torch.vtensor
  %b = torch.tensor_static_info_cast %y : !torch.vtensor<[3,3],f32> to !torch.vtensor
  // expected-error @below {{torch.prim.If: its branches give ranks 1 and 2}}
  %either = torch.prim.If %flag -> (!torch.vtensor) {
    torch.prim.If.yield %a : !torch.vtensor
  } else {
    torch.prim.If.yield %b : !torch.vtensor
  }
  return %either : !torch.vtensor
}

// -----

func.func @a_dim_that_is_an_argument(%x: !torch.vtensor<[2,2],f32>, %dim: !torch.int) -> !torch.vtensor {
  %none = torch.constant.none
  // expected-error @below {{torch.aten.softmax.int: the operand `dim` is not a constant}}
  %y = torch.aten.softmax.int %x, %dim, %none : !torch.vtensor<[2,2],f32>, !torch.int, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// expected-error @below {{argument 0 of @an_argument_of_unknown_dtype is a tensor of unknown dtype}}
// expected-note @below {{its type is}}
func.func @an_argument_of_unknown_dtype(%x: !torch.vtensor<[2],unk>) -> !torch.vtensor {
  %y = torch.aten.silu %x : !torch.vtensor<[2],unk> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// expected-error @below {{is a tensor of !torch.qint8, which cannot be compiled}}
// expected-note @below {{its type is}}
func.func @a_quantized_tensor(%x: !torch.vtensor<[2],!torch.qint8>) -> !torch.vtensor<[2],!torch.qint8> {
  return %x : !torch.vtensor<[2],!torch.qint8>
}

// -----

func.func @a_symbol_that_no_argument_gives() -> !torch.int {
  // expected-error @below {{the symbol is used as a value, but no argument's shape gives it}}
  %size = torch.symbolic_int "s0" {min_val = 2, max_val = 9} : !torch.int
  return %size : !torch.int
}

// -----

func.func @a_write_to_one_of_two_tensors(%x: !torch.vtensor<[2],f32>, %flag: !torch.bool) -> !torch.tensor<[2],f32> {
  %left = torch.copy.to_tensor %x : !torch.tensor<[2],f32>
  %right = torch.copy.to_tensor %x : !torch.tensor<[2],f32>
  %either = torch.prim.If %flag -> (!torch.tensor<[2],f32>) {
    torch.prim.If.yield %left : !torch.tensor<[2],f32>
  } else {
    torch.prim.If.yield %right : !torch.tensor<[2],f32>
  }
  // expected-error @below {{a tensor must stay mutable: this write may or may not reach another tensor}}
  %same = torch.aten.neg_ %either : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  return %left : !torch.tensor<[2],f32>
}

// -----

// expected-error @below {{the body must be one block that returns}}
func.func @a_loop_of_blocks(%goes_on: i1) {
  cf.br ^again
^again:
  cf.cond_br %goes_on, ^again, ^end
^end:
  return
}
