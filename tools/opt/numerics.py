"""`--check-numerics`: finding the first pass after which a function gives other results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.convention import STATE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, diagnostic_at
from torchsmelt.dialects.semantics.definitions import Definition
from torchsmelt.dialects.torch import ShapeMap, declared_symbol, op_name, types
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.functions import argument_attributes, entry_points
from torchsmelt.passes.manager.execution import Hooks, Statistics
from torchsmelt.passes.torch.interpreter import CannotInterpret, InterpretedError, interpret
from torchsmelt.passes.torch.mutation.mutable_arrays import copied
from torchsmelt.passes.torch.torchscript.calling_conventions import TYPE_BOUND

_SIZE_GUESSES = (4, 2, 1, 8, 16, 32, 64)
_INTEGER_BOUNDS = (10, 2)
_MOST_ELEMENTS = 1 << 28
_LOWER_DIALECTS = ("kernel.", "loop.", "memory.")


class _Baseline(NamedTuple):
    arguments: list[Any]
    outcome: dict[str, Any]


class NumericsCheck(Hooks):
    """Interprets each public function after every pass that changes the module.

    The manager must track changes. A function's baseline is taken as soon as it can be run.
    """

    def __init__(self, operators: Mapping[str, Definition], warn: Callable[[str], None]) -> None:
        self._operators = operators
        self._warn = warn
        self._baselines: dict[str, _Baseline] = {}
        self._warned_of: set[str] = set()
        self._is_new_module = True

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        if self._is_new_module:
            self._is_new_module = False
            self._check(module_pass, module)

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        if record.changed:
            self._check(module_pass, module)

    def _check(self, module_pass: ModulePass, module: ModuleOp) -> None:
        if any(op.name.startswith(_LOWER_DIALECTS) for op in module.walk()):
            return
        for function in entry_points(module):
            name = function.sym_name.data
            baseline = self._baselines.get(name)
            try:
                if baseline and _fits(baseline.arguments, [t for _, t in _parameters(function)]):
                    self._compare(function, baseline, module_pass)
                else:
                    self._baselines[name] = self._first_run(function)
            except (CannotInterpret, InterpretedError) as error:
                if name not in self._warned_of:
                    self._warned_of.add(name)
                    message = f"cannot check the numerics of @{name} at {module_pass.name}"
                    warning = Diagnostic(message, function.location, error.diagnostics, "warning")
                    self._warn(str(warning))

    def _first_run(self, function: FuncOp) -> _Baseline:
        """Take the first guess at the open sizes, and at integers, that the function accepts."""
        failures = []
        for size, bound in product(_SIZE_GUESSES, _INTEGER_BOUNDS):
            maker = _Maker(function, size, bound)
            arguments = [maker.make(kind, value) for value, kind in _parameters(function)]
            try:
                return _Baseline(arguments, self._run(function, arguments))
            except InterpretedError as error:
                failures.append(error)
        raise failures[0]

    def _run(self, function: FuncOp, arguments: Sequence[Any]) -> dict[str, Any]:
        given = copied(list(arguments))
        results = interpret(function, *given, operators=self._operators)
        for i, attributes in enumerate(argument_attributes(function)):
            if isinstance(attributes.get(TYPE_BOUND), types.ValueTensorType):
                given[i] = arguments[i]  # It is passed by value, so the caller sees no write.
        outcome = {f"result {i}": result for i, result in enumerate(_leaves(results))}
        return outcome | {f"argument {i}, after the call,": x for i, x in enumerate(_leaves(given))}

    def _compare(self, function: FuncOp, baseline: _Baseline, module_pass: ModulePass) -> None:
        notes: list[str | Diagnostic] = []
        try:
            outcome = self._run(function, baseline.arguments)
        except InterpretedError as error:
            notes += ["it now fails on arguments that it took before", *error.diagnostics]
        else:
            for label in baseline.outcome | outcome:
                if difference := _difference(baseline.outcome.get(label), outcome.get(label)):
                    notes.append(f"{label} {difference}")
        if notes:
            message = f"{module_pass.name} changed the results of @{function.sym_name.data}"
            raise CompileError(Diagnostic(message, function.location, notes))


def _parameters(function: FuncOp) -> list[tuple[SSAValue, Attribute]]:
    """The arguments that a caller gives, each with the best type that is declared for it."""
    pairs = zip(function.body.block.args, argument_attributes(function), strict=True)
    return [(x, attrs.get(TYPE_BOUND, x.type)) for x, attrs in pairs if STATE not in attrs]


def _fits(arguments: Sequence[Any], kinds: Sequence[Attribute]) -> bool:
    """A pass may change a signature on purpose, as when it fixes a size or unpacks a tuple."""
    return len(arguments) == len(kinds) and all(
        isinstance(x, np.ndarray)
        and types.are_compatible(type(kind)(x.shape, DType[x.dtype.name]), kind)
        if isinstance(kind, types.TensorType)
        else isinstance(x, tuple) == isinstance(kind, types.TupleType)
        for x, kind in zip(arguments, kinds, strict=True)
    )


class _Maker:
    """Makes seeded values, with `size` for every open size and integers below `bound`."""

    def __init__(self, function: FuncOp, size: int, bound: int) -> None:
        self._function, self._size, self._bound = function, size, bound
        self._random = np.random.default_rng(0)

    def make(self, kind: Attribute, value: SSAValue | None = None) -> Any:
        match kind:
            case types.TensorType() if (dtype := kind.dtype or DType.float32).is_compilable:
                shape = self._shape(kind, value)
                if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
                    raise CannotInterpret(diagnostic_at(self._function, f"{kind} is too large"))
                if dtype.is_floating_point:
                    return np.asarray(self._random.standard_normal(shape), dtype.numpy)
                bound = 2 if dtype is DType.bool else self._bound
                return np.asarray(self._random.integers(bound, size=shape), dtype.numpy)
            case types.TupleType():
                return tuple(map(self.make, kind.elements))
            case types.ListType():
                return [self.make(kind.element) for _ in range(self._size)]
            case types.OptionalType():
                return self.make(kind.element)
            case types.FLOAT | types.NUMBER:
                return float(self._random.standard_normal())
            case types.INT:
                return int(self._random.integers(1, min(self._bound, self._size + 1)))
            case types.BOOL:
                return True
            case types.NONE:
                return None
        raise CannotInterpret(diagnostic_at(self._function, f"cannot make up a {kind}"))

    def _shape(self, kind: types.TensorType, value: SSAValue | None) -> list[int]:
        for binding in (use.operation for use in value.uses) if value else ():
            if op_name(binding) == "bind_symbolic_shape":
                symbols = list(map(self._symbol, binding.operands[1:]))
                sizes = cast(ShapeMap, binding.properties["shape_expressions"]).apply(symbols)
                return [max(size, 0) if isinstance(size, int) else self._size for size in sizes]
        shape = (None, None) if kind.shape is None else kind.shape
        return [self._size if size is None else size for size in shape]

    def _symbol(self, value: SSAValue) -> int:
        if declaration := producer(value, "symbolic_int"):
            symbol = declared_symbol(declaration)
            return int(min(max(self._size, symbol.low), symbol.high))
        return self._size


def _leaves(value: Any) -> Iterator[Any]:
    """Calling conventions unpack tuples and drop None, and that is no change."""
    if isinstance(value, tuple | list):
        for element in value:
            yield from _leaves(element)
    elif value is not None:
        yield value


def _difference(before: Any, after: Any) -> str | None:
    old, new = np.asarray(before), np.asarray(after)
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return f"was {_described(before)}, and is now {_described(after)}"
    if "float" in old.dtype.name:
        # A pass may reorder arithmetic, so the last two fifths of the digits are free to change.
        tolerance = float(np.spacing(np.ones((), old.dtype))) ** 0.6
        old, new = old.astype(np.float64), new.astype(np.float64)
        magnitudes = np.abs(old[np.isfinite(old)])
        typical = np.median(magnitudes) if magnitudes.size else 0.0
        differs = ~np.isclose(new, old, tolerance, tolerance * typical, equal_nan=True)
    else:
        differs = np.asarray(old != new)
    if not differs.any():
        return None
    if not old.ndim:
        return f"was {old}, and is now {new}"
    first = np.unravel_index(differs.argmax(), old.shape)
    example = f"at {[*map(int, first)]} it was {old[first]:.9g}, and is now {new[first]:.9g}"
    return f"differs in {differs.sum()} of {old.size} elements: {example}"


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a tensor of {value.dtype} with shape {list(value.shape)}"
    return "absent" if value is None else repr(value)
