// RUN: smelt-opt %s --memory-reuse | filecheck %s

!four = !memory.buffer<[4], f32>
!eight = !memory.buffer<[8], f32>

func.func private @kernel(!four, !four)

// CHECK-LABEL: func.func @a_cache_is_updated_in_place
// CHECK-NEXT:    loop.launch @kernel(%arg0) into (%arg1)
// CHECK-NEXT:    loop.launch @kernel(%arg1) into (%arg2)
// CHECK-NEXT:    return
func.func @a_cache_is_updated_in_place(%row: !four, %cache: !four, %out: !four) {
  %new = memory.alloc : !four
  memory.copy %cache to %new
  loop.launch @kernel(%row) into (%new)
  loop.launch @kernel(%new) into (%out)
  memory.copy %new to %cache
  return
}

// CHECK-LABEL: func.func @the_old_value_is_still_read
// CHECK:         memory.copy %arg1 to %[[NEW:.*]]
// CHECK:         memory.copy %[[NEW]] to %arg1
func.func @the_old_value_is_still_read(%row: !four, %cache: !four, %out: !four) {
  %new = memory.alloc : !four
  memory.copy %cache to %new
  loop.launch @kernel(%row) into (%new)
  loop.launch @kernel(%cache) into (%out)
  memory.copy %new to %cache
  return
}

// CHECK-LABEL: func.func @an_elementwise_update_needs_no_temporary
// CHECK-NEXT:    loop.launch @kernel(%arg0) into (%arg0)
// CHECK-NEXT:    return
func.func @an_elementwise_update_needs_no_temporary(%weight: !four) {
  %new = memory.alloc : !four
  loop.launch @kernel(%weight) into (%new) {overwrites = [#memory.sizes<[0, 0]>]}
  memory.copy %new to %weight
  return
}

// CHECK-LABEL: func.func @any_other_kernel_reads_in_full_before_the_write
// CHECK:         loop.launch @kernel(%arg0) into (%[[NEW:.*]])
// CHECK-NEXT:    memory.copy %[[NEW]] to %arg0
func.func @any_other_kernel_reads_in_full_before_the_write(%x: !four) {
  %transposed = memory.alloc : !four
  loop.launch @kernel(%x) into (%transposed)
  memory.copy %transposed to %x
  return
}

// CHECK-LABEL: func.func @producers_write_into_a_concatenation
// CHECK-NEXT:    %[[JOINED:.*]] = memory.alloc : !memory.buffer<[8], f32>
// CHECK-NEXT:    %[[LOW:.*]] = memory.view %[[JOINED]] shape [4] dtype f32{{$}}
// CHECK-NEXT:    loop.launch @kernel(%arg0) into (%[[LOW]])
// CHECK-NEXT:    %[[HIGH:.*]] = memory.view %[[JOINED]] shape [4] dtype f32 offset [16]
// CHECK-NEXT:    loop.launch @kernel(%[[LOW]]) into (%[[HIGH]])
// CHECK-NEXT:    return %[[JOINED]]
func.func @producers_write_into_a_concatenation(%x: !four) -> !eight {
  %a = memory.alloc : !four
  loop.launch @kernel(%x) into (%a)
  %b = memory.alloc : !four
  loop.launch @kernel(%a) into (%b)
  %joined = memory.alloc : !eight
  %low = memory.view %joined shape [4]
  memory.copy %a to %low
  %high = memory.view %joined shape [4] offset [16]
  memory.copy %b to %high
  return %joined : !eight
}

// CHECK-LABEL: func.func @only_a_dying_intermediate_is_overwritten
// CHECK:         loop.launch @kernel(%arg0) into (%[[A:[0-9]+]])
// CHECK-NEXT:    loop.launch @kernel(%[[A]]) into (%[[A]])
// CHECK-NEXT:    %[[B:.*]] = memory.alloc
// CHECK-NEXT:    loop.launch @kernel(%[[A]]) into (%[[B]])
func.func @only_a_dying_intermediate_is_overwritten(%x: !four) -> (!four, !four) {
  %a = memory.alloc : !four
  loop.launch @kernel(%x) into (%a) {overwrites = [#memory.sizes<[0, 0]>]}
  %b = memory.alloc : !four
  loop.launch @kernel(%a) into (%b) {overwrites = [#memory.sizes<[0, 0]>]}
  %c = memory.alloc : !four
  loop.launch @kernel(%b) into (%c) {overwrites = [#memory.sizes<[0, 0]>]}
  return %b, %c : !four, !four
}

// CHECK-LABEL: func.func @a_carried_buffer_is_updated_in_place
// CHECK:         memory.copy %arg0 to %[[START:.*]]
// CHECK-NEXT:    loop.for i < 3 serial {
// CHECK-NEXT:      loop.launch @kernel(%arg0) into (%[[START]])
// CHECK-NEXT:      loop.yield{{$}}
// CHECK:         return %[[START]]
func.func @a_carried_buffer_is_updated_in_place(%x: !four) -> !four {
  %start = memory.alloc : !four
  memory.copy %x to %start
  %end = loop.for i < 3 (%now: !four = %start) -> (!four) {
    %next = memory.alloc : !four
    memory.copy %now to %next
    loop.launch @kernel(%x) into (%next)
    loop.yield %next
  }
  return %end : !four
}

// CHECK-LABEL: func.func @a_branch_updates_an_argument_in_place
// CHECK-NOT:     memory.copy
// CHECK:         loop.launch @kernel(%arg1) into (%arg0)
// CHECK-NOT:     memory.copy
// CHECK:         return
func.func @a_branch_updates_an_argument_in_place(%x: !four {smelt.mutated}, %y: !four, %flag: !memory.buffer<[], i1>) {
  %truth = loop.load %flag[0]
  %new = loop.if %truth -> (!four) {
    %changed = memory.alloc : !four
    memory.copy %x to %changed
    loop.launch @kernel(%y) into (%changed)
    loop.yield %changed
  } else {
    %same = memory.alloc : !four
    memory.copy %x to %same
    loop.yield %same
  }
  memory.copy %new to %x
  return
}
