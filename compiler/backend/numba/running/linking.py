"""The functions through which a `Program`'s host function calls the bodies of `loop.call`s.

Each takes the call's status, the number of its failure, and then what the adapter takes. It records
an exception instead of raising it, so that @njit callers can report it too.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from torchsmelt.backend.bodies import checked_adapter, jitted_copy, operand_types, specialised
from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.libraries import library_version
from torchsmelt.backend.numba.running.loading import fingerprint, restore, stored
from torchsmelt.dialects.kernel.algorithms import Algorithm, message_of, python_function
from torchsmelt.runtime.errors import RunError
from torchsmelt.runtime.executable import Failure, Linkage
from torchsmelt.runtime.library import compiler_lock, is_jit_disabled
from torchsmelt.runtime.signals import INTERRUPTED, interrupted
from torchsmelt.storage.cache import Cache
from torchsmelt.storage.function_digest import digest_of

_GUARD = f"""
def guard(status, failure, {{operands}}):
    has_raised, exception, made = attempt(({{operands}}))
    if has_raised:
        status[0], status[1] = failure, exception
    if interrupted():
        status[0] = {INTERRUPTED}
    return made
"""

_loaded: dict[str, Any] = {}


def linked(site: CallSite, linkage: Linkage, failures: Sequence[Failure]) -> Any:
    """The function for a site: from this process, from the cache, or newly compiled."""
    body = site.body(linkage.kernels)
    if is_jit_disabled():
        return _interpreted(site, body, failures)
    digest = digest_of(body)
    parts = ("guard", digest or os.urandom(16), site.signature, fingerprint(), linkage.compiler())
    key = hashlib.sha256(ascii((*parts, library_version(site.callee))).encode()).hexdigest()
    cache = Cache(linkage.cache_folder) if linkage.cache_folder and digest else None
    with compiler_lock:
        if key not in _loaded:
            _loaded[key] = _guard(site, body, key, cache)
        return _loaded[key]


def _guard(site: CallSite, body: Algorithm, key: str, cache: Cache | None) -> Any:
    operands = operand_types(site.signature)
    scope: dict[str, Any] = {"__name__": __name__, "interrupted": interrupted}
    exec(_GUARD.format(operands="".join(f"x{n}, " for n in range(len(operands)))), scope)
    guard = jitted_copy(scope["guard"], key, nogil=True)
    if cache and (found := cache.fetch(key, str)):
        restore(guard, found[0])
    else:
        scope["attempt"] = _attempting(specialised(checked_adapter(site, body, key), *operands))
        compiled = specialised(guard, types.int64[::1], types.int64, *operands)
        if cache and not compiled.library.has_dynamic_globals:
            cache.store(key, [], lambda: ("", stored(compiled)))
    guard.disable_compile()
    return guard


def _attempting(adapter: Any) -> Any:
    """An intrinsic that gives whether the adapter raised, the exception's address, and its results.

    `except` would do, but in numba it cannot see the exception.
    """
    returned = adapter.signature.return_type
    outcome = types.Tuple([types.boolean, types.int64, returned])

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        context.add_linking_libs([adapter.library])
        status, made = context.call_internal_no_propagate(
            builder, adapter.fndesc, adapter.signature, cgutils.unpack_tuple(builder, *arguments)
        )
        address = builder.ptrtoint(status.excinfoptr, context.get_value_type(types.int64))
        address = builder.select(status.is_user_exc, address, address.type(0))
        made = builder.select(status.is_error, made.type(None), made)
        return context.make_tuple(builder, outcome, [status.is_error, address, made])

    return intrinsic(lambda typing, operands: (outcome(operands), generate))


def _interpreted(site: CallSite, body: Algorithm, failures: Sequence[Failure]) -> Any:
    scope: dict[str, Any] = {"np": np, "body": python_function(body)}
    exec(site.adapter("adapter", "body", body), scope)

    def guard(status: Any, failure: int, *operands: Any) -> Any:
        try:
            return scope["adapter"](*operands)
        except Exception as error:  # A body may raise anything.
            raise RunError(f"{failures[failure - 1].message}: {message_of(error)}") from error

    return guard
