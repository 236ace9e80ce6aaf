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

// CHECK-LABEL: func.func @a_quantised_tensor_becomes_its_integers
// CHECK-NOT:     qint8
// CHECK:         %[[TURNED:.*]] = torch.aten.t %arg0 : !torch.vtensor<[2,3],si8> -> !torch.vtensor<[3,2],si8>
// CHECK:         torch.aten.to.dtype %[[TURNED]]
// CHECK:         torch.aten.sub.Tensor
// CHECK-NEXT:    %[[REAL:.*]] = torch.aten.mul.Tensor
// CHECK-NEXT:    return %[[REAL]]
func.func @a_quantised_tensor_becomes_its_integers(%x: !torch.vtensor<[2,3],si8>, %scale: !torch.float, %zero: !torch.int) -> !torch.vtensor<[3,2],f32> {
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %scale, %zero : !torch.vtensor<[2,3],si8>, !torch.float, !torch.int -> !torch.vtensor<[2,3],!torch.qint8>
  %t = torch.aten.t %q : !torch.vtensor<[2,3],!torch.qint8> -> !torch.vtensor<[3,2],!torch.qint8>
  %y = torch.aten.dequantize.self %t : !torch.vtensor<[3,2],!torch.qint8> -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func.func @the_scale_of_an_argument_is_unknown
// CHECK-NEXT:    torch.aten.dequantize.self %arg0
func.func @the_scale_of_an_argument_is_unknown(%x: !torch.vtensor<[2],!torch.qint8>) -> !torch.vtensor {
  %y = torch.aten.dequantize.self %x : !torch.vtensor<[2],!torch.qint8> -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func.func @codes_are_unpacked
// CHECK:         torch.aten.bitwise_right_shift
// CHECK-NOT:     torch.operator
// CHECK:         torch.aten.gelu
func.func @codes_are_unpacked(%x: !torch.vtensor<[2,8],f32>, %w: !torch.vtensor<[3,4],ui8>, %s: !torch.vtensor<[3,2,1],f32>, %mode: !torch.str) -> !torch.vtensor<[2,3],f32> {
  %four = torch.constant.int 4
  %y = torch.operator "quant.matmul_rhs_group_quant"(%x, %w, %s, %s, %four, %four)
      : (!torch.vtensor<[2,8],f32>, !torch.vtensor<[3,4],ui8>, !torch.vtensor<[3,2,1],f32>, !torch.vtensor<[3,2,1],f32>, !torch.int, !torch.int) -> !torch.vtensor<[2,3],f32>
  %z = torch.aten.gelu %y, %mode : !torch.vtensor<[2,3],f32>, !torch.str -> !torch.vtensor<[2,3],f32>
  return %z : !torch.vtensor<[2,3],f32>
}

// -----

func.func @too_few_codes(%x: !torch.vtensor<[2,8],f32>, %w: !torch.vtensor<[3,2],ui8>, %s: !torch.vtensor<[3,2,1],f32>) -> !torch.vtensor<[2,3],f32> {
  %four = torch.constant.int 4
  // expected-error @below {{expected 8 codes of 4 bits in a row, got 2 bytes}}
  %y = torch.operator "quant.matmul_rhs_group_quant"(%x, %w, %s, %s, %four, %four)
      : (!torch.vtensor<[2,8],f32>, !torch.vtensor<[3,2],ui8>, !torch.vtensor<[3,2,1],f32>, !torch.vtensor<[3,2,1],f32>, !torch.int, !torch.int) -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}
