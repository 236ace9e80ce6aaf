"""Our linalg output, compiled and run by IREE, gives what eager gives."""

import math

import pytest
import torch
import torch.nn.functional as F
from exporting import Function, assert_same, copies
from iree import compiler, runtime

import torchsmelt

TO_CONTRACT = "torch-function-to-torch-backend-pipeline"
TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
FLAGS = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
DIALECTS = {"builtin", "func", "linalg", "tensor", "arith", "math", "scf", "cf"}
ANY = torch.export.Dim.DYNAMIC


def on_iree(module, options=""):
    torchsmelt.PassManager([TO_CONTRACT, TO_LINALG + options], verify_each=True).run(module)
    text = torchsmelt.to_text(module)
    has_complex_signature = "complex<" in next(x for x in text.splitlines() if "func.func" in x)
    extras = {"ml_program": "seed" in options, "complex": has_complex_signature}
    assert all(map(extras.get, {op.dialect_name() for op in module.walk()} - DIALECTS))
    assert torchsmelt.to_text(torchsmelt.parse(text)) == text
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=FLAGS)
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main

    def run(*arguments):
        results = main(*(x.numpy() if torch.is_tensor(x) else x for x in arguments))
        return [
            x if isinstance(x, int | float) else torch.from_numpy(x.to_host().copy())
            for x in (results if isinstance(results, tuple) else [results])
        ]

    return run


def lowered(model, *inputs, dynamic=None, options=""):
    if not isinstance(model, torch.nn.Module):
        model, dynamic = Function(model), dynamic and (dynamic,)
    exported = torch.export.export(model, copies(inputs), dynamic_shapes=dynamic)
    return on_iree(torchsmelt.import_model(exported), options)


def check(function, *inputs):
    assert_same(lowered(function, *inputs)(*inputs), function(*inputs))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_convolutional_network_takes_any_batch():
    nn = torch.nn
    convolutions = [nn.Conv2d(4, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3, groups=8)]
    pools = [nn.Conv2d(8, 4, 1, groups=2), nn.MaxPool2d(2, 1, 1), nn.AvgPool2d(2)]
    model = nn.Sequential(*convolutions, *pools, nn.Flatten(), nn.Linear(16, 3)).eval()
    run = lowered(model, torch.randn(2, 4, 12, 12), dynamic=({0: ANY},))
    x = torch.randn(5, 4, 12, 12)
    assert_same(run(x), model(x))


def test_windows_that_have_no_named_op():
    def windows(x, weight):
        pooled = F.max_pool3d(x.reshape(2, 4, 3, 2, 2), 2, 1)
        return F.conv1d(x, weight, stride=2, dilation=2, groups=2), pooled

    check(windows, torch.randn(2, 4, 12), torch.randn(6, 2, 3))


def test_attention_takes_any_length():
    def attend(table, tokens):
        x = F.embedding(tokens, table).unflatten(-1, (2, 4)).transpose(1, 2)
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(1, 2).flatten(2)
        return F.layer_norm(x, [8]), torch.cat([x[:, 1:], x.flip(1)], 1).argmax(1)

    table = torch.randn(10, 8)
    run = lowered(attend, table, torch.randint(10, (2, 5)), dynamic=(None, {0: ANY, 1: ANY}))
    tokens = torch.randint(10, (3, 7))
    assert_same(run(table, tokens), attend(table, tokens))
    with pytest.raises(Exception, match="embedding: an index is out of range"):
        run(table, tokens + 10)


def test_sort_scan_and_scatter_take_any_length():
    def algorithms(x, places):
        ordered = x.sort(dim=1, descending=True, stable=True)
        added = torch.zeros(3, 4).index_add(1, places, x.nan_to_num())
        return *ordered, x.cumsum(1), added, torch.zeros(4).index_put((places,), x[0])

    inputs = torch.randn(3, 5), torch.randint(4, (5,))
    run = lowered(algorithms, *inputs, dynamic=({1: ANY}, {0: ANY}))
    for length in (2, 8, 37):
        x, places = torch.randint(5, (3, length)).float(), torch.randint(4, (length,))
        x[1, length // 2] = math.nan
        assert_same(run(x, places), algorithms(x, places))


def test_selecting_and_shuffling_are_sorts():
    def select(x):
        return x.topk(3).values, x.kthvalue(2).values, x.unique(), torch.randperm(9).sort().values

    x = torch.randint(5, (3, 7)).float()
    assert_same(lowered(select, x)(x, torch.tensor(7))[:-1], select(x))


def test_a_loop_carries_tensors_of_two_dynamic_sizes():
    def loops(x):
        first = x[:1, 0].abs().long()
        return x.half().sort().values, (x * 2).cumsum(1) + x.exp(), x.index_add(0, first, x[:1])

    run = lowered(loops, torch.randn(4, 6), dynamic=({0: ANY, 1: ANY},))
    x = torch.randn(5, 9)
    assert_same(run(x), loops(x))


def test_sizes_may_depend_on_data():
    def positives(x):
        return x[x > 0] * 2, x.nonzero()

    run = lowered(positives, torch.randn(3, 4))
    x = torch.randn(3, 4).relu()
    assert_same(run(x), positives(x))


def test_float_functions_at_their_edges():
    def functions(x):
        unary = [f(x) for f in (torch.erfc, torch.lgamma, torch.log10, torch.sinh, torch.asinh)]
        binary = [f(x[:, None], x) for f in (torch.pow, torch.atan2, torch.nextafter)]
        return torch.stack([*unary, x.acosh(), x.atanh()]), torch.stack(binary)

    edges = [0.0, -0.0, 1e-5, 0.5, -0.5, 1, -1, 2, -2, -2.5, -3, 7.3, -110, 1e20]
    check(functions, torch.tensor([*edges, math.inf, -math.inf, math.nan]))


def test_sines_are_accurate_near_their_zeros():
    x = torch.arange(-30000, 30000, 7) * (math.pi / 2) + 0.01
    check(lambda x: [x.sin() * 100, x.cos() * 100, x.tan()], x)


def test_integers_keep_their_sign_and_bits():
    def integers(x, y, small):
        divided = [x % y, x // y, x.fmod(y), x << y, x >> y, x.pow(y)]
        words = x.view(torch.int16)
        return torch.stack(divided), small // 3, small.float(), words, words.view(torch.int64)

    x, y = torch.tensor([7, -7, 1, -1, 5, 9]).int(), torch.tensor([2, 2, -3, -1, 40, -4]).int()
    inputs = x, y, torch.tensor([200, 3], dtype=torch.uint8)
    run = lowered(integers, *inputs)
    assert_same(run(*inputs), integers(*inputs))
    with pytest.raises(Exception, match="integer division by zero"):
        run(x, y * 0, inputs[2])


def test_weights_may_be_bools_or_bytes():
    mask, levels = torch.rand(5, 9) > 0.5, torch.arange(200, 245).byte().reshape(5, 9)
    check(lambda x: (x.masked_fill(mask, 2), x.abs().byte().maximum(levels)), torch.randn(5, 9))


def test_complex_tensors_pass_through_the_signature():
    weight = torch.randn(9, 5, dtype=torch.complex64)
    check(lambda z, x: ((z.conj() @ weight) * x + 1j, z.abs()), weight.T[:3].clone(), torch.ones(5))


@pytest.mark.whole
def test_a_fourier_transform_is_matrix_products():
    def filtered(x, y):
        return torch.fft.irfft(torch.fft.rfft(x) * 1j, 70), torch.fft.ifft(y, dim=0).imag

    run = lowered(filtered, torch.randn(2, 70), torch.randn(6, 2), dynamic=(None, {0: ANY}))
    inputs = torch.randn(2, 70), torch.randn(11, 2)
    assert_same(run(*inputs), filtered(*inputs))


@pytest.mark.parametrize(
    ("function", "shape", "cause"),
    [(torch.fft.rfft, [8209], "static factors of up to 8192"), (torch.det, [3, 3], "`lapack`")],
)
def test_what_needs_a_library_is_refused(function, shape, cause):
    with pytest.raises(torchsmelt.CompileError, match=cause):
        lowered(function, torch.ones(shape))


def test_a_recurrent_layer_is_a_loop():
    model, x = torch.nn.GRU(3, 4), torch.randn(40, 5, 3)
    run = lowered(model, torch.randn(40, 2, 3), dynamic=({1: ANY},))
    assert_same(run(x), model(x))


def test_branches_loops_and_scalars():
    run = on_iree(
        torchsmelt.parse(
            """
            !t = !torch.vtensor<[?],f32>
            func.func @main(%x: !t, %limit: !torch.int) -> (!t, !torch.int) {
              %true = torch.constant.bool true
              %zero = torch.constant.int 0
              %five = torch.constant.int 5
              %grown = torch.prim.Loop %five, %true, init(%x) {
              ^bb0(%i: !torch.int, %y: !t):
                %both = torch.prim.ListConstruct %y, %x : (!t, !t) -> !torch.list<vtensor>
                %longer = torch.aten.cat %both, %zero : !torch.list<vtensor>, !torch.int -> !t
                %again = torch.aten.lt.int %i, %limit : !torch.int, !torch.int -> !torch.bool
                torch.prim.Loop.condition %again, iter(%longer : !t)
              } : (!torch.int, !torch.bool, !t) -> !t
              %size = torch.aten.size.int %grown, %zero : !t, !torch.int -> !torch.int
              %is_long = torch.aten.gt.int %size, %five : !torch.int, !torch.int -> !torch.bool
              %chosen = torch.prim.If %is_long -> (!t) {
                %negated = torch.aten.neg %grown : !t -> !t
                torch.prim.If.yield %negated : !t
              } else {
                torch.prim.If.yield %x : !t
              }
              return %chosen, %size : !t, !torch.int
            }
            """
        )
    )
    x = torch.tensor([1.0, 2.0])
    assert_same(run(x, 0), [x, 4])
    assert_same(run(x, 2), [-x.repeat(4), 8])
    assert_same(run(x, 99), [-x.repeat(6), 12])


def test_state_and_mutated_arguments_come_back_as_trailing_results():
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1, dtype=torch.int64))

        def forward(self, x):
            x[1:] += self.calls.add_(1)
            return x.sum()

    x, calls = torch.zeros(3), torch.tensor([4])
    with pytest.raises(torchsmelt.CompileError, match="writes to argument 0"):
        lowered(Counter(), x)
    total, *updates = lowered(Counter(), x, options="{return-updates=true}")(x, calls)
    assert_same(
        [total, sorted(updates, key=len)],
        [torch.tensor(10.0), calls + 1, torch.tensor([0.0, 5, 5])],
    )


def draws(x):
    return torch.rand_like(x), torch.rand_like(x)


def test_random_numbers_follow_from_a_seed_that_is_state():
    x = torch.zeros(4000)
    run = lowered(draws, x)
    first, second, seed = run(x, torch.tensor(7))
    assert_same(run(x, torch.tensor(7))[0], first)
    samples = torch.stack([first, second, run(x, seed)[0]])
    assert samples.min() >= 0 and samples.max() < 1 and (samples.mean(1) - 0.5).abs().max() < 0.02
    assert (samples.corrcoef() - torch.eye(3)).abs().max() < 0.06


def test_normal_numbers_come_from_uniform_ones():
    x = torch.zeros(4000)
    samples, _ = lowered(torch.randn_like, x)(x, torch.tensor(7))
    assert abs(samples.mean()) < 0.06 and abs(samples.std() - 1) < 0.05


def test_the_seed_may_be_a_global():
    x = torch.zeros(8)
    run = lowered(draws, x, options="{global-seed=true}")
    assert not torch.equal(run(x)[0], run(x)[0])
