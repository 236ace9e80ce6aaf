// RUN: smelt-opt %s --torch-match-quantized-custom-ops --torch-fuse-quantized-ops --torch-unpack-quant-tensor --torch-convert-custom-quant-op \
// RUN:   --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @operators
// CHECK:         = torch.quantized_decomposed.quantize_per_tensor %arg0
// CHECK:         = torch.operator "acme.f"
func.func @operators(%x: !torch.vtensor, %scale: !torch.float, %n: !torch.int) -> !torch.vtensor {
  %y = torch.operator "torch.quantized_decomposed.quantize_per_tensor"(%x, %scale, %n, %n, %n, %n)
      : (!torch.vtensor, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int) -> !torch.vtensor
  %z = torch.operator "acme.f"(%y) : (!torch.vtensor) -> !torch.vtensor
  return %z : !torch.vtensor
}

// -----

func.func @something_to_fuse(%x: !torch.vtensor<[2],!torch.qint8>) -> !torch.vtensor {
  // expected-error @below {{torch-fuse-quantized-ops cannot handle this op here}}
  %y = torch.aten.dequantize.self %x : !torch.vtensor<[2],!torch.qint8> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @something_to_unpack(%x: !torch.vtensor) -> !torch.vtensor {
  // expected-error @below {{torch-unpack-quant-tensor cannot handle this op here}}
  %y = torch.operator "quant.matmul_rhs_group_quant"(%x) : (!torch.vtensor) -> !torch.vtensor
  return %y : !torch.vtensor
}
