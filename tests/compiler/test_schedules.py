"""Programs of awkward sizes, large enough for tiles, threads and fused rows, against eager."""

import ctypes
import itertools
import mmap
import random
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim
from torch.utils._pytree import tree_leaves, tree_map

import torchsmelt
from torchsmelt.frontend.pytorch.exported import import_program

TARGETS = ("avx512", "avx2", "neon")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def size(rng, most):
    """Sizes near the edges of vectors and tiles are the likeliest to go wrong."""
    edge = rng.choice([16, 48, 64, 128, 256, 1024]) + rng.choice([-1, 0, 1])
    return edge if edge <= most and rng.random() < 0.5 else rng.randint(2, most)


def epilogue(rng):
    return rng.choice([lambda y: y, torch.relu, F.gelu, lambda y: y * y.sigmoid() + 1])


def linear(rng):
    rows, depth, columns = rng.choice([1, size(rng, 300)]), size(rng, 2500), size(rng, 200)
    weight, bias = torch.randn(columns, depth) / depth**0.5, torch.randn(columns)
    finish, residual = epilogue(rng), rng.random() < 0.5
    return (
        lambda x, r: finish(F.linear(x, weight, bias)) + (r if residual else 1),
        [torch.randn(rows, depth), torch.randn(rows, columns)],
    )


def batched_product(rng):
    batch, rows, depth, columns = rng.randint(1, 4), size(rng, 80), size(rng, 1100), size(rng, 80)
    left = torch.randn(batch, rows, depth) / depth**0.5
    right = torch.randn(batch, depth, columns)
    flips = [rng.random() < 0.5 for _ in range(3)]

    def turned(x, flip):
        return x.mT if flip else x

    return (
        lambda a, b: turned(turned(a, flips[0]) @ turned(b, flips[1]), flips[2]),
        [turned(left, flips[0]).contiguous(), turned(right, flips[1]).contiguous()],
    )


def convolutions(rng):
    channels, layers = rng.choice([3, 16, 40]), []
    x = torch.randn(rng.randint(1, 3), channels, rng.randint(17, 40), rng.randint(17, 40))
    for _ in range(3):
        groups = rng.choice([1, 1, channels, 2 - channels % 2])
        filters = channels if groups == channels else groups * rng.choice([8, 17, 32, 64])
        window, dilation = rng.choice([(1, 1), (3, 1), (3, 1), (3, 2), ((2, 5), 1)])
        padding, stride = rng.choice([1, 2]), rng.choice([1, 1, 2])
        norm = torch.nn.BatchNorm2d(filters)
        norm.running_mean.normal_(), norm.running_var.uniform_(0.2, 0.5)
        convolution = torch.nn.Conv2d(channels, filters, window, stride, padding, dilation, groups)
        after = rng.choice([torch.nn.ReLU6(), torch.nn.MaxPool2d(3, 1, 1), torch.nn.SiLU()])
        layers += [convolution, norm, after]
        channels = filters
    return torch.nn.Sequential(*layers).eval().requires_grad_(False), [x]


def attention(rng):
    batch, heads, width = rng.randint(1, 2), rng.randint(1, 5), rng.choice([8, 32, 40])
    queries, keys = rng.choice([1, size(rng, 140)]), size(rng, 300)
    causal, spelled_out = rng.random() < 0.3, rng.random() < 0.5

    def attend(*tensors):
        q, k, v = (x.unflatten(-1, (heads, width)).transpose(1, 2) for x in tensors)
        if spelled_out:
            return ((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2)
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return attend, [torch.randn(batch, n, heads * width) for n in (queries, keys, keys)]


def rows_and_columns(rng):
    shape = [size(rng, 20), size(rng, 70), size(rng, 200)]
    rng.shuffle(shape)
    dim, order = rng.randrange(3), rng.sample(range(3), 3)
    reduce = rng.choice(
        [
            lambda x: x.softmax(dim),
            lambda x: F.layer_norm(x, x.shape[dim:]),
            lambda x: x - x.mean((dim, dim - 1), keepdim=True),
            lambda x: (x.argmax(dim), x.amax(dim), (x > 2).any(dim), (x * x).mean()),
            lambda x: (x.cumsum(dim) / 8, *x.sort(dim=dim, stable=True)),
            lambda x: x.double().var(dim),
        ]
    )
    return lambda x: reduce(x.permute(order)), [torch.randn(shape)]


def movements(rng):
    steps = rng.choices(
        [
            lambda x: x.permute(2, 0, 1),
            lambda x: x.mT,
            lambda x: x.reshape(x.size(2), x.size(0), x.size(1)),
            lambda x: x.flip(1)[:, :, ::2],
            lambda x: F.pad(x, (1, 2, 0, 1)),
            lambda x: F.pad(x, (0, 0, 2, 1), value=3.0),
            lambda x: torch.cat([x, x.exp().neg()], 1),
            lambda x: torch.cat([x, x + 1, x @ torch.eye(x.size(2)), x * 2], 2),
            lambda x: x[:, torch.arange(x.size(1)) // 2],
            lambda x: x.index_add(1, torch.tensor([1, 0, 1]), x[:, :1].expand(-1, 3, -1)),
            lambda x: x.tanh() + x.mean(0),
        ],
        k=4,
    )

    def move(x):
        for step in steps:
            x = step(x)
        return x

    return move, [torch.randn(size(rng, 20), size(rng, 50), size(rng, 70))]


def edges(rng):
    """Rows that are cut at their guards, and last axes so short that they are interleaved."""
    short, shift = rng.randint(2, 4), rng.randint(-40, 40)
    margins = [rng.randint(0, 8) for _ in range(4)]
    steps = rng.choices(
        [
            *(partial(F.pad, pad=margins, mode=m) for m in ("reflect", "replicate", "circular")),
            lambda x: F.pad(x, margins, value=2.0).exp(),
            lambda x: x.roll((shift, 3), (2, 1)),
            lambda x: torch.stack([x * n for n in range(short)], -1).flatten(-2),
            lambda x: x.repeat_interleave(short, -1),
            lambda x: F.normalize(x.unfold(-1, short, short), dim=-1).flatten(-2),
            lambda x: torch.view_as_real(torch.complex(x, x.flip(-1)) * 1j).flatten(-2),
        ],
        k=2,
    )
    dtype = rng.choice([torch.float32, torch.float64, torch.int16, torch.bool])
    x = torch.randn(rng.randint(2, 3), rng.randint(9, 20), 18 + size(rng, 2200))
    return lambda x: (steps[1](steps[0](x)), steps[0](x).round().to(dtype)), [x]


def windows(rng):
    """Filters and pools on planes or on channels-last pixels, resizing, and distances."""
    channels, taps = rng.choice([3, 20]), rng.choice([1, 3, 5, 7, 9])
    stride, padding = rng.choice([1, 1, 2]), rng.choice([0, taps // 2])
    groups, shape = rng.choice([1, channels]), (size(rng, 40), size(rng, 200))
    weight = (
        torch.randn(groups * rng.choice([1, 1, 2, 7]), channels // groups, taps, taps)
        / taps
        / channels
    )
    function = rng.choice(
        [
            lambda x: F.conv2d(x, weight, None, stride, padding, 1, groups).relu(),
            lambda x: F.max_pool2d(x, taps, stride, padding),
            lambda x: F.avg_pool2d(x, taps, stride, padding),
            lambda x: F.adaptive_avg_pool2d(x, shape),
            lambda x: F.interpolate(x, shape, mode="bilinear", antialias=stride == 1),
            lambda x: torch.cdist(x[:, 0].mT, x[:, 1].mT, p=float(stride)),
            lambda x: F.pad(x, (2, 1, 0, 3), "reflect"),
            lambda x: F.grid_sample(x, x[:, :2].movedim(1, -1) * 0.5, align_corners=True) / 8,
            lambda x: x.flatten(0, 2) @ x[0, 0, 0],
        ]
    )
    x = torch.randn(2, channels, 9 + size(rng, 30), 9 + size(rng, 200))
    layout = rng.choice([torch.contiguous_format, torch.channels_last])
    return function, [x.contiguous(memory_format=layout)]


FAMILIES = [linear, batched_product, convolutions, attention, rows_and_columns, movements]
FAMILIES += [edges, windows]


def lowered(exported, target, threads):
    module = import_program(exported)
    back_end = f"torch-backend-to-loops-pipeline{{target={target} threads={threads}}}"
    torchsmelt.PassManager(["torch-function-to-torch-backend-pipeline", back_end]).run(module)
    return torchsmelt.compile(module, cache_dir=False)


def example(family, seed):
    torch.manual_seed(seed)
    function, inputs = family(random.Random(seed))
    free = (tuple([Dim.AUTO] * x.ndim for x in inputs),) if seed % 2 else None
    return torch.export.export(Function(function), tuple(inputs), dynamic_shapes=free), inputs


def check(family, seed):
    exported, inputs = example(family, seed)
    program = lowered(exported, TARGETS[seed % 3], threads=1 + seed % 5)
    torch.testing.assert_close(program(*inputs), exported.module()(*inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_eager(family, seed):
    check(family, seed)


@pytest.mark.parametrize("family", FAMILIES)
def test_gives_the_same_bits_for_any_number_of_threads(family):
    exported, inputs = example(family, seed=8)
    alone, shared = (lowered(exported, "avx512", threads)(*inputs) for threads in (1, 3))
    torch.testing.assert_close(alone, shared, rtol=0, atol=0)


def beside_unreadable_page(tensor):
    """A copy whose last byte is the last that may be touched."""
    length = -(-tensor.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + length), 1, 0) == 0
    copy = pages[length - tensor.nbytes : length].view(np.float32).reshape(tensor.shape)
    copy[...] = tensor.numpy()
    return copy


WEIGHT = torch.linspace(-1, 1, 40 * 24).reshape(40, 24)

OF_ANY_SIZE = {
    "product": (lambda a, b: (a @ b).tanh(), "ij", "jk"),
    "linear": (lambda x: F.linear(x[..., None].expand(-1, -1, 24), WEIGHT).relu(), "ij"),
    "attention": (lambda q, v: (q @ v.mT).softmax(-1) @ v, "ij", "kj"),
    "statistics": (lambda x: (x.sum(), x.sum(0), x.mean(1), x.cumsum(0), x.mT * 2), "ij"),
    "sort": (lambda x: x.sort(stable=True), "ij"),
    "roll": (lambda x: (x.roll((3, -20), (0, 1)), torch.stack([x, -x, x], -1)), "ij"),
    "concatenation": (lambda a, b: F.pad(torch.cat([a, b.exp()]), (1, 2)) + 1, "ij", "kj"),
}


@pytest.mark.parametrize("name", OF_ANY_SIZE)
def test_one_program_serves_sizes_from_zero_up_and_reads_nothing_beyond(name):
    function, *shapes = OF_ANY_SIZE[name]
    dims = {letter: Dim(letter, min=0) for letter in "ijk"}
    free = (tuple([dims[letter] for letter in shape] for shape in shapes),)
    sizes = {"i": 5, "j": 6, "k": 7}
    examples = tuple(torch.randn([sizes[letter] for letter in shape]) for shape in shapes)
    exported = torch.export.export(Function(function), examples, dynamic_shapes=free)
    program = torchsmelt.compile(exported, threads=3)
    torch.manual_seed(0)
    for lengths in itertools.product([0, 1, 17, 300], repeat=3):
        sizes = dict(zip("ijk", lengths, strict=True))
        inputs = [torch.randn([sizes[letter] for letter in shape]) / 4 for shape in shapes]
        results = tree_map(torch.from_numpy, program(*map(beside_unreadable_page, inputs)))
        expected = tuple(tree_leaves(function(*inputs)))
        torch.testing.assert_close(
            tuple(tree_leaves(results)), expected, rtol=1e-4, atol=1e-4, equal_nan=True
        )


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_long_sums_are_as_accurate_as_eager(dim):
    x = torch.full((1 << 20, 4) if dim == 0 else (4, 1 << 20), 0.1)
    program = torchsmelt.compile(torch.export.export(Function(lambda x: x.sum(dim)), (x,)))
    np.testing.assert_allclose(program(x), x.double().sum(dim), rtol=1e-6)


def test_a_result_too_large_for_the_caches_is_right_in_rows_of_any_alignment():
    x = torch.randn(8200, 1027)
    program = torchsmelt.compile(torch.export.export(Function(lambda x: x.softmax(-1)), (x,)))
    torch.testing.assert_close(program(x), x.softmax(-1))


@pytest.mark.parametrize("rows", [1, 3])
def test_few_rows_times_a_large_matrix_take_it_in_bands(rows):
    inputs = torch.randn(rows, 530), torch.randn(530, 1100)
    exported = torch.export.export(Function(lambda x, y: (x @ y).relu()), inputs)
    program = lowered(exported, "avx2", threads=2)
    assert "(partial)" in str(program.profile(*inputs, calls=1))
    result = program(*map(beside_unreadable_page, inputs))
    np.testing.assert_allclose(result, exported.module()(*inputs), atol=1e-4)


def test_bytes_fill_their_vectors_to_the_end_of_a_row():
    def function(x, y):
        return x + y, x.amax(0), (x > y) ^ (y > 9), x.short() * 3

    inputs = tuple(torch.randint(256, (2, 40, 1037), dtype=torch.uint8))
    program = lowered(torch.export.export(Function(function), inputs), "avx2", threads=1)
    torch.testing.assert_close(program(*inputs), function(*inputs))


def test_a_weight_that_is_used_many_times_is_packed_once():
    weight = torch.randn(64, 64)
    exported = torch.export.export(Function(lambda x: (x @ weight).tanh() @ weight), (weight + 1,))
    module = import_program(exported)
    torchsmelt.PassManager(["torch-backend-to-kernels-pipeline"]).run(module)
    assert sum(op.name == "memory.constant" for op in module.walk()) == 1


def test_a_scatter_with_a_bad_index_leaves_the_other_elements_alone():
    x, indices = torch.zeros(4), torch.tensor([2])
    fill = Function(lambda x, i: x.index_put_((i,), torch.ones(1)))
    program = torchsmelt.compile(torch.export.export(fill, (x.clone(), indices)))
    with pytest.raises(torchsmelt.RunError, match="out of range"):
        program(x, indices + 5)
    assert not x.any()


def test_a_transposed_convolution_is_a_tiled_product():
    layer = torch.nn.ConvTranspose2d(32, 64, 4, stride=2, padding=1)
    module = import_program(torch.export.export(layer, (torch.randn(1, 32, 12, 12),)))
    torchsmelt.PassManager(["torch-backend-to-kernels-pipeline"]).run(module)
    assert " by 64 {" in torchsmelt.to_text(module, resources=False)


@pytest.mark.parametrize("keys", [2, 3, 4])
def test_a_stage_reads_what_an_earlier_one_wrote_over_its_operand(keys):
    """One query and few keys leave no loop between the loads and the stores of the scratch."""
    torch.manual_seed(0)
    inputs = (torch.randn(2, 8, 1, 8), *torch.randn(2, 2, 8, keys, 8), torch.randn(2, 8, 1, keys))
    exported = torch.export.export(Function(F.scaled_dot_product_attention), inputs)
    expected = F.scaled_dot_product_attention(*inputs)
    torch.testing.assert_close(torchsmelt.compile(exported)(*inputs), expected)


def test_attention_needs_memory_linear_in_length():
    def arena_bytes(length):
        inputs = tuple(torch.randn(3, 1, 2, length, 16))
        exported = torch.export.export(Function(F.scaled_dot_product_attention), inputs)
        return torchsmelt.compile(exported, threads=2).memory.arena_bytes

    assert arena_bytes(32768) <= 4.5 * arena_bytes(8192)


def test_a_division_checks_only_the_divisors_that_it_uses():
    x = torch.arange(1, 20)
    padded = Function(lambda a, b: F.pad(a // b, (1, 1)))
    program = torchsmelt.compile(torch.export.export(padded, (x, x + 1)))
    assert torch.equal(program(x * 3, x), padded(x * 3, x))
    with pytest.raises(torchsmelt.RunError, match=r"integer division by zero$"):
        program(x, x - 19)
