// RUN: smelt-opt %s --canonicalize --mlir-print-debuginfo | filecheck %s

// CHECK-LABEL: func.func @gathers_constants_and_drops_dead_code
// CHECK-NEXT:    %[[THREE:.*]] = torch.constant.int 3
// CHECK-NEXT:    torch.prim.Print(%[[THREE]])
// CHECK-NEXT:    torch.prim.If
// CHECK-NEXT:      torch.prim.Print(%[[THREE]])
func.func @gathers_constants_and_drops_dead_code(%n: !torch.int, %flag: !torch.bool) {
  %unused = torch.aten.mul.int %n, %n : !torch.int, !torch.int -> !torch.int
  %three = torch.constant.int 3
  torch.prim.Print(%three) : !torch.int
  torch.prim.If %flag -> () {
    %again = torch.constant.int 3
    torch.prim.Print(%again) : !torch.int
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  return
}

// CHECK-LABEL: func.func @keeps_ops_that_it_does_not_know
// CHECK-NEXT:    torch.operator "mylib.log"
func.func @keeps_ops_that_it_does_not_know(%n: !torch.int) {
  %unused = torch.operator "mylib.log"(%n) : (!torch.int) -> !torch.int
  return
}

// CHECK-LABEL: func.func @applies_the_patterns_of_other_dialects
// CHECK-NEXT:    return %arg0
func.func @applies_the_patterns_of_other_dialects(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %sum = arith.addi %n, %zero : i32
  return %sum : i32
}

// CHECK-LABEL: func.func @keeps_locations
// CHECK-NEXT:    torch.aten.dim {{.*}} loc(#[[NAMED:.*]])
// CHECK:       #[[PLACE:.*]] = loc("model.py":7:3)
// CHECK:       #[[NAMED]] = loc("torch.aten.len.t"(#[[PLACE]]))
func.func @keeps_locations(%x: !torch.vtensor) -> !torch.int {
  %shape = torch.aten.size %x : !torch.vtensor -> !torch.list<int>
  %rank = torch.aten.len.t %shape : !torch.list<int> -> !torch.int loc("model.py":7:3)
  return %rank : !torch.int
}
