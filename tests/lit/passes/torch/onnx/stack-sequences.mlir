// RUN: smelt-opt %s --torch-onnx-prepare --torch-onnx-stack-sequences | filecheck %s

// CHECK-LABEL: func.func @a_scan_makes_its_result_beforehand
// CHECK:         %[[RESULT:.*]] = torch.aten.zeros
// CHECK:         torch.prim.Loop {{.*}} init({{.*}}, %[[RESULT]],
// CHECK-NOT:       torch.prim.Loop
// CHECK:           torch.aten.index_put
// CHECK-NOT:     onnx.ConcatFromSequence
func.func @a_scan_makes_its_result_beforehand(%x: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.Scan"(%x) {torch.onnx.num_scan_inputs = 1 : si64} : (!torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> {
  ^bb0(%row: !torch.vtensor<[?],f32>):
    %negated = torch.operator "onnx.Neg"(%row) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    torch.operator_terminator %negated : !torch.vtensor<[?],f32>
  }
  return %y : !torch.vtensor<[?,?],f32>
}

// CHECK-LABEL: func.func @a_loop_with_a_condition_grows_its_result
// CHECK:         torch.prim.Loop
// CHECK:           torch.prim.Loop
// CHECK:             torch.aten.constant_pad_nd
// CHECK:           torch.aten.index_put
// CHECK:         torch.aten.narrow
func.func @a_loop_with_a_condition_grows_its_result(%begins: !torch.vtensor<[],i1>, %last: !torch.vtensor<[],si64>) -> !torch.vtensor<[?],si64> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.Loop"(%none, %begins) : (!torch.none, !torch.vtensor<[],i1>) -> !torch.vtensor<[?],si64> {
  ^bb0(%index: !torch.vtensor<[],si64>, %running: !torch.vtensor<[],i1>):
    %more = torch.operator "onnx.Less"(%index, %last) : (!torch.vtensor<[],si64>, !torch.vtensor<[],si64>) -> !torch.vtensor<[],i1>
    torch.operator_terminator %more, %index : !torch.vtensor<[],i1>, !torch.vtensor<[],si64>
  }
  return %y : !torch.vtensor<[?],si64>
}

// CHECK-LABEL: func.func @elements_of_unknown_rank_stay_in_their_sequence
// CHECK:         onnx.SequenceInsert
// CHECK:         onnx.ConcatFromSequence
func.func @elements_of_unknown_rank_stay_in_their_sequence(%x: !torch.vtensor<*,f32>) -> !torch.vtensor<*,f32> attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.Scan"(%x) {torch.onnx.num_scan_inputs = 1 : si64} : (!torch.vtensor<*,f32>) -> !torch.vtensor<*,f32> {
  ^bb0(%row: !torch.vtensor<*,f32>):
    torch.operator_terminator %row : !torch.vtensor<*,f32>
  }
  return %y : !torch.vtensor<*,f32>
}
