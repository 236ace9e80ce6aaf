// A two-layer classifier. Only the argument's type is known; the compiler works out the rest.
func.func @main(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor {
  %w1 = torch.vtensor.literal(dense<[[0.5, -0.25, 0.0, 1.0], [-1.0, 0.75, 0.5, 0.0], [0.25, 0.25, -0.5, 0.5]]> : tensor<3x4xf32>) : !torch.vtensor<[3,4],f32>
  %b1 = torch.vtensor.literal(dense<[0.0, 0.5, -0.5]> : tensor<3xf32>) : !torch.vtensor<[3],f32>
  %w2 = torch.vtensor.literal(dense<[[1.0, -1.0, 0.5], [-0.5, 1.0, 0.25]]> : tensor<2x3xf32>) : !torch.vtensor<[2,3],f32>
  %none = torch.constant.none
  %last = torch.constant.int -1
  %0 = torch.aten.linear %x, %w1, %b1 : !torch.vtensor<[?,4],f32>, !torch.vtensor<[3,4],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor
  %1 = torch.aten.relu %0 : !torch.vtensor -> !torch.vtensor
  %2 = torch.aten.linear %1, %w2, %none : !torch.vtensor, !torch.vtensor<[2,3],f32>, !torch.none -> !torch.vtensor
  %3 = torch.aten.softmax.int %2, %last, %none : !torch.vtensor, !torch.int, !torch.none -> !torch.vtensor
  return %3 : !torch.vtensor
}
