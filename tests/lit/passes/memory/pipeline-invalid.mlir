// RUN: smelt-opt %s --memory-planning-pipeline --verify-diagnostics
// RUN: not smelt-opt %s --memory-planning-pipeline=donate=first 2>&1 | filecheck %s
// CHECK: expected RESULT:ARGUMENT, such as 0:2, got 'first'

// Folding the two views into one would hide the fault, so bounds are checked first.
func.func @a_view_overruns_its_operand(%x: !memory.buffer<[64], ui8>) {
  %half = memory.view %x shape [32]
  // expected-error @below {{bytes 16 to 48 overrun a buffer of 32 bytes}}
  %past = memory.view %half offset [16]
  return
}
