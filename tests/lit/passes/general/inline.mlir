// RUN: smelt-opt %s --split-input-file --verify-diagnostics --inline | filecheck %s

// CHECK-LABEL: func.func @calls_within_calls_and_branches
// CHECK:         torch.prim.If
// CHECK-NEXT:      %[[TWICE:.*]] = torch.aten.add.int %arg0, %arg0
// CHECK-NEXT:      %[[FOUR_TIMES:.*]] = torch.aten.add.int %[[TWICE]], %[[TWICE]]
// CHECK-NEXT:      torch.prim.If.yield %[[FOUR_TIMES]]
// CHECK-NOT:   func.func
func.func @calls_within_calls_and_branches(%n: !torch.int, %flag: !torch.bool) -> !torch.int {
  %result = torch.prim.If %flag -> (!torch.int) {
    %m = func.call @quadruple(%n) : (!torch.int) -> !torch.int
    torch.prim.If.yield %m : !torch.int
  } else {
    torch.prim.If.yield %n : !torch.int
  }
  return %result : !torch.int
}
func.func private @quadruple(%n: !torch.int) -> !torch.int {
  %twice = call @double(%n) : (!torch.int) -> !torch.int
  %function = constant @double : (!torch.int) -> !torch.int
  %result = call_indirect %function(%twice) : (!torch.int) -> !torch.int
  return %result : !torch.int
}
func.func private @double(%n: !torch.int) -> !torch.int {
  %result = torch.aten.add.int %n, %n : !torch.int, !torch.int -> !torch.int
  return %result : !torch.int
}

// CHECK: // -----
// -----

// CHECK-LABEL: func.func @call_without_a_body_stays
// CHECK-NEXT:    call @elsewhere
func.func @call_without_a_body_stays() {
  call @elsewhere() : () -> ()
  return
}
func.func private @elsewhere()

// -----

func.func @main() {
  call @ping() : () -> ()
  return
}
func.func private @ping() {
  call @pong() : () -> ()
  return
}
func.func private @pong() {
  // expected-error @+1 {{recursion cannot be compiled: @ping calls @pong calls @ping}}
  call @ping() : () -> ()
  return
}

// -----

// CHECK-LABEL: func.func @a_public_callee_stays
// CHECK:       func.func @its_caller
// CHECK-NEXT:    return %arg0
func.func @a_public_callee_stays(%n: !torch.int) -> !torch.int {
  return %n : !torch.int
}
func.func @its_caller(%n: !torch.int) -> !torch.int {
  %same = call @a_public_callee_stays(%n) : (!torch.int) -> !torch.int
  return %same : !torch.int
}

// -----

// CHECK-LABEL: func.func @recursion_that_nothing_reaches_is_dropped
// CHECK-NOT:   @forever
func.func @recursion_that_nothing_reaches_is_dropped() {
  return
}
func.func private @forever() {
  call @forever() : () -> ()
  return
}
