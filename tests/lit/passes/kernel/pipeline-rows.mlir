// RUN: smelt-opt %s --torch-function-to-torch-backend-pipeline --torch-backend-to-kernels-pipeline | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @softmax_is_one_kernel
// CHECK:         kernel.compute
// CHECK:         shared 1
// CHECK:         reduce maximum
// CHECK:         exp(
// CHECK:         reduce add
// CHECK-NOT:     kernel.compute
func.func @softmax_is_one_kernel(%x: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> {
  %last = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten.softmax.int %x, %last, %none : !torch.vtensor<[?,?],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// CHECK-LABEL: func.func @the_scores_of_attention_are_scratch
// CHECK:         out0: f32[4, 512, 64], tmp0: f32[4, 512, 512]
// CHECK-NEXT:    shared 2
func.func @the_scores_of_attention_are_scratch(%q: !torch.vtensor<[4,512,64],f32>, %k: !torch.vtensor<[4,64,512],f32>, %v: !torch.vtensor<[4,512,64],f32>) -> !torch.vtensor<[4,512,64],f32> {
  %last = torch.constant.int -1
  %none = torch.constant.none
  %scores = torch.aten.bmm %q, %k : !torch.vtensor<[4,512,64],f32>, !torch.vtensor<[4,64,512],f32> -> !torch.vtensor<[4,512,512],f32>
  %weights = torch.aten.softmax.int %scores, %last, %none : !torch.vtensor<[4,512,512],f32>, !torch.int, !torch.none -> !torch.vtensor<[4,512,512],f32>
  %y = torch.aten.bmm %weights, %v : !torch.vtensor<[4,512,512],f32>, !torch.vtensor<[4,512,64],f32> -> !torch.vtensor<[4,512,64],f32>
  return %y : !torch.vtensor<[4,512,64],f32>
}

// CHECK-LABEL: func.func @a_reader_of_other_rows_stays_apart
// CHECK-NOT:     shared
func.func @a_reader_of_other_rows_stays_apart(%x: !torch.vtensor<[64,64],f32>) -> !torch.vtensor<[64,64],f32> {
  %last = torch.constant.int -1
  %false = torch.constant.bool false
  %none = torch.constant.none
  %dims = torch.prim.ListConstruct %last : (!torch.int) -> !torch.list<int>
  %sums = torch.aten.sum.dim_IntList %x, %dims, %false, %none : !torch.vtensor<[64,64],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[64],f32>
  %y = torch.aten.mul.Tensor %x, %sums : !torch.vtensor<[64,64],f32>, !torch.vtensor<[64],f32> -> !torch.vtensor<[64,64],f32>
  return %y : !torch.vtensor<[64,64],f32>
}
