"""The CPUs that this process may use, and the default thread count that follows from them."""

import ctypes
import operator
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from torchsmelt.dialects.core.limits import MAX_THREADS

_COUNT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_LIBRARY = re.compile(r"(/.*/lib[gi]?omp5?(?:-\w+)?\.so[.\d]*)$", re.MULTILINE)
_CGROUP_MOUNT = re.compile(r"^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) \S+ (\S+)$", re.MULTILINE)
_PROCESS = Path("/proc/self")


def thread_count(threads: int | None, variables: Sequence[str] = _COUNT_VARIABLES) -> int:
    """`threads`, or else the least that the CPUs, the container and the environment allow."""
    if threads is not None:
        if not 1 <= operator.index(threads) <= MAX_THREADS:
            raise ValueError(f"threads must be between 1 and {MAX_THREADS}, got {threads}")
        return operator.index(threads)
    cpus = len(usable_cpus() or ()) or os.cpu_count() or 1
    return min(cpus, *_requested_counts(variables), *_quotas(), MAX_THREADS)


def usable_cpus() -> set[int] | None:
    """The calling thread's CPUs, as they were before OpenMP pinned it. None if the system has none.

    With `OMP_PROC_BIND`, importing torch pins a thread to one core, and new threads inherit that.
    """
    if not hasattr(os, "sched_getaffinity"):
        return None
    return os.sched_getaffinity(0).union(_openmp_places() if is_openmp_bound() else ())


def is_openmp_bound() -> bool:
    return any(name in os.environ for name in _BINDING_VARIABLES)


def _openmp_places() -> Iterator[int]:
    """Only the OpenMP library remembers the CPUs that the process had when it was loaded."""
    for path in set(_OPENMP_LIBRARY.findall(_read(_PROCESS / "maps"))):
        openmp = ctypes.CDLL(path)
        if hasattr(openmp, "omp_get_num_places"):  # Since OpenMP 4.5.
            for place in range(openmp.omp_get_num_places()):
                cpus = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
                openmp.omp_get_place_proc_ids(place, cpus)
                yield from cpus


def _requested_counts(variables: Sequence[str]) -> Iterator[int]:
    """OpenMP takes a count for each level of nesting, and ignores a value that it cannot read."""
    for name in variables:
        if found := re.match(r"\s*\+?0*([1-9][0-9]{0,8})\s*(,|$)", os.environ.get(name, "")):
            yield int(found[1])


def _quotas() -> Iterator[int]:
    """The whole CPUs that each cgroup allows, from this process's own up to the root."""
    for folder in _cgroup_folders():
        version_1 = (_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        words = (_read(folder / "cpu.max") or " ".join(version_1)).split()
        if len(words) == 2 and words[0].isdigit():  # No limit is "max", or in version 1 is -1.
            yield max(int(words[0]) // int(words[1]), 1)


def _cgroup_folders() -> Iterator[Path]:
    groups = re.findall(r"^\d+:([^:]*):(.*)$", _read(_PROCESS / "cgroup"), re.MULTILINE)
    for root, mount, kind, options in _CGROUP_MOUNT.findall(_read(_PROCESS / "mountinfo")):
        # Version 2 has one hierarchy, whose list of controllers is empty.
        controller = "cpu" if kind == "cgroup" else ""
        if controller and controller not in options.split(","):
            continue
        # In a container, what is mounted may be only the part of the hierarchy under `root`.
        for group in (PurePosixPath(g) for names, g in groups if controller in names.split(",")):
            inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount, part) for part in (inside, *inside.parents))


def _read(path: Path) -> str:
    """Only Linux has these files, and a cgroup has only those of its version and controllers."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
