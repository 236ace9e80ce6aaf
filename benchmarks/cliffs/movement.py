"""Padding, and other rearrangements that compute nothing."""

import torch
import torch.nn.functional as F
from torch import nn, randn

from .inputs import Workload, channels_last, integers

WORKLOADS: dict[str, Workload] = {
    "pad_constant": lambda: (nn.ConstantPad2d((1, 2, 3, 4), 0.5), randn(2, 32, 120, 120)),
    "pad_replicate": lambda: (nn.ReplicationPad2d(2), randn(2, 24, 150, 150)),
    "pad_circular": lambda: (nn.CircularPad2d(4), randn(1, 48, 90, 180)),
    "pad_reflect_1d": lambda: (nn.ReflectionPad1d(200), randn(16, 1, 48_000)),
    "pad_last": lambda: (nn.ReflectionPad2d(1), channels_last(1, 64, 100, 100)),
    "roll_rows": lambda: (lambda x: x.roll(17, -1), randn(1000, 1000)),
    "roll_windows": lambda: (lambda x: x.roll((-3, -3), (1, 2)), randn(2, 56, 56, 96)),
    "flip": lambda: (lambda x: x.flip(-1), randn(8, 3, 224, 224)),
    "rotate": lambda: (lambda x: x.rot90(1, (2, 3)).contiguous(), randn(4, 3, 300, 300)),
    "tile": lambda: (lambda x: x.repeat(1, 3, 5), randn(16, 70, 50)),
    "frames": lambda: (lambda x: x.unfold(-1, 400, 160).contiguous(), randn(4, 80_000)),
    "patches": lambda: (nn.Unfold(8, stride=8), randn(4, 3, 256, 256)),
    "fold": lambda: (nn.Fold((48, 48), 3, padding=1), randn(2, 24 * 9, 48 * 48)),
    "pixel_shuffle": lambda: (nn.PixelShuffle(3), randn(1, 27, 180, 180)),
    "pixel_unshuffle": lambda: (nn.PixelUnshuffle(2), randn(2, 16, 180, 180)),
    "channel_shuffle": lambda: (nn.ChannelShuffle(4), randn(4, 116, 40, 40)),
    "image_to_planes": lambda: (
        lambda x: (x.permute(2, 0, 1) / 255).contiguous(),
        integers(256, 600, 800, 3, dtype=torch.uint8),
    ),
    "relu_last": lambda: (F.relu, channels_last(4, 48, 80, 80)),
    "transposed_argument": lambda: (lambda x: x * 2, randn(1000, 1200).T),
    "sliced_argument": lambda: (lambda x: x * 2, randn(1000, 2000)[:, :1000]),
    "triangle": lambda: (torch.tril, randn(1000, 1000)),
}
