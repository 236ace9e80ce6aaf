"""The cache saves work, and none of its faults reaches the caller."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from buffer_programs import ACCUMULATE, ADD_TWICE, compiled, weighted

import torchsmelt
from torchsmelt import driver
from torchsmelt.backend.vector import machine
from torchsmelt.storage import cache
from torchsmelt.storage.cache import Cache

ONES = np.ones((1, 4), np.float32)
EXPECTED = [[11, 12, 13, 14]]


@pytest.fixture
def compiles(monkeypatch):
    """A list that grows with each real compile."""
    seen, translated = [], driver.translated
    monkeypatch.setattr(driver, "translated", lambda *a: seen.append(a) or translated(*a))
    return seen


def test_a_second_compile_is_a_hit(tmp_path, compiles):
    for _ in range(2):
        assert compiled(ACCUMULATE, cache_dir=tmp_path)(ONES).tolist() == EXPECTED
        assert compiled(ADD_TWICE, cache_dir=tmp_path)(ONES, ONES).tolist() == [[3] * 4]
    assert len(compiles) == 2


def test_the_default_folder_is_the_platforms(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiled(ACCUMULATE, cache_dir=False)
    assert not list(tmp_path.iterdir())
    compiled(ACCUMULATE)
    assert len(list(tmp_path.glob("torchsmelt/*.entry"))) == 1


def test_all_that_shapes_the_code_is_in_the_key(tmp_path, compiles, monkeypatch):
    for options in ({"threads": 1}, {"threads": 3}, {"threads": 1, "pre_alloc": False}):
        compiled(ACCUMULATE, cache_dir=tmp_path, **options)
    compiled("\n" + ACCUMULATE, cache_dir=tmp_path, threads=1)
    monkeypatch.setattr(machine, "fingerprint", lambda: "another CPU")
    compiled(ACCUMULATE, cache_dir=tmp_path, threads=1)
    monkeypatch.setattr(driver, "_compiler_digest", lambda: "another version")
    compiled(ACCUMULATE, cache_dir=tmp_path, threads=1)
    assert len(compiles) == 6


def test_the_key_covers_all_of_the_compilers_source(monkeypatch):
    root, read = Path(__file__).resolve().parents[2], set()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.add(path.resolve()) or b"")
    driver._compiler_digest.__wrapped__()
    for folder in ("compiler", "dialects", "passes"):
        assert read.issuperset((root / folder).rglob("*.py"))


@pytest.mark.parametrize("size", [5000, 3_000_000], ids=["parsed", "large file"])
def test_one_changed_byte_of_a_weight_is_a_miss(tmp_path, compiles, size):
    weight, path = np.ones(size, np.uint8), tmp_path / "model.mlir"
    weight[0] = 0
    for byte in (1, 2, 2):
        weight[size // 3 + 7] = byte
        path.write_text(weighted(weight))
        np.testing.assert_array_equal(torchsmelt.compile(path, cache_dir=tmp_path)(), weight)
    assert len(compiles) == 2


def flipped(contents, position):
    damaged = bytearray(contents)
    damaged[position] ^= 1
    return damaged


DAMAGE = {
    "empty": lambda contents: b"",
    "half": lambda contents: contents[: len(contents) // 2],
    "one byte short": lambda contents: contents[:-1],
    "one byte long": lambda contents: contents + b"\0",
    "a hole": lambda contents: bytes(128) + contents[128:],
    "a weight's bit": lambda contents: flipped(contents, 70),
    "the code's bit": lambda contents: flipped(contents, -200),
    "the trailer's bit": lambda contents: flipped(contents, -33),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_replaced(tmp_path, compiles, damage):
    compiled(ACCUMULATE, cache_dir=tmp_path)
    (entry,) = tmp_path.glob("*.entry")
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert compiled(ACCUMULATE, cache_dir=tmp_path)(ONES).tolist() == EXPECTED
    assert len(compiles) == 2


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("step", ["_open_private", "_write_arrays"])
def test_a_full_or_read_only_disk_leaves_nothing_behind(tmp_path, monkeypatch, step, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(cache, step, fail)
    assert compiled(ACCUMULATE, cache_dir=tmp_path)(ONES).tolist() == EXPECTED
    assert [path.suffix for path in tmp_path.iterdir()] == [".ledger"]


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(ACCUMULATE, cache_dir=tmp_path / "file" / "cache")(ONES).tolist() == EXPECTED


def test_processes_that_race_or_die_leave_a_good_entry(tmp_path, compiles):
    def start(prelude):
        script = (
            f"import os, torchsmelt.storage.cache; {prelude}\n"
            "from buffer_programs import *\n"
            f"compiled(ACCUMULATE, cache_dir={str(tmp_path)!r})"
        )
        return subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parent)

    assert start("torchsmelt.storage.cache._seal = lambda *_: os._exit(9)").wait() == 9
    assert [path.suffix for path in sorted(tmp_path.iterdir())] == [".draft", ".ledger"]
    assert [process.wait() for process in [start(""), start("")]] == [0, 0]
    assert compiled(ACCUMULATE, cache_dir=tmp_path)(ONES).tolist() == EXPECTED
    assert not compiles


def test_the_size_is_bounded_and_what_is_used_stays(tmp_path):
    store, keys = Cache(tmp_path, capacity=1 << 20), [f"{number:064x}" for number in range(60)]
    abandoned, foreign = tmp_path / f"{keys[0]}.{0:016x}.draft", tmp_path / "notes.entry"
    for path in (abandoned, foreign):
        path.touch()
        os.utime(path, (0, 0))
    for age, key in enumerate(keys):
        store.store(key, [np.zeros(50_000, np.uint8)], lambda: ("digest", "record"))
        os.utime(tmp_path / f"{key}.entry", (age, age))
        assert store.fetch(keys[0], lambda: "digest")[0] == "record"
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= store.capacity
    assert store.fetch(keys[1], lambda: "digest") is None
    assert store.fetch(keys[-10], lambda: "digest")
    assert foreign.exists()
    assert not abandoned.exists()


def test_weights_are_stored_once_and_outlive_their_entry(tmp_path):
    store, weight = Cache(tmp_path), np.arange(1 << 18).view(np.uint8)
    store.store("0" * 64, [weight[:5], weight, weight], lambda: ("digest", None))
    (entry,) = tmp_path.glob("*.entry")
    assert entry.stat().st_size < 1.1 * weight.nbytes
    _, (_, first, second) = store.fetch("0" * 64, lambda: "digest")
    entry.write_bytes(b"")
    assert first.ctypes.data == second.ctypes.data
    assert first.ctypes.data % 64 == 0
    np.testing.assert_array_equal(first, weight)
