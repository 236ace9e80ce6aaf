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
