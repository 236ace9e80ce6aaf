"""Copying the body of a `loop.call`, and all that it uses, into an emitted module as source."""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
import math
import sys
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.libraries import copied_call_routine
from torchsmelt.backend.numba.writing.expressions import literal
from torchsmelt.backend.numba.writing.module import names_in, renamed
from torchsmelt.backend.numba.writing.names import comment, quoted
from torchsmelt.backend.numba.writing.statements import INDENT, PythonUnit
from torchsmelt.dialects.kernel.algorithms import Algorithm, python_function
from torchsmelt.dialects.kernel.lapack import call_routine

_IMPORTED = {"np": np, "math": math, "prange": numba.prange}
"""What every emitted module can have under these names."""

_COPIED_OPTIONS = ("fastmath", "error_model", "parallel", "boundscheck")


class _NotCopyable(Exception):
    pass


class SourceCopier:
    def __init__(self, unit: PythonUnit) -> None:
        self._unit = unit
        self._names = {id(value): name for name, value in _IMPORTED.items()}
        self._kept: list[object] = []
        """So that no `id` is used again."""

    def add_call(self, site: CallSite, adapter: str, plugged_in: Mapping[str, Algorithm]) -> None:
        body = site.body(plugged_in)
        try:
            name = self._global(body, getattr(body, "__name__", "body"), set(), is_body=True)
        except _NotCopyable as error:
            raise site.refusal(f"its body cannot be written in the module: {error}") from None
        heading = f"{comment(site.callee)}\n@njit(**OPTIONS)\n"
        self._unit.definitions.append(heading + site.adapter(adapter, name, body).rstrip())

    def _global(self, value: Any, hint: str, avoided: set[str], is_body: bool = False) -> str:
        """The name of the value in the module, which is none of `avoided` if it is new."""
        if id(value) in self._names:
            return self._names[id(value)]
        if is_body:
            hint = f"{hint}_body"  # So that no variable of its adapter hides it.
        avoided = (avoided - {hint}) | {*dir(builtins)}
        while (name := self._unit.names.fresh(hint)) in avoided:
            pass
        if not isinstance(value, int | float | str):
            self._names[id(value)] = name
            self._kept.append(value)
        if isinstance(value, ModuleType) and not value.__name__.startswith("torchsmelt"):
            definition = f"import {value.__name__} as {name}"
        elif value is call_routine:
            definition = copied_call_routine(name)
        elif home := _library_of(value):
            definition = f"from {home[0]} import {home[1]} as {name}"
        elif isinstance(python_function(value), FunctionType):
            definition = self._function(value, name, is_body)
        else:
            definition = f"{name} = {_expression(value, hint)}"
        self._unit.definitions.append(definition)
        return name

    def _function(self, given: Any, name: str, is_body: bool) -> str:
        function: Any = python_function(given)
        source = f"def {name}({', '.join(_parameters(function))}):\n{_statements(function)}"
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        outer = {key: cell.cell_contents for key, cell in cells}
        read = (key for key in _globals_read(function.__code__) if key in function.__globals__)
        outer |= {key: function.__globals__[key] for key in read}
        present = names_in(source)
        names = {key: self._global(value, key, present) for key, value in outer.items()}
        changes = {key: new for key, new in names.items() if key != new}
        # A variable of the function's own must not hide a global under its new name.
        for hidden in (present - outer.keys() - {name}) & {*changes.values()}:
            changes[hidden] = self._unit.names.fresh(hidden)
        source = f"def {name}({renamed(source, changes).partition('(')[2]}"
        if given is function and not is_body:
            return f"@register_jitable\n{source}"
        options = getattr(given, "targetoptions", {})
        kept = [f"{key}={options[key]!r}" for key in _COPIED_OPTIONS if options.get(key)]
        if typed := getattr(given, "locals", {}).items():
            pairs = (f"{quoted(key)}: {self._global(t, str(t), present)}" for key, t in typed)
            kept.append(f"locals={{{', '.join(pairs)}}}")
        return f"@njit({', '.join(['nogil=True', *kept])})\n{source}"


def _parameters(function: Any) -> Iterator[str]:
    """Without annotations, whose names the module does not have."""
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"{name}={_expression(parameter.default, name)}"
        else:
            yield "*" * (parameter.kind is parameter.VAR_POSITIONAL) + name


def _statements(function: Any) -> str:
    """The text under the `def`, with its comments."""
    try:
        source = textwrap.dedent(inspect.getsource(function))
        (node,) = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        node = None
    if not isinstance(node, ast.FunctionDef):
        raise _NotCopyable(f"{function.__name__} must be a `def` in a file that can be read")
    lines, first = source.rstrip().split("\n"), node.body[0]
    start = min(x.lineno for x in (first, *getattr(first, "decorator_list", ()))) - 1
    if lines[start][: first.col_offset].strip():
        return "\n".join(INDENT + ast.unparse(statement) for statement in node.body)
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return "\n".join(lines[start:])


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _library_of(value: Any) -> tuple[str, str] | None:
    """The module and name under which numpy, numba or the standard library has the value."""
    name = str(value) if isinstance(value, numba.types.Type) else getattr(value, "__name__", "")
    home = str(getattr(value, "__module__", ""))
    is_library = home.partition(".")[0] in {"numpy", "numba", *sys.stdlib_module_names}
    for module in ("numpy", "numba", *[home] * is_library):
        if name and vars(sys.modules[module]).get(name) is value:
            return module, name
    return None


def _expression(value: Any, name: str) -> str:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        kind = f"np.{value.dtype.type.__name__}"
        elements = ", ".join(literal(element).text for element in value.ravel())
        if isinstance(value, np.generic):
            return f"{kind}({elements})"
        return f"np.array([{elements}], {kind})" + f".reshape({value.shape})" * (value.ndim != 1)
    if isinstance(value, np.dtype) and value.kind in "biufc":
        return f"np.dtype({quoted(value.name)})"
    if type(value) is tuple:
        return f"({''.join(f'{_expression(item, name)}, ' for item in value).rstrip()})"
    if type(value) is float:
        return literal(np.float64(value)).text
    if type(value) in (bool, int, str, bytes, type(None)):
        return ascii(value)
    raise _NotCopyable(f"{name} is a {type(value).__name__}, which has no source to copy")
