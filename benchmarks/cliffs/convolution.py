"""Convolutions of other ranks, shapes and layouts than an image classifier's."""

import torch.nn.functional as F
from torch import nn, randn

from .inputs import Workload, channels_last

WORKLOADS: dict[str, Workload] = {
    "dilated_1d": lambda: (nn.Conv1d(48, 96, 3, padding=8, dilation=8), randn(2, 48, 3000)),
    "waveform": lambda: (nn.Conv1d(1, 128, 10, 5), randn(1, 1, 48_000)),
    "fir_filter": lambda: (nn.Conv1d(1, 1, 65, bias=False), randn(4, 1, 40_000)),
    "depthwise_1d": lambda: (nn.Conv1d(256, 256, 15, 1, 7, groups=256), randn(2, 256, 600)),
    "transposed_1d": lambda: (nn.ConvTranspose1d(128, 64, 16, 8, 4), randn(1, 128, 400)),
    "depthwise": lambda: (nn.Conv2d(96, 96, 7, 1, 3, groups=96), randn(1, 96, 56, 56)),
    "depthwise_strided": lambda: (nn.Conv2d(48, 48, 3, 2, 1, groups=48), randn(2, 48, 90, 90)),
    "grouped": lambda: (nn.Conv2d(128, 128, 3, 1, 1, groups=32), randn(1, 128, 40, 40)),
    "blur": lambda: (nn.Conv2d(3, 3, 5, 1, 2, groups=3), randn(1, 3, 400, 600)),
    "to_rgb": lambda: (nn.Conv2d(48, 3, 3, padding=1), randn(1, 48, 128, 160)),
    "pointwise": lambda: (nn.Conv2d(24, 96, 1), randn(2, 24, 72, 72)),
    "reflected": lambda: (nn.Conv2d(32, 32, 3, 1, 1, padding_mode="reflect"), randn(1, 32, 80, 80)),
    "transposed": lambda: (nn.ConvTranspose2d(96, 48, 2, 2), randn(1, 96, 48, 48)),
    "transposed_odd": lambda: (nn.ConvTranspose2d(32, 16, 3, 2, 1, 1), randn(2, 32, 50, 50)),
    "volume": lambda: (nn.Conv3d(4, 24, 3, 2, 1), randn(1, 4, 32, 48, 48)),
    "channels_last": lambda: (nn.Conv2d(32, 48, 3, padding=1), channels_last(2, 32, 56, 56)),
    "given_filter": lambda: (F.conv2d, randn(1, 32, 60, 60), randn(48, 32, 3, 3)),
}
