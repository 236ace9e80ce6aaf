"""Products of matrices and vectors, and the contractions that come down to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.arithmetic import promoted, scaled
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, composite, require

Labelled = tuple[Tensor, list[Hashable]]


def _require_ranks(*expected: tuple[Tensor, int]) -> None:
    for x, rank in expected:
        require(x.ndim == rank, f"expected a tensor of rank {rank}, got rank {x.ndim}")


def _of_ranks(left: int, right: int) -> Callable[[Tensor, Tensor], Tensor]:
    def product(a: Tensor, b: Tensor) -> Tensor:
        _require_ranks((a, left), (b, right))
        return a @ b if left == right > 1 else matmul(a, b)

    return product


mm, bmm, mv, dot = _of_ranks(2, 2), _of_ranks(3, 3), _of_ranks(2, 1), _of_ranks(1, 1)


@composite("aten.matmul", "aten.linalg_matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    require(a.ndim > 0 and b.ndim > 0, "a 0-d tensor is not a vector or a matrix")
    if b.ndim == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if b.ndim == 2:
        return (_as_rows(a) @ b).reshape((*a.shape[:-1], b.shape[1]))
    if a.ndim == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    batch = semantics.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.expand(batch + a.shape[-2:]) @ b.expand(batch + b.shape[-2:])


def _as_rows(x: Tensor) -> Tensor:
    return x.reshape((sizes.product(x.shape[:-1]), x.shape[-1]))


@composite("aten.linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    semantics.require_same_dtype(x, weight, bias)
    if bias is not None and bias.ndim == 1 and weight.ndim == 2 and x.ndim > 0:
        rows = _as_rows(x) @ weight.transpose(0, 1) + bias
        return rows.reshape((*x.shape[:-1], weight.shape[0]))
    product = matmul(x, weight.transpose(0, -1))
    return product if bias is None else product + bias


def _added_to(multiply: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def add_product(x: Tensor, a: Tensor, b: Tensor, beta: Number = 1, alpha: Number = 1) -> Tensor:
        x, product = promoted(x, multiply(a, b))
        shape = semantics.broadcast_shapes(x.shape, product.shape)
        require(len(shape) == product.ndim, f"a tensor of rank {x.ndim} cannot be added")
        if not x.dtype.is_inexact:
            beta, alpha = (semantics.as_tensor(factor, x.dtype).item() for factor in (beta, alpha))
        term = semantics.as_tensor(scaled(product, alpha, x.dtype))
        # With a `beta` of zero, not even a NaN in `x` counts.
        return term if semantics.is_constant(beta, 0) else term + scaled(x, beta, x.dtype)

    return add_product


@composite("aten.addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: Number = 1, alpha: Number = 1) -> Tensor:
    _require_ranks((a, 3), (b, 3))
    count = semantics.same_size(a.size(0), b.size(0), "expected equally many matrices")
    if computation_dtype(x.dtype) is x.dtype or count == 0:
        return _added_to(lambda a, b: bmm(a, b).reduce("add", 0))(x, a, b, beta, alpha)

    def add_one(index: Size, total: Tensor, factor: Number = 1) -> list[Tensor]:
        return [_added_to(mm)(total, a.select(0, index), b.select(0, index), factor, alpha)]

    # Eager rounds a 16-bit sum after each matrix. An empty stack gets a first one of zeros.
    missing = [sizes.maximum(1 - count, 0), 0, 0]
    a, b = (stack.pad([0, 0, 0], missing) for stack in (a, b))
    rest = sizes.maximum(count - 1, 0)
    first = add_one(0, x, beta)
    return semantics.loop(rest, lambda index, total: add_one(index + 1, total), *first)[0]


@composite("aten.outer", "aten.ger")
def outer(a: Tensor, b: Tensor) -> Tensor:
    _require_ranks((a, 1), (b, 1))
    return a.unsqueeze(1) * b


@composite("aten.inner")
def inner(a: Tensor, b: Tensor) -> Tensor:
    return tensordot(a, b, [-1], [-1]) if a.ndim and b.ndim else a * b


@composite("aten.linalg_vecdot")
def vecdot(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    return (a.conj() * b).sum(dim)


@composite("aten.kron")
def kron(a: Tensor, b: Tensor) -> Tensor:
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    coarse = a.reshape(size for outer in left for size in (outer, 1))
    fine = b.reshape(size for inner in right for size in (1, inner))
    return (coarse * fine).reshape(outer * inner for outer, inner in zip(left, right, strict=True))


@composite("aten.linalg_cross")
def cross(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    def rotated(x: Tensor, steps: int) -> Tensor:
        require(sizes.equal(x.size(dim), 3), f"expected size 3 at dim {dim}, got {x.size(dim)}")
        return x.movedim(dim, 0).index([semantics.iota(3) - steps]).movedim(0, dim)

    return rotated(a, 2) * rotated(b, 1) - rotated(a, 1) * rotated(b, 2)


@composite("aten.trace")
def trace(x: Tensor) -> Tensor:
    _require_ranks((x, 2))
    diagonal = semantics.iota(sizes.minimum(*x.shape))
    return x.index([diagonal, diagonal]).sum()


@composite("aten.tensordot")
def tensordot(a: Tensor, b: Tensor, dims_a: list[int], dims_b: list[int]) -> Tensor:
    are_paired = len(dims_a) == len(dims_b) <= min(a.ndim, b.ndim)
    require(are_paired, "expected as many dims of each tensor")
    left: list[Hashable] = [("a", dim) for dim in range(a.ndim)]
    right: list[Hashable] = [("b", dim) for dim in range(b.ndim)]
    for dim_a, dim_b in zip(dims_a, dims_b, strict=True):
        right[semantics.normalize_dim(dim_b, b.ndim)] = left[semantics.normalize_dim(dim_a, a.ndim)]
    free = [label for label in left + right if (label in left) != (label in right)]
    return contract([(a, left), (b, right)], free)


@composite("aten.bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = einsum("...i,oij,...j->...o", [a, weight, b])
    return product if bias is None else product + bias


@composite("aten._trilinear")
def trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    missing_a: list[int],
    missing_b: list[int],
    missing_c: list[int],
    summed: list[int],
    *_: object,
) -> Tensor:
    rank = a.ndim + len(missing_a)

    def without(dims: list[int]) -> list[Hashable]:
        dropped = {semantics.normalize_dim(dim, rank) for dim in dims}
        return [dim for dim in range(rank) if dim not in dropped]

    operands = [(a, without(missing_a)), (b, without(missing_b)), (c, without(missing_c))]
    return contract(operands, without(summed))


@composite("aten.einsum")
def einsum(equation: str, tensors: list[Tensor], *_: object) -> Tensor:
    inputs, arrow, output = equation.replace(" ", "").replace("...", "*").partition("->")
    terms = inputs.split(",")
    require(len(terms) == len(tensors), f'"{equation}" does not have {len(tensors)} operands')

    def labels(term: str, hidden: int) -> list[Hashable]:
        """An ellipsis stands for dims that are numbered from the last, so that they broadcast."""
        before, star, after = term.partition("*")
        require(all(map(str.isalpha, before + after)), f'"{equation}" is not a valid equation')
        return [*before, *(range(-hidden, 0) if star else ()), *after]

    written = zip(tensors, terms, strict=True)
    hidden = [x.ndim - len(term) + 1 if "*" in term else 0 for x, term in written]
    if not arrow:
        unrepeated = (c for c, n in Counter(inputs).items() if n == 1 and c.isalpha())
        output = "*" + "".join(sorted(unrepeated))
    operands = list(zip(tensors, map(labels, terms, hidden), strict=True))
    return contract(operands, labels(output, max(hidden)))


def contract(operands: Sequence[Labelled], output: list[Hashable]) -> Tensor:
    """Multiply tensors whose dims have labels, and sum over the labels that are not in `output`."""
    result, *rest = map(_without_repeats, operands)
    for position, operand in enumerate(rest):
        later = [label for _, labels in rest[position + 1 :] for label in labels]
        result = _contract_pair(result, operand, output + later)
    x, labels = _summed(result, output)
    require(set(output) <= set(labels), "a subscript of the output is in no operand")
    return x.permute(labels.index(label) for label in output)


def _without_repeats(operand: Labelled) -> Labelled:
    x, labels = operand
    require(len(labels) == x.ndim, f"a tensor of rank {x.ndim} has {len(labels)} subscripts")
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return operand
    indices = []
    for label, size in zip(labels, x.shape, strict=True):
        first = x.shape[labels.index(label)]
        size = semantics.same_size(size, first, f"the dims named {label} differ")
        indices.append(semantics.iota(size, distinct.index(label), len(distinct)))
    return x.index(indices), distinct


def _summed(operand: Labelled, kept: list[Hashable]) -> Labelled:
    x, labels = operand
    dims = [dim for dim, label in enumerate(labels) if label not in kept]
    return x.sum(dims) if dims else x, [label for label in labels if label in kept]


def _contract_pair(first: Labelled, second: Labelled, kept: list[Hashable]) -> Labelled:
    (a, left), (b, right) = _summed(first, kept + second[1]), _summed(second, kept + first[1])
    size = dict(zip(left, a.shape, strict=True))
    for label, extent in zip(right, b.shape, strict=True):
        (size[label],) = semantics.broadcast_shapes([size.get(label, 1)], [extent])
    batch = [label for label in left if label in right and label in kept]
    inner = [label for label in left if label in right and label not in kept]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def grouped(x: Tensor, labels: list[Hashable], *groups: list[Hashable]) -> Tensor:
        order = [label for group in groups for label in group]
        x = x.permute(map(labels.index, order)).expand(size[label] for label in order)
        return x.reshape(sizes.product(size[label] for label in group) for group in groups)

    a, b = promoted(grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns))
    labels = batch + rows + columns
    return (a @ b if inner else a * b).reshape(size[label] for label in labels), labels


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.mm": mm,
    "aten.bmm": bmm,
    "aten.mv": mv,
    "aten.dot": dot,
    "aten.vdot": lambda a, b: dot(a.conj(), b),
    "aten._int_mm": lambda a, b: mm(a.to(DType.int32), b.to(DType.int32)),
    "aten.addmm": _added_to(mm),
    "aten.addmv": _added_to(mv),
    "aten.addr": _added_to(outer),
    "aten.baddbmm": _added_to(bmm),
}
