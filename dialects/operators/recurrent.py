"""Recurrent layers: RNN, GRU and LSTM, each a loop over the sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torchsmelt.dialects.operators.activations import sigmoid
from torchsmelt.dialects.operators.random import dropout
from torchsmelt.dialects.semantics import (
    Size,
    Tensor,
    as_tensor,
    concatenate,
    full,
    loop,
    require,
    same_size,
    where,
)
from torchsmelt.dialects.semantics.definitions import Definition

RecurrentState = Sequence[Tensor]
"""The hidden state, and for an LSTM the cell state."""

Cell = Callable[[Tensor, Tensor, RecurrentState], RecurrentState]
"""From the projected input, the projected hidden state and the state to the next state."""


def projected(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer, whose weight has a row for each result."""
    product = (x.flatten(0, -2) @ weight.transpose(0, 1)).unflatten(0, x.shape[:-1])
    return product if bias is None else product + bias


def gates(x: Tensor, count: int) -> list[Tensor]:
    """The last dim in `count` equal parts."""
    width = x.shape[-1] // count
    return [x.narrow(-1, gate * width, width) for gate in range(count)]


def _lstm(given: Tensor, recalled: Tensor, state: RecurrentState) -> RecurrentState:
    admit, forget, candidate, emit = gates(given + recalled, 4)
    cell = sigmoid(forget) * state[1] + sigmoid(admit) * candidate.tanh()
    return sigmoid(emit) * cell.tanh(), cell


def _gru(given: Tensor, recalled: Tensor, state: RecurrentState) -> RecurrentState:
    new, old = gates(given, 3), gates(recalled, 3)
    reset, keep = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
    candidate = (new[2] + reset * old[2]).tanh()
    return (candidate + keep * (state[0] - candidate),)


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda given, recalled, state: ((given + recalled).tanh(),),
    "rnn_relu": lambda given, recalled, state: ((given + recalled).maximum(0),),
}


def _as_state(hidden: Tensor | list[Tensor]) -> RecurrentState:
    require(isinstance(hidden, Tensor) or len(hidden) == 2, "expected a hidden and a cell state")
    return [hidden] if isinstance(hidden, Tensor) else hidden


def _one_step(
    cell: Cell,
    x: Tensor,
    hidden: Tensor | list[Tensor],
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> Any:
    state = _as_state(hidden)
    recalled = projected(state[0], hidden_weight, hidden_bias)
    state = cell(projected(x, input_weight, input_bias), recalled, state)
    return state[0] if isinstance(hidden, Tensor) else state


def along_sequence(
    step: Callable[[Tensor, RecurrentState], RecurrentState],
    given: Tensor,
    state: RecurrentState,
    backwards: bool = False,
    lengths: Tensor | None = None,
) -> tuple[Tensor, RecurrentState]:
    """Each hidden state and the last state, where `state = step(given[time], state)`.

    `given` is [time, batch, features]. Past its entry in `lengths`, a sequence keeps its state
    and gives zeros.
    """
    length, batch, _ = given.shape
    for part in state:
        same_size(part.shape[0], batch, f"expected a state for a batch of {batch}")
    state = [part.reshape((batch, part.shape[1])) for part in state]

    def advance(turn: Size, outputs: Tensor, *state: Tensor) -> RecurrentState:
        time = length - 1 - turn if backwards else turn
        stepped = step(given.narrow(0, time, 1).squeeze(0), state)
        new = [part.rounded().reshape(old.shape) for part, old in zip(stepped, state, strict=True)]
        output = new[0]
        if lengths is not None:
            is_running = lengths.reshape((batch, 1)) > time
            new = [where(is_running, part, old) for part, old in zip(new, state, strict=True)]
            output = where(is_running, output, 0)
        return outputs.scatter([as_tensor(time)], output, wrap=False), *new

    outputs, *last = loop(length, advance, full((length, *state[0].shape), 0, given.dtype), *state)
    return outputs, last


def _one_direction(
    cell: Cell,
    x: Tensor,
    state: RecurrentState,
    weights: Sequence[Tensor],
    has_biases: bool,
    backwards: bool,
) -> tuple[Tensor, RecurrentState]:
    """`weights` are those for the input and the state, then any biases, then any projection."""
    require(x.shape[0] >= 1, "the sequence is empty")

    def step(given: Tensor, state: RecurrentState) -> RecurrentState:
        recalled = projected(state[0], weights[1], weights[3] if has_biases else None)
        hidden, *rest = cell(given, recalled, state)
        return projected(hidden, weights[-1]) if len(weights) % 2 else hidden, *rest

    given = projected(x, weights[0], weights[2] if has_biases else None)
    return along_sequence(step, given, state, backwards)


def _layers(
    cell: Cell,
    x: Tensor,
    hidden: Tensor | list[Tensor],
    weights: list[Tensor],
    has_biases: bool,
    depth: int,
    drop_chance: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    require(x.ndim == 3, f"expected an input of rank 3, got {x.ndim}")
    require(all(part.ndim == 3 for part in _as_state(hidden)), "expected a state of rank 3")
    directions = 1 + bidirectional
    is_even = depth > 0 and len(weights) % (depth * directions) == 0
    require(is_even, "expected weights for each layer")
    count = len(weights) // (depth * directions)
    require(count - 2 * has_biases in (2, 3), f"a layer cannot have {count} weights")
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(depth):
        x, outputs = dropout(x, drop_chance, training and layer > 0), []
        for direction in range(directions):
            run = layer * directions + direction
            first = [part.select(0, run) for part in _as_state(hidden)]
            own = weights[run * count : (run + 1) * count]
            output, last = _one_direction(cell, x, first, own, has_biases, direction == 1)
            outputs.append(output)
            finals.append([part.unsqueeze(0) for part in last])
        x = concatenate(outputs, 2)
    return x.transpose(0, 1) if batch_first else x, *map(concatenate, zip(*finals, strict=True))


COMPOSITES: dict[str, Definition] = {
    f"aten.{name}{suffix}": partial(function, cell)
    for name, cell in _CELLS.items()
    for suffix, function in (("_cell", _one_step), (".input", _layers))
}
