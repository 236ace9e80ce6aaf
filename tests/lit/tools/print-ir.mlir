// RUN: smelt-opt %s -canonicalize -cse -mlir-print-ir-before=cse -mlir-print-ir-after-all -mlir-timing -o /dev/null 2>&1 | filecheck %s
// CHECK-NOT: Before
// CHECK:     IR Dump After {{.*}}: canonicalize
// CHECK:     torch.constant.int 2
// CHECK:     IR Dump Before {{.*}}: cse
// CHECK:     IR Dump After {{.*}}: cse
// CHECK:     Execution time report
// CHECK:     %)  Parser
// CHECK:     %)  canonicalize
// CHECK:     %)  cse
// CHECK:     100.0%)  Total

// RUN: smelt-opt %s -cse -canonicalize -canonicalize -mlir-print-ir-after-change -o /dev/null 2>&1 | grep Dump | filecheck %s --check-prefix=CHANGE
// CHANGE-NOT: cse
// CHANGE:     After {{.*}}: canonicalize
// CHANGE-NOT: After

// A pipeline gets dumps of its own by name, and its passes get theirs.
// RUN: smelt-opt %s -fixpoint=pipeline=canonicalize -mlir-print-ir-before=fixpoint,canonicalize -o /dev/null 2>&1 | filecheck %s --check-prefix=NESTED
// NESTED:         IR Dump Before Fixpoint: fixpoint{pipeline=canonicalize}
// NESTED-COUNT-2: IR Dump Before {{.*}}: canonicalize

func.func @two() -> !torch.int {
  %one = torch.constant.int 1
  %two = torch.aten.add.int %one, %one : !torch.int, !torch.int -> !torch.int
  return %two : !torch.int
}
