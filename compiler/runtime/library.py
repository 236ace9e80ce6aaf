"""numba's internals, for loading object code and for reaching machine code from `@njit`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, config, sigutils
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_constant
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, models, register_model, typeof_impl

from torchsmelt.dialects.core.arrays import Array, address_of
from torchsmelt.dialects.core.forks import at_fork

compiler_lock = global_compiler_lock
"""Held by whoever uses LLVM."""

# A child would wait for ever on a lock that another of its parent's threads held.
at_fork(
    before=compiler_lock.acquire,
    after_in_parent=compiler_lock.release,
    after_in_child=compiler_lock.release,
)


def is_jit_disabled() -> bool:
    return bool(config.DISABLE_JIT)


def host_processor() -> tuple[str, str, str]:
    """The triple, name and features that numba compiles for. NUMBA_CPU_NAME may narrow them."""
    with compiler_lock:
        return _new_codegen().magic_tuple()  # type: ignore[no-any-return]


def load_object(code: bytes, function: str) -> tuple[Any, int]:
    """A numba `CodeLibrary` that holds the object code while it lives, and a function's address."""
    with compiler_lock:
        # numba learns the names that a library defines from its bitcode.
        names = llvm.parse_assembly(f"define void @{function}() {{ ret void }}").as_bitcode()
        library = _new_codegen().unserialize_library((function, "object", (code, names)))
        return library, library.get_pointer_to_function(function)


def _new_codegen() -> Any:
    """Each library has an engine of its own, because numba's shared one never frees code."""
    # llvmlite's memory manager keeps the sections together, as the small code model needs.
    chosen, config.USE_LLVMLITE_MEMORY_MANAGER = config.USE_LLVMLITE_MEMORY_MANAGER, True
    try:
        return JITCPUCodegen("torchsmelt")
    finally:
        config.USE_LLVMLITE_MEMORY_MANAGER = chosen


def routine(source: str, name: str, signature: Any) -> Any:
    """A function of LLVM IR that `@njit` code can call. It is `weak_odr`, and takes integers."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        if name not in builder.module.globals:
            context.active_code_library.add_llvm_module(llvm.parse_assembly(source))
        returned = context.get_value_type(signature.return_type)
        kind = ir.FunctionType(returned, [v.type for v in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def typed(_: Any, *arguments: Any) -> Any:
        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit

    return intrinsic(typed)


class Pinned:
    """An array whose address `@njit` code gets from `address_in`.

    A function that uses it keeps the array and its owners alive. numba neither caches nor pickles
    such a function, whose addresses would mean nothing in another process.
    """

    def __init__(self, words: Array, *owners: object) -> None:
        self.words, self.owners = words, owners

    def __reduce__(self) -> NoReturn:
        raise TypeError("Program.jitted belongs to one process: pickle the program instead")


class _PinnedType(types.Opaque):
    pass


_PINNED = _PinnedType("torchsmelt.Pinned")
register_model(_PinnedType)(models.OpaqueModel)
typeof_impl.register(Pinned)(lambda *_: _PINNED)


@lower_constant(_PinnedType)
def _lower_pinned(context: Any, builder: Any, _: Any, pinned: Pinned) -> Any:
    # The library of every caller refers to this one.
    vars(context.active_code_library).setdefault("pinned", []).append(pinned)
    return context.add_dynamic_addr(builder, address_of(pinned.words), "torchsmelt")


@intrinsic
def address_in(_: Any, pinned: Any) -> Any:
    return types.int64(_PINNED), lambda _, builder, __, v: builder.ptrtoint(v[0], ir.IntType(64))


@intrinsic
def pointer_to(_: Any, address: Any) -> Any:
    """An address as `numba.carray` takes it."""
    pointer = types.voidptr
    return pointer(types.int64), lambda c, b, _, v: b.inttoptr(v[0], c.get_value_type(pointer))


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        ends = (builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2])
        cgutils.raw_memcpy(builder, *ends, values[2], 1)
        return context.get_dummy_value()

    return types.none(target, source, count), emit


@intrinsic
def keep_alive(_: Any, value: Any) -> Any:
    """numba frees an array after its last use, which would else be the taking of its address."""
    return types.none(value), lambda context, *_: context.get_dummy_value()


_INTRINSICS = {f.__name__: f for f in (address_in, pointer_to, copy_bytes, keep_alive)}


class _CheckedDispatcher(CPUDispatcher):
    check: Callable[[Sequence[Any]], None]

    def compile(self, sig: Any) -> Any:
        self.check(sigutils.normalize_signature(sig)[0])
        return super().compile(sig)


def njit_source(
    name: str,
    lines: Iterable[str],
    names: Mapping[str, Any],
    check: Callable[[Sequence[Any]], None] = lambda _: None,
) -> Any:
    """The function `name` of this source, under `@njit`. `check` may refuse argument types."""
    namespace = {**_INTRINSICS, **names, "__name__": __name__}
    exec(compile("\n".join(lines), f"<torchsmelt {name}>", "exec"), namespace)
    options = {"nopython": True, "nogil": True, "error_model": "numpy"}
    dispatcher = _CheckedDispatcher(namespace[name], {}, options)
    dispatcher.check = check
    return dispatcher
