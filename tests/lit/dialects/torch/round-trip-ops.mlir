// RUN: smelt-opt %s --split-input-file | smelt-opt --split-input-file | filecheck %s
// RUN: smelt-opt %s --split-input-file --mlir-print-op-generic | smelt-opt --split-input-file | filecheck %s

// CHECK-LABEL: func.func @constants
// CHECK-NEXT:    %true = torch.constant.bool true
// CHECK-NEXT:    %int-9223372036854775808 = torch.constant.int -9223372036854775808
// CHECK-NEXT:    %floatNaN = torch.constant.float 0x7FF8000000000000
// CHECK-NEXT:    %str = torch.constant.str "two\0Alines"
// CHECK-NEXT:    %cpu = torch.constant.device "cpu"
// CHECK-NEXT:    "torch.constant.number"() <{value = 3 : i64}> : () -> !torch.number
func.func @constants() {
  %0 = torch.constant.bool true
  %1 = torch.constant.int -9223372036854775808
  %2 = torch.constant.float 0x7FF8000000000000
  %3 = torch.constant.str "two\nlines"
  %4 = torch.constant.device "cpu"
  %5 = "torch.constant.number"() <{value = 3 : i64}> : () -> !torch.number
  return
}

// CHECK-LABEL: func.func @containers
// CHECK-NEXT:    torch.prim.ListConstruct : () -> !torch.list<int>
// CHECK-NEXT:    torch.prim.TupleConstruct %arg0, %arg1 : !torch.str, !torch.int -> !torch.tuple<str, int>
// CHECK-NEXT:    torch.prim.DictConstruct keys(%arg0 : !torch.str) values(%arg1 : !torch.int) -> !torch.dict<str, int>
// CHECK-NEXT:    torch.prim.DictConstruct keys() values() -> !torch.dict<str, int>
func.func @containers(%key: !torch.str, %n: !torch.int) {
  %list = torch.prim.ListConstruct : () -> !torch.list<int>
  %pair = torch.prim.TupleConstruct %key, %n : !torch.str, !torch.int -> !torch.tuple<str, int>
  %dict = torch.prim.DictConstruct keys(%key : !torch.str) values(%n : !torch.int) -> !torch.dict<str, int>
  %empty = torch.prim.DictConstruct keys() values() -> !torch.dict<str, int>
  return
}

// CHECK-LABEL: func.func @casts_and_copies
// CHECK-NEXT:    %0 = torch.tensor_static_info_cast %arg0 : !torch.vtensor<[2],f32> to !torch.vtensor
// CHECK-NEXT:    %1 = torch.copy.to_tensor %0 : !torch.tensor
// CHECK-NEXT:    torch.overwrite.tensor.contents %0 overwrites %1 : !torch.vtensor, !torch.tensor
// CHECK-NEXT:    torch.derefine %1 : !torch.tensor to !torch.optional<tensor>
func.func @casts_and_copies(%x: !torch.vtensor<[2],f32>) {
  %erased = torch.tensor_static_info_cast %x : !torch.vtensor<[2],f32> to !torch.vtensor
  %mutable = torch.copy.to_tensor %erased : !torch.tensor
  torch.overwrite.tensor.contents %erased overwrites %mutable : !torch.vtensor, !torch.tensor
  %maybe = torch.derefine %mutable : !torch.tensor to !torch.optional<tensor>
  return
}

// CHECK-LABEL: func.func @control_flow
// CHECK-NEXT:    %0 = torch.prim.Loop %arg0, %arg1, init(%arg0) {
// CHECK-NEXT:    ^bb0(%arg2: !torch.int, %arg3: !torch.int):
// CHECK-NEXT:      %1 = torch.prim.If %arg1 -> (!torch.int) {
// CHECK-NEXT:        torch.prim.If.yield %arg2 : !torch.int
// CHECK-NEXT:      } else {
// CHECK-NEXT:        torch.runtime.assert %arg1, "unreachable"
// CHECK-NEXT:        torch.prim.If.yield %arg3 : !torch.int
// CHECK-NEXT:      } {user.tag}
// CHECK-NEXT:      torch.prim.Loop.condition %arg1, iter(%1 : !torch.int)
// CHECK-NEXT:    } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
func.func @control_flow(%n: !torch.int, %flag: !torch.bool) {
  %last = torch.prim.Loop %n, %flag, init(%n) {
  ^bb0(%index: !torch.int, %so_far: !torch.int):
    %next = torch.prim.If %flag -> (!torch.int) {
      torch.prim.If.yield %index : !torch.int
    } else {
      torch.runtime.assert %flag, "unreachable"
      torch.prim.If.yield %so_far : !torch.int
    } {user.tag}
    torch.prim.Loop.condition %flag, iter(%next : !torch.int)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  return
}

// CHECK-LABEL: func.func @symbolic_shapes
// CHECK-NEXT:    %0 = torch.symbolic_int "s7" {min_val = 2, max_val = 64} : !torch.int
// CHECK-NEXT:    torch.bind_symbolic_shape %arg0, [%0, %0], affine_map<()[s0, s1] -> (s0 * s1, (s0 - 1) floordiv 2 + 1)> : !torch.vtensor<[?,?],f32>
func.func @symbolic_shapes(%x: !torch.vtensor<[?,?],f32>) {
  %size = torch.symbolic_int "s7" {min_val = 2, max_val = 64} : !torch.int
  torch.bind_symbolic_shape %x, [%size, %size], affine_map<()[a, b] -> (a * b, 1 + (a - 1) floordiv 2)> : !torch.vtensor<[?,?],f32>
  return
}

// CHECK-LABEL: func.func @ops_that_torch_mlir_has_no_name_for
// CHECK-NEXT:    torch.operator "torch.aten.special_i0e"(%arg0) : (!torch.vtensor) -> !torch.vtensor
// CHECK-NEXT:    torch.operator "mylib.scan"(%arg0) {axis = 0 : si64} : (!torch.vtensor) -> () {
// CHECK-NEXT:      torch.operator_terminator %arg0 : !torch.vtensor
func.func @ops_that_torch_mlir_has_no_name_for(%x: !torch.vtensor) {
  %y = torch.aten.special_i0e %x : !torch.vtensor -> !torch.vtensor
  torch.operator "mylib.scan"(%x) {axis = 0 : si64} : (!torch.vtensor) -> () {
    torch.operator_terminator %x : !torch.vtensor
  }
  return
}

// -----

// CHECK-LABEL: torch.class_type @Net {
// CHECK-NEXT:    torch.attr private "depth" : !torch.int
// CHECK-NEXT:    torch.method "run", @run
// CHECK-NEXT:  }
// CHECK:         torch.prim.GetAttr %arg0["depth"] : !torch.nn.Module<"Net"> -> !torch.int
// CHECK-NEXT:    torch.prim.SetAttr %arg0["depth"] = %{{.*}} : !torch.nn.Module<"Net">, !torch.int
// CHECK-NEXT:    torch.prim.CallMethod %arg0["run"] () : !torch.nn.Module<"Net">, () -> !torch.int
// CHECK:       torch.nn_module {
// CHECK-NEXT:    torch.slot "depth", %int3 : !torch.int
// CHECK-NEXT:  } : !torch.nn.Module<"Net">
torch.class_type @Net {
  torch.attr private "depth" : !torch.int
  torch.method "run", @run
}
func.func private @run(%self: !torch.nn.Module<"Net">) -> !torch.int {
  %depth = torch.prim.GetAttr %self["depth"] : !torch.nn.Module<"Net"> -> !torch.int
  torch.prim.SetAttr %self["depth"] = %depth : !torch.nn.Module<"Net">, !torch.int
  %result = torch.prim.CallMethod %self["run"] () : !torch.nn.Module<"Net">, () -> !torch.int
  return %result : !torch.int
}
%three = torch.constant.int 3
%net = torch.nn_module { torch.slot "depth", %three : !torch.int } : !torch.nn.Module<"Net">

// CHECK-LABEL: torch.global_slot "private" @steps : !torch.int
// CHECK-NEXT:  torch.global_slot.module_initializer {
// CHECK:         torch.initialize.global_slots [
// CHECK-NEXT:      @steps(%int0 : !torch.int)
// CHECK-NEXT:    ]
torch.global_slot "private" @steps : !torch.int
torch.global_slot.module_initializer {
  %zero = torch.constant.int 0
  torch.initialize.global_slots [@steps(%zero : !torch.int)]
}
