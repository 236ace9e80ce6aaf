"""How a body of `kernel.call` is called.

A body is Python that numba can compile. It runs as it is, too, so nothing here imports numba.
"""

import ast
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Algorithm: TypeAlias = Callable[..., Any]


def interrupted() -> bool:
    """For `@njit` code: let signals' handlers run, and tell whether one has raised, as on Ctrl-C.

    `runtime/signals.py` gives numba its code. Python needs no such help.
    """
    return False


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
