// RUN: smelt-opt %s --torch-simplify-shape-calculations --split-input-file --verify-diagnostics | filecheck %s
// RUN: smelt-opt %s --torch-simplify-dtype-calculations --torch-drop-abstract-interp-calculations \
// RUN:   --split-input-file --verify-diagnostics | filecheck %s --check-prefix=DROPPED

// CHECK-LABEL: func.func @a_list_that_is_appended_to
// CHECK:         } : !torch.vtensor<[3,?],unk>
// DROPPED-LABEL: func.func @a_list_that_is_appended_to
// DROPPED-NOT:     calculate
// DROPPED:         to !torch.vtensor<[3,?],unk>
func.func @a_list_that_is_appended_to(%x: !torch.vtensor, %n: !torch.int) -> !torch.vtensor {
  %three = torch.constant.int 3
  %y = torch.shape.calculate {
    %made = torch.operator "acme.f"(%x) : (!torch.vtensor) -> !torch.vtensor
    torch.shape.calculate.yield %made : !torch.vtensor
  } shapes {
    %sizes = torch.prim.ListConstruct %three : (!torch.int) -> !torch.list<int>
    %same = torch.aten.append.t %sizes, %n : !torch.list<int>, !torch.int -> !torch.list<int>
    torch.shape.calculate.yield.shapes %sizes : !torch.list<int>
  } : !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @a_dtype
// CHECK:         } : !torch.vtensor<*,f32>
func.func @a_dtype(%x: !torch.vtensor) -> !torch.vtensor {
  %y = torch.dtype.calculate {
    torch.dtype.calculate.yield %x : !torch.vtensor
  } dtypes {
    %float = torch.constant.int 6
    torch.dtype.calculate.yield.dtypes %float : !torch.int
  } : !torch.vtensor
  return %y : !torch.vtensor
}

// CHECK-LABEL: func.func @an_answer_that_is_not_known
// CHECK:         } : !torch.vtensor{{$}}
// DROPPED-LABEL: func.func @an_answer_that_is_not_known
// DROPPED-NEXT:    torch.aten.tanh {{.*}} -> !torch.vtensor<[2],f32>
func.func @an_answer_that_is_not_known(%x: !torch.vtensor<[2],f32>, %sizes: !torch.list<int>) -> !torch.vtensor {
  %y = torch.shape.calculate {
    %made = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor
    torch.shape.calculate.yield %made : !torch.vtensor
  } shapes {
    torch.shape.calculate.yield.shapes %sizes : !torch.list<int>
  } : !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @a_contradiction(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  // expected-error @below {{declared a !torch.vtensor<[2],f32>, but calculated a !torch.vtensor<[],f32>}}
  %y = torch.shape.calculate {
    torch.shape.calculate.yield %x : !torch.vtensor<[2],f32>
  } shapes {
    %sizes = torch.prim.ListConstruct : () -> !torch.list<int>
    torch.shape.calculate.yield.shapes %sizes : !torch.list<int>
  } : !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
