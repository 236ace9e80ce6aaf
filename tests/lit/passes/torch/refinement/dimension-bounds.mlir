// RUN: smelt-opt %s --torch-bound-dimensions --split-input-file | filecheck %s

// CHECK-LABEL: func.func @a_table_of_positions_bounds_the_length
// CHECK:         torch.symbolic_int "length" {min_val = 0, max_val = 512}
func.func @a_table_of_positions_bounds_the_length(
    %x: !torch.vtensor<[?],f32>, %table: !torch.vtensor<[512],f32>) -> !torch.vtensor {
  %length = torch.symbolic_int "length" {min_val = 0, max_val = 9223372036854775807} : !torch.int
  torch.bind_symbolic_shape %x, [%length], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %n = torch.aten.size.int %x, %int0 : !torch.vtensor<[?],f32>, !torch.int -> !torch.int
  %front = torch.aten.slice.Tensor %table, %int0, %int0, %n, %int1
      : !torch.vtensor<[512],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor
  %y = torch.aten.mul.Tensor %x, %front : !torch.vtensor<[?],f32>, !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @a_slice_needs_its_elements
// CHECK:         torch.symbolic_int "s0" {min_val = 3, max_val = 9223372036854775807}
func.func @a_slice_needs_its_elements(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %y = torch.aten.narrow %x, %int0, %int0, %int3
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @sizes_that_must_be_equal_share_a_symbol
// CHECK:         %[[SIZE:.*]] = torch.symbolic_int
// CHECK-NOT:     torch.symbolic_int
// CHECK:         torch.bind_symbolic_shape %arg0, [%[[SIZE]]]
// CHECK-NEXT:    torch.bind_symbolic_shape %arg1, [%[[SIZE]]]
func.func @sizes_that_must_be_equal_share_a_symbol(
    %a: !torch.vtensor<[2,?],f32>, %b: !torch.vtensor<[?,2],f32>) -> !torch.vtensor {
  %y = torch.aten.mm %a, %b : !torch.vtensor<[2,?],f32>, !torch.vtensor<[?,2],f32> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @a_broadcast_a_branch_and_dead_code_tell_nothing
// CHECK-COUNT-2: torch.symbolic_int {{.*}} {min_val = 0, max_val = 9223372036854775807}
func.func @a_broadcast_a_branch_and_dead_code_tell_nothing(
    %a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>, %flag: !torch.bool) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %unused = torch.aten.narrow %a, %int0, %int0, %int3
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor
  %sum = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor
  %y = torch.prim.If %flag -> (!torch.vtensor) {
    %front = torch.aten.narrow %b, %int0, %int0, %int3
        : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor
    torch.prim.If.yield %front : !torch.vtensor
  } else {
    torch.prim.If.yield %sum : !torch.vtensor
  }
  return %y : !torch.vtensor
}
