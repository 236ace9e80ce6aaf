// RUN: smelt-opt %s --split-input-file --torch-verify-backend-contract-no-decompositions --verify-diagnostics

func.func @composites_and_dynamic_sizes_may_remain(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %y = torch.aten.silu %x : !torch.vtensor<[?,4],f32> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

func.func @each_cause_is_listed_but_not_its_consequences(%x: !torch.vtensor<[4],f32>) -> (!torch.vtensor, !torch.vtensor<[4],unk>) {
  // expected-error @+1 {{torch.aten.neg: the result is a tensor of unknown rank}}
  %0 = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor
  %1 = torch.aten.neg %0 : !torch.vtensor -> !torch.vtensor
  // expected-error @+1 {{torch.aten.sin: the result is a tensor of unknown dtype}}
  %2 = torch.aten.sin %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],unk>
  // expected-error @+1 {{torch.mylib.foo: this op is not supported}}
  %3 = torch.operator "mylib.foo"(%1) : (!torch.vtensor) -> !torch.vtensor
  return %3, %2 : !torch.vtensor, !torch.vtensor<[4],unk>
}

// -----

// expected-error @+2 {{argument 0 of @an_argument_without_a_rank is a tensor of unknown rank}}
// expected-note @+1 {{`torch.type_bound` can give a better one}}
func.func @an_argument_without_a_rank(%x: !torch.vtensor<*,f32>) -> !torch.vtensor<*,f32> {
  %y = torch.aten.neg %x : !torch.vtensor<*,f32> -> !torch.vtensor<*,f32>
  return %y : !torch.vtensor<*,f32>
}

// -----

func.func @a_mutable_tensor(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  // expected-error @+1 {{torch.copy.to_tensor: the result does not have value semantics}}
  %mutable = torch.copy.to_tensor %x : !torch.tensor<[4],f32>
  %y = torch.copy.to_vtensor %mutable : !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// expected-error @below {{torch.global_slot: module state remains that could not be made a constant}}
torch.global_slot "private" @steps : !torch.int

// -----

// expected-error @below {{argument 0 of @an_object is an object}}
// expected-note @below {{its type is !torch.nn.Module<"Net">}}
func.func @an_object(%self: !torch.nn.Module<"Net">) {
  return
}

// -----

func.func @a_fault_inside_a_loop(%x: !torch.vtensor<[4],f32>, %trips: !torch.int) {
  %true = torch.constant.bool true
  torch.prim.Loop %trips, %true, init() {
  ^bb0(%index: !torch.int):
    // expected-error @below {{torch.aten.neg: the result is a tensor of unknown rank}}
    %y = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  return
}
