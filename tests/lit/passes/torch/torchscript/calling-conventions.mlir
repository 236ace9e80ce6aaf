// RUN: smelt-opt %s --split-input-file --verify-diagnostics --torch-adjust-calling-conventions --canonicalize | filecheck %s

// CHECK-LABEL: func.func @bounds_become_types
// CHECK-SAME:    (%arg0: !torch.vtensor<[?,8],bf16> {user.tag}, %arg1: !torch.tensor<[8],f32>)
// CHECK:         %[[COPY:.*]] = torch.copy.to_tensor
// CHECK:         torch.aten.mul_.Tensor %arg1, %[[COPY]]
func.func @bounds_become_types(
    %by_value: !torch.tensor {torch.type_bound = !torch.vtensor<[?,8],bf16>, user.tag},
    %nothing: !torch.none,
    %by_reference: !torch.tensor {torch.type_bound = !torch.tensor<[8],f32>}) {
  %same = torch.aten.mul_.Tensor %by_reference, %by_value : !torch.tensor, !torch.tensor -> !torch.tensor
  return
}

// -----

!nested = !torch.tuple<int, none, tuple<float>>

// CHECK-LABEL: func.func private @nested_tuples_are_flattened
// CHECK-SAME:    -> (!torch.int, !torch.float)
// CHECK-NEXT:    return %arg0, %arg1
func.func private @nested_tuples_are_flattened(%n: !torch.int, %f: !torch.float) -> !nested {
  %none = torch.constant.none
  %inner = torch.prim.TupleConstruct %f : !torch.float -> !torch.tuple<float>
  %outer = torch.prim.TupleConstruct %n, %none, %inner : !torch.int, !torch.none, !torch.tuple<float> -> !nested
  return %outer : !nested
}

// CHECK-LABEL: func.func @and_so_are_their_calls
// CHECK-NEXT:    %[[PARTS:.*]]:2 = call @nested_tuples_are_flattened
// CHECK-NEXT:    return %[[PARTS]]#0, %[[PARTS]]#1
func.func @and_so_are_their_calls(%n: !torch.int, %f: !torch.float) -> !nested {
  %result = call @nested_tuples_are_flattened(%n, %f) : (!torch.int, !torch.float) -> !nested
  return %result : !nested
}

// -----

// expected-error @+1 {{the type bound !torch.vtensor<[3],f32> does not suit an argument of !torch.tensor<[2],f32>}}
func.func @contradicting_bound(%x: !torch.tensor<[2],f32> {torch.type_bound = !torch.vtensor<[3],f32>}) {
  return
}

// -----

// CHECK-LABEL: func.func @other_containers_are_passed_whole
// CHECK-SAME:    (%arg0: !torch.tuple<int, int>, %arg1: !torch.list<int>, %arg2: !torch.optional<int>) -> (!torch.list<int>, !torch.optional<int>)
func.func @other_containers_are_passed_whole(%pair: !torch.tuple<int, int>, %list: !torch.list<int>, %maybe: !torch.optional<int>) -> (!torch.list<int>, !torch.optional<int>) {
  return %list, %maybe : !torch.list<int>, !torch.optional<int>
}

// -----

// expected-error @below {{the type bound !torch.vtensor<[],si64> does not suit an argument of !torch.int}}
func.func @a_bound_on_a_number(%n: !torch.int {torch.type_bound = !torch.vtensor<[],si64>}) {
  return
}
