"""The orders in memory that PyTorch traced, and giving a program's results its exact strides."""

from collections.abc import Callable, Sequence

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint
from xdsl.ir import Attribute

from torchsmelt.dialects.core.convention import order_mark

_TYPICAL_SIZE = 64
"""Stands for a size that depends on data."""


def is_dense(example: torch.Tensor) -> bool:
    """Whether the tensor is some permutation of a contiguous one, and starts its storage."""
    if example.layout != torch.strided or example.is_nested:
        return False
    shape, strides = hints(example.shape), hints(example.stride())
    has_gaps = not _is_alike(shape, strides, _dense_strides(shape, memory_order(example)))
    return 0 in shape or not (has_gaps or optimization_hint(example.storage_offset(), 1))


def traced_order(example: object) -> tuple[int, ...] | None:
    """The dims of a real tensor from the outermost in memory, unless it is row-major."""
    if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
        return None
    if example.is_nested or example.is_complex():
        return None
    shape, strides, order = hints(example.shape), hints(example.stride()), memory_order(example)
    long = [dim for dim in order if shape[dim] > 1]
    has_order = all(shape) and all(strides[dim] for dim in long) and long != sorted(long)
    return tuple(order) if has_order else None


def order_marks(examples: Sequence[object]) -> dict[int, dict[str, Attribute]]:
    """By position, the marks with which a program takes or gives each tensor as it lies."""
    orders = enumerate(map(traced_order, examples))
    return {position: order_mark(order) for position, order in orders if order}


def kept_orders(arguments: Sequence[object], results: Sequence[object]) -> list[object]:
    """The results that are channels-last, or lie as an argument does, and None for the others."""
    kept = {(0, 2, 3, 1), (0, 2, 3, 4, 1), *map(traced_order, arguments)}
    return [result if traced_order(result) in kept else None for result in results]


def restrider(example: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """A function that lays a program's result out like the example, without any gaps it has."""
    order = memory_order(example)
    is_static = all(isinstance(size, int) for size in (*example.shape, *example.stride()))
    fixed = example.stride() if is_static and is_dense(example) else None
    contiguous = tuple(_dense_strides(hints(example.shape), sorted(order)))
    if fixed == contiguous or (fixed is None and order == sorted(order)):
        return lambda tensor: tensor

    def restride(tensor: torch.Tensor) -> torch.Tensor:
        shape, strides = tensor.shape, fixed or _dense_strides(tensor.shape, order)
        if _is_alike(shape, tensor.stride(), strides):
            return tensor.as_strided_(shape, strides)
        return tensor.new_empty_strided(shape, strides).copy_(tensor)

    return restride


def hints(sizes: Sequence[int | torch.SymInt]) -> list[int]:
    """Comparing the symbolic sizes themselves would add guards to the compiled function."""
    return [optimization_hint(size, _TYPICAL_SIZE) for size in sizes]


def memory_order(example: torch.Tensor) -> list[int]:
    """The dims from the outermost in. One of size 1 lies inside another that has its stride."""
    shape, strides = hints(example.shape), hints(example.stride())
    return sorted(range(len(shape)), key=lambda dim: (-strides[dim], shape[dim] <= 1))


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return strides


def _is_alike(shape: Sequence[int], strides: Sequence[int], others: Sequence[int]) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, others, strict=True))
