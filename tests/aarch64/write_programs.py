"""Save programs with their arguments and eager PyTorch's results, for `run_programs.py`."""

import pickle
import sys
from pathlib import Path

import torch
from torch import nn

import torchsmelt
from torchsmelt.runtime.tensors import array_of


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def programs():
    """A name, a function, its arguments, and the dimensions of the first that are dynamic."""
    x = torch.randn(37, 67)
    special = torch.tensor(
        [0, -0.0, 1e-40, -1, 0.5, 89, -104, 1e30, torch.inf, -torch.inf, torch.nan]
    )
    integers = torch.randint(-100, 100, (2, 45))
    convolutions = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 16, 3, groups=16), nn.MaxPool2d(2)
    )
    attention = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=True)
    yield "convolutions", convolutions, [torch.randn(1, 3, 45, 45)], []
    yield "attention", attention, [torch.randn(2, 19, 32)], []
    yield "product", lambda a, b: (a @ b).softmax(1), [torch.randn(131, 67), x.T.contiguous()], [0]
    yield "narrow", lambda a, b: (a * a, b * b, a.bfloat16()), [x.half(), x.bfloat16()], []
    small = torch.randint(-128, 128, (2, 37, 67), dtype=torch.int8)
    halves = small.bfloat16() / 64
    codes, shifts = small[1, :, :64].reshape(37, 4, 16), torch.tensor([0, 4], dtype=torch.int8)
    scales = 2.0 ** -torch.randint(8, 11, (37, 4, 1))

    def dots(a, b, c):
        nibbles = (codes[..., None] >> shifts & 15).flatten(2)
        blocks = (c * scales).flatten(1) @ ((nibbles.float() - 8) * scales).flatten(1).T
        return (a.int() - 3) @ small[1].T.int(), b.float() @ halves[1].T.float(), blocks

    yield "dots", dots, [small[0].to(torch.uint8), halves[0], codes.repeat(1, 1, 2)], []
    yield "double", lambda a: (a.tanh().sum(1), a.argmax(0)), [x.double()], []
    yield (
        "special",
        lambda a: (a.exp(), a.log(), a.erf(), a.sin(), a.amax(), a.relu()),
        [special],
        [],
    )
    yield (
        "integers",
        lambda a, b: (a // b, a % b, a.to(torch.uint8) * 7, a.cumsum(0), a[a > b], b[a.abs() % 45]),
        [integers[0], integers[1] | 1],
        [],
    )
    yield (
        "denormals",
        lambda a: a + a,
        [torch.ones(1 << 18, dtype=torch.int32).view(torch.float32)],
        [],
    )
    yield (
        "halving",
        lambda a: torch.while_loop(lambda a: a.sum() > 1, lambda a: (a / 2,), (a,)),
        [torch.ones(4)],
        [],
    )


def main(folder):
    folder.mkdir()
    torch.manual_seed(0)
    for name, function, arguments, dimensions in programs():
        model = Function(function).eval().requires_grad_(False)
        sizes = [dict.fromkeys(dimensions, torch.export.Dim.DYNAMIC), *[None] * len(arguments[1:])]
        exported = torch.export.export(model, tuple(arguments), dynamic_shapes=[tuple(sizes)])
        torchsmelt.compile(exported, cache_dir=False).save(folder / f"{name}.smelt")
        results = model(*arguments)
        both = arguments, results if isinstance(results, tuple | list) else [results]
        arrays = [[array_of(tensor).copy() for tensor in tensors] for tensors in both]
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(arrays))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
