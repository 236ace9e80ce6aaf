"""The primitives that make, rearrange, cut, pad and join tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Region

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Size
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitives import Ints
from torchsmelt.dialects.semantics.shapes import with_size
from torchsmelt.dialects.syntax import int_attribute
from torchsmelt.dialects.torch import TensorLiteral
from torchsmelt.dialects.upstream.forms import integers
from torchsmelt.passes.linalg.emitter import INDEX, ScalarValue
from torchsmelt.passes.linalg.scalar_functions import as_integer, converted
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, linalg_of


def signless_literal(literal: TensorLiteral) -> TensorLiteral:
    literal = _as_bytes(literal) if literal.dtype is DType.uint8 else literal
    return replace(literal, is_signless=True) if literal.dtype.is_integer else literal


def _as_bytes(literal: TensorLiteral) -> TensorLiteral:
    array = None if literal.array is None else literal.array.view(np.int8)
    return replace(literal, dtype=DType.int8, array=array)


def constant(out: TensorEmitter, literal: TensorLiteral) -> TensorValue:
    shape, dtype = literal.shape, literal.dtype
    if 0 in shape:
        return out.empty(shape, dtype)
    if literal.key is None and literal.array is not None and literal.is_splat:
        return out.filled(shape, literal.array.flat[0].item(), dtype)
    if literal.key is not None and dtype is DType.bool:  # IREE crashes on a resource of i1.
        return out.mapped(shape, dtype, lambda x: x.differs(0), constant(out, _as_bytes(literal)))
    return out.tensor("arith.constant", (), shape, dtype, value=signless_literal(literal))


@linalg_of(primitives.literal)
def literal(out: TensorEmitter, shape: Shape, array: Array) -> TensorValue:
    return constant(out, TensorLiteral.of(array))


@linalg_of(primitives.full)
def full(
    out: TensorEmitter, shape: Shape, value: TensorValue | Expr | float, dtype: DType
) -> TensorValue:
    """`value` is a constant, a size, or a run-time float in a 0-d tensor."""
    if isinstance(value, TensorValue):
        return out.mapped(shape, dtype, lambda x: converted(x, dtype), broadcast(out, shape, value))
    if isinstance(value, Expr):
        size = as_integer(out.size(value))
        return out.mapped(shape, dtype, lambda: converted(size, dtype))
    return out.filled(shape, value, dtype)


@linalg_of(primitives.iota)
def iota(out: TensorEmitter, shape: Shape, *_: Size) -> TensorValue:
    return positions(out, shape, 0)


def positions(out: TensorEmitter, shape: Shape, dim: int) -> TensorValue:
    """Each element's index along `dim`."""
    return out.mapped(shape, DType.int64, lambda: as_integer(out.position(dim)))


@linalg_of(primitives.broadcast)
def broadcast(out: TensorEmitter, shape: Shape, x: TensorValue, *_: Shape) -> TensorValue:
    if x.shape == shape:
        return x
    if x.number is not None or 0 in shape:
        return out.filled(shape, 0 if x.number is None else x.number, x.dtype)
    x = x.unbroadcast or x
    added = len(shape) - len(x.shape)
    pairs = list(zip(x.shape, shape[added:], strict=True))
    if not out.is_strict and any(_may_stretch(*pair) for pair in pairs):

        def element(index: list[ScalarValue]) -> ScalarValue:
            lasts = (out.size(size - 1) for size in x.shape)
            return out.extract(x, map(ScalarValue.minimum, index[added:], lasts))

        return out.tabulated(shape, x.dtype, element)
    x = out.cast(x, tuple(1 if size == 1 else target for size, target in pairs))
    if x.shape == shape:
        return x
    stretched = TensorValue(x.value, shape, x.dtype, unbroadcast=x)
    return replace(stretched, value=out.mapped(shape, x.dtype, lambda x: x, stretched).value)


def _may_stretch(size: Size, target: Size) -> bool:
    """Whether only the run-time value of a size says if it broadcasts, which no map can spell."""
    return size not in (1, target) and target != 1 and sizes.equal(size, 1) is not False


@linalg_of(primitives.reshape)
def reshape(out: TensorEmitter, shape: Shape, x: TensorValue, *_: Shape) -> TensorValue:
    """Collapse each run of dims that covers as many elements in both shapes, and expand it."""
    if x.shape == shape:
        return x
    if x.number is not None or 0 in (*shape, *x.shape):
        return out.filled(shape, 0 if x.number is None else x.number, x.dtype)
    if not (shape and x.shape):
        wanted, shape = shape, (1,) * len(shape)
        x, runs = out.cast(x, (1,) * len(x.shape)), []
    else:
        wanted, runs = shape, list(_equal_runs(x.shape, shape))
    if len(runs) < len(x.shape):
        merged = tuple(sizes.product(x.shape[dim] for dim in old) for old, _ in runs)
        groups = _groups([old for old, _ in runs])
        x = out.tensor("tensor.collapse_shape", [x.value], merged, x.dtype, reassociation=groups)
    x = out.cast(x, tuple(sizes.product(shape[dim] for dim in new) for _, new in runs))
    if len(runs) < len(shape):
        operands, lists = out.size_lists(static_output_shape=shape)
        lists["reassociation"] = _groups([new for _, new in runs])
        x = out.tensor("tensor.expand_shape", [x.value, *operands], shape, x.dtype, **lists)
    return out.cast(x, wanted)


def _equal_runs(old: Shape, new: Shape) -> Iterator[tuple[range, range]]:
    start = begin = 0
    for end in range(1, len(old)):
        count = sizes.product(old[start:end])
        stops = (n for n in range(begin + 1, len(new)) if sizes.product(new[begin:n]) == count)
        if (stop := next(stops, None)) is not None:
            yield range(start, end), range(begin, stop)
            start, begin = end, stop
    yield range(start, len(old)), range(begin, len(new))


def _groups(runs: Sequence[range]) -> Attribute:
    return ArrayAttr([ArrayAttr(map(int_attribute, run)) for run in runs])


@linalg_of(primitives.permute)
def permute(out: TensorEmitter, shape: Shape, x: TensorValue, order: Ints) -> TensorValue:
    moved = [dim for dim in order if x.shape[dim] != 1]
    if moved == sorted(moved) or x.number is not None:
        return reshape(out, shape, x)
    return out.named("transpose", [x.value], out.empty(shape, x.dtype), permutation=integers(order))


@linalg_of(primitives.flip)
def flip(out: TensorEmitter, shape: Shape, x: TensorValue, dims: Ints) -> TensorValue:
    def element(index: list[ScalarValue]) -> ScalarValue:
        for dim in dims:
            index[dim] = out.size(shape[dim] - 1) - index[dim]
        return out.extract(x, index)

    return out.tabulated(shape, x.dtype, element)


@linalg_of(primitives.slice)
def slice_(
    out: TensorEmitter, shape: Shape, x: TensorValue, dim: int, start: Size, _: Size, step: int
) -> TensorValue:
    rank = len(shape)
    return part(
        out, x, with_size((0,) * rank, dim, start), shape, with_size((1,) * rank, dim, step)
    )


def part(
    out: TensorEmitter, x: TensorValue, starts: Shape, shape: Shape, steps: Shape
) -> TensorValue:
    if x.number is not None:
        return out.filled(shape, x.number, x.dtype)
    operands, lists = out.size_lists(
        static_offsets=starts, static_sizes=shape, static_strides=steps
    )
    return out.tensor("tensor.extract_slice", [x.value, *operands], shape, x.dtype, **lists)


def inserted(
    out: TensorEmitter, x: TensorValue, whole: TensorValue, starts: Shape, steps: Shape = ()
) -> TensorValue:
    operands, lists = out.size_lists(
        static_offsets=starts, static_sizes=x.shape, static_strides=steps or (1,) * len(starts)
    )
    return whole.held_in(
        out.make("tensor.insert_slice", [x.value, whole.value, *operands], **lists)
    )


@linalg_of(primitives.slice_scatter)
def slice_scatter(
    out: TensorEmitter,
    shape: Shape,
    x: TensorValue,
    values: TensorValue,
    dim: int,
    start: Size,
    step: int,
) -> TensorValue:
    rank = len(shape)
    starts, steps = with_size((0,) * rank, dim, start), with_size((1,) * rank, dim, step)
    return inserted(out, values, x, starts, steps)


@linalg_of(primitives.pad)
def pad(
    out: TensorEmitter,
    shape: Shape,
    x: TensorValue,
    lows: Shape,
    highs: Shape,
    value: TensorValue | Expr | float,
) -> TensorValue:
    """A negative amount cuts, which `tensor.pad` cannot do."""
    if any((amount >= 0) is not True for amount in (*lows, *highs)):
        dims = list(zip(x.shape, lows, highs, shape, strict=True))
        starts = tuple(_clamped(-low, size) for size, low, _, _ in dims)
        ends = (_clamped(size + high, size) for size, _, high, _ in dims)
        kept = tuple(sizes.maximum(end - start, 0) for start, end in zip(starts, ends, strict=True))
        if 0 in kept:
            return full(out, shape, value, x.dtype)
        x = part(out, x, starts, kept, (1,) * len(shape))
        lows = tuple(_clamped(low, padded) for _, low, _, padded in dims)
        highs = tuple(n - low - size for n, low, size in zip(shape, lows, kept, strict=True))
    if all(amount == 0 for amount in (*lows, *highs)):
        return out.cast(x, shape)
    if isinstance(value, TensorValue | Expr) or sizes.symbols(*lows, *highs):
        return inserted(out, x, full(out, shape, value, x.dtype), lows)
    with out.inside(*[INDEX] * len(shape)) as block:
        out.emit("tensor.yield", [out.constant(value, x.dtype).value])
    _, lists = out.size_lists(static_low=lows, static_high=highs)
    return out.tensor("tensor.pad", [x.value], shape, x.dtype, regions=[Region(block)], **lists)


def _clamped(size: Size, most: Size) -> Size:
    return sizes.minimum(sizes.maximum(size, 0), most)


@linalg_of(primitives.concatenate)
def concatenate(
    out: TensorEmitter, shape: Shape, xs: Sequence[TensorValue], dim: int
) -> TensorValue:
    pieces = [out.cast(x, with_size(shape, dim, x.shape[dim])).value for x in xs]
    return out.tensor("tensor.concat", pieces, shape, xs[0].dtype, dim=int_attribute(dim))
