"""Tables of vectors, looked up one at a time or by the bag."""

from __future__ import annotations

import math
from typing import Any

from torchsmelt.dialects.operators.scatter import require_dense
from torchsmelt.dialects.operators.selection import run_numbers
from torchsmelt.dialects.operators.statistics import p_norm
from torchsmelt.dialects.semantics import (
    DType,
    Size,
    Tensor,
    as_size,
    composite,
    from_front,
    full,
    iota,
    require,
    where,
)

_SUM, _MEAN, _MAX = range(3)


@composite("aten.embedding")
def embedding(weight: Tensor, indices: Tensor, *_: object) -> Tensor:
    require(weight.ndim == 2, f"expected a matrix of weights, got rank {weight.ndim}")
    return weight.index([indices], wrap=False)


@composite("aten.embedding_dense_backward", "aten.embedding_backward")
def embedding_backward(
    grad: Tensor,
    indices: Tensor,
    rows: Size,
    padding: Size,
    scale_by_frequency: bool,
    sparse: bool = False,
) -> Tensor:
    require_dense(sparse)
    if scale_by_frequency:
        grad = grad / full((rows,), 0).scatter([indices], 1, "add").index([indices]).unsqueeze(-1)
    grad = where((indices != padding).unsqueeze(-1), grad, 0)
    return full((rows, grad.size(-1)), 0, grad.dtype).scatter([indices], grad, "add", wrap=False)


@composite("aten.embedding_renorm")
def embedding_renorm(weight: Tensor, indices: Tensor, max_norm: float, p: float) -> Tensor:
    rows = weight.index([indices])
    norms = p_norm(rows, p, -1, keepdim=True)
    clipped = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return weight.scatter([indices], clipped)


@composite("aten.one_hot")
def one_hot(x: Tensor, classes: Size) -> Tensor:
    classes = as_size((x.amax() + 1).item()) if classes == -1 else classes
    checked = iota(classes).index([x], wrap=False)
    return (checked.unsqueeze(-1) == iota(classes)).to(DType.int64)


@composite("aten._embedding_bag", "aten._embedding_bag_forward_only", "aten.embedding_bag")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_by_frequency: bool,
    mode: int,
    sparse: bool,
    sample_weights: Tensor | None,
    include_last_offset: bool,
    padding: Size = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gives the bags, the bag of each index, the bags' sizes, and the rows that gave the maxima."""
    require(mode in (_SUM, _MEAN, _MAX), f"expected a mode from 0 to 2, got {mode}")
    require(indices.ndim == offsets.ndim == 1, "expected vectors of indices and offsets")
    count = offsets.shape[0] - include_last_offset
    bag = run_numbers(offsets, indices.size(0))
    counted = (bag < count) & (indices != padding)
    # What is left out goes to one spare bag at the end.
    leaves_out = include_last_offset or padding != -1 or (count >= 1) is not True
    places = [where(counted, bag, count) if leaves_out else bag]
    rows = embedding(weight, indices)
    rows = rows if sample_weights is None else rows * sample_weights.unsqueeze(1)
    shape = (count + leaves_out, weight.shape[1])
    lengths = full(shape[:1], 0).scatter(places, 1, "add", wrap=False)
    if mode == _MAX:
        bags = full(shape, -math.inf, weight.dtype).scatter(places, rows, "maximum")
        length = indices.size(0)
        candidates = where(rows == bags.index(places), iota(length, 0, 2), length)
        firsts = full(shape, length).scatter(places, candidates, "minimum")
        sources = indices.pad([0], [1]).index([firsts])
        bags = where(lengths.unsqueeze(1) == 0, 0, bags)
    else:
        bags, sources = full(shape, 0, weight.dtype).scatter(places, rows, "add", False), lengths
        bags = bags / lengths.maximum(1).unsqueeze(1) if mode == _MEAN else bags
    # As in eager, a plain sum does not tell the bag of each index.
    is_plain = mode == _SUM and weight.dtype in (DType.float32, DType.float16)
    bag = bag.narrow(0, 0, 0) if is_plain and padding == -1 else bag
    lengths, sources = (t.narrow(0, 0, count).to(offsets.dtype) for t in (lengths, sources))
    return bags.narrow(0, 0, count), bag.to(offsets.dtype), lengths, sources


@composite("aten.embedding_bag.padding_idx")
def embedding_bag_with_padding(weight: Tensor, *operands: Any) -> tuple[Tensor, ...]:
    """Here alone a negative padding index counts from the end."""
    *others, padding = operands
    padding = -1 if padding is None else from_front(as_size(padding), weight.size(0))
    return embedding_bag(weight, *others, padding)  # type: ignore[call-arg]


@composite("aten._embedding_bag_dense_backward")
def embedding_bag_dense_backward(
    grad: Tensor,
    indices: Tensor,
    bag: Tensor,
    lengths: Tensor,
    sources: Tensor,
    rows: Size,
    scale_by_frequency: bool,
    mode: int,
    sample_weights: Tensor | None,
    padding: Size,
) -> Tensor:
    if mode == _MAX:
        grad = where(lengths.narrow(0, 0, grad.size(0)).unsqueeze(1) > 0, grad, 0)
        places = [sources, iota(grad.size(1))]
        return full((rows, grad.size(1)), 0, grad.dtype).scatter(places, grad, "add")
    shares = grad.pad([0, 0], [1, 0]).index([bag])
    if mode == _MEAN:
        shares = shares / lengths.pad([0], [1]).index([bag]).maximum(1).unsqueeze(1)
    shares = shares if sample_weights is None else shares * sample_weights.unsqueeze(1)
    return embedding_backward(shares, indices, rows, padding, scale_by_frequency)


@composite("aten._embedding_bag_backward")
def embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bag: Tensor,
    lengths: Tensor,
    sources: Tensor,
    rows: Size,
    scale_by_frequency: bool,
    mode: int,
    sparse: bool,
    sample_weights: Tensor | None,
    padding: Size,
) -> Tensor:
    require_dense(sparse)
    forward = indices, run_numbers(offsets, indices.size(0)), lengths, sources
    options = scale_by_frequency, mode, sample_weights, padding
    return embedding_bag_dense_backward(grad, *forward, rows, *options)


@composite("aten._embedding_bag_per_sample_weights_backward")
def embedding_bag_sample_weights_backward(
    grad: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bag: Tensor,
    mode: int,
    padding: Size,
) -> Tensor:
    shares = grad.pad([0, 0], [1, 0]).index([run_numbers(offsets, indices.size(0))])
    return where(indices != padding, (shares * embedding(weight, indices)).sum(1), 0)
