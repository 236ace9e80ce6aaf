"""The shape of the source: imports point one way, and a search for a class finds one."""

import ast
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["dialects", "passes", "compiler", "tools"]
SOURCES = [path for layer in LAYERS for path in sorted((ROOT / layer).rglob("*.py"))]


def module_name(path):
    layer, *parts = path.relative_to(ROOT).with_suffix("").parts
    parts = parts if layer == "compiler" else [layer, *parts]
    return ".".join(["torchsmelt", *parts]).removesuffix(".__init__")


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported_names(path):
    """Imports inside functions, and those for the type checker alone, count too."""
    package = module_name(path.with_name("__init__.py"))
    for node in nodes_of(path):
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


def test_no_modules_import_each_other():
    modules = {module_name(path): path for path in SOURCES}
    graph = {
        module: {
            name if name in modules else name.rpartition(".")[0] for name in imported_names(path)
        }
        for module, path in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_the_runtime_imports_only_the_dialects_and_itself():
    allowed = ("torchsmelt.dialects.", "torchsmelt.runtime.")
    imports = [each for each in imports_in("compiler/runtime") if each[1].startswith("torchsmelt")]
    assert [(path, name) for path, name in imports if not name.startswith(allowed)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_keeps_to_its_libraries(layer):
    barred = {"torch_mlir"}
    if layer in ("dialects", "passes"):
        barred |= {"torch", "numba", "llvmlite", "click"}
    assert [(path, name) for path, name in imports_in(layer) if name.split(".")[0] in barred] == []


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in SOURCES:
        for node in nodes_of(path):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(str(path.relative_to(ROOT)))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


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
