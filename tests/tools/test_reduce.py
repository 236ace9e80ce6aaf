import shlex
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import torchsmelt
from torchsmelt.dialects.torch import op_name
from torchsmelt.tools.progress import Progress
from torchsmelt.tools.reduce import main
from torchsmelt.tools.reduce.search import Reduction

T = "!torch.vtensor<[4,8],f32>"
W = "!torch.vtensor<[8,8],f32>"


def layers(count, special):
    """A chain of products and activations. `special` has other activations by position."""
    random, lines = np.random.default_rng(0), []
    for n in range(count):
        data = random.standard_normal((8, 8), np.float32).tobytes().hex()
        lines += [
            f'%w{n} = torch.vtensor.literal(dense<"0x{data}"> : tensor<8x8xf32>) : {W}',
            f"%p{n} = torch.aten.mm %x{n}, %w{n} : {T}, {W} -> {T}",
            f"%x{n + 1} = torch.aten.{special.get(n, 'tanh')} %p{n} : {T} -> {T}",
        ]
    body = "\n".join(lines)
    return f"func.func @main(%x0: {T}) -> {T} {{\n{body}\nreturn %x{count} : {T}\n}}"


def names(module):
    return [op_name(op) for op in module.walk() if op.name.startswith("torch.")]


def reduced(text, fails):
    tested = []

    def counting(module):
        tested.append(torchsmelt.parse(torchsmelt.to_text(module)))
        return fails(tested[-1])

    reduction = Reduction(torchsmelt.parse(text), counting, Progress(""))
    reduction.run()
    return reduction.module, len(tested)


def test_one_bad_op_is_found_in_few_tests():
    module, tests = reduced(layers(128, {77: "erf"}), lambda m: "aten.erf" in names(m))
    assert names(module) == ["aten.erf"]
    assert tests <= 13


def test_two_distant_ops_are_both_kept():
    text = layers(20, {3: "erf", 15: "sin"})
    module, _ = reduced(text, lambda m: {"aten.erf", "aten.sin"} <= set(names(m)))
    assert names(module) == ["aten.erf", "aten.sin"]


def test_a_weight_whose_values_matter_is_kept():
    def has_varied_weight(module):
        literals = (op.properties["value"] for op in module.walk() if "literal" in op.name)
        return any(not literal.is_splat for literal in literals)

    module, _ = reduced(layers(6, {}), has_varied_weight)
    assert names(module) == ["vtensor.literal", "aten.mm"]


def test_ops_inside_a_branch_of_a_callee_are_dropped():
    text = f"""
    func.func private @choose(%c: !torch.bool, %x: {T}) -> {T} {{
      %y = torch.prim.If %c -> ({T}) {{
        %a = torch.aten.sin %x : {T} -> {T}
        %b = torch.aten.erf %a : {T} -> {T}
        torch.prim.If.yield %b : {T}
      }} else {{
        %a = torch.aten.cos %x : {T} -> {T}
        torch.prim.If.yield %a : {T}
      }}
      return %y : {T}
    }}
    func.func @other() {{ return }}
    func.func @main(%c: !torch.bool, %x: {T}) -> ({T}, {T}) {{
      %y = call @choose(%c, %x) : (!torch.bool, {T}) -> {T}
      return %y, %x : {T}, {T}
    }}"""
    module, _ = reduced(text, lambda m: "aten.erf" in names(m))
    assert [name for name in names(module) if name.startswith("aten.")] == ["aten.erf"]
    assert len(module.body.block.ops) == 1


def test_kernels_are_reduced_too():
    module = torchsmelt.parse(layers(8, {5: "erf"}))
    torchsmelt.PassManager("convert-torch-to-kernels").run(module)
    module, _ = reduced(torchsmelt.to_text(module), lambda m: "erf(" in torchsmelt.to_text(m))
    assert torchsmelt.to_text(module).count("kernel.compute") == 1


@pytest.fixture
def smelt_reduce(tmp_path):
    (path := tmp_path / "it's a model.mlir").write_text(layers(4, {1: "sin", 2: "erf"}))

    def run(code, *flags):
        script = f"import sys, time; text = open(sys.argv[1]).read()\n{code}"
        test = shlex.join([sys.executable, "-S", "-c", script])
        return CliRunner().invoke(main, [str(path), "--test", test, *flags])

    return run


def test_another_failure_is_not_taken_for_the_first(smelt_reduce):
    result = smelt_reduce(
        "sys.exit(f'error: {len(text)} ' + ('erf' if 'erf' in text else 'other'))"
    )
    assert names(torchsmelt.parse(result.stdout)) == ["aten.erf"]
    assert "ops after dropping" in result.stderr


def test_a_pattern_says_which_failures_count(smelt_reduce):
    result = smelt_reduce("sys.exit('error: ' + text)", "--match", r"aten\.sin")
    assert names(torchsmelt.parse(result.stdout)) == ["aten.sin"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pass"], "the test passes on"),
        (["sys.exit(127)"], "the test could not be run"),
        (["sys.exit(1)", "--match", "absent"], "does not have the pattern"),
        (["sys.exit(1)", "--match", "("], "--match"),
    ],
)
def test_a_test_that_shows_no_failure_is_refused(smelt_reduce, arguments, message):
    result = smelt_reduce(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_command_that_never_ends_is_stopped(smelt_reduce):
    result = smelt_reduce("time.sleep(600 * (text.count('aten') == 8))", "--timeout", "1")
    assert "keeping the failure: no end in time" in result.stderr
    assert torchsmelt.to_text(torchsmelt.parse(result.stdout)).count("aten") == 8
