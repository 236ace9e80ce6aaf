// RUN: smelt-opt %s --split-input-file --torch-refine-types --verify-each | filecheck %s

// CHECK-LABEL: func.func @sizes_pass_through_scalars_lists_and_tiny_tensors
// CHECK:         torch.aten.view {{.*}} -> !torch.vtensor<[2,5,6],f32>
func.func @sizes_pass_through_scalars_lists_and_tiny_tensors(%x: !torch.vtensor<[10,6],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int5 = torch.constant.int 5
  %int-1 = torch.constant.int -1
  %shape = torch.aten._shape_as_tensor %x : !torch.vtensor<[10,6],f32> -> !torch.vtensor
  %rows = torch.aten.select.int %shape, %int0, %int0 : !torch.vtensor, !torch.int, !torch.int -> !torch.vtensor
  %fifth = torch.aten.floor_divide.Scalar %rows, %int5 : !torch.vtensor, !torch.int -> !torch.vtensor
  %count = torch.aten.Int.Tensor %fifth : !torch.vtensor -> !torch.int
  %sizes = torch.prim.ListConstruct %count, %int5, %int-1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %sizes : !torch.vtensor<[10,6],f32>, !torch.list<int> -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_dynamic_size_cancels
// CHECK:         torch.aten.view {{.*}} -> !torch.vtensor<[?,2,3],f32>
func.func @a_dynamic_size_cancels(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %int-1 = torch.constant.int -1
  %rows = torch.aten.size.int %x, %int0 : !torch.vtensor<[?,6],f32>, !torch.int -> !torch.int
  %sizes = torch.prim.ListConstruct %rows, %int2, %int-1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %sizes : !torch.vtensor<[?,6],f32>, !torch.list<int> -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @an_unknown_dtype_still_yields_a_shape
// CHECK:         torch.aten.mm {{.*}} -> !torch.vtensor<[2,4],unk>
// CHECK:         torch.aten.gt.Scalar {{.*}} -> !torch.vtensor<[2,4],i1>
func.func @an_unknown_dtype_still_yields_a_shape(%a: !torch.vtensor<[2,3],unk>, %b: !torch.vtensor<[3,4],unk>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %product = torch.aten.mm %a, %b : !torch.vtensor<[2,3],unk>, !torch.vtensor<[3,4],unk> -> !torch.vtensor
  %y = torch.aten.gt.Scalar %product, %int0 : !torch.vtensor, !torch.int -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @an_unknown_rank_still_yields_a_dtype
// CHECK:         torch.aten.sin {{.*}} -> !torch.vtensor<*,f32>
// CHECK:         torch.aten.sum {{.*}} -> !torch.vtensor<[],f32>
func.func @an_unknown_rank_still_yields_a_dtype(%x: !torch.vtensor<*,si64>) -> !torch.vtensor {
  %none = torch.constant.none
  %wave = torch.aten.sin %x : !torch.vtensor<*,si64> -> !torch.vtensor
  %y = torch.aten.sum %wave, %none : !torch.vtensor, !torch.none -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_declared_size_is_kept_and_passed_on
// CHECK:         torch.aten.neg {{.*}} -> !torch.vtensor<[4,6],f32>
// CHECK:         torch.aten.t {{.*}} -> !torch.vtensor<[6,4],f32>
func.func @a_declared_size_is_kept_and_passed_on(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor {
  %negated = torch.aten.neg %x : !torch.vtensor<[?,6],f32> -> !torch.vtensor<[4,?],unk>
  %y = torch.aten.t %negated : !torch.vtensor<[4,?],unk> -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @declared_bounds_decide
// CHECK:         %[[FITS:.*]] = torch.constant.bool true
// CHECK:         torch.aten.slice.Tensor {{.*}} -> !torch.vtensor<[2],f32>
// CHECK:         return %[[FITS]]
func.func @declared_bounds_decide(%x: !torch.vtensor<[?],f32>) -> (!torch.bool, !torch.vtensor) {
  %n = torch.symbolic_int "s0" {min_val = 2, max_val = 9} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0 * 2)> : !torch.vtensor<[?],f32>
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int20 = torch.constant.int 20
  %size = torch.aten.size.int %x, %int0 : !torch.vtensor<[?],f32>, !torch.int -> !torch.int
  %fits = torch.aten.lt.int %size, %int20 : !torch.int, !torch.int -> !torch.bool
  %y = torch.aten.slice.Tensor %x, %int0, %int0, %int2, %int1 : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor
  return %fits, %y : !torch.bool, !torch.vtensor
}

// CHECK-LABEL: func.func @branches_keep_what_they_agree_on
// CHECK:         torch.prim.If %{{.*}} -> (!torch.vtensor<[?,3],f32>)
func.func @branches_keep_what_they_agree_on(%c: !torch.bool, %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[5,3],f32>) -> !torch.vtensor {
  %y = torch.prim.If %c -> (!torch.vtensor) {
    %0 = torch.aten.neg %a : !torch.vtensor<[2,3],f32> -> !torch.vtensor
    torch.prim.If.yield %0 : !torch.vtensor
  } else {
    %0 = torch.aten.neg %b : !torch.vtensor<[5,3],f32> -> !torch.vtensor
    torch.prim.If.yield %0 : !torch.vtensor
  }
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_branch_that_is_never_taken_may_be_wrong
// CHECK:         torch.aten.t {{.*}} -> !torch.vtensor<[3,2],f32>
func.func @a_branch_that_is_never_taken_may_be_wrong(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %int3 = torch.constant.int 3
  %rank = torch.aten.dim %x : !torch.vtensor<[2,3],f32> -> !torch.int
  %is_batch = torch.aten.eq.int %rank, %int3 : !torch.int, !torch.int -> !torch.bool
  %chosen = torch.prim.If %is_batch -> (!torch.vtensor) {
    %0 = torch.aten.bmm %x, %x : !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32> -> !torch.vtensor
    torch.prim.If.yield %0 : !torch.vtensor
  } else {
    %0 = torch.aten.neg %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor
    torch.prim.If.yield %0 : !torch.vtensor
  }
  %y = torch.aten.t %chosen : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_loop_gives_up_only_the_sizes_that_change
// CHECK:         (!torch.int, !torch.bool, !torch.vtensor<[?,3],f32>, !torch.vtensor<[1,3],f32>) ->
func.func @a_loop_gives_up_only_the_sizes_that_change(%count: !torch.int, %row: !torch.vtensor<[1,3],f32>) -> !torch.vtensor {
  %true = torch.constant.bool true
  %int0 = torch.constant.int 0
  %start = torch.tensor_static_info_cast %row : !torch.vtensor<[1,3],f32> to !torch.vtensor
  %rows, %last = torch.prim.Loop %count, %true, init(%start, %start) {
  ^bb0(%i: !torch.int, %grown: !torch.vtensor, %same: !torch.vtensor):
    %both = torch.prim.ListConstruct %grown, %same : (!torch.vtensor, !torch.vtensor) -> !torch.list<vtensor>
    %0 = torch.aten.cat %both, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor
    %1 = torch.aten.neg %same : !torch.vtensor -> !torch.vtensor
    torch.prim.Loop.condition %true, iter(%0, %1 : !torch.vtensor, !torch.vtensor)
  } : (!torch.int, !torch.bool, !torch.vtensor, !torch.vtensor) -> (!torch.vtensor, !torch.vtensor)
  return %rows : !torch.vtensor
}

// CHECK-LABEL: func.func @a_list_that_changes_tells_nothing
// CHECK:         torch.aten.view {{.*}} -> !torch.vtensor{{$}}
func.func @a_list_that_changes_tells_nothing(%x: !torch.vtensor<[6],f32>) -> !torch.vtensor {
  %int2 = torch.constant.int 2
  %int-1 = torch.constant.int -1
  %sizes = torch.prim.ListConstruct %int-1 : (!torch.int) -> !torch.list<int>
  %0 = torch.aten.append.t %sizes, %int2 : !torch.list<int>, !torch.int -> !torch.list<int>
  %y = torch.aten.view %x, %sizes : !torch.vtensor<[6],f32>, !torch.list<int> -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_mutable_tensor_keeps_its_type_but_not_its_contents
// CHECK:         torch.aten.unsqueeze {{.*}} -> !torch.tensor<[1],si64>
// CHECK:         %[[VALUE:.*]] = torch.aten.Int.Tensor
// CHECK:         return %[[VALUE]]
func.func @a_mutable_tensor_keeps_its_type_but_not_its_contents() -> !torch.int {
  %int0 = torch.constant.int 0
  %number = torch.prim.NumToTensor.Scalar %int0 : !torch.int -> !torch.vtensor
  %x = torch.copy.to_tensor %number : !torch.tensor
  %view = torch.aten.unsqueeze %x, %int0 : !torch.tensor, !torch.int -> !torch.tensor
  %0 = torch.aten.bitwise_not_ %view : !torch.tensor -> !torch.tensor
  %y = torch.aten.Int.Tensor %x : !torch.tensor -> !torch.int
  return %y : !torch.int
}

// CHECK-LABEL: func.func @a_mutable_tensor_may_be_reshaped_in_place
// CHECK:         %[[RANK:.*]] = torch.aten.dim
// CHECK:         return %[[RANK]]
func.func @a_mutable_tensor_may_be_reshaped_in_place(%value: !torch.vtensor<[3],f32>) -> !torch.int {
  %int0 = torch.constant.int 0
  %erased = torch.tensor_static_info_cast %value : !torch.vtensor<[3],f32> to !torch.vtensor
  %x = torch.copy.to_tensor %erased : !torch.tensor
  %0 = torch.aten.unsqueeze_ %x, %int0 : !torch.tensor, !torch.int -> !torch.tensor
  %rank = torch.aten.dim %x : !torch.tensor -> !torch.int
  return %rank : !torch.int
}

// CHECK-LABEL: func.func @the_declared_rank_tells_whether_a_dynamic_dim_is_squeezed
// CHECK:         torch.aten.squeeze.dim {{.*}} -> !torch.vtensor<[3],f32>
// CHECK:         torch.aten.squeeze.dim {{.*}} -> !torch.vtensor<[?,3],f32>
func.func @the_declared_rank_tells_whether_a_dynamic_dim_is_squeezed(%x: !torch.vtensor<[?,3],f32>) -> (!torch.vtensor<[?],unk>, !torch.vtensor) {
  %int0 = torch.constant.int 0
  %0 = torch.aten.squeeze.dim %x, %int0 : !torch.vtensor<[?,3],f32>, !torch.int -> !torch.vtensor<[?],unk>
  %1 = torch.aten.squeeze.dim %x, %int0 : !torch.vtensor<[?,3],f32>, !torch.int -> !torch.vtensor
  return %0, %1 : !torch.vtensor<[?],unk>, !torch.vtensor
}

// -----

// torch-mlir's FX importer wraps a float in an f32 tensor, where TorchScript makes an f64.
// CHECK-LABEL: func.func @a_wrapped_float_may_be_declared_f32
// CHECK:         torch.aten.neg {{.*}} -> !torch.vtensor<[],f32>
func.func @a_wrapped_float_may_be_declared_f32(%number: !torch.float) -> !torch.vtensor {
  %x = torch.prim.NumToTensor.Scalar %number : !torch.float -> !torch.vtensor<[],f32>
  %y = torch.aten.neg %x : !torch.vtensor<[],f32> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// torch-mlir's FX importer writes 10, the code of complex128, for complex64.
// CHECK-LABEL: func.func @a_declared_complex64_outweighs_its_code
// CHECK:         torch.aten.real {{.*}} -> !torch.vtensor<[2],f32>
func.func @a_declared_complex64_outweighs_its_code(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor {
  %code = torch.constant.int 10
  %z = torch.prims.convert_element_type %x, %code : !torch.vtensor<[2],f32>, !torch.int -> !torch.vtensor<[2],complex<f32>>
  %y = torch.aten.real %z : !torch.vtensor<[2],complex<f32>> -> !torch.vtensor
  return %y : !torch.vtensor
}
