// RUN: smelt-opt %s --torch-decompose-complex-ops --canonicalize --verify-each | filecheck %s

!any = !torch.vtensor<[?],f32>
!scalar = !torch.vtensor<[],f32>

// CHECK-LABEL: func.func @static_sizes_become_constants
// CHECK:         %[[SHAPE:.*]] = torch.prim.ListConstruct %int2, %int12
// CHECK-NEXT:    torch.aten.view %arg0, %[[SHAPE]]
func.func @static_sizes_become_constants(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[2,12],f32> {
  %first = torch.constant.int 1
  %last = torch.constant.int -1
  %y = torch.aten.flatten.using_ints %x, %first, %last : !torch.vtensor<[2,3,4],f32>, !torch.int, !torch.int -> !torch.vtensor<[2,12],f32>
  return %y : !torch.vtensor<[2,12],f32>
}

// CHECK-LABEL: func.func @a_dynamic_size_is_computed_once
// CHECK:         %[[ROWS:.*]] = torch.aten.size.int %arg0, %int0
// CHECK-NEXT:    %[[COUNT:.*]] = torch.aten.mul.int %[[ROWS]], %int3
// CHECK-NEXT:    %[[SHAPE:.*]] = torch.prim.ListConstruct %[[COUNT]]
// CHECK-NEXT:    torch.aten.view %arg0, %[[SHAPE]]
// CHECK-NEXT:    torch.aten.view %{{.*}}, %[[SHAPE]]
func.func @a_dynamic_size_is_computed_once(%x: !torch.vtensor<[?,3],f32>) -> (!any, !any) {
  %first = torch.constant.int 0
  %last = torch.constant.int -1
  %negated = torch.aten.neg %x : !torch.vtensor<[?,3],f32> -> !torch.vtensor<[?,3],f32>
  %a = torch.aten.flatten.using_ints %x, %first, %last : !torch.vtensor<[?,3],f32>, !torch.int, !torch.int -> !any
  %b = torch.aten.flatten.using_ints %negated, %first, %last : !torch.vtensor<[?,3],f32>, !torch.int, !torch.int -> !any
  return %a, %b : !any, !any
}

// CHECK-LABEL: func.func @a_mean_divides_by_the_dynamic_count
// CHECK:         %[[COUNT:.*]] = torch.aten.size.int %arg0, %int0
// CHECK-NEXT:    torch.aten.div.Scalar %{{.*}}, %[[COUNT]]
func.func @a_mean_divides_by_the_dynamic_count(%x: !any) -> !scalar {
  %none = torch.constant.none
  %mean = torch.aten.mean %x, %none : !any, !torch.none -> !scalar
  return %mean : !scalar
}

// CHECK-LABEL: func.func @a_size_read_in_a_branch_is_read_again_after_it
// CHECK:         torch.prim.If
// CHECK:           torch.aten.size.int %arg0
// CHECK:         } else {
// CHECK:         torch.aten.size.int %arg0
func.func @a_size_read_in_a_branch_is_read_again_after_it(%x: !any, %other: !scalar, %flag: !torch.bool) -> (!scalar, !scalar) {
  %none = torch.constant.none
  %inside = torch.prim.If %flag -> (!scalar) {
    %mean = torch.aten.mean %x, %none : !any, !torch.none -> !scalar
    torch.prim.If.yield %mean : !scalar
  } else {
    torch.prim.If.yield %other : !scalar
  }
  %after = torch.aten.mean %x, %none : !any, !torch.none -> !scalar
  return %inside, %after : !scalar, !scalar
}

// CHECK-LABEL: func.func @the_index_of_a_loop_bounds_a_slice
// CHECK:         ^bb0(%[[INDEX:[a-z0-9]+]]: !torch.int
// CHECK-NEXT:      %[[END:.*]] = torch.aten.add.int %[[INDEX]], %int1
// CHECK-NEXT:      torch.aten.slice.Tensor %arg0, %int0, %[[INDEX]], %[[END]], %int1 {smelt.primitive}
func.func @the_index_of_a_loop_bounds_a_slice(%x: !torch.vtensor<[5,3],f32>, %start: !torch.vtensor<[3],f32>, %trips: !torch.int) -> !torch.vtensor<[3],f32> {
  %true = torch.constant.bool true
  %rows = torch.constant.int 0
  %product = torch.prim.Loop %trips, %true, init(%start) {
  ^bb0(%index: !torch.int, %so_far: !torch.vtensor<[3],f32>):
    %row = torch.aten.select.int %x, %rows, %index : !torch.vtensor<[5,3],f32>, !torch.int, !torch.int -> !torch.vtensor<[3],f32>
    %next = torch.aten.mul.Tensor %so_far, %row : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
    torch.prim.Loop.condition %true, iter(%next : !torch.vtensor<[3],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
  return %product : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @a_declared_shape_makes_an_assertion_needless
// CHECK-NOT:     torch.runtime.assert
// CHECK:         torch.aten.slice.Tensor %arg0
func.func @a_declared_shape_makes_an_assertion_needless(%x: !any) -> !any {
  %half = torch.symbolic_int "s0" {min_val = 3, max_val = 99} : !torch.int
  torch.bind_symbolic_shape %x, [%half], affine_map<()[s0] -> (s0 * 2)> : !any
  %dim = torch.constant.int 0
  %y = torch.aten.glu %x, %dim : !any, !torch.int -> !any
  return %y : !any
}

// CHECK-LABEL: func.func @a_stack_is_a_concatenation_of_reshapes
// CHECK:         %[[X:.*]] = torch.aten.view %arg0, {{.*}} -> !torch.vtensor<[1,3],f32>
// CHECK-NEXT:    %[[Y:.*]] = torch.aten.view %arg1
// CHECK-NEXT:    %[[BOTH:.*]] = torch.prim.ListConstruct %[[X]], %[[Y]]
// CHECK-NEXT:    torch.aten.cat %[[BOTH]], %int0
func.func @a_stack_is_a_concatenation_of_reshapes(%x: !torch.vtensor<[3],f32>, %y: !torch.vtensor<[3],f32>) -> !torch.vtensor<[2,3],f32> {
  %dim = torch.constant.int 0
  %both = torch.prim.ListConstruct %x, %y : (!torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) -> !torch.list<vtensor>
  %stacked = torch.aten.stack %both, %dim : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %stacked : !torch.vtensor<[2,3],f32>
}

// CHECK-LABEL: func.func @an_op_waits_for_the_elements_of_a_list
// CHECK:         torch.aten.stack %arg0
func.func @an_op_waits_for_the_elements_of_a_list(%list: !torch.list<vtensor>) -> !torch.vtensor {
  %dim = torch.constant.int 0
  %stacked = torch.aten.stack %list, %dim : !torch.list<vtensor>, !torch.int -> !torch.vtensor
  return %stacked : !torch.vtensor
}

// CHECK-LABEL: func.func @an_op_waits_for_value_semantics
// CHECK-NEXT:    torch.aten.t %arg0
func.func @an_op_waits_for_value_semantics(%x: !torch.tensor<[2,3],f32>) -> !torch.tensor<[3,2],f32> {
  %y = torch.aten.t %x : !torch.tensor<[2,3],f32> -> !torch.tensor<[3,2],f32>
  return %y : !torch.tensor<[3,2],f32>
}

// CHECK-LABEL: func.func @an_op_without_a_definition_stays
// CHECK-NEXT:    torch.operator "mylib.scale"(%arg0)
func.func @an_op_without_a_definition_stays(%x: !any) -> !any {
  %y = torch.operator "mylib.scale"(%x) : (!any) -> !any
  return %y : !any
}
