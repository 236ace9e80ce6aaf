// The boxes that survive non-maximum suppression. plugin_kernel.py defines "mylib.nms".
func.func @main(%boxes: !torch.vtensor<[?,4],f32>, %logits: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?,4],f32> {
  %limit = torch.constant.float 0.5
  %rows = torch.constant.int 0
  %scores = torch.aten.sigmoid %logits : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  %kept = torch.operator "mylib.nms"(%boxes, %scores, %limit) : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[?],f32>, !torch.float) -> !torch.vtensor<[?],si64>
  %best = torch.aten.index_select %boxes, %rows, %kept : !torch.vtensor<[?,4],f32>, !torch.int, !torch.vtensor<[?],si64> -> !torch.vtensor<[?,4],f32>
  return %best : !torch.vtensor<[?,4],f32>
}
