// RUN: smelt-opt %s --split-input-file --torch-onnx-to-torch-backend-pipeline --verify-diagnostics

func.func @an_op_of_a_later_opset(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  // expected-error @below {{this op is not supported in opset 17}}
  %y = torch.operator "onnx.Gelu"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

func.func @an_op_of_another_domain(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> attributes {torch.onnx_meta.opset_versions = {my.ops = 2 : si64}} {
  // expected-error @below {{this op is not supported in my.ops opset 2}}
  %y = torch.operator "onnx.Relu"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

func.func @no_opset(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  // expected-error @below {{no torch.onnx_meta.opset_version is stated}}
  %y = torch.operator "onnx.Relu"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}
