// RUN: smelt-opt %s --split-input-file --torch-decompose-complex-ops --verify-diagnostics

func.func @widths_that_differ(%x: !torch.vtensor<[2,8],f32>, %w: !torch.vtensor<[5,7],f32>) -> !torch.vtensor {
  %none = torch.constant.none
  // expected-error @below {{torch.aten.linear: shapes [2, 8] and [7, 5] cannot be multiplied}}
  // expected-note @below {{%x has type}}
  // expected-note @below {{%w has type}}
  %y = torch.aten.linear %x, %w, %none : !torch.vtensor<[2,8],f32>, !torch.vtensor<[5,7],f32>, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @softmax_of_integers(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor {
  %dim = torch.constant.int 0
  %none = torch.constant.none
  // expected-error @below {{torch.aten.softmax.int: expected a floating-point tensor, got si64}}
  // expected-note @below {{%x has type}}
  %y = torch.aten.softmax.int %x, %dim, %none : !torch.vtensor<[4],si64>, !torch.int, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @an_unknown_mode(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor {
  %mode = torch.constant.str "sigmoid"
  // expected-error @below {{torch.aten.gelu: expected "none" or "tanh", got "sigmoid"}}
  // expected-note @below {{%x has type}}
  %y = torch.aten.gelu %x, %mode : !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @an_index_past_the_end(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor {
  %dim = torch.constant.int 0
  %index = torch.constant.int 4
  // expected-error @below {{torch.aten.select.int: index 4 is out of range for dim 0 of size 4}}
  // expected-note @below {{%x has type}}
  %y = torch.aten.select.int %x, %dim, %index : !torch.vtensor<[4],f32>, !torch.int, !torch.int -> !torch.vtensor
  return %y : !torch.vtensor
}
