// RUN: smelt-opt %s --convert-torch-to-kernels | smelt-opt | filecheck %s
// RUN: smelt-opt %s --convert-torch-to-kernels=fuse=false | filecheck %s --check-prefix=APART

// CHECK-LABEL: func.func @elementwise_ops_become_the_epilogue_across_a_reshape
// CHECK:         for i0 < 2, i1 < 4, i2 < 32 over k0 < 16
// CHECK:         tanh(reduce add(mul(in0[i0 * 4 + i1, k0], in1[k0, i2])))
// CHECK-NOT:     kernel.compute
// APART-LABEL: func.func @elementwise_ops_become_the_epilogue_across_a_reshape
// APART:         = reduce add(
// APART:         = tanh(in0[
func.func @elementwise_ops_become_the_epilogue_across_a_reshape(%x: !torch.vtensor<[8,16],f32>, %w: !torch.vtensor<[16,32],f32>) -> !torch.vtensor<[2,4,32],f32> {
  %int2 = torch.constant.int 2
  %int4 = torch.constant.int 4
  %int32 = torch.constant.int 32
  %shape = torch.prim.ListConstruct %int2, %int4, %int32 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %product = torch.aten.mm %x, %w : !torch.vtensor<[8,16],f32>, !torch.vtensor<[16,32],f32> -> !torch.vtensor<[8,32],f32>
  %grid = torch.aten.view %product, %shape : !torch.vtensor<[8,32],f32>, !torch.list<int> -> !torch.vtensor<[2,4,32],f32>
  %y = torch.aten.tanh %grid : !torch.vtensor<[2,4,32],f32> -> !torch.vtensor<[2,4,32],f32>
  return %y : !torch.vtensor<[2,4,32],f32>
}

// CHECK-LABEL: func.func @a_permute_that_feeds_a_product_is_not_copied
// CHECK-NEXT:    kernel.compute
// CHECK:         mul(in0[i0, k0], in1[i1, k0])
// CHECK-NOT:     kernel.compute
func.func @a_permute_that_feeds_a_product_is_not_copied(%x: !torch.vtensor<[8,16],f32>, %w: !torch.vtensor<[32,16],f32>) -> !torch.vtensor<[8,32],f32> {
  %turned = torch.aten.t %w : !torch.vtensor<[32,16],f32> -> !torch.vtensor<[16,32],f32>
  %y = torch.aten.mm %x, %turned : !torch.vtensor<[8,16],f32>, !torch.vtensor<[16,32],f32> -> !torch.vtensor<[8,32],f32>
  return %y : !torch.vtensor<[8,32],f32>
}

// CHECK-LABEL: func.func @a_convolution_is_stored_with_its_channels_last
// CHECK:         out0: f32[6, 6, 8]
// CHECK:         out0[i0, i1, i2] = in0[i1, i2, i0]
func.func @a_convolution_is_stored_with_its_channels_last(%x: !torch.vtensor<[1,4,6,6],f32>, %w: !torch.vtensor<[8,4,3,3],f32>) -> !torch.vtensor<[1,8,6,6],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %ones = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %none, %ones, %ones, %ones, %int1 : !torch.vtensor<[1,4,6,6],f32>, !torch.vtensor<[8,4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[1,8,6,6],f32>
  return %y : !torch.vtensor<[1,8,6,6],f32>
}

// CHECK-LABEL: func.func @a_contiguous_slice_and_a_bitcast_are_views
// CHECK-NEXT:    %[[HALF:.*]] = memory.view %arg0 shape [8] offset [8]
// CHECK-NEXT:    %[[FLOATS:.*]] = memory.view %[[HALF]] shape [2] dtype f32
// CHECK-NEXT:    return %[[FLOATS]]
func.func @a_contiguous_slice_and_a_bitcast_are_views(%raw: !torch.vtensor<[16],ui8>) -> !torch.vtensor<[2],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %float32 = torch.constant.int 6
  %int8 = torch.constant.int 8
  %int16 = torch.constant.int 16
  %half = torch.aten.slice.Tensor %raw, %int0, %int8, %int16, %int1 : !torch.vtensor<[16],ui8>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[8],ui8>
  %y = torch.aten.view.dtype %half, %float32 : !torch.vtensor<[8],ui8>, !torch.int -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// CHECK-LABEL: func.func @producers_write_straight_into_a_concatenation
// CHECK:         %[[FIRST:.*]] = kernel.compute
// CHECK:         out0[i0, i1] = reduce add(
// CHECK:         kernel.compute(%[[FIRST]], %arg0)
// CHECK:         out0: f32[8, 16] = in0
// CHECK:         out0[i0, i1 + 8] = exp(in1[i0, i1])
// CHECK:         reduce add(
func.func @producers_write_straight_into_a_concatenation(%x: !torch.vtensor<[8,8],f32>, %w: !torch.vtensor<[16,8],f32>) -> !torch.vtensor<[8,8],f32> {
  %int1 = torch.constant.int 1
  %left = torch.aten.mm %x, %x : !torch.vtensor<[8,8],f32>, !torch.vtensor<[8,8],f32> -> !torch.vtensor<[8,8],f32>
  %right = torch.aten.exp %x : !torch.vtensor<[8,8],f32> -> !torch.vtensor<[8,8],f32>
  %pieces = torch.prim.ListConstruct %left, %right : (!torch.vtensor<[8,8],f32>, !torch.vtensor<[8,8],f32>) -> !torch.list<vtensor>
  %both = torch.aten.cat %pieces, %int1 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[8,16],f32>
  %y = torch.aten.mm %both, %w : !torch.vtensor<[8,16],f32>, !torch.vtensor<[16,8],f32> -> !torch.vtensor<[8,8],f32>
  return %y : !torch.vtensor<[8,8],f32>
}

// CHECK-LABEL: func.func @unknown_sizes_are_checked_first_and_may_broadcast
// CHECK-SAME:    !memory.buffer<[s0], f32>, %arg1: !memory.buffer<[s1], f32>
// CHECK-NEXT:    loop.check
// CHECK:         mul(in0[i0 * min(1, s0 - 1)], in1[i0 * min(1, s1 - 1)])
func.func @unknown_sizes_are_checked_first_and_may_broadcast(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// CHECK-LABEL: func.func @an_index_from_data_is_bounded
// CHECK:         bounded(in{{.}}[i0], 10, "torch.aten.index_select: an index is out of range
func.func @an_index_from_data_is_bounded(%x: !torch.vtensor<[10,4],f32>, %rows: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,4],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.index_select %x, %int0, %rows : !torch.vtensor<[10,4],f32>, !torch.int, !torch.vtensor<[3],si64> -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// CHECK-LABEL: func.func @a_branch_binds_the_size_of_its_result
// CHECK-SAME:    %arg0: !memory.buffer<[], i1> {smelt.scalar}
// CHECK:         loop.if %{{.*}} -> (!memory.buffer<[s{{[0-9]+}}], f32>)
// CHECK:         loop.yield %arg1
// CHECK:         loop.yield %arg2
func.func @a_branch_binds_the_size_of_its_result(%which: !torch.bool, %a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.prim.If %which -> (!torch.vtensor<[?],f32>) {
    torch.prim.If.yield %a : !torch.vtensor<[?],f32>
  } else {
    torch.prim.If.yield %b : !torch.vtensor<[?],f32>
  }
  return %y : !torch.vtensor<[?],f32>
}

// CHECK-LABEL: func.func @an_index_that_selects_nothing_is_still_checked
// CHECK:         after({{.*}}in{{.}}[0, i1])
func.func @an_index_that_selects_nothing_is_still_checked(%x: !torch.vtensor<[1,8],f32>, %at: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4,8],f32> {
  %zero = torch.constant.int 0
  %five = torch.constant.int 5
  %eight = torch.constant.int 8
  %shape = torch.prim.ListConstruct %five, %eight : (!torch.int, !torch.int) -> !torch.list<int>
  %alike = torch.aten.broadcast_to %x, %shape : !torch.vtensor<[1,8],f32>, !torch.list<int> -> !torch.vtensor<[5,8],f32>
  %y = torch.aten.index_select %alike, %zero, %at : !torch.vtensor<[5,8],f32>, !torch.int, !torch.vtensor<[4],si64> -> !torch.vtensor<[4,8],f32>
  return %y : !torch.vtensor<[4,8],f32>
}

// CHECK-LABEL: func.func @top_k_selects_without_sorting
// CHECK:         kernel.call "select_ranks"({{.*}}) by_rows -> (!memory.buffer<[4, 3], si64>)
// CHECK-NOT:     kernel.call
func.func @top_k_selects_without_sorting(%x: !torch.vtensor<[4,90],si64>) -> !torch.vtensor<[4,3],si64> {
  %three = torch.constant.int 3
  %last = torch.constant.int -1
  %true = torch.constant.bool true
  %y, %at = torch.aten.topk %x, %three, %last, %true, %true : !torch.vtensor<[4,90],si64>, !torch.int, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[4,3],si64>, !torch.vtensor<[4,3],si64>
  return %at : !torch.vtensor<[4,3],si64>
}

// CHECK-LABEL: func.func @a_sort_calls_a_body_on_rows_of_integer_keys
// CHECK:         out0: si32[
// CHECK:         kernel.call "sort_short_rows"({{.*}}) by_rows -> (!memory.buffer<[6, 8], si64>)
func.func @a_sort_calls_a_body_on_rows_of_integer_keys(%x: !torch.vtensor<[2,3,8],f16>) -> !torch.vtensor<[2,3,8],si64> {
  %last = torch.constant.int -1
  %false = torch.constant.bool false
  %y = torch.aten.argsort %x, %last, %false : !torch.vtensor<[2,3,8],f16>, !torch.int, !torch.bool -> !torch.vtensor<[2,3,8],si64>
  return %y : !torch.vtensor<[2,3,8],si64>
}

// CHECK-LABEL: func.func @an_index_that_is_surely_in_range_is_not_checked
// CHECK-NOT:     bounded
// CHECK:         return
func.func @an_index_that_is_surely_in_range_is_not_checked(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %rows = torch.aten.size.int %x, %int0 : !torch.vtensor<[?,4],f32>, !torch.int -> !torch.int
  %all = torch.aten.arange.start_step %int0, %rows, %int1, %int4, %none, %none, %none
      : !torch.int, !torch.int, !torch.int, !torch.int, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],si64>
  %indices = torch.prim.ListConstruct %all : (!torch.vtensor<[?],si64>) -> !torch.list<vtensor>
  %y = torch.aten.index.Tensor_hacked_twin %x, %indices : !torch.vtensor<[?,4],f32>, !torch.list<vtensor> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}
