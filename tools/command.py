"""Error handling and exit statuses for every command: refusals, bugs, Ctrl-C and closed pipes."""

import atexit
import gc
import os
import signal
import sys
import traceback
from typing import Any, NoReturn, TextIO

import click

REFUSED = 1
"""The exit status for bad input of any kind: a program, a file or a flag."""

CRASHED = 70
"""The exit status for a bug in the compiler or in a plug-in (EX_SOFTWARE)."""

_KILLED_BY_SIGNAL = 128
_SIGPIPE = 13


class Command(click.Command):
    """A command whose callback may simply raise `CompileError`, `OSError` or a click error."""

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        # Python would otherwise search the whole heap for garbage, just before it exits.
        atexit.register(gc.freeze)
        sys.exit(self._status(*args, **{**kwargs, "standalone_mode": False}))

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        try:
            return super().make_context(*args, **kwargs)
        except (KeyboardInterrupt, BrokenPipeError) as error:
            _end_quietly(error)

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, Ctrl-C would print "Aborted!" and a closed pipe would look like a refusal.
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except (KeyboardInterrupt, BrokenPipeError) as error:
            _end_quietly(error)
        return result

    def _status(self, *args: Any, **kwargs: Any) -> int:
        try:
            status = super().main(*args, **kwargs)
        except click.ClickException as error:
            return self._refuse(error.format_message())
        except OSError as error:
            _flush_or_discard(sys.stdout)
            place = "" if error.filename is None else f"{error.filename}: "
            return self._refuse(f"{place}{error.strerror or error}")
        except MemoryError:
            return self._refuse("out of memory")
        except Exception as error:
            return self._report(error)
        return status if isinstance(status, int) else 0

    def _report(self, error: Exception) -> int:
        from torchsmelt.dialects.diagnostics import CompileError
        from torchsmelt.passes.manager.errors import InternalError, PipelineError

        if isinstance(error, CompileError):
            click.echo(error, err=True)
            return REFUSED
        if isinstance(error, PipelineError):
            return self._refuse(str(error))
        cause = error.__cause__ if isinstance(error, InternalError) else None
        # A verifier's complaint says all there is to say, and fails the run as it does in MLIR.
        is_invalid_ir = isinstance(cause, CompileError)
        if not is_invalid_ir:
            traceback.print_exception(cause or error)
        click.echo(f"{self.name}: internal error: {error}", err=True)
        for note in getattr(error, "__notes__", ()):
            click.echo(f"note: {note}", err=True)
        return REFUSED if is_invalid_ir else CRASHED

    def _refuse(self, message: str) -> int:
        click.echo(f"{self.name}: error: {message}", err=True)
        return REFUSED


def _end_quietly(error: KeyboardInterrupt | BrokenPipeError) -> NoReturn:
    """Exit with the status that a shell reports for the signal."""
    if isinstance(error, KeyboardInterrupt):
        raise click.exceptions.Exit(_KILLED_BY_SIGNAL + signal.SIGINT)
    _flush_or_discard(sys.stdout)
    _flush_or_discard(sys.stderr)
    raise click.exceptions.Exit(_KILLED_BY_SIGNAL + _SIGPIPE)


def _flush_or_discard(stream: TextIO) -> None:
    """Python flushes the stream as it exits, which must not fail again and say so."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
