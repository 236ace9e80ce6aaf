// RUN: smelt-opt %s --symbol-dce | filecheck %s

// CHECK:      module {
// CHECK-NEXT:   torch.global_slot "private" @read
// CHECK-NEXT:   func.func private @reached
// CHECK-NOT:    unreached
// CHECK:        func.func @main
torch.global_slot "private" @read : !torch.int
torch.global_slot "private" @unread : !torch.int
func.func private @reached() -> !torch.int {
  %n = torch.global_slot.get @read : !torch.int
  return %n : !torch.int
}
func.func private @unreached_and_recursive() {
  %n = torch.global_slot.get @unread : !torch.int
  call @unreached_and_recursive() : () -> ()
  return
}
func.func @main() -> !torch.int {
  %n = call @reached() : () -> !torch.int
  return %n : !torch.int
}

// CHECK:        func.func private @named_by_an_attribute
// CHECK-NEXT:   func.func @public_and_uncalled
func.func private @named_by_an_attribute()
func.func @public_and_uncalled() attributes {user.hooks = {before = [@named_by_an_attribute]}} {
  return
}
