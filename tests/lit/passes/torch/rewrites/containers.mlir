// RUN: smelt-opt %s --canonicalize | filecheck %s --check-prefixes=CHECK,PLAIN
// RUN: smelt-opt %s --canonicalize=fold-mutations=true | filecheck %s --check-prefixes=CHECK,MUTATIONS

!floats = !torch.list<float>

// CHECK-LABEL: func.func @reads_a_reversed_concatenation
// CHECK-NEXT:    return %arg1
func.func @reads_a_reversed_concatenation(%a: !torch.float, %b: !torch.float) -> !torch.float {
  %none = torch.constant.none
  %first = torch.constant.int 0
  %backwards = torch.constant.int -1
  %as = torch.prim.ListConstruct %a, %a : (!torch.float, !torch.float) -> !floats
  %bs = torch.prim.ListConstruct %b : (!torch.float) -> !floats
  %all = torch.aten.add.t %as, %bs : !floats, !floats -> !floats
  %reversed = torch.aten.slice.t %all, %none, %none, %backwards : !floats, !torch.none, !torch.none, !torch.int -> !floats
  %picked = torch.aten.__getitem__.t %reversed, %first : !floats, !torch.int -> !torch.float
  return %picked : !torch.float
}

// CHECK-LABEL: func.func @each_read_sees_the_appends_before_it
// PLAIN:          torch.aten.append.t
// MUTATIONS-NEXT: return %arg0, %arg1
func.func @each_read_sees_the_appends_before_it(%a: !torch.float, %b: !torch.float) -> (!torch.float, !torch.float) {
  %last = torch.constant.int -1
  %list = torch.prim.ListConstruct %a : (!torch.float) -> !floats
  %before = torch.aten.__getitem__.t %list, %last : !floats, !torch.int -> !torch.float
  %same = torch.aten.append.t %list, %b : !floats, !torch.float -> !floats
  %after = torch.aten.__getitem__.t %list, %last : !floats, !torch.int -> !torch.float
  return %before, %after : !torch.float, !torch.float
}

// CHECK-LABEL: func.func @an_append_in_a_branch_stays
// CHECK:         torch.aten.append.t
// CHECK:         torch.aten.len.t
func.func @an_append_in_a_branch_stays(%a: !torch.float, %flag: !torch.bool) -> !torch.int {
  %list = torch.prim.ListConstruct : () -> !floats
  torch.prim.If %flag -> () {
    %same = torch.aten.append.t %list, %a : !floats, !torch.float -> !floats
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  %length = torch.aten.len.t %list : !floats -> !torch.int
  return %length : !torch.int
}

// CHECK-LABEL: func.func @a_list_with_another_name_may_change
// CHECK:         torch.aten.append.t
// CHECK:         torch.aten.len.t
func.func @a_list_with_another_name_may_change(%a: !torch.float, %index: !torch.int) -> !torch.int {
  %list = torch.prim.ListConstruct : () -> !floats
  %lists = torch.prim.ListConstruct %list : (!floats) -> !torch.list<list<float>>
  %other = torch.aten.__getitem__.t %lists, %index : !torch.list<list<float>>, !torch.int -> !floats
  %same = torch.aten.append.t %other, %a : !floats, !torch.float -> !floats
  %length = torch.aten.len.t %list : !floats -> !torch.int
  return %length : !torch.int
}

// CHECK-LABEL: func.func @a_dict_gives_its_latest_entry
// PLAIN:          torch.aten._set_item.str
// MUTATIONS-NEXT: return %arg1
func.func @a_dict_gives_its_latest_entry(%a: !torch.float, %b: !torch.float) -> !torch.float {
  %key = torch.constant.str "rate"
  %dict = torch.prim.DictConstruct keys(%key : !torch.str) values(%a : !torch.float) -> !torch.dict<str, float>
  torch.aten._set_item.str %dict, %key, %b : !torch.dict<str, float>, !torch.str, !torch.float
  %value = torch.aten.__getitem__.Dict_str %dict, %key : !torch.dict<str, float>, !torch.str -> !torch.float
  return %value : !torch.float
}

// CHECK-LABEL: func.func @a_shape_is_read_before_a_reshape_under_another_name
// CHECK:         %[[SHAPE:.*]] = torch.aten.size %arg0
// CHECK:         torch.aten.unsqueeze_
// CHECK-NEXT:    torch.aten.len.t %[[SHAPE]]
func.func @a_shape_is_read_before_a_reshape_under_another_name(%x: !torch.tensor, %dim: !torch.int) -> !torch.int {
  %same = torch.aten.contiguous %x, %dim : !torch.tensor, !torch.int -> !torch.tensor
  %shape = torch.aten.size %x : !torch.tensor -> !torch.list<int>
  %taller = torch.aten.unsqueeze_ %same, %dim : !torch.tensor, !torch.int -> !torch.tensor
  %rank = torch.aten.len.t %shape : !torch.list<int> -> !torch.int
  return %rank : !torch.int
}

// CHECK-LABEL: func.func @an_index_past_the_end_is_left_to_raise
// CHECK:         torch.aten.__getitem__.t
func.func @an_index_past_the_end_is_left_to_raise(%n: !torch.int) -> !torch.int {
  %one = torch.constant.int 1
  %list = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %second = torch.aten.__getitem__.t %list, %one : !torch.list<int>, !torch.int -> !torch.int
  return %second : !torch.int
}
