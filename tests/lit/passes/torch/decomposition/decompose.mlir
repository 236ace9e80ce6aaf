// RUN: smelt-opt %s --torch-decompose-complex-ops | filecheck %s
// RUN: smelt-opt %s --torch-decompose-complex-ops --torch-decompose-complex-ops | filecheck %s
// RUN: smelt-opt %s --torch-decompose-complex-ops=legal-ops=aten.softmax.int --mlir-print-debuginfo | filecheck %s --check-prefix=KEPT
// RUN: not smelt-opt %s --torch-decompose-complex-ops=legal-ops=aten.softmux 2>&1 | filecheck %s --check-prefix=MISTYPED

// KEPT: torch.aten.softmax.int
// KEPT: loc("torch.aten.linear"
// MISTYPED: error: torch-decompose-complex-ops: legal-ops: there is no op named aten.softmux

// CHECK-LABEL: func.func @half_softmax_rounds_once
// CHECK:         torch.aten.to.dtype {{.*}} -> !torch.vtensor<[?,8],f32>
// CHECK-NOT:     f16
// CHECK:         %[[WEIGHTS:.*]] = torch.aten.exp
// CHECK:         torch.aten.sum.dim_IntList %[[WEIGHTS]], {{.*}} -> !torch.vtensor<[?,1],f32>
// CHECK:         %[[RATIO:.*]] = torch.aten.mul.Tensor %[[WEIGHTS]]
// CHECK:         torch.aten.to.dtype %[[RATIO]], {{.*}} -> !torch.vtensor<[?,8],f16>
func.func @half_softmax_rounds_once(%x: !torch.vtensor<[?,8],f16>) -> !torch.vtensor<[?,8],f16> {
  %dim = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten.softmax.int %x, %dim, %none : !torch.vtensor<[?,8],f16>, !torch.int, !torch.none -> !torch.vtensor<[?,8],f16>
  return %y : !torch.vtensor<[?,8],f16>
}

// CHECK-LABEL: func.func @sizes_are_read_from_the_operands
// CHECK:         %[[BATCH:.*]] = torch.aten.size.int %arg0
// CHECK:         %[[LENGTH:.*]] = torch.aten.size.int %arg0
// CHECK:         %[[ROWS:.*]] = torch.aten.mul.int %[[BATCH]], %[[LENGTH]]
// CHECK:         torch.prim.ListConstruct %[[ROWS]]
// CHECK:         %[[PRODUCT:.*]] = torch.aten.mm {{.*}} -> !torch.vtensor<[?,5],f32>
// CHECK:         torch.aten.add.Tensor %[[PRODUCT]], %arg2
// CHECK:         torch.prim.ListConstruct %[[BATCH]], %[[LENGTH]]
func.func @sizes_are_read_from_the_operands(%x: !torch.vtensor<[?,?,4],f32>, %w: !torch.vtensor<[5,4],f32>, %b: !torch.vtensor<[5],f32>) -> !torch.vtensor<[?,?,5],f32> {
  %y = torch.aten.linear %x, %w, %b : !torch.vtensor<[?,?,4],f32>, !torch.vtensor<[5,4],f32>, !torch.vtensor<[5],f32> -> !torch.vtensor<[?,?,5],f32>
  return %y : !torch.vtensor<[?,?,5],f32>
}

// CHECK-LABEL: func.func @a_primitive_stays_unless_it_promotes
// CHECK-NEXT:    %[[SAME:.*]] = torch.aten.mul.Tensor %arg0, %arg0
// CHECK:         %[[CONVERTED:.*]] = torch.aten.to.dtype %arg1
// CHECK-NEXT:    torch.aten.mul.Tensor %[[SAME]], %[[CONVERTED]]
func.func @a_primitive_stays_unless_it_promotes(%x: !torch.vtensor<[3],f32>, %n: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3],f32> {
  %0 = torch.aten.mul.Tensor %x, %x : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  %1 = torch.aten.mul.Tensor %0, %n : !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64> -> !torch.vtensor<[3],f32>
  return %1 : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @an_undecided_requirement_becomes_an_assertion
// CHECK:         torch.runtime.assert %{{.*}}, "dim 0 has the odd size s0"
// CHECK:         torch.aten.slice.Tensor %arg0, {{.*}} {smelt.primitive}
func.func @an_undecided_requirement_becomes_an_assertion(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.glu %x, %int0 : !torch.vtensor<[?],f32>, !torch.int -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// CHECK-LABEL: func.func @an_unused_result_costs_nothing
// CHECK:         torch.aten.min.dim
// CHECK-NOT:     torch.aten.max.dim
// CHECK:         return
func.func @an_unused_result_costs_nothing(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,1],f32> {
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %low, %high = torch.aten.aminmax %x, %int1, %true : !torch.vtensor<[2,3],f32>, !torch.int, !torch.bool -> !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>
  return %low : !torch.vtensor<[2,1],f32>
}

// CHECK-LABEL: func.func @an_op_waits_for_an_unknown_rank_or_dim
// CHECK:         torch.aten.t %arg0
// CHECK:         torch.aten.transpose.int %arg1
func.func @an_op_waits_for_an_unknown_rank_or_dim(%x: !torch.vtensor<*,f32>, %y: !torch.vtensor<[2,2],f32>, %dim: !torch.int) -> (!torch.vtensor, !torch.vtensor) {
  %int0 = torch.constant.int 0
  %0 = torch.aten.t %x : !torch.vtensor<*,f32> -> !torch.vtensor
  %1 = torch.aten.transpose.int %y, %int0, %dim : !torch.vtensor<[2,2],f32>, !torch.int, !torch.int -> !torch.vtensor
  return %0, %1 : !torch.vtensor, !torch.vtensor
}

// CHECK-LABEL: func.func @a_list_of_results_is_taken_apart
// CHECK:         torch.aten.slice.Tensor {{.*}} -> !torch.vtensor<[2],f32>
// CHECK:         %[[LAST:.*]] = torch.aten.slice.Tensor {{.*}} -> !torch.vtensor<[1],f32>
// CHECK:         return %[[LAST]]
func.func @a_list_of_results_is_taken_apart(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[1],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %pieces = torch.aten.split.Tensor %x, %int2, %int0 : !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.list<vtensor>
  %0:2 = torch.prim.ListUnpack %pieces : !torch.list<vtensor> -> !torch.vtensor<[2],f32>, !torch.vtensor<[1],f32>
  return %0#1 : !torch.vtensor<[1],f32>
}
