// RUN: smelt-opt %s | filecheck %s --check-prefix=KEPT
// RUN: smelt-opt %s --memory-lower-views | filecheck %s

// KEPT-LABEL:  func.func @omitted_parts_follow_the_operand
// KEPT:          memory.view %arg0 shape [2, 2]{{$}}
// KEPT:          memory.view %arg0 dtype si32{{$}}
// CHECK-LABEL: func.func @omitted_parts_follow_the_operand
// CHECK:         memory.view %arg0 shape [2, 2] dtype f32{{$}}
// CHECK:         memory.view %arg0 shape [4] dtype si32{{$}}
func.func @omitted_parts_follow_the_operand(%x: !memory.buffer<[4], f32>) {
  %square = memory.view %x shape [2, 2]
  %bits = memory.view %x dtype si32
  memory.copy %square to %bits
  return
}

// CHECK-LABEL: func.func @offsets_are_relative_to_the_operand
// CHECK-NEXT:    %[[INNER:.*]] = memory.view %arg0 shape [4] dtype f32 offset [s0 * 4 + 16]
// CHECK-NEXT:    memory.copy %[[INNER]]
func.func @offsets_are_relative_to_the_operand(%x: !memory.buffer<[s0 + 8], f32>, %y: !memory.buffer<[4], f32>) {
  %tail = memory.view %x shape [8] offset [s0 * 4]
  %last = memory.view %tail shape [4] offset [16]
  memory.copy %last to %y
  return
}

// CHECK-LABEL: func.func @views_that_change_nothing_fold
// CHECK-NEXT:    memory.copy %arg0 to %arg1
func.func @views_that_change_nothing_fold(%x: !memory.buffer<[4], f32>, %y: !memory.buffer<[4], f32>) {
  %bits = memory.view %x dtype si32
  %back = memory.view %bits dtype f32
  %zero = memory.ensure_zero_offset %back
  %same = memory.view %y
  memory.copy %zero to %same
  return
}

// CHECK-LABEL: func.func @a_real_offset_is_rebased_once
// CHECK-NEXT:    %[[TAIL:.*]] = memory.view %arg0 shape [4] dtype f32 offset [16]
// CHECK-NEXT:    %[[REBASED:.*]] = memory.ensure_zero_offset %[[TAIL]]
// CHECK-NEXT:    memory.copy %[[REBASED]] to %arg1
func.func @a_real_offset_is_rebased_once(%x: !memory.buffer<[8], f32>, %y: !memory.buffer<[4], f32>) {
  %tail = memory.view %x shape [4] offset [16]
  %once = memory.ensure_zero_offset %tail
  %twice = memory.ensure_zero_offset %once
  memory.copy %twice to %y
  return
}
