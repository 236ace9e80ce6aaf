// RUN: smelt-opt %s --memory-plan | filecheck %s
// RUN: smelt-opt %s --memory-plan=pre-alloc=false | filecheck %s --check-prefix=HEAP

!line = !memory.buffer<[16], f32>
!rows = !memory.buffer<[s0], f32>

// CHECK-LABEL: func.func @dead_storage_is_reused
// CHECK-SAME:    %arg1: !memory.buffer<[16], f32> {memory.result = 0 : i64}, %arg2: !memory.buffer<[128], ui8> {memory.arena}
// CHECK-NEXT:    memory.view %arg2 shape [16] dtype f32 {memory.live = [0, 1]}
// CHECK-NEXT:    memory.copy
// CHECK-NEXT:    memory.view %arg2 shape [16] dtype f32 offset [64] {memory.live = [1, 2]}
// CHECK-NEXT:    memory.copy
// CHECK-NEXT:    memory.view %arg2 shape [16] dtype f32 {memory.live = [2, 3]}
// CHECK-NOT:     memory.{{alloc|free}}
// CHECK:         return
// HEAP-LABEL:  func.func @dead_storage_is_reused
// HEAP-NEXT:     %[[A:.*]] = memory.alloc
// HEAP:          memory.copy %[[A]] to
// HEAP-NEXT:     memory.free %[[A]]
func.func @dead_storage_is_reused(%x: !line) -> !line {
  %a = memory.alloc : !line
  memory.copy %x to %a
  %b = memory.alloc : !line
  memory.copy %a to %b
  %c = memory.alloc : !line
  memory.copy %b to %c
  %result = memory.alloc : !line
  memory.copy %c to %result
  return %result : !line
}

// CHECK-LABEL: func.func @a_live_view_pins_its_storage
// CHECK:         {memory.live = [0, 3]}
// CHECK:         offset [64] {memory.live = [1, 2]}
func.func @a_live_view_pins_its_storage(%x: !line, %half: !memory.buffer<[8], f32>) {
  %a = memory.alloc : !line
  memory.copy %x to %a
  %tail = memory.view %a shape [8] offset [32]
  %rebased = memory.ensure_zero_offset %tail
  %b = memory.alloc : !line
  memory.copy %x to %b
  memory.copy %b to %x
  memory.copy %rebased to %half
  return
}

// CHECK-LABEL: func.func @a_dynamic_intermediate_is_placed_by_the_caller
// CHECK-SAME:    %arg1: !memory.buffer<[s0], f32> {memory.live = [0, 1]}
// CHECK-NEXT:    memory.copy %arg0 to %arg1
func.func @a_dynamic_intermediate_is_placed_by_the_caller(%x: !rows) {
  %a = memory.alloc : !rows
  memory.copy %x to %a
  memory.copy %a to %x
  return
}

// CHECK-LABEL: func.func @a_buffer_read_in_a_loop_lives_to_its_end
// CHECK:         {memory.live = [0, 2]}
// CHECK:         loop.for
// CHECK:         offset [64] {memory.live = [1, 2]}
func.func @a_buffer_read_in_a_loop_lives_to_its_end(%x: !line) {
  %a = memory.alloc : !line
  memory.copy %x to %a
  loop.for i < 3 {
    %b = memory.alloc : !line
    memory.copy %a to %b
    memory.copy %b to %x
    loop.yield
  }
  return
}

// CHECK-LABEL: func.func @sizes_from_data_stay_on_the_heap
// CHECK:         %[[A:.*]] = memory.alloc
// CHECK-NEXT:    %[[RESULT:.*]] = memory.alloc
// CHECK-NEXT:    memory.copy
// CHECK-NEXT:    memory.free %[[A]]
// CHECK-NEXT:    return %[[RESULT]]
func.func @sizes_from_data_stay_on_the_heap(%count: !memory.buffer<[], si64>) -> !memory.buffer<[u0], f32> {
  %n = loop.load %count[0]
  loop.let u0 = %n
  %a = memory.alloc : !memory.buffer<[u0], f32>
  %result = memory.alloc : !memory.buffer<[u0], f32>
  memory.copy %a to %result
  return %result : !memory.buffer<[u0], f32>
}

// CHECK-LABEL: func.func @a_loop_frees_what_it_does_not_hand_on
// CHECK:         %[[END:.*]] = loop.for i < 3 serial (%[[NOW:[a-z0-9]+]]:
// CHECK:           memory.free %[[NOW]]
// CHECK:         }
// CHECK-NEXT:    memory.free %[[END]]
func.func @a_loop_frees_what_it_does_not_hand_on() {
  %start = memory.alloc : !line
  %end = loop.for i < 3 (%now: !line = %start) -> (!line) {
    %next = memory.alloc : !line
    memory.copy %now to %next
    loop.yield %next
  }
  return
}
