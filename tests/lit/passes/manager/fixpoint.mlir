// Rounds go on for as long as any pass changes the module, and one more finds that none does.
// RUN: smelt-opt %s --split-input-file --fixpoint=pipeline=canonicalize,cse,inline --trace-fixpoint -o %t 2>&1 | filecheck %s --check-prefix=ROUNDS
// RUN: filecheck %s < %t

// Merging the sums lets the next round decide the comparison.
// ROUNDS:      round 1: {{.*}} changed by cse{{$}}
// ROUNDS-NEXT: round 2: hash [[HASH:[0-9a-f]+]]: changed by canonicalize{{$}}
// ROUNDS-NEXT: round 3: hash [[HASH]]: no change
// CHECK-LABEL: func.func @one_pass_opens_the_way_for_an_earlier_one
// CHECK-NEXT:    torch.constant.bool true
// CHECK-NEXT:    return %true
func.func @one_pass_opens_the_way_for_an_earlier_one(%word: !torch.str) -> !torch.bool {
  %a = torch.aten.add.str %word, %word : !torch.str, !torch.str -> !torch.str
  %b = torch.aten.add.str %word, %word : !torch.str, !torch.str -> !torch.str
  %same = torch.aten.eq.str %a, %b : !torch.str, !torch.str -> !torch.bool
  return %same : !torch.bool
}

// -----

// ROUNDS-NEXT: round 1: {{.*}} no change
// CHECK-LABEL: func.func @a_settled_module_takes_one_round
// CHECK-NEXT:    torch.aten.neg %arg0
func.func @a_settled_module_takes_one_round(%x: !torch.vtensor) -> !torch.vtensor {
  %y = torch.aten.neg %x : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// ROUNDS-NEXT: round 1: {{.*}} changed by inline{{$}}
// ROUNDS-NEXT: round 2: {{.*}} changed by canonicalize{{$}}
// ROUNDS-NEXT: round 3: {{.*}} no change
// CHECK-LABEL: func.func @a_constant_crosses_a_call
// CHECK-NEXT:    torch.constant.int 49
// CHECK-NOT:   func.func
func.func @a_constant_crosses_a_call() -> !torch.int {
  %seven = torch.constant.int 7
  %result = call @square(%seven) : (!torch.int) -> !torch.int
  return %result : !torch.int
}
func.func private @square(%n: !torch.int) -> !torch.int {
  %result = torch.aten.mul.int %n, %n : !torch.int, !torch.int -> !torch.int
  return %result : !torch.int
}
