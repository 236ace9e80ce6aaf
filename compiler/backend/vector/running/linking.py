"""Compiling the body of a `loop.call` with numba, to a function that our machine code can call.

That function has numba's own convention, `status entry(result *, exception **, ...)`. Its arguments
are the address of some int64 words, and which of how many parts of the rows to compute. The words
are the frame, the function that allocates on its heap, and then each operand and result: a number,
or an array's address and sizes.
"""

import hashlib
import os
import pickle
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils, serialize, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from torchsmelt.backend.bodies import checked_adapter, jitted_copy, operand_types, specialised
from torchsmelt.backend.calls import CallSignature, CallSite
from torchsmelt.backend.libraries import library_version
from torchsmelt.backend.vector import machine
from torchsmelt.dialects.kernel.algorithms import Algorithm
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
    settings = (numba.config.BOUNDSCHECK, library_version(site.callee))
    key = hashlib.sha256(ascii((*parts, *settings)).encode()).hexdigest()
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
    signature = site.signature
    operands = operand_types(signature)
    scope: dict[str, Any] = {"adapter": checked_adapter(site, given, key), "__name__": __name__}
    scope |= {"unpack": _unpacking(operands)}
    scope |= {"hand_over": _handing_over(_starts(operands[: len(signature.inputs)])[-1])}
    exec(_entry_source(signature), scope)
    return specialised(jitted_copy(scope["entry"], key), *[types.int64] * 3)


def _entry_source(signature: CallSignature) -> str:
    operands = signature.inputs + signature.results * (not signature.allocates)
    cut = "[first:last]" * signature.by_rows
    arguments = ", ".join(f"x[{n}]{cut * (x.rank is not None)}" for n, x in enumerate(operands))
    lines = ["def entry(words, part, parts):", "x = unpack(words)"]
    if signature.by_rows:
        lines += ["first, last = len(x[-1]) * part // parts, len(x[-1]) * (part + 1) // parts"]
    call = f"adapter({arguments})"
    return "\n    ".join([*lines, f"hand_over(words, {call})" if signature.allocates else call])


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
                place = _word(builder, arguments[0], start, context.get_value_type(stored))
                return context.cast(builder, builder.load(place), stored, type)
            element = context.get_data_type(type.dtype)
            data = builder.load(_word(builder, arguments[0], start, element.as_pointer()))
            shape = [
                builder.load(_word(builder, arguments[0], start + 1 + d)) for d in range(type.ndim)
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
