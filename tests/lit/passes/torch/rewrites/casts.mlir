// RUN: smelt-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: func.func @an_op_sees_past_widening_casts
// CHECK-NEXT:    torch.aten.exp %arg0 : !torch.vtensor<[2],f16> -> !torch.vtensor
func.func @an_op_sees_past_widening_casts(%x: !torch.vtensor<[2],f16>) -> !torch.vtensor {
  %ranked = torch.tensor_static_info_cast %x : !torch.vtensor<[2],f16> to !torch.vtensor<[?],unk>
  %erased = torch.tensor_static_info_cast %ranked : !torch.vtensor<[?],unk> to !torch.vtensor
  %y = torch.aten.exp %erased : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_narrowing_cast_stays
// CHECK-NEXT:    %[[TYPED:.*]] = torch.tensor_static_info_cast
// CHECK-NEXT:    torch.aten.exp %[[TYPED]]
func.func @a_narrowing_cast_stays(%x: !torch.vtensor<[?],f16>) -> !torch.vtensor {
  %typed = torch.tensor_static_info_cast %x : !torch.vtensor<[?],f16> to !torch.vtensor<[2],f16>
  %y = torch.aten.exp %typed : !torch.vtensor<[2],f16> -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @an_optional_that_is_surely_there
// CHECK-NEXT:    %[[TRUE:.*]] = torch.constant.bool true
// CHECK-NEXT:    return %[[TRUE]], %arg0
func.func @an_optional_that_is_surely_there(%f: !torch.float) -> (!torch.bool, !torch.float) {
  %none = torch.constant.none
  %maybe = torch.derefine %f : !torch.float to !torch.optional<float>
  %present = torch.aten.__isnot__ %maybe, %none : !torch.optional<float>, !torch.none -> !torch.bool
  %value = torch.prim.unchecked_cast %maybe : !torch.optional<float> -> !torch.float
  return %present, %value : !torch.bool, !torch.float
}

// CHECK-LABEL: func.func @an_optional_that_may_be_none
// CHECK:         torch.aten.__is__
func.func @an_optional_that_may_be_none(%maybe: !torch.optional<float>) -> !torch.bool {
  %none = torch.constant.none
  %absent = torch.aten.__is__ %maybe, %none : !torch.optional<float>, !torch.none -> !torch.bool
  return %absent : !torch.bool
}
