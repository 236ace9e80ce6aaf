"""Comparing two values, with the tolerance that reordered arithmetic needs."""

from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array


def difference(before: Any, after: Any) -> str | None:
    """How the value has changed, as the end of a sentence."""
    old, new = np.asarray(before), np.asarray(after)
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return f"was {_described(before)}, and is now {_described(after)}"
    if is_inexact(old):
        # A pass may reorder arithmetic, so the last two fifths of the digits are free to change.
        tolerance = float(np.spacing(np.ones((), old.real.dtype))) ** 0.6
        old, new = widened(old), widened(new)
        magnitudes = np.abs(old[np.isfinite(old) & (old != 0)])
        typical = np.median(magnitudes) if magnitudes.size else 0.0
        differs = ~np.isclose(new, old, tolerance, tolerance * typical, equal_nan=True)
    else:
        differs = np.asarray(old != new)
    if not differs.any():
        return None
    if not old.ndim:
        return f"was {old}, and is now {new}"
    first = np.unravel_index(differs.argmax(), old.shape)
    example = f"at {[*map(int, first)]} it was {old[first]:.9g}, and is now {new[first]:.9g}"
    return f"differs in {differs.sum()} of {old.size} elements: {example}"


def is_inexact(array: Array) -> bool:
    return array.dtype.name.startswith(("float", "bfloat", "complex"))


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def proves_nothing(value: Any) -> bool:
    """Whether it has elements, and all are NaN or infinite, as a wrong pass's would be too."""
    array = np.asarray(value)
    return is_inexact(array) and array.size > 0 and not np.isfinite(widened(array)).any()


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a tensor of {value.dtype} with shape {list(value.shape)}"
    return "absent" if value is None else repr(value)
