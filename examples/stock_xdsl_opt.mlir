// Once torchsmelt is installed, xDSL's own tool knows the torch dialect and our passes.
// A pass whose name xDSL already uses has the prefix "smelt-".
//
//   xdsl-opt examples/stock_xdsl_opt.mlir -p 'torch-lower-to-backend-contract{max-iterations=4},smelt-cse,dce'

// CHECK: torch.aten.tanh %{{.*}} : !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
func.func @main(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %y = torch.aten.tanh %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor
  return %y : !torch.vtensor
}
