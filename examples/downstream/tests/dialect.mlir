// RUN: smelt-opt %s --split-input-file --verify-diagnostics --verify-roundtrip | filecheck %s

// CHECK: acme.gate %arg0, %arg0 : !torch.vtensor<[2],f32>
func.func @gate(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %y = acme.gate %x, %x : !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

func.func @not_a_tensor(%x: !torch.int) -> !torch.int {
  // expected-error @below {{torch.vtensor}}
  %y = "acme.gate"(%x, %x) : (!torch.int, !torch.int) -> !torch.int
  return %y : !torch.int
}
