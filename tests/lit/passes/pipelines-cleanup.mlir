// Refinement does not look inside a dict, so it learns the size only once canonicalize has folded
// the lookup. Round 2 then changes one type and nothing else, and that must count as a change.

// RUN: smelt-opt %s --torch-backend-cleanup-pipeline --trace-fixpoint 2>&1 | filecheck %s --check-prefixes=ROUNDS,SETTLED
// RUN: smelt-opt %s --fixpoint=pipeline=torch-refine-types,canonicalize --trace-fixpoint 2>&1 | filecheck %s --check-prefixes=ROUNDS,SETTLED
// ROUNDS:      round 1: hash {{[0-9a-f]+}}: changed by canonicalize
// ROUNDS-NEXT: round 2: hash [[HASH:[0-9a-f]+]]: changed by torch-refine-types{{$}}
// ROUNDS-NEXT: round 3: hash [[HASH]]: no change
// SETTLED:     torch.aten.repeat {{.*}} -> !torch.vtensor<[6],f32>

// RUN: smelt-opt %s --torch-refine-types --canonicalize -o %t.once
// RUN: smelt-opt %s --torch-backend-cleanup-pipeline -o %t.settled
// RUN: filecheck %s --check-prefix=ONCE < %t.once
// RUN: sed 's/\[?\]/[6]/' %t.once | diff - %t.settled
// ONCE: torch.aten.repeat {{.*}} -> !torch.vtensor<[?],f32>

// RUN: not smelt-opt %s --torch-backend-cleanup-pipeline=max-iterations=2 2>&1 | filecheck %s --check-prefix=LIMIT
// LIMIT: error: torch-backend-cleanup-pipeline: no fixpoint within max-iterations=2; still changing the module: torch-refine-types{{$}}

func.func @size_from_a_dict(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %key = torch.constant.str "copies"
  %three = torch.constant.int 3
  %settings = torch.prim.DictConstruct keys(%key : !torch.str) values(%three : !torch.int) -> !torch.dict<str, int>
  %copies = torch.aten.__getitem__.Dict_str %settings, %key : !torch.dict<str, int>, !torch.str -> !torch.int
  %repeats = torch.prim.ListConstruct %copies : (!torch.int) -> !torch.list<int>
  %long = torch.aten.repeat %x, %repeats : !torch.vtensor<[2],f32>, !torch.list<int> -> !torch.vtensor<[?],f32>
  %total = torch.aten.sum %long, %none : !torch.vtensor<[?],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %total : !torch.vtensor<[],f32>
}
