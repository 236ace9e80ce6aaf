// RUN: smelt-opt %s --strip-debuginfo --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s --check-prefix=STRIPPED
// STRIPPED:     func.func @f(%arg0: !torch.int loc(unknown))
// STRIPPED-NOT: loc("

// RUN: smelt-opt %s --print-op-stats --print-op-stats=json -o /dev/null 2>&1 | filecheck %s --check-prefix=COUNTS
// COUNTS: Operations encountered:
// COUNTS: torch.aten.neg.int , 2
// COUNTS: "torch.aten.neg.int": 2

// RUN: smelt-opt %s --view-op-graph -o /dev/null 2>&1 | filecheck %s --check-prefix=GRAPH
// GRAPH: digraph G {
// GRAPH:   sym_name: \"f\"
// GRAPH:   [[X:v[0-9]+]] [label = "arg0\l!torch.int\l"];
// GRAPH:   [[Y:v[0-9]+]] [shape = box, label = "torch.aten.neg.int\l!torch.int\l"];
// GRAPH:   [[X]] -> [[Y]];

func.func @f(%x: !torch.int loc("a.py":1:1)) -> !torch.int {
  %y = torch.aten.neg.int %x : !torch.int -> !torch.int loc("a.py":2:1)
  %z = torch.aten.neg.int %y : !torch.int -> !torch.int
  return %z : !torch.int
}
