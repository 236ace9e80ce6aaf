// Each function goes through all the nested passes before the next, and is dumped alone.
// RUN: smelt-opt %s '--pass-pipeline=builtin.module(func.func(cse,canonicalize),symbol-dce)' \
// RUN:   --mlir-print-ir-after-all --dump-pass-pipeline -o /dev/null 2>&1 | filecheck %s
// CHECK:      builtin.module(func.func(cse,canonicalize),symbol-dce)
// CHECK-NEXT: IR Dump After CsePass
// CHECK-NEXT: func.func @first
// CHECK-NOT:  @second
// CHECK:      IR Dump After CanonicalizePass
// CHECK-NEXT: func.func @first
// CHECK-NEXT:   torch.constant.int 4
// CHECK:      IR Dump After CsePass
// CHECK-NEXT: func.func private @second
// CHECK:      IR Dump After SymbolDcePass
// CHECK-NEXT: module {
// A function of an inner module is left alone.
// CHECK:      func.func @inner
// CHECK:        torch.aten.add.int

// RUN: smelt-opt %s '--pass-pipeline=func.func(canonicalize)' --mlir-print-ir-after-change \
// RUN:   --mlir-print-ir-module-scope -o /dev/null 2>&1 | filecheck %s --check-prefix=SCOPE
// SCOPE:      IR Dump After CanonicalizePass: canonicalize ('func.func' operation: @first)
// SCOPE-NEXT: module {
// SCOPE-NOT:  IR Dump

// A pass that needs the whole module gets it.
// RUN: smelt-opt %s '--pass-pipeline=func.func(cse,symbol-dce)' | filecheck %s --check-prefix=WHOLE
// WHOLE-NOT: @second

func.func @first() -> !torch.int {
  %two = torch.constant.int 2
  %four = torch.aten.add.int %two, %two : !torch.int, !torch.int -> !torch.int
  return %four : !torch.int
}
func.func private @second()
module {
  func.func @inner() -> !torch.int {
    %two = torch.constant.int 2
    %four = torch.aten.add.int %two, %two : !torch.int, !torch.int -> !torch.int
    return %four : !torch.int
  }
}
