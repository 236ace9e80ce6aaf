"""Non-maximum suppression as an op whose body is an `@njit` function. Run this file, or load it:

smelt-run examples/detections.mlir --load-plugin examples/plugin_kernel.py
"""

from pathlib import Path

import numpy as np
from numba import njit

import torchsmelt
from torchsmelt.dialects.semantics import Tensor, iota, require, unknown_size

plugin = torchsmelt.Plugin()


def some_positions(boxes: Tensor, scores: Tensor, limit: float) -> Tensor:
    """The type rule. Only the shape and dtype of its result count."""
    require(boxes.ndim == 2 and scores.ndim == 1, "expected a matrix of boxes and their scores")
    require(boxes.shape[1] >= 4, "a box needs four coordinates")
    require(scores.shape[0] <= boxes.shape[0], "there are more scores than boxes")
    return iota(unknown_size())


@njit
def area(left, top, right, bottom):
    return max(right - left, 0) * max(bottom - top, 0)


@njit
def overlap(a, b):
    """The intersection of two boxes over their union."""
    shared = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return shared and shared / (
        area(a[0], a[1], a[2], a[3]) + area(b[0], b[1], b[2], b[3]) - shared
    )


@plugin.kernel("mylib.nms", like=some_positions)
@njit
def nms(boxes, scores, limit):
    """The boxes that overlap no better one by more than the limit, best first."""
    if np.isnan(scores).any():
        raise ValueError("a score is NaN")
    kept, count = np.argsort(-scores), 0
    for candidate in kept:
        for better in kept[:count]:
            if overlap(boxes[candidate], boxes[better]) > limit:
                break
        else:
            kept[count] = candidate
            count += 1
    return kept[:count]


if __name__ == "__main__":
    program = torchsmelt.compile(Path(__file__).with_name("detections.mlir"), plugins=[plugin])
    boxes = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], np.float32)
    print(best := program(boxes, np.array([0.5, 2, 1], np.float32)))
    np.testing.assert_array_equal(best, boxes[[1, 2]])
