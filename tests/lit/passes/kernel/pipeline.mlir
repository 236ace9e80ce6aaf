// RUN: smelt-opt %s --torch-backend-to-kernels-pipeline --verify-each | filecheck %s --check-prefix=FUSED
// RUN: smelt-opt %s --torch-backend-to-kernels-pipeline=fuse=false | filecheck %s --check-prefix=APART
// RUN: smelt-opt %s --torch-backend-to-loops-pipeline='target=avx2 winograd=false' --verify-each | filecheck %s --check-prefix=LOOPS
// RUN: not smelt-opt %s --torch-backend-to-loops-pipeline=target=z80 2>&1 | filecheck %s --check-prefix=REFUSED

// FUSED:      tile {{.*}} {
// FUSED-NEXT:   tanh(reduce add(
// FUSED-NOT:  kernel.compute

// APART:      = reduce add(
// APART:      kernel.compute
// APART:      = tanh(in0

// LOOPS-NOT:  kernel.compute
// LOOPS:      loop.launch @kernel0
// LOOPS:      vector 8

// REFUSED: target must be one of {{.*}}, not z80
func.func @main(%a: !torch.vtensor<[16,8],f32>, %b: !torch.vtensor<[8,32],f32>) -> !torch.vtensor<[16,32],f32> {
  %product = torch.aten.mm %a, %b : !torch.vtensor<[16,8],f32>, !torch.vtensor<[8,32],f32> -> !torch.vtensor<[16,32],f32>
  %y = torch.aten.tanh %product : !torch.vtensor<[16,32],f32> -> !torch.vtensor<[16,32],f32>
  return %y : !torch.vtensor<[16,32],f32>
}
