// RUN: smelt-opt %s --acme-fuse-gates | filecheck %s

// CHECK-LABEL: func.func @a_gated_product
// CHECK-NEXT:    %[[Y:.*]] = acme.gate %arg0, %arg1
// CHECK-NEXT:    return %[[Y]]
func.func @a_gated_product(%gate: !torch.vtensor<[2],f32>, %value: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %silu = torch.aten.silu %gate : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %y = torch.aten.mul.Tensor %value, %silu : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// CHECK-LABEL: func.func @a_broadcast_stays
// CHECK-NOT:     acme.gate
func.func @a_broadcast_stays(%gate: !torch.vtensor<[2],f32>, %value: !torch.vtensor<[1],f32>) -> !torch.vtensor<[2],f32> {
  %silu = torch.aten.silu %gate : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %y = torch.aten.mul.Tensor %silu, %value : !torch.vtensor<[2],f32>, !torch.vtensor<[1],f32> -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
