"""What depends on strides, or on whether arguments overlap, gives eager's result or raises."""

import pytest
import torch
from exporting import Function, assert_same, check, compiled

import torchsmelt
from torchsmelt.frontend.dynamo import EagerFallbackWarning


def square():
    return torch.arange(16.0).view(4, 4)


def blank_a_patch(x):
    x.unfold(0, 2, 3).unfold(1, 2, 1)[0, 1] = -1
    return x + 0


def write_after_an_idle_dropout(x):
    torch.nn.functional.dropout(x[:, :2], training=False).reshape(-1).neg_()
    return torch.nn.functional.dropout(x[1:], 0.0).neg_().as_strided((2,), (1,), 1) + x.sum()


def write_after_shrinking(x):
    y = x * 2
    row = y[0]
    y.resize_(2, 3).neg_()
    return y, row


def write_to_what_is_never_read(x):
    torch.fft.rfft(x)[0].mul_(2)
    return x + 1


def write_to_one_of_several_viewed(x):
    first, second = x[0].clone(), x[1].clone()
    rows, columns = torch.meshgrid(first, second, indexing="ij")
    second.neg_()
    return rows + columns


def restride_in_place(x):
    y = (x.T * 2)[1:]
    return y.as_strided_((2, 2), (1, 4)).add_(1), torch.as_strided_scatter(x.T, x[0], (4,), (3,), 2)


@pytest.mark.parametrize(
    "function",
    [
        blank_a_patch,
        write_after_an_idle_dropout,
        write_after_shrinking,
        write_to_what_is_never_read,
        write_to_one_of_several_viewed,
        restride_in_place,
    ],
)
def test_memory_is_addressed_as_in_eager(function):
    check(function, square())


@pytest.mark.parametrize(
    ("function", "other"),
    [
        (lambda x: x.as_strided((3, 2), (1, 4)) + 1, square().T),
        (lambda x: x.as_strided((3,), (1,), 2) + 1, torch.arange(20.0).view(5, 4)[1:]),
        (lambda x: (x * 2).as_strided((3,), (1,)), square().T),
        (lambda x: x.reshape(-1).neg_(), square().T),
    ],
)
def test_another_layout_is_refused_where_it_would_change_the_answer(function, other):
    program = compiled(function, square())
    assert_same(program(square()), function(square()))
    with pytest.raises(torchsmelt.ArgumentError, match="depends on its layout"):
        program(other)


def test_another_layout_is_taken_where_it_would_not():
    def function(x):
        return (x * 2).reshape(-1).relu_(), (x @ x).as_strided((3,), (2,), 1)

    assert_same(compiled(function, square())(square().T), function(square().T))


def test_a_program_takes_the_layout_of_its_example():
    def function(x):
        return x.as_strided((3, 2), (1, 4)) + 1

    program = torchsmelt.compile(torch.export.export(Function(function), (square().T,)))
    assert_same(program(square().T), function(square().T))
    with pytest.raises(torchsmelt.ArgumentError, match=r"order \[1, 0\]"):
        program(square().numpy())


def test_a_write_through_a_view_that_leaves_autocast_is_refused():
    def function(x):
        with torch.autocast("cpu"):
            row, product = x[0], x @ x
        row.zero_()
        return x + product

    with pytest.raises(torchsmelt.CompileError, match="writing to an operand of"):
        compiled(function, square())


def test_memory_outside_an_argument_is_refused_at_export():
    exported = torch.export.export(Function(lambda x: x.as_strided((2,), (1,), 0)), (square()[2],))
    with pytest.raises(torchsmelt.CompileError, match="depends on strides"):
        torchsmelt.compile(exported)


def test_torch_compile_follows_the_storage_offset_of_each_call():
    def function(x):
        return x.as_strided((2,), (1,), 4) + x[1:].as_strided((2,), (6,))

    program, base = torch.compile(function, backend="smelt"), torch.arange(12.0)
    with pytest.warns(EagerFallbackWarning, match="as_strided"):
        assert_same(
            [program(base[n : n + 6]) for n in (2, 3)], [function(base[n:]) for n in (2, 3)]
        )


def fill_what_as_strided_views(x):
    y = x.T * 2
    view = y.as_strided((3,), (1,))
    y.masked_fill_(y > 20, 0)
    return view + 0


@pytest.mark.parametrize("function", [blank_a_patch, fill_what_as_strided_views])
def test_torch_compile_leaves_to_eager_the_writes_that_pytorch_would_trace_wrongly(function):
    ours, theirs = square(), square()
    with pytest.warns(EagerFallbackWarning, match="AOTAutograd"):
        result = torch.compile(function, backend="smelt")(ours)
    assert_same((result, ours), (function(theirs), theirs))


@pytest.mark.filterwarnings("error::torchsmelt.frontend.dynamo.EagerFallbackWarning")
def test_torch_compile_compiles_other_writes_near_such_views():
    def function(x):
        y = x * 2
        torch.nn.functional.dropout(y, training=False).sub_(9).relu_()
        return y.unfold(0, 2, 1) + 1, y.as_strided((2,), (5,)) + 1

    assert_same(torch.compile(function, backend="smelt")(square()), function(square()))


@pytest.mark.parametrize("functional", [False, True])
def test_an_argument_that_is_read_after_a_write_may_not_overlap_it(functional):
    exported = torch.export.export(Function(lambda x, y: x.neg_() + y.T), (square(), square()))
    program = torchsmelt.compile(exported.run_decompositions() if functional else exported)
    both = torch.ones(4, 8)
    assert_same(program(both[:, :4], both[:, 4:]), torch.zeros(4, 4))
    with pytest.raises(torchsmelt.ArgumentError, match="reads one after it writes to the other"):
        program(both[:, :4], both[:, 2:6])


def test_an_argument_that_is_read_before_the_write_may():
    x = square()
    assert_same(compiled(lambda x, y: x.add_(y), square(), square())(x, x), square() * 2)


def in_mlir(kind, body):
    """A program of one 4 by 4 argument, whose body makes `%view`."""
    return torchsmelt.compile(
        torchsmelt.parse(f"""
        !square = !torch.{kind}<[4,4],f32>
        !any = !torch.{kind}
        func.func @main(%x: !square) -> (!any, !any) {{
          %none = torch.constant.none
          %0 = torch.constant.int 0
          %1 = torch.constant.int 1
          %2 = torch.constant.int 2
          %sizes = torch.prim.ListConstruct %2 : (!torch.int) -> !torch.list<int>
          {body}
          %here = torch.aten.as_strided %view, %sizes, %sizes, %none
              : !any, !torch.list<int>, !torch.list<int>, !torch.none -> !any
          %there = torch.aten.as_strided_copy %view, %sizes, %sizes, %1
              : !any, !torch.list<int>, !torch.list<int>, !torch.int -> !any
          return %here, %there : !any, !any
        }}"""),
        cache_dir=False,
    )


TRANSPOSED = "%t = torch.aten.t %x : !square -> !square\n"
DOUBLED = TRANSPOSED + "%d = torch.aten.mul.Scalar %t, %2 : !square, !torch.int -> !square\n"
ROW = "%view = torch.aten.select.int {}, %0, %2 : !square, !torch.int, !torch.int -> !any"


@pytest.mark.parametrize("kind", ["tensor", "vtensor"])
@pytest.mark.parametrize(
    ("body", "view"),
    [
        (ROW.format("%x"), square()[2]),
        (TRANSPOSED + ROW.format("%t"), square().T[2]),
        (DOUBLED + ROW.format("%d"), (square().T * 2)[2]),
    ],
)
def test_as_strided_in_mlir_addresses_the_storage_behind_a_view(kind, body, view):
    program = in_mlir(kind, body)
    assert_same(program(square()), (view.as_strided((2,), (2,)), view.as_strided((2,), (2,), 1)))
    with pytest.raises(torchsmelt.ArgumentError, match="depends on its layout"):
        program(square().T)


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def scale_in_place(x, y):
    return x.mul_(2), x + y.mT, y.sum(1)


@pytest.mark.parametrize("backend", ["vector", pytest.param("numba", marks=pytest.mark.whole)])
def test_arguments_and_results_keep_the_order_of_the_examples(backend):
    x, y = channels_last(2, 3, 4, 5), torch.randn(4, 5).T
    program = compiled(scale_in_place, x, y, backend=backend)
    assert [each.shape for each in program.arguments] == [(2, 3, 4, 5), (5, 4)]
    assert [each.shape for each in program.results] == [(2, 3, 4, 5), (2, 3, 4, 5), (5,)]
    for lay_out in (torch.clone, lambda x: x.clone(memory_format=torch.contiguous_format)):
        ours, eager = lay_out(x), x.clone()
        results, expected = program(ours, lay_out(y)), scale_in_place(eager, y)
        assert_same((results, ours), (expected, eager))
        assert results[1].stride() == expected[1].stride() and results[1]._base is None
    with pytest.raises(torchsmelt.ArgumentError, match=r"float32\[2, 3, 4, 5\], got float32\[3\]"):
        program(torch.zeros(3), y)


@pytest.mark.whole
def test_jitted_programs_keep_the_order_of_the_examples():
    x, y = channels_last(2, 3, 4, 5), torch.randn(4, 5).T
    jitted = compiled(scale_in_place, x, y).jitted
    for ours in (x.clone(), x.contiguous()):
        results = jitted(ours.numpy(), y.numpy())
        assert_same(list(map(torch.from_numpy, results)), scale_in_place(x.clone(), y))


def test_a_channels_last_convolution_moves_no_data():
    layers = torch.nn.Sequential(torch.nn.Conv2d(8, 16, 1), torch.nn.ReLU())
    x = channels_last(2, 8, 6, 6)
    program = compiled(layers, x)
    assert program.memory.arena_bytes == 0
    assert program(x).is_contiguous(memory_format=torch.channels_last)
    assert_same(program(x), layers(x).detach())


@pytest.mark.parametrize(
    "layers",
    [
        pytest.param(lambda: [torch.nn.GroupNorm(4, 24)], id="groups of few channels"),
        pytest.param(lambda: [torch.nn.Conv2d(24, 3, 3, padding=1)], id="few filters"),
        pytest.param(lambda: [torch.nn.ConvTranspose2d(24, 20, 2, 2)], id="few phases"),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_layers_whose_last_axis_is_too_short_for_a_vector(layers, layout):
    torch.manual_seed(0)
    check(torch.nn.Sequential(*layers()), torch.randn(2, 24, 13, 21).to(memory_format=layout) + 1)
