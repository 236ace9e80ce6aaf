"""Tracing an op over facts, which gives its decomposition and the facts of its results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Undecided, symbol, symbols
from torchsmelt.dialects.semantics import tracing
from torchsmelt.dialects.semantics.definitions import Definition, DefinitionError, call
from torchsmelt.dialects.semantics.facts import UNKNOWN, Fact, Shape, TensorFact, exact_key
from torchsmelt.dialects.semantics.tracing import Rejected, Trace

_STAND_IN_DTYPES = (DType.float32, DType.float64, DType.int32, DType.int64, DType.bool)
# Two ranks beyond any dim that a program names, so that a result that follows the rank shows it.
_STAND_IN_RANKS = (0, 1, 2, 3, 4, 5, 14, 15)
_MAX_STAND_INS = 128
_MEMO_SIZE = 20_000

_memo: dict[Hashable, Inference] = {}


@dataclass(frozen=True, eq=False)
class Inference:
    """The facts of an op's results, with its trace or else the reason why there is none yet."""

    results: tuple[Fact, ...]
    trace: Trace | None = None
    obstacle: str = ""
    is_unsupported: bool = False
    """Whether the obstacle would remain however much more were known."""
    has_guessed: bool = False


def infer(
    definition: Definition,
    operands: tuple[Fact, ...],
    used: tuple[bool, ...] = (True,),
    supply: tracing.Symbols | None = None,
    assumptions: tracing.Assumptions = tracing.Assumptions(),  # noqa: B008 (it is frozen)
) -> Inference:
    """Trace an op with one result for each of `used`. Raise `Rejected` where eager would raise."""
    key = (definition, exact_key(operands), used, assumptions)
    if known := _memo.get(key):
        return known
    supply = supply or tracing.Symbols()
    symbol_count = len(supply.made)
    try:
        inference = _trace(definition, operands, used, tracing.Tracer(supply, assumptions))
    except tracing.Unsupported as obstacle:
        inference = Inference((UNKNOWN,) * len(used), None, str(obstacle), is_unsupported=True)
    except Undecided as obstacle:
        results = _despite_unknowns(definition, operands, used, assumptions)
        inference = Inference(results or (UNKNOWN,) * len(used), None, str(obstacle))
    if len(supply.made) == symbol_count:
        if len(_memo) >= _MEMO_SIZE:
            _memo.clear()
        _memo[key] = inference
    return inference


def _trace(
    definition: Definition, operands: Sequence[Fact], used: tuple[bool, ...], tracer: tracing.Tracer
) -> Inference:
    held = tuple(map(tracing.variable_for, operands))
    with tracer.activated():
        results = call(definition, held, len(used))
    trace = Trace(held, tracer.steps_for(tuple(itertools.compress(results, used))), results)
    return Inference(tracing.fact_of(results), trace, has_guessed=tracer.has_guessed)


def _despite_unknowns(
    definition: Definition,
    operands: tuple[Fact, ...],
    used: tuple[bool, ...],
    assumptions: tracing.Assumptions,
) -> tuple[Fact, ...] | None:
    """Trace with stand-ins for unknown ranks and dtypes, and keep what they all agree on."""
    choices = [_stand_ins(fact, position) for position, fact in enumerate(operands)]
    if not 1 < math.prod(map(len, choices)) <= _MAX_STAND_INS:
        return None
    outcomes = []
    for stand_ins in itertools.product(*choices):
        tracer = tracing.Tracer(tracing.Symbols(), assumptions)
        try:
            outcomes.append(_trace(definition, stand_ins, used, tracer).results)
        except (Rejected, DefinitionError):  # A plug-in need not expect every rank.
            continue
        except Undecided:
            return None
        if tracer.symbols.made or tracer.has_guessed:
            return None
    return tuple(map(_agreement, zip(*outcomes, strict=True)))


def _stand_ins(fact: Fact, position: int) -> list[Fact]:
    if not isinstance(fact, TensorFact) or (fact.shape is not None and fact.dtype):
        return [fact]
    shapes: list[Shape] = [fact.shape] if fact.shape is not None else []
    for rank in () if shapes else _STAND_IN_RANKS:
        shapes.append(tuple(symbol(f"?{position}.{dim}") for dim in range(rank)))
    dtypes = [fact.dtype] if fact.dtype else _STAND_IN_DTYPES
    return [TensorFact(shape, dtype) for shape in shapes for dtype in dtypes]


def _agreement(outcomes: Sequence[Any]) -> Fact:
    if not all(isinstance(fact, TensorFact) for fact in outcomes):
        return UNKNOWN
    shapes, dtypes = {fact.shape for fact in outcomes}, {fact.dtype for fact in outcomes}
    shape = shapes.pop() if len(shapes) == 1 else None
    if shape and any(atom.name.startswith("?") for atom in symbols(*shape)):
        shape = None
    return TensorFact(shape, dtypes.pop() if len(dtypes) == 1 else None)
