"""Products of bytes and of bf16 numbers, planned for each kind of dot product."""

import random
import re
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from numba_harness import compile_with_numba
from test_schedules import Function, lowered, size
from torch.export import Dim

import torchsmelt
from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.translation import translate
from torchsmelt.frontend.pytorch.exported import import_program
from torchsmelt.options import Options
from torchsmelt.pipeline import Lowering

TARGETS = ("avx2", "avx512-bf16", "neon-bf16", "neon", "avx2-vnni", "scalar")


def bytes_of(rng, *shape):
    dtype = rng.choice([torch.uint8, torch.int8])
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1, shape, dtype=dtype)


def zero_point(rng, x, *shape):
    """None, one for all, or one for each channel."""
    low = torch.iinfo(x.dtype).min
    choices = [0, low + rng.randrange(256), torch.randint(low, low + 256, shape, dtype=x.dtype)]
    return rng.choice(choices)


def integer_product(rng):
    rows, depth, columns = size(rng, 40), size(rng, 3000), size(rng, 100)
    a, b, flip = bytes_of(rng, rows, depth), bytes_of(rng, depth, columns), rng.random() < 0.5
    b = b // 2 + 64 * (b.dtype is torch.uint8) if depth % 2 else b
    za, zb = zero_point(rng, a, rows, 1), zero_point(rng, b, columns)
    weight = b if rng.random() < 0.5 else None
    return (
        lambda a, b: (
            (a.int() - za) @ ((weight if weight is not None else b.T if flip else b).int() - zb)
        ),
        [a, b.T.contiguous() if flip else b],
    )


def quantised_convolution(rng):
    groups, window = rng.choice([1, 1, 2, 8]), rng.choice([1, 3, 4])
    channels, filters = rng.choice([1, 3, 8, 18]), rng.choice([1, 9, 32])
    x = bytes_of(rng, rng.randint(1, 2), channels * groups, size(rng, 12) + 4, size(rng, 20) + 4)
    w = bytes_of(rng, filters * groups, channels, window, window)
    zx, zw = zero_point(rng, x, 1), zero_point(rng, w, len(w), 1, 1, 1)
    scales, bias = 2.0 ** -torch.randint(8, 12, (len(w), 1, 1, 1)), torch.randn(len(w))
    stride, padding, raw = rng.randint(1, 2), rng.randint(0, 2), [rng.random() < 0.2] * 4
    is_last = rng.random() < 0.6

    def convolve(x):
        x = F.pad(x.permute(0, 3, 1, 2) if is_last else x, list(map(int, raw)))
        weight = (w.float() - zw) * scales
        return F.conv2d((x.float() - zx) * 2**-7, weight, bias, stride, padding, groups=groups)

    return convolve, [x.permute(0, 2, 3, 1).contiguous() if is_last else x]


def quantised_weights(rng):
    """In groups with a scale each, and perhaps two to a byte."""
    rows, groups, columns = rng.choice([1, size(rng, 60)]), rng.choice([1, 5, 150]), size(rng, 90)
    w, scales = bytes_of(rng, columns, groups, 16), torch.rand(columns, groups, 1) / 500
    zero, shifts = zero_point(rng, w, columns, groups, 1), torch.tensor([0, 4], dtype=w.dtype)
    in_halves = rng.random() < 0.5

    def multiply(x):
        whole = (w[..., None] >> shifts & 15).flatten(2) if in_halves else w
        return x @ ((whole.float() - zero) * scales).flatten(1).T

    return multiply, [torch.randn(rows, groups * 16 * (1 + in_halves))]


def quantised_blocks(rng):
    """Both operands have a scale for each block, and the weights perhaps a zero point."""
    rows, blocks, columns = rng.choice([1, size(rng, 30)]), rng.randint(2, 5), size(rng, 90) + 3
    length, layout = rng.choice([8, 32, 32, 128]), rng.choice(["bytes", "pairs", "halves"])
    x = torch.randint(-128, 128, (rows, blocks, length), dtype=torch.int8)
    w = bytes_of(rng, columns, blocks, length if layout == "bytes" else length // 2)
    x[0, 0], w[0, 0] = -128, torch.iinfo(w.dtype).max
    zero, zx = zero_point(rng, w, columns, blocks, 1), rng.choice([0, 0, 0, 5])
    steps, scales = (2.0 ** -torch.randint(8, 11, (n, blocks, 1)) for n in (rows, columns))
    shifts = torch.tensor(rng.choice([[0, 4], [4, 0]]), dtype=w.dtype)

    def multiply(x, steps):
        pairs = w[..., None] >> shifts & 15
        whole = {"bytes": w, "pairs": pairs.flatten(2), "halves": pairs.mT.flatten(2)}[layout]
        weights = (whole.float() - zero) * scales
        return ((x.float() - zx) * steps).flatten(1) @ weights.flatten(1).T

    return multiply, [x, steps]


def bfloat_layers(rng):
    channels, filters = size(rng, 20), size(rng, 70)
    x = torch.randn(1, channels, size(rng, 9) + 2, size(rng, 9) + 2).bfloat16()
    w = (torch.randn(filters, channels, 3, 3) / channels).bfloat16()
    matrix, padding = torch.randn(size(rng, 40), filters).bfloat16(), rng.randint(0, 1)

    def layers(x, matrix):
        y = F.conv2d(x.float(), w.float(), padding=padding)
        rows = x.flatten(2)[0].T[:, :1].expand(-1, filters).contiguous()
        return y, rows.float() @ matrix.float().T, matrix.float() @ w.flatten(1).float()

    return layers, [x, matrix]


FAMILIES = [
    integer_product,
    quantised_convolution,
    quantised_weights,
    quantised_blocks,
    bfloat_layers,
]


def check(family, seed):
    torch.manual_seed(seed)
    function, inputs = family(random.Random(seed))
    free = (tuple([Dim.AUTO] * x.ndim for x in inputs),) if seed % 5 == 4 else None
    exported = torch.export.export(Function(function), tuple(inputs), dynamic_shapes=free)
    program = lowered(exported, TARGETS[seed % len(TARGETS)], threads=1 + seed % 3)
    tolerance = 0 if family is integer_product else 1e-4
    torch.testing.assert_close(program(*inputs), function(*inputs), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_eager(family, seed):
    check(family, seed)


@pytest.mark.parametrize("pair", [(127, 1), (-128, 0), (127, 2), (-64, -65)])
def test_bytes_are_multiplied_in_pairs_only_if_none_can_saturate(pair):
    weights = torch.randint(-64, 64, (66, 24), dtype=torch.int8)
    weights[64:, -1] = torch.tensor(pair)
    x = torch.full((7, 66), 255, dtype=torch.uint8)
    function = Function(lambda x: x.int() @ weights.int())
    module = import_program(torch.export.export(function, (x,)))
    back_end = "torch-backend-to-loops-pipeline{target=avx2}"
    torchsmelt.PassManager(["torch-function-to-torch-backend-pipeline", back_end]).run(module)
    assert ("dot_ui8_si8_small" in str(module)) == (abs(sum(pair)) <= 128)
    assert torch.equal(torchsmelt.compile(module)(x), function(x))


@pytest.mark.parametrize("seed", [0, 6])
def test_the_numba_back_end_runs_dot_products_of_blocks(seed):
    torch.manual_seed(seed)
    function, inputs = quantised_blocks(random.Random(seed))
    module = import_program(torch.export.export(Function(function), tuple(inputs)))
    back_end = "torch-backend-to-loops-pipeline{target=avx2}"
    torchsmelt.PassManager(["torch-function-to-torch-backend-pipeline", back_end]).run(module)
    assert "dot_" in str(module)
    torch.testing.assert_close(compile_with_numba(module)(*inputs), function(*inputs))


def emulated(call):
    """LLVM's text for a dot product of x86, as Intel's manual defines the instruction."""
    result, lanes, total, left, right = call.groups()
    lanes, is_bytes = int(lanes), "i8" in left
    count, wide = (4, "i32") if is_bytes else (2, "float")
    casts, prefix = (("zext", "sext"), "") if is_bytes else (("fpext", "fpext"), "f")
    whole, part = f"<{lanes * count} x {wide}>", f"<{lanes} x {wide}>"
    lines = [
        f"{result}.left = {casts[0]} {left} to {whole}",
        f"{result}.right = {casts[1]} {right} to {whole}",
        f"{result}.all = {prefix}mul {whole} {result}.left, {result}.right",
    ]
    for n in range(count):
        picks = ", ".join(f"i32 {lane * count + n}" for lane in range(lanes))
        name = result if n == count - 1 else f"{result}.sum{n}"
        lines += [
            f"{result}.{n} = shufflevector {whole} {result}.all, {whole} poison, "
            f"<{lanes} x i32> <{picks}>",
            f"{name} = {prefix}add {total}, {result}.{n}",
        ]
        total = f"{part} {name}"
    return "\n".join(lines)


@pytest.mark.parametrize("target", ["avx2-vnni", "avx512-bf16"])
@pytest.mark.parametrize("bits", [4, 8, None])
def test_the_code_for_vnni_and_bf16_is_right_on_any_cpu(target, bits, monkeypatch):
    """Only the instructions themselves are replaced, by plain arithmetic."""
    torch.manual_seed(0)
    model, x = torch.nn.Linear(96, 40).requires_grad_(False), torch.randn(9, 96)
    exported = torch.export.export(model, (x,))
    cases = [{"weight_bits": bits}] if bits else [{"precision": "int8"}, {"precision": "bf16"}]
    expected = [torchsmelt.compile(exported, **case)(x) for case in cases]
    call = r"(%\w+) = call <(\d+) x \w+> @llvm.x86.\w+.\w*dpb\S+?\((.*?), (.*?), (.*?)\)"
    cpu, real, counts = replace(machine.host(), target=target), machine.object_code, []

    def object_code(text, cpu=None):
        text, count = re.subn(call, emulated, text)
        counts.append(count)
        return real(text, cpu)

    monkeypatch.setattr(machine, "host", lambda: cpu)
    monkeypatch.setattr(machine, "object_code", object_code)
    found = [torchsmelt.compile(exported, cache_dir=False, **case)(x) for case in cases]
    torch.testing.assert_close(found, expected)
    assert sum(map(bool, counts)) == (len(cases) if "bf16" in target else 1)


@pytest.mark.parametrize(
    ("triple", "cpu", "instructions"),
    [
        ("x86_64", "haswell", ["vpmaddwd"]),
        ("x86_64", "skylake-avx512", ["vpmaddwd.*zmm"]),
        ("x86_64", "alderlake", ["vpdpbusd.*ymm"]),
        ("x86_64", "znver4", ["vpdpbusd.*zmm", "vdpbf16ps.*zmm"]),
        ("aarch64", "neoverse-v2", ["sdot", "bfdot"]),
    ],
)
def test_a_register_tile_is_made_of_the_cpus_own_dot_products(triple, cpu, instructions):
    weights = torch.randint(-99, 99, (256, 64), dtype=torch.int8), torch.randn(256, 64).bfloat16()
    both = Function(lambda a, b: (torch._int_mm(a, weights[0]), b @ weights[1]))
    module = import_program(torch.export.export(both, tuple(w.T.contiguous() for w in weights)))
    described = machine.describe(f"{triple}-unknown-linux-gnu", cpu)
    function = Lowering(Options(), described.target, 1).run(module)
    text = machine.assembly(translate(module, function, described).llvm, described)
    for instruction in instructions:
        loops = re.findall(r"(\.LBB\w+):((?:(?!\.LBB).)*?)\1\b", text, re.DOTALL)
        (inner,) = (body for _, body in loops if re.search(instruction, body))
        assert len(re.findall(instruction, inner)) >= 8
        assert not re.search(r"%rsp.*mm|mm.*%rsp|\[sp|movz|ldrb|ldrh", inner)
