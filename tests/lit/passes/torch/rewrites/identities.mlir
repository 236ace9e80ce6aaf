// RUN: smelt-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: func.func @integers_are_not_below_themselves
// CHECK-NEXT:    torch.vtensor.literal(dense<false> : tensor<5x7xi1>)
func.func @integers_are_not_below_themselves(%x: !torch.vtensor<[5,7],ui8>) -> !torch.vtensor<[5,7],i1> {
  %below = torch.aten.lt.Tensor %x, %x : !torch.vtensor<[5,7],ui8>, !torch.vtensor<[5,7],ui8> -> !torch.vtensor<[5,7],i1>
  return %below : !torch.vtensor<[5,7],i1>
}

// CHECK-LABEL: func.func @a_number_passes_through_a_tensor
// CHECK-NEXT:    %[[TEN:.*]] = torch.constant.int 10
// CHECK-NEXT:    %[[SUM:.*]] = torch.aten.add.int %arg0, %[[TEN]]
// CHECK-NEXT:    return %[[SUM]]
func.func @a_number_passes_through_a_tensor(%n: !torch.int) -> !torch.int {
  %five = torch.constant.int 5
  %more = torch.aten.add.int %n, %five : !torch.int, !torch.int -> !torch.int
  %tensor = torch.prim.NumToTensor.Scalar %more : !torch.int -> !torch.vtensor
  %back = torch.aten.item %tensor : !torch.vtensor -> !torch.int
  %sum = torch.aten.add.int %back, %five : !torch.int, !torch.int -> !torch.int
  return %sum : !torch.int
}

// CHECK-LABEL: func.func @pooling_without_its_indices
// CHECK:         torch.aten.max_pool1d %arg0
func.func @pooling_without_its_indices(%x: !torch.vtensor, %sizes: !torch.list<int>, %ceil: !torch.bool) -> !torch.vtensor {
  %values, %indices = torch.aten.max_pool1d_with_indices %x, %sizes, %sizes, %sizes, %sizes, %ceil
      : !torch.vtensor, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool -> !torch.vtensor, !torch.vtensor
  return %values : !torch.vtensor
}

// CHECK-LABEL: func.func @a_conversion_with_no_layout
// CHECK:         torch.aten.to.dtype %arg0, %arg1, %arg2, %arg3, %none
func.func @a_conversion_with_no_layout(%x: !torch.vtensor, %dtype: !torch.int, %async: !torch.bool, %copy: !torch.bool) -> !torch.vtensor {
  %none = torch.constant.none
  %y = torch.aten.to.dtype_layout %x, %dtype, %none, %none, %none, %async, %copy, %none
      : !torch.vtensor, !torch.int, !torch.none, !torch.none, !torch.none, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_boxed_number_that_is_written_to_is_read_again
// CHECK:         torch.aten.neg_
// CHECK-NEXT:    %[[NOW:.*]] = torch.aten.Int.Tensor
// CHECK-NEXT:    return %[[NOW]]
func.func @a_boxed_number_that_is_written_to_is_read_again(%n: !torch.int) -> !torch.int {
  %boxed = torch.prim.NumToTensor.Scalar %n : !torch.int -> !torch.tensor
  %same = torch.aten.neg_ %boxed : !torch.tensor -> !torch.tensor
  %now = torch.aten.Int.Tensor %boxed : !torch.tensor -> !torch.int
  return %now : !torch.int
}

// CHECK-LABEL: func.func @a_float_may_be_nan_and_so_unequal_to_itself
// CHECK:         %[[SAME:.*]] = torch.aten.eq.float %arg0, %arg0
// CHECK-NEXT:    return %[[SAME]], %false
func.func @a_float_may_be_nan_and_so_unequal_to_itself(%f: !torch.float) -> (!torch.bool, !torch.bool) {
  %same = torch.aten.eq.float %f, %f : !torch.float, !torch.float -> !torch.bool
  %below = torch.aten.lt.float %f, %f : !torch.float, !torch.float -> !torch.bool
  return %same, %below : !torch.bool, !torch.bool
}

// CHECK-LABEL: func.func @constant_factors_merge
// CHECK:         %[[PRODUCT:.*]] = torch.aten.mul.int %arg0, %int6
// CHECK-NEXT:    return %[[PRODUCT]]
func.func @constant_factors_merge(%n: !torch.int) -> !torch.int {
  %two = torch.constant.int 2
  %three = torch.constant.int 3
  %twice = torch.aten.mul.int %n, %two : !torch.int, !torch.int -> !torch.int
  %product = torch.aten.mul.int %twice, %three : !torch.int, !torch.int -> !torch.int
  return %product : !torch.int
}

// CHECK-LABEL: func.func @a_part_of_a_joined_tensor_is_its_operand_unless_that_broadcasts
// CHECK:         %[[IMAG:.*]] = torch.aten.imag
// CHECK-NEXT:    return %arg0, %[[IMAG]]
func.func @a_part_of_a_joined_tensor_is_its_operand_unless_that_broadcasts(
    %x: !torch.vtensor<[3],f32>, %y: !torch.vtensor<[1],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) {
  %z = torch.aten.complex %x, %y : !torch.vtensor<[3],f32>, !torch.vtensor<[1],f32> -> !torch.vtensor<[3],complex<f32>>
  %real = torch.aten.real %z : !torch.vtensor<[3],complex<f32>> -> !torch.vtensor<[3],f32>
  %imag = torch.aten.imag %z : !torch.vtensor<[3],complex<f32>> -> !torch.vtensor<[3],f32>
  return %real, %imag : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>
}
