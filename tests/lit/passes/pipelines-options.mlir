// RUN: smelt-opt %s --torch-function-to-torch-backend-pipeline=backend-legal-ops=aten.silu | filecheck %s --check-prefix=LEGAL
// RUN: smelt-opt %s --torchscript-module-to-torch-backend-pipeline=backend-legal-ops=aten.silu | filecheck %s --check-prefix=LEGAL
// RUN: smelt-opt %s --torch-simplification-pipeline=backend-legal-ops=aten.silu | filecheck %s --check-prefix=LEGAL
// LEGAL:     torch.aten.silu {{.*}} -> !torch.vtensor<[2,3],f32>
// LEGAL-NOT: torch.aten.t {{.*}}
// LEGAL:     torch.aten.permute {{.*}} -> !torch.vtensor<[3,2],f32>

// RUN: smelt-opt %s --torchdynamo-export-to-torch-backend-pipeline=decompose-complex-ops=false | filecheck %s --check-prefix=WHOLE
// RUN: smelt-opt %s --torch-lower-to-backend-contract=decompose=false | filecheck %s --check-prefix=WHOLE
// RUN: smelt-opt %s --torch-shape-refinement-pipeline | filecheck %s --check-prefix=WHOLE
// WHOLE: torch.aten.silu {{.*}} -> !torch.vtensor<[2,3],f32>
// WHOLE: torch.aten.t {{.*}} -> !torch.vtensor<[3,2],f32>

// RUN: not smelt-opt %s --torch-function-to-torch-backend-pipeline='shape-dtype-refine=false decompose-complex-ops=false' 2>&1 | filecheck %s --check-prefix=UNREFINED
// UNREFINED: error: torch.aten.silu: the result is a tensor of unknown rank

func.func @main(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %y = torch.aten.silu %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor
  %z = torch.aten.t %y : !torch.vtensor -> !torch.vtensor
  return %z : !torch.vtensor
}
