"""PT2E's and torchao's ops between floats and integers with a scale and a zero point.

They differ in where they round and in which dtype, and each is followed here step by step.
"""

from __future__ import annotations

from collections.abc import Sequence

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators import fake_quantization
from torchsmelt.dialects.semantics import (
    DType,
    Operand,
    Size,
    Tensor,
    as_tensor,
    composite,
    require,
    where,
)

_PT2E = "quantized_decomposed."
_OVERLOADS = ("", ".tensor", ".tensor2")
_EPSILON = 2.0**-23


def _number(value: Operand, dtype: DType) -> Tensor:
    return as_tensor(value, dtype).reshape(())


def _along(values: Tensor, x: Tensor, dim: int) -> Tensor:
    dim = semantics.normalize_dim(dim, x.ndim)
    return values.reshape(semantics.with_size((1,) * x.ndim, dim, values.numel()))


def _in_steps(x: Tensor, scale: Tensor) -> Tensor:
    return (semantics.require_float(x) * (1 / scale).rounded()).rounded()


def _stored(levels: Tensor, low: Operand, high: Operand, dtype: DType) -> Tensor:
    dtype = DType.uint8 if dtype is DType.uint4 else dtype
    if not (dtype.is_integer and dtype.is_compilable):
        semantics.unsupported(f"quantising to {dtype} is not supported")
    return levels.rounded().clamp(low, high).to(dtype)


def _dequantized(x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """`(x - zero) * scale`, as PyTorch promotes it."""
    if zero is not None and semantics.result_type(x, zero).bits == 8:
        x, zero = x - zero, None  # This may wrap around.
    operands = [x, scale] if zero is None else [x, scale, zero]
    wide = semantics.result_type(*operands)
    if wide is DType.float64 and x.dtype.bits == 8 and dtype is not wide:
        # Observers only widen scales that they found in f32, and products are fast only in that.
        wide = DType.float32
    centred = x.to(wide) if zero is None else (x.to(wide) - zero.to(wide)).rounded()
    return (centred * scale.to(wide)).rounded().to(dtype)


@composite(*(f"{_PT2E}quantize_per_tensor{overload}" for overload in _OVERLOADS))
def quantize_per_tensor(
    x: Tensor, scale: Operand, zero: Operand, low: Operand, high: Operand, dtype: DType
) -> Tensor:
    wide = computation_dtype(semantics.require_float(x).dtype)
    levels = (x.to(wide) * (1 / _number(scale, DType.float64)).to(wide)).round()
    return _stored(levels + _number(zero, wide), _number(low, wide), _number(high, wide), dtype)


@composite(*(f"{_PT2E}dequantize_per_tensor{overload}" for overload in _OVERLOADS))
def dequantize_per_tensor(
    x: Tensor,
    scale: Operand,
    zero: Operand,
    low: object,
    high: object,
    dtype: object,
    result: DType | None = None,
) -> Tensor:
    result = result or DType.float32
    centred = (x.to(result) - _number(zero, result)).rounded()
    return (centred * _number(scale, computation_dtype(result))).to(result)


@composite(f"{_PT2E}quantize_per_channel")
def quantize_per_channel(
    x: Tensor, scales: Tensor, zeros: Tensor | None, dim: int, low: int, high: int, dtype: DType
) -> Tensor:
    levels = _in_steps(x.to(computation_dtype(x.dtype)), _along(scales, x, dim)).round()
    return _stored(levels if zeros is None else levels + _along(zeros, x, dim), low, high, dtype)


@composite(f"{_PT2E}dequantize_per_channel")
def dequantize_per_channel(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    dim: int,
    low: object,
    high: object,
    dtype: object,
    result: DType | None = None,
) -> Tensor:
    zeros = None if zeros is None else _along(zeros, x, dim)
    return _dequantized(x, _along(scales, x, dim), zeros, result or DType.float32)


@composite(f"{_PT2E}fake_quant_per_channel")
def fake_quantize_per_channel(
    x: Tensor, scales: Tensor, zeros: Tensor, dim: int, low: int, high: int
) -> Tensor:
    scales, zeros = scales.to(DType.float32), zeros.to(DType.int32)
    return fake_quantization.per_channel(x, scales, zeros, dim, low, high)


@composite(f"{_PT2E}quantize_per_token")
def quantize_per_token(
    x: Tensor, scales: Tensor, zeros: Tensor | None, low: int, high: int, dtype: DType
) -> Tensor:
    """Unlike the ops for a tensor or a channel, this adds the zero point before it rounds."""
    steps = _in_steps(x, scales)
    return _stored((steps if zeros is None else steps + zeros).rounded().round(), low, high, dtype)


@composite(f"{_PT2E}dequantize_per_token")
def dequantize_per_token(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    low: object,
    high: object,
    dtype: object,
    result: DType,
) -> Tensor:
    return _dequantized(x, scales, zeros, result)


def _in_groups(
    x: Tensor, scales: Tensor, zeros: Tensor | None, size: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The three with a last dim for the members of a group. One group may be a shorter row."""
    require(x.ndim == 2 and size > 1, "expected a matrix, and groups of more than one element")
    width = sizes.minimum(size, x.size(1))
    shape = (x.size(0), x.size(1) // width, 1)

    def for_each_group(values: Tensor) -> Tensor:
        return values.reshape((1, 1, 1) if values.numel() == 1 else shape)

    grouped = x.reshape((*shape[:2], width))
    return grouped, for_each_group(scales), None if zeros is None else for_each_group(zeros)


@composite(f"{_PT2E}quantize_per_channel_group")
def quantize_per_group(
    x: Tensor, scales: Tensor, zeros: Tensor | None, low: int, high: int, dtype: DType, size: int
) -> Tensor:
    grouped = _in_groups(x, scales, zeros, size)
    return quantize_per_token(*grouped, low, high, dtype).reshape(x.shape)


@composite(f"{_PT2E}dequantize_per_channel_group")
def dequantize_per_group(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    low: object,
    high: object,
    dtype: object,
    size: int,
    result: DType | None = None,
) -> Tensor:
    grouped = _in_groups(x, scales, zeros, size)
    return _dequantized(*grouped, result or DType.float32).reshape(x.shape)


def _span(x: Tensor, dims: Sequence[int] | None) -> tuple[Tensor, Tensor]:
    """The least and the greatest of the values and zero."""
    semantics.require_float(x)
    return x.amin(dims, keepdim=True).minimum(0), x.amax(dims, keepdim=True).maximum(0)


def _zero_point(zero: Tensor, low: float, high: float, dtype: DType) -> Tensor:
    """Clamp a whole number. Where it passes through a byte, a product can tell its range."""
    zero = zero.rounded().clamp(low, high)
    for byte in (DType.int8, DType.uint8):
        least, most = _limits(byte, None, None)
        if least <= low and high <= most:
            return zero.to(byte).to(dtype)
    return zero.to(dtype)


@composite(f"{_PT2E}choose_qparams.tensor")
def choose_parameters(
    x: Tensor, low: int, high: int, eps: float, dtype: object
) -> tuple[Tensor, Tensor]:
    least, most = (each.reshape((1,)) for each in _span(x, None))
    scale = ((most - least).rounded() / (high - low)).rounded().to(DType.float32).maximum(eps)
    zero = low - (least / scale).round()
    return scale.to(DType.float64), _zero_point(zero, low, high, DType.int64)


@composite(f"{_PT2E}choose_qparams_symmetric.tensor")
def choose_symmetric_parameters(
    x: Tensor, low: int, high: int, eps: float, dtype: DType
) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax().reshape((1,)) / ((high - low) / 2)).rounded()
    zero = semantics.full((1,), 128 if dtype is DType.uint8 else 0, DType.int64)
    return scale.to(DType.float32).maximum(eps).to(DType.float64), zero


@composite(f"{_PT2E}choose_qparams_per_token")
def choose_token_parameters(x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """The results have the dtypes of PyTorch's type rule, where eager's have that of `x`."""
    require(dtype is DType.int8, f"expected the dtype {DType.int8}, got {dtype}")
    most = x.abs().amax(-1, keepdim=True)
    most = most.to(DType.float32) if x.dtype is DType.float16 else most
    scales = (most.maximum(1e-5).rounded() / 127).rounded()
    return scales.to(DType.float64), semantics.full(scales.shape, 0, DType.int64)


@composite(f"{_PT2E}choose_qparams_per_token_asymmetric")
@composite(f"{_PT2E}_choose_qparams_per_token_asymmetric_impl")
def choose_asymmetric_token_parameters(x: Tensor, dtype: object) -> tuple[Tensor, Tensor]:
    least, most = _span(x, [-1])
    scale = ((most - least).rounded() / 255).rounded().maximum(_EPSILON)
    least, most = (least / scale).rounded(), (most / scale).rounded()
    is_mostly_positive = (least - 128).rounded() + (most + 127).rounded() > 0
    zero = where(is_mostly_positive, -128 - least, 127 - most).rounded().round()
    return scale.to(DType.float64), _zero_point(zero, -128, 127, DType.int64)


@composite(f"{_PT2E}convert_element_type.no_fuse")
def convert(x: Tensor, dtype: DType) -> Tensor:
    return x.cast(dtype)


def _limits(dtype: DType | None, low: float | None, high: float | None) -> tuple[float, float]:
    if low is not None and high is not None:
        return low, high
    if dtype is None or not dtype.is_integer:
        semantics.unsupported("this dtype needs `quant_min` and `quant_max`")
    least = -(1 << dtype.bits - 1) if dtype.kind == "signed" else 0
    return least if low is None else low, least + (1 << dtype.bits) - 1 if high is None else high


def _in_blocks(x: Tensor, block: Sequence[Size]) -> tuple[Tensor, list[Size]]:
    """Split each dim into blocks and their members. The shape has one element for each block."""
    require(len(block) == x.ndim, f"expected a block of {x.ndim} dims, got {len(block)}")
    split, one_each = list[Size](), list[Size]()
    for size, width in zip(x.shape, block, strict=True):
        require(width >= 1, f"expected blocks of a positive size, got {width}")
        count = 1 if width == size else size // width
        split += [count, width]
        one_each += [count, 1]
    return x.reshape(split), one_each


@composite("torchao.quantize_affine")
def quantize_blocks(
    x: Tensor,
    block: Sequence[Size],
    scale: Tensor,
    zero: Tensor,
    dtype: DType,
    low: float | None = None,
    high: float | None = None,
) -> Tensor:
    blocks, shape = _in_blocks(x, block)
    levels = _in_steps(blocks, scale.reshape(shape)).round() + zero.reshape(shape)
    return _stored(levels, *_limits(dtype, low, high), dtype).reshape(x.shape)


@composite("torchao.dequantize_affine")
def dequantize_blocks(
    x: Tensor,
    block: Sequence[Size],
    scale: Tensor,
    zero: Tensor | None,
    dtype: object,
    low: object = None,
    high: object = None,
    result: DType = DType.float32,
) -> Tensor:
    blocks, shape = _in_blocks(x, block)
    centred = blocks.to(result)
    if zero is not None:
        centred = (centred - zero.reshape(shape).to(result)).rounded()
    return (centred * scale.reshape(shape)).to(result).reshape(x.shape)


@composite("torchao.choose_qparams_affine")
def choose_block_parameters(
    x: Tensor,
    mapping: str,
    block: Sequence[Size],
    dtype: DType | None,
    low: float | None = None,
    high: float | None = None,
    eps: float | None = None,
    scale_dtype: DType | None = None,
    zero_dtype: DType | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    (blocks, one_each), (low, high) = _in_blocks(x, block), _limits(dtype, low, high)
    least, most = _span(blocks, range(1, blocks.ndim, 2))
    scales = {
        "ASYMMETRIC": lambda: (most - least).rounded() / (high - low),
        "SYMMETRIC": lambda: most.maximum(-least) / ((high - low) / 2),
        "SYMMETRIC_NO_CLIPPING_ERR": lambda: where(
            least / low > most / high, least / low, most / high
        ),
    }
    require(mapping in scales, f"expected one of {', '.join(scales)}, got {mapping}")
    least_normal = {DType.float16: 2.0**-14, DType.float64: 2.0**-1022}.get(x.dtype, 2.0**-126)
    scale = scales[mapping]().rounded().maximum(least_normal if eps is None else eps).rounded()
    if mapping == "ASYMMETRIC":
        zero = low - (least / scale).rounded().round()
        zero = _zero_point(zero, low, high, zero_dtype or DType.int32)
    else:
        zero = semantics.full(scale.shape, int((low + high + 1) / 2), zero_dtype or x.dtype)
    counts = one_each[::2]
    is_reduced = [count == 1 and width != 1 for count, width in zip(counts, block, strict=True)]
    # With no dim to reduce, PyTorch reduces all.
    if all(width == 1 for width in block) and x.numel() != 1:
        semantics.unsupported("blocks of one element are not supported")
    shape = [count for count, gone in zip(counts, is_reduced, strict=True) if keepdim or not gone]
    return scale.to(scale_dtype).reshape(shape), zero.reshape(shape)
