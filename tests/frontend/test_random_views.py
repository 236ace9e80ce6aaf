"""Random programs that write through every kind of view give eager's results and effects."""

import random
import warnings
from contextlib import suppress

import pytest
import torch
from exporting import Function, assert_same
from torch.nn import functional

import torchsmelt
from torchsmelt.frontend.dynamo import EagerFallbackWarning


def dim(x, n):
    return n % max(x.ndim, 1)


VIEWS = [
    lambda x, n: x.transpose(0, dim(x, n)),
    lambda x, n: x.movedim(-1, dim(x, n)),
    lambda x, n: x.permute(*range(1, x.ndim), 0),
    lambda x, n: x.mT,
    lambda x, n: x.select(dim(x, n), n % 2 - 1),
    lambda x, n: x[..., n % 2 :: n % 3 + 1],
    lambda x, n: x.narrow(dim(x, n), n % 2, 2),
    lambda x, n: x.diagonal(n % 3 - 1, 0, -1),
    lambda x, n: x.unfold(dim(x, n), 2, n % 3 + 1),
    lambda x, n: x.expand(n % 2 + 1, *x.shape),
    lambda x, n: x.unsqueeze(dim(x, n)),
    lambda x, n: x.squeeze(),
    lambda x, n: x.view(n % 3 + 1, -1),
    lambda x, n: x.unflatten(dim(x, n), (2, -1)),
    lambda x, n: x.chunk(2, dim(x, n))[n % 2],
    lambda x, n: x.split([1, x.shape[-1] - 1], -1)[n % 2],
    lambda x, n: x.tensor_split([1, 3], dim(x, n))[n % 3],
    lambda x, n: x.hsplit(2)[n % 2],
    lambda x, n: x.unbind(dim(x, n))[-1],
    lambda x, n: x.detach(),
    lambda x, n: torch.atleast_3d(x),
    lambda x, n: torch.broadcast_tensors(torch.ones(1, 1), x)[1],
    lambda x, n: torch.einsum("ij->ji", x),
    lambda x, n: x.reshape(-1, n % 3 + 1),
    lambda x, n: x.flatten(),
    lambda x, n: x.to(torch.float64 if n % 2 else torch.float32),
    lambda x, n: functional.dropout(x, training=False),
    lambda x, n: x.as_strided((2, 2), (n % 3 + 2, 1)),
    lambda x, n: x.as_strided((3,), (2,), n % 4),
    lambda x, n: torch.as_strided_copy(x, (2,), (3,)),
    lambda x, n: x * 2,
    lambda x, n: x.clone(),
]
WRITES = [
    lambda x, n: x.add_(n),
    lambda x, n: x.neg_(),
    lambda x, n: x.fill_(n),
    lambda x, n: x.copy_(torch.arange(x.numel()).view(x.shape)),
    lambda x, n: x.masked_fill_(x > n, -1),
    lambda x, n: x.index_fill_(dim(x, n), torch.tensor([0]), n),
    lambda x, n: torch.mul(x, 2, out=x),
    lambda x, n: x.view(torch.int32).bitwise_and_(2**31 - 1).view(x.dtype),
]


def run(steps, inputs):
    values = list(inputs)
    for step, source, n in steps:
        values.append(step(values[source], n))
    return values


def overlaps_itself(x):
    size = x.untyped_storage().nbytes() // x.itemsize
    places = torch.arange(size).as_strided(x.shape, x.stride(), x.storage_offset())
    return places.unique().numel() < x.numel()


def arguments(transposed):
    first, second = torch.arange(24.0).view(2, 3, 4), torch.arange(24.0, 48.0).view(4, 6)
    return first, second.T.contiguous().T if transposed else second


def random_program(seed, transposed, length=14):
    choose, steps = random.Random(seed), []
    while len(steps) < length:
        values = run(steps, arguments(transposed))
        source = choose.randrange(-3 if len(values) > 2 and choose.random() < 0.6 else -99, 0)
        source, writes = source % len(values), choose.random() < 0.3
        step = choose.choice(WRITES if writes else VIEWS), source, choose.randrange(1, 60)
        with suppress(RuntimeError, IndexError, ValueError):  # Eager rejects the operands.
            if not (writes and overlaps_itself(values[source])):
                steps += [step] * (run([*steps, step], arguments(transposed))[-1].numel() > 0)
    return lambda *tensors: tuple(value + 0 for value in run(steps, tensors)[2::3])


def assert_as_eager(compiled, program, transposed):
    ours, theirs = arguments(transposed), arguments(transposed)
    assert_same((compiled(*ours), ours), (program(*theirs), theirs))


@pytest.mark.parametrize("seed", range(10))
def test_through_export(seed):
    program = random_program(seed, transposed := seed % 2 == 1)
    exported = torch.export.export(Function(program), arguments(transposed))
    compiled = torchsmelt.compile(exported, cache_dir=False)
    assert_as_eager(compiled, program, transposed)
    try:
        program(*arguments(not transposed))
    except RuntimeError:  # Eager cannot view the other layout.
        return
    with suppress(torchsmelt.ArgumentError):
        assert_as_eager(compiled, program, not transposed)


@pytest.mark.parametrize("seed", range(100, 104))
def test_through_torch_compile(seed):
    program = random_program(seed, transposed := seed % 2 == 1)
    torch._dynamo.reset()
    with warnings.catch_warnings(action="ignore", category=EagerFallbackWarning):
        assert_as_eager(torch.compile(program, backend="smelt"), program, transposed)
