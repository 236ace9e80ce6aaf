"""The default thread count follows the CPUs, the container and the environment."""

import os
import subprocess
import sys

import pytest

from torchsmelt.runtime import processors
from torchsmelt.runtime.processors import thread_count


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen CPUs, and a folder that stands for /proc/self and for the cgroup mounts."""
    monkeypatch.setattr(processors, "usable_cpus", lambda: set(range(16)))
    monkeypatch.setattr(processors, "_PROCESS", tmp_path)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("openmp", "numba", "expected"),
    [("3", "", 3), ("", "5", 5), ("6", "4", 4), (" 4,2", "", 4), ("64", "", 16), ("0", "x", 16)],
)
def test_the_environment_lowers_the_default(machine, monkeypatch, openmp, numba, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert thread_count(None) == expected
    assert thread_count(7) == 7


V2 = "30 20 0:26 {root} {mount} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "31 20 0:27 {root} {mount} rw,relatime - cgroup cgroup rw,cpu,cpuacct\n"


@pytest.mark.parametrize("mount", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("root", "group", "quotas", "expected"),
    [
        ("/", "/", {".": 250}, 2),
        ("/", "/", {".": 50}, 1),
        ("/", "/pod/job", {"pod": 300, "pod/job": None, "other": 100}, 3),
        ("/", "/pod/job", {"pod": 800, "pod/job": 400}, 4),
        ("/docker/1f", "/docker/1f/job", {".": 600, "job": 500}, 5),
        ("/", "/pod", {"pod": None}, 16),
    ],
)
def test_the_tightest_quota_counts(machine, mount, root, group, quotas, expected):
    (machine / "mountinfo").write_text(mount.format(root=root, mount=machine / "fs"))
    controllers = "4:cpu,cpuacct" if mount is V1 else "0:"
    (machine / "cgroup").write_text(f"5:cpuset:/other\n{controllers}:{group}\n")
    for name, quota in quotas.items():
        (folder := machine / "fs" / name).mkdir(parents=True, exist_ok=True)
        if mount is V1:
            (folder / "cpu.cfs_quota_us").write_text(f"{quota or -1}\n")
            (folder / "cpu.cfs_period_us").write_text("100\n")
        else:
            (folder / "cpu.max").write_text(f"{quota or 'max'} 100\n")
    assert thread_count(None) == expected


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="the system has no affinity")
def test_openmp_pinning_does_not_count():
    script = (
        "import os; from torchsmelt.runtime.processors import usable_cpus\n"
        "before = os.sched_getaffinity(0)\n"
        "import torch\n"
        "assert len(os.sched_getaffinity(0)) == 1 and usable_cpus() == before"
    )
    environment = os.environ | {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
