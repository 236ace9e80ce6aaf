// RUN: smelt-opt %s --kernel-hoist-invariants | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @positions_that_every_row_shares_are_checked_once
// CHECK:         out0: si32[32]
// CHECK:         bounded(in0[i0], 50, "far")
// CHECK:         for i0 < 8, i1 < 32
// CHECK-NOT:     bounded
// CHECK:         + (convert si64(in{{.}}[i1]))
func.func @positions_that_every_row_shares_are_checked_once(%x: !memory.buffer<[8, 50], f32>, %at: !memory.buffer<[32], si64>) -> !memory.buffer<[8, 32], f32> {
  %y = kernel.compute(%x, %at) <
    in0: f32[8, 50], in1: si64[32], out0: f32[8, 32]
    for i < 8, j < 32 { out0[i, j] = in0[i, 0] + (bounded(in1[j], 50, "far")) }
  >
  return %y : !memory.buffer<[8, 32], f32>
}

// CHECK-LABEL: func.func @nothing_is_checked_for_an_empty_result
// CHECK:         for i0 < min(1, s0 * 8), i1 < 32
func.func @nothing_is_checked_for_an_empty_result(%x: !memory.buffer<[s0, 8, 50], f32>, %at: !memory.buffer<[32], si64>) -> !memory.buffer<[s0, 8, 32], f32> {
  %y = kernel.compute(%x, %at) <
    in0: f32[s0, 8, 50], in1: si64[32], out0: f32[s0, 8, 32]
    for n < s0, i < 8, j < 32 { out0[n, i, j] = in0[n, i, 0] + (bounded(in1[j], 50, "far")) }
  >
  return %y : !memory.buffer<[s0, 8, 32], f32>
}

// CHECK-LABEL: func.func @points_that_every_row_reads_are_transposed
// CHECK:         out0: f32[3, 40]
// CHECK:         sub(in{{.}}[i0, k0], in{{.}}[k0, i1])
func.func @points_that_every_row_reads_are_transposed(%x: !memory.buffer<[40, 3], f32>) -> !memory.buffer<[40, 40], f32> {
  %y = kernel.compute(%x) <
    in0: f32[40, 3], out0: f32[40, 40]
    for i < 40, j < 40 over k < 3 { out0[i, j] = reduce add(abs(sub(in0[i, k], in0[j, k]))) }
  >
  return %y : !memory.buffer<[40, 40], f32>
}

// CHECK-LABEL: func.func @positions_that_are_used_once_stay
// CHECK:         kernel.compute
// CHECK-NOT:     kernel.compute
func.func @positions_that_are_used_once_stay(%x: !memory.buffer<[8, 50], f32>, %at: !memory.buffer<[8, 32], si64>) -> !memory.buffer<[8, 32], f32> {
  %y = kernel.compute(%x, %at) <
    in0: f32[8, 50], in1: si64[8, 32], out0: f32[8, 32]
    for i < 8, j < 32 { out0[i, j] = in0[i, 0] + (bounded(in1[i, j], 50, "far")) }
  >
  return %y : !memory.buffer<[8, 32], f32>
}
