// RUN: smelt-opt %s --split-input-file --verify-diagnostics --convert-torch-to-linalg --torch-verify-linalg-on-tensors-backend-contract

// expected-error @below {{cannot pass a value of type !torch.vtensor in linalg}}
// expected-note @below {{of a known rank}}
func.func @an_unknown_rank(%x: !torch.vtensor) -> !torch.vtensor {
  return %x : !torch.vtensor
}

// -----

func.func @an_op_without_a_definition(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  // expected-error @below {{torch.mylib.blur: cannot be lowered}}
  %y = torch.operator "mylib.blur"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// expected-error @below {{is not in MLIR's own dialects}}
// expected-note @below {{is lowered to linalg}}
func.func private @a_declaration(!torch.vtensor<[3],f32>)

// -----

// expected-error @below {{writes to argument 0, but a builtin tensor cannot change}}
// expected-note @below {{return-updates=true}}
func.func @a_mutated_argument(%x: !torch.vtensor<[3],f32>) -> (!torch.vtensor<[3],f32> {smelt.update = 0}) {
  %y = torch.aten.neg %x : !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}
