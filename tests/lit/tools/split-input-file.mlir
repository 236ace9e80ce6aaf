// RUN: not smelt-opt -split-input-file %s > %t.out 2> %t.err
// RUN: filecheck %s < %t.out
// RUN: filecheck %s --check-prefix=ERROR < %t.err

// A bad part does not stop the others, and its error has the line in the whole file.
// CHECK:      func.func @first
// CHECK:      // ---{{--}}
// CHECK-NEXT: // ---{{--}}
// CHECK-NEXT: module {
// CHECK-NEXT: }
// CHECK:      func.func @first
func.func @first() {
  return
}

// -----

// ERROR:      split-input-file.mlir:21:10: error:
// ERROR-NEXT: return %undefined
func.func @bad() -> !torch.int {
  return %undefined : !torch.int
}

// -----

// Only a comment.

// -----

func.func @first() {
  return
}
