// RUN: smelt-opt %s --split-input-file --verify-diagnostics --memory-ownership | filecheck %s

!four = !memory.buffer<[4], f32>

// CHECK-LABEL: func.func @only_an_alias_shares_memory
// CHECK:         %[[OWN:.*]] = memory.alloc
// CHECK:         memory.copy %arg0 to %[[OWN]]
// CHECK:         memory.copy %arg0 to %[[OF_ARGUMENT:.*]]
// CHECK:         memory.copy %[[OWN]] to %[[SECOND:.*]]
// CHECK:         return %arg0, %[[OF_ARGUMENT]], %[[OWN]], %[[SECOND]]
func.func @only_an_alias_shares_memory(%x: !four) -> (!four {smelt.alias = 0 : i64}, !four, !four, !four) {
  %y = memory.alloc : !four
  memory.copy %x to %y
  return %x, %x, %y, %y : !four, !four, !four, !four
}

// CHECK-LABEL: func.func @a_write_through_a_view_marks_the_argument
// CHECK-SAME:    %arg0: !memory.buffer<[4], f32>, %arg1: !memory.buffer<[8], f32> {smelt.mutated}
func.func @a_write_through_a_view_marks_the_argument(%x: !four, %y: !memory.buffer<[8], f32>) {
  %half = memory.view %y shape [4]
  memory.copy %x to %half
  return
}

// CHECK-LABEL: func.func @a_loop_takes_a_copy_of_what_is_needed_later
// CHECK:         memory.copy %arg0 to %[[START:.*]]
// CHECK:         memory.copy %[[START]] to %[[CARRIED:.*]]
// CHECK:         loop.for {{.*}} = %[[CARRIED]])
// CHECK-NEXT:      loop.yield
func.func @a_loop_takes_a_copy_of_what_is_needed_later(%x: !four) -> !four {
  %start = memory.alloc : !four
  memory.copy %x to %start
  %end = loop.for i < 3 (%now: !four = %start) -> (!four) {
    loop.yield %now
  }
  return %start : !four
}

// CHECK-LABEL: func.func @an_earlier_plan_is_undone(%arg0: !memory.buffer<[4], f32>) ->
// CHECK-NEXT:    memory.alloc
func.func @an_earlier_plan_is_undone(%x: !four, %out: !four {memory.result = 0 : i64}) -> !four {
  memory.copy %x to %out
  return %out : !four
}

// -----

func.func @constants_are_read_only(%x: !memory.buffer<[2], f32>) {
  %c = memory.constant(dense<[1.0, 2.0]> : tensor<2xf32>) : !memory.buffer<[2], f32>
  // expected-error @below {{memory.copy: cannot write to a constant}}
  memory.copy %x to %c
  return
}

// -----

!four = !memory.buffer<[4], f32>

func.func @false_alias(%x: !four, %y: !four) -> (!four {smelt.alias = 1 : i64}) {
  // expected-error @below {{result 0 is marked smelt.alias = 1, but is not that argument}}
  return %x : !four
}
