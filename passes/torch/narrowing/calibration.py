"""Running a function on sample arguments, to see what its layers are given and what they lose."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.semantics.definitions import Definition
from torchsmelt.passes.torch.interpreter import interpret
from torchsmelt.passes.torch.mutation.mutable_arrays import copied

_ROWS_KEPT = 256
_SAMPLES_MEASURED = 2


@dataclass(frozen=True)
class Seen:
    """The finite values that a tensor took, by its channels."""

    low: Array
    high: Array

    rows: Array
    """Some of its rows or pixels, as [count, channels]."""

    @classmethod
    def of(cls, tensor: Array, count: int) -> Self:
        rows = np.moveaxis(tensor, 1, -1).reshape(-1, tensor.shape[1])
        rows = rows if np.isfinite(rows).all() else np.nan_to_num(rows, posinf=0, neginf=0)
        picks = np.random.default_rng(0).permutation(len(rows))[:count]
        return cls(rows.min(0, initial=0), rows.max(0, initial=0), rows[picks])

    def joined(self, other: Self) -> Self:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return type(self)(low, high, np.concatenate([self.rows, other.rows])[-2 * _ROWS_KEPT :])


@dataclass(frozen=True)
class Calibration:
    function: FuncOp
    samples: Sequence[Sequence[Any]]
    operators: Mapping[str, Definition]

    def observe(self, values: Iterable[SSAValue]) -> tuple[dict[SSAValue, Seen], list[Any]]:
        """What each value took, unless it was never computed, and the results of each sample."""
        wanted, seen = set(values), dict[SSAValue, Seen]()

        def watch(value: SSAValue, tensor: Any) -> None:
            if value in wanted and tensor.size:
                new = Seen.of(tensor, -(-_ROWS_KEPT // len(self.samples)))
                seen[value] = seen[value].joined(new) if value in seen else new

        return seen, [self._run(sample, watch) for sample in self.samples]

    def errors(self, exact: Mapping[SSAValue, SSAValue]) -> dict[SSAValue, float]:
        """How far each key is from the value, computed before it, that it stands for."""
        originals, latest = set(exact.values()), dict[SSAValue, Array]()
        squares = {value: np.zeros(2) for value in exact}

        def watch(value: SSAValue, tensor: Any) -> None:
            if value in originals:
                latest[value] = tensor
            elif value in exact:
                squares[value] += error_squares(tensor, latest.pop(exact[value]))

        for sample in self.samples[:_SAMPLES_MEASURED]:
            self._run(sample, watch)
        return {value: relative_error(sums) for value, sums in squares.items()}

    def _run(self, sample: Sequence[Any], watch: Callable[[SSAValue, Any], None]) -> Any:
        for argument, tensor in zip(self.function.args, sample, strict=False):
            watch(argument, tensor)
        arguments = copied(list(sample))
        return interpret(self.function, *arguments, operators=self.operators, watch=watch)


def error_squares(found: Any, expected: Any) -> Array:
    """The sums of the squares of the differences and of the expected values, where finite."""
    found, expected = (np.asarray(x, np.result_type(x, np.float32)) for x in (found, expected))
    if found.shape != expected.shape:
        return np.array([np.inf, 1])
    if not (finite := np.isfinite(expected)).all():
        found, expected = found[finite], expected[finite]
    return np.array([float(np.linalg.norm(x.ravel())) ** 2 for x in (found - expected, expected)])


def relative_error(squares: Array) -> float:
    """The root mean square of the differences, over that of the expected values."""
    differences, expected = np.nan_to_num(squares, nan=np.inf, posinf=np.inf)
    return float(np.sqrt(differences / expected)) if expected else float(differences > 0)
