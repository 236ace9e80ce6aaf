// RUN: smelt-opt %s --canonicalize=disable-patterns=evaluate_op | filecheck %s --check-prefix=NONE
// RUN: smelt-opt %s --canonicalize=enable-patterns=simplify_cast | filecheck %s --check-prefix=NONE
// RUN: smelt-opt %s --canonicalize=filter-dialects=arith | filecheck %s --check-prefix=NONE
// NONE:      torch.aten.add.int
// NONE-NEXT: torch.aten.mul.int

// RUN: smelt-opt %s --canonicalize=max-num-rewrites=1 | filecheck %s --check-prefix=ONE
// ONE-NOT: torch.aten.add.int
// ONE:     torch.aten.mul.int %int4, %int4

// RUN: smelt-opt %s '--canonicalize=cse-between-iterations top-down=false' | filecheck %s --check-prefix=MERGED
// MERGED: return %int16, %[[Y:.*]], %[[Y]] :

func.func @f(%x: !torch.int) -> (!torch.int, !torch.int, !torch.int) {
  %two = torch.constant.int 2
  %four = torch.aten.add.int %two, %two : !torch.int, !torch.int -> !torch.int
  %square = torch.aten.mul.int %four, %four : !torch.int, !torch.int -> !torch.int
  %y = torch.aten.neg.int %x : !torch.int -> !torch.int
  %z = torch.aten.neg.int %x : !torch.int -> !torch.int
  return %square, %y, %z : !torch.int, !torch.int, !torch.int
}
