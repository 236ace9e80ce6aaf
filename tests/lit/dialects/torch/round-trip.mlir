// RUN: smelt-opt %s | smelt-opt | filecheck %s
// RUN: smelt-opt %s --mlir-print-op-generic --mlir-print-debuginfo | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @values_are_named_as_by_torch_mlir
// CHECK-NEXT:    %int-1 = torch.constant.int -1
// CHECK-NEXT:    %int-1_0 = torch.constant.int -1
// CHECK-NEXT:    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
// CHECK-NEXT:    %values, %indices = torch.aten.max.dim %arg0, %int-1, %arg1
// CHECK-NEXT:    %0:2 = torch.prim.ListUnpack %arg2
// CHECK-NEXT:    return %0#1
func.func @values_are_named_as_by_torch_mlir(%x: !torch.vtensor<[?,3],f32>, %keep: !torch.bool, %list: !torch.list<int>) -> !torch.int {
  %last = torch.constant.int -1
  %again = torch.constant.int -1
  %epsilon = torch.constant.float 1.0e-6
  %top:2 = torch.aten.max.dim %x, %last, %keep : !torch.vtensor<[?,3],f32>, !torch.int, !torch.bool -> !torch.vtensor, !torch.vtensor
  %first, %second = torch.prim.ListUnpack %list : !torch.list<int> -> !torch.int, !torch.int
  return %second : !torch.int
}

// CHECK-LABEL: func.func @literals_keep_their_bits
// CHECK-NEXT:    dense<0xFF800000> : tensor<1xf32>
// CHECK-NEXT:    dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf16>
// CHECK-NEXT:    dense_resource<weight> : tensor<2xf32>
// CHECK:       weight: "0x040000000000803F00000040"
func.func @literals_keep_their_bits() -> !torch.vtensor<[2],f32> {
  %minus_infinity = torch.vtensor.literal(dense<[0xFF800000]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  %zeros = torch.vtensor.literal(dense<[0.0, -0.0]> : tensor<2xf16>) : !torch.vtensor<[2],f16>
  %weight = torch.vtensor.literal(dense_resource<weight> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  return %weight : !torch.vtensor<[2],f32>
}

{-#
  dialect_resources: {
    builtin: {
      weight: "0x040000000000803f00000040"
    }
  }
#-}
