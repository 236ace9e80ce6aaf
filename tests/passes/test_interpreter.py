"""The reference interpreter, and whole programs held against it before and after the passes."""

import weakref

import numpy as np
import pytest

import torchsmelt
from torchsmelt.passes.torch.interpreter import CannotInterpret, InterpretedError, interpret

PIPELINE = "torch-function-to-torch-backend-pipeline"
PRELUDE = """
  %none = torch.constant.none
  %true = torch.constant.bool true
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int-1 = torch.constant.int -1
"""


def program(signature, body):
    text = f"func.func @main{signature} {{{PRELUDE}{body}}}"
    for short, kind in {"$V": "vtensor", "$T": "tensor", "$I": "int", "$B": "bool"}.items():
        text = text.replace(short, f"!torch.{kind}")
    return torchsmelt.parse(text)


def stages(module):
    """The program as a function: as written, under the backend contract, and compiled."""
    lowered = module.clone()
    torchsmelt.PassManager([PIPELINE]).run(lowered)
    compiled = torchsmelt.compile(lowered.clone(), cache_dir=False)
    return (
        lambda *arguments: interpret(module, *arguments)[0],
        lambda *arguments: interpret(lowered, *arguments)[0],
        compiled,
    )


def grid(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_write_through_views_reaches_the_argument():
    module = program(
        "(%x: $T<[3,3],f32>) -> $T",
        """%t = torch.aten.t %x : $T<[3,3],f32> -> $T
        %band = torch.aten.diagonal %t, %int1, %int0, %int1 : $T, $I, $I, $I -> $T
        %0 = torch.aten.neg_ %band : $T -> $T
        %y = torch.aten.clone %t, %none : $T, !torch.none -> $T
        return %y : $T""",
    )
    expected = grid(3, 3) * np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1]])
    for run in stages(module):
        x = grid(3, 3)
        np.testing.assert_array_equal(run(x), expected.T)
        np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("order", "is_shared"), [("%int0, %int1", True), ("%int1, %int0", False)])
def test_a_reshape_shares_memory_only_where_strides_allow(order, is_shared):
    module = program(
        "(%x: $T<[2,3],f32>)",
        f"""%order = torch.prim.ListConstruct {order} : ($I, $I) -> !torch.list<int>
        %seen = torch.aten.permute %x, %order : $T<[2,3],f32>, !torch.list<int> -> $T
        %flat = torch.aten.flatten.using_ints %seen, %int0, %int1 : $T, $I, $I -> $T
        %0 = torch.aten.zero_ %flat : $T -> $T
        return""",
    )
    x = grid(2, 3)
    interpret(module, x)
    assert x.any() != is_shared


def test_a_loop_grows_a_tensor_that_its_first_iteration_must_not_read():
    module = program(
        "(%count: $I, %step: $V<[2],f32>) -> $V",
        """%row = torch.aten.unsqueeze %step, %int0 : $V<[2],f32>, $I -> $V
        %empty = torch.aten.slice.Tensor %row, %int0, %int0, %int0, %int1 : $V, $I, $I, $I, $I -> $V
        %y = torch.prim.Loop %count, %true, init(%empty) {
        ^bb0(%i: $I, %rows: $V):
          %is_later = torch.aten.gt.int %i, %int0 : $I, $I -> $B
          %next = torch.prim.If %is_later -> ($V) {
            %last = torch.aten.select.int %rows, %int0, %int-1 : $V, $I, $I -> $V
            %sum = torch.aten.add.Tensor %row, %last, %i : $V, $V, $I -> $V
            torch.prim.If.yield %sum : $V
          } else {
            torch.prim.If.yield %row : $V
          }
          %both = torch.prim.ListConstruct %rows, %next : ($V, $V) -> !torch.list<vtensor>
          %grown = torch.aten.cat %both, %int0 : !torch.list<vtensor>, $I -> $V
          torch.prim.Loop.condition %true, iter(%grown : $V)
        } : ($I, $B, $V) -> $V
        return %y : $V""",
    )
    step = np.array([1, -2], np.float32)
    for run in stages(module):
        for count in (0, 1, 4):
            np.testing.assert_array_equal(run(count, step), np.outer([1, 2, 5, 16][:count], step))


def test_a_branch_that_raises_yields_nothing():
    module = program(
        "(%x: $V<[?],f32>) -> $V",
        """%size = torch.aten.len.Tensor %x : $V<[?],f32> -> $I
        %is_short = torch.aten.lt.int %size, %int2 : $I, $I -> $B
        %unset = torch.prim.Uninitialized : $V
        %y = torch.prim.If %is_short -> ($V) {
          %template = torch.constant.str "only {} elements"
          %message = torch.aten.format(%template, %size) : !torch.str, $I -> !torch.str
          torch.prim.RaiseException %message, %none : !torch.str, !torch.none
          torch.prim.If.yield %unset : $V
        } else {
          %0 = torch.aten.neg %x : $V<[?],f32> -> $V
          torch.prim.If.yield %0 : $V
        }
        return %y : $V""",
    )
    for run in stages(module):
        np.testing.assert_array_equal(run(grid(3)), -grid(3))
        with pytest.raises((InterpretedError, torchsmelt.RunError), match="raised an exception"):
            run(grid(1))


def test_a_slice_with_run_time_bounds_follows_python():
    module = program(
        "(%x: $V<[?],f32>, %start: $I, %end: $I) -> $V",
        """%part = torch.aten.slice.Tensor %x, %int0, %start, %end, %int2
            : $V<[?],f32>, $I, $I, $I, $I -> $V
        %shifts = torch.prim.ListConstruct %end : ($I) -> !torch.list<int>
        %dims = torch.prim.ListConstruct %int0 : ($I) -> !torch.list<int>
        %y = torch.aten.roll %part, %shifts, %dims : $V, !torch.list<int>, !torch.list<int> -> $V
        return %y : $V""",
    )
    bounds = (-9, -4, -1, 0, 1, 5, 9)
    for run in stages(module):
        for x, start, end in ((grid(n), a, b) for n in (0, 1, 6) for a in bounds for b in bounds):
            np.testing.assert_array_equal(run(x, start, end), np.roll(x[start:end:2], end))


def test_a_declared_size_is_checked_at_run_time():
    module = program(
        "(%x: $V<[?,?],f32>) -> $V<[2,3],f32>",
        """%y = torch.aten.t %x : $V<[?,?],f32> -> $V<[2,3],f32>
        return %y : $V<[2,3],f32>""",
    )
    for run in stages(module):
        np.testing.assert_array_equal(run(grid(3, 2)), grid(3, 2).T)
        with pytest.raises(Exception, match=r"but its type is !torch.vtensor<\[2,3\],f32>"):
            run(grid(2, 3))


def test_an_integer_whose_expression_would_explode_is_computed_at_run_time():
    rounds = "".join(
        f"""%a{i} = torch.aten.mul.int %n{i}, %n{i} : $I, $I -> $I
        %b{i} = torch.aten.add.int %a{i}, %n0 : $I, $I -> $I
        %n{i + 1} = torch.aten.remainder.int %b{i}, %prime : $I, $I -> $I
        """
        for i in range(30)
    )
    module = program(
        "(%n0: $I) -> $I", f"%prime = torch.constant.int 1009\n{rounds}return %n30 : $I"
    )
    expected = 17
    for _ in range(30):
        expected = (expected * expected + 17) % 1009
    assert [run(17) for run in stages(module)] == [expected] * 3


def test_nested_loops_are_not_analysed_exponentially_often():
    depth = 40
    heads = "".join(
        f"%r{i} = torch.prim.Loop %n, %true, init(%c{i}) {{\n^bb0(%i{i}: $I, %k{i}: $I):\n"
        f"%c{i + 1} = torch.constant.int 0\n"
        for i in range(depth)
    )
    tails = "".join(
        f"%s{i} = torch.aten.add.int %k{i}, %r{i + 1} : $I, $I -> $I\n"
        f"torch.prim.Loop.condition %true, iter(%s{i} : $I)\n}} : ($I, $B, $I) -> $I\n"
        for i in reversed(range(depth))
    )
    body = f"%c0 = torch.constant.int 0\n{heads}%r{depth} = torch.constant.int 7\n{tails}"
    module = program("(%n: $I) -> $I", body + "return %r0 : $I")
    torchsmelt.PassManager(["torch-refine-types"]).run(module)
    assert interpret(module, 1) == (7,)


def test_a_symbol_takes_its_value_from_the_arguments():
    module = program(
        "(%x: $V<[?],f32>) -> $I",
        """%n = torch.symbolic_int "s0" {min_val = 0, max_val = 99} : $I
        torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0 * 2 + 1)> : $V<[?],f32>
        return %n : $I""",
    )
    assert [run(grid(7)) for run in stages(module)] == [3] * 3


def test_a_plugged_in_op_is_interpreted_and_an_unknown_one_is_refused():
    module = program(
        "(%x: $V<[3],f32>) -> $V",
        """%y = torch.operator "mylib.twice"(%x) : ($V<[3],f32>) -> $V
        return %y : $V""",
    )
    (result,) = interpret(module, grid(3), operators={"mylib.twice": lambda x: x + x})
    np.testing.assert_array_equal(result, grid(3) * 2)
    with pytest.raises(CannotInterpret, match=r"mylib\.twice: this op is not supported"):
        interpret(module, grid(3))


def test_a_value_is_kept_until_its_last_use_and_no_longer():
    chain = "\n".join(f"%v{n + 1} = torch.aten.neg %v{n} : $V -> $V" for n in range(20))
    module = program(
        "(%x: $V) -> $V",
        f"""%v0 = torch.aten.neg %x : $V -> $V
        {chain}
        %y = torch.prim.Loop %int2, %true, init(%v20) {{
        ^bb0(%i: $I, %total: $V):
          %sum = torch.aten.add.Tensor %total, %v0, %int1 : $V, $V, $I -> $V
          torch.prim.Loop.condition %true, iter(%sum : $V)
        }} : ($I, $B, $V) -> $V
        return %y : $V""",
    )
    arrays, alive = [], []

    def watch(_, value):
        if isinstance(value, np.ndarray):
            arrays.append(weakref.ref(value))
            alive.append(sum(array() is not None for array in arrays))

    np.testing.assert_array_equal(interpret(module, grid(4), watch=watch)[0], -3 * grid(4))
    assert len(arrays) == 24 and max(alive) <= 5
