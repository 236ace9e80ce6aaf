"""A digest of all that numba compiles into a function, for the key of its cached code."""

import hashlib
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import bytes_of

_LIBRARIES = {
    "builtins",
    "cmath",
    "heapq",
    "_heapq",
    "math",
    "random",
    "numba",
    "numpy",
    "_operator",
    "torchsmelt",
}
"""What these define changes only with a version that the key has anyway."""
_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), np.generic, np.dtype, Enum)


class _HiddenCode(Exception):
    """The function uses something whose code cannot be seen, such as an `@overload`."""


def digest_of(function: Any) -> str | None:
    """Covers its code, the values of its globals and closure, and the `@njit` functions it calls.

    None if a change could go unnoticed, in which case the function must not be cached.
    """
    digest = hashlib.sha256()
    try:
        for part in _function(function, {}):
            digest.update(part if isinstance(part, memoryview) else ascii(part).encode())
    except _HiddenCode:
        return None
    return digest.hexdigest()


def _function(given: Any, seen: dict[object, int]) -> Iterator[object]:
    function = getattr(given, "py_func", given)
    if not isinstance(function, FunctionType):
        raise _HiddenCode
    yield seen.get(function, len(seen))
    if function in seen:
        return
    seen[function] = len(seen)
    if given is not function:
        yield sorted(given.targetoptions.items()), given.locals
        yield None if given._can_compile else given.signatures
    codes = list(_codes(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    for code in codes:
        constants = [None if isinstance(x, CodeType) else x for x in code.co_consts]
        yield code.co_code, code.co_exceptiontable, code.co_names, code.co_argcount, constants
    used = [function.__globals__.get(name, ...) for name in names]
    used += (cell.cell_contents for cell in function.__closure__ or ())
    yield from _value((*used, function.__defaults__), names, seen)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _value(value: Any, names: list[str], seen: dict[object, int]) -> Iterator[object]:
    """`names` has every attribute that the code might read."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if isinstance(value, _PLAIN):
        yield type(value), value.value if isinstance(value, Enum) else value
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", ())
        for element in value:
            yield from _value(element, names, seen)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.dtype, value.shape
        yield bytes_of(np.ascontiguousarray(value)).data
    elif hasattr(value, "targetoptions") and hasattr(value, "py_func"):
        yield from _function(value, seen)
    elif isinstance(value, type) and issubclass(value, BaseException):
        yield value
    elif isinstance(value, np.ufunc) or str(home).partition(".")[0] in _LIBRARIES:
        if hasattr(value, "_dispatcher") or hasattr(value, "_defn"):
            raise _HiddenCode  # A user's `@vectorize` or `@intrinsic`.
        yield home, getattr(value, "__name__", value)
    elif isinstance(value, ModuleType):
        if (key := (value, *names)) not in seen:
            seen[key] = len(seen)
            yield from _value(tuple(vars(value).get(name, ...) for name in names), names, seen)
    else:
        raise _HiddenCode
