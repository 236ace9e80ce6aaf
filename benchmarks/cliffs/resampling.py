"""Pooling, resizing and sampling."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn, rand, randn

from .inputs import Workload, channels_last, integers


def _resize(mode: str, **keywords: object) -> partial:
    return partial(F.interpolate, mode=mode, **keywords)


WORKLOADS: dict[str, Workload] = {
    "max_pool": lambda: (nn.MaxPool2d(2), randn(4, 32, 100, 100)),
    "max_pool_1d": lambda: (nn.MaxPool1d(4), randn(8, 64, 2000)),
    "max_pool_same": lambda: (nn.MaxPool2d(9, 1, 4), randn(1, 48, 40, 40)),
    "max_pool_indices": lambda: (nn.MaxPool2d(2, return_indices=True), randn(2, 32, 90, 120)),
    "max_pool_last": lambda: (nn.MaxPool2d(3, 2, 1), channels_last(2, 64, 80, 80)),
    "avg_pool": lambda: (nn.AvgPool2d(3, 1, 1, count_include_pad=False), randn(2, 96, 35, 35)),
    "moving_average": lambda: (nn.AvgPool1d(25, 1), randn(32, 16, 720)),
    "adaptive_avg": lambda: (nn.AdaptiveAvgPool2d((6, 5)), randn(2, 192, 38, 50)),
    "adaptive_max": lambda: (nn.AdaptiveMaxPool2d(4), randn(2, 128, 30, 30)),
    "nearest": lambda: (_resize("nearest", size=(150, 210)), randn(1, 24, 64, 90)),
    "nearest_3d": lambda: (_resize("nearest", scale_factor=2.0), randn(1, 8, 20, 32, 32)),
    "linear": lambda: (_resize("linear", scale_factor=4.0), randn(2, 80, 1500)),
    "bilinear": lambda: (_resize("bilinear", size=256, align_corners=True), randn(1, 21, 33, 33)),
    "bilinear_down": lambda: (_resize("bilinear", size=(300, 300)), randn(2, 3, 600, 800)),
    "bilinear_last": lambda: (_resize("bilinear", scale_factor=2.0), channels_last(1, 64, 60, 60)),
    "bicubic": lambda: (_resize("bicubic", scale_factor=3.0), randn(1, 3, 160, 160)),
    "antialias": lambda: (_resize("bicubic", size=160, antialias=True), randn(2, 3, 480, 640)),
    "photograph": lambda: (
        _resize("bilinear", size=224, antialias=True),
        integers(256, 1, 480, 640, 3, dtype=torch.uint8).movedim(-1, 1),
    ),
    "trilinear": lambda: (_resize("trilinear", scale_factor=2.0), randn(1, 8, 16, 32, 32)),
    "warp": lambda: (
        partial(F.grid_sample, padding_mode="border", align_corners=True),
        randn(2, 3, 200, 300),
        rand(2, 200, 300, 2) * 2 - 1,
    ),
}
