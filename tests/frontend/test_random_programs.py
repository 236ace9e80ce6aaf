"""Random programs of mixed dtypes, views, broadcasts and writes.

Eager PyTorch, the reference interpreter and compiled code, with fusion and without, must agree.
Values are small multiples of a half and the ops exact on them, so no comparison hangs on rounding.
"""

import random
from contextlib import suppress

import pytest
import torch
from exporting import Function, assert_same, copies
from torch.nn import functional

import torchsmelt
from torchsmelt.frontend.pytorch.exported import import_program
from torchsmelt.frontend.pytorch.values import array_of
from torchsmelt.passes.torch.interpreter import interpret
from torchsmelt.runtime.tensors import as_tensor

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float32, torch.float64]
LARGEST = 100


def dim(x, n):
    return n % max(x.ndim, 1)


def to(x, n):
    dtype = DTYPES[n % len(DTYPES)]
    # A negative float has no defined value as a uint8.
    return (x.abs() if dtype is torch.uint8 and x.is_floating_point() else x).to(dtype)


STEPS = [
    lambda x, y, n: x + y,
    lambda x, y, n: x * y,
    lambda x, y, n: torch.sub(x, y, alpha=2),
    lambda x, y, n: x * (n % 7 - 3) + 1,
    lambda x, y, n: x / 2,
    lambda x, y, n: x // (n % 3 + 1) % 5,
    lambda x, y, n: x > y,
    lambda x, y, n: x ^ y,
    lambda x, y, n: torch.maximum(x, y),
    lambda x, y, n: torch.where(x != 0, y, n % 5),
    lambda x, y, n: to(x, n),
    lambda x, y, n: x.transpose(0, dim(x, n)),
    lambda x, y, n: x.reshape(-1, n % 3 + 1),
    lambda x, y, n: x.unsqueeze(dim(x, n)),
    lambda x, y, n: x.expand(2, *x.shape).clone(),
    lambda x, y, n: x.select(dim(x, n), -1),
    lambda x, y, n: x[..., n % 2 :: 2],
    lambda x, y, n: x.diagonal(n % 2),
    lambda x, y, n: x.flip(dim(x, n)),
    lambda x, y, n: x.roll(n % 5, dim(x, n)),
    lambda x, y, n: x.contiguous(),
    lambda x, y, n: functional.pad(x, (n % 3, 1 - n % 2 * 2)),
    lambda x, y, n: torch.cat([x, y], dim(x, n)),
    lambda x, y, n: x.flatten()[y.long() % x.numel()],
    lambda x, y, n: x.sum(dim(x, n), keepdim=n % 2 == 0),
    lambda x, y, n: x - x.amax(-1, keepdim=True),
    lambda x, y, n: x.argmin(dim(x, n)),
    lambda x, y, n: x.cumsum(dim(x, n)),
    lambda x, y, n: x.sort(dim(x, n)).values,
    lambda x, y, n: x.float() @ y.float().mT,
    lambda x, y, n: x.add_(y.clone()),
    lambda x, y, n: x.mul_(2),
    lambda x, y, n: x.clamp_(max=1),
    lambda x, y, n: x.copy_(y.abs().clone()),
    lambda x, y, n: x.masked_fill_(y > 0, 1),
    lambda x, y, n: x[0].zero_(),
]


def run(steps, inputs):
    values = list(inputs)
    for step, first, second, n in steps:
        values.append(step(values[first], values[second], n))
    return values


def random_program(seed, length=24):
    choose = random.Random(seed)
    sizes = [choose.choice([2, 3, 4, 6, 17]) for _ in range(3)]
    generator = torch.Generator().manual_seed(seed)
    inputs = []
    for _ in range(3):
        shape = [size if choose.random() < 0.8 else 1 for size in sizes[choose.randrange(3) :]]
        inputs.append(
            to(torch.randint(-6, 7, shape, generator=generator) / 2, choose.randrange(99))
        )
    steps = []
    while len(steps) < length:
        count = len(inputs) + len(steps)
        recent = choose.randrange(max(count - 4, 0), count)
        step = (choose.choice(STEPS), recent, choose.randrange(count), choose.randrange(99))
        with suppress(RuntimeError, IndexError, ZeroDivisionError):  # Eager rejects the operands.
            values = run([*steps, step], copies(inputs))
            if 0 < values[-1].numel() < 5000 and values[-1].double().abs().max() < LARGEST:
                steps.append(step)
    read = {position for step in steps for position in step[1:3]}
    kept = [n for n in range(len(inputs), len(inputs) + length) if n not in read]

    def program(*tensors):
        values = run(steps, tensors)
        return tuple(values[n] for n in kept)

    return program, tuple(inputs)


@pytest.mark.parametrize("seed", range(12))
def test_eager_the_interpreter_and_compiled_code_agree(seed):
    program, inputs = random_program(seed)
    expected_arguments = copies(inputs)
    expected = program(*expected_arguments), expected_arguments
    module = import_program(torch.export.export(Function(program), copies(inputs)))

    arguments = copies(inputs)
    results = interpret(module, *map(array_of, arguments))
    assert_same(([as_tensor(result.copy()) for result in results], arguments), expected)
    for fuse in (True, False):
        arguments = copies(inputs)
        results = torchsmelt.compile(module, fuse=fuse, cache_dir=False)(*arguments)
        assert_same((results, arguments), expected)
