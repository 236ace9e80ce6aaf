"""A file that makes a crash happen again: the IR before the failing pass, and the command."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import to_text
from torchsmelt.dialects.text.output_files import write_text
from torchsmelt.dialects.torch.strings import quoted
from torchsmelt.passes.manager.errors import InternalError
from torchsmelt.passes.manager.execution import Hooks, Statistics, verify_after
from torchsmelt.passes.manager.pipeline_text import pass_text

STORED_PIPELINE = ("mlir_reproducer", "pipeline")


class _Snapshots(Hooks):
    """Keeps the input of the latest pass, and stops at the first pass that leaves invalid IR."""

    latest: tuple[ModulePass, ModuleOp] | None = None

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        self.latest = (module_pass, module.clone())

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        verify_after(module_pass.name, module)


@contextmanager
def reproducing(
    replay: Callable[[Hooks], object], path: Path | None = None, flags: Sequence[str] = ()
) -> Iterator[None]:
    """Write a reproducer if the block raises `InternalError`, and say where in a note on it.

    Copying the module before every pass would slow the runs that succeed, so `replay` must do the
    block's work again with the given hooks. `flags` are those that smelt-opt needs to repeat it.
    """
    try:
        yield
    except InternalError as error:
        snapshots = _Snapshots()
        try:
            replay(snapshots)
        except InternalError as first_fault:
            if snapshots.latest is not None:
                first_fault.add_note(_write(*snapshots.latest, path, flags))
                raise first_fault from first_fault.__cause__
        except CompileError:
            pass
        error.add_note("a second run did not fail in this way, so there is no reproducer")
        raise


def reproducer_text(module: ModuleOp, pipeline: str) -> str:
    """The module with a pipeline stored in it, as `--run-reproducer` reads it here and in MLIR."""
    owner, key = STORED_PIPELINE
    resources = f"external_resources: {{{owner}: {{{key}: {quoted(pipeline)}}}}}"
    return f"{to_text(module)}{{-# {resources} #-}}\n"


def _write(culprit: ModulePass, module: ModuleOp, path: Path | None, flags: Sequence[str]) -> str:
    pipeline = f"builtin.module({pass_text(culprit)})"
    arguments = shlex.join([*flags, f"--pass-pipeline={pipeline}"])
    original = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
    comments = f"RUN: smelt-opt %s {arguments}\nThe input of {culprit.name} in: {original}"
    header = "".join(f"// {line}\n" for line in comments.splitlines())
    try:
        if path is None:
            descriptor, name = tempfile.mkstemp(".mlir", "smelt-reproducer-")
            os.close(descriptor)
            path = Path(name)
        write_text(path, header + reproducer_text(module, pipeline))
    except OSError as error:
        return f"could not write a reproducer: {error}"
    file, test = shlex.quote(str(path)), shlex.quote(f"smelt-opt {arguments}")
    plugins = [flag for flag in flags if flag.startswith("--load-plugin")]
    return (
        f"wrote a reproducer; run it with: smelt-opt {file} {arguments}\n"
        f"note: shrink it with: smelt-reduce {shlex.join([str(path), *plugins])} --test {test}"
    )
