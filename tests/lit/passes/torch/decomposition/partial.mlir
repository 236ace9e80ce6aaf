// RUN: smelt-opt %s --torch-recompose-complex-ops | filecheck %s --check-prefix=LISTS
// RUN: smelt-opt %s --torch-scalarize-shapes | filecheck %s --check-prefix=SIZES

// LISTS-LABEL: func.func @only_the_list_is_decomposed
// LISTS-NOT:     torch.aten.chunk
// LISTS:         %[[HALF:.*]] = torch.aten.slice.Tensor
// LISTS:         torch.aten.silu %[[HALF]]
// SIZES-LABEL: func.func @only_the_list_is_decomposed
// SIZES:         torch.aten.chunk
func.func @only_the_list_is_decomposed(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[2],f32> {
  %zero = torch.constant.int 0
  %two = torch.constant.int 2
  %halves = torch.aten.chunk %x, %two, %zero : !torch.vtensor<[4],f32>, !torch.int, !torch.int -> !torch.list<vtensor>
  %half:2 = torch.prim.ListUnpack %halves : !torch.list<vtensor> -> !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>
  %y = torch.aten.silu %half#1 : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// LISTS-LABEL: func.func @a_size_that_passes_through_a_tensor
// LISTS:         torch.aten._shape_as_tensor
// SIZES-LABEL: func.func @a_size_that_passes_through_a_tensor
// SIZES-NOT:     torch.aten._shape_as_tensor
// SIZES:         %[[SIZE:.*]] = torch.aten.size.int %arg0, %int1
// SIZES-NEXT:    return %[[SIZE]]
func.func @a_size_that_passes_through_a_tensor(%x: !torch.vtensor<[4,?],f32>) -> !torch.int {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %shape = torch.aten._shape_as_tensor %x : !torch.vtensor<[4,?],f32> -> !torch.vtensor<[2],si64>
  %last = torch.aten.select.int %shape, %zero, %one : !torch.vtensor<[2],si64>, !torch.int, !torch.int -> !torch.vtensor<[],si64>
  %size = torch.aten.item %last : !torch.vtensor<[],si64> -> !torch.int
  return %size : !torch.int
}
