// RUN: smelt-opt %s --torch-lower-to-backend-contract --verify-diagnostics

// The pipeline for torch.export leaves what it does not know to a later back end.
// RUN: smelt-opt %s --torchdynamo-export-to-torch-backend-pipeline | filecheck %s
// CHECK: torch.operator "mylib.first"
// CHECK: torch.operator "mylib.second"

func.func @every_obstacle_is_listed(%x: !torch.vtensor<[2],f32>) -> (!torch.vtensor, !torch.vtensor) {
  // expected-error @below {{mylib.first}}
  %a = torch.operator "mylib.first"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor
  %inherits_the_fault = torch.aten.tanh %a : !torch.vtensor -> !torch.vtensor
  // expected-error @below {{mylib.second}}
  %b = torch.operator "mylib.second"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor
  return %inherits_the_fault, %b : !torch.vtensor, !torch.vtensor
}
