"""The bodies that `kernel.call` runs: the built-in ones, and how any body is called.

A body is Python that numba can compile. It runs as it is, too, so nothing here imports numba.
"""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from torchsmelt.dialects.core.arrays import Array

Algorithm: TypeAlias = Callable[..., Any]


_RUN = 16
_LONG_ROW = 1 << 12
_POLL_MASK = (1 << 20) - 1


def interrupted() -> bool:
    """For `@njit` code: let signals' handlers run, and tell whether one has raised, as on Ctrl-C.

    `runtime/signals.py` gives numba its code. Python needs no such help.
    """
    return False


def argsort(keys: Array, descending: bool, positions: Array) -> None:
    """For each row, the positions that sort it: a stable merge sort, with NaN as the largest."""
    length = keys.shape[1]
    # Runs are merged from one half of these into the other.
    values, order = np.empty(2 * length, keys.dtype), np.empty(2 * length, np.int64)
    # Reading a row backwards, and writing its order backwards, gives a stable descending sort.
    first, step = (length - 1, -1) if descending else (0, 1)
    for row in range(len(keys)):
        if row % 64 == 63 and interrupted():
            return
        count = 0
        for i in range(length):
            if not (i + 1) & _POLL_MASK and interrupted():
                return
            values[count], order[count] = keys[row, first + step * i], first + step * i
            count += values[count] == values[count]
        nans = count
        for i in range(length if count < length else 0):
            if keys[row, first + step * i] != keys[row, first + step * i]:
                positions[row, first + step * nans] = first + step * i
                nans += 1
        # In a short run, a key's place is the count of those before it, which needs no branch.
        for start in range(0, count, _RUN):
            if not (start + _RUN) & _POLL_MASK and interrupted():
                return
            run = values[start : min(start + _RUN, count)]
            for i, key in enumerate(run):
                place = length + start
                for j, other in enumerate(run):
                    place += (other < key) | ((other == key) & (j < i))
                values[place], order[place] = key, order[start + i]
        source, width = length, _RUN
        while width < count:
            if length > _LONG_ROW and interrupted():
                return
            target = length - source
            for start in range(0, count, 2 * width):
                left = source + start
                right = middle = min(left + width, source + count)
                end = min(middle + width, source + count)
                for place in range(target + start, target + end - source):
                    if left < middle and right < end:
                        takes_right = values[right] < values[left]
                    else:
                        takes_right = left == middle
                    # Arithmetic in place of a branch, which random keys would mispredict.
                    taken = left + (right - left) * takes_right
                    values[place], order[place] = values[taken], order[taken]
                    left, right = left + 1 - takes_right, right + takes_right
            source, width = target, 2 * width
        for i in range(count):
            positions[row, first + step * i] = order[source + i]


BUILT_IN: Mapping[str, Algorithm] = {"argsort": argsort}


def python_function(body: Algorithm) -> Algorithm:
    """The function under `@njit`, if it has that."""
    return getattr(body, "py_func", body)


def fills_results(body: Algorithm, arguments: int, results: int) -> bool:
    """Whether a body takes an array to fill for each result, and does not return them.

    Raises:
        TypeError: Its parameters suit neither way.
    """
    signature = inspect.signature(python_function(body))
    for count in (arguments, arguments + results):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count > arguments
    raise TypeError(
        f"its body takes {signature}, but must take {arguments} for the operands,"
        f" or {arguments + results} with an array to fill for each result"
    )


def arranged(pattern: str, values: Iterable[Any]) -> tuple[Any, ...]:
    """A body's arguments: the values, put for each `...` in `(..., None, 'mean', (..., ...))`.

    An empty pattern takes the values as they are. A `ValueError` means that they do not fit it.
    """
    left = list(values)[::-1]

    def filled(part: object) -> Any:
        if isinstance(part, tuple):
            return tuple(map(filled, part))
        if part is not None and part is not ... and not isinstance(part, str):
            raise TypeError(part)
        return left.pop() if part is ... else part

    try:
        arguments = filled(ast.literal_eval(pattern) if pattern else (...,) * len(left))
    except (SyntaxError, TypeError, IndexError, RecursionError, MemoryError) as error:
        raise ValueError(pattern) from error
    if left or not isinstance(arguments, tuple):
        raise ValueError(pattern)
    return arguments


def message_of(error: BaseException) -> str:
    """What a `RunError` says of an exception that a body raised."""
    return " ".join(map(str, error.args)) or type(error).__name__
