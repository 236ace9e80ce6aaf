"""Compiling the body of a `loop.call` with numba, to a function that our machine code can call.

That function has numba's own convention, `status entry(result *, exception **, ...)`. Its arguments
are the address of some int64 words, and which of how many parts of the rows to compute. The words
are the frame, the function that allocates on its heap, and then each operand and result: a number,
or an array's address and sizes.
"""

from __future__ import annotations

import hashlib
import os
import pickle
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, serialize, types
from numba.core.callconv import RETCODE_USEREXC
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from torchsmelt.backend.calls import CallSignature, CallSite, Passed, message_of
from torchsmelt.backend.vector import machine
from torchsmelt.dialects.kernel.algorithms import Algorithm, python_function
from torchsmelt.dialects.loop import arranged
from torchsmelt.runtime.executable import Linkage
from torchsmelt.storage.cache import Cache
from torchsmelt.storage.function_digest import digest_of

_WORD = ir.IntType(64)
_FIRST_OPERAND = 2

_loaded: dict[str, tuple[int, Any]] = {}
"""By key, an entry's address and what keeps it alive. numba never unloads code."""


class _StoredCode(NamedTuple):
    library: Any
    entry: str
    environments: dict[str, list[Any]]
    """The Python constants of each function, which an exception's message or a `print` needs."""
    initialisers: list[Any]


def link(site: CallSite, linkage: Linkage) -> int:
    """The address of the call's entry: from this process, from the cache, or newly compiled."""
    body = site.body(linkage.kernels)
    digest = digest_of(body)
    parts = (digest or os.urandom(16), site.signature, machine.fingerprint(), linkage.compiler())
    key = hashlib.sha256(ascii((*parts, numba.config.BOUNDSCHECK)).encode()).hexdigest()
    store = Cache(linkage.cache_folder) if linkage.cache_folder and digest else None
    with global_compiler_lock:
        if key not in _loaded and store and (found := store.fetch(key, str)):
            _loaded[key] = _restored(pickle.loads(found[0]))
        if key not in _loaded:
            # Machine code cannot call a body that Python interprets.
            was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
            try:
                compiled = _compiled(site, body, key)
            finally:
                numba.config.DISABLE_JIT = was_disabled
            library, entry = compiled.library, compiled.fndesc.llvm_func_name
            _loaded[key] = library.get_pointer_to_function(entry), compiled
            if store and not compiled.lifted and not library.has_dynamic_globals:
                record = serialize.dumps(_stored(compiled))
                store.store(key, [], lambda: ("", record))
        return _loaded[key][0]


def exception_message(exception: int) -> str:
    """The message of the exception at this address, which an entry has reported."""
    try:
        if exception:
            _raiser()(exception)
    except Exception as error:  # A body may raise anything.
        return message_of(error)
    return "the kernel failed"


def _stored(compiled: Any) -> _StoredCode:
    names = (variable.name for variable in compiled.library._final_module.global_variables)
    environments = {name: found.consts for name in names if (found := lookup_environment(name))}
    library = compiled.library.serialize_using_object_code()
    return _StoredCode(library, compiled.fndesc.llvm_func_name, environments, compiled.reload_init)


def _restored(code: _StoredCode) -> tuple[int, Any]:
    """numba's own way would import the body's module, and all of numba's implementations."""
    context = cpu_target.target_context
    rtsys.initialize(context)
    for initialise in code.initialisers or ():
        initialise()
    library, environments = context.codegen().unserialize_library(code.library), []
    for name, constants in code.environments.items():
        environments.append(environment := Environment({}))
        environment.consts.extend(constants)
        context.codegen().set_env(name, environment)
    return library.get_pointer_to_function(code.entry), (library, environments)


def _compiled(site: CallSite, given: Algorithm, key: str) -> Any:
    signature, fills = site.signature, site.fills(given)
    inputs = [_numba_type(x, readonly=True) for x in signature.inputs]
    results = [_numba_type(x, readonly=False) for x in signature.results]
    arguments = [*map(_argument_type, arranged(signature.pattern, inputs)), *results * fills]
    # A copy, for a signature that the user gave would not accept read-only arrays.
    options = getattr(given, "targetoptions", {}) | {"locals": getattr(given, "locals", {})}
    body = _jitted(python_function(given), key, **options)
    try:
        returned = _specialised(body, *arguments).signature.return_type
    except Exception as error:  # Not all of numba's errors are NumbaErrors.
        hints = ["its operands are read only, so copy one to change it"] * (
            "readonly" in str(error)
        )
        raise site.refusal("numba cannot compile its body", str(error).strip(), *hints) from error
    if not fills:
        _check_returned(site, returned)
    scope: dict[str, Any] = {"np": np, "body": body, "__name__": __name__}
    scope |= {"unpack": _unpacking(inputs + results * (not signature.allocates))}
    scope |= {"hand_over": _handing_over(_starts(inputs)[-1])}
    exec(site.adapter("adapter", "body", given) + _entry_source(signature), scope)
    scope["adapter"] = _jitted(scope["adapter"], key)
    return _specialised(_jitted(scope["entry"], key), *[types.int64] * 3)


def _jitted(function: Any, key: str, **options: Any) -> Any:
    """Under a name with the key in it, as LLVM takes all functions of one name to be the same."""
    parts = function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, function.__globals__, *parts)
    copy.__qualname__ = f"{function.__name__}_{key[:16]}"
    return numba.jit(**options | {"nopython": True, "no_cfunc_wrapper": True})(copy)


def _specialised(function: Any, *arguments: Any) -> Any:
    function.compile(arguments)
    return function.overloads[arguments]


def _entry_source(signature: CallSignature) -> str:
    operands = signature.inputs + signature.results * (not signature.allocates)
    cut = "[first:last]" * signature.by_rows
    arguments = ", ".join(f"x[{n}]{cut * (x.rank is not None)}" for n, x in enumerate(operands))
    lines = ["def entry(words, part, parts):", "x = unpack(words)"]
    if signature.by_rows:
        lines += ["first, last = len(x[-1]) * part // parts, len(x[-1]) * (part + 1) // parts"]
    call = f"adapter({arguments})"
    return "\n    ".join([*lines, f"hand_over(words, {call})" if signature.allocates else call])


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


def _starts(operands: Sequence[Any]) -> list[int]:
    """The first word of each operand, and the word after them."""
    return list(accumulate((1 + getattr(x, "ndim", 0) for x in operands), initial=_FIRST_OPERAND))


def _word(builder: Any, words: Any, position: int, type: Any = _WORD) -> Any:
    return builder.inttoptr(builder.add(words, _WORD(8 * position)), type.as_pointer())


def _unpacking(operands: Sequence[Any]) -> Any:
    """An intrinsic that gives the operands in the words as a tuple."""
    packed = types.Tuple(operands)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def operand(type: Any, start: int) -> Any:
            if not isinstance(type, types.Array):
                stored = types.int64 if type == types.boolean else type
                place = _word(builder, *arguments, start, context.get_value_type(stored))
                return context.cast(builder, builder.load(place), stored, type)
            element = context.get_data_type(type.dtype)
            data = builder.load(_word(builder, *arguments, start, element.as_pointer()))
            shape = [
                builder.load(_word(builder, *arguments, start + 1 + d)) for d in range(type.ndim)
            ]
            itemsize = _WORD(context.get_abi_sizeof(element))
            *strides, _ = accumulate(reversed(shape), builder.mul, initial=itemsize)
            array = context.make_array(type)(context, builder)
            context.populate_array(
                array,
                data=data,
                shape=shape,
                strides=strides[::-1],
                itemsize=itemsize,
                meminfo=None,
            )
            return array._getvalue()

        return context.make_tuple(builder, packed, list(map(operand, operands, _starts(operands))))

    return intrinsic(lambda typing, words: (packed(words), generate))


def _handing_over(first: int) -> Any:
    """An intrinsic that copies dense arrays to the frame's heap, and puts them in the words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (words, results), position = arguments, first
        function = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, _WORD])
        frame = builder.load(_word(builder, words, 0, cgutils.voidptr_t))
        allocate = builder.load(_word(builder, words, 1, function.as_pointer()))
        for type, value in zip(
            signature.args[1], cgutils.unpack_tuple(builder, results), strict=True
        ):
            array = context.make_array(type)(context, builder, value)
            data = builder.call(allocate, [frame, builder.mul(array.nitems, array.itemsize)])
            with builder.if_then(cgutils.is_not_null(builder, data)):
                cgutils.raw_memcpy(builder, data, array.data, array.nitems, array.itemsize)
            for part in (data, *cgutils.unpack_tuple(builder, array.shape)):
                builder.store(part, _word(builder, words, position, part.type))
                position += 1
        return context.get_dummy_value()

    return intrinsic(lambda typing, words, results: (types.none(words, results), generate))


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
