"""The host function compiled by numba, as `Program.jitted` calls it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from torchsmelt.backend.numba.expressions import held_as, size_term
from torchsmelt.backend.numba.scalar_helpers import broadcast, quotient
from torchsmelt.dialects.core.arrays import Array, address_of
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.runtime.signature import Signature

_TEMPLATE = """
def native(slots, symbols, status):
    weights = ({weights})
    results = run_kernels({arguments} weights, {generator}, status)
    if results is None:
        return ({stand_ins})
    return ({results})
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
    allocated = [r for r in signature.results if r.slot is None and r.alias is None]
    parts = {
        "weights": map(at, weights),
        "arguments": [*buffers, *symbols.values()],
        "stand_ins": (f"np.zeros({(0,) * len(r.shape)}, np.{held_as(r.dtype)})" for r in allocated),
        "results": (f"results[{position}]" for position in range(len(allocated))),
    }
    lists = {key: "".join(f"{item}, " for item in items) for key, items in parts.items()}
    namespace = {"np": np, "array_at": _array_at, "run_kernels": register_jitable(host)}
    namespace |= {"quotient": quotient, "broadcast": broadcast}
    namespace["owned"] = weights, generator  # The code has only their addresses.
    exec(_TEMPLATE.format(generator=at(generator), **lists), namespace)
    return numba.njit(**host.__globals__["OPTIONS"])(namespace["native"])


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), emit


@register_jitable
def _array_at(address: Any, length: Any, dtype: Any) -> Any:
    return numba.carray(_pointer(address), max(length, 0), dtype)
