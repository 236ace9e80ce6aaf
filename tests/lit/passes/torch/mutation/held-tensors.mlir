// RUN: smelt-opt %s --torch-make-weights-replaceable=names=lora | filecheck %s
// RUN: smelt-opt %s --torch-make-weights-replaceable=names=*.b --torch-function-to-torch-backend-pipeline | filecheck %s --check-prefix=KEPT
// RUN: not smelt-opt %s --torch-make-weights-replaceable=names=lora.c 2>&1 | filecheck %s --check-prefix=UNKNOWN

// CHECK-LABEL: func.func @only_the_named_become_arguments
// CHECK-SAME:    %[[A:\w+]]: !torch.vtensor<[1],f32> {smelt.name = "lora.a", smelt.replaceable, smelt.state = dense_resource<lora.a> : tensor<1xf32>},
// CHECK-SAME:    %[[B:\w+]]: !torch.vtensor<[1],f32> {smelt.name = "lora.b", smelt.replaceable,
// CHECK:         %[[BASE:.*]] = torch.vtensor.literal(dense_resource<base>
// CHECK:         torch.copy.to_tensor %[[B]]
// CHECK:         torch.aten.mul.Tensor %[[BASE]], %[[A]]
// KEPT:          %[[B:\w+]]: !torch.vtensor<[1],f32> {smelt.name = "lora.b", smelt.replaceable,
// KEPT:          torch.aten.mul.Tensor %{{.*}}, %[[B]]
// UNKNOWN:       error: no weight is named 'lora.c'
// UNKNOWN:       did you mean lora.
!one = !torch.vtensor<[1],f32>
func.func @only_the_named_become_arguments() -> !one {
  %base = torch.vtensor.literal(dense_resource<base> : tensor<1xf32>) : !one
  %a = torch.vtensor.literal(dense_resource<lora.a> : tensor<1xf32>) : !one
  %b = torch.tensor.literal(dense_resource<lora.b> : tensor<1xf32>) : !torch.tensor<[1],f32>
  %y = torch.aten.mul.Tensor %base, %a : !one, !one -> !one
  %z = torch.aten.mul.Tensor %y, %b : !one, !torch.tensor<[1],f32> -> !one
  return %z : !one
}

{-# dialect_resources: {builtin: {base: "0x0400000000000040", lora.a: "0x0400000000004040", lora.b: "0x0400000000008040"}} #-}
