// RUN: smelt-opt %s --split-input-file --torch-function-to-torch-backend-pipeline --verify-each -o %t
// RUN: filecheck %s < %t

// The result is settled: a second run keeps it, and what it says of aliases.
// RUN: smelt-opt %t --split-input-file --torch-function-to-torch-backend-pipeline | filecheck %s

// CHECK-LABEL: func.func @size_feeds_view(
// CHECK-SAME:    -> !torch.vtensor<[3,4,7],f32>
// CHECK-NOT:     torch.aten.size
func.func @size_feeds_view(%x: !torch.tensor {torch.type_bound = !torch.vtensor<[12,7],f32>}) -> !torch.tensor {
  %first = torch.constant.int 0
  %four = torch.constant.int 4
  %rest = torch.constant.int -1
  %floor = torch.constant.str "floor"
  %rows = torch.aten.size.int %x, %first : !torch.tensor, !torch.int -> !torch.int
  %boxed = torch.prim.NumToTensor.Scalar %rows : !torch.int -> !torch.tensor
  %divisor = torch.prim.NumToTensor.Scalar %four : !torch.int -> !torch.tensor
  %quotient = torch.aten.div.Tensor_mode %boxed, %divisor, %floor : !torch.tensor, !torch.tensor, !torch.str -> !torch.tensor
  %groups = torch.aten.Int.Tensor %quotient : !torch.tensor -> !torch.int
  %shape = torch.prim.ListConstruct %groups, %four, %rest : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %shape : !torch.tensor, !torch.list<int> -> !torch.tensor
  return %y : !torch.tensor
}

// -----

// CHECK-LABEL: func.func @folding_makes_no_alias(
// CHECK-SAME:    -> (!torch.vtensor<[2],f32> {smelt.alias = 0 : i64}, !torch.vtensor<[2],f32> {smelt.fresh})
// CHECK-NEXT:    return %arg0, %arg0
func.func @folding_makes_no_alias(%x: !torch.vtensor<[2],f32>) -> (!torch.vtensor, !torch.vtensor) {
  %none = torch.constant.none
  %same = torch.aten.detach %x : !torch.vtensor<[2],f32> -> !torch.vtensor
  %copy = torch.aten.clone %x, %none : !torch.vtensor<[2],f32>, !torch.none -> !torch.vtensor
  return %same, %copy : !torch.vtensor, !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @calls_are_inlined(
// CHECK-NEXT:    torch.aten.tanh %arg0 : !torch.vtensor<[?,2],f64> -> !torch.vtensor<[?,2],f64>
// CHECK-NOT:   func.func
func.func @calls_are_inlined(%x: !torch.vtensor<[?,2],f64>) -> !torch.vtensor {
  %unknown = torch.tensor_static_info_cast %x : !torch.vtensor<[?,2],f64> to !torch.vtensor
  %y = call @callee(%unknown) : (!torch.vtensor) -> !torch.vtensor
  return %y : !torch.vtensor
}
func.func private @callee(%x: !torch.vtensor) -> !torch.vtensor {
  %y = torch.aten.tanh %x : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}
