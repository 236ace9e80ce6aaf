"""The arguments on which a function is checked: the user's files, or seeded guesses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from torchsmelt.dialects.core.convention import NAME, STATE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import diagnostic_at
from torchsmelt.dialects.torch import ShapeMap, declared_symbol, op_name, types
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.functions import argument_attributes
from torchsmelt.passes.torch.interpreter import CannotInterpret
from torchsmelt.passes.torch.torchscript.calling_conventions import TYPE_BOUND

_SIZE_GUESSES = (4, 2, 1, 8, 16, 32, 64)
_INTEGER_BOUNDS = (10, 2)
_MOST_ELEMENTS = 1 << 28


@dataclass(frozen=True)
class WantedArguments:
    """What the user has said about the arguments."""

    files: Sequence[Path] = ()
    shapes: Mapping[int | str, tuple[int, ...]] = field(default_factory=dict)


def parameters_of(function: FuncOp) -> list[tuple[SSAValue, Attribute]]:
    """The arguments that a caller gives, each with the best type that is declared for it."""
    pairs = zip(function.body.block.args, argument_attributes(function), strict=True)
    return [(x, attrs.get(TYPE_BOUND, x.type)) for x, attrs in pairs if STATE not in attrs]


def fits(arguments: Sequence[Any], kinds: Sequence[Attribute]) -> bool:
    """A pass may change a signature on purpose, as when it fixes a size or unpacks a tuple."""
    return len(arguments) == len(kinds) and all(
        isinstance(x, np.ndarray)
        and types.are_compatible(type(kind)(x.shape, DType[x.dtype.name]), kind)
        if isinstance(kind, types.TensorType)
        else isinstance(x, tuple) == isinstance(kind, types.TupleType)
        for x, kind in zip(arguments, kinds, strict=True)
    )


def guesses(function: FuncOp, shapes: Mapping[int | str, tuple[int, ...]]) -> Iterator[list[Any]]:
    """Arguments for a function of the torch dialect, with ever other open sizes and integers."""
    names = [getattr(marks.get(NAME), "data", "") for marks in argument_attributes(function)]
    for size, bound in product(_SIZE_GUESSES, _INTEGER_BOUNDS):
        maker = _Maker(function, size, bound, shapes)
        parameters = enumerate(parameters_of(function))
        yield [
            maker.make(kind, value, shapes.get(n, shapes.get(names[n])))
            for n, (value, kind) in parameters
        ]


def within_every_domain(argument: Any) -> Any:
    """The argument with its floats between 0 and 1, where log, sqrt and asin are all finite."""
    if isinstance(argument, tuple | list):
        return type(argument)(map(within_every_domain, argument))
    if isinstance(argument, np.ndarray) and "float" in argument.dtype.name:
        return np.asarray(1 / (1 + np.exp(argument.astype(np.float64))), argument.dtype)
    return 1 / (1 + np.exp(argument).item()) if isinstance(argument, float) else argument


def leaves(value: Any) -> Iterator[Any]:
    """Calling conventions unpack tuples and drop None, and that is no change."""
    if isinstance(value, tuple | list):
        for element in value:
            yield from leaves(element)
    elif value is not None:
        yield value


class _Maker:
    """Makes seeded values, with `size` for every open size and integers below `bound`."""

    def __init__(
        self, function: FuncOp, size: int, bound: int, named: Mapping[int | str, tuple[int, ...]]
    ) -> None:
        self._named = named
        self._function, self._size, self._bound = function, size, bound
        self._random = np.random.default_rng(0)

    def make(
        self, kind: Attribute, value: SSAValue | None = None, shape: Sequence[int] | None = None
    ) -> Any:
        match kind:
            case types.TensorType() if (dtype := kind.dtype or DType.float32).is_compilable:
                shape = self._shape(kind, value) if shape is None else shape
                if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
                    raise CannotInterpret(diagnostic_at(self._function, f"{kind} is too large"))
                if dtype.is_complex:
                    real, imag = self._random.standard_normal((2, *shape))
                    return np.asarray(real + 1j * imag, dtype.numpy)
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
            size = self._named.get(symbol.name, (self._size,))[0]
            return int(min(max(size, symbol.low), symbol.high))
        return self._size
