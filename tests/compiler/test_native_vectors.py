"""Marked loops give what serial ones would, and touch nothing else."""

import itertools
import random
import re

import numpy as np
import pytest
from loop_harness import (
    CPUS,
    CallFailed,
    compile_kernel,
    fenced,
    kernel_program,
    tile_kernel,
    translated,
)

from torchsmelt.backend.vector import machine
from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType

X86 = "x86_64-unknown-linux-gnu"
NEON = ("aarch64-unknown-linux-gnu", "neoverse-n1")
SIZE_FUNCTIONS = {
    "floordiv": lambda x, y: x // y,
    "min": min,
    "max": max,
    "broadcast": lambda x, y: y if x == 1 else x,
}
LANE_TERMS = [
    *("j", "j", "j * 2", "j * 3", "j * 7", "-j", "-j * 2", "0", "j * s1", "j * min(s1, 1)"),
    *("floordiv(j, 2)", "floordiv(j, 16) * 40 + j", "min(j, s0)", "floordiv(j - 9, 3)"),
    *("floordiv(j, s1 + 1)", "floordiv(j + i, -3)", "max(j - i, 2)", "j * i", "j * 16"),
    *("floordiv(j - 5, s1 - 4)", "j * broadcast(s1, s1 * s1)"),
]
ROW_TERMS = ["i", "i", "i * 50", "0", "min(i, s1) * 9", "floordiv(i + k, 2) * 5", "i * s0"]
GUARDS = ["j - 2", "s0 - j - 3", "i - 1", "s1 - i", "k - 1", "j + k - i", "s1 - 1", "20 - j * 3"]
GUARDS += ["floordiv(j, 4) * 4 + 2 - j", "s0 * j - 9"]


def random_nest(choose, lanes):
    """Sum guarded loads over k, for each i and j, and store the sums under a guard."""

    def guard():
        return [choose(GUARDS) for _ in range(choose([0, 0, 1, 2]))]

    dtype = choose([DType.float32, DType.float32, DType.int64, DType.uint8, DType.int16])
    case = {
        "dtype": dtype,
        "rows": choose([1, 2, 3, lanes]),
        "extent": choose(["s0", "s0", "s0 - 4", "min(s0, 9)", "s0 * 4", "1", "5", "16", "37"]),
        "depth": choose(["1", "3", "s1"]),
        "source": f"{choose(LANE_TERMS)} + {choose(ROW_TERMS)} + k * {choose([0, 1, 11])}",
        "source_guard": guard(),
        "target": choose(["j", "j", "-j", "j * 2", "j * 5", "j * (s1 + 1)"]) + " + i * 1000",
        "target_guard": [margin.replace("k", "1") for margin in guard()],
    }
    guards = [
        f"if [{', '.join(case[key])}]" if case[key] else ""
        for key in ("source_guard", "target_guard")
    ]
    loops = [
        f"i < {case['rows']} unrolled",
        f"j < {case['extent']} vector {lanes} by {choose([1, 2, 3])}",
    ]
    outer, inner = loops[:: choose([1, -1])]
    order = "serial" if case["depth"] == "s1" else choose(["serial", "unrolled"])
    body = f"""loop.for {outer} {{ loop.for {inner} {{
      %position = loop.index [j * 3 + i]
      %first = loop.apply convert(%position) : {dtype}
      %sum = loop.for k < {case["depth"]} {order} (%so_far: {dtype} = %first) -> ({dtype}) {{
        %v = loop.load %x[{case["source"]} + u0] {guards[0]}
        %next = loop.apply add(%so_far, %v) : {dtype}
        loop.yield %next
      }}
      loop.store %sum to %out[{case["target"]} + u1] {guards[1]}
      loop.yield }} loop.yield }}"""
    return case, body


def visits(case, **symbols):
    """For each store that happens: its offset, its first term and the offsets that it sums."""
    compiled = {}

    def value(text, **indices):
        code = compiled.get(text) or compiled.setdefault(text, compile(text, "size", "eval"))
        return eval(code, SIZE_FUNCTIONS, symbols | indices)

    loads, stores = [], []
    for i, j in itertools.product(range(case["rows"]), range(value(case["extent"]))):
        offsets = [
            value(case["source"], i=i, j=j, k=k)
            for k in range(value(case["depth"]))
            if all(value(margin, i=i, j=j, k=k) >= 0 for margin in case["source_guard"])
        ]
        loads += offsets
        if all(value(margin, i=i, j=j) >= 0 for margin in case["target_guard"]):
            stores.append((value(case["target"], i=i, j=j), j * 3 + i, offsets))
    return loads, stores


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("seed", range(30))
def test_random_nests_touch_only_what_their_iterations_do(seed, cpu):
    generator = random.Random(f"{seed} {cpu}")
    case, body = random_nest(generator.choice, {"host": 16, "avx2": 8, "sse2": 4}[cpu])
    dtype, symbols = case["dtype"].numpy, ("s0", "s1", "u0", "u1")
    room = np.zeros(1 << 20, dtype)
    run = compile_kernel(body, CPUS[cpu], symbols, x=room, out=room)
    for s0, s1 in [(0, 1), (1, 2), (8, 0), (19, 1), (35, 3)]:
        loads, stores = visits(case, s0=s0, s1=s1)
        targets = [target for target, _, _ in stores] or [0]
        u0, u1 = -min(loads, default=0), -min(targets)
        x = (np.arange(max(loads, default=-1) + u0 + 1) * 7 % 101).astype(dtype)
        expected = np.full(max(targets) + u1 + 1, 99, np.int64)
        for target, first, offsets in stores:
            expected[target + u1] = first + sum(int(x[offset + u0]) for offset in offsets)
        for at_end in (False, True):
            out = fenced(np.full(expected.size, 99, dtype), at_end)
            run(fenced(x, at_end), out, s0=s0, s1=s1, u0=u0, u1=u1)
            np.testing.assert_array_equal(out, expected.astype(dtype), f"{body}\n{s0=} {s1=}")


@pytest.mark.parametrize("row", ["clamp", "guard"])
@pytest.mark.parametrize("cpu", CPUS)
def test_register_tiles_multiply(cpu, row):
    generator = np.random.default_rng(0)
    a, b = (generator.uniform(-1, 1, shape).astype(np.float32) for shape in [(20, 9), (9, 32)])
    arrays = {"a": a, "b": b, "out": np.zeros((20, 32), np.float32)}
    tiles = np.zeros(2 * 6 * 32, np.float32)
    run = compile_kernel(
        tile_kernel(6, 2, 16, 9, row), CPUS[cpu], ["s0"], **arrays, out_tiles=tiles
    )
    for rows in (0, 1, 6, 20):
        out = fenced(arrays["out"][:rows])
        run(fenced(a[:rows]), fenced(b), out, tiles, s0=rows)
        np.testing.assert_allclose(out, np.tanh(a[:rows] @ b), atol=1e-6)


@pytest.mark.parametrize("row", ["clamp", "guard"])
@pytest.mark.parametrize(
    ("cpu", "register", "rows", "copies", "lanes"),
    [
        *(((X86, "skylake-avx512"), "zmm", *tile, 16) for tile in [(6, 4), (8, 3), (12, 2)]),
        ((X86, "znver4"), "zmm", 6, 4, 16),
        *(((X86, "haswell"), "ymm", *tile, 8) for tile in [(6, 2), (4, 3)]),
        (NEON, ".4s", 6, 4, 4),
    ],
)
def test_a_tile_stays_in_full_registers(cpu, register, rows, copies, lanes, row):
    cpu, room = machine.describe(*cpu), np.zeros(1 << 16, np.float32)
    body = tile_kernel(rows, copies, lanes, 384, row)
    text = kernel_program(body, ["s0"], a=room, b=room, out=room, out_tiles=room)
    assembly = machine.assembly(translated(text, cpu).llvm, cpu)
    (inner,) = [
        run
        for run in re.split(r"\n\.LBB|\tjne|\tb\.ne", assembly)
        if re.search("prefetcht1|prfu?m", run)
    ]
    lines = [line for line in inner.splitlines() if re.match(r"\t\w", line)]
    products = [line for line in lines if re.search("vfmadd|fmla", line)]
    assert len(products) == rows * copies
    assert all(register in line for line in products)
    assert not re.search(r"%rsp.*mm|mm.*%rsp|\[sp", inner)
    assert len(lines) <= rows * copies + 2 * rows + copies + 8


def test_targets_follow_the_processor():
    targets = {
        (X86, "skylake-avx512"): "avx512",
        (X86, "cascadelake"): "avx512-vnni",
        (X86, "znver5"): "avx512-bf16",
        (X86, "znver5", "-avx512f"): "avx2-vnni",
        (X86, "haswell"): "avx2",
        NEON: "neon-sdot",
        (NEON[0], "generic"): "neon",
    }
    assert {name: machine.describe(*name).target for name in targets} == targets


@pytest.mark.parametrize("seed", range(6))
def test_random_nests_compile_for_neon(seed):
    cpu = machine.describe(*NEON)
    case, body = random_nest(random.Random(seed).choice, 4)
    room = np.zeros(1 << 20, case["dtype"].numpy)
    text = kernel_program(body, ("s0", "s1", "u0", "u1"), x=room, out=room)
    assert machine.object_code(translated(text, cpu).llvm, cpu).startswith(b"\x7fELF")


@pytest.mark.parametrize("extent", ["s0", "70"])
@pytest.mark.parametrize("combiner", scalars.COMBINERS)
@pytest.mark.parametrize("dtype", [DType.float32, DType.int32, DType.bool], ids=str)
def test_lanes_are_combined_without_the_tail(dtype, combiner, extent):
    function = (
        {"add": "or", "mul": "and"}.get(combiner, combiner) if dtype is DType.bool else combiner
    )
    start = np.array([scalars.identity(combiner, dtype)], dtype.numpy)
    x = np.random.default_rng(1).choice([-1, 1, 2], (2, 70)).astype(dtype.numpy)
    x[1] = -abs(x[1]) if dtype is not DType.bool else np.arange(70) < 60
    out = np.zeros(2, dtype.numpy)
    body = f"""%first = loop.load %start[0]
    loop.for i < 2 unrolled {{
      %all = loop.for j < {extent} vector 8 by 3 combine {combiner}
          (%so_far: {dtype} = %first) -> ({dtype}) {{
        %v = loop.load %x[i * 70 + j]
        %next = loop.apply {function}(%so_far, %v) : {dtype}
        loop.yield %next
      }}
      loop.store %all to %out[i]
      loop.yield
    }}"""
    run = compile_kernel(body, symbols=["s0"], start=start, x=x, out=out)
    for length in (0, 1, 24, 61, 70) if extent == "s0" else (70,):
        run(s0=length)
        reduce = scalars.COMBINERS[combiner].reduce
        np.testing.assert_array_equal(out, reduce(x[:, :length], 1, x.dtype, initial=start[0]))


def test_carried_values_vary_if_what_feeds_them_does():
    out = np.zeros(11, np.int64)
    body = """loop.for j < 11 vector 4 by 2 {
      %zero = loop.constant 0 : si64
      %a, %b, %c = loop.for k < 3 serial (%p: si64 = %zero, %q: si64 = %zero, %r: si64 = %zero)
          -> (si64, si64, si64) {
        %lane = loop.index [j + k]
        loop.yield %q, %r, %lane
      }
      loop.store %a to %out[j]
      loop.yield
    }"""
    compile_kernel(body, out=out)()
    np.testing.assert_array_equal(out, np.arange(11))


@pytest.mark.parametrize("cpu", CPUS)
def test_a_transposition_is_shuffled_and_not_gathered(cpu):
    x = fenced(np.arange(21 * 19, dtype=np.float32).reshape(21, 19))
    out = fenced(np.zeros((19, 21), np.float32))
    body = """loop.for block < 3 serial { loop.for i < 8 unrolled { loop.for j < s0 vector 8 by 2 {
      %v = loop.load %x[j * 19 + block * 8 + i] if [18 - block * 8 - i]
      loop.store %v to %out[(block * 8 + i) * 21 + j] if [18 - block * 8 - i]
      loop.yield } loop.yield } loop.yield }"""
    assert "gather" not in translated(kernel_program(body, ["s0"], x=x, out=out)).llvm
    compile_kernel(body, CPUS[cpu], ["s0"], x=x, out=out)(s0=21)
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize("mark", ["serial", "vector 8 by 2"])
def test_bounded_indices_gather_and_scatter(mark):
    table, out = fenced(np.arange(10, 15, dtype=np.float32)), fenced(np.zeros(5, np.float32))
    indices, picked = fenced(np.arange(19) * 3 % 5 + 1), np.zeros(19, np.float32)
    # A lane of the tail loads zero, and so holds the index -1.
    body = f"""loop.for j < 19 {mark} {{
      %loaded = loop.load %indices[j]
      %one = loop.constant 1 : si64
      %index = loop.apply sub(%loaded, %one) : si64
      %safe = loop.bounded %index < [5], "out of range"
      %v = loop.load %table[0] + %safe
      loop.store %v to %out_picked[j]
      %position = loop.index [j]
      %last = loop.apply convert(%position) : f32
      loop.store %last to %out[0] + %safe
      loop.yield
    }}"""
    run = compile_kernel(body, table=table, indices=indices, out=out, out_picked=picked)
    run()
    np.testing.assert_array_equal(picked, table[indices - 1])
    np.testing.assert_array_equal(out, [np.flatnonzero(indices == n + 1)[-1] for n in range(5)])
    for bad in (5, -3, 1 << 40):
        indices[17] = bad + 1
        with pytest.raises(CallFailed, match=f"out of range: {bad}$"):
            run()


def test_a_load_is_not_hoisted_out_of_a_loop_that_does_not_run():
    out = np.zeros(4, np.float32)
    body = """loop.for j < s0 serial {
      %v = loop.load %x[0]
      %q = loop.index [floordiv(12, s0)]
      %w = loop.apply convert(%q) : f32
      %sum = loop.apply add(%v, %w) : f32
      loop.store %sum to %out[j]
      loop.yield
    }"""
    run = compile_kernel(body, symbols=["s0"], x=out, out=out)
    run(fenced(out[:0]), out, s0=0)
    run(np.ones(1, np.float32), out, s0=3)
    np.testing.assert_array_equal(out, [5, 5, 5, 0])
