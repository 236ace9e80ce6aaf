// Passes run in the order given, however their flags are spelled.
// RUN: smelt-opt -cse %s --pass-pipeline 'builtin.module(func.func(canonicalize))' -o - \
// RUN:   -fixpoint='max-iterations=3 pipeline=cse' -verify-each=true -dump-pass-pipeline 2>&1 | filecheck %s
// CHECK:      builtin.module(cse,func.func(canonicalize),fixpoint{max-iterations=3 pipeline=cse})
// CHECK:      %int2 = torch.constant.int 2
// CHECK-NEXT: return %int2

// RUN: smelt-opt --mlir-print-op-generic -mlir-print-debuginfo < %s | filecheck %s --check-prefix=GENERIC
// GENERIC: "torch.aten.add.int"(%{{.*}}) : (!torch.int, !torch.int) -> !torch.int loc(
// GENERIC: loc("<stdin>":

// RUN: not smelt-opt %s --canonicalise 2>&1 | filecheck %s --check-prefix=PASS
// PASS: smelt-opt: error: no pass or option named '--canonicalise'; did you mean '--canonicalize'?

// RUN: not smelt-opt %s -split-input 2>&1 | filecheck %s --check-prefix=FLAG
// FLAG: did you mean '--split-input-file'?

// RUN: smelt-opt --help | filecheck %s --check-prefix=HELP
// HELP:      --split-input-file
// HELP:      --fixpoint {{ *}}Repeat a pipeline
// HELP:      max-iterations=10 {{ *}}The most rounds

// RUN: smelt-opt -version | filecheck %s --check-prefix=VERSION
// VERSION: smelt-opt (torchsmelt) {{[0-9]+\.[0-9]+}}

func.func @two() -> !torch.int {
  %one = torch.constant.int 1
  %two = torch.aten.add.int %one, %one : !torch.int, !torch.int -> !torch.int
  return %two : !torch.int
}
