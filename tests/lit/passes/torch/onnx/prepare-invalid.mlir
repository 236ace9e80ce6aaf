// RUN: smelt-opt %s --split-input-file --torch-onnx-prepare --verify-diagnostics

func.func @a_loop_without_an_end() attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %none = torch.constant.none
  // expected-error @below {{with neither a count nor a condition, the loop would never end}}
  torch.operator "onnx.Loop"(%none, %none) : (!torch.none, !torch.none) -> () {
  ^bb0(%index: !torch.vtensor<[],si64>, %running: !torch.vtensor<[],i1>):
    torch.operator_terminator %running : !torch.vtensor<[],i1>
  }
  return
}

// -----

func.func @a_branch_that_is_missing(%c: !torch.vtensor<[],i1>) attributes {torch.onnx_meta.opset_version = 17 : si64} {
  // expected-error @below {{a subgraph is missing}}
  %y = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[],i1> {
    torch.operator_terminator %c : !torch.vtensor<[],i1>
  }
  return
}

// -----

func.func @a_body_with_too_few_inputs(%x: !torch.vtensor<[3],f32>) attributes {torch.onnx_meta.opset_version = 17 : si64} {
  // expected-error @below {{its subgraph has 1 inputs, not 2}}
  %y = torch.operator "onnx.Scan"(%x, %x) {torch.onnx.num_scan_inputs = 2 : si64} : (!torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  ^bb0(%element: !torch.vtensor<[],f32>):
    torch.operator_terminator %element : !torch.vtensor<[],f32>
  }
  return
}

// -----

func.func @a_sequence_as_an_argument(%sequence: !torch.list<vtensor<[3],f32>>) attributes {torch.onnx_meta.opset_version = 17 : si64} {
  // expected-error @below {{an argument that is a sequence cannot be compiled}}
  %length = torch.operator "onnx.SequenceLength"(%sequence) : (!torch.list<vtensor<[3],f32>>) -> !torch.vtensor<[],si64>
  return
}

// -----

func.func @a_constant_of_text() attributes {torch.onnx_meta.opset_version = 17 : si64} {
  // expected-error @below {{one dense tensor, number or list of numbers}}
  %text = torch.operator "onnx.Constant"() {torch.onnx.value_string = "a"} : () -> !torch.vtensor
  return
}
