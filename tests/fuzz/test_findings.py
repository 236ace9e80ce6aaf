"""Inputs on which the fuzzer once found a traceback, a hang or invalid IR."""

import pytest
from fuzzer import WHOLE_PIPELINE, Case, outcome, time_cap


def kernel(size, extent):
    return f"""func.func @f() -> !memory.buffer<[{size}], si64> {{
      %y = kernel.compute() <out0: si64[{size}] for i < {extent} {{ out0[i] = [i] }}>
      return %y : !memory.buffer<[{size}], si64>
    }}"""


LEAST_OF_NOTHING = """func.func @f() -> !torch.int {
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  %least = torch.prim.min.self_int %empty : !torch.list<int> -> !torch.int
  return %least : !torch.int
}"""
BOUND_OF_ANOTHER_RANK = """
func.func @f(%x: !torch.tensor<[9],unk> {torch.type_bound = !torch.vtensor<[4,6],f32>}) {
  return
}"""
VIEW_OF_ANOTHER_SHAPE = """func.func @f(%x: !memory.buffer<[4], f32>) {
  %v = "memory.view"(%x) <{shape = #memory.sizes<[1]>}>
      : (!memory.buffer<[4], f32>) -> !memory.buffer<[2], f32>
  return
}"""
FOLDED_BY_XDSL = """func.func @f() -> i32 {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32
  return %two : i32
}"""


@pytest.mark.parametrize(
    ("text", "passes", "expected"),
    [
        (LEAST_OF_NOTHING, WHOLE_PIPELINE, "refused by a pass"),
        (BOUND_OF_ANOTHER_RANK, ("torch-set-argument-sizes{sizes=0:1=8}",), "refused by a pass"),
        (VIEW_OF_ANOTHER_SHAPE, (), "refused by the parser"),
        (FOLDED_BY_XDSL, ("canonicalize",), "accepted"),
        (kernel(size=1, extent=64), ("kernel-evaluate-weights",), "refused by the parser"),
        (kernel(size=10**9, extent=1), ("kernel-evaluate-weights",), "accepted"),
    ],
    ids=range(6),
)
def test_a_former_finding(text, passes, expected):
    with time_cap():
        assert outcome(Case(text, passes)) == expected
