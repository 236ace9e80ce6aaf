"""What a program accepts, refuses and returns."""

import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from buffer_programs import ADD_IN_PLACE, ADD_TWICE, compiled, copying

from torchsmelt import ArgumentError, CompileError, RunError


@pytest.fixture(scope="module")
def add_twice():
    return compiled(ADD_TWICE)


@pytest.fixture(scope="module")
def add_in_place():
    return compiled(ADD_IN_PLACE)


def rows(count):
    return np.arange(count * 4, dtype=np.float32).reshape(count, 4)


def misaligned(array, by=1):
    shifted = np.zeros(array.nbytes + by, np.uint8)[by:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    return np.broadcast_to(array, array.shape)


LAYOUTS = {
    "dense": np.copy,
    "column-major": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "misaligned": misaligned,
    "tensor": torch.tensor,
    "transposed tensor": lambda array: torch.tensor(array.T.copy()).T,
    "parameter": lambda array: torch.nn.Parameter(torch.tensor(array)),
}


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), read_only], ids=[*LAYOUTS, "read-only"])
def test_an_argument_may_have_any_layout(add_twice, layout):
    argument = layout(rows(3))
    result = add_twice(argument, rows(3))
    assert torch.is_tensor(result) == torch.is_tensor(argument)
    assert result.tolist() == (3 * rows(3)).tolist()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_mutated_argument_is_updated_in_any_layout(add_in_place, layout):
    argument = layout(rows(3))
    assert add_in_place(argument, rows(3)) is argument
    assert argument.tolist() == (2 * rows(3)).tolist()
    assert add_in_place.aliases == {0: 0}


@pytest.mark.parametrize(("written", "read"), [(1, 0), (0, 1), (0, 0)])
def test_overlapping_arguments_are_read_as_they_were(add_in_place, written, read):
    ours, theirs = rows(65), rows(65)
    add_in_place(ours[written:][:64], ours[read:][:64])
    theirs[written:][:64] += theirs[read:][:64].copy()
    np.testing.assert_array_equal(ours, theirs)


def test_two_mutated_arguments_may_interleave_but_not_overlap():
    swap = compiled("""
        !four = !memory.buffer<[4], f32>
        func.func @main(%a: !four, %b: !four) {
          %kept = memory.alloc : !four
          memory.copy %a to %kept
          memory.copy %b to %a
          memory.copy %kept to %b
          return
        }""")
    both = np.arange(8, dtype=np.float32)
    assert swap(both[::2], both[1::2]) == ()
    assert both.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    with pytest.raises(ArgumentError, match="argument a and argument b share memory"):
        swap(both[:4], both[2:6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((rows(2),), "expected 2 arguments (a: float32[a.shape[0], 4], b: float32[a.shape[0], 4])"),
        ((rows(2), rows(2).astype("f8")), "b: expected float32[a.shape[0], 4], got float64[2, 4]"),
        ((rows(2), rows(2).tolist()), "argument b: expected float32[a.shape[0], 4], got list"),
        ((rows(2), None), "got NoneType"),
        ((rows(2), rows(2).ravel()), "got float32[8]: the rank must be 2"),
        ((rows(2), rows(2)[:, :3]), "dimension 1 must be 4"),
        ((rows(2), rows(3)), "dimension 0 must be 2\nnote: a.shape[0] is 2"),
        ((read_only(rows(2)), rows(2)), "argument a: the program updates it, so it must be"),
        ((torch.ones(4).expand(2, 4), rows(2)), "several of its elements share one address"),
        ((rows(2), torch.ones(2, 4, device="meta")), "tensor of torch.float32 on meta"),
        ((rows(2), torch.ones(2, 4).to_sparse()), "torch.sparse_coo"),
    ],
)
def test_a_bad_call_writes_nothing(add_in_place, arguments, message):
    before = arguments[0].tolist()
    with pytest.raises(ArgumentError, match=re.escape(message)):
        add_in_place(*arguments)
    assert arguments[0].tolist() == before


def test_a_failed_check_names_its_place_and_dimension(add_twice):
    expected = r"program.mlir:\d+:3: needs a row\nnote: a.shape\[0\] is 0"
    with pytest.raises(ArgumentError, match=expected):
        add_twice(rows(0), rows(0))
    np.testing.assert_array_equal(add_twice(rows(1), rows(1)), 3 * rows(1))


def test_autograd_notices_an_update(add_in_place):
    x = torch.ones(1, 4, requires_grad=True)
    saved = torch.ones(1, 4)
    loss = (x * saved).sum()
    add_in_place(saved, rows(1))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_symbol_is_solved_from_an_expression():
    program = compiled(copying("[2 * s0 + 1]", "si8"))
    assert program(np.ones(5, np.int8)).shape == (5,)
    with pytest.raises(ArgumentError, match=r"dimension 0 is not s0 \* 2 \+ 1 for any s0"):
        program(np.ones(4, np.int8))
    with pytest.raises(CompileError, match="do not determine s0, s1"):
        compiled(copying("[s0 * s1]", "si8"))


def test_bfloat16_passes_through_numpy_and_torch():
    program = compiled(copying("[2]", "bf16"))
    array = program(np.array([1.5, -3], ml_dtypes.bfloat16))
    assert (array.dtype, array.tolist()) == (ml_dtypes.bfloat16, [1.5, -3])
    tensor = program(torch.tensor([1.5, -3]).bfloat16())
    assert (tensor.dtype, tensor.tolist()) == (torch.bfloat16, [1.5, -3])


def test_python_scalars():
    integer, real = (compiled(copying("[]", dtype, "{smelt.scalar}")) for dtype in ("si64", "f64"))
    results = [integer(-(2**63)), integer(np.int32(3)), integer(torch.tensor(4)), real(2)]
    assert list(map(repr, results)) == [repr(-(2**63)), "3", "4", "2.0"]
    with pytest.raises(ArgumentError, match="expected int, got float"):
        integer(1.5)
    with pytest.raises(ArgumentError, match="does not fit in int64"):
        integer(2**63)


VIEW_AT = """
func.func @main(%bytes: !memory.buffer<[s0], ui8>, %at: !memory.buffer<[], si64>)
    -> !memory.buffer<[2], f64> {
  %offset = loop.load %at[0]
  loop.let u0 = %offset
  %pair = memory.view %bytes shape [2] dtype f64 offset [u0]
  %rebased = memory.ensure_zero_offset %pair
  return %rebased : !memory.buffer<[2], f64>
}
"""


def test_a_view_is_checked_at_the_call():
    program = compiled(VIEW_AT)
    raw = misaligned(np.arange(4.0).view(np.uint8), by=3)
    assert program(raw, 16).tolist() == [2, 3]
    for offset, problem in [(24, "overrun"), (-8, "overrun"), (2**63 - 8, "overrun"), (4, "misal")]:
        with pytest.raises(RunError, match=f"program.mlir:6:11: memory.view: .*{problem}"):
            program(raw, offset)


def test_an_index_out_of_range_is_an_index_error():
    program = compiled("""
        func.func @main(%table: !memory.buffer<[3], f32>, %at: !memory.buffer<[], si64>)
            -> !memory.buffer<[], f32> {
          %index = loop.load %at[0]
          %safe = loop.bounded %index < [3], "index out of range"
          %entry = loop.load %table[0] + %safe
          %result = memory.alloc : !memory.buffer<[], f32>
          loop.store %entry to %result[0]
          return %result : !memory.buffer<[], f32>
        }""")
    table = np.array([5, 6, 7], np.float32)
    with pytest.raises(IndexError, match=r"program.mlir:5:\d+: index out of range .*-9") as caught:
        program(table, -9)
    assert isinstance(caught.value, RunError)
    assert program(table, 2) == 7


@pytest.mark.parametrize("pre_alloc", [True, False])
@pytest.mark.parametrize("returned", ["%cube : !cube", "%x : !row"])
def test_a_size_that_would_wrap_is_refused(pre_alloc, returned):
    program = compiled(
        f"""
        !row = !memory.buffer<[s0], ui8>
        !cube = !memory.buffer<[s0, s0, s0, s0], ui8>
        func.func @main(%x: !row) -> {returned.split()[-1]} {{
          %cube = memory.alloc : !cube
          %byte = loop.load %x[0]
          loop.store %byte to %cube[s0 * s0 * s0]
          return {returned}
        }}""",
        pre_alloc=pre_alloc,
    )
    with pytest.raises(RunError, match=r"the limit is|too large"):
        program(np.zeros(2**16, np.uint8))


def test_the_arena_follows_the_shapes(add_twice):
    for count in (4, 4000, 40):
        np.testing.assert_array_equal(add_twice(rows(count), rows(count)), 3 * rows(count))
        assert add_twice.memory.arena_bytes == add_twice.memory.peak_live_bytes == count * 16


def test_a_warm_call_allocates_only_its_result(add_twice):
    x = rows(4096)
    add_twice(x, x)
    tracemalloc.start()
    result = add_twice(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes <= peak < result.nbytes + 2048


def test_without_pre_alloc_there_is_no_arena():
    program = compiled(ADD_TWICE, pre_alloc=False)
    np.testing.assert_array_equal(program(rows(9), rows(9)), 3 * rows(9))
    assert program.memory.arena_bytes == 0


@pytest.mark.parametrize(
    "keep", [lambda r: r[-1], lambda r: r[-1].data, lambda r: torch.from_numpy(r)[-1]]
)
def test_a_large_result_is_recycled_only_when_nothing_refers_to_it(add_twice, keep):
    x = rows(1 << 16)
    result = add_twice(x, x)
    address, kept = result.ctypes.data, keep(result)
    del result
    later = [add_twice(x, -x) for _ in range(3)]
    assert address not in [result.ctypes.data for result in later]
    assert kept.tolist() == (3 * x[-1]).tolist()
    del kept
    assert add_twice(x, x).ctypes.data == address


def test_a_profile_has_a_row_for_each_kernel(add_twice):
    profile = add_twice.profile(rows(100), rows(100), calls=3)
    (row,) = profile.kernels
    assert (row.kernel, row.sources, row.launches) == ("add", "aten.add", 2)
    assert (row.flops, row.nbytes) == pytest.approx((800, 9600))
    assert 0 < row.seconds < profile.seconds
    assert re.search(r"GFLOP/s +GB/s.*\nadd .* aten.add\n", str(profile))
