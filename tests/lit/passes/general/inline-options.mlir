// RUN: smelt-opt %s --inline=default-pipeline=canonicalize | filecheck %s
// RUN: smelt-opt %s '--inline=default-pipeline=cse op-pipelines=func.func(canonicalize)' | filecheck %s
// CHECK:      func.func @main
// CHECK-NEXT:   torch.constant.int -2

// RUN: smelt-opt %s --inline=inlining-threshold=50 | filecheck %s --check-prefix=KEPT
// KEPT: call @negate

func.func private @negate(%x: !torch.int) -> !torch.int {
  %y = torch.aten.neg.int %x : !torch.int -> !torch.int
  return %y : !torch.int
}
func.func @main() -> !torch.int {
  %two = torch.constant.int 2
  %y = call @negate(%two) : (!torch.int) -> !torch.int
  return %y : !torch.int
}
