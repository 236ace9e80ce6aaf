// RUN: smelt-opt %s --split-input-file --verify-diagnostics --canonicalize | filecheck %s

// CHECK-LABEL: func.func @torch_ops_between_casts
// CHECK-NEXT:    %[[X:.*]] = torch_c.from_builtin_tensor %arg0 : tensor<?xi32> -> !torch.vtensor<[?],si32>
// CHECK-NEXT:    %[[N:.*]] = torch_c.from_i64 %arg1
// CHECK-NEXT:    %[[Y:.*]] = torch.aten.mul.Scalar %[[X]], %[[N]]
// CHECK-NEXT:    torch_c.to_builtin_tensor %[[Y]] : !torch.vtensor<[?],si32> -> tensor<?xi32>
func.func @torch_ops_between_casts(%raw: tensor<?xi32>, %factor: i64) -> tensor<?xi32> {
  %x = torch_c.from_builtin_tensor %raw : tensor<?xi32> -> !torch.vtensor<[?],si32>
  %n = torch_c.from_i64 %factor
  %y = torch.aten.mul.Scalar %x, %n : !torch.vtensor<[?],si32>, !torch.int -> !torch.vtensor<[?],si32>
  %result = torch_c.to_builtin_tensor %y : !torch.vtensor<[?],si32> -> tensor<?xi32>
  return %result : tensor<?xi32>
}

// -----

func.func @a_cast_keeps_sizes(%raw: tensor<2xf32>) {
  // expected-error @below {{differ in their sizes or dtype}}
  %x = torch_c.from_builtin_tensor %raw : tensor<2xf32> -> !torch.vtensor<[3],f32>
  return
}

// -----

func.func @a_scalar_cast_has_one_source(%n: i32) {
  // expected-error @below {{expected a cast from i64 to !torch.int}}
  %x = torch_c.from_i64 %n
  return
}
