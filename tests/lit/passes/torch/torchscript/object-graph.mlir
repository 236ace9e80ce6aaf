// RUN: smelt-opt %s --split-input-file --verify-diagnostics --torch-globalize-object-graph | filecheck %s

!layer = !torch.nn.Module<"Layer">
!net = !torch.nn.Module<"Net">

// CHECK:      torch.initialize.global_slots [
// CHECK-NEXT:   @encoder.gain(%float2
// CHECK-NEXT:   @decoder.gain(%float3
// CHECK:      torch.global_slot "private" @encoder.gain : !torch.float
// CHECK:      func.func @run(%arg0: !torch.float) -> !torch.float {
// CHECK-NEXT:   %[[CODE:.*]] = call @encoder.apply(%arg0)
// CHECK-NEXT:   call @decoder.apply(%[[CODE]])
// CHECK:      func.func private @encoder.apply(%arg0: !torch.float)
// CHECK-NEXT:   torch.global_slot.get @encoder.gain
// CHECK:      func.func private @decoder.apply(%arg0: !torch.float)
// CHECK-NEXT:   torch.global_slot.get @decoder.gain
torch.class_type @Layer {
  torch.attr private "gain" : !torch.float
  torch.method private "apply", @Layer.apply
}
torch.class_type @Net {
  torch.attr private "encoder" : !layer
  torch.attr private "decoder" : !layer
  torch.method "run", @Net.run
}
func.func private @Layer.apply(%self: !layer, %f: !torch.float) -> !torch.float {
  %gain = torch.prim.GetAttr %self["gain"] : !layer -> !torch.float
  %product = torch.aten.mul.float %f, %gain : !torch.float, !torch.float -> !torch.float
  return %product : !torch.float
}
func.func private @Net.run(%self: !net, %f: !torch.float) -> !torch.float {
  %encoder = torch.prim.GetAttr %self["encoder"] : !net -> !layer
  %decoder = torch.prim.GetAttr %self["decoder"] : !net -> !layer
  %code = torch.prim.CallMethod %encoder["apply"] (%f) : !layer, (!torch.float) -> !torch.float
  %result = call @Layer.apply(%decoder, %code) : (!layer, !torch.float) -> !torch.float
  return %result : !torch.float
}
%two = torch.constant.float 2.0
%three = torch.constant.float 3.0
%first = torch.nn_module { torch.slot "gain", %two : !torch.float } : !layer
%second = torch.nn_module { torch.slot "gain", %three : !torch.float } : !layer
%root = torch.nn_module {
  torch.slot "encoder", %first : !layer
  torch.slot "decoder", %second : !layer
} : !net

// -----

torch.class_type @Leaky {
  torch.method "forward", @Leaky.forward
}
func.func private @Leaky.forward(%self: !torch.nn.Module<"Leaky">) -> !torch.nn.Module<"Leaky"> {
  // expected-error @+1 {{a module can only be called, passed to a call, or have its attributes used}}
  return %self : !torch.nn.Module<"Leaky">
}
%root = torch.nn_module {} : !torch.nn.Module<"Leaky">

// -----

// CHECK:      torch.global_slot @count : !torch.int
// CHECK-NEXT: func.func @reset(%arg0: !torch.int)
// CHECK-NEXT:   torch.global_slot.set @count = %arg0
torch.class_type @Counter {
  torch.attr "count" : !torch.int
  torch.method "reset", @Counter.reset
}
func.func private @Counter.reset(%self: !torch.nn.Module<"Counter">, %n: !torch.int) {
  torch.prim.SetAttr %self["count"] = %n : !torch.nn.Module<"Counter">, !torch.int
  return
}
%zero = torch.constant.int 0
%root = torch.nn_module { torch.slot "count", %zero : !torch.int } : !torch.nn.Module<"Counter">

// -----

// CHECK:      module {
// CHECK-NEXT:   func.func @without_objects_nothing_changes
func.func @without_objects_nothing_changes() {
  return
}

// -----

torch.class_type @Empty {}
%first = torch.nn_module {} : !torch.nn.Module<"Empty">
// expected-error @below {{expected one root module, but there are 2}}
%second = torch.nn_module {} : !torch.nn.Module<"Empty">

// -----

torch.class_type @Bare {
  torch.method "forward", @Bare.forward
}
func.func private @Bare.forward(%self: !torch.nn.Module<"Bare">) -> !torch.int {
  // expected-error @below {{the module has no attribute "width"}}
  %width = torch.prim.GetAttr %self["width"] : !torch.nn.Module<"Bare"> -> !torch.int
  return %width : !torch.int
}
%root = torch.nn_module {} : !torch.nn.Module<"Bare">
