"""The process's thread pool. Its threads start with the first job that wants them."""

import ctypes
from functools import cache

from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.running import launcher
from torchsmelt.backend.vector.running.frame import libc
from torchsmelt.dialects.core.forks import at_fork
from torchsmelt.runtime.library import load_object
from torchsmelt.runtime.processors import is_openmp_bound, usable_cpus

_LINE = 128


def pool_address(workers: int) -> int:
    """What a frame's `POOL` slot should hold. It stays good in a forked child."""
    return _create_pool() if workers > 1 else 0


@cache
def _create_pool() -> int:
    code = machine.object_code(launcher.launcher_source(machine.host()))
    library, launch = load_object(code, launcher.LAUNCH)
    # The threads outlive the interpreter, so neither their code nor their memory is ever freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    pool = int(-(-libc().calloc(launcher.POOL_BYTES + _LINE, 1) // _LINE) * _LINE)

    # OpenMP may pin the thread that starts ours, now or when torch is imported later.
    cpus = (is_openmp_bound() and usable_cpus()) or ()
    mask = sum(1 << cpu for cpu in cpus if cpu < 8 * launcher.AFFINITY_BYTES)
    affinity = mask.to_bytes(launcher.AFFINITY_BYTES, "little")

    def reset() -> None:
        ctypes.memset(pool, 0, launcher.POOL_BYTES)
        ctypes.c_void_p.from_address(pool).value = launch
        ctypes.memmove(pool + launcher.AFFINITY, affinity, launcher.AFFINITY_BYTES)

    reset()
    at_fork(after_in_child=reset)
    return pool
