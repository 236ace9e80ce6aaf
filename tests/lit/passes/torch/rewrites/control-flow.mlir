// RUN: smelt-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: func.func @a_decided_branch_leaves_one_side
// CHECK-NEXT:    %[[NEGATED:.*]] = torch.aten.neg.float %arg0
// CHECK-NEXT:    return %[[NEGATED]]
func.func @a_decided_branch_leaves_one_side(%f: !torch.float, %x: !torch.vtensor<[?],si32>) -> !torch.float {
  %is_float = torch.aten.is_floating_point %x : !torch.vtensor<[?],si32> -> !torch.bool
  %result = torch.prim.If %is_float -> (!torch.float) {
    torch.prim.If.yield %f : !torch.float
  } else {
    %negated = torch.aten.neg.float %f : !torch.float -> !torch.float
    torch.prim.If.yield %negated : !torch.float
  }
  return %result : !torch.float
}

// CHECK-LABEL: func.func @only_a_check_is_left_of_a_side_that_raises
// CHECK:         torch.prim.If %arg1 -> () {
// CHECK-NEXT:      torch.prim.RaiseException
// CHECK:         %[[NEGATED:.*]] = torch.aten.neg.float %arg0
// CHECK-NEXT:    return %[[NEGATED]]
func.func @only_a_check_is_left_of_a_side_that_raises(%f: !torch.float, %bad: !torch.bool) -> !torch.float {
  %message = torch.constant.str "bad input"
  %never = torch.prim.Uninitialized : !torch.float
  %result = torch.prim.If %bad -> (!torch.float) {
    torch.prim.RaiseException %message, %message : !torch.str, !torch.str
    torch.prim.If.yield %never : !torch.float
  } else {
    %negated = torch.aten.neg.float %f : !torch.float -> !torch.float
    torch.prim.If.yield %negated : !torch.float
  }
  return %result : !torch.float
}

// CHECK-LABEL: func.func @a_loop_carries_only_what_changes_and_is_used
// CHECK:         %[[SUM:.*]] = torch.prim.Loop %arg0, %true, init(%arg1) {
// CHECK-NEXT:    ^bb0(%{{.*}}: !torch.int, %[[SO_FAR:.*]]: !torch.float):
// CHECK-NEXT:      torch.aten.add.float %[[SO_FAR]], %arg1
// CHECK-NEXT:      torch.prim.Loop.condition
// CHECK:         return %[[SUM]], %arg1
func.func @a_loop_carries_only_what_changes_and_is_used(%n: !torch.int, %f: !torch.float) -> (!torch.float, !torch.float) {
  %true = torch.constant.bool true
  %results:3 = torch.prim.Loop %n, %true, init(%f, %f, %f) {
  ^bb0(%index: !torch.int, %step: !torch.float, %sum: !torch.float, %unread: !torch.float):
    %next = torch.aten.add.float %sum, %step : !torch.float, !torch.float -> !torch.float
    %negated = torch.aten.neg.float %next : !torch.float -> !torch.float
    torch.prim.Loop.condition %true, iter(%step, %next, %negated : !torch.float, !torch.float, !torch.float)
  } : (!torch.int, !torch.bool, !torch.float, !torch.float, !torch.float) -> (!torch.float, !torch.float, !torch.float)
  return %results#1, %results#0 : !torch.float, !torch.float
}

// CHECK-LABEL: func.func @a_loop_that_never_runs
// CHECK-NEXT:    return %arg0
func.func @a_loop_that_never_runs(%f: !torch.float) -> !torch.float {
  %true = torch.constant.bool true
  %trips = torch.constant.int -2
  %result = torch.prim.Loop %trips, %true, init(%f) {
  ^bb0(%index: !torch.int, %value: !torch.float):
    %negated = torch.aten.neg.float %value : !torch.float -> !torch.float
    torch.prim.Loop.condition %true, iter(%negated : !torch.float)
  } : (!torch.int, !torch.bool, !torch.float) -> !torch.float
  return %result : !torch.float
}

// CHECK-LABEL: func.func @only_a_true_assertion_goes
// CHECK-NOT:     "holds"
// CHECK:         torch.runtime.assert %false, "fails"
// CHECK-NEXT:    torch.runtime.assert %arg0, "open"
func.func @only_a_true_assertion_goes(%open: !torch.bool) {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  torch.runtime.assert %true, "holds"
  torch.runtime.assert %false, "fails"
  torch.runtime.assert %open, "open"
  return
}

// CHECK-LABEL: func.func @values_that_trade_places_are_both_carried
// CHECK:         torch.prim.Loop %arg0, %true, init(%arg1, %arg2)
func.func @values_that_trade_places_are_both_carried(%trips: !torch.int, %a: !torch.int, %b: !torch.int) -> !torch.int {
  %true = torch.constant.bool true
  %last:2 = torch.prim.Loop %trips, %true, init(%a, %b) {
  ^bb0(%index: !torch.int, %left: !torch.int, %right: !torch.int):
    torch.prim.Loop.condition %true, iter(%right, %left : !torch.int, !torch.int)
  } : (!torch.int, !torch.bool, !torch.int, !torch.int) -> (!torch.int, !torch.int)
  return %last#0 : !torch.int
}
