import re
from pathlib import Path

import pytest

from torchsmelt.dialects.core import limits
from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse, to_text
from torchsmelt.dialects.text.parsing import modules


def nested_branches(depth):
    opening = "torch.prim.If %c -> () {\n"
    closing = "torch.prim.If.yield\n} else { torch.prim.If.yield }\n"
    return f"func.func @f(%c: !torch.bool) {{\n{opening * depth}{closing * depth}return\n}}"


def with_attribute(text):
    return f"module attributes {{a.b = {text}}} {{}}"


def aliases(first, later, count):
    chain = [f"#a{i + 1} = {later.replace('#', f'#a{i}')}" for i in range(count)]
    return "\n".join([f"#a0 = {first}", *chain])


DEEP = 10_000
PAST_A_LIMIT = {
    "regions": (nested_branches(DEEP), "nested more than"),
    "types": (with_attribute(f"!torch.{'list<' * DEEP}int{'>' * DEEP}"), "nested more than"),
    "arrays": (with_attribute("[" * DEEP), "nested more than"),
    "function types": (with_attribute("(" * DEEP), "nested more than"),
    "locations": ("module {} loc(" + '"a"(' * DEEP, "nested more than"),
    "a chain of aliases": (aliases("1", "[#]", DEEP), "nested more than"),
    "a chain of locations": (aliases("loc(unknown)", 'loc("a"(#))', DEEP), "nested more than"),
    "a cycle of locations": ("module {} loc(#a)\n#a = loc(#b)\n#b = loc(#a)", "nested more than"),
    "aliases that multiply": (aliases("1", "[#, #, #, #]", 20), "expand to over"),
    "an alias used too often": (
        f'#a = "{"x" * DEEP}"\n' + with_attribute(f"[{'#a, ' * DEEP}1]"),
        "expand to over",
    ),
    "blocks": ("func.func @f() {" + "".join(f"^b{i}: return\n" for i in range(DEEP)), "blocks"),
    "escaped quotes": ('"' + '\\"' * 100_000 + "\n{-# #-}", "does not end"),
    "elements": (with_attribute(f"dense<{'[' * DEEP}1{']' * DEEP}> : tensor<1xf32>"), "shape"),
    "brackets in a size": (with_attribute("affine_map<()[a] -> " + "(" * DEEP), "terms"),
    "terms of a size": (with_attribute(f"affine_map<()[a] -> (a{' * a' * DEEP})>"), "terms"),
    "rank": (with_attribute(f"!torch.vtensor<[{'1,' * limits.MAX_RANK}1],f32>"), "dimensions"),
    "size": (with_attribute(f"!torch.vtensor<[{2**63}],f32>"), "a size between"),
    "integer": (f"%0 = torch.constant.int {2**63}", "64-bit integer"),
    "digits": (f"%0 = torch.constant.int {'9' * DEEP}", "too long"),
    "integer width": (with_attribute("1 : i999999999999"), "too wide"),
    "results": ("%0:999999999999 = torch.constant.none", "has 1 results"),
    "an unending string": (with_attribute('"' + "a" * 100_000), "does not end"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_text_past_a_limit_is_refused_briefly(name):
    text, complaint = PAST_A_LIMIT[name]
    with pytest.raises(CompileError, match=complaint) as refusal:
        parse(text)
    assert refusal.value.diagnostics[0].position
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("generic", [False, True])
def test_deep_nesting_within_the_limit_reads_back(generic):
    text = to_text(parse(nested_branches(limits.MAX_NESTING - 8)), generic=generic)
    assert to_text(parse(text), generic=generic) == text


def test_too_many_ops(monkeypatch):
    monkeypatch.setattr(modules, "MAX_OPS", 3)
    with pytest.raises(CompileError, match=r"4:1: error: a module may have 3 ops at most"):
        parse("torch.constant.none\n" * 4)


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(MAX_\w+)` \| (\S+) \|", page, re.M)
    stated = {name: eval(value.replace(",", "").replace("^", "**")) for name, value in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
