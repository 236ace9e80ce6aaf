"""`--emit numba`: a module that needs only numpy and numba, with a function for users to call."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.description import failure_of, initial_state
from torchsmelt.backend.numba.writing.copying import SourceCopier
from torchsmelt.backend.numba.writing.expressions import call, held_as, literal
from torchsmelt.backend.numba.writing.host import HostPlan, HostWriter
from torchsmelt.backend.numba.writing.module import HOST, assembled, write_kernels
from torchsmelt.backend.numba.writing.names import Names, comment, quoted
from torchsmelt.backend.numba.writing.statements import (
    INDENT,
    PythonUnit,
    StatementWriter,
    tuple_lines,
    wrapped,
)
from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.kernel.algorithms import Algorithm
from torchsmelt.dialects.loop.verifier import argument_symbols
from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.passes.memory.host import leading_checks
from torchsmelt.runtime.nesting import Tree
from torchsmelt.runtime.signature import describe, scalar_name

_HEADING = '''\
"""A program compiled by torchsmelt. It needs only numpy and numba. The last function runs it.

numba compiles each kernel at its first use. With NUMBA_DISABLE_JIT=1 all of it is plain Python,
which a debugger can step through.
"""'''

_GENERATOR = '''\
# For the random ops: a seed, and the count of keys drawn.
GENERATOR = np.array([int.from_bytes(os.urandom(8), "little"), 0], np.uint64)


def seed(number):
    """Restart the random ops, so that the calls which follow can be repeated."""
    GENERATOR[:] = np.array([number % 2**64, 0], np.uint64)'''

_SMALL_ARRAY = 16
_MOST_WRITTEN_ELEMENTS = 1024
"""If the arrays that are not small have more in all, they go in a file."""

_PUBLIC = "public_function"
"""The public function's name until nothing else has its real one."""


def emit_module(
    module: ModuleOp,
    lower: Callable[[ModuleOp], FuncOp],
    plugged_in: Mapping[str, Algorithm],
    saved_state: Mapping[str, Array],
    output: Path | None,
) -> str:
    """The module's text. Large weights are written to a file beside `output`."""
    function = lower(module)
    unit, plan, weights = write_kernels(module, function, has_runtime=False)
    unit.reserved |= {"state", "seed", _PUBLIC}
    name = function.sym_name.data
    callable_name = Names().exact(name)
    unit.names.taken |= {*unit.reserved, callable_name}
    copier = SourceCopier(unit)
    for op, adapter in plan.calls.items():
        copier.add_call(CallSite.of(op), adapter, plugged_in)
    host = HostWriter(unit, plan).write(HOST)
    data = _data(plan, weights, list(_first_state(plan, saved_state)), output)
    try:
        public = _PublicWriter(unit, plan).write()
    except (LookupError, TypeError, ValueError, StopIteration):
        raise error_at(function, f"the attribute {convention.NESTING} is malformed") from None
    definitions = [*unit.definitions, host, *data, _failures(unit, function), public]
    text = assembled(definitions, _HEADING, freed=callable_name)
    defined = _PUBLIC if callable_name != _PUBLIC else Names([_PUBLIC]).exact(_PUBLIC)
    text = text.replace(f"\ndef {defined}(", f"\ndef {callable_name}(")
    if callable_name != name:
        text += f"\n\nglobals()[{quoted(name)}] = {callable_name}\n"
    return text


def _first_state(plan: HostPlan, saved: Mapping[str, Array]) -> Iterator[Array]:
    for piece, initial in zip(plan.signature.state, initial_state(plan.function), strict=True):
        array = saved.get(str(piece.name))
        if array is not None and (array.dtype, array.shape) != (piece.dtype.numpy, piece.shape):
            raise error_at(plan.function, f"the saved state {piece.name!r} is not {piece}")
        yield initial if array is None else array


def _data(
    plan: HostPlan, weights: Sequence[Array], initial: Sequence[Array], output: Path | None
) -> list[str]:
    """The definitions of the weights, the state and the random generator."""
    state = plan.signature.state
    arrays = {f"weight{number}": array for number, array in enumerate(weights)}
    arrays |= {f"state{number}": array for number, array in enumerate(initial)}
    large = {key: a for key, a in arrays.items() if a.size > _SMALL_ARRAY and any(a.strides)}
    stored = large if sum(array.size for array in large.values()) > _MOST_WRITTEN_ELEMENTS else {}
    definitions = [_store(plan.function, stored, output)] if stored else []

    def entry(head: str, key: str, dtype: DType, count: int, tail: str) -> list[str]:
        array, held = arrays[key], f"np.{held_as(dtype)}"
        if key in stored:
            return [f'{head}STORED["{key}"]{tail}']
        if count > 1 and (array.size == 1 or not any(array.strides)):
            return [f"{head}np.full({count}, {literal(_held(array.flat[:1])[0])}, {held}){tail}"]
        return wrapped(f"{head}np.array([", map(literal, _held(array)), f"], {held}){tail}", 1)

    lines = []
    for number, array in enumerate(weights):
        note = comment(f"{number}: {describe(array.dtype.name, array.shape)}")
        lines += entry("", f"weight{number}", DType[array.dtype.name], array.size, f",  {note}")
    definitions.append(_bracketed("WEIGHTS = (", lines, ")"))
    if state:
        lines = []
        for number, piece in enumerate(state):
            tail = f"{_user_view(piece.dtype)}.reshape({tuple(piece.shape)}),"
            count = int(sizes.product(piece.shape))
            lines += entry(
                f"{quoted(str(piece.name))}: ", f"state{number}", piece.dtype, count, tail
            )
        definitions.append(_bracketed("# What calls update.\nstate = {", lines, "}"))
    return [*definitions, *[_GENERATOR] * plan.draws]


def _store(function: FuncOp, arrays: dict[str, Array], output: Path | None) -> str:
    if output is None:
        raise error_at(
            function, "its weights go in a file beside the module, so give --output FILE"
        )
    path = output.with_suffix(".weights.npz")
    with atomic_output(path) as file:
        np.savez(file, allow_pickle=False, **{key: _held(array) for key, array in arrays.items()})
    return f"STORED = dict(np.load(Path(__file__).with_name({quoted(path.name)})))"


def _held(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(held_as(DType[array.dtype.name]))


def _user_view(dtype: DType) -> str:
    return ".view(np.float16)" * (dtype is DType.float16)


def _bracketed(head: str, lines: Sequence[str], tail: str) -> str:
    return "\n".join([head, *(INDENT + line for line in lines), tail]) if lines else head + tail


def _failures(unit: PythonUnit, function: FuncOp) -> str:
    lines, on_arguments = [], set[object](leading_checks(function))
    for (op, message), code in unit.failures.items():
        failure = failure_of(op, message)
        kind = "IndexError" if failure.is_index else "RuntimeError"
        kind = "ValueError" if op in on_arguments else kind
        lines.append(f"{code}: ({kind}, {quoted(failure.message)}),")
    return _bracketed("FAILURES = {", lines, "}") if lines else ""


class _PublicWriter(StatementWriter):
    """Writes the function that checks the user's arguments, runs the host and packs the results."""

    def __init__(self, unit: PythonUnit, plan: HostPlan) -> None:
        unused = {
            "at",
            "weights",
            "generator",
            "seed",
            "status",
            *["state"] * (not plan.signature.state),
        }
        super().__init__(unit, Names(unit.reserved - unused))
        self._plan, self._signature = plan, plan.signature

    def write(self) -> str:
        signature = self._signature
        count = len(signature.parameters)
        names, trees = self._plan.argument_names[:count], list[Tree]([None] * count)
        nesting = signature.nesting and json.loads(signature.nesting.text)
        if nesting:
            names, trees = nesting["names"], nesting["arguments"]
        parameters = [self.names.exact(name) for name in names]
        self._arrays, self._rows, self._updated, self._late, self._results = map(
            self.names.fresh, ("arrays", "rows", "updated", "read_late", "results")
        )
        given = [
            leaf
            for name, tree in zip(parameters, trees, strict=True)
            for leaf in self._leaves(tree, name)
        ]
        self.lines[:0] = self._docstring(given)
        given += (f"state[{quoted(str(piece.name))}]" for piece in signature.state)
        self._check(given)
        self._run(given)
        results = list(self._result_terms(given))
        if nesting:
            self.line(f"return {_packed(nesting['results'], iter(results))}")
        elif len(results) == 1:
            self.line(f"return {results[0]}")
        else:
            self.line(*tuple_lines("return ", results, self.depth))
        return self.definition([], _PUBLIC, parameters)

    def _docstring(self, given: Sequence[str]) -> list[str]:
        lines = ["Run the program on numpy arrays.", ""]
        for path, parameter in zip(given, self._signature.parameters, strict=True):
            lines.append(f"{path}: {parameter}{', updated in place' * parameter.is_mutated}")
        for number, result in enumerate(self._signature.results):
            type = describe(result.dtype.name, result.callers_shape)
            lines.append(
                f"result {number}: {scalar_name(result.dtype) if result.is_scalar else type}"
            )
        text = "\n".join(comment(line)[2:].replace("\\", "\\\\") for line in lines)
        lines = ('"""' + text.replace('"', "'") + '\n"""').split("\n")
        return [INDENT + line if line else "" for line in lines]

    def _leaves(self, tree: Tree, path: str) -> Iterator[str]:
        """Check the containers in an argument, and give the expression of each array in it."""
        if tree is None:
            yield path
        elif "fixed" in tree:
            self.line(str(call("check_constant", path, quoted(path), _python(tree["fixed"]))))
        else:
            children = _children(tree)
            keys = tree["keys"] if "dict" in tree else range(len(children))
            check = ("check_keys", _python(keys)) if "dict" in tree else ("check_length", len(keys))
            self.line(str(call(check[0], path, quoted(path), check[1])))
            for key, child in zip(keys, children, strict=True):
                yield from self._leaves(child, f"{path}[{_python(key)}]")

    def _check(self, given: Sequence[str]) -> None:
        signature, arrays = self._signature, self._arrays
        parameters = [*signature.parameters, *signature.state]
        self.line(f"{arrays} = [")
        for path, parameter in zip(given, parameters, strict=True):
            dtype, rank = quoted(parameter.dtype.name), len(parameter.shape)
            self.line(f"{INDENT}{call('as_array', path, quoted(path), dtype, rank)},")
        self.line("]")
        for symbol, argument, dimension in signature.bindings:
            size = parameters[argument].shape[dimension]
            start, step = sizes.substitute(size, {symbol: 0}), sizes.stride(size, symbol) or 1
            self.symbols["extent of"] = f"{arrays}[{argument}].shape[{dimension}]"
            value = (sizes.symbol("extent of") - start) // step
            # If no value fits, the check of the shape says so.
            term = self.natural(value) if symbol.low >= 0 else self.size(value)
            self.line(f"{self.bind(symbol.name)} = {term}")
        for position, (path, parameter) in enumerate(zip(given, parameters, strict=True)):
            if parameter.shape:
                extents = ", ".join(str(self.size(size)) for size in parameter.shape)
                shape = f"({extents}{',' * (len(parameter.shape) == 1)})"
                self.line(str(call("check_shape", f"{arrays}[{position}]", quoted(path), shape)))
            if layout := parameter.required_layout:
                wanted = layout.order, layout.is_dense, layout.strides
                self.line(str(call("check_layout", f"{arrays}[{position}]", quoted(path), *wanted)))
            if parameter.order:
                self.line(f"{arrays}[{position}] = {arrays}[{position}].transpose{parameter.order}")

    def _run(self, given: Sequence[str]) -> None:
        signature, arrays, rows = self._signature, self._arrays, self._rows
        parameters = [*signature.parameters, *signature.state]
        updated = [n for n, parameter in enumerate(parameters) if parameter.is_mutated]
        if updated:
            late = [n for n, parameter in enumerate(parameters) if parameter.is_unshared]
            for name, positions in ((self._updated, updated), (self._late, late)):
                self.listing(f"{name} = {{", (f"{n}: {quoted(given[n])}" for n in positions), "}")
            self.line(f"{rows} = {call('flat_apart', arrays, self._updated, self._late)}")
        else:
            self.line(f"{rows} = [flat(array) for array in {arrays}]")
        symbols = [self.symbols[name] for name in argument_symbols(self._plan.function)]
        generator = "GENERATOR" if self._plan.draws else "None"
        status = self.names.fresh("status")
        self.line(f"{status} = np.zeros(2, np.int64)")
        with self.suite('with np.errstate(all="ignore"):'):
            arguments = [f"*{rows}", *symbols, "WEIGHTS", generator, status]
            self.listing(f"{self._results} = {HOST}(", arguments)
        if self.unit.failures:
            self.line(f"raise_failure({status}, FAILURES)")
        for position in updated:
            self.line(f"write_back({arrays}[{position}], {rows}[{position}])")

    def _result_terms(self, given: Sequence[str]) -> Iterator[str]:
        fresh = 0
        for result in self._signature.results:
            if result.alias is None:
                term, fresh = f"{self._results}[{fresh}]{_user_view(result.dtype)}", fresh + 1
                term += f".transpose{result.callers_dims}" if result.order else ""
            elif result.alias < len(self._signature.parameters):
                yield given[result.alias]
                continue
            else:
                term = f"{given[result.alias]}.copy()"
            if result.dtype is DType.bfloat16:
                term = f"as_bfloat16({term})"
            yield term + ".item()" * result.is_scalar


def _children(tree: dict[str, Any]) -> list[Tree]:
    return list(next(tree[kind] for kind in ("dict", "list", "tuple") if kind in tree))


def _packed(tree: Tree, leaves: Iterator[str]) -> str:
    """The expression that puts the results in their containers."""
    if tree is None:
        return next(leaves)
    if "fixed" in tree:
        return _python(tree["fixed"])
    items = [_packed(child, leaves) for child in _children(tree)]
    if "dict" in tree:
        pairs = (f"{_python(key)}: {item}" for key, item in zip(tree["keys"], items, strict=True))
        return f"{{{', '.join(pairs)}}}"
    if "keys" in tree:
        return str(call(f'namedtuple("Results", {_python(tree["keys"])})', *items))
    if "list" in tree:
        return f"[{', '.join(items)}]"
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _python(value: Any) -> str:
    """The expression for a value that was read from JSON."""
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{quoted(k)}: {_python(v)}' for k, v in value.items())}}}"
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    return quoted(value) if isinstance(value, str) else repr(value)
