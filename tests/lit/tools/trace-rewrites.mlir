// RUN: smelt-opt %s --canonicalize --torch-decompose-complex-ops --trace-rewrites -o /dev/null 2>&1 | filecheck %s

// CHECK:      // canonicalize: {{.*}}trace-rewrites.mlir:7:11: aten.size.int: the rewrite `{{.*}}` removes it
// CHECK-NEXT: // torch-decompose-complex-ops: {{.*}}:8:8: aten.square: the decomposition gives aten.mul.Tensor
func.func @each_rewrite_that_fires_has_a_line(%x: !torch.vtensor<[3],f32>) -> (!torch.vtensor<[3],f32>, !torch.int) {
  %zero = torch.constant.int 0
  %size = torch.aten.size.int %x, %zero : !torch.vtensor<[3],f32>, !torch.int -> !torch.int
  %y = torch.aten.square %x : !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %y, %size : !torch.vtensor<[3],f32>, !torch.int
}
