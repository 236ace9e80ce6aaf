"""Imports point one way: tools, compiler, passes, dialects."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["dialects", "passes", "compiler", "tools"]


def imported_names(path):
    folders = path.relative_to(ROOT).parent.parts
    package = ".".join(["torchsmelt", *(folders[1:] if folders[0] == "compiler" else folders)])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_in(layer):
    paths = sorted((ROOT / layer).rglob("*.py"))
    assert paths
    return [(str(path.relative_to(ROOT)), name) for path in paths for name in imported_names(path)]


def height(name):
    subpackage = [*name.split("."), ""][1]
    return LAYERS.index(subpackage if subpackage in LAYERS else "compiler")


@pytest.mark.parametrize("layer", LAYERS)
def test_no_layer_imports_a_higher_one(layer):
    own = [(path, name) for path, name in imports_in(layer) if name.startswith("torchsmelt")]
    assert [(path, name) for path, name in own if height(name) > LAYERS.index(layer)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_keeps_to_its_libraries(layer):
    barred = {"torch_mlir"}
    if layer in ("dialects", "passes"):
        barred |= {"torch", "numba", "llvmlite", "click"}
    assert [(path, name) for path, name in imports_in(layer) if name.split(".")[0] in barred] == []


@pytest.mark.parametrize(
    "arguments", [["--help"], ["examples/mlp.mlir", "--torch-function-to-torch-backend-pipeline"]]
)
def test_smelt_opt_imports_neither_numba_nor_torch(arguments):
    script = (
        "import atexit, sys\n"
        "atexit.register(lambda: print(*{'numba', 'torch'} & {*sys.modules}, file=sys.stderr))\n"
        "from torchsmelt.tools.opt import main\n"
        "main()"
    )
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert result.stderr.strip() == ""
