// Uses an op that only plugin_op.py defines.
func.func @main(%x: !torch.vtensor<[?,2],f32>) -> !torch.vtensor {
  %dim = torch.constant.int 1
  %y = torch.operator "mylib.unit_length"(%x, %dim) : (!torch.vtensor<[?,2],f32>, !torch.int) -> !torch.vtensor
  return %y : !torch.vtensor
}
