"""Writing a plug-in: the ways to load it, where its passes run, and how mistakes are reported."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass

import torchsmelt
from torchsmelt.passes.general.builder import erase, producer

EXAMPLES = Path(__file__).parents[2] / "examples"
T = "!torch.vtensor<[?,3],f32>"
RELU = f"""func.func @main(%x: {T}) -> {T} {{
  %y = torch.aten.relu %x : {T} -> {T}
  return %y : {T}
}}"""


def rewritten(rewrite):
    plugin, module = torchsmelt.Plugin(), torchsmelt.parse(RELU)
    plugin.rewrite("aten.relu")(rewrite)
    torchsmelt.PassManager("canonicalize", plugins=[plugin]).run(module)
    return torchsmelt.to_text(module)


@pytest.mark.parametrize("name", ["project/main.py", "project", "project.main"])
def test_a_plugin_may_span_files(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, *[str(tmp_path)] * (name == "project.main")])
    (folder := Path("project")).mkdir()
    (folder / "__init__.py").write_text("from .main import plugin")
    (folder / "bodies.py").write_text("def double(x): return x * 2")
    (folder / "main.py").write_text(
        "import torchsmelt\nfrom .bodies import double\n"
        "plugin = torchsmelt.Plugin()\nplugin.operator('acme.double')(double)"
    )
    try:
        assert list(torchsmelt.Plugin.load(name).operators) == ["acme.double"]
    finally:
        for module in ("project", "project.main", "project.bodies"):
            sys.modules.pop(module, None)


def test_an_error_while_loading_names_its_line(tmp_path):
    (path := tmp_path / "broken.py").write_text("import torchsmelt\ntorchsmelt.Plugn()")
    with pytest.raises(torchsmelt.CompileError, match=r"broken\.py:2:1: .*AttributeError"):
        torchsmelt.Plugin.load(path)


def test_emit_infers_result_types():
    def positions(op, rewriter):
        values, indices = rewriter.emit("aten.max.dim", op.operands[0], 1, True)
        joined = rewriter.emit("aten.cat", [values, values, values], 1)
        return [rewriter.emit("aten.mul.Tensor", joined, indices)]

    text = rewritten(positions)
    assert "-> !torch.vtensor<[?,1],f32>, !torch.vtensor<[?,1],si64>" in text
    assert "tensor_static_info_cast" not in text


def test_a_misspelt_name_in_a_match_is_refused_at_once():
    with pytest.raises(ValueError, match=r"did you mean .*aten\.relu"):
        torchsmelt.Plugin().rewrite("aten.rleu")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, out: producer(x, "aten.sigmod"), "did you mean .*aten.sigmoid"),
        (lambda x, out: out.emit("aten.sigmod", x), "did you mean .*aten.sigmoid"),
        (lambda x, out: out.emit("aten.clamp_min", x), "its schema is aten.clamp_min"),
        (lambda x, out: out.emit("aten.transpose.int", x, 0, 2), "dim 2 is out of range"),
        (lambda x, out: out.emit("aten.clamp_min", x, to=x.type), "`faulty` .*aten.clamp_min"),
        (lambda x, out: out.emit("aten.sum", x, None), "`faulty` .*aten.sum: .* cannot replace"),
    ],
)
def test_a_mistake_in_a_rewrite_is_named_with_its_file(make, message):
    def faulty(op, rewriter):
        return [make(op.operands[0], rewriter)]

    with pytest.raises(torchsmelt.InternalError, match=f"(?s){message}") as caught:
        rewritten(faulty)
    assert "test_plugins.py:" in str(caught.value)


@dataclass(frozen=True)
class DropReturn(ModulePass):
    name = "drop-return"

    def apply(self, ctx, module):
        erase(module.ops.first.body.block.last_op)


def test_the_pass_manager_verifies_its_result():
    with pytest.raises(torchsmelt.InternalError, match="drop-return left invalid IR"):
        torchsmelt.PassManager([DropReturn()]).run(torchsmelt.parse(RELU))


@dataclass(frozen=True)
class Survey(ModulePass):
    name = "survey"

    seen: list = field(default_factory=list)

    def apply(self, ctx, module):
        self.seen.append({op.dialect_name() for op in module.walk()} & {"torch", "kernel", "loop"})


def test_placed_passes_see_each_level_and_lower_a_dialect():
    plugin, survey = torchsmelt.Plugin.load(EXAMPLES / "downstream" / "smelt_acme"), Survey()
    for point in ("loop", "kernel", "torch"):
        plugin.place(point, survey)
    text = RELU.replace(f"torch.aten.relu %x : {T} ->", "acme.gate %x, %x :")
    module = torchsmelt.parse(text, plugins=[plugin])
    x = np.float32([[-1, 0, 2]])
    result = torchsmelt.compile(module, plugins=[plugin])(x)
    np.testing.assert_allclose(result, x * x / (1 + np.exp(-x)), rtol=1e-6)
    assert survey.seen == [{"torch"}, {"kernel"}, {"loop"}]
