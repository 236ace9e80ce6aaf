// RUN: not smelt-opt %s '--fixpoint=pipeline=canonicalize,cse max-iterations=1' 2>&1 | filecheck %s --check-prefix=LIMIT
// LIMIT: error: fixpoint: no fixpoint within max-iterations=1; still changing the module: canonicalize{{$}}

// Two rounds leave the same module, although each of them changes it.
// RUN: not smelt-opt %s --load-plugin=%S/Inputs/seesaw.py --fixpoint=pipeline=canonicalize,swap-operands 2>&1 | filecheck %s --check-prefix=CYCLE
// CYCLE: error: fixpoint: the passes cycle: round 3 restores the module of round 1; still changing the module: swap-operands{{$}}

// RUN: not smelt-opt %s --fixpoint 2>&1 | filecheck %s --check-prefix=EMPTY
// EMPTY: fixpoint: the option 'pipeline' is required

// RUN: not smelt-opt %s '--fixpoint=pipeline=cse max-iterations=0' 2>&1 | filecheck %s --check-prefix=ZERO
// ZERO: fixpoint: max-iterations must be at least 1, got 0

func.func @main(%a: !torch.int, %b: !torch.int) -> !torch.int {
  %unused = torch.aten.neg.int %a : !torch.int -> !torch.int
  %product = torch.aten.mul.int %a, %b : !torch.int, !torch.int -> !torch.int
  return %product : !torch.int
}
