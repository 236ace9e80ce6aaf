// RUN: smelt-opt %s --torch-unroll-loops --canonicalize=fold-mutations=true | filecheck %s

// CHECK-LABEL: func.func @a_loop_that_builds_a_list
// CHECK-NOT:     torch.prim.Loop
// CHECK:         torch.prim.ListConstruct %int0, %int1, %int4
func.func @a_loop_that_builds_a_list() -> !torch.list<int> {
  %true = torch.constant.bool true
  %trips = torch.constant.int 3
  %squares = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.prim.Loop %trips, %true, init() {
  ^bb0(%index: !torch.int):
    %square = torch.aten.mul.int %index, %index : !torch.int, !torch.int -> !torch.int
    %same = torch.aten.append.t %squares, %square : !torch.list<int>, !torch.int -> !torch.list<int>
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  return %squares : !torch.list<int>
}

// CHECK-LABEL: func.func @a_loop_over_dims
// CHECK:         %[[ONCE:.*]] = torch.aten.unsqueeze %arg0, %int0
// CHECK-NEXT:    %[[TWICE:.*]] = torch.aten.unsqueeze %[[ONCE]], %int1
// CHECK-NEXT:    return %[[TWICE]]
func.func @a_loop_over_dims(%x: !torch.vtensor) -> !torch.vtensor {
  %true = torch.constant.bool true
  %trips = torch.constant.int 2
  %y = torch.prim.Loop %trips, %true, init(%x) {
  ^bb0(%dim: !torch.int, %so_far: !torch.vtensor):
    %next = torch.aten.unsqueeze %so_far, %dim : !torch.vtensor, !torch.int -> !torch.vtensor
    torch.prim.Loop.condition %true, iter(%next : !torch.vtensor)
  } : (!torch.int, !torch.bool, !torch.vtensor) -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_loop_that_can_be_compiled_stays
// CHECK:         torch.prim.Loop
func.func @a_loop_that_can_be_compiled_stays(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %true = torch.constant.bool true
  %trips = torch.constant.int 2
  %y = torch.prim.Loop %trips, %true, init(%x) {
  ^bb0(%index: !torch.int, %so_far: !torch.vtensor<[4],f32>):
    %next = torch.aten.mul.Scalar %so_far, %index : !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[4],f32>
    torch.prim.Loop.condition %true, iter(%next : !torch.vtensor<[4],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// CHECK-LABEL: func.func @a_loop_past_the_limit_stays
// CHECK:         torch.prim.Loop
func.func @a_loop_past_the_limit_stays() -> !torch.list<int> {
  %true = torch.constant.bool true
  %trips = torch.constant.int 1000000000000
  %list = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.prim.Loop %trips, %true, init() {
  ^bb0(%index: !torch.int):
    %same = torch.aten.append.t %list, %index : !torch.list<int>, !torch.int -> !torch.list<int>
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  return %list : !torch.list<int>
}

// CHECK-LABEL: func.func @a_loop_that_may_stop_early_stays
// CHECK:         torch.prim.Loop
func.func @a_loop_that_may_stop_early_stays(%goes_on: !torch.bool) -> !torch.list<int> {
  %true = torch.constant.bool true
  %trips = torch.constant.int 3
  %list = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.prim.Loop %trips, %true, init() {
  ^bb0(%index: !torch.int):
    %same = torch.aten.append.t %list, %index : !torch.list<int>, !torch.int -> !torch.list<int>
    torch.prim.Loop.condition %goes_on, iter()
  } : (!torch.int, !torch.bool) -> ()
  return %list : !torch.list<int>
}
