"""torch tensors as arguments and results. torch is never imported here: a caller has done that.

`Tensor.numpy` and `torch.from_numpy` would both leave a tensor that can never be resized.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType


class _Capsule:
    """Hands numpy a tensor's memory, at a third of the cost of `Tensor.__dlpack__`."""

    __slots__ = ("capsule",)

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self.capsule


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_lazy(tensor: Any) -> bool:
    """Whether the tensor's values are its memory's only after a negation or a conjugation."""
    return bool(tensor.is_neg() or tensor.is_conj())


def array_of(tensor: Any) -> Array | None:
    """An array that shares the tensor's memory. None if that is not plain memory of the CPU."""
    torch = sys.modules["torch"]
    if is_lazy(tensor):
        tensor = tensor.detach().resolve_neg().resolve_conj()
    is_bfloat16 = tensor.dtype is torch.bfloat16
    try:
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return None
        if not tensor.data_ptr() and tensor.numel():
            return None
        exportable = tensor.view(torch.int16) if is_bfloat16 else tensor
        capsule: Any = _Capsule(torch._C._to_dlpack_versioned(exportable))
        array = np.from_dlpack(capsule)
    except (RuntimeError, BufferError):
        return None
    return array.view(DType.bfloat16.numpy) if is_bfloat16 else array


def tensor_maker(shape: tuple[int, ...], dtype: DType) -> Callable[[], Any]:
    """Makes dense tensors as Inductor does: fast, and on the CPU whatever the default device."""
    torch = sys.modules["torch"]
    empty, element = torch._C._dynamo.guards._empty_strided_cpu, getattr(torch, dtype.name)
    strides = tuple(math.prod(size or 1 for size in shape[d + 1 :]) for d in range(len(shape)))

    def make() -> Any:
        try:
            return empty(shape, strides, element)
        except RuntimeError:
            raise MemoryError(f"cannot allocate a tensor of {dtype.name}{list(shape)}") from None

    return make


def as_tensor(array: Array) -> Any:
    """A copy that torch owns."""
    tensor = tensor_maker(array.shape, DType[array.dtype.name])()
    cast(Array, array_of(tensor))[...] = array
    return tensor


def permuted(result: Any, dims: tuple[int, ...]) -> Any:
    """A new array or tensor, with its dims rearranged. A tensor does not become a view."""
    if isinstance(result, np.ndarray):
        return result.transpose(dims)
    shape, strides = result.shape, result.stride()
    return result.as_strided_([shape[dim] for dim in dims], [strides[dim] for dim in dims])
