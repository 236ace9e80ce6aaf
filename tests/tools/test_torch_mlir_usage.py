"""What a user of torch-mlir-opt types, and the files that it writes, given to smelt-opt."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import torchsmelt
from torchsmelt.passes.manager.errors import PipelineError
from torchsmelt.tools import opt

MLP = Path(__file__).parents[2] / "examples" / "mlp.mlir"
NESTED = "--pass-pipeline=builtin.module(func.func(cse,canonicalize),symbol-dce)"
THEIRS = shutil.which("torch-mlir-opt", path=sysconfig.get_path("scripts"))
needs_torch_mlir = pytest.mark.skipif(not THEIRS, reason="needs torch-mlir")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ours(*arguments, input=None, status=0):
    result = CliRunner().invoke(opt.main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def theirs(*arguments, input=None):
    command = [THEIRS, *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, check=True)


def their_passes():
    """Each name, and each name with one of its options."""
    values = {None: "true", "string": "", "value": "normal", "pass-manager": "func.func(cse)"}
    for line in theirs("--list-passes").stdout.decode().splitlines():
        if found := re.match(r"  --([\w-]+?)\s*- ", line):
            yield (name := found[1]), name
        elif found := re.match(r"    --([\w-]+?)(?:=<([\w-]+)>)?\s*- ", line):
            yield name, f"{name}{{{found[1]}={values.get(found[2], 4)}}}"


@needs_torch_mlir
def test_every_pass_and_option_is_accepted_or_answered_with_advice():
    lacking = set()
    for name, text in their_passes():
        try:
            torchsmelt.PassManager(text)
        except PipelineError as error:
            lacking.add(name)
            assert re.match(f"no pass named '{name}'; (?!did you mean)", str(error))
    other_levels = "tosa|stablehlo|type-conversion"
    assert not [n for n in lacking if n.startswith("torch") and not re.search(other_levels, n)]


@needs_torch_mlir
@pytest.mark.parametrize("name", ["torchdynamo-export-to-torch-backend", "torch-simplification"])
def test_their_pipeline_runs_when_it_is_spelled_out(name):
    dump = theirs(f"--{name}-pipeline", "--dump-pass-pipeline", input=b"").stderr.decode()
    text = ours(MLP, f"--pass-pipeline={dump.partition(':')[2]}", "--check-numerics").stdout
    assert "torch.aten.linear" not in text


@needs_torch_mlir
def test_their_torchscript_pipeline_runs_when_it_is_spelled_out():
    source = Path(__file__).parents[1] / "compiler/cases/mission/torchscript-module/input.mlir"
    flags = "--torchscript-module-to-torch-backend-pipeline", "--dump-pass-pipeline"
    pipeline = theirs(source, *flags).stderr.decode().partition(":")[2]
    assert "torch.global_slot" not in ours(source, f"--pass-pipeline={pipeline}").stdout


@needs_torch_mlir
@pytest.mark.parametrize("kind", ["shape", "dtype"])
def test_a_file_from_the_middle_of_their_pipeline_runs(kind):
    midway = theirs(MLP, f"--torch-reify-{kind}-calculations", "--inline").stdout
    assert f"torch.{kind}.calculate".encode() in midway
    flags = f"--torch-simplify-{kind}-calculations", "--torch-drop-abstract-interp-calculations"
    x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    sources = torchsmelt.parse(ours(*flags, input=midway).stdout), MLP
    torch.testing.assert_close(*(torchsmelt.compile(source)(x) for source in sources))


def test_the_line_that_torch_mlirs_errors_offer_runs():
    pipeline = (
        "builtin.module(func.func(torch-match-quantized-custom-ops), "
        "torchdynamo-export-to-torch-backend-pipeline"
        "{backend-legal-ops=aten.linear extra-library=})"
    )
    flags = "-mlir-print-ir-after-all", "-mlir-disable-threading"
    assert "torch.aten.linear" in ours(f"-pass-pipeline={pipeline}", MLP, *flags).stdout


@needs_torch_mlir
def test_each_tool_runs_the_others_reproducer():
    source = b"func.func private @unused()"
    ours(NESTED, "--mlir-generate-reproducer=ours.mlir", input=source)
    assert b"@unused" in theirs("ours.mlir").stdout
    assert b"@unused" not in theirs("ours.mlir", "--run-reproducer").stdout
    theirs(NESTED, "--mlir-generate-reproducer=theirs.mlir", input=source)
    dumps = ours("theirs.mlir", "--run-reproducer", "--mlir-print-ir-after-all").stderr
    assert "After SymbolDcePass" in dumps


def test_a_file_that_is_no_reproducer_is_refused():
    assert "stores no mlir_reproducer" in ours(MLP, "--run-reproducer", status=1).stderr


@needs_torch_mlir
def test_dumps_go_to_the_files_that_mlir_chooses():
    flags = MLP, NESTED, "--mlir-print-ir-after-all", "--mlir-print-ir-before=cse"
    trees = []
    for tool in (ours, theirs):
        tool(*flags, f"--mlir-print-ir-tree-dir={tool.__name__}")
        root = Path(tool.__name__)
        trees.append({path.relative_to(root) for path in root.rglob("*.mlir")})
    assert trees[0] == trees[1] != set()


def test_a_functions_name_cannot_lead_out_of_the_tree():
    flags = NESTED, "--mlir-print-ir-after=cse", "--mlir-print-ir-tree-dir=tree"
    ours(*flags, input='func.func private @"/../../../x"()')
    assert [len(path.parts) for path in Path().rglob("*.mlir")] == [4]


@needs_torch_mlir
def test_bytecode_is_piped_both_ways():
    text = ours(MLP).stdout
    assert ours(input=theirs(MLP, "--emit-bytecode").stdout).stdout == text
    assert theirs(input=ours(MLP, "--emit-bytecode").stdout_bytes).stdout.decode() == text + "\n"


@pytest.mark.parametrize(
    "lowering", ["torch-backend-to-linalg-on-tensors-backend", "torch-backend-to-loops"]
)
def test_the_round_trip_holds_at_every_level(lowering):
    flags = "--torch-function-to-torch-backend-pipeline", f"--{lowering}-pipeline"
    assert ours(MLP, *flags, "--verify-roundtrip").stdout == ours(MLP, *flags).stdout


def test_a_printer_that_drops_an_attribute_fails_the_round_trip():
    Path("lossy.py").write_text("""
import torchsmelt
from xdsl import ir, irdl

@irdl.irdl_op_definition
class Mark(irdl.IRDLOperation):
    name = "acme.mark"
    parse = classmethod(lambda cls, parser: cls.create())
    def print(self, printer): pass

plugin = torchsmelt.Plugin()
plugin.add_dialect(ir.Dialect("acme", [Mark]))
""")
    flags, source = ["--load-plugin=lossy.py"], '"acme.mark"() {lost} : () -> ()'
    message = ours(*flags, "--verify-roundtrip", input=source, status=1).stderr
    assert re.search("(?s)does not read back from its text.*before: .*lost", message)
    assert re.search("Available Dialects: acme,.*,torch,", ours(*flags, "--show-dialects").stdout)


@pytest.mark.parametrize(
    ("flags", "stream", "expected"),
    [
        (["--list-passes"], "stdout", r"--canonicalize .*\n(.*\n)*? +max-num-rewrites=-1"),
        (["--split-input-file", "--output-split-marker=// next"], "stdout", "}\n// next\nmodule"),
        (
            ["--symbol-dce", "--mlir-pass-statistics"],
            "stderr",
            r"symbol-dce\n(.*\n)+.* 1 ops-removed",
        ),
    ],
)
def test_an_everyday_flag(flags, stream, expected):
    result = ours(*flags, input="func.func private @unused()\n// -----\n")
    assert re.search(expected, getattr(result, stream))


@pytest.mark.parametrize("keepdim", [False, True])
def test_a_reduction_over_a_run_time_dim_agrees_with_eager(keepdim):
    x, result = torch.arange(24.0).reshape(2, 3, 4), f"!torch.vtensor<[?,?{',?' * keepdim}],f32>"
    module = torchsmelt.parse(f"""
func.func @main(%x: !torch.vtensor<[?,3,4],f32>, %dim: !torch.int) -> {result} {{
  %keep = torch.constant.bool {str(keepdim).lower()}
  %dims = torch.prim.ListConstruct %dim : (!torch.int) -> !torch.list<int>
  %y = torch.aten.amax %x, %dims, %keep
      : !torch.vtensor<[?,3,4],f32>, !torch.list<int>, !torch.bool -> {result}
  return %y : {result}
}}""")
    torchsmelt.PassManager("torch-restructure-non-constant-axes").run(module)
    program = torchsmelt.compile(module)
    for dim in range(-3, 3):
        torch.testing.assert_close(program(x, dim), x.amax(dim, keepdim))
    with pytest.raises(Exception, match="dim must be between -3 and 2"):
        program(x, 3)
