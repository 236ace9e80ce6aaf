"""Memory for results. That of large ones is taken back when the caller has dropped them.

Fresh pages cost a fault each, which for a tensor of logits rivals the kernel that fills it.
"""

import math
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, advise_huge_pages, aligned_empty
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.runtime.layout import ConcreteShape
from torchsmelt.runtime.tensors import tensor_maker

LEAST_RECYCLED_BYTES = 128 << 10

_SPARES = 2
"""In `y = program(x)` the last result is still alive during the call, so two take turns."""


class Recycler:
    """Allocates one of a program's results, call after call."""

    def __init__(self, dtype: DType, is_on: bool) -> None:
        self._dtype = dtype
        self._spares: deque[Array] = deque(maxlen=_SPARES * is_on)
        self._lent: deque[tuple[Any, int]] = deque(maxlen=_SPARES * is_on)

    def maker(self, shape: ConcreteShape, is_tensor: bool) -> Callable[[], Any]:
        nbytes = math.prod(shape) * self._dtype.itemsize
        if nbytes < LEAST_RECYCLED_BYTES:
            if is_tensor:
                return tensor_maker(shape, self._dtype)
            return partial(np.empty, shape, self._dtype.numpy)
        if is_tensor:
            makers = (tensor_maker(each, self._dtype) for each in (shape, (0,)))
            return partial(self._tensor, shape, nbytes, *makers)
        return partial(self._array, shape, nbytes)

    def _array(self, shape: ConcreteShape, nbytes: int) -> Array:
        if (block := self._spare_block(nbytes)) is None:
            block = aligned_empty([nbytes], np.uint8)
        # numpy traces the base of a view back no further than a memoryview. So every view of the
        # result keeps the lease alive, and the block returns only when the last of them has gone.
        lease = np.frombuffer(block.data, np.uint8, nbytes)
        weakref.finalize(lease, _give_back, weakref.ref(self._spares), block).atexit = False
        return lease.view(self._dtype.numpy).reshape(shape)

    def _spare_block(self, nbytes: int) -> Array | None:
        with suppress(IndexError):  # None is left, though another thread may have been quicker.
            while not nbytes <= (block := self._spares.pop()).nbytes <= 2 * nbytes:
                pass
            return block
        return None

    def _tensor(
        self, shape: ConcreteShape, nbytes: int, whole: Callable[[], Any], hollow: Callable[[], Any]
    ) -> Any:
        """Only a storage that torch has allocated can be resized, and nothing reports its end."""
        if (storage := self._spare_storage(nbytes)) is None:
            storage = whole().untyped_storage()
            advise_huge_pages(storage.data_ptr(), nbytes)
        self._lent.append((storage, storage.data_ptr()))
        return hollow().set_(storage, 0, shape)

    def _spare_storage(self, nbytes: int) -> Any:
        count_owners = sys.modules["torch"]._C._storage_Use_Count
        with suppress(IndexError):
            for _ in range(len(self._lent)):
                storage, address = self._lent.popleft()
                # If it is dropped, torch knows only of this object, and Python only of this name
                # and the argument.
                if count_owners(storage._cdata) > 1 or sys.getrefcount(storage) > 2:
                    self._lent.append((storage, address))
                elif (
                    storage.data_ptr() == address
                    and storage.nbytes() == nbytes
                    and storage.resizable()
                ):
                    return storage
        return None


def _give_back(owner: weakref.ref[deque[Array]], block: Array) -> None:
    if (spares := owner()) is not None:
        spares.append(block)
