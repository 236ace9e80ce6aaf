// RUN: smelt-opt %s --kernel-share-tables | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @a_row_is_read_from_the_panels
// CHECK:         %[[PANELS:.*]] = kernel.compute
// CHECK:         %[[VIEW:.*]] = memory.view %[[PANELS]]
// CHECK:         kernel.compute(%arg0, %[[VIEW]])
// CHECK:         floordiv({{.*}}, si64 "4")
// CHECK:         in1[0, i0, 0] + (
func.func @a_row_is_read_from_the_panels(%id: !memory.buffer<[], si64>) -> (!memory.buffer<[3], f32>, !memory.buffer<[2, 3, 4], f32>) {
  %table = memory.constant(dense<1.0> : tensor<7x3xf32>) : !memory.buffer<[7, 3], f32>
  %row = kernel.compute(%id, %table) <
    in0: si64[], in1: f32[7, 3], out0: f32[3]
    for k < 3 { out0[k] = in1[0, k] + (mul(bounded(in0[], 7, "no such row"), si64 "3")) }
  >
  %panels = kernel.compute(%table) <
    in0: f32[7, 3], out0: f32[2, 3, 4]
    for p < 2, k < 3, l < 4 { out0[p, k, l] = in0[p * 4 + l, k] if [6 - p * 4 - l] }
  >
  return %row, %panels : !memory.buffer<[3], f32>, !memory.buffer<[2, 3, 4], f32>
}

// CHECK-LABEL: func.func @a_copy_that_lacks_a_row_is_not_read
// CHECK-NOT:     memory.view
func.func @a_copy_that_lacks_a_row_is_not_read(%id: !memory.buffer<[], si64>) -> (!memory.buffer<[3], f32>, !memory.buffer<[2, 3, 4], f32>) {
  %table = memory.constant(dense<1.0> : tensor<7x3xf32>) : !memory.buffer<[7, 3], f32>
  %row = kernel.compute(%id, %table) <
    in0: si64[], in1: f32[7, 3], out0: f32[3]
    for k < 3 { out0[k] = in1[0, k] + (mul(bounded(in0[], 7, "no such row"), si64 "3")) }
  >
  %panels = kernel.compute(%table) <
    in0: f32[7, 3], out0: f32[2, 3, 4]
    for p < 2, k < 3, l < 4 { out0[p, k, l] = in0[p * 4 + l, k] if [5 - p * 4 - l] }
  >
  return %row, %panels : !memory.buffer<[3], f32>, !memory.buffer<[2, 3, 4], f32>
}
