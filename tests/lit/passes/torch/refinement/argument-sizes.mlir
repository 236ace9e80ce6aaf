// RUN: smelt-opt %s '--torch-set-argument-sizes=sizes=0:0=?' --verify-each | filecheck %s --check-prefix=ANY
// RUN: smelt-opt %s --torch-set-argument-sizes=sizes=0:0=7 --verify-each | filecheck %s --check-prefix=SEVEN
// RUN: not smelt-opt %s '--torch-set-argument-sizes=sizes=0:-1=?' 2>&1 | filecheck %s --check-prefixes=PINNED,DYNAMIC
// RUN: not smelt-opt %s --torch-set-argument-sizes=sizes=0:1=8 2>&1 | filecheck %s --check-prefixes=PINNED,FIXED
// RUN: not smelt-opt %s --torch-set-argument-sizes=sizes=0:2=8 2>&1 | filecheck %s --check-prefix=NO-DIM
// RUN: not smelt-opt %s --torch-set-argument-sizes=sizes=batch 2>&1 | filecheck %s --check-prefix=MALFORMED

// ANY:   func.func @main(%arg0: !torch.vtensor<[?,6],f32>) -> !torch.vtensor<[?,2,3],f32>
// SEVEN: func.func @main(%arg0: !torch.vtensor<[7,6],f32>) -> !torch.vtensor<[7,2,3],f32>
// NO-DIM: error: func.func: argument 0 has no dim 2: its type is !torch.vtensor<[4,6],f32>
// MALFORMED: expected ARGUMENT:DIM=SIZE
func.func @main(%x: !torch.vtensor<[4,6],f32>) -> !torch.vtensor<[4,2,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int-1 = torch.constant.int -1
  // PINNED: error: torch.vtensor.literal: this constant pins dim 1 of argument 0 to 6
  // PINNED-NEXT: %gain =
  %gain = torch.vtensor.literal(dense<2.0> : tensor<6xf32>) : !torch.vtensor<[6],f32>
  // DYNAMIC: note: torch.aten.mul.Tensor: shapes [4, s0] and [6] do not broadcast
  // FIXED: note: torch.aten.mul.Tensor: shapes [4, 8] and [6] do not broadcast
  %scaled = torch.aten.mul.Tensor %x, %gain : !torch.vtensor<[4,6],f32>, !torch.vtensor<[6],f32> -> !torch.vtensor<[4,6],f32>
  %sizes = torch.prim.ListConstruct %int-1, %int2, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %scaled, %sizes : !torch.vtensor<[4,6],f32>, !torch.list<int> -> !torch.vtensor<[4,2,3],f32>
  return %y : !torch.vtensor<[4,2,3],f32>
}

// ANY:   func.func @with_symbols(%arg0: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32>
// ANY:     torch.bind_symbolic_shape %arg0, {{.*}} -> (s2, s1 * 2)>
// SEVEN: func.func @with_symbols(%arg0: !torch.vtensor<[7,?],f32>) -> !torch.vtensor<[?,7],f32>
// SEVEN:   torch.bind_symbolic_shape %arg0, {{.*}} -> (7, s1 * 2)>
func.func @with_symbols(%x: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> {
  %rows = torch.symbolic_int "s0" {min_val = 2, max_val = 99} : !torch.int
  %half = torch.symbolic_int "s1" {min_val = 2, max_val = 99} : !torch.int
  torch.bind_symbolic_shape %x, [%rows, %half], affine_map<()[s0, s1] -> (s0, s1 * 2)> : !torch.vtensor<[?,?],f32>
  %y = torch.aten.t %x : !torch.vtensor<[?,?],f32> -> !torch.vtensor<[?,?],f32>
  torch.bind_symbolic_shape %y, [%rows, %half], affine_map<()[s0, s1] -> (s1 * 2, s0)> : !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// ANY:   func.func @with_a_bound(%arg0: !torch.tensor {torch.type_bound = !torch.vtensor<[?,6],f32>})
// SEVEN: func.func @with_a_bound(%arg0: !torch.tensor {torch.type_bound = !torch.vtensor<[7,6],f32>})
func.func @with_a_bound(%x: !torch.tensor {torch.type_bound = !torch.vtensor<[4,6],f32>}) -> !torch.tensor {
  %y = torch.aten.neg %x : !torch.tensor -> !torch.tensor
  return %y : !torch.tensor
}
