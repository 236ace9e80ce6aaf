// RUN: smelt-opt %s --convert-torch-to-linalg | smelt-opt --mlir-print-local-scope | filecheck %s
// RUN: smelt-opt %s --convert-torch-to-linalg | filecheck %s --check-prefix DATA

// CHECK-LABEL: func.func @signatures_are_signless
// CHECK-SAME:    (%[[X:.*]]: tensor<?xi64>, %[[N:.*]]: i64, %[[F:.*]]: f64, %{{.*}}: i1) -> (tensor<?xi64>, i64)
func.func @signatures_are_signless(%x: !torch.vtensor<[?],si64>, %n: !torch.int, %f: !torch.float, %b: !torch.bool) -> (!torch.vtensor<[?],si64>, !torch.int) {
  return %x, %n : !torch.vtensor<[?],si64>, !torch.int
}

// CHECK-LABEL: func.func @a_product_is_named_and_its_weight_stays_a_resource
// CHECK:         %[[WEIGHT:.*]] = arith.constant dense_resource<weight> : tensor<2x1xf32>
// CHECK:         %[[ZEROS:.*]] = linalg.fill
// CHECK:         linalg.matmul ins(%arg0, %[[WEIGHT]] : tensor<?x2xf32>, tensor<2x1xf32>) outs(%[[ZEROS]] : tensor<?x1xf32>)
func.func @a_product_is_named_and_its_weight_stays_a_resource(%x: !torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,1],f32> {
  %w = torch.vtensor.literal(dense_resource<weight> : tensor<2x1xf32>) : !torch.vtensor<[2,1],f32>
  %y = torch.aten.mm %x, %w : !torch.vtensor<[?,2],f32>, !torch.vtensor<[2,1],f32> -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// CHECK-LABEL: func.func @a_convolution_keeps_its_layout
// CHECK:         %[[PADDED:.*]] = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1]
// CHECK:         linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%[[PADDED]], %arg1
func.func @a_convolution_keeps_its_layout(%x: !torch.vtensor<[1,8,6,6],f32>, %w: !torch.vtensor<[8,8,3,3],f32>) -> !torch.vtensor<[1,8,6,6],f32> {
  %none = torch.constant.none
  %one = torch.constant.int 1
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %none, %ones, %ones, %ones, %one : !torch.vtensor<[1,8,6,6],f32>, !torch.vtensor<[8,8,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[1,8,6,6],f32>
  return %y : !torch.vtensor<[1,8,6,6],f32>
}

// CHECK-LABEL: func.func @a_broadcast_is_an_indexing_map
// CHECK-NEXT:    tensor.empty
// CHECK-NEXT:    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>]
// CHECK:           arith.maxui
func.func @a_broadcast_is_an_indexing_map(%x: !torch.vtensor<[2,1],ui8>, %y: !torch.vtensor<[3],ui8>) -> !torch.vtensor<[2,3],ui8> {
  %z = torch.aten.maximum %x, %y : !torch.vtensor<[2,1],ui8>, !torch.vtensor<[3],ui8> -> !torch.vtensor<[2,3],ui8>
  return %z : !torch.vtensor<[2,3],ui8>
}

// CHECK-LABEL: func.func @a_size_that_may_be_one_is_checked_and_clamped
// CHECK:         cf.assert %{{.*}}, "torch.aten.maximum: shapes [s0] and [3] do not broadcast at dim 0"
// CHECK:           %[[PLACE:.*]] = arith.minsi
// CHECK:           tensor.extract %arg0[%[[PLACE]]]
func.func @a_size_that_may_be_one_is_checked_and_clamped(%x: !torch.vtensor<[?],f32>, %y: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  %z = torch.aten.maximum %x, %y : !torch.vtensor<[?],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %z : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @a_reshape_regroups_dims
// CHECK-NEXT:    %[[MERGED:.*]] = tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]] : tensor<5x2x6xf32> into tensor<5x12xf32>
// CHECK-NEXT:    tensor.expand_shape %[[MERGED]] {{\[}}[0], [1, 2]] output_shape [5, 3, 4]
func.func @a_reshape_regroups_dims(%x: !torch.vtensor<[5,2,6],f32>, %y: !torch.vtensor<[5,3,4],f32>) -> !torch.vtensor<[5,3,4],f32> {
  %z = torch.aten.view_as %x, %y : !torch.vtensor<[5,2,6],f32>, !torch.vtensor<[5,3,4],f32> -> !torch.vtensor<[5,3,4],f32>
  return %z : !torch.vtensor<[5,3,4],f32>
}

// DATA: weight: "0x040000000000803F00000040"
{-# dialect_resources: {builtin: {weight: "0x040000000000803F00000040"}} #-}
