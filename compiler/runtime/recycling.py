"""Memory for large results, taken back from those that the caller has dropped.

Fresh pages cost a fault each, which for a tensor of logits rivals the kernel that fills it.
"""

from __future__ import annotations

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, aligned_empty

LEAST_RECYCLED_BYTES = 128 << 10

_SPARES = 2
"""In `y = program(x)` the last result is still alive during the call, so two take turns."""


class Recycler:
    def __init__(self) -> None:
        self._spares: deque[Array] = deque(maxlen=_SPARES)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        block = self._take(nbytes)
        # numpy traces the base of a view back no further than a memoryview. So every view of the
        # result keeps the lease alive, and the block returns only when the last of them has gone.
        lease = np.frombuffer(block.data, np.uint8, nbytes)
        weakref.finalize(lease, _give_back, weakref.ref(self._spares), block).atexit = False
        return lease.view(dtype).reshape(shape)

    def _take(self, nbytes: int) -> Array:
        try:
            while not nbytes <= (block := self._spares.pop()).nbytes <= 2 * nbytes:
                pass
        except IndexError:
            return aligned_empty([nbytes], np.uint8)
        return block


def _give_back(owner: weakref.ref[deque[Array]], block: Array) -> None:
    if (spares := owner()) is not None:
        spares.append(block)
