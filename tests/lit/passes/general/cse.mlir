// RUN: smelt-opt %s --cse | filecheck %s

!row = !torch.vtensor<[4],f32>

// CHECK-LABEL: func.func @merges_through_equal_constants_and_lists
// CHECK:         %[[VIEW:.*]] = torch.aten.view
// CHECK-NEXT:    return %[[VIEW]], %[[VIEW]]
func.func @merges_through_equal_constants_and_lists(%x: !row) -> (!row, !row) {
  %a = torch.constant.int -1
  %b = torch.constant.int -1
  %as = torch.prim.ListConstruct %a : (!torch.int) -> !torch.list<int>
  %bs = torch.prim.ListConstruct %b : (!torch.int) -> !torch.list<int>
  %first = torch.aten.view %x, %as : !row, !torch.list<int> -> !row
  %second = torch.aten.view %x, %bs : !row, !torch.list<int> -> !row
  return %first, %second : !row, !row
}

// CHECK-LABEL: func.func @tells_signed_zeros_apart
// CHECK:         %[[PLUS:.*]] = torch.constant.float 0.0
// CHECK:         %[[MINUS:.*]] = torch.constant.float -0.0
// CHECK:         return %[[PLUS]], %[[MINUS]]
func.func @tells_signed_zeros_apart() -> (!torch.float, !torch.float) {
  %plus = torch.constant.float 0.0
  %minus = torch.constant.float -0.0
  return %plus, %minus : !torch.float, !torch.float
}

// CHECK-LABEL: func.func @keeps_random_ops
// CHECK-COUNT-2: torch.aten.bernoulli
func.func @keeps_random_ops(%p: !row) -> (!row, !row) {
  %none = torch.constant.none
  %first = torch.aten.bernoulli %p, %none : !row, !torch.none -> !row
  %second = torch.aten.bernoulli %p, %none : !row, !torch.none -> !row
  return %first, %second : !row, !row
}

// CHECK-LABEL: func.func @keeps_mutable_tensors_and_their_reads
// CHECK-COUNT-2: torch.copy.to_tensor
// CHECK:         torch.copy.to_vtensor
// CHECK:         torch.overwrite.tensor.contents
// CHECK:         torch.copy.to_vtensor
func.func @keeps_mutable_tensors_and_their_reads(%x: !row, %y: !row) -> (!row, !row, !torch.tensor<[4],f32>) {
  %written = torch.copy.to_tensor %x : !torch.tensor<[4],f32>
  %kept = torch.copy.to_tensor %x : !torch.tensor<[4],f32>
  %before = torch.copy.to_vtensor %written : !row
  torch.overwrite.tensor.contents %y overwrites %written : !row, !torch.tensor<[4],f32>
  %after = torch.copy.to_vtensor %written : !row
  return %before, %after, %kept : !row, !row, !torch.tensor<[4],f32>
}

// CHECK-LABEL: func.func @keeps_a_list_that_changes
// CHECK-COUNT-2: torch.prim.ListConstruct
// CHECK-COUNT-2: torch.aten.len.t
func.func @keeps_a_list_that_changes(%n: !torch.int) -> (!torch.list<int>, !torch.int, !torch.int) {
  %fixed = torch.prim.ListConstruct : () -> !torch.list<int>
  %growing = torch.prim.ListConstruct : () -> !torch.list<int>
  %before = torch.aten.len.t %growing : !torch.list<int> -> !torch.int
  %same = torch.aten.append.t %growing, %n : !torch.list<int>, !torch.int -> !torch.list<int>
  %after = torch.aten.len.t %growing : !torch.list<int> -> !torch.int
  return %fixed, %before, %after : !torch.list<int>, !torch.int, !torch.int
}

// CHECK-LABEL: func.func @merges_only_with_what_dominates
// CHECK:         %[[OUTER:.*]] = torch.aten.neg
// CHECK:           torch.aten.exp %[[OUTER]]
// CHECK:         } else {
// CHECK-NEXT:      torch.aten.exp %[[OUTER]]
func.func @merges_only_with_what_dominates(%x: !row, %flag: !torch.bool) -> !row {
  %outer = torch.aten.neg %x : !row -> !row
  %y = torch.prim.If %flag -> (!row) {
    %inner = torch.aten.neg %x : !row -> !row
    %e = torch.aten.exp %inner : !row -> !row
    torch.prim.If.yield %e : !row
  } else {
    %e = torch.aten.exp %outer : !row -> !row
    torch.prim.If.yield %e : !row
  }
  return %y : !row
}

// CHECK-LABEL: func.func @tells_attributes_apart
// CHECK-COUNT-2: torch.aten.neg
func.func @tells_attributes_apart(%x: !row) -> (!row, !row) {
  %plain = torch.aten.neg %x : !row -> !row
  %tagged = torch.aten.neg %x {user.tag} : !row -> !row
  return %plain, %tagged : !row, !row
}

// CHECK-LABEL: func.func @keeps_ops_that_it_does_not_know
// CHECK-COUNT-2: torch.operator "mylib.next"
func.func @keeps_ops_that_it_does_not_know() -> (!row, !row) {
  %first = torch.operator "mylib.next"() : () -> !row
  %second = torch.operator "mylib.next"() : () -> !row
  return %first, %second : !row, !row
}

// CHECK-LABEL: func.func @keeps_buffers_and_their_loads
// CHECK-COUNT-2: memory.alloc
// CHECK:         loop.load %arg0
// CHECK-NEXT:    memory.copy
// CHECK-NEXT:    loop.load %arg0
func.func @keeps_buffers_and_their_loads(%x: !memory.buffer<[], f32>) -> !memory.buffer<[], f32> {
  %a = memory.alloc : !memory.buffer<[], f32>
  %b = memory.alloc : !memory.buffer<[], f32>
  %before = loop.load %x[0]
  memory.copy %a to %x
  %after = loop.load %x[0]
  loop.store %before to %a[0]
  loop.store %after to %b[0]
  return %b : !memory.buffer<[], f32>
}

// CHECK-LABEL: func.func @symbols_of_one_name_stay_apart
// CHECK-COUNT-2: torch.symbolic_int
func.func @symbols_of_one_name_stay_apart(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) {
  %m = torch.symbolic_int "s0" {min_val = 0, max_val = 100} : !torch.int
  %n = torch.symbolic_int "s0" {min_val = 0, max_val = 100} : !torch.int
  torch.bind_symbolic_shape %a, [%m], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  torch.bind_symbolic_shape %b, [%n], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  return
}

// CHECK-LABEL: func.func @onnx_nodes_are_merged_unless_they_are_random
// CHECK:         onnx.Relu
// CHECK-NOT:     onnx.Relu
// CHECK-COUNT-2: onnx.Bernoulli
func.func @onnx_nodes_are_merged_unless_they_are_random(%x: !torch.vtensor) -> (!torch.vtensor, !torch.vtensor) {
  %a = torch.operator "onnx.Relu"(%x) : (!torch.vtensor) -> !torch.vtensor
  %b = torch.operator "onnx.Relu"(%x) : (!torch.vtensor) -> !torch.vtensor
  %c = torch.operator "onnx.Bernoulli"(%a) : (!torch.vtensor) -> !torch.vtensor
  %d = torch.operator "onnx.Bernoulli"(%b) : (!torch.vtensor) -> !torch.vtensor
  return %c, %d : !torch.vtensor, !torch.vtensor
}
