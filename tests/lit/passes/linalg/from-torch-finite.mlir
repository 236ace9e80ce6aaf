// RUN: smelt-opt %s --torch-function-to-torch-backend-pipeline \
// RUN:   --torch-backend-to-linalg-on-tensors-backend-pipeline=allow-non-finites=False | filecheck %s

// CHECK-LABEL: func.func @a_maximum_starts_from_the_lowest_finite_value
// CHECK:         arith.constant -3.40282347E+38 : f32
// CHECK-NOT:     0xFF800000
func.func @a_maximum_starts_from_the_lowest_finite_value(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[],f32> {
  %y = torch.aten.max %x : !torch.vtensor<[3],f32> -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}
