// RUN: smelt-opt %s --torch-prepare-for-globalize-object-graph --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func private @calls_a_method
// CHECK-NEXT:    call @one(%arg0)
torch.class_type @Counter {
  torch.method "get", @one
}
func.func private @one(%self: !torch.nn.Module<"Counter">) -> !torch.int {
  %one = torch.constant.int 1
  return %one : !torch.int
}
func.func private @calls_a_method(%self: !torch.nn.Module<"Counter">) -> !torch.int {
  %y = torch.prim.CallMethod %self["get"] () : !torch.nn.Module<"Counter">, () -> !torch.int
  return %y : !torch.int
}

// -----

torch.class_type @Counter {
}
func.func private @calls_no_method(%self: !torch.nn.Module<"Counter">) -> !torch.int {
  // expected-error @below {{the class "Counter" has no method "get"}}
  %y = torch.prim.CallMethod %self["get"] () : !torch.nn.Module<"Counter">, () -> !torch.int
  return %y : !torch.int
}
