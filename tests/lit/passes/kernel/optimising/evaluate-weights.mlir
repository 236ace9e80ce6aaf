// RUN: smelt-opt %s --kernel-evaluate-weights | filecheck %s

// CHECK-LABEL: func.func @a_kernel_of_constants_becomes_a_constant
// CHECK-NEXT:    memory.constant(dense<{{\[}}[0, 2, 6], [0, 4, 8]]> : tensor<2x3xsi64>)
// CHECK-NEXT:    return
func.func @a_kernel_of_constants_becomes_a_constant() -> !memory.buffer<[2, 3], si64> {
  %w = memory.constant(dense<[[1, 2], [3, 4]]> : tensor<2x2xsi64>) : !memory.buffer<[2, 2], si64>
  %y = kernel.compute(%w) <
    in0: si64[2, 2], out0: si64[2, 3]
    for i < 2, j < 3 { out0[i, j] = mul(in0[j - 1, i] if [j - 1], si64 "2") }
  >
  return %y : !memory.buffer<[2, 3], si64>
}

// CHECK-LABEL: func.func @a_huge_result_is_left_for_run_time
// CHECK-NEXT:    kernel.compute
func.func @a_huge_result_is_left_for_run_time() -> !memory.buffer<[1000000000], si64> {
  %y = kernel.compute() <out0: si64[1000000000] for i < 1000000000 { out0[i] = [i] }>
  return %y : !memory.buffer<[1000000000], si64>
}

// CHECK-LABEL: func.func @so_is_a_failure
// CHECK-NEXT:    kernel.compute
func.func @so_is_a_failure() -> !memory.buffer<[4], si64> {
  %y = kernel.compute() <out0: si64[4] for i < 4 { out0[i] = bounded([i], 3, "too far") }>
  return %y : !memory.buffer<[4], si64>
}

// CHECK-LABEL: func.func @and_a_false_assertion
// CHECK:         kernel.compute
func.func @and_a_false_assertion() -> !memory.buffer<[4], si64> {
  %y = kernel.compute() <out0: si64[4] for i < 4 { out0[i] = after(assert(ne([i], [2]), "two"), [i]) }>
  return %y : !memory.buffer<[4], si64>
}
