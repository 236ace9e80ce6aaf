// RUN: smelt-opt %s --convert-torch-to-kernels --split-input-file --verify-diagnostics

func.func @an_op_has_no_definition(%x: !torch.vtensor<[4],f32>) {
  // expected-error @below {{cannot be lowered}}
  %y = torch.operator "mylib.absent"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return
}

// -----

func.func @a_literal_is_elided() {
  // expected-error @below {{its data is elided}}
  %y = torch.vtensor.literal(dense_resource<__elided__> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  return
}

// -----

// expected-error @below {{cannot pass a value of type !torch.str at run time}}
func.func @a_string_is_no_buffer(%text: !torch.str) {
  return
}
