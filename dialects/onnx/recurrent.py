"""RNN, GRU and LSTM. Each is a cell, which one loop runs along the sequence."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.onnx import elementwise
from torchsmelt.dialects.onnx.operands import one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators.joining import stack
from torchsmelt.dialects.operators.recurrent import RecurrentState, along_sequence, gates, projected
from torchsmelt.dialects.semantics import Tensor, require
from torchsmelt.dialects.semantics.definitions import Definition

Activation = Callable[[Tensor], Tensor]


def _affine(x: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return x * alpha + beta


def _scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return (x * beta).tanh() * alpha


_ACTIVATIONS: dict[str, tuple[Definition, int]] = {
    **{n: (elementwise.OPS[n], 0) for n in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    **{n: (elementwise.OPS[n], 1) for n in ("LeakyRelu", "ThresholdedRelu", "Elu")},
    "HardSigmoid": (elementwise.hard_sigmoid, 2),
    "Affine": (_affine, 2),
    "ScaledTanh": (_scaled_tanh, 2),
}
"""Each with how many of `alpha` and `beta` it takes."""


def _activation(name: str, clip: float | None, supplies: dict[str, Iterator[float]]) -> Activation:
    known = {key.lower(): each for key, each in _ACTIVATIONS.items()}
    one_of("activations", name.lower(), *known)
    function, count = known[name.lower()]
    taken = {key: next(supplies[key], None) for key in ("alpha", "beta")[:count]}
    function = partial(function, **{key: x for key, x in taken.items() if x is not None})
    return function if clip is None else lambda x: function(x.clamp(-clip, clip))


def _layer(
    cell: Callable[..., RecurrentState],
    usual_activations: Sequence[str],
    inputs: Sequence[Any],
    firsts: Sequence[Tensor | None],
    *,
    direction: str = "forward",
    layout: int = 0,
    hidden_size: int | None = None,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> tuple[Tensor, ...]:
    """`cell` gets a side's number, activations, weight and bias, then its input and state."""
    x, input_weights, hidden_weights, biases, lengths = inputs
    ranks = {each.ndim for each in (x, input_weights, hidden_weights, *firsts) if each is not None}
    require(ranks == {3}, "expected an input, weights and first states of rank 3")
    require(biases is None or biases.ndim == 2, "expected biases of rank 2")
    way = one_of("direction", direction, "forward", "reverse", "bidirectional")
    sides, width, count = 1 + way // 2, hidden_weights.shape[2], len(usual_activations)
    semantics.same_size(input_weights.shape[0], sides, f"expected weights for {sides} directions")
    semantics.same_size(hidden_size or width, width, f"`hidden_size` is not the weights', {width}")
    names = activations or [*usual_activations] * sides
    require(len(names) >= count * sides, f"expected {count * sides} activations")
    supplies = {"alpha": iter(activation_alpha), "beta": iter(activation_beta)}
    # As in ONNX Runtime, an LSTM's third activation gets the cell state unclipped.
    clips = [clip, clip, None][:count] * sides
    functions = [_activation(*pair, supplies) for pair in zip(names, clips, strict=False)]
    x, runs = x.transpose(0, 1) if layout else x, []
    zeros = semantics.full((x.shape[1], width), 0, x.dtype)
    for side in range(sides):
        bias = [None, None] if biases is None else gates(biases.select(0, side), 2)
        own = functions[side * count : (side + 1) * count]
        step = partial(cell, side, own, hidden_weights.select(0, side), bias[1])
        given = projected(x, input_weights.select(0, side), bias[0])
        state = [zeros if first is None else first.select(layout, side) for first in firsts]
        outputs, last = along_sequence(step, given, state, way == 1 or side == 1, lengths)
        runs.append([outputs, *last])
    hidden, *finals = map(list, zip(*runs, strict=True))
    result = stack(hidden, 1).movedim(2, 0) if layout else stack(hidden, 1)
    return result, *(stack(parts, layout) for parts in finals)


def _inputs(given: Sequence[Tensor | None], count: int) -> list[Any]:
    """X, W and R, and then the optional B, lengths, first states and peepholes."""
    is_valid = 3 <= len(given) <= count and all(x is not None for x in given[:3])
    require(is_valid, f"expected an input, two weights and up to {count - 3} other inputs")
    return [*given, *[None] * (count - len(given))]


@onnx_op("RNN")
def rnn(*given: Tensor | None, **options: Any) -> tuple[Tensor, ...]:
    def cell(
        side: int, f: list[Activation], weight: Tensor, bias: Tensor, x: Tensor, h: RecurrentState
    ) -> RecurrentState:
        return [f[0](x + projected(h[0], weight, bias))]

    *inputs, first = _inputs(given, 6)
    return _layer(cell, ["Tanh"], inputs, [first], **options)


@onnx_op("GRU")
def gru(*given: Tensor | None, linear_before_reset: int = 0, **options: Any) -> tuple[Tensor, ...]:
    def cell(
        side: int, f: list[Activation], weight: Tensor, bias: Any, x: Tensor, h: RecurrentState
    ) -> RecurrentState:
        new, width = gates(x, 3), h[0].shape[1]

        def recalled(hidden: Tensor, gate: int, count: int) -> list[Tensor]:
            parts = (
                p.narrow(0, gate * width, count * width) for p in (weight, bias) if p is not None
            )
            return gates(projected(hidden, *parts), count)

        old = recalled(h[0], 0, 3 if linear_before_reset else 2)
        keep, reset = f[0](new[0] + old[0]), f[0](new[1] + old[1])
        gated = reset * old[2] if linear_before_reset else recalled(reset * h[0], 2, 1)[0]
        return [(1 - keep) * f[1](new[2] + gated) + keep * h[0]]

    *inputs, first = _inputs(given, 6)
    return _layer(cell, ["Sigmoid", "Tanh"], inputs, [first], **options)


@onnx_op("LSTM")
def lstm(*given: Tensor | None, input_forget: int = 0, **options: Any) -> tuple[Tensor, ...]:
    def cell(
        side: int, f: list[Activation], weight: Tensor, bias: Tensor, x: Tensor, h: RecurrentState
    ) -> RecurrentState:
        sums = gates(x + projected(h[0], weight, bias), 4)

        def gate(number: int, seen: Tensor) -> Tensor:
            if peepholes is None:
                return f[0](sums[number])
            return f[0](sums[number] + gates(peepholes.select(0, side), 3)[number] * seen)

        admit = gate(0, h[1])
        memory = (1 - admit if input_forget else gate(2, h[1])) * h[1] + admit * f[1](sums[3])
        return [gate(1, memory) * f[2](memory), memory]

    *inputs, hidden, memory, peepholes = _inputs(given, 8)
    return _layer(cell, ["Sigmoid", "Tanh", "Tanh"], inputs, [hidden, memory], **options)
