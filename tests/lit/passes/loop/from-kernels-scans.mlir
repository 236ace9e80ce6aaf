// RUN: smelt-opt %s | smelt-opt --convert-kernels-to-loops=target=avx2 | filecheck %s

// CHECK-LABEL: func.func private @kernel0
// CHECK:         loop.for {{.*}} < 4 unrolled
// CHECK:           loop.for {{.*}} < 100 serial (%[[TOTAL:.*]]: f32 = {{.*}}) -> (f32)
// CHECK:             %[[NEXT:.*]] = loop.apply add(%[[TOTAL]],
// CHECK:             loop.yield %[[NEXT]]
func.func @rows_take_turns_with_their_totals_in_registers(%x: !memory.buffer<[8, 100], f32>) -> !memory.buffer<[8, 100], f32> {
  %y = kernel.compute(%x) <in0: f32[8, 100], out0: f32[8, 100] for i < 8, j < 100 ordered { out0[i, j] = neg(scan add(in0[i, j])) }>
  return %y : !memory.buffer<[8, 100], f32>
}

// CHECK-LABEL: func.func private @kernel1
// CHECK:         loop.for {{.*}} < 8 serial
// CHECK-NEXT:      loop.for {{.*}} < 100 vector 8
// CHECK:             loop.apply maximum(
func.func @lanes_run_along_the_columns(%x: !memory.buffer<[8, 100], f32>) -> !memory.buffer<[8, 100], f32> {
  %y = kernel.compute(%x) <in0: f32[8, 100], out0: f32[8, 100] for i < 8 ordered, j < 100 { out0[i, j] = scan maximum(in0[i, j]) }>
  return %y : !memory.buffer<[8, 100], f32>
}

// CHECK-LABEL: func.func private @kernel2
// CHECK:         loop.bounded
// CHECK:         loop.prefetch near
// CHECK:         loop.for {{.*}} < 64 vector 8 by 4
// CHECK-NOT:       loop.bounded
func.func @a_row_of_a_large_table_is_checked_once_and_fetched_ahead(%table: !memory.buffer<[99999, 64], f32>, %places: !memory.buffer<[100], si64>) -> !memory.buffer<[100, 64], f32> {
  %y = kernel.compute(%table, %places) <
    in0: f32[99999, 64], in1: si64[100], out0: f32[100, 64]
    for i < 100, j < 64 { out0[i, j] = in0[0, j] + (mul(si64 "64", bounded(in1[i], 99999, "no such row"))) }
  >
  return %y : !memory.buffer<[100, 64], f32>
}

// CHECK-LABEL: func.func private @kernel3
// CHECK:         loop.for {{.*}} < 32 vector 8 by 4
// CHECK:           loop.for {{.*}} < 100 serial (%[[LAST:.*]]: si64 = %{{.*}}, %[[TOTAL:.*]]: f32 =
// CHECK:             %[[SAME:.*]] = loop.apply eq(%{{.*}}, %[[LAST]])
// CHECK:             loop.apply where(%[[SAME]], %[[TOTAL]],
func.func @a_row_that_is_picked_again_stays_in_registers(%sums: !memory.buffer<[9, 32], f32>, %bags: !memory.buffer<[100], si64>, %rows: !memory.buffer<[100, 32], f32>) -> !memory.buffer<[9, 32], f32> {
  %y = kernel.compute(%sums, %bags, %rows) <
    in0: f32[9, 32], in1: si64[100], in2: f32[100, 32], out0: f32[9, 32] = in0
    for i < 100 ordered, j < 32 {
      row = mul(si64 "32", bounded(in1[i], 9, "no such bag"))
      out0[0, j] + (row) = add(out0[0, j] + (row), in2[i, j])
    }
  >
  return %y : !memory.buffer<[9, 32], f32>
}
