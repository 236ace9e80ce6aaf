// RUN: smelt-opt %s --split-input-file --verify-diagnostics --torch-inline-global-slots | filecheck %s

// CHECK-NOT:   global_slot
// CHECK-LABEL: func.func @only_what_changes_is_state
// CHECK-SAME:    (%arg0: !torch.tensor<[2],f32> {smelt.name = "total", smelt.state = dense<0.000000e+00> : tensor<2xf32>},
// CHECK-SAME:     %arg1: !torch.tensor<[],si64> {smelt.name = "calls", smelt.state = dense<7> : tensor<si64>})
// CHECK:         torch.tensor.literal(dense<[1.000000e+00, 2.000000e+00]>
// CHECK:         torch.aten.Int.Tensor
// CHECK:         overwrites %arg1
torch.global_slot "private" @weight : !torch.tensor
torch.global_slot "private" @total : !torch.tensor
torch.global_slot "private" @calls : !torch.int
torch.global_slot.module_initializer {
  %weight = torch.tensor.literal(dense<[1.0, 2.0]> : tensor<2xf32>) : !torch.tensor
  %total = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !torch.tensor
  %calls = torch.constant.int 7
  torch.initialize.global_slots [
    @weight(%weight : !torch.tensor)
    @total(%total : !torch.tensor)
    @calls(%calls : !torch.int)
  ]
}
func.func @only_what_changes_is_state() {
  %one = torch.constant.int 1
  %weight = torch.global_slot.get @weight : !torch.tensor
  %total = torch.global_slot.get @total : !torch.tensor
  %same = torch.aten.add_.Tensor %total, %weight, %one : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
  torch.global_slot.set @total = %same : !torch.tensor
  %calls = torch.global_slot.get @calls : !torch.int
  %more = torch.aten.add.int %calls, %one : !torch.int, !torch.int -> !torch.int
  torch.global_slot.set @calls = %more : !torch.int
  return
}

// -----

torch.global_slot "private" @history : !torch.list<int>
torch.global_slot.module_initializer {
  // expected-error @+1 {{the slot @history holds a list or dict that the program changes}}
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.initialize.global_slots [
    @history(%empty : !torch.list<int>)
  ]
}
func.func @a_growing_list_cannot_be_state(%n: !torch.int) {
  %history = torch.global_slot.get @history : !torch.list<int>
  %same = torch.aten.append.t %history, %n : !torch.list<int>, !torch.int -> !torch.list<int>
  return
}

// -----

torch.global_slot "private" @kept : !torch.tensor
torch.global_slot.module_initializer {
  %zeros = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !torch.tensor
  torch.initialize.global_slots [
    @kept(%zeros : !torch.tensor)
  ]
}
func.func @a_stored_view_would_see_a_later_write(%x: !torch.tensor) {
  %view = torch.aten.t %x : !torch.tensor -> !torch.tensor
  // expected-error @+1 {{the slot @kept is both assigned and written to in place}}
  torch.global_slot.set @kept = %view : !torch.tensor
  %same = torch.aten.neg_ %x : !torch.tensor -> !torch.tensor
  return
}

// -----

// CHECK-LABEL: func.func @a_number_that_is_only_read_is_a_constant()
// CHECK-NEXT:    torch.constant.int 12
// CHECK-NEXT:    return %int12
torch.global_slot "private" @heads : !torch.int
torch.global_slot.module_initializer {
  %twelve = torch.constant.int 12
  torch.initialize.global_slots [
    @heads(%twelve : !torch.int)
  ]
}
func.func @a_number_that_is_only_read_is_a_constant() -> !torch.int {
  %heads = torch.global_slot.get @heads : !torch.int
  return %heads : !torch.int
}

// -----

torch.global_slot "private" @unset : !torch.int
func.func @no_initializer() -> !torch.int {
  // expected-error @below {{the slot @unset has no first value}}
  %n = torch.global_slot.get @unset : !torch.int
  return %n : !torch.int
}

// -----

torch.global_slot "private" @shared : !torch.int
func.func private @calls_are_not_inlined_yet() -> !torch.int {
  // expected-error @below {{a slot may be used only by a function that nothing calls}}
  %n = torch.global_slot.get @shared : !torch.int
  return %n : !torch.int
}

// -----

torch.global_slot "private" @mode : !torch.str
torch.global_slot.module_initializer {
  %train = torch.constant.str "train"
  torch.initialize.global_slots [
    @mode(%train : !torch.str)
  ]
}
func.func @a_string_cannot_be_state(%mode: !torch.str) {
  // expected-error @below {{the slot @mode is assigned, so it must start as a tensor or number}}
  torch.global_slot.set @mode = %mode : !torch.str
  return
}

// -----

torch.global_slot "private" @count : !torch.int
torch.global_slot.module_initializer {
  %zero = torch.constant.int 0
  torch.initialize.global_slots [
    @count(%zero : !torch.int)
  ]
}
func.func @read_at_another_type() {
  // expected-error @below {{the slot @count holds a !torch.int, not a !torch.str}}
  %text = torch.global_slot.get @count : !torch.str
  return
}

// -----

// CHECK-LABEL: func.func @reads_what_another_assigns
// CHECK-SAME:    {smelt.name = "step", smelt.shared, smelt.state = dense<0> : tensor<si64>}
// CHECK-LABEL: func.func @assigns
// CHECK-SAME:    {smelt.name = "step", smelt.shared, smelt.state = dense<0> : tensor<si64>}
torch.global_slot "private" @step : !torch.int
torch.global_slot.module_initializer {
  %zero = torch.constant.int 0
  torch.initialize.global_slots [
    @step(%zero : !torch.int)
  ]
}
func.func @reads_what_another_assigns() -> !torch.int {
  %step = torch.global_slot.get @step : !torch.int
  return %step : !torch.int
}
func.func @assigns(%step: !torch.int) {
  torch.global_slot.set @step = %step : !torch.int
  return
}
