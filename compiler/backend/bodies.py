"""Compiling the body of a `loop.call` with numba, and reading its exceptions, for any back end."""

from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.callconv import RETCODE_USEREXC
from numba.extending import intrinsic

from torchsmelt.backend.calls import CallSignature, CallSite, Passed
from torchsmelt.dialects.kernel.algorithms import Algorithm, arranged, message_of, python_function
from torchsmelt.dialects.kernel.ordering import BUILT_IN


def checked_adapter(site: CallSite, given: Algorithm, key: str) -> Any:
    """The site's adapter as an `@njit` function, once the body is known to suit the op."""
    signature, fills = site.signature, site.fills(given)
    if given is BUILT_IN.get(site.callee):
        # numba has LLVM optimise a callee anew for each caller, which inlining spares a long body.
        return _adapter(site, given, jitted_copy(given, key, inline="always"), key, inline="always")
    # A copy, for a signature that the user gave would not accept read-only arrays.
    options = getattr(given, "targetoptions", {}) | {"locals": getattr(given, "locals", {})}
    body = jitted_copy(python_function(given), key, **options)

    def return_type(readonly: bool) -> Any:
        inputs = arranged(signature.pattern, (_numba_type(x, readonly) for x in signature.inputs))
        outputs = [_numba_type(x, readonly=False) for x in signature.results * fills]
        return specialised(body, *map(_argument_type, inputs), *outputs).signature.return_type

    try:
        returned = return_type(readonly=True)
    except Exception as error:  # Not all of numba's errors are NumbaErrors.
        try:
            return_type(readonly=False)
        except Exception:
            raise site.refusal("numba cannot compile its body", str(error).strip()) from error
        raise site.refusal(
            "its operands are read only, but its body needs to write to one",
            "work on a copy, also for a function whose explicit signature takes a writable array",
        ) from error
    if not fills:
        _check_returned(site, returned)
    return _adapter(site, given, body, key)


def _adapter(site: CallSite, given: Algorithm, body: Any, key: str, **options: Any) -> Any:
    scope: dict[str, Any] = {"np": np, "body": body, "__name__": __name__}
    exec(site.adapter("adapter", "body", given), scope)
    return jitted_copy(scope["adapter"], key, **options)


def operand_types(signature: CallSignature) -> list[Any]:
    """The types in numba of what the adapter takes."""
    filled = () if signature.allocates else signature.results
    inputs = [_numba_type(x, readonly=True) for x in signature.inputs]
    return inputs + [_numba_type(x, readonly=False) for x in filled]


def exception_message(exception: int) -> str:
    """The message of the exception at this address, which an entry has reported."""
    try:
        if exception:
            _raiser()(exception)
    except Exception as error:  # A body may raise anything.
        return message_of(error)
    return "the kernel failed"


def jitted_copy(function: Any, key: str, **options: Any) -> Any:
    """Under a name with the key in it, as LLVM takes all functions of one name to be the same."""
    parts = function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, function.__globals__, *parts)
    copy.__qualname__ = f"{function.__name__}_{key[:16]}"
    return numba.jit(**options | {"nopython": True, "no_cfunc_wrapper": True})(copy)


def specialised(function: Any, *arguments: Any) -> Any:
    function.compile(arguments)
    return function.overloads[arguments]


def _numba_type(passed: Passed, readonly: bool) -> Any:
    element = numba.from_dtype(passed.dtype.numpy)
    return element if passed.rank is None else types.Array(element, passed.rank, "C", readonly)


def _argument_type(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return types.Tuple(list(map(_argument_type, argument)))
    return argument if isinstance(argument, types.Type) else numba.typeof(argument)


def _check_returned(site: CallSite, returned: Any) -> None:
    wanted = site.signature.results
    given = list(returned) if isinstance(returned, types.BaseTuple) and wanted[1:] else [returned]
    if len(given) != len(wanted):
        raise site.refusal(f"its body returns {returned}, but the op has {len(wanted)} results")
    for number, (type, (dtype, rank)) in enumerate(zip(given, wanted, strict=True)):
        is_array, is_list = isinstance(type, types.Array), isinstance(type, types.List)
        element = types.unliteral(type.dtype if is_array or is_list else type)
        kind = 0 if element == types.boolean else 1 if element in types.integer_domain else 2
        fits = kind <= (2 if dtype.is_floating_point else dtype.is_integer)
        is_real = kind < 2 or element in types.real_domain
        if not (fits and is_real and rank == (type.ndim if is_array else is_list)):
            raise site.refusal(
                f"its body returns {type} as result {number},"
                f" but its type rule gives a {rank}-d tensor of {dtype}"
            )


@cache
def _raiser() -> Any:
    """A function that raises the exception at an address: only numba's own code can unpack one."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        place = convention._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(*arguments, place.type.pointee), place)
        with builder.if_then(cgutils.true_bit):
            convention._return_errcode_raw(builder, RETCODE_USEREXC)
        return context.get_dummy_value()

    fail = intrinsic(lambda typing, exception: (types.none(exception), generate))
    return numba.njit(lambda exception: fail(exception))
