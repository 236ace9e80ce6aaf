// RUN: smelt-opt %s --torch-decompose-complex-ops --canonicalize --verify-each | filecheck %s

!floats = !torch.vtensor<[4],f32>
!ints = !torch.vtensor<[4],si32>

// CHECK-LABEL: func.func @true_division_of_integers_is_in_floats
// CHECK:         %[[X:.*]] = torch.aten.to.dtype %arg0, {{.*}} -> !torch.vtensor<[4],f32>
// CHECK-NEXT:    %[[Y:.*]] = torch.aten.to.dtype %arg1, {{.*}} -> !torch.vtensor<[4],f32>
// CHECK-NEXT:    torch.aten.div.Tensor %[[X]], %[[Y]]
func.func @true_division_of_integers_is_in_floats(%x: !ints, %y: !ints) -> !floats {
  %ratio = torch.aten.div.Tensor %x, %y : !ints, !ints -> !floats
  return %ratio : !floats
}

// CHECK-LABEL: func.func @a_0d_tensor_does_not_widen_its_own_kind
// CHECK:         %[[SCALE:.*]] = torch.aten.to.dtype %arg1, {{.*}} -> !torch.vtensor<[],f32>
// CHECK-NEXT:    torch.aten.mul.Tensor %arg0, %[[SCALE]]
func.func @a_0d_tensor_does_not_widen_its_own_kind(%x: !floats, %scale: !torch.vtensor<[],f64>) -> !floats {
  %y = torch.aten.mul.Tensor %x, %scale : !floats, !torch.vtensor<[],f64> -> !floats
  return %y : !floats
}

// CHECK-LABEL: func.func @a_python_float_promotes_integers
// CHECK:         %[[X:.*]] = torch.aten.to.dtype %arg0, {{.*}} -> !torch.vtensor<[4],f32>
// CHECK-NEXT:    torch.aten.mul.Scalar %[[X]]
func.func @a_python_float_promotes_integers(%x: !ints) -> !floats {
  %half = torch.constant.float 0.5
  %y = torch.aten.mul.Scalar %x, %half : !ints, !torch.float -> !floats
  return %y : !floats
}

// CHECK-LABEL: func.func @booleans_are_counted_in_int64
// CHECK:         %[[ONES:.*]] = torch.aten.to.dtype %arg0, {{.*}} -> !torch.vtensor<[4],si64>
// CHECK:         torch.aten.sum.dim_IntList %[[ONES]]
func.func @booleans_are_counted_in_int64(%mask: !torch.vtensor<[4],i1>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %count = torch.aten.sum %mask, %none : !torch.vtensor<[4],i1>, !torch.none -> !torch.vtensor<[],si64>
  return %count : !torch.vtensor<[],si64>
}

// CHECK-LABEL: func.func @a_comparison_promotes_both_sides
// CHECK:         %[[X:.*]] = torch.aten.to.dtype %arg0, {{.*}} -> !torch.vtensor<[4],si16>
// CHECK-NEXT:    %[[Y:.*]] = torch.aten.to.dtype %arg1, {{.*}} -> !torch.vtensor<[4],si16>
// CHECK-NEXT:    torch.aten.lt.Tensor %[[X]], %[[Y]]
func.func @a_comparison_promotes_both_sides(%x: !torch.vtensor<[4],ui8>, %y: !torch.vtensor<[4],si8>) -> !torch.vtensor<[4],i1> {
  %below = torch.aten.lt.Tensor %x, %y : !torch.vtensor<[4],ui8>, !torch.vtensor<[4],si8> -> !torch.vtensor<[4],i1>
  return %below : !torch.vtensor<[4],i1>
}

// CHECK-LABEL: func.func @a_bfloat16_mean_is_summed_in_float32
// CHECK:         torch.aten.sum.dim_IntList {{.*}} -> !torch.vtensor<[1],f32>
// CHECK:         %[[MEAN:.*]] = torch.aten.div.Scalar {{.*}} -> !torch.vtensor<[],f32>
// CHECK-NEXT:    torch.aten.to.dtype %[[MEAN]], {{.*}} -> !torch.vtensor<[],bf16>
func.func @a_bfloat16_mean_is_summed_in_float32(%x: !torch.vtensor<[4],bf16>) -> !torch.vtensor<[],bf16> {
  %none = torch.constant.none
  %mean = torch.aten.mean %x, %none : !torch.vtensor<[4],bf16>, !torch.none -> !torch.vtensor<[],bf16>
  return %mean : !torch.vtensor<[],bf16>
}

// CHECK-LABEL: func.func @an_op_waits_for_an_unknown_dtype
// CHECK-NEXT:    torch.aten.silu %arg0
func.func @an_op_waits_for_an_unknown_dtype(%x: !torch.vtensor<[4],unk>) -> !torch.vtensor<[4],unk> {
  %y = torch.aten.silu %x : !torch.vtensor<[4],unk> -> !torch.vtensor<[4],unk>
  return %y : !torch.vtensor<[4],unk>
}
