// RUN: not smelt-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: unknown-ops.mlir:6:8: error: there is no op named torch.aten.sigmod
// CHECK: note: did you mean torch.aten.sigmoid?
func.func @mistyped(%x: !torch.vtensor) {
  %0 = torch.aten.sigmod %x : !torch.vtensor -> !torch.vtensor
  return
}

// -----

// CHECK: note: did you mean torch.aten.softmax.int?
func.func @overload_left_out(%x: !torch.vtensor) {
  %0 = torch.aten.softmax %x : !torch.vtensor -> !torch.vtensor
  return
}

// -----

// CHECK: note: the tosa dialect is not registered; --allow-unregistered-dialect admits
"tosa.yield"() : () -> ()
