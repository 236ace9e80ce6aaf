// RUN: smelt-opt %s --torch-refine-types=bind-symbolic-shapes=true | filecheck %s
// RUN: smelt-opt %s --torch-refine-types=bind-symbolic-shapes=true --torch-refine-types=bind-symbolic-shapes=true | filecheck %s

// CHECK-LABEL: func.func @a_concatenation_is_a_sum
// CHECK:         %[[A:.*]] = torch.symbolic_int "s0" {min_val = 0
// CHECK:         %[[B:.*]] = torch.symbolic_int "s1" {min_val = 0
// CHECK:         %[[JOINED:.*]] = torch.aten.cat
// CHECK-NEXT:    torch.bind_symbolic_shape %[[JOINED]], [%[[A]], %[[B]]], affine_map<()[s0, s1] -> (s0 + s1, 6)>
// CHECK:         %[[FLAT:.*]] = torch.aten.flatten.using_ints
// CHECK:         torch.bind_symbolic_shape %[[FLAT]], [%[[A]], %[[B]]], affine_map<()[s0, s1] -> (s0 * 6 + s1 * 6)>
func.func @a_concatenation_is_a_sum(%a: !torch.vtensor<[?,6],f32>, %b: !torch.vtensor<[?,6],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %both = torch.prim.ListConstruct %a, %b : (!torch.vtensor<[?,6],f32>, !torch.vtensor<[?,6],f32>) -> !torch.list<vtensor>
  %joined = torch.aten.cat %both, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor
  %y = torch.aten.flatten.using_ints %joined, %int0, %int1 : !torch.vtensor, !torch.int, !torch.int -> !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @either_size_may_be_one
// CHECK:         %[[PRODUCT:.*]] = torch.aten.mul.Tensor
// CHECK-NOT:     torch.bind_symbolic_shape
// CHECK:         return
func.func @either_size_may_be_one(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// CHECK-LABEL: func.func @strict_shapes_are_equal
// CHECK:         %[[PRODUCT:.*]] = torch.aten.mul.Tensor
// CHECK-NEXT:    torch.bind_symbolic_shape %[[PRODUCT]], [%{{[^,]*}}], affine_map<()[s0] -> (s0)>
func.func @strict_shapes_are_equal(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> attributes {torch.assume_strict_symbolic_shapes} {
  %y = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}
