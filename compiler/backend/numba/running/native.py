"""The host function compiled by numba, as `Program.jitted` calls it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from torchsmelt.backend.numba.writing.expressions import held_as, size_term
from torchsmelt.backend.numba.writing.scalar_helpers import broadcast, quotient
from torchsmelt.dialects.core.arrays import Array, address_of
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.runtime.jitted.helpers import OUT_OF_MEMORY
from torchsmelt.runtime.library import njit_source, pointer_to
from torchsmelt.runtime.signature import Signature

_TEMPLATE = f"""
def native(slots, symbols, status):
    try:
        results = on_arrays(slots, symbols, status)
    except Exception:
        results, status[0] = None, {OUT_OF_MEMORY}
    if results is None:
        return ({{stand_ins}})
    return present(results)
"""


def host_on_addresses(
    host: Any,
    signature: Signature,
    slots: Sequence[tuple[str, Size]],
    symbol_names: Sequence[str],
    weights: Sequence[Array],
    generator: Array,
) -> Any:
    """It takes the buffers' addresses, the symbols and the status, and gives what it allocates."""

    def at(array: Array) -> str:
        return f"array_at({address_of(array)}, {array.size}, np.{array.dtype.type.__name__})"

    symbols = {name: f"symbols[{position}]" for position, name in enumerate(symbol_names)}
    buffers = [
        f"array_at(slots[{slot}], {size_term(length, symbols)}, np.{dtype})"
        for slot, (dtype, length) in enumerate(slots)
    ]
    allocated = [r for r in signature.results if r.is_on_heap]
    parts = {
        "weights": map(at, weights),
        "arguments": [*buffers, *symbols.values()],
        "stand_ins": (f"np.zeros({(0,) * len(r.shape)}, np.{held_as(r.dtype)})" for r in allocated),
    }
    lists = {key: "".join(f"{item}, " for item in items) for key, items in parts.items()}
    names: dict[str, Any] = {
        "np": np,
        "array_at": _array_at,
        "quotient": quotient,
        "broadcast": broadcast,
    }
    names |= {"run_kernels": register_jitable(host), "present": _present}
    names["owned"] = weights, generator  # The code has only their addresses.
    call = f"run_kernels({lists['arguments']} ({lists['weights']}), {at(generator)}, status)"
    lines = ["def on_arrays(slots, symbols, status):", f"    return {call}"]
    names["on_arrays"] = njit_source("on_arrays", lines, names)
    return njit_source("native", [_TEMPLATE.format(**lists)], names)


@intrinsic
def _present(_: Any, optional: Any) -> Any:
    """numba cannot index a tuple that might be None, even after a test."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = context.cast(builder, values[0], optional, optional.type)
        context.nrt.incref(builder, optional.type, value)  # The caller owns what it is given.
        return value

    return optional.type(optional), emit


@register_jitable
def _array_at(address: Any, length: Any, dtype: Any) -> Any:
    return numba.carray(pointer_to(address), max(length, 0), dtype)
