"""PyTorch's products with 4-bit weights, in ordinary ops.

How it packs those depends on the CPU, so the ops mean something only beside the running PyTorch.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from torchsmelt.frontend.pytorch.graphs import aten


@cache
def _layout() -> tuple[int, bool]:
    """The rows in a block, and whether a byte pairs its two halves and not two neighbours.

    A block is stored column by column.
    """
    with _disable_current_modes():
        probe = torch.zeros(128, 2, dtype=torch.int32)
        probe[1, 0], probe[:, 1] = 1, 15
        packed = torch._convert_weight_to_int4pack_for_cpu(probe, 1).flatten().tolist()
    return 2 * packed.index(0xFF), packed[0] == 0


def _runs(rows: int) -> Iterator[tuple[slice, int, bool]]:
    """The rows in whole blocks and those in a last, shorter one, each with their layout."""
    size, pairs_halves = _layout()
    whole = rows - rows % size
    if whole:
        yield slice(0, whole), size, pairs_halves
    if whole < rows:
        yield slice(whole, rows), rows - whole, False


def _nibbles(packed: Tensor, dim: int) -> Tensor:
    """The low and the high half of each byte, along a new dim that counts from the end."""
    shifts = torch.arange(0, 8, 4, dtype=torch.uint8).view(2, *[1] * (-1 - dim))
    return (packed.unsqueeze(dim) >> shifts) & 15


def _pack(codes: Tensor, inner_tiles: int) -> Tensor:
    parts, depth = [], codes.shape[1]
    for rows, size, pairs_halves in _runs(codes.shape[0]):
        blocks = codes[rows].to(torch.uint8).reshape(-1, size, depth).transpose(1, 2)
        low, high = blocks.chunk(2, -1) if pairs_halves else (blocks[..., ::2], blocks[..., 1::2])
        parts.append((low | high << 4).reshape(-1, depth // 2))
    return torch.cat(parts)


def _product(x: Tensor, packed: Tensor, group_size: int, scales_and_offsets: Tensor) -> Tensor:
    parts, depth = [], packed.shape[1] * 2
    for rows, size, pairs_halves in _runs(packed.shape[0]):
        codes = _nibbles(packed[rows].reshape(-1, depth, size // 2), -2 if pairs_halves else -1)
        parts.append(codes.transpose(0, 1).reshape(depth, -1))
    # A product keeps two codes to a byte only if they are neighbours along its depth.
    codes = torch.cat(parts, 1)
    groups = _nibbles(codes[::2] | codes[1::2] << 4, -2).reshape(-1, group_size, codes.shape[1])
    scales, offsets = scales_and_offsets[:, None].float().unbind(-1)
    weight = (groups.float() - 8) * scales + offsets
    return (x.float() @ weight.reshape(depth, -1)).to(x.dtype)


def _pack_with_scales(codes: Tensor, scales: Tensor, bias: Tensor | None, *sizes: int) -> Tensor:
    if torch._C._has_kleidiai:
        raise NotImplementedError("KleidiAI has a layout of its own")
    return torch.cat([x.flatten().float() for x in (codes, scales, bias) if x is not None])


def _dynamic_product(x: Tensor, packed: Tensor, group_size: int, depth: int, rows: int) -> Tensor:
    """Each row of `x` is quantised to int8 first."""
    if not packed.is_floating_point():
        raise NotImplementedError("KleidiAI has a layout of its own")
    counts = [rows * depth // 2, rows * depth // group_size]
    codes, scales, bias = packed.split_with_sizes([*counts, packed.numel() - sum(counts)])
    groups = _nibbles(codes.to(torch.uint8), -1).reshape(rows, -1, group_size).float()
    weight = ((groups - 8) * scales.view(rows, -1, 1)).view(rows, depth)

    wide = x.float()
    least, most = wide.amin(-1, True).clamp(max=0), wide.amax(-1, True).clamp(min=0)
    factor = torch.where(least == most, 1, torch.full_like(most, 255) / (most - least))
    least, most, steps = least * factor, most * factor, wide * factor
    zero = torch.where((least - 128) + (most + 127) > 0, -128 - least, 127 - most)
    zero = zero.clamp(-128, 127).round()
    ties_away_from_zero = steps.trunc() + (steps.frac() * 2).trunc()
    centred = (ties_away_from_zero + zero).clamp(-128, 127) - zero
    result: Tensor = centred @ weight.t() * factor.reciprocal()
    if bias.numel():
        # A view would keep all of `packed` in the program, where a byte takes a whole f32.
        result = result + bias.index_select(0, torch.arange(rows))
    return result.to(x.dtype)


PACKED_OPS: dict[Any, Callable[..., Tensor]] = {
    aten._convert_weight_to_int4pack_for_cpu.default: _pack,
    aten._weight_int4pack_mm_for_cpu.default: _product,
    aten._dyn_quant_pack_4bit_weight.default: _pack_with_scales,
    aten._dyn_quant_matmul_4bit.default: _dynamic_product,
}
