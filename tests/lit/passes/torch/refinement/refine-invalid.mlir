// RUN: smelt-opt %s --split-input-file --torch-refine-types --verify-diagnostics

func.func @an_op_that_eager_refuses(%scores: !torch.vtensor<[?,8],f32>) -> !torch.vtensor {
  %int2 = torch.constant.int 2
  %none = torch.constant.none
  // expected-error @+3 {{torch.aten.softmax.int: dim 2 is out of range for a tensor of rank 2}}
  // expected-note @+2 {{dim must be between -2 and 1}}
  // expected-note @+1 {{%scores has type !torch.vtensor<[?,8],f32>}}
  %p = torch.aten.softmax.int %scores, %int2, %none : !torch.vtensor<[?,8],f32>, !torch.int, !torch.none -> !torch.vtensor
  return %p : !torch.vtensor
}

// -----

func.func @a_wrong_declared_type(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  // expected-error @+2 {{the result is a !torch.vtensor<[3,2],f32>, but its type is !torch.vtensor<[2,3],f32>}}
  // expected-note @+1 {{%x has type}}
  %y = torch.aten.t %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

func.func @in_a_branch_that_may_be_taken(%c: !torch.bool, %x: !torch.vtensor<[2,3],f32>) {
  torch.prim.If %c -> () {
    // expected-error @+3 {{shapes [2, 3] and [2, 3] cannot be multiplied}}
    // expected-note @+2 {{%x has type}}
    // expected-note @+1 {{%x has type}}
    %0 = torch.aten.mm %x, %x : !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32> -> !torch.vtensor
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  return
}

// -----

func.func @sizes_that_differ_for_every_value(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %amounts = torch.prim.ListConstruct %int0, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %longer = torch.aten.constant_pad_nd %x, %amounts, %int0 : !torch.vtensor<[?],f32>, !torch.list<int>, !torch.int -> !torch.vtensor
  // expected-error @+3 {{shapes [1, s0] and [s0 + 1, 1] cannot be multiplied}}
  // expected-note @+2 {{%x has type}}
  // expected-note @+1 {{%longer has type !torch.vtensor<[?],f32>}}
  %y = torch.aten.dot %x, %longer : !torch.vtensor<[?],f32>, !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}
