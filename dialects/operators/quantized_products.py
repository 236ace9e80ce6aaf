"""Products of floats with weights that are bytes, or several codes to a byte."""

from __future__ import annotations

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.matrix_products import matmul, mm
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, iota, require


def unpacked(packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` codes in each row of bytes, where the low bits come first."""
    if bits not in (2, 4, 8):
        semantics.unsupported(f"codes of {bits} bits are not supported, only of 2, 4 or 8")
    shifts = (iota(8 // bits) * bits).to(DType.uint8)
    codes = (packed.unsqueeze(-1) >> shifts) & ((1 << bits) - 1)
    return codes.flatten(-2).narrow(-1, 0, count)


@composite("aten._weight_int8pack_mm")
def product_with_bytes(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    require(weight.dtype is DType.int8, f"expected weights of {DType.int8}, got {weight.dtype}")
    wide = computation_dtype(semantics.require_float(x).dtype)
    sums = mm(x.to(wide), weight.to(wide).transpose(0, 1))
    return (sums * scales.reshape((weight.size(0),)).to(wide)).to(x.dtype)


@composite("quant.matmul_rhs_group_quant")
def product_with_groups(
    x: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor, bits: int, size: int
) -> Tensor:
    """Brevitas's linear layer. Each `size` codes of a row have a scale and a zero point."""
    is_bytes = packed.ndim == 2 and packed.dtype.is_integer and packed.dtype.bits == 8
    require(is_bytes and size > 0, "expected a matrix of bytes, and groups of a positive size")
    rows, depth = packed.size(0), x.size(-1)
    message = f"expected {depth} codes of {bits} bits in a row, got {packed.size(1)} bytes"
    require(sizes.equal(packed.size(1) * 8, depth * bits), message)
    wide, shape = computation_dtype(semantics.require_float(x).dtype), (rows, depth // size)
    codes = unpacked(packed.to(DType.uint8), bits, depth).reshape((*shape, size))
    scales, zeros = (each.reshape((*shape, 1)).to(wide) for each in (scales, zeros))
    weight = ((codes.to(wide) - zeros) * scales).reshape((rows, depth))
    return matmul(x.to(wide), weight.transpose(0, 1)).to(x.dtype)
