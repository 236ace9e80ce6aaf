"""Checking a call's arguments, and making them the dense, aligned arrays that kernels take."""

import numbers
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, address_of, aligned_copy
from torchsmelt.dialects.core.convention import RequiredLayout
from torchsmelt.runtime.errors import ArgumentError
from torchsmelt.runtime.signature import Parameter, Signature, describe
from torchsmelt.runtime.tensors import array_of, is_lazy, is_tensor

_OVERLAP_EFFORT = 1 << 16


class Borrowed:
    """The arguments of one call. Only those that kernels cannot use as they are get copied."""

    def __init__(self, signature: Signature, arguments: Sequence[Any], are_ready: bool) -> None:
        """Arguments that `are_ready` are tensors that are only read, and need no arrays."""
        self._signature = signature
        self._arguments = arguments
        self._given: list[Array] = []
        self._mutated: list[int] = []
        self.has_tensors = any(map(is_tensor, arguments))
        self.arrays: list[Array] = []
        if are_ready:
            self.arrays.extend(arguments)
            return
        for index, parameter in enumerate(signature.parameters):
            try:
                array = as_array(arguments[index], parameter)
                if parameter.required_layout:
                    _require_layout(arguments[index], array, parameter.required_layout)
                if parameter.is_mutated:
                    _require_writable(arguments[index], array)
                    self._mutated.append(index)
            except ArgumentError as error:
                raise ArgumentError(f"{signature.label(index)}: {error}") from None
            order = parameter.order
            held = array.transpose(order) if order and len(order) == array.ndim else array
            is_usable = held.flags.c_contiguous and array.dtype.isnative
            is_usable = is_usable and address_of(array) % parameter.alignment == 0
            self._given.append(array)
            self.arrays.append(array if is_usable else aligned_copy(array, order))
        if self._mutated:
            self._separate_overlapping()

    def write_back(self) -> None:
        for index in self._mutated:
            if self.arrays[index] is not self._given[index]:
                self._given[index][...] = self.arrays[index]
            if is_tensor(tensor := self._arguments[index]) and not tensor.is_inference():
                # Autograd must notice that a tensor which it has saved has changed.
                sys.modules["torch"].autograd.graph.increment_version(tensor)

    def _separate_overlapping(self) -> None:
        """An argument is read as it was when the call began, unless eager would see a write."""
        bounds = sorted(
            (*_byte_bounds(array), index) for index, array in enumerate(self._given) if array.size
        )
        reaching: list[tuple[int, int]] = []
        for start, end, index in bounds:
            reaching = [entry for entry in reaching if entry[0] > start]
            for _, other in reaching:
                self._separate(*sorted((index, other)))
            reaching.append((end, index))

    def _separate(self, first: int, second: int) -> None:
        read = [i for i in (first, second) if not self._signature.parameters[i].is_mutated]
        is_late = len(read) == 1 and self._signature.parameters[read[0]].is_unshared
        if (is_late or not read) and _may_share(self._given[first], self._given[second]):
            labels = " and ".join(map(self._signature.label, (first, second)))
            use = "reads one after it writes to the other" if read else "writes to both"
            raise ArgumentError(f"{labels} share memory, and the program {use}")
        if len(read) == 1 and self.arrays[read[0]] is self._given[read[0]]:
            order = self._signature.parameters[read[0]].order
            self.arrays[read[0]] = aligned_copy(self._given[read[0]], order)


def as_array(value: Any, parameter: Parameter) -> Array:
    """The value as an array of the parameter's dtype, in any layout, sharing its memory."""
    if is_tensor(value):
        if (array := array_of(value)) is None:
            found = f"a {value.layout} tensor of {value.dtype} on {value.device}"
            raise ArgumentError(f"expected {parameter} in the CPU's memory, got {found}")
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    elif isinstance(value, int | float | complex) and not parameter.shape:
        return _number_as_array(value, parameter)
    else:
        raise ArgumentError(f"expected {parameter}, got {type(value).__name__}")
    if parameter.is_scalar and not array.shape:
        return _number_as_array(array.item(), parameter)
    expected = parameter.dtype.numpy
    if array.dtype != expected and array.dtype.newbyteorder("=") != expected:
        raise ArgumentError(f"expected {parameter}, got {describe(array.dtype.name, array.shape)}")
    return array


def _number_as_array(number: object, parameter: Parameter) -> Array:
    dtype = parameter.dtype
    kind = numbers.Real if dtype.is_floating_point else int if dtype.is_integer else bool
    if not isinstance(number, numbers.Complex if dtype.is_complex else kind):
        raise ArgumentError(f"expected {parameter}, got {type(number).__name__}")
    try:
        with np.errstate(all="ignore"):
            return np.array(number, dtype.numpy)
    except OverflowError:
        raise ArgumentError(f"the number does not fit in {dtype.name}") from None


def _require_writable(value: Any, array: Array) -> None:
    is_shared = isinstance(value, np.ndarray) or (is_tensor(value) and not is_lazy(value))
    if not is_shared or not array.flags.writeable:
        raise ArgumentError("the program updates it, so it must be a writable array or tensor")
    dims = zip(array.shape, array.strides, strict=True)
    repeats = (step == 0 and size > 1 for size, step in dims)
    if array.size and any(repeats):
        raise ArgumentError("the program updates it, but several of its elements share one address")


def _require_layout(value: Any, array: Array, layout: RequiredLayout) -> None:
    """The stride of a dim of size 1 means nothing. A wrong rank is reported with the shapes."""
    if array.ndim != len(layout.order) or not array.size:
        return
    strides = [step // array.itemsize for step in array.strides]
    dims = [dim for dim in layout.order if array.shape[dim] > 1]
    if layout.strides:
        wanted = f"the strides {list(layout.strides)}"
        fits = all(strides[dim] == layout.strides[dim] for dim in dims)
    elif layout.is_dense:
        wanted = f"no gaps, and its dims in the order {list(layout.order)} in memory"
        fits = array.transpose(layout.order).flags.c_contiguous
    else:
        wanted = f"its dims in the order {list(layout.order)} in memory"
        fits = all(a > b for a, b in pairwise([*(strides[dim] for dim in dims), 0]))
    found = f"the strides {strides}"
    if fits and is_tensor(value) and layout.offset not in (None, value.storage_offset()):
        fits, wanted, found = False, f"the storage offset {layout.offset}", value.storage_offset()
    if not fits:
        raise ArgumentError(f"the answer depends on its layout: expected {wanted}, got {found}")


def _byte_bounds(array: Array) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return (start := address_of(array)), start + array.nbytes
    return np.lib.array_utils.byte_bounds(array)


def _may_share(left: Array, right: Array) -> bool:
    try:
        return bool(np.shares_memory(left, right, _OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
