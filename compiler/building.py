"""From a source to an executable, through the cache."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchsmelt import dialects, passes
from torchsmelt.cache import Cache, default_folder
from torchsmelt.dialects.loop import BoundedOp, CheckOp
from torchsmelt.dialects.memory import buffer_type
from torchsmelt.dialects.sizes import symbols, total
from torchsmelt.dialects.storage import aligned, bytes_of
from torchsmelt.lowering import Lowering
from torchsmelt.native import machine
from torchsmelt.options import Options, thread_count
from torchsmelt.passes.execution import Hooks
from torchsmelt.passes.plugin import Plugin
from torchsmelt.runtime.executable import Code, Executable, Failure, Launch
from torchsmelt.runtime.signature import Signature, initial_state, located
from torchsmelt.sources import Source

if TYPE_CHECKING:
    from torchsmelt.native.translation import Translation


@dataclass(frozen=True)
class Recipe:
    """All that it takes to compile a program again, here or in another process."""

    source: Source
    options: Options
    threads: int | None = None

    cache_dir: Path | bool = True
    """True stands for the default folder of whoever compiles."""

    def lowering(self, plugins: Sequence[Plugin] = (), hooks: Sequence[Hooks] = ()) -> Lowering:
        threads = thread_count(self.threads)
        return Lowering(self.options, machine.host_target(), threads, plugins, hooks)


def build(recipe: Recipe, hooks: Sequence[Hooks] = ()) -> Executable:
    """Hooks see only the passes that run, and none does if the cache has the program."""
    folder = default_folder() if recipe.cache_dir is True else recipe.cache_dir
    lowering = recipe.lowering(hooks=hooks)
    if not folder:
        llvm, executable = translated(recipe.source, lowering)
        return _with_machine_code(executable, llvm)
    store = Cache(folder)
    identity = (recipe.source.sample(), recipe.options, lowering.threads, machine.fingerprint())
    key = hashlib.sha256(ascii((identity, _compiler_digest())).encode()).hexdigest()
    # The key takes only a sample of the weights, so that a miss is known at once. Reading them all,
    # and then writing the packed ones, is hidden behind the passes and behind LLVM.
    with ThreadPoolExecutor(2) as workers:
        digest = workers.submit(recipe.source.digest)
        if found := store.fetch(key, digest.result):
            return Executable(*found)
        llvm, executable = translated(recipe.source, lowering)
        finished = workers.submit(_with_machine_code, executable, llvm)
        store.store(key, executable.data, lambda: (digest.result(), finished.result().code))
        return finished.result()


def translated(source: Source, lowering: Lowering) -> tuple[str, Executable]:
    """The LLVM text, and an executable that lacks only the machine code for it."""
    from torchsmelt.native.translation import translate

    module = source.module()
    function = lowering.run(module)
    signature, translation = Signature.of(function), translate(module, function)
    failures, launches = _failures(translation), _launches(translation)
    code = Code(signature, translation.interface, failures, launches, lowering.options.pre_alloc)
    arrays = [*initial_state(function), *(constant.array for constant in translation.constants)]
    distinct = {id(array): array for array in arrays}
    stored = {key: bytes_of(aligned(array)) for key, array in distinct.items()}
    return translation.llvm, Executable(code, [stored[id(array)] for array in arrays])


def _with_machine_code(executable: Executable, llvm: str) -> Executable:
    code = replace(executable.code, machine_code=machine.object_code(llvm))
    return Executable(code, executable.data)


def _failures(translation: Translation) -> tuple[Failure, ...]:
    failures = []
    for failure in translation.failures:
        op = failure.op
        names = tuple(s.name for s in symbols(*op.margins.data)) if isinstance(op, CheckOp) else ()
        failures.append(Failure(located(op, failure.message), isinstance(op, BoundedOp), names))
    return tuple(failures)


def _launches(translation: Translation) -> tuple[Launch, ...]:
    return tuple(
        Launch(
            launch.kernel.string_value(),
            launch.sources,
            launch.flops,
            total(buffer_type(buffer).nbytes for buffer in launch.buffers),
        )
        for launch in translation.launches
    )


@cache
def _compiler_digest() -> str:
    """A version number would not tell two checkouts apart, so this reads our own source."""
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {version('xdsl')}".encode())
    folders = [Path(__file__).parent, *map(Path, [*dialects.__path__, *passes.__path__])]
    for path in sorted({path for folder in folders for path in folder.rglob("*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()
