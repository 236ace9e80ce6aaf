"""How machine code reaches what the built-in bodies call: our helpers, the FFT and LAPACK."""

import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload, register_jitable

from torchsmelt.dialects.core.arrays import address_of
from torchsmelt.dialects.kernel import extras, lapack, ordering
from torchsmelt.dialects.kernel.algorithms import Algorithm

for _helper in ordering.HELPERS:
    # One that allocates nothing needs no counts of references, which take long to compile.
    _allocates = not {"empty", "zeros"}.isdisjoint(_helper.__code__.co_names)
    register_jitable(_nrt=_allocates, error_model="numpy")(_helper)

_ROUTINES = "smelt_lapack_routines"

_COPIED_CALL = """\
def bind_{name}():
    import ctypes

    from numba.extending import get_cython_function_address

    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * {count})
    routines = tuple(kind(get_cython_function_address(*pair)) for pair in {exported})

    @register_jitable
    def call(index, addresses, kept):
        routines[index]({addresses})

    return call


{name} = bind_{name}()"""


@cache
def linked_body(name: str) -> Algorithm:
    """A body of `LIBRARY_BODIES`, once LLVM knows the symbols that its code uses."""
    body = extras.loaded_body(name)
    if body is lapack.lapack:
        llvm.add_symbol(_ROUTINES, address_of(lapack.routine_addresses()))
    return body


def library_version(name: str) -> str:
    """For the cache's key: a library's own code is compiled into the body that it serves."""
    found = extras.LIBRARY_BODIES.get(name)
    return getattr(sys.modules.get(found.module), "__version__", "") if found else ""


def copied_call_routine(name: str) -> str:
    """The source of `call_routine` for an emitted module, which cannot import ours."""
    count = lapack.MOST_ARGUMENTS
    addresses = ", ".join(f"int(addresses[{n}])" for n in range(count))
    exported = lapack.exported_names()
    return _COPIED_CALL.format(name=name, count=count, exported=exported, addresses=addresses)


@intrinsic
def _call_routine(typing: Any, index: Any, addresses: Any, kept: Any) -> Any:
    """Through a table that is linked by name, so that cached code holds no address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def word(array: Any, position: Any) -> Any:
            return builder.load(builder.gep(array, [position]))

        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer] * lapack.MOST_ARGUMENTS)
        table = context.get_c_value(builder, kind.as_pointer(), _ROUTINES)
        data = context.make_array(addresses)(context, builder, arguments[1]).data
        words = (word(data, cgutils.intp_t(n)) for n in range(lapack.MOST_ARGUMENTS))
        builder.call(word(table, arguments[0]), [builder.inttoptr(x, pointer) for x in words])
        return context.get_dummy_value()

    return types.none(types.int64, addresses, kept), generate


@overload(lapack.call_routine)
def _compiled_call_routine(index, addresses, kept):  # type: ignore[no-untyped-def]
    return lambda index, addresses, kept: _call_routine(index, addresses, kept)
