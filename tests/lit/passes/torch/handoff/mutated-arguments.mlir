// RUN: smelt-opt %s --torch-overwrite-mutated-arguments | filecheck %s
// RUN: smelt-opt %s --torch-overwrite-mutated-arguments --torch-backend-to-linalg-on-tensors-backend-pipeline=return-updates=true | filecheck %s --check-prefix=UNDONE

!t = !torch.vtensor<[2],f32>

// CHECK-LABEL: func.func @an_update_becomes_an_overwrite(
// CHECK-SAME:    %[[X:.*]]: !torch.tensor<[2],f32>, %[[Y:.*]]: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
// CHECK-NEXT:    %[[OLD:.*]] = torch.copy.to_vtensor %[[X]]
// CHECK-NEXT:    %[[NEW:.*]] = torch.aten.mul.Tensor %[[OLD]], %[[Y]]
// CHECK-NEXT:    torch.overwrite.tensor.contents %[[NEW]] overwrites %[[X]]
// CHECK-NEXT:    return %[[OLD]] :
// UNDONE-LABEL: func.func @an_update_becomes_an_overwrite(
// UNDONE-SAME:    -> (tensor<2xf32>, tensor<2xf32> {smelt.update = 0 : i64})
func.func @an_update_becomes_an_overwrite(%x: !t, %y: !t) -> (!t, !t {smelt.update = 0}) {
  %new = torch.aten.mul.Tensor %x, %y : !t, !t -> !t
  return %x, %new : !t, !t
}

// CHECK-LABEL: func.func @state_stays_a_value(
// CHECK-SAME:    {smelt.update = 0 : i64})
// CHECK-NOT:     torch.overwrite
func.func @state_stays_a_value(%x: !t {smelt.state = dense<1.0> : tensor<2xf32>}) -> (!t {smelt.update = 0}) {
  %new = torch.aten.neg %x : !t -> !t
  return %new : !t
}
