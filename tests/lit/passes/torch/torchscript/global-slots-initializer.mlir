// RUN: smelt-opt %s --torch-erase-module-initializer --split-input-file | filecheck %s

// CHECK:      module {
// CHECK-NEXT: }
torch.global_slot.module_initializer {
  torch.initialize.global_slots []
}

// -----

// CHECK: torch.initialize.global_slots
torch.global_slot @count : !torch.int
torch.global_slot.module_initializer {
  %zero = torch.constant.int 0
  torch.initialize.global_slots [@count(%zero : !torch.int)]
}
