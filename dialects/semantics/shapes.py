"""Rules about dims and sizes that many ops share."""

import operator
from collections.abc import Iterable, Sequence

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.limits import MAX_RANK, MAX_TRACE_STEPS
from torchsmelt.dialects.core.sizes import Size, Truth, format_sizes
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.tracing import (
    Check,
    Rejected,
    active_tracer,
    checks_for,
    require,
)

_MAX_INT64 = 2**63 - 1


def normalize_dim(dim: int, rank: int) -> int:
    """Count `dim` from the front. As in PyTorch, a 0-d tensor accepts the dims of a vector."""
    count = max(rank, 1)
    if not -count <= dim < count:
        note = f"dim must be between {-count} and {count - 1}"
        raise Rejected(f"dim {dim} is out of range for a tensor of rank {rank}", note)
    return dim % count


def normalize_dims(dims: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """The distinct dims that exist among `dims`, in order. None means all of them."""
    if dims is None:
        return tuple(range(rank))
    found = [normalize_dim(dim, rank) for dim in ([dims] if isinstance(dims, int) else dims)]
    require(len(set(found)) == len(found), f"a dim appears more than once in {found}")
    return tuple(sorted(found)) if rank else ()


def with_size(shape: Sequence[Size], dim: int, size: Size) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


def per_dim(values: Sequence[int], count: int, name: str) -> tuple[int, ...]:
    """A window parameter for each of `count` dims. PyTorch lets one number stand for all."""
    require(len(values) in (1, count), f"expected 1 or {count} values for {name}, got {values}")
    return tuple(values) * (count // len(values))


def list_length(count: Size) -> int:
    """The length of a list that an op is about to make, which must be a constant."""
    expected = active_tracer().assumptions.list_length
    if isinstance(count, sizes.Expr) and expected is not None:
        count = same_size(count, expected, f"expected {expected} pieces, got {count}")
    length = operator.index(count)
    require(length <= MAX_TRACE_STEPS, f"a list of {length} is over the limit, {MAX_TRACE_STEPS}")
    return length


def same_size(left: Size, right: Size, message: str) -> Size:
    """Require two sizes to be equal, and give the simpler."""
    require(sizes.equal(left, right), message)
    return simpler(left, right)


def simpler(left: Size, right: Size) -> Size:
    return right if isinstance(right, int) else left


def indicator(truth: Truth) -> Size:
    """One where `truth` holds, and zero elsewhere."""
    return sizes.minimum(sizes.maximum(sizes.margin(truth) + 1, 0), 1)


def from_front(index: Size, size: Size) -> Size:
    """Count a negative index from the end."""
    return index + size * indicator(index < 0)


def broadcast_shapes(*shapes: Sequence[Size]) -> Shape:
    shape, checks = broadcast_rule(shapes)
    for check in checks:
        require(check.condition, check.message)
    return shape


def broadcast_rule(shapes: Sequence[Sequence[Size]]) -> tuple[Shape, list[Check]]:
    """The shape that all of `shapes` broadcast to, and the checks that this needs."""
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    checks: list[Check] = []
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1 or result[dim] == size:
                result[dim] = size
            elif size != 1:
                fit = sizes.any_of(expands_to(size, result[dim]), expands_to(result[dim], size))
                listed = " and ".join(map(format_sizes, shapes))
                checks += checks_for(fit, f"shapes {listed} do not broadcast at dim {dim}")
                merge = simpler if active_tracer().assumptions.strict_broadcast else sizes.broadcast
                result[dim] = merge(result[dim], size)
    return tuple(result), checks


def expands_to(size: Size, target: Size) -> Truth:
    if size == 1 or size == target:
        return True
    if active_tracer().assumptions.strict_broadcast:
        return sizes.equal(size, target)
    return sizes.any_of(sizes.equal(size, target), sizes.equal(size, 1))


def valid_shape(shape: Shape) -> list[Check]:
    """The checks that a shape given by the program needs."""
    require(len(shape) <= MAX_RANK, f"a rank of {len(shape)} is more than the limit, {MAX_RANK}")
    checks = []
    count = 1
    for size in shape:
        if type(size) is int and size >= 0:
            count *= max(size, 1)
        else:
            checks += checks_for(size >= 0, f"shape {format_sizes(shape)} has a negative size")
    require(count <= _MAX_INT64, f"the element count of shape {format_sizes(shape)} overflows")
    return checks
