// RUN: smelt-opt %s --kernel-tile-contractions | smelt-opt | filecheck %s
// RUN: smelt-opt %s --kernel-tile-contractions=target=avx2 | filecheck %s --check-prefix=AVX2
// RUN: smelt-opt %s --kernel-tile-contractions=target=scalar | filecheck %s --check-prefix=SCALAR

// CHECK-LABEL: func.func @the_right_operand_is_packed_in_panels_padded_with_zeros
// CHECK:         out0: f32[2, 32, 64]
// CHECK:         out0[i0, i1, i2] = in0[i0 * 64 + i2, i1] if [-i0 * 64 - i2 + 119]
// CHECK:         tile 6 by 64
// AVX2-LABEL:  func.func @the_right_operand_is_packed_in_panels_padded_with_zeros
// AVX2:          tile 4 by 24
// SCALAR-LABEL: func.func @the_right_operand_is_packed_in_panels_padded_with_zeros
// SCALAR:         for {{.*}} < 36, {{.*}} < 120 over {{.*}} < 32 {
// SCALAR-NOT:     tile
func.func @the_right_operand_is_packed_in_panels_padded_with_zeros(%x: !memory.buffer<[36, 32], f32>, %w: !memory.buffer<[120, 32], f32>) -> !memory.buffer<[36, 120], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[36, 32], in1: f32[120, 32], out0: f32[36, 120]
    for i < 36, j < 120 over k < 32 { out0[i, j] = reduce add(mul(in0[i, k], in1[j, k])) }
  >
  return %y : !memory.buffer<[36, 120], f32>
}

// CHECK-LABEL: func.func @one_row_does_not_repay_a_transposition
// CHECK-NEXT:    kernel.compute
// CHECK:         for j < 120 over k < 32 {
func.func @one_row_does_not_repay_a_transposition(%x: !memory.buffer<[32], f32>, %w: !memory.buffer<[120, 32], f32>) -> !memory.buffer<[120], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[32], in1: f32[120, 32], out0: f32[120]
    for j < 120 over k < 32 { out0[j] = reduce add(mul(in0[k], in1[j, k])) }
  >
  return %y : !memory.buffer<[120], f32>
}

// CHECK-LABEL: func.func @a_padded_left_operand_is_stored_with_its_padding
// CHECK:         in0: f32[12, 8], out0: f32[14, 8]
// CHECK:         mul(in0[i0 + k0, k1], in1[k0, k1, i1])
func.func @a_padded_left_operand_is_stored_with_its_padding(%x: !memory.buffer<[12, 8], f32>, %w: !memory.buffer<[3, 8, 16], f32>) -> !memory.buffer<[12, 16], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[12, 8], in1: f32[3, 8, 16], out0: f32[12, 16]
    for i < 12, j < 16 over tap < 3, c < 8 {
      out0[i, j] = reduce add(mul(in0[i + tap - 1, c] if [i + tap - 1, 12 - i - tap], in1[tap, c, j]))
    }
  >
  return %y : !memory.buffer<[12, 16], f32>
}

// CHECK-LABEL: func.func @narrow_weights_stay_narrow
// CHECK:         out0: bf16[1, 32, 64]
// CHECK:         convert f32(in1[0, k0, i0])
func.func @narrow_weights_stay_narrow(%x: !memory.buffer<[32], f32>) -> !memory.buffer<[64], f32> {
  %w = memory.constant(dense<1.0> : tensor<64x32xbf16>) : !memory.buffer<[64, 32], bf16>
  %y = kernel.compute(%x, %w) <
    in0: f32[32], in1: bf16[64, 32], out0: f32[64]
    for j < 64 over k < 32 { out0[j] = reduce add(mul(in0[k], convert f32(in1[j, k]))) }
  >
  return %y : !memory.buffer<[64], f32>
}

// CHECK-LABEL: func.func @depthwise_weights_follow_the_channels
// CHECK:         in0: f32[32, 3], out0: f32[3, 32]
func.func @depthwise_weights_follow_the_channels(%x: !memory.buffer<[12, 32], f32>) -> !memory.buffer<[10, 32], f32> {
  %w = memory.constant(dense<1.0> : tensor<32x3xf32>) : !memory.buffer<[32, 3], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[12, 32], in1: f32[32, 3], out0: f32[10, 32]
    for i < 10, c < 32 over tap < 3 { out0[i, c] = reduce add(mul(in0[i + tap, c], in1[c, tap])) }
  >
  return %y : !memory.buffer<[10, 32], f32>
}

// CHECK-LABEL: func.func @constant_matrices_of_which_one_is_chosen_are_all_packed
// CHECK:         out0: f32[3, 1, 32, 64]
// CHECK:         in1[expert, 0, k0, i1]
func.func @constant_matrices_of_which_one_is_chosen_are_all_packed(%x: !memory.buffer<[rows, 32], f32>, %choice: !memory.buffer<[expert], f32>) -> !memory.buffer<[rows, 64], f32> {
  %w = memory.constant(dense<1.0> : tensor<3x64x32xf32>) : !memory.buffer<[3, 64, 32], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[rows, 32], in1: f32[3, 64, 32], out0: f32[rows, 64]
    for i < rows, j < 64 over k < 32 { out0[i, j] = reduce add(mul(in0[i, k], in1[expert, j, k])) }
  >
  return %y : !memory.buffer<[rows, 64], f32>
}

// CHECK-LABEL: func.func @a_chosen_matrix_that_is_not_constant_is_read_where_it_lies
// CHECK-NEXT:    kernel.compute
// CHECK:         tile 4 by 6
// CHECK:         in1[expert, i1, k0]
func.func @a_chosen_matrix_that_is_not_constant_is_read_where_it_lies(%x: !memory.buffer<[rows, 32], f32>, %w: !memory.buffer<[3, 64, 32], f32>, %choice: !memory.buffer<[expert], f32>) -> !memory.buffer<[rows, 64], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[rows, 32], in1: f32[3, 64, 32], out0: f32[rows, 64]
    for i < rows, j < 64 over k < 32 { out0[i, j] = reduce add(mul(in0[i, k], in1[expert, j, k])) }
  >
  return %y : !memory.buffer<[rows, 64], f32>
}

// CHECK-LABEL: func.func @the_weights_of_a_single_filter_follow_the_channels
// CHECK:         in0: f32[32, 3], out0: f32[3, 32]
func.func @the_weights_of_a_single_filter_follow_the_channels(%x: !memory.buffer<[12, 32], f32>) -> !memory.buffer<[10], f32> {
  %w = memory.constant(dense<1.0> : tensor<32x3xf32>) : !memory.buffer<[32, 3], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[12, 32], in1: f32[32, 3], out0: f32[10]
    for i < 10 over tap < 3, c < 32 { out0[i] = reduce add(mul(in0[i + tap, c], in1[c, tap])) }
  >
  return %y : !memory.buffer<[10], f32>
}

// CHECK-LABEL: func.func @a_left_operand_that_takes_divisions_to_find_is_gathered_first
// CHECK:         in0: f32[36, 7], out0: f32[36, 32]
// CHECK:         mul(in0[i0, k0], in1[
func.func @a_left_operand_that_takes_divisions_to_find_is_gathered_first(%x: !memory.buffer<[36, 7], f32>, %w: !memory.buffer<[32, 128], f32>) -> !memory.buffer<[36, 128], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[36, 7], in1: f32[32, 128], out0: f32[36, 128]
    for i < 36, j < 128 over k < 32 { out0[i, j] = reduce add(mul(in0[i, floordiv(k, 5)], in1[k, j])) }
  >
  return %y : !memory.buffer<[36, 128], f32>
}

// CHECK-LABEL: func.func @planes_that_are_copied_for_their_padding_get_their_channels_last
// CHECK:         in0: f32[32, 50], out0: f32[52, 32]
// CHECK:         over k0 < 3, k1 < 32 tile
func.func @planes_that_are_copied_for_their_padding_get_their_channels_last(%x: !memory.buffer<[32, 50], f32>) -> !memory.buffer<[50, 64], f32> {
  %w = memory.constant(dense<1.0> : tensor<64x32x3xf32>) : !memory.buffer<[64, 32, 3], f32>
  %y = kernel.compute(%x, %w) <
    in0: f32[32, 50], in1: f32[64, 32, 3], out0: f32[50, 64]
    for i < 50, j < 64 over c < 32, tap < 3 {
      out0[i, j] = reduce add(mul(in0[c, i + tap - 1] if [i + tap - 1, 50 - i - tap], in1[j, c, tap]))
    }
  >
  return %y : !memory.buffer<[50, 64], f32>
}

// CHECK-LABEL: func.func @a_filter_that_no_rows_share_stays_a_map
// CHECK-NOT:     tile {{[0-9]}}
// CHECK:         return
func.func @a_filter_that_no_rows_share_stays_a_map(%x: !memory.buffer<[8, 102], f32>, %w: !memory.buffer<[8, 3], f32>) -> !memory.buffer<[8, 100], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[8, 102], in1: f32[8, 3], out0: f32[8, 100]
    for c < 8, i < 100 over tap < 3 { out0[c, i] = reduce add(mul(in0[c, i + tap], in1[c, tap])) }
  >
  return %y : !memory.buffer<[8, 100], f32>
}

// CHECK-LABEL: func.func @few_rows_take_a_large_matrix_in_bands
// CHECK:         for i0 < 64, i1 < 2, i2 < 1024 over k0 < 16 tile
// CHECK:         for i0 < 2, i1 < 1024 over k0 < 64 {
func.func @few_rows_take_a_large_matrix_in_bands(%x: !memory.buffer<[2, 1024], f32>, %w: !memory.buffer<[1024, 1024], f32>) -> !memory.buffer<[2, 1024], f32> {
  %y = kernel.compute(%x, %w) <
    in0: f32[2, 1024], in1: f32[1024, 1024], out0: f32[2, 1024]
    for i < 2, j < 1024 over k < 1024 { out0[i, j] = reduce add(mul(in0[i, k], in1[k, j])) }
  >
  return %y : !memory.buffer<[2, 1024], f32>
}
