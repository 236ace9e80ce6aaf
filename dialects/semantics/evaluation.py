"""Running one op on numpy arrays and Python values, by replaying its trace."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.definitions import Definition
from torchsmelt.dialects.semantics.facts import UNKNOWN, Fact, TensorFact
from torchsmelt.dialects.semantics.inference import infer
from torchsmelt.dialects.semantics.primitive_record import Nature
from torchsmelt.dialects.semantics.promotion import DEFAULT_FLOAT, as_element
from torchsmelt.dialects.semantics.tracing import Assumptions, Rejected, Step, Unsupported


def evaluate(
    definition: Definition,
    operands: Sequence[Any],
    result_count: int = 1,
    random: np.random.Generator | None = None,
    default_float: DType = DEFAULT_FLOAT,
) -> tuple[Any, ...]:
    """Give an op's results, which may be views of its operands. Lists come back as tuples.

    Raises `Rejected` where eager would raise, and `Unsupported` if the op cannot be traced or
    needs `random` and has none.
    """
    facts, used = tuple(map(fact_of_value, operands)), (True,) * result_count
    inference = infer(definition, facts, used, None, Assumptions(default_float))
    if inference.trace is None:
        raise Unsupported(inference.obstacle)
    values: dict[sizes.Symbol, int] = {}

    def concrete(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(concrete, value))
        if isinstance(value, sizes.Condition):
            return sizes.substitute(value.margin, values) >= 0
        if isinstance(value, sizes.Expr):
            return as_element(sizes.substitute(value, values), DType.int64)
        return value

    def iteration(index: sizes.Symbol, body: Callable[..., Any], *operands: Any) -> Any:
        values[index] = operands[0]
        return body(*operands)

    def apply(step: Step, *arguments: Any) -> Any:
        for check in step.checks:
            if not concrete(check.condition):
                raise Rejected(check.message)
        if step.primitive.nature is Nature.RANDOM:
            if random is None:
                raise Unsupported("the op is random")
            arguments += (random,)
        if step.primitive is primitives.loop:
            count, index, body, first = arguments
            arguments = count, index, partial(iteration, index, body), first
        result = step.primitive.evaluate(*concrete(arguments))
        if isinstance(step.result.fact, sizes.Expr):
            values.update(dict.fromkeys(step.result.fact.symbols, result))
        return np.asarray(result) if isinstance(step.result.fact, TensorFact) else result

    results: tuple[Any, ...] = concrete(inference.trace.replay(operands, apply))
    return results


def fact_of_value(value: Any) -> Fact:
    """All that there is to know about a value, except for an array's contents."""
    if isinstance(value, np.ndarray):
        return TensorFact(value.shape, DType[value.dtype.name])
    if isinstance(value, list | tuple):
        return tuple(map(fact_of_value, value))
    return value if value is None or isinstance(value, int | float | complex | str) else UNKNOWN
