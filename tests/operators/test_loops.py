"""The tracer's loop, and the recurrent layers that are written with it."""

import numpy as np
import pytest
import torch
from oracle import Case, assert_matches, floats, program_of

import torchsmelt
from torchsmelt.dialects.semantics import Tensor, concatenate, loop
from torchsmelt.passes.torch.interpreter import interpret

TO_CONTRACT = "torch-function-to-torch-backend-pipeline"
TO_PLAN = "torch-backend-to-loops-pipeline,memory-planning-pipeline"


def recurrence(kind, length, batch=2):
    torch.manual_seed(0)
    layer = getattr(torch.nn, kind.partition("_")[0].upper())(5, 4, bidirectional=True)
    hidden = floats(2, batch, 4)
    state = [hidden, -hidden] if kind == "lstm" else hidden
    weights = [weight.detach() for weight in layer.parameters()]
    options = True, 1, 0.0, False, True, False
    return Case(f"{kind}.input", floats(length, batch, 5), state, weights, *options)


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn_tanh"])
def test_one_program_serves_every_length(kind):
    program = torchsmelt.compile(program_of([recurrence(kind, 3)], True)[0], cache_dir=False)
    for length, batch in [(1, 2), (40, 3), (7, 1)]:
        _, inputs, expected = program_of([recurrence(kind, length, batch)], False)
        assert_matches(program(*inputs), expected)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_step_neither_allocates_nor_copies_the_output(dynamic):
    module = program_of([recurrence("gru", 30)], dynamic)[0]
    torchsmelt.PassManager([TO_CONTRACT, TO_PLAN]).run(module)
    repeats = [op for op in module.body.block.first_op.walk() if op.name == "loop.for"]
    inside = [op for repeat in repeats for op in repeat.walk()]
    assert len(repeats) == 2
    assert not [op for op in inside if op.name == "memory.alloc"]
    assert not [op for op in inside if op.name == "memory.copy" and len(op.target.type.shape) > 2]


def test_a_weight_that_is_an_argument_is_packed_before_the_loop():
    weights = [floats(128, 128), floats(128, 128, seed=1)]
    options = False, 1, 0.0, False, False, False
    case = Case("rnn_tanh.input", floats(3, 64, 128), floats(1, 64, 128), weights, *options)
    module = program_of([case], False)[0]
    torchsmelt.PassManager([TO_CONTRACT, "torch-backend-to-kernels-pipeline"]).run(module)
    before, _, inside = torchsmelt.to_text(module).partition("loop.for")
    assert (before.count("(packing)"), inside.count("(packing)")) == (2, 0)


def test_the_ir_does_not_grow_with_the_length():
    def op_count(length):
        module = program_of([recurrence("lstm", length)], False)[0]
        torchsmelt.PassManager(TO_CONTRACT).run(module)
        return len(list(module.walk()))

    assert op_count(1000) == op_count(100)


def test_an_op_that_is_kept_whole_is_lowered_with_its_loop():
    module, inputs, expected = program_of([recurrence("lstm", 6)], False)
    pipeline = f"{TO_CONTRACT}{{backend-legal-ops=aten.lstm.input}},convert-torch-to-kernels"
    torchsmelt.PassManager(pipeline).run(module)
    assert_matches(torchsmelt.compile(module, cache_dir=False)(*inputs), expected)


plugin = torchsmelt.Plugin()


@plugin.operator("acme.fibonacci")
def fibonacci(x: Tensor) -> Tensor:
    """As many terms as `x` is long, with a loop inside that adds `x` three times to each."""

    def term(index, a, b):
        return b, *loop(3, lambda _, total: [total + x.narrow(0, index, 1)], a + b)

    return loop(x.size(0), term, x, x * 2)[0]


@plugin.operator("acme.growing")
def growing(x: Tensor) -> Tensor:
    return loop(2, lambda _, x: [concatenate([x, x])], x)[0]


def calling(name, size):
    kind = f"!torch.vtensor<[{size}],f32>"
    return torchsmelt.parse(f"""func.func @main(%x: {kind}) -> {kind} {{
      %y = torch.operator "{name}"(%x) : ({kind}) -> {kind}
      return %y : {kind}
    }}""")


def test_nested_loops_that_hand_their_tensors_round():
    module = calling("acme.fibonacci", "?")
    program = torchsmelt.compile(module, plugins=[plugin], cache_dir=False)
    for count in (0, 1, 5):
        x = np.arange(1, count + 1, dtype=np.float32)
        a, b = x, x * 2
        for element in x:
            a, b = b, a + b + 3 * element
        assert program(x).tolist() == a.tolist()
        assert interpret(module, x, operators=plugin.operators)[0].tolist() == a.tolist()


def test_a_carried_tensor_must_keep_its_shape():
    with pytest.raises(torchsmelt.CompileError, match=r"changes its shape from \[2\] to \[4\]"):
        torchsmelt.compile(calling("acme.growing", 2), plugins=[plugin], cache_dir=False)
