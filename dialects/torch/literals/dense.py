"""The text between the brackets of `dense<...>`, to and from numpy arrays."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

from torchsmelt.dialects.core.dtypes import SIGNIFICANT_BITS, DType
from torchsmelt.dialects.torch.literals.floats import spell_float

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_LISTED = 100
_TOKEN = re.compile(r"\([^()]*\)|-\s*[\w.+-]+|[\w.+-]+|\S")
_INTEGER = re.compile(r"-?(0x[0-9a-fA-F]{1,32}|[0-9]{1,40})")
_FLOAT = re.compile(r"-?[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?)?")
_COMPLEX_PARTS = {DType.complex64: DType.float32, DType.complex128: DType.float64}


def can_store(dtype: DType) -> bool:
    return dtype in _COMPLEX_PARTS or dtype.kind not in ("complex", "quantized")


def spell_elements(array: NDArray[Any], dtype: DType, is_splat: bool) -> str:
    if is_splat:
        return _spell(array.flat[:1], dtype)[0]
    if array.size > _MAX_LISTED:
        return f'"0x{array.tobytes().hex().upper()}"'
    if not array.size:
        return ""
    items = _spell(array.ravel(), dtype)
    for size in reversed(array.shape):
        items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
    return items[0]


def read_elements(text: str, shape: tuple[int, ...], dtype: DType, signless: bool) -> NDArray[Any]:
    """Read nested lists, or one element for a splat. Raises ValueError with a message.

    A signless integer may be written as a signed or as an unsigned one.
    """
    import numpy as np

    tokens = ["".join(token.split()) for token in _TOKEN.findall(re.sub(r"//.*", "", text))]
    if not tokens and 0 in shape:
        return np.empty(shape, dtype.numpy)
    if len(tokens) == 1:
        return np.broadcast_to(_read(tokens, dtype, signless).reshape(()), shape)
    outline = "".join(token if token in "[]," else "x" for token in tokens)
    expected = "x"
    for size in reversed(shape[: shape.index(0) + 1] if 0 in shape else shape):
        if size * len(expected) > len(outline):
            expected = "too long"
            break
        expected = f"[{','.join([expected] * size)}]"
    if outline != expected:
        raise ValueError(f"the elements do not form the shape {list(shape)}")
    return _read([token for token in tokens if token not in "[],"], dtype, signless).reshape(shape)


def view_bytes(data: Any, shape: tuple[int, ...], dtype: DType, *, splat: bool) -> NDArray[Any]:
    """See a buffer as an array. If `splat`, it may hold just one element for them all."""
    import numpy as np

    count, raw = math.prod(shape), np.frombuffer(data, np.uint8)
    is_packed = splat and dtype is DType.bool and len(raw) == (count + 7) // 8 < count
    if is_packed and (len(raw) > 1 or raw[0] not in (1, 255)):  # Older MLIR put eight in a byte.
        raw = np.unpackbits(raw, count=count, bitorder="little")
    if dtype is DType.bool and raw.max(initial=0) > 1:
        raw = (raw != 0).view(np.uint8)
    if len(raw) == count * dtype.itemsize:
        return raw.view(dtype.numpy).reshape(shape)
    if splat and len(raw) == dtype.itemsize:
        return np.broadcast_to(raw.view(dtype.numpy).reshape(()), shape)
    raise ValueError(f"the type needs {count * dtype.itemsize} bytes, but there are {len(raw)}")


def _spell(flat: NDArray[Any], dtype: DType) -> list[str]:
    import numpy as np

    if part := _COMPLEX_PARTS.get(dtype):
        parts = _spell(flat.view(part.numpy), part)
        return [f"({real},{imag})" for real, imag in zip(parts[::2], parts[1::2], strict=True)]
    if not dtype.is_floating_point:
        return [str(value).lower() for value in flat.tolist()]
    precision, scalar = SIGNIFICANT_BITS.get(dtype) or _narrow_precision(dtype), dtype.numpy.type
    with np.errstate(all="ignore"):
        numbers, patterns = flat.astype(float).tolist(), flat.view(f"u{dtype.itemsize}").tolist()
        return [
            spell_float(value, precision, lambda x: float(scalar(x))) or f"0x{bits:X}"
            for value, bits in zip(numbers, patterns, strict=True)
        ]


def _narrow_precision(dtype: DType) -> int:
    import ml_dtypes

    return int(ml_dtypes.finfo(dtype.numpy).nmant) + 1  # type: ignore[no-untyped-call]


def _read(tokens: list[str], dtype: DType, signless: bool = False) -> NDArray[Any]:
    import numpy as np

    if part := _COMPLEX_PARTS.get(dtype):
        if any(token[0] != "(" or token.count(",") != 1 for token in tokens):
            raise ValueError(f"expected a pair such as (1.0,2.0) for {dtype}")
        halves = [half for token in tokens for half in token[1:-1].split(",")]
        return _read(halves, part).view(dtype.numpy)
    storage = f"u{dtype.itemsize}"
    if not dtype.is_floating_point:
        bits = [_integer_bits(token, dtype, signless) for token in tokens]
        return np.array(bits, storage).view(dtype.numpy)
    patterns = {i: token for i, token in enumerate(tokens) if not _FLOAT.fullmatch(token)}
    with np.errstate(all="ignore"):
        values = [0.0 if i in patterns else float(token) for i, token in enumerate(tokens)]
        array = np.array(values, float).astype(dtype.numpy)
    for i, token in patterns.items():
        if not re.fullmatch("0x[0-9a-fA-F]+", token) or int(token, 16) >> dtype.bits:
            expected = f"a number or the bits of an {dtype} in hex"
            raise ValueError(f"expected {expected}, got {token[:40]}")
        array.view(storage)[i] = int(token, 16)
    return array


def _integer_bits(token: str, dtype: DType, signless: bool) -> int:
    if dtype is DType.bool:
        if token not in ("true", "false", "1", "0", "-1"):
            raise ValueError(f"expected true or false, got {token[:40]}")
        return token not in ("false", "0")
    if not _INTEGER.fullmatch(token):
        raise ValueError(f"expected an integer for {dtype}, got {token[:40]}")
    value = int(token, 16 if "x" in token else 10)
    low = -(1 << dtype.bits - 1) if dtype.kind == "signed" else 0
    if not low <= value < (0 if signless else low) + (1 << dtype.bits):
        raise ValueError(f"{value} does not fit in {dtype}")
    return value % (1 << dtype.bits)
