// The generated test passes, fails on another result, and is generated alike from itself.
// RUN: smelt-opt %s --split-input-file --cse --generate-checks -o %t
// RUN: filecheck %s --check-prefix=TEST --input-file %t
// RUN: smelt-opt %t --split-input-file --cse | filecheck %t
// RUN: smelt-opt %t --split-input-file | not filecheck %t
// RUN: smelt-opt %t --split-input-file --cse --generate-checks | diff - %t

// TEST: smelt-opt %s --cse --split-input-file | filecheck %s
// TEST: {{^}}// CHECK{{-}}LABEL: func.func @repeats(
// TEST: {{^// CHECK}}: {{ *%\[\[TANH:\.\*\]\]}} = torch.aten.tanh {{%\[\[ARG0\]\]}}
func.func @repeats(%x: !torch.vtensor<[2],f32>) -> (!torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>) {
  %a = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %b = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %a, %b : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>
}

// -----

func.func @text_that_looks_like_patterns(%c: !torch.bool, %n: !torch.int) -> !torch.int {
  %w = torch.vtensor.literal(dense<[[[1, 2], [3, 4]]]> : tensor<1x2x2xsi64>) : !torch.vtensor<[1,2,2],si64>
  %s = torch.constant.str "100%x {{a}} [[b]]"
  torch.prim.Print(%s, %w) : !torch.str, !torch.vtensor<[1,2,2],si64>
  %minus = torch.constant.int -1
  %r:2 = torch.prim.If %c -> (!torch.int, !torch.int) {
    %a = torch.aten.add.int %n, %minus : !torch.int, !torch.int -> !torch.int
    torch.prim.If.yield %a, %n : !torch.int, !torch.int
  } else {
    %a = torch.aten.mul.int %n, %minus : !torch.int, !torch.int -> !torch.int
    torch.prim.If.yield %n, %a : !torch.int, !torch.int
  }
  return %r#1 : !torch.int
}
