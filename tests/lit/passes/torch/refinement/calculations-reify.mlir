// RUN: smelt-opt %s --torch-reify-shape-calculations | filecheck %s
// RUN: smelt-opt %s --torch-reify-dtype-calculations=extra-library= | filecheck %s
// CHECK: torch.aten.tanh {{.*}} -> !torch.vtensor<[2],f32>

// RUN: not smelt-opt %s --torch-reify-shape-calculations=extra-library=a.mlir 2>&1 | filecheck %s --check-prefix=LIBRARY
// LIBRARY: extra-library: {{.*}} --load-plugin

func.func @f(%x: !torch.vtensor<[2],si64>) -> !torch.vtensor {
  %y = torch.aten.tanh %x : !torch.vtensor<[2],si64> -> !torch.vtensor
  return %y : !torch.vtensor
}
