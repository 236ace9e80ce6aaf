// RUN: smelt-opt %s --torch-drop-symbolic-shapes | filecheck %s

!t = !torch.vtensor<[?],f32>

// CHECK-LABEL: func.func @only_a_symbol_that_is_a_value_stays
// CHECK-NEXT:    %[[M:.*]] = torch.symbolic_int "m"
// CHECK-NEXT:    torch.bind_symbolic_shape %arg1, [%[[M]]]
// CHECK-NEXT:    return %[[M]]
func.func @only_a_symbol_that_is_a_value_stays(%x: !t, %y: !t) -> !torch.int {
  %n = torch.symbolic_int "n" {min_val = 2, max_val = 9} : !torch.int
  %m = torch.symbolic_int "m" {min_val = 2, max_val = 9} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : !t
  torch.bind_symbolic_shape %y, [%m], affine_map<()[s0] -> (s0)> : !t
  return %m : !torch.int
}
