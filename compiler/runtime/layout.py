"""Shape checks, result shapes and the arena layout for one set of argument shapes."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES
from torchsmelt.dialects.core.size_syntax import with_names
from torchsmelt.dialects.core.sizes import Size, Symbol, stride, substitute, symbols
from torchsmelt.dialects.memory.placement import ArenaBlock, arena_bytes, place
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.signature import Signature, describe

ConcreteShape = tuple[int, ...]

_TOLERANCE = 0.1
"""The caller is waiting, so the search for a tight arena ends sooner than at compile time."""


@dataclass(frozen=True)
class Layout:
    """Sizes here are Python integers, so none can overflow on its way to an allocation."""

    values: Mapping[Symbol, int]

    result_shapes: Mapping[int, ConcreteShape]
    """By slot."""

    blocks: Sequence[ArenaBlock]
    """The dynamic intermediates, and then the static ones."""

    arena_bytes: int
    result_bytes: int

    @classmethod
    def of(cls, signature: Signature, shapes: Sequence[ConcreteShape]) -> Self:
        values = _bind(signature, shapes)
        for margins, message in signature.checks:
            if any((margin := evaluate(size, values)) is None or margin < 0 for size in margins):
                used = {symbol.name for symbol in symbols(*margins)}
                raise ArgumentError(explained(message, signature, values, used))
        result_shapes, result_bytes = {}, 0
        for result in signature.results:
            if result.slot is not None:
                shape = tuple(_extent(size, values) for size in result.shape)
                nbytes = math.prod(size or 1 for size in shape) * result.dtype.itemsize
                if nbytes > (MAX_BUFFER_BYTES if all(shape) else 2**63 - 1):
                    raise _past_limit(f"a result of {describe(result.dtype.name, shape)}", nbytes)
                result_shapes[result.slot] = shape
                result_bytes += nbytes if all(shape) else 0
        sizes = {size: _extent(size, values) for size in {i.nbytes for i in signature.dynamic}}
        unplaced = [ArenaBlock(i.first, i.last, sizes[i.nbytes]) for i in signature.dynamic]
        blocks = place([*unplaced, *signature.static], _TOLERANCE) if unplaced else signature.static
        if (nbytes := arena_bytes(blocks)) > MAX_BUFFER_BYTES:
            raise _past_limit("the arena", nbytes)
        return cls(values, result_shapes, blocks, nbytes, result_bytes)


def evaluate(size: Size, values: Mapping[Symbol, int]) -> int | None:
    """None if the size depends on data, or divides by zero."""
    try:
        value = substitute(size, values)
    except ZeroDivisionError:
        return None
    return value if isinstance(value, int) else None


def explained(
    message: str, signature: Signature, values: Mapping[Symbol, int], used: Collection[str] = ()
) -> str:
    """The message, with a note on each symbol that it names or that is `used`."""
    names = {*re.findall(r"\w+", message), *used}
    notes = []
    for symbol, argument, dimension in signature.bindings:
        if symbol.name in names and symbol in values:
            size = signature.parameters[argument].shape[dimension]
            place = f"dimension {dimension} of {signature.label(argument)}"
            notes.append(f"note: {size} is {evaluate(size, values)}, {place}")
    return with_names("\n".join([message, *notes]), signature.dimension_names)


def _extent(size: Size, values: Mapping[Symbol, int]) -> int:
    # A size that makes no sense belongs to a branch that is not taken, or to a check that fails.
    return max(evaluate(size, values) or 0, 0)


def _past_limit(what: str, nbytes: int) -> RunError:
    return RunError(f"{what} would need {nbytes} bytes, and the limit is {MAX_BUFFER_BYTES}")


def _bind(signature: Signature, shapes: Sequence[ConcreteShape]) -> dict[Symbol, int]:
    values: dict[Symbol, int] = {}

    def mismatch(argument: int, detail: str, used: Collection[Symbol] = ()) -> ArgumentError:
        parameter = signature.parameters[argument]
        found = describe(parameter.dtype.name, shapes[argument])
        message = f"{signature.label(argument)}: expected {parameter}, got {found}: {detail}"
        shown = {symbol: values[symbol] for symbol in used}
        return ArgumentError(explained(message, signature, shown, [s.name for s in used]))

    for argument, (parameter, shape) in enumerate(zip(signature.parameters, shapes, strict=True)):
        if len(shape) != len(parameter.shape):
            raise mismatch(argument, f"the rank must be {len(parameter.shape)}")
    for symbol, argument, dimension in signature.bindings:
        size = signature.parameters[argument].shape[dimension]
        start, step = evaluate(size, {**values, symbol: 0}) or 0, int(stride(size, symbol) or 1)
        values[symbol], remainder = divmod(shapes[argument][dimension] - start, step)
        if remainder or values[symbol] < symbol.low:
            raise mismatch(argument, f"dimension {dimension} is not {size} for any {symbol.name}")
    for argument, (parameter, shape) in enumerate(zip(signature.parameters, shapes, strict=True)):
        for dimension, (size, given) in enumerate(zip(parameter.shape, shape, strict=True)):
            if (expected := evaluate(size, values)) != given:
                raise mismatch(argument, f"dimension {dimension} must be {expected}", symbols(size))
    return values
