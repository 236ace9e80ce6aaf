"""torch tensors as arguments and results. torch is never imported here: a caller has done that.

`Tensor.numpy` and `torch.from_numpy` would both leave a tensor that can never be resized.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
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


class DenseTensors:
    """Tells whether kernels can read a call's tensors where they lie, without an array of each."""

    def __init__(self, dtypes: Sequence[DType]) -> None:
        self._dtypes = dtypes

    @cached_property
    def _expected(self) -> list[tuple[Any, int, bool]]:
        torch = sys.modules["torch"]
        return [(getattr(torch, x.name), x.itemsize, x.is_complex) for x in self._dtypes]

    def match(self, values: Sequence[Any]) -> bool:
        if not (values and is_tensor(values[0])):
            return False
        torch = sys.modules["torch"]
        plain = torch.Tensor, torch.nn.Parameter
        try:
            for x, (dtype, size, is_complex) in zip(values, self._expected, strict=True):
                if type(x) not in plain or x.dtype is not dtype or not x.is_cpu or x.is_nested:
                    return False
                if not (address := x.data_ptr()) or address % size or not x.is_contiguous():
                    return False
                if x.is_neg() or (is_complex and x.is_conj()):
                    return False
        except RuntimeError:  # It has no storage, as a sparse tensor has not.
            return False
        return True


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
