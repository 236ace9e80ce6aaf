// RUN: smelt-opt %s --canonicalize | filecheck %s

!row = !torch.vtensor<[3],f32>
!huge = !torch.vtensor<[1000000,1000000],f32>

// CHECK-LABEL: func.func @scalars_follow_python
// CHECK-DAG:     %[[REST:.*]] = torch.constant.int 5
// CHECK-DAG:     %[[QUOTIENT:.*]] = torch.constant.int -2
// CHECK:         return %[[REST]], %[[QUOTIENT]]
func.func @scalars_follow_python() -> (!torch.int, !torch.int) {
  %a = torch.constant.int -11
  %b = torch.constant.int 8
  %rest = torch.aten.remainder.int %a, %b : !torch.int, !torch.int -> !torch.int
  %quotient = torch.aten.floordiv.int %a, %b : !torch.int, !torch.int -> !torch.int
  return %rest, %quotient : !torch.int, !torch.int
}

// CHECK-LABEL: func.func @division_by_zero_is_left_to_raise
// CHECK:         torch.aten.floordiv.int
func.func @division_by_zero_is_left_to_raise() -> !torch.int {
  %zero = torch.constant.int 0
  %quotient = torch.aten.floordiv.int %zero, %zero : !torch.int, !torch.int -> !torch.int
  return %quotient : !torch.int
}

// CHECK-LABEL: func.func @a_size_is_never_negative
// CHECK-NEXT:    %[[TRUE:.*]] = torch.constant.bool true
// CHECK-NEXT:    return %[[TRUE]]
func.func @a_size_is_never_negative(%x: !torch.vtensor, %dim: !torch.int) -> !torch.bool {
  %bound = torch.constant.int -3
  %size = torch.aten.size.int %x, %dim : !torch.vtensor, !torch.int -> !torch.int
  %above = torch.aten.gt.int %size, %bound : !torch.int, !torch.int -> !torch.bool
  return %above : !torch.bool
}

// CHECK-LABEL: func.func @tiny_tensors_promote_and_wrap
// CHECK-NEXT:    %[[SUM:.*]] = torch.vtensor.literal(dense<[101, 44]> : tensor<2xui8>)
// CHECK-NEXT:    return %[[SUM]]
func.func @tiny_tensors_promote_and_wrap() -> !torch.vtensor<[2],ui8> {
  %one = torch.constant.int 1
  %bytes = torch.vtensor.literal(dense<[1, 200]> : tensor<2xui8>) : !torch.vtensor<[2],ui8>
  %hundred = torch.vtensor.literal(dense<100> : tensor<si64>) : !torch.vtensor<[],si64>
  %sum = torch.aten.add.Tensor %bytes, %hundred, %one : !torch.vtensor<[2],ui8>, !torch.vtensor<[],si64>, !torch.int -> !torch.vtensor<[2],ui8>
  return %sum : !torch.vtensor<[2],ui8>
}

// CHECK-LABEL: func.func @a_huge_splat_is_evaluated_on_one_element
// CHECK-NEXT:    %[[ROOT:.*]] = torch.vtensor.literal(dense<3.000000e+00> : tensor<1000000x1000000xf32>)
// CHECK-NEXT:    return %[[ROOT]]
func.func @a_huge_splat_is_evaluated_on_one_element() -> !huge {
  %nines = torch.vtensor.literal(dense<9.0> : tensor<1000000x1000000xf32>) : !huge
  %turned = torch.aten.t %nines : !huge -> !huge
  %root = torch.aten.sqrt %turned : !huge -> !huge
  return %root : !huge
}

// CHECK-LABEL: func.func @a_weight_is_not_evaluated
// CHECK:         torch.aten.neg
func.func @a_weight_is_not_evaluated() -> !torch.vtensor<[17],si8> {
  %weight = torch.vtensor.literal(dense<"0x000102030405060708090A0B0C0D0E0F10"> : tensor<17xsi8>) : !torch.vtensor<[17],si8>
  %negated = torch.aten.neg %weight : !torch.vtensor<[17],si8> -> !torch.vtensor<[17],si8>
  return %negated : !torch.vtensor<[17],si8>
}

// CHECK-LABEL: func.func @an_op_that_takes_no_step_is_its_operand
// CHECK-NEXT:    return %arg0
func.func @an_op_that_takes_no_step_is_its_operand(%x: !row) -> !row {
  %half = torch.constant.float 0.5
  %false = torch.constant.bool false
  %turned = torch.aten.t %x : !row -> !row
  %kept = torch.aten.dropout %turned, %half, %false : !row, !torch.float, !torch.bool -> !row
  return %kept : !row
}

// CHECK-LABEL: func.func @nan_and_negative_zero_survive
// CHECK:         torch.aten.mul.Scalar
// CHECK:         torch.aten.add.Scalar
// CHECK:         torch.aten.eq.Tensor
// CHECK:         torch.aten.ge.float
func.func @nan_and_negative_zero_survive(%x: !row, %f: !torch.float) -> (!row, !row, !torch.vtensor<[3],i1>, !torch.bool) {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %product = torch.aten.mul.Scalar %x, %zero : !row, !torch.int -> !row
  %sum = torch.aten.add.Scalar %x, %zero, %one : !row, !torch.int, !torch.int -> !row
  %same = torch.aten.eq.Tensor %x, %x : !row, !row -> !torch.vtensor<[3],i1>
  %ordered = torch.aten.ge.float %f, %f : !torch.float, !torch.float -> !torch.bool
  return %product, %sum, %same, %ordered : !row, !row, !torch.vtensor<[3],i1>, !torch.bool
}

// CHECK-LABEL: func.func @random_ops_and_copies_of_mutable_tensors_stay
// CHECK:         torch.aten.bernoulli
// CHECK:         torch.aten.clone
func.func @random_ops_and_copies_of_mutable_tensors_stay(%t: !torch.tensor<[3],f32>) -> (!row, !torch.tensor<[3],f32>) {
  %none = torch.constant.none
  %p = torch.vtensor.literal(dense<0.5> : tensor<3xf32>) : !row
  %drawn = torch.aten.bernoulli %p, %none : !row, !torch.none -> !row
  %copy = torch.aten.clone %t, %none : !torch.tensor<[3],f32>, !torch.none -> !torch.tensor<[3],f32>
  return %drawn, %copy : !row, !torch.tensor<[3],f32>
}
