import enum
from dataclasses import dataclass
from typing import Literal

import pytest
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import PassFailedException

import torchsmelt
from torchsmelt import CompileError, Hooks, InternalError, PassManager, PipelineError, Plugin
from torchsmelt.passes.manager.plugin import plugin_of

PROGRAM = """
func.func @f() -> !torch.int {
  %unused = torch.constant.int 7
  %one = torch.constant.int 1
  %two = torch.aten.add.int %one, %one : !torch.int, !torch.int -> !torch.int
  return %two : !torch.int
}
"""
plugin = Plugin()


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@plugin.add_pass
@dataclass(frozen=True)
class Options(ModulePass):
    name = "options"

    count: int = 0
    scale: float | None = None
    is_on: bool = False
    label: str = ""
    names: tuple[str, ...] = ()
    mode: Literal["fast", "slow"] = "fast"
    colour: Colour = Colour.RED

    def apply(self, ctx, op):
        pass


@dataclass(frozen=True)
class Call(ModulePass):
    name = "call"
    function: object

    def apply(self, ctx, op):
        self.function(ctx, op)


class Log(Hooks):
    def __init__(self):
        self.events = []

    def before_pass(self, module_pass, module):
        self.events.append(f"before {module_pass.name}")

    def after_pass(self, module_pass, module, record):
        self.events.append(f"after {module_pass.name}")

    def after_failure(self, module_pass, module, error):
        self.events.append(f"failed {module_pass.name}")

    def after_round(self, fixpoint_name, module, round_):
        self.events.append(f"round {round_.number}")


def passes_of(text):
    return list(PassManager.parse(text, plugins=[plugin]).passes)


def raising(error):
    def function(ctx, op):
        raise error

    return Call(function)


@pytest.mark.parametrize(
    "text",
    [
        "cse,canonicalize",
        "builtin.module(cse, canonicalize)",
        "builtin.module(cse,any(canonicalize{}))",
        "\n builtin.module (\n  any(cse, canonicalize),\n)",
    ],
)
def test_spellings_of_one_pipeline(text):
    assert [module_pass.name for module_pass in passes_of(text)] == ["cse", "canonicalize"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("count=-3  scale=1e-3", Options(count=-3, scale=1e-3)),
        ("is-on", Options(is_on=True)),
        ("is-on=false scale=", Options()),
        (
            "names=aten.t,aten.add.Tensor count=1",
            Options(names=("aten.t", "aten.add.Tensor"), count=1),
        ),
        ("names=a, b", Options(names=("a", "b"))),
        ("names={a,b}", Options(names=("a", "b"))),
        ('names="a b","c,d"', Options(names=("a b", "c,d"))),
        ("label='a (b, c'", Options(label="a (b, c")),
        ("mode=slow colour=blue", Options(mode="slow", colour=Colour.BLUE)),
    ],
)
def test_options_are_read_by_type_and_print_back(options, expected):
    assert passes_of(f"options{{{options}}}") == [expected]
    assert passes_of(str(PassManager([expected]))) == [expected]


@pytest.mark.parametrize("pipeline", ["{0}", "{{{0}}}", '"{0}"', "builtin.module({0})"])
def test_an_option_may_be_a_pipeline(pipeline):
    inner = pipeline.format("options{count=1 is-on},options")
    expected = torchsmelt.Fixpoint((Options(count=1, is_on=True), Options()), max_iterations=2)
    assert passes_of(f"fixpoint{{pipeline={inner} max-iterations=2}}") == [expected]
    assert passes_of(str(PassManager([expected]))) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("canonicalise", "no pass named 'canonicalise'; did you mean 'canonicalize'"),
        ("builtin.module(cse", r"missing '\)'"),
        ("cse}", "unexpected '}'"),
        ("cse canonicalize", "expected 'pass'"),
        ("gpu.module(cse)", "not 'gpu.module'"),
        ("options{cuont=1}", "options: no option 'cuont'; its options are count, scale"),
        ("options{count=many}", "count: expected a value of type int, got 'many'"),
        ("options{is-on=maybe}", "is-on: expected one of true"),
        ("options{mode=quick}", "expected one of fast, slow"),
        ("fixpoint", "'pipeline' is required"),
        ("fixpoint{pipeline=cse max-iterations=0}", "at least 1"),
        ("any(" * 5000 + ")" * 5000, "nests more than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_pipeline_is_a_typed_error(text, message):
    with pytest.raises(PipelineError, match=message):
        passes_of(text)


def test_a_nested_module_pipeline_leaves_the_outer_module_alone():
    module = torchsmelt.parse(f"module {{ {PROGRAM} module {{ {PROGRAM} }} }}")
    PassManager("builtin.module(builtin.module(canonicalize))").run(module)
    outer, inner = torchsmelt.to_text(module).split("  module {")
    assert "add.int" in outer
    assert "add.int" not in inner


@pytest.mark.parametrize("pipeline", ["dce", [DeadCodeElimination()]])
def test_stock_xdsl_passes_run(pipeline):
    module = torchsmelt.parse(PROGRAM)
    PassManager(pipeline).run(module)
    assert "int 7" not in torchsmelt.to_text(module)


def test_hooks_and_statistics_see_inside_a_fixpoint(capfd):
    log = Log()
    manager = PassManager("fixpoint{pipeline=canonicalize},cse", hooks=[log], track_changes=True)
    statistics = manager.run(torchsmelt.parse(PROGRAM))
    a_round = ["before canonicalize", "after canonicalize"]
    assert log.events == [*a_round, "round 1", *a_round, "round 2", "before cse", "after cse"]
    assert [(record.name, record.changed) for record in statistics.walk()][1:] == [
        ("fixpoint", True),
        ("canonicalize", True),
        ("canonicalize", False),
        ("cse", False),
    ]
    assert statistics.seconds >= sum(child.seconds for child in statistics.children) > 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (CompileError(), CompileError),
        (PassFailedException("no"), CompileError),
        (KeyError("bug"), InternalError),
    ],
)
def test_a_failing_pass_raises_a_typed_error_and_stops_the_run(error, raised, capfd):
    log = Log()
    with pytest.raises(raised) as caught:
        PassManager([raising(error), "cse"], hooks=[log]).run(torchsmelt.parse(PROGRAM))
    assert error in (caught.value, caught.value.__cause__)
    assert log.events == ["before call", "failed call"]
    assert capfd.readouterr() == ("", "")


def test_verify_each_blames_the_pass_that_breaks_the_module():
    def drop_return(ctx, module):
        block = module.body.block.first_op.body.block
        block.erase_op(block.last_op)

    with pytest.raises(InternalError, match="call left invalid IR"):
        PassManager([Call(drop_return)], verify_each=True).run(torchsmelt.parse(PROGRAM))


def test_a_plugin_reaches_only_its_own_manager():
    seen = []
    look = Call(lambda ctx, op: seen.append(list(plugin_of(ctx.clone()).passes)))
    PassManager([look], plugins=[plugin]).run(torchsmelt.parse(PROGRAM))
    PassManager([look]).run(torchsmelt.parse(PROGRAM))
    assert seen == [["options"], []]
    with pytest.raises(PipelineError):
        PassManager("options")
