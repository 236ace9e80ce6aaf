// RUN: smelt-opt %s | smelt-opt --mlir-print-op-generic | smelt-opt --mlir-print-local-scope | filecheck %s
// RUN: smelt-opt %s | filecheck %s --check-prefix DATA

// CHECK: ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>

// CHECK-LABEL: func.func @slices
// CHECK-NEXT:    %[[PART:.*]] = tensor.extract_slice %arg0[%arg1, 0] [2, %arg1] [1, 2] : tensor<8x8xf32> to tensor<2x?xf32>
// CHECK-NEXT:    tensor.insert_slice %[[PART]] into %arg0[0, 1] [2, %arg1] [1, 1] : tensor<2x?xf32> into tensor<8x8xf32>
// CHECK-NEXT:    tensor.pad %arg0 nofold low[0, %arg1] high[1, 0] {
// CHECK:         tensor.insert %arg2 into %arg0[%arg1, %arg1] : tensor<8x8xf32>
// CHECK-NEXT:    affine.apply affine_map<()[s0] -> (s0 * 5)>()[%arg1]
func.func @slices(%x: tensor<8x8xf32>, %n: index, %f: f32) {
  %part = tensor.extract_slice %x[%n, 0] [2, %n] [1, 2] : tensor<8x8xf32> to tensor<2x?xf32>
  %whole = tensor.insert_slice %part into %x[0, 1] [2, %n] [1, 1] : tensor<2x?xf32> into tensor<8x8xf32>
  %padded = tensor.pad %x nofold low[0, %n] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %f : f32
  } : tensor<8x8xf32> to tensor<9x?xf32>
  %set = tensor.insert %f into %x[%n, %n] : tensor<8x8xf32>
  %times = affine.apply affine_map<()[s0] -> (s0 * 5)>()[%n]
  return
}

// CHECK-LABEL: func.func @structured_ops
// CHECK-NEXT:    linalg.quantized_matmul ins(%arg0, %arg0, %arg1, %arg1 : tensor<2x2xi8>, tensor<2x2xi8>, i32, i32) outs(%arg2 : tensor<2x2xi32>) -> tensor<2x2xi32>
// CHECK-NEXT:    linalg.transpose ins(%arg2 : tensor<2x2xi32>) outs(%arg2 : tensor<2x2xi32>) permutation = [1, 0]
// CHECK-NEXT:    linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%arg3 : tensor<f32>) attrs = {{ *}}{tag} {
// CHECK:           arith.remf
// CHECK:         tm_tensor.sort dimension(1) outs(%arg2 : tensor<2x2xi32>) {
func.func @structured_ops(%x: tensor<2x2xi8>, %zero: i32, %y: tensor<2x2xi32>, %z: tensor<f32>) {
  %product = linalg.quantized_matmul ins(%x, %x, %zero, %zero : tensor<2x2xi8>, tensor<2x2xi8>, i32, i32) outs(%y : tensor<2x2xi32>) -> tensor<2x2xi32>
  %turned = linalg.transpose ins(%y : tensor<2x2xi32>) outs(%y : tensor<2x2xi32>) permutation = [1, 0]
  %mapped = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%z : tensor<f32>) attrs = {tag} {
  ^bb0(%old: f32):
    %new = arith.remf %old, %old : f32
    linalg.yield %new : f32
  } -> tensor<f32>
  %sorted = tm_tensor.sort dimension(1) outs(%y : tensor<2x2xi32>) {
  ^bb0(%a: i32, %b: i32):
    %less = arith.cmpi slt, %a, %b : i32
    tm_tensor.yield %less : i1
  } -> tensor<2x2xi32>
  return
}

// CHECK-LABEL: func.func @a_body_of_one_op_is_its_name
// CHECK-NEXT:    %mapped = linalg.map { arith.divf } ins(%arg0, %arg0 : tensor<2xf32>, tensor<2xf32>) outs(%arg0 : tensor<2xf32>)
// CHECK-NEXT:    linalg.reduce { arith.addf } ins(%arg0 : tensor<2xf32>) outs(%arg1 : tensor<f32>) dimensions = [0]
// CHECK-NEXT:    linalg.reduce ins(%arg0 : tensor<2xf32>) outs(%arg1 : tensor<f32>) dimensions = [0] (%[[X:.*]]: f32, %{{.*}}: f32) {
// CHECK-NEXT:      linalg.yield %[[X]]
func.func @a_body_of_one_op_is_its_name(%x: tensor<2xf32>, %y: tensor<f32>) {
  %ratios = linalg.map { arith.divf } ins(%x, %x : tensor<2xf32>, tensor<2xf32>) outs(%x : tensor<2xf32>)
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<2xf32>) outs(%y : tensor<f32>) dimensions = [0]
  %last = linalg.reduce ins(%x : tensor<2xf32>) outs(%y : tensor<f32>) dimensions = [0] (%in: f32, %so_far: f32) {
    linalg.yield %in : f32
  }
  return
}

// CHECK-LABEL: func.func @constants
// CHECK-NEXT:    arith.constant dense<0xFF800000> : tensor<2xf32>
// CHECK-NEXT:    arith.constant dense_resource<count> : tensor<1xi32>
func.func @constants() {
  %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
  %count = arith.constant dense_resource<count> : tensor<1xi32>
  return
}

// DATA: count: "0x0400000007000000"
{-# dialect_resources: {builtin: {count: "0x0400000007000000"}} #-}
