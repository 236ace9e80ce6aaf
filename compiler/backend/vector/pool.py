"""The process's thread pool. Its threads start with the first job that wants them."""

import ctypes
import os
from functools import cache

from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.frame import libc
from torchsmelt.backend.vector.launcher import LAUNCH, POOL_BYTES, launcher_source

_LINE = 128


def pool_address(workers: int) -> int:
    """What a frame's `POOL` slot should hold. It stays good in a forked child."""
    return _create_pool() if workers > 1 else 0


@cache
def _create_pool() -> int:
    engine, launch = machine.link(machine.object_code(launcher_source(machine.host())), LAUNCH)
    # The threads outlive the interpreter, so neither their code nor their memory is ever freed.
    engine.detach()
    pool = int(-(-libc().calloc(POOL_BYTES + _LINE, 1) // _LINE) * _LINE)

    def reset() -> None:
        ctypes.memset(pool, 0, POOL_BYTES)
        ctypes.c_void_p.from_address(pool).value = launch

    reset()
    os.register_at_fork(after_in_child=reset)
    return pool
