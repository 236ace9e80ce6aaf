"""Putting a Python module together: the kernels, and the imports and helpers that they use."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from torchsmelt.backend.description import signature_of
from torchsmelt.backend.numba.writing.host import HostPlan
from torchsmelt.backend.numba.writing.kernels import write_kernel
from torchsmelt.backend.numba.writing.names import Names, identifier
from torchsmelt.backend.numba.writing.statements import PythonUnit
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.loop.verifier import verify_program

HOST = "run_kernels"

_OPTIONS = """\
# The kernels release the GIL, and division by zero gives infinity or NaN, as it does in numpy.
OPTIONS = {"nogil": True, "error_model": "numpy"}"""

_AT = """\
# numba tests a signed index for being negative, and that keeps a loop from being vectorised.
at = np.uint64"""

_IMPORTS = {
    "json": "import json",
    "math": "import math",
    "os": "import os",
    "namedtuple": "from collections import namedtuple",
    "Path": "from pathlib import Path",
    "np": "import numpy",
    "njit": "from numba import njit",
    "prange": "from numba import prange",
    "register_jitable": "from numba.extending import register_jitable",
    "must_stop": "from torchsmelt.backend.numba.running.polling import must_stop",
}

_BUILTINS_IN_FUNCTIONS = ("abs", "float", "int", "max", "min", "range", "ValueError")
_FIXED_NAMES = (
    *(HOST, "OPTIONS", "WEIGHTS", "STORED", "FAILURES", "GENERATOR"),
    *("status", "generator", "weights", "timed"),
)


def write_kernels(
    module: ModuleOp, function: FuncOp, has_runtime: bool
) -> tuple[PythonUnit, HostPlan, list[Array]]:
    """The kernels that a planned function launches, what its writer needs, and its weights."""
    kernels, signature = verify_program(module, function), signature_of(function)
    reserved = frozenset((*_IMPORTS, *_helpers(), *_BUILTINS_IN_FUNCTIONS, *_FIXED_NAMES))
    unit = PythonUnit(Names(reserved), reserved, has_runtime, [_OPTIONS])
    launches = defaultdict[str, list[loop.LaunchOp]](list)
    arrays: dict[int, tuple[int, Array]] = {}
    weights: dict[Operation, int] = {}
    calls: dict[loop.LoopCallOp, str] = {}
    for op in function.walk():
        if isinstance(op, loop.LaunchOp):
            launches[op.callee].append(op)
        elif isinstance(op, loop.LoopCallOp):
            calls[op] = unit.names.fresh(f"{identifier(op.callee)}_call")
        elif isinstance(op, memory.ConstantOp):
            array = op.array
            weights[op], _ = arrays.setdefault(id(array), (len(arrays), array))
    written = {
        name: (kernels[name], write_kernel(unit, kernels[name], ops))
        for name, ops in launches.items()
    }
    names = [*signature.argument_names, *(str(piece.name) for piece in signature.state)]
    plan = HostPlan(function, signature, written, weights, calls, names)
    return unit, plan, [array for _, array in arrays.values()]


def assembled(definitions: Sequence[str], heading: str, freed: str | None = None) -> str:
    """The text of a module, with the imports and helpers that the definitions turn out to use.

    Args:
        freed: A global name that the caller wants for itself. Whatever has it here is renamed.
    """
    used, unread = set[str](), list(definitions)
    while unread:
        found = names_in(unread.pop()) - used
        used |= found
        unread += (_helpers()[name] for name in found if name in _helpers())
    helpers = [source for name, source in _helpers().items() if name in used]
    body = "\n\n\n".join([definitions[0], *helpers, *filter(None, definitions[1:])])
    aliases = {name: name for name in _IMPORTS if name in used}
    imports = _IMPORTS
    if freed in used:
        assert freed
        alias = Names(used).exact(freed)
        body = renamed(body, {freed: alias})
        if freed in dir(builtins):
            imports = {freed: f"from builtins import {freed}", **imports}
        aliases[freed] = alias
    lines = [
        statement if statement.endswith(f" {aliases[name]}") else f"{statement} as {aliases[name]}"
        for name, statement in imports.items()
        if name in aliases
    ]
    return f"{heading}\n\n" + "\n".join(lines) + f"\n\n{body}\n"


@cache
def _helpers() -> dict[str, str]:
    """The source of each helper, without annotations."""
    helpers = {"at": _AT}
    for name in ("scalar_helpers.py", "argument_helpers.py"):
        source = files(__package__).joinpath(name).read_text("utf-8")
        lines = source.splitlines()
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef):
                decorators = [lines[decorator.lineno - 1] for decorator in node.decorator_list]
                header = f"def {node.name}({', '.join(a.arg for a in node.args.args)}):"
                body = lines[node.lineno : node.end_lineno]
                helpers[node.name] = "\n".join([*decorators, header, *body])
    return helpers


def names_in(source: str) -> set[str]:
    """All names that may be globals. A local variable among them does no harm."""
    nodes = list(ast.walk(ast.parse(source)))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return defined | {node.id for node in nodes if isinstance(node, ast.Name)}


def renamed(source: str, changes: Mapping[str, str]) -> str:
    """Rename variables and functions, but no attribute, keyword argument, string or comment."""
    lines = [line.encode() for line in source.split("\n")]
    places = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            places.add((node.lineno, node.col_offset + len("def "), node.name))
        elif isinstance(node, ast.Name | ast.arg):
            name = node.id if isinstance(node, ast.Name) else node.arg
            places.add((node.lineno, node.col_offset, name))
    for number, column, old in sorted((p for p in places if p[2] in changes), reverse=True):
        line, end = lines[number - 1], column + len(old.encode())
        lines[number - 1] = line[:column] + changes[old].encode() + line[end:]
    return b"\n".join(lines).decode()
