// RUN: smelt-opt %s --split-input-file --verify-diagnostics --memory-donate=pairs=0:1 | filecheck %s

!rows = !memory.buffer<[s0], f32>

// CHECK-LABEL: func.func @the_result_becomes_the_argument
// CHECK-SAME:    {smelt.mutated}) -> (!memory.buffer<[s1], f32> {smelt.alias = 1 : i64})
// CHECK-NEXT:    loop.check {{.*}}result 0 cannot take over argument 1: the result is f32[s0] and the argument f32[s1]
// CHECK:         memory.copy %0 to %arg1
// CHECK-NEXT:    return %arg1
func.func @the_result_becomes_the_argument(%x: !rows, %y: !memory.buffer<[s1], f32>) -> !rows {
  %new = memory.alloc : !rows
  memory.copy %x to %new
  return %new : !rows
}

// -----

!four = !memory.buffer<[4], f32>

func.func @other_dtype(%x: !four, %y: !memory.buffer<[4], si32>) -> !four {
  %new = memory.alloc : !four
  // expected-error @below {{the result is f32[4] and the argument si32[4]}}
  return %new : !four
}

// -----

!four = !memory.buffer<[4], f32>

func.func @returned_already(%x: !four, %y: !four) -> (!four, !four {smelt.alias = 1 : i64}) {
  %new = memory.alloc : !four
  // expected-error @below {{result 1 is that argument already}}
  return %new, %y : !four, !four
}

// -----

!four = !memory.buffer<[4], f32>

func.func @updated_already(%x: !four, %y: !four {smelt.mutated}) -> !four {
  %new = memory.alloc : !four
  // expected-error @below {{the function updates that argument}}
  return %new : !four
}

// -----

!four = !memory.buffer<[4], f32>

// CHECK-LABEL: func.func private @a_kernel_is_left_alone(%arg0: !memory.buffer<[4], f32>, %arg1: !memory.buffer<[4], f32>)
// CHECK-NEXT:    return %arg0
func.func private @a_kernel_is_left_alone(%x: !four, %y: !four) -> !four {
  return %x : !four
}

// -----

!four = !memory.buffer<[4], f32>

func.func @too_few_arguments(%x: !four) -> !four {
  %new = memory.alloc : !four
  // expected-error @below {{result 0 cannot take over argument 1: the function has no argument 1}}
  return %new : !four
}

// -----

!number = !memory.buffer<[], si64>

func.func @python_scalars(%x: !number, %y: !number {smelt.scalar}) -> !number {
  %new = memory.alloc : !number
  // expected-error @below {{a Python scalar has no memory to share}}
  return %new : !number
}
