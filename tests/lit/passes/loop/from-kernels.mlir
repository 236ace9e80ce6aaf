// RUN: smelt-opt %s --split-input-file --convert-kernels-to-loops=threads=2 | smelt-opt --split-input-file | filecheck %s

// CHECK-LABEL: func.func @equal_kernels_share_a_function_and_may_run_in_place
// CHECK:         loop.launch @kernel0({{.*}}overwrites = [#memory.sizes<[0, 0]>]
// CHECK:         loop.launch @kernel0(
// CHECK:       func.func private @kernel0
// CHECK-NEXT:    loop.for {{.*}} < 64 vector 16
// CHECK-NOT:   func.func
func.func @equal_kernels_share_a_function_and_may_run_in_place(%x: !memory.buffer<[8, 8], f32>) -> !memory.buffer<[8, 8], f32> {
  %y = kernel.compute(%x) <in0: f32[8, 8], out0: f32[8, 8] for i < 8, j < 8 { out0[i, j] = exp(in0[i, j]) }>
  %z = kernel.compute(%y) <in0: f32[8, 8], out0: f32[8, 8] for i < 8, j < 8 { out0[i, j] = exp(in0[i, j]) }>
  return %z : !memory.buffer<[8, 8], f32>
}

// -----

// CHECK-LABEL: func.func @a_product_accumulates_a_tile_in_registers
// CHECK:         parallel 2 as worker
// CHECK:         loop.for {{.*}} < 6 unrolled
// CHECK-NEXT:    loop.for {{.*}} < 64 vector 16 by 4
// CHECK:         loop.for {{.*}} < 512 serial (%[[SUM:.*]]: f32
// CHECK-NEXT:    loop.prefetch %arg1
// CHECK:         loop.apply muladd(%{{.*}}, %{{.*}}, %[[SUM]])
func.func @a_product_accumulates_a_tile_in_registers(%x: !memory.buffer<[96, 512], f32>, %w: !memory.buffer<[4, 512, 64], f32>) -> !memory.buffer<[96, 256], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[96, 512], in1: f32[4, 512, 64], out0: f32[96, 256]
    for i < 96, j < 256 over k < 512 tile 6 by 64 {
      out0[i, j] = reduce add(mul(in0[i, k], in1[floordiv(j, 64), k, j - floordiv(j, 64) * 64]))
    }
  >
  return %y : !memory.buffer<[96, 256], f32>
}

// -----

// CHECK-LABEL: func.func @a_transposition_turns_squares
// CHECK-NOT:     overwrites
// CHECK:         loop.for {{.*}} < 32 vector 16 by 1
// CHECK-NEXT:    loop.for {{.*}} < 16 unrolled
func.func @a_transposition_turns_squares(%x: !memory.buffer<[32, 32], f32>) -> !memory.buffer<[32, 32], f32> {
  %y = kernel.compute(%x) <in0: f32[32, 32], out0: f32[32, 32] for i < 32, j < 32 { out0[i, j] = in0[j, i] }>
  return %y : !memory.buffer<[32, 32], f32>
}

// -----

// CHECK-LABEL: func.func @a_sum_of_unknown_length_has_a_wide_total
// CHECK:         loop.for {{.*}} < floordiv(s0 + 4095, 4096) serial (%{{.*}}: f64
// CHECK:         vector 16 by 4 combine add (%{{.*}}: f32
func.func @a_sum_of_unknown_length_has_a_wide_total(%x: !memory.buffer<[s0], f32>) -> !memory.buffer<[], f32> {
  %y = kernel.compute(%x) <in0: f32[s0], out0: f32[] for over k < s0 { out0[] = reduce add(in0[k]) }>
  return %y : !memory.buffer<[], f32>
}

// -----

// CHECK-LABEL: func.func @scratch_holds_one_block_of_rows_for_each_worker
// CHECK:         memory.alloc : !memory.buffer<[4096, 1024], f32>
// CHECK-NEXT:    memory.alloc : !memory.buffer<[2, 3072], f32>
// CHECK-NEXT:    loop.launch
func.func @scratch_holds_one_block_of_rows_for_each_worker(%x: !memory.buffer<[4096, 1024], f32>) -> !memory.buffer<[4096, 1024], f32> {
  %y = kernel.compute(%x) <
    in0: f32[4096, 1024], out0: f32[4096, 1024], tmp0: f32[4096, 1024]
    shared 1
    for i < 4096, j < 1024 { tmp0[i, j] = exp(in0[i, j]) }
    for i < 4096, j < 1024 { out0[i, j] = sub(tmp0[i, j], tmp0[i, 0]) }
  >
  return %y : !memory.buffer<[4096, 1024], f32>
}

// -----

// CHECK-LABEL: func.func @an_update_starts_from_a_copy
// CHECK-NEXT:    %[[NEW:.*]] = memory.alloc
// CHECK-NEXT:    memory.copy %arg0 to %[[NEW]]
// CHECK-NEXT:    %[[WINDOW:.*]] = memory.view %[[NEW]] shape [1] offset [12]
// CHECK-NEXT:    loop.launch @kernel0() into (%[[WINDOW]])
func.func @an_update_starts_from_a_copy(%x: !memory.buffer<[8], f32>) -> !memory.buffer<[8], f32> {
  %y = kernel.compute(%x) <in0: f32[8], out0: f32[8] = in0 for { out0[3] = f32 "0.0" }>
  return %y : !memory.buffer<[8], f32>
}

// -----

// CHECK-LABEL: func.func @kernels_on_different_rows_share_a_function
// CHECK:         loop.launch @kernel0(
// CHECK:         loop.launch @kernel0(
func.func @kernels_on_different_rows_share_a_function(%x: !memory.buffer<[8, 8], f32>) -> (!memory.buffer<[8], f32>, !memory.buffer<[8], f32>) {
  %y = kernel.compute(%x) <in0: f32[8, 8], out0: f32[8] for j < 8 { out0[j] = exp(in0[2, j]) }>
  %z = kernel.compute(%x) <in0: f32[8, 8], out0: f32[8] for j < 8 { out0[j] = exp(in0[5, j]) }>
  return %y, %z : !memory.buffer<[8], f32>, !memory.buffer<[8], f32>
}

// -----

// CHECK-LABEL: func.func @a_huge_result_goes_past_the_caches
// CHECK:         loop.store streaming
func.func @a_huge_result_goes_past_the_caches(%x: !memory.buffer<[10000000], f32>) -> !memory.buffer<[10000000], f32> {
  %y = kernel.compute(%x) <in0: f32[10000000], out0: f32[10000000] for i < 10000000 { out0[i] = neg(in0[i]) }>
  return %y : !memory.buffer<[10000000], f32>
}

// -----

// CHECK-LABEL: func.func @the_older_spelling_of_a_sort_becomes_a_call
// CHECK:         loop.call "argsort"({{.*}}) into ({{.*}}) parallel 2
func.func @the_older_spelling_of_a_sort_becomes_a_call(%x: !memory.buffer<[4, s0], f32>) -> !memory.buffer<[4, s0], si64> {
  %y = kernel.argsort %x descending 0 : i64 : !memory.buffer<[4, s0], f32> -> !memory.buffer<[4, s0], si64>
  return %y : !memory.buffer<[4, s0], si64>
}

// -----

// The division happens once a row, so its pass gets no larger part than the sum deserves.
// CHECK-LABEL: func.func @passes_over_a_row_share_the_prefetching_of_the_next
// CHECK:         combine add
// CHECK-NEXT:    loop.prefetch %arg0[floordiv({{n[0-9]+}}, 16) +
// CHECK:         loop.prefetch %arg0[floordiv({{n[0-9]+}} * 15, 16) +
// CHECK:         loop.store streaming
func.func @passes_over_a_row_share_the_prefetching_of_the_next(%x: !memory.buffer<[4096, 4096], f32>) -> !memory.buffer<[4096, 4096], f32> {
  %y = kernel.compute(%x) <
    in0: f32[4096, 4096], out0: f32[4096, 4096], tmp0: f32[4096]
    shared 1
    for i < 4096 over k < 4096 {
      tmp0[i] = div(f32 "1.0", reduce add(in0[i, k]))
    }
    for i < 4096, j < 4096 {
      out0[i, j] = exp(mul(in0[i, j], tmp0[i]))
    }
  >
  return %y : !memory.buffer<[4096, 4096], f32>
}

// -----

// CHECK-LABEL: func.func @fetching_weights_is_work_to_share
// CHECK:         parallel 2 as worker
func.func @fetching_weights_is_work_to_share(%x: !memory.buffer<[512], f32>, %w: !memory.buffer<[2, 512, 64], f32>) -> !memory.buffer<[128], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[512], in1: f32[2, 512, 64], out0: f32[128]
    for j < 128 over k < 512 tile 1 by 64 {
      out0[j] = reduce add(mul(in0[k], in1[floordiv(j, 64), k, j - floordiv(j, 64) * 64]))
    }
  >
  return %y : !memory.buffer<[128], f32>
}

// -----

// CHECK-LABEL: func.func @a_dynamic_product_has_a_tile_for_a_single_row
// CHECK:         loop.if
// CHECK-NOT:       unrolled
// CHECK:         } else {
// CHECK:           loop.for {{.*}} < 6 unrolled
func.func @a_dynamic_product_has_a_tile_for_a_single_row(%x: !memory.buffer<[s0, 512], f32>, %w: !memory.buffer<[2, 512, 64], f32>) -> !memory.buffer<[s0, 128], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[s0, 512], in1: f32[2, 512, 64], out0: f32[s0, 128]
    for i < s0, j < 128 over k < 512 tile 6 by 64 {
      out0[i, j] = reduce add(mul(in0[i, k], in1[floordiv(j, 64), k, j - floordiv(j, 64) * 64]))
    }
  >
  return %y : !memory.buffer<[s0, 128], f32>
}

// -----

// CHECK-LABEL: func.func @an_assertion_becomes_an_op
// CHECK:         %[[DIVIDES:.*]] = loop.apply ne(
// CHECK-NEXT:    loop.assert %[[DIVIDES]], "zero"
func.func @an_assertion_becomes_an_op(%x: !memory.buffer<[64], si64>) -> !memory.buffer<[64], si64> {
  %y = kernel.compute(%x) <
    in0: si64[64], out0: si64[64]
    for i < 64 { out0[i] = floordiv([i], after(assert(ne(in0[i], [0]), "zero"), in0[i])) }
  >
  return %y : !memory.buffer<[64], si64>
}

// -----

// CHECK-LABEL: func.func @a_call_fills_buffers_unless_it_decides_their_sizes
// CHECK-NEXT:    %[[FILLED:.*]] = memory.alloc
// CHECK-NEXT:    loop.call "mylib.scale"(%arg0) into (%[[FILLED]]){{$}}
// CHECK-NEXT:    %[[SOME:.*]] = loop.call "mylib.pick"(%[[FILLED]]) -> (!memory.buffer<[s1], f32>)
// CHECK-NEXT:    return %[[SOME]]
func.func @a_call_fills_buffers_unless_it_decides_their_sizes(%x: !memory.buffer<[8], f32>) -> !memory.buffer<[s1], f32> {
  %y = kernel.call "mylib.scale"(%x) -> (!memory.buffer<[8], f32>)
  %some = kernel.call "mylib.pick"(%y) binding -> (!memory.buffer<[s1], f32>)
  return %some : !memory.buffer<[s1], f32>
}

// -----

// CHECK-LABEL: func.func @loops_are_left_alone
// CHECK-NEXT:    loop.for i < 8 serial {
// CHECK-NOT:   func.func
func.func @loops_are_left_alone(%x: !memory.buffer<[8], f32>) {
  loop.for i < 8 { loop.yield }
  return
}

// -----

// CHECK-LABEL: func.func @a_row_is_cut_where_its_guards_change
// CHECK:         loop.for {{.*}} < 3 vector
// CHECK-NEXT:    loop.load %arg0[{{.*}} + 61]{{$}}
// CHECK-NOT:     where
// CHECK:         loop.for {{.*}} < 61 vector
// CHECK-NOT:     {{where| if }}
func.func @a_row_is_cut_where_its_guards_change(%x: !memory.buffer<[4, 64], f32>) -> !memory.buffer<[4, 64], f32> {
  %y = kernel.compute(%x) <
    in0: f32[4, 64], out0: f32[4, 64]
    for i < 4, j < 64 {
      out0[i, j] = where(ge([j - 3], si64 "0"), in0[i, j - 3] if [j - 3], in0[i, j + 61] if [2 - j])
    }
  >
  return %y : !memory.buffer<[4, 64], f32>
}

// -----

// CHECK-LABEL: func.func @a_short_last_axis_is_unrolled_inside_the_lanes
// CHECK:         loop.for {{.*}} < 100 vector 16 by 1
// CHECK-NEXT:    loop.for {{.*}} < 3 unrolled
func.func @a_short_last_axis_is_unrolled_inside_the_lanes(%x: !memory.buffer<[100], f32>) -> !memory.buffer<[100, 3], f32> {
  %y = kernel.compute(%x) <in0: f32[100], out0: f32[100, 3] for i < 100, j < 3 { out0[i, j] = in0[i] }>
  return %y : !memory.buffer<[100, 3], f32>
}

// -----

// CHECK-LABEL: func.func @a_guard_that_a_whole_row_shares_needs_no_mask
// CHECK:         loop.for [[ROW:n[0-9]+]] < 6 serial
// CHECK:         loop.load {{.*}} if [-[[ROW]] + 3]
func.func @a_guard_that_a_whole_row_shares_needs_no_mask(%x: !memory.buffer<[4, 64], f32>) -> !memory.buffer<[6, 32], f32> {
  %y = kernel.compute(%x) <
    in0: f32[4, 64], out0: f32[6, 32]
    for i < 6, j < 32 { out0[i, j] = in0[i, j] if [127 - i * 32 - j] }
  >
  return %y : !memory.buffer<[6, 32], f32>
}
