// RUN: smelt-opt %s --split-input-file --verify-diagnostics --torch-reduce-op-variants | filecheck %s

!single = !torch.tensor<[4],f32>
!double = !torch.tensor<[4],f64>

// CHECK-LABEL: func.func @an_in_place_result_keeps_the_dtype_of_self
// CHECK:         torch.aten.mul.Tensor {{.*}} -> !torch.vtensor<[4],f64>
// CHECK:         %[[NARROWED:.*]] = torch.aten.to.dtype {{.*}} -> !torch.tensor<[4],f32>
// CHECK:         %[[CONTENTS:.*]] = torch.copy.to_vtensor %[[NARROWED]]
// CHECK:         torch.overwrite.tensor.contents %[[CONTENTS]] overwrites %arg0
// CHECK:         return %arg0
func.func @an_in_place_result_keeps_the_dtype_of_self(%x: !single, %y: !double) -> !single {
  %same = torch.aten.mul_.Tensor %x, %y : !single, !double -> !single
  return %same : !single
}

// CHECK-LABEL: func.func @the_overload_is_found_by_its_arguments
// CHECK:         torch.aten.pow.Tensor_Scalar
// CHECK:         torch.prim.dtype %arg0
// CHECK:         torch.aten.__and__.Tensor
func.func @the_overload_is_found_by_its_arguments(%x: !torch.tensor, %n: !torch.int) {
  %power = torch.aten.pow_.Scalar %x, %n : !torch.tensor, !torch.int -> !torch.tensor
  %masked = torch.aten.__iand__.Tensor %x, %x : !torch.tensor, !torch.tensor -> !torch.tensor
  return
}

// CHECK-LABEL: func.func @each_out_argument_is_overwritten
// CHECK:         torch.aten.max.dim
// CHECK:         overwrites %arg3
// CHECK:         overwrites %arg4
// CHECK:         return %arg4
func.func @each_out_argument_is_overwritten(%x: !torch.tensor, %dim: !torch.int, %keep: !torch.bool, %values: !torch.tensor, %indices: !torch.tensor) -> !torch.tensor {
  %v, %i = torch.aten.max.dim_max %x, %dim, %keep, %values, %indices
      : !torch.tensor, !torch.int, !torch.bool, !torch.tensor, !torch.tensor -> !torch.tensor, !torch.tensor
  return %i : !torch.tensor
}

// CHECK-LABEL: func.func @a_list_is_read_where_it_is_used
// CHECK:         torch.overwrite.tensor.contents
// CHECK:         %[[NOW:.*]] = torch.copy.to_vtensor %arg0
// CHECK:         %[[LIST:.*]] = torch.prim.ListConstruct %[[NOW]]
// CHECK:         torch.aten.stack %[[LIST]]
func.func @a_list_is_read_where_it_is_used(%x: !single, %dim: !torch.int) -> !torch.tensor {
  %list = torch.prim.ListConstruct %x : (!single) -> !torch.list<tensor>
  %same = torch.aten.neg_ %x : !single -> !single
  %stacked = torch.aten.stack %list, %dim : !torch.list<tensor>, !torch.int -> !torch.tensor
  return %stacked : !torch.tensor
}

// CHECK-LABEL: func.func @an_in_place_view_changes_only_later_uses
// CHECK:         %[[TENSOR:.*]] = torch.copy.to_tensor
// CHECK:         %[[BEFORE:.*]] = torch.copy.to_vtensor %[[TENSOR]]
// CHECK:         %[[TURNED:.*]] = torch.aten.t %[[TENSOR]]
// CHECK:         return %[[BEFORE]], %[[TURNED]]
func.func @an_in_place_view_changes_only_later_uses(%x: !torch.vtensor) -> (!torch.vtensor, !torch.tensor) {
  %tensor = torch.copy.to_tensor %x : !torch.tensor
  %before = torch.copy.to_vtensor %tensor : !torch.vtensor
  %same = torch.aten.t_ %tensor : !torch.tensor -> !torch.tensor
  return %before, %tensor : !torch.vtensor, !torch.tensor
}

// CHECK-LABEL: func.func @batch_norm_in_training_updates_its_statistics
// CHECK:         overwrites %arg1
// CHECK:         overwrites %arg2
func.func @batch_norm_in_training_updates_its_statistics(%x: !torch.tensor, %mean: !single, %variance: !single, %f: !torch.float) -> !torch.tensor {
  %none = torch.constant.none
  %true = torch.constant.bool true
  %y = torch.aten.batch_norm %x, %none, %none, %mean, %variance, %true, %f, %f, %true
      : !torch.tensor, !torch.none, !torch.none, !single, !single, !torch.bool, !torch.float, !torch.float, !torch.bool -> !torch.tensor
  return %y : !torch.tensor
}

// -----

func.func @floats_do_not_fit_integers(%x: !torch.tensor<[4],si32>, %f: !torch.float) {
  // expected-error @+1 {{torch.aten.mul_.Scalar: a result of f32 cannot be written to a tensor of si32}}
  %same = torch.aten.mul_.Scalar %x, %f : !torch.tensor<[4],si32>, !torch.float -> !torch.tensor<[4],si32>
  return
}
