// RUN: smelt-opt %s --split-input-file --torch-lower-to-backend-contract --trace-fixpoint --verify-each -o %t 2>&1 | filecheck %s --check-prefix=ROUNDS
// RUN: filecheck %s < %t

// The contract is the goal, so no round is spent on seeing that nothing changes.
// ROUNDS:      round 1: {{.*}}torch-refine-types, {{.*}}torch-decompose-complex-ops
// CHECK-LABEL: func.func @one_round_is_enough_for_straight_code
// CHECK-SAME:    -> !torch.vtensor<[3,2],f32>
// CHECK:         torch.aten.permute
func.func @one_round_is_enough_for_straight_code(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %y = torch.aten.t %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor
  %z = torch.aten.tanh %y : !torch.vtensor -> !torch.vtensor
  return %z : !torch.vtensor
}

// -----

// A rank gives a trip count, unrolling gives a list, and the list gives a shape.
// ROUNDS-NEXT: round 1: {{.*}}torch-unroll-loops
// ROUNDS-NEXT: round 2: {{.*}}torch-refine-types
// CHECK-LABEL: func.func @a_shape_is_built_in_a_loop
// CHECK-SAME:    -> !torch.vtensor<[4,9],f32>
// CHECK-NOT:     torch.prim.Loop
func.func @a_shape_is_built_in_a_loop(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %true = torch.constant.bool true
  %rank = torch.aten.dim %x : !torch.vtensor<[2,3],f32> -> !torch.int
  %repeats = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.prim.Loop %rank, %true, init() {
  ^bb0(%dim: !torch.int):
    %size = torch.aten.size.int %x, %dim : !torch.vtensor<[2,3],f32>, !torch.int -> !torch.int
    %same = torch.aten.append.t %repeats, %size : !torch.list<int>, !torch.int -> !torch.list<int>
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  %y = torch.aten.repeat %x, %repeats : !torch.vtensor<[2,3],f32>, !torch.list<int> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @a_refined_rank_decides_a_branch
// CHECK-SAME:    -> !torch.vtensor<[1,3],f32>
// CHECK-NOT:     torch.prim.If
func.func @a_refined_rank_decides_a_branch(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %y = torch.aten.neg %x : !torch.vtensor<[3],f32> -> !torch.vtensor
  %rank = torch.aten.dim %y : !torch.vtensor -> !torch.int
  %is_unbatched = torch.aten.eq.int %rank, %one : !torch.int, !torch.int -> !torch.bool
  %batch = torch.prim.If %is_unbatched -> (!torch.vtensor) {
    %row = torch.aten.unsqueeze %y, %zero : !torch.vtensor, !torch.int -> !torch.vtensor
    torch.prim.If.yield %row : !torch.vtensor
  } else {
    torch.prim.If.yield %y : !torch.vtensor
  }
  return %batch : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @a_write_through_a_view_becomes_values
// CHECK-SAME:    -> !torch.vtensor<[2,3],f32>
// CHECK-NOT:     !torch.tensor
// CHECK:         torch.aten.neg {{.*}} -> !torch.vtensor<[3,2],f32>
// CHECK-NOT:     !torch.tensor
func.func @a_write_through_a_view_becomes_values(%x: !torch.vtensor<[2,3],f32>) -> !torch.tensor<[2,3],f32> {
  %whole = torch.copy.to_tensor %x : !torch.tensor<[2,3],f32>
  %turned = torch.aten.t %whole : !torch.tensor<[2,3],f32> -> !torch.tensor
  %same = torch.aten.neg_ %turned : !torch.tensor -> !torch.tensor
  return %whole : !torch.tensor<[2,3],f32>
}
