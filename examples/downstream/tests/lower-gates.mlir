// RUN: smelt-opt %s --acme-lower-gates | filecheck %s
// CHECK:      %[[SILU:.*]] = torch.aten.silu {{.*}} -> !torch.vtensor<[2],f32>
// CHECK-NEXT: torch.aten.mul.Tensor %[[SILU]]

// The plug-in places that pass at the input of the compiler.
// RUN: smelt-run %s --load-plugin acme --no-cache | filecheck %s --check-prefix=RESULT
// RESULT: 1.462

func.func @main() -> !torch.vtensor<[2],f32> {
  %gate = torch.vtensor.literal(dense<[0.0, 1.0]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %value = torch.vtensor.literal(dense<2.0> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %y = acme.gate %gate, %value : !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
