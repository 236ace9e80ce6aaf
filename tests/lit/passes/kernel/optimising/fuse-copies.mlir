// RUN: smelt-opt %s --kernel-fuse-copies | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @padding_stays_zero_around_a_fused_map
// CHECK:         for i0 < 10, i1 < 32
// CHECK:         where(ge([min(-i0 + 8, i0 - 1)], si64 "0"), {{.*}}, f32 "0.0")
// CHECK-NOT:     kernel.compute
func.func @padding_stays_zero_around_a_fused_map(%x: !memory.buffer<[8, 32], f32>) -> !memory.buffer<[10, 32], f32> {
  %y = kernel.compute(%x) <in0: f32[8, 32], out0: f32[8, 32] for i < 8, j < 32 { out0[i, j] = exp(in0[i, j]) }>
  %z = kernel.compute(%y) <in0: f32[8, 32], out0: f32[10, 32] for i < 10, j < 32 { out0[i, j] = in0[i - 1, j] if [i - 1, 8 - i] }>
  return %z : !memory.buffer<[10, 32], f32>
}

// CHECK-LABEL: func.func @a_map_with_another_reader_stays
// CHECK-COUNT-2: kernel.compute
func.func @a_map_with_another_reader_stays(%x: !memory.buffer<[8, 32], f32>) -> (!memory.buffer<[8, 32], f32>, !memory.buffer<[4, 32], f32>) {
  %y = kernel.compute(%x) <in0: f32[8, 32], out0: f32[8, 32] for i < 8, j < 32 { out0[i, j] = exp(in0[i, j]) }>
  %z = kernel.compute(%y) <in0: f32[8, 32], out0: f32[4, 32] for i < 4, j < 32 { out0[i, j] = in0[i, j] }>
  return %y, %z : !memory.buffer<[8, 32], f32>, !memory.buffer<[4, 32], f32>
}

// CHECK-LABEL: func.func @a_transposing_copy_stays
// CHECK-COUNT-2: kernel.compute
func.func @a_transposing_copy_stays(%x: !memory.buffer<[8, 32], f32>) -> !memory.buffer<[32, 8], f32> {
  %y = kernel.compute(%x) <in0: f32[8, 32], out0: f32[8, 32] for i < 8, j < 32 { out0[i, j] = exp(in0[i, j]) }>
  %z = kernel.compute(%y) <in0: f32[8, 32], out0: f32[32, 8] for j < 32, i < 8 { out0[j, i] = in0[i, j] }>
  return %z : !memory.buffer<[32, 8], f32>
}
