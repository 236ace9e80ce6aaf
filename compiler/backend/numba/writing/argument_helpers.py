"""Functions that the public function of an emitted module calls, which gets a copy of them."""

import json
from typing import Any

import numpy as np


def as_array(value: Any, name: str, dtype: str, rank: int) -> Any:
    """Check an argument's dtype and rank. A bfloat16 array may also come as its bits, in uint16."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufc":
        value = value.item()
    if isinstance(value, int | float | complex) and rank == 0 and dtype != "bfloat16":
        kinds = {"b": bool, "f": int | float, "c": int | float | complex}
        if isinstance(value, kinds.get(np.dtype(dtype).kind, int)):
            number = np.array(value, dtype)
            number.flags.writeable = False  # The caller would not see an update.
            return number
    if not hasattr(value, "__array__"):
        raise TypeError(f"{name}: expected an array of {dtype}, got {type(value).__name__}")
    array = np.asarray(value)
    if array.dtype.name != dtype and (dtype, array.dtype.name) != ("bfloat16", "uint16"):
        raise TypeError(f"{name}: expected an array of {dtype}, got one of {array.dtype.name}")
    if array.ndim != rank:
        raise ValueError(f"{name}: expected an array of rank {rank}, got the shape {array.shape}")
    return array


def check_shape(array: Any, name: str, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name}: expected the shape {shape}, got {array.shape}")


def check_layout(array: Any, name: str, order: Any, is_dense: bool, strides: Any) -> None:
    """For an argument on whose strides the answer depends. That of a dim of size 1 is no matter."""
    steps = [step // array.itemsize for step in array.strides]
    dims = [dim for dim in order if array.shape[dim] > 1]
    if strides:
        wanted, fits = f"the strides {strides}", all(steps[dim] == strides[dim] for dim in dims)
    else:
        wanted = f"its dims in the order {order} in memory" + ", with no gaps" * is_dense
        falling = [*(steps[dim] for dim in dims), 0]
        fits = falling == sorted(set(falling), reverse=True)
        fits = array.transpose(order).flags.c_contiguous if is_dense else fits
    if array.size and not fits:
        raise ValueError(f"{name}: expected {wanted}, got the strides {tuple(steps)}")


def check_constant(value: Any, name: str, constant: Any) -> None:
    if json.dumps(value, default=str) != json.dumps(constant):
        raise ValueError(f"{name} was exported as the constant {constant!r}, got {value!r}")


def check_length(value: Any, name: str, length: int) -> None:
    if not isinstance(value, tuple | list) or len(value) != length:
        raise TypeError(f"{name} must be a tuple or a list of {length} items")


def check_keys(value: Any, name: str, keys: list[Any]) -> None:
    if not hasattr(value, "keys") or set(value.keys()) != set(keys):
        raise TypeError(f"{name} must be a dict with the keys {keys}")


def flat(array: Any) -> Any:
    """The elements in one dense, aligned row, which is a copy only if it has to be."""
    row = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    row = row.copy() if row.ctypes.data % 8 else row
    is_narrow = row.dtype.name in ("float16", "bfloat16")
    return row.view(np.uint16 if is_narrow else row.real.dtype)


def flat_apart(arrays: list[Any], updated: dict[int, str], read_late: dict[int, str]) -> list[Any]:
    """As `flat`, with a copy of each array that overlaps one which the function updates."""
    rows = [flat(array) for array in arrays]
    for position, name in updated.items():
        array = arrays[position]
        repeats = any(
            n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
        )
        if not array.flags.writeable or (repeats and array.size):
            raise ValueError(f"{name} is updated in place, so each element must be writable")
        for other in range(len(arrays)):
            if other != position and np.shares_memory(array, arrays[other]):
                if other in updated:
                    raise ValueError(f"{name} and {updated[other]} overlap, and both are updated")
                if other in read_late:
                    raise ValueError(f"{read_late[other]} overlaps {name}, which is updated first")
                rows[other] = rows[other].copy()
    return rows


def write_back(array: Any, row: Any) -> None:
    """Update an argument of which the kernels were given a copy."""
    if not np.may_share_memory(array, row):
        array[...] = row.view(array.dtype.newbyteorder("=")).reshape(array.shape)


def as_bfloat16(bits: Any) -> Any:
    """numpy knows this dtype once ml_dtypes has been imported. Until then the bits must do."""
    return bits.view("bfloat16") if "bfloat16" in np.sctypeDict else bits


def raise_failure(status: Any, failures: dict[int, tuple[type[Exception], str]]) -> None:
    if status[0]:
        kind, message = failures[status[0]]
        raise kind(f"{message} (the index is {status[1]})" if kind is IndexError else message)
