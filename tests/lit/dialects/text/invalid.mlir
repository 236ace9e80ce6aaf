// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @use_before_definition(%n: !torch.int) {
  // expected-error @+1 {{operand 0 is used before, or outside the region of, its definition}}
  %a = torch.aten.neg.int %b : !torch.int -> !torch.int
  // expected-note @+1 {{it is defined here}}
  %b = torch.aten.neg.int %n : !torch.int -> !torch.int
  return
}

// -----

func.func @use_of_itself() {
  // expected-note @+2 {{it is defined here}}
  // expected-error @+1 {{operand 0 is used before}}
  %a = torch.aten.neg.int %a : !torch.int -> !torch.int
  return
}

// -----

// expected-note @+1 {{it is defined here}}
%n = torch.constant.int 1
func.func @use_from_outside_the_function() {
  // expected-error @+1 {{outside the region of}}
  %a = torch.aten.neg.int %n : !torch.int -> !torch.int
  return
}

// -----

func.func @use_from_another_branch(%c: !torch.bool, %n: !torch.int) {
  torch.prim.If %c -> () {
    %a = torch.aten.neg.int %n : !torch.int -> !torch.int
    torch.prim.If.yield
  } else {
    // expected-error @+1 {{%a is not defined}}
    %b = torch.aten.neg.int %a : !torch.int -> !torch.int
    torch.prim.If.yield
  }
  return
}

// -----

func.func @use_from_a_block_that_may_not_run(%c: i1, %n: !torch.int) {
  cf.cond_br %c, ^first, ^second
^first:
  // expected-note @+1 {{it is defined here}}
  %a = torch.aten.neg.int %n : !torch.int -> !torch.int
  cf.br ^second
^second:
  // expected-error @+1 {{operand 0 is used before}}
  %b = torch.aten.neg.int %a : !torch.int -> !torch.int
  return
}

// -----

// expected-error @+1 {{a block does not end with a return}}
func.func @no_return(%n: !torch.int) {
  %a = torch.aten.neg.int %n : !torch.int -> !torch.int
}

// -----

func.func @op_after_the_return(%n: !torch.int) -> !torch.int {
  // expected-error @+1 {{must be the last op of its block}}
  return %n : !torch.int
  %a = torch.aten.neg.int %n : !torch.int -> !torch.int
}

// -----

func.func @return_of_another_type(%n: !torch.int) {
  // expected-error @+1 {{returns (!torch.int), but the function gives ()}}
  return %n : !torch.int
}

// -----

func.func @call_of_nothing() {
  // expected-error @+1 {{the module has no func.func named @missing}}
  call @missing() : () -> ()
  return
}

// -----

func.func @call_of_another_type(%n: !torch.int) {
  // expected-error @+1 {{has the type (!torch.int) -> (), but is used as () -> ()}}
  call @call_of_another_type() : () -> ()
  return
}

// -----

// expected-note @+1 {{it was first defined here}}
func.func private @twice()
// expected-error @+1 {{@twice is defined twice}}
func.func private @twice()

// -----

// expected-error @+1 {{a function without a body must be private}}
func.func @declaration()

// -----

torch.class_type @Counter {
  torch.attr "count" : !torch.int
}
%none = torch.constant.none
%0 = torch.nn_module {
  // expected-error @+1 {{expected the slot "count", of type !torch.int}}
  torch.slot "count", %none : !torch.none
} : !torch.nn.Module<"Counter">

// -----

func.func @unknown_slot() {
  // expected-error @+1 {{the module has no torch.global_slot named @missing}}
  %0 = torch.global_slot.get @missing : !torch.int
  return
}

// -----

func.func @value_used_as_another_type(%c: !torch.bool) {
  // expected-error @+1 {{%c is a !torch.bool, but is used as a !torch.int}}
  %a = torch.aten.neg.int %c : !torch.int -> !torch.int
  return
}

// -----

func.func @types_missing(%n: !torch.int) {
  // expected-error @+1 {{there are 2 operands, but types for 1}}
  %0 = torch.aten.add.int %n, %n : !torch.int -> !torch.int
  return
}

// -----

// expected-error @+1 {{expected a dtype such as f32, si64, i1 or unk; write si64}}
func.func private @signless_dtype(!torch.vtensor<[2],i64>)
