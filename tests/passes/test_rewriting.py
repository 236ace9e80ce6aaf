"""The rewrite driver and the inliner, on rewrites and programs that would never finish."""

import pytest

from torchsmelt import CompileError, PassManager, Plugin, parse, to_text
from torchsmelt.dialects.core.limits import MAX_NESTING

NEGATION = """
func.func @main(%x: !torch.vtensor) -> !torch.vtensor {
  %y = torch.aten.neg %x : !torch.vtensor -> !torch.vtensor
  return %y : !torch.vtensor
}
"""


def run(pipeline, text, *plugins):
    module = parse(text, filename="program.mlir")
    PassManager(pipeline, plugins=plugins).run(module)
    return to_text(module)


def test_a_cycle_names_the_rewrites_in_it():
    plugin = Plugin()

    @plugin.rewrite("aten.neg")
    def as_product(op, rewriter):
        return [rewriter.emit("aten.mul.Scalar", op.operands[0], -1, to=op.results[0].type)]

    assert "torch.aten.mul.Scalar %arg0, %int-1" in run("canonicalize", NEGATION, plugin)

    @plugin.rewrite("aten.mul.Scalar")
    def as_negation(op, rewriter):
        return [rewriter.emit("aten.neg", op.operands[0], to=op.results[0].type)]

    expected = r"program\.mlir:3:8: .*aten\.neg: .*cycle.* by `as_negation`, `as_product`\n"
    with pytest.raises(CompileError, match=expected):
        run("canonicalize", NEGATION, plugin)


def test_a_rewrite_must_replace_each_result():
    plugin = Plugin()
    plugin.rewrite("aten.neg")(lambda op, rewriter: op.operands[0])
    with pytest.raises(CompileError, match="must give a list of 1 values"):
        run("canonicalize", NEGATION, plugin)


def test_a_replacement_that_does_not_fit_is_no_match():
    plugin = Plugin()
    plugin.rewrite("aten.neg")(lambda op, rewriter: [3])
    assert run("canonicalize", NEGATION, plugin) == to_text(parse(NEGATION))


def call_chain(length, body):
    """Functions that each have `body`, in which `NEXT` calls the one that follows."""
    functions = [
        f"func.func {'private' * bool(n)} @f{n}(%flag: !torch.bool) {{\n"
        + body.replace("NEXT", f"func.call @f{n + 1}(%flag) : (!torch.bool) -> ()\n")
        + "return }"
        for n in range(length)
    ]
    last = f"func.func private @f{length}(%flag: !torch.bool) {{ return }}"
    return "\n".join([*functions, last])


def test_a_long_chain_of_calls_is_inlined():
    assert "call" not in run("inline", call_chain(1500, "NEXT"))


def test_inlining_refuses_exponential_growth():
    with pytest.raises(CompileError, match="inlining would add more than"):
        run("inline", call_chain(100, "NEXT NEXT"))


def test_inlining_refuses_deep_nesting():
    body = "torch.prim.If %flag -> () { NEXT torch.prim.If.yield } else { torch.prim.If.yield }\n"
    with pytest.raises(CompileError, match="inlining would nest regions"):
        run("inline", call_chain(MAX_NESTING + 1, body))
