"""Rounding a matrix to blocks of small integers, each with the scale that loses least."""

import os
from functools import partial
from typing import NamedTuple

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.threads import TaskThreads

BLOCK = 32

SCALE = DType.bfloat16
"""It has the range of f32. The codes are rounded after it, so its few digits cost nothing."""

_REACHES = {4: np.linspace(7.2, 8.8, 9), 8: np.linspace(123, 128, 6)}
"""For each width, how many steps below zero a block's extreme weight is tried at."""
_WEIGHTS_AT_ONCE = 1 << 16
LEAST_STEP = 1e-30


class BlockCodes(NamedTuple):
    codes: Array
    """int8, as [rows, blocks, BLOCK]."""

    scales: Array
    """As [rows, blocks, 1]."""


def in_blocks(matrix: Array, bits: int, importance: Array | None = None) -> BlockCodes:
    """Rows are padded with zeros to whole blocks. `importance` weighs the errors of each column."""
    step = max(_WEIGHTS_AT_ONCE // matrix.shape[1], 1)
    pieces = (matrix[start : start + step] for start in range(0, len(matrix), step))
    with TaskThreads(os.cpu_count() or 1) as workers:
        parts = list(workers.map(partial(_rounded, bits=bits, importance=importance), pieces))
    return BlockCodes(*map(np.concatenate, zip(*parts, strict=True)))


def _rounded(rows: Array, bits: int, importance: Array | None) -> BlockCodes:
    weights, lowest = _by_place(rows), -(1 << bits - 1)
    stress = None if importance is None else _by_place(np.broadcast_to(importance, rows.shape))
    high, low = weights.max(0), weights.min(0)
    # There is one more code below zero than above, and the sign of the scale gives it the extreme.
    extreme = np.where(high > -low, high, np.minimum(low, -LEAST_STEP))
    steps = (extreme / -_REACHES[bits][:, None]).astype(SCALE.numpy).astype(np.float32)

    def codes(exact: Array) -> Array:
        whole: Array = np.rint(exact)
        return whole.clip(lowest, -lowest - 1, out=whole)

    def loss(step: Array) -> Array:
        errors = weights * (1 / step)
        errors -= codes(errors)
        weighed = errors if stress is None else errors * stress
        total: Array = np.einsum("pb,pb->b", weighed, errors) * np.square(step / extreme)
        return total

    (best,) = np.take_along_axis(steps, np.argmin(list(map(loss, steps)), 0)[None], 0)
    whole = codes(weights / best).astype(np.int8).T.reshape(len(rows), -1, BLOCK)
    return BlockCodes(whole, best.astype(SCALE.numpy).reshape(len(rows), -1, 1))


def _by_place(rows: Array) -> Array:
    """As [BLOCK, blocks], since numpy is slow along a short last axis."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)])
    return padded.reshape(-1, BLOCK).T.astype(np.float32, order="C")
