// RUN: smelt-opt %s --torch-restructure-non-constant-axes --canonicalize | filecheck %s

// CHECK-LABEL: func.func @a_dim_that_is_an_argument
// CHECK:         torch.runtime.assert {{.*}} "dim must be between -2 and 1"
// CHECK:         %[[GROUPED:.*]] = torch.aten.reshape %arg0, {{.*}} -> !torch.vtensor<[?,?,?],f32>
// CHECK:         %[[BEST:.*]] = torch.aten.argmax %[[GROUPED]], %int1, %true
// CHECK:         torch.aten.reshape %[[BEST]], {{.*}} -> !torch.vtensor<[?],si64>
func.func @a_dim_that_is_an_argument(%x: !torch.vtensor<[2,3],f32>, %dim: !torch.int) -> !torch.vtensor<[?],si64> {
  %false = torch.constant.bool false
  %y = torch.aten.argmax %x, %dim, %false : !torch.vtensor<[2,3],f32>, !torch.int, !torch.bool -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// CHECK-LABEL: func.func @a_constant_dim
// CHECK-NOT:     torch.aten.reshape
func.func @a_constant_dim(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[3],si64> {
  %false = torch.constant.bool false
  %dim = torch.constant.int 0
  %y = torch.aten.argmax %x, %dim, %false : !torch.vtensor<[2,3],f32>, !torch.int, !torch.bool -> !torch.vtensor<[3],si64>
  return %y : !torch.vtensor<[3],si64>
}
