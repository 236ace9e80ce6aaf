"""Running the user's test command, and telling whether two of its failures are the same."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.text import write_text

_PLACEHOLDER = re.compile(r"""(["']?)(?:\{\}|%s)\1""")
_ERROR = re.compile(r"(?:error|exception)\b.*", re.IGNORECASE)
_NUMBERS = re.compile(r"(?<![\w.])-?\d[\w.+-]*|%[\w#.-]+|\b(?:nan|inf)\b")
_COMMAND_NOT_RUN = (126, 127)
"""The statuses of a shell that could not start the command."""
_LEAST_TIMEOUT_SECONDS = 60


class Symptom(NamedTuple):
    """What stays the same of a failure while its input shrinks."""

    status: int | None
    """None if the command ran out of time."""
    message: str

    def __str__(self) -> str:
        ending = "no end in time" if self.status is None else f"status {self.status}"
        return f"{ending}, {self.message}" if self.message else ending


class FailingCommand:
    """A shell command that fails on `original`. Candidates are written to `scratch`."""

    def __init__(
        self,
        command: str,
        pattern: re.Pattern[str] | None,
        timeout: float | None,
        original: Path,
        scratch: Path,
    ) -> None:
        self._command = command if _PLACEHOLDER.search(command) else command + " {}"
        self._pattern, self._timeout, self._scratch = pattern, timeout, scratch
        start = time.monotonic()
        status, output = self._run(original.absolute())
        self._timeout = timeout or max(10 * (time.monotonic() - start), _LEAST_TIMEOUT_SECONDS)
        self.failure = self._symptom(status, output)
        if status in _COMMAND_NOT_RUN:
            raise click.ClickException(f"the test could not be run: {output.strip()}")
        if status == 0:
            raise click.ClickException(f"the test passes on {original}, and it must fail")
        if pattern and not pattern.search(output):
            raise click.ClickException(f"the test's output on {original} does not have the pattern")

    def fails_on(self, module: ModuleOp) -> bool:
        with self._scratch.open("wb") as file:
            write_text(module, file)
        return self._symptom(*self._run(self._scratch)) == self.failure

    def _symptom(self, status: int | None, output: str) -> Symptom:
        if self._pattern:
            is_found = self._pattern.search(output)
            return Symptom(status and 1, f"output with {self._pattern.pattern}" if is_found else "")
        found = _ERROR.search(output) if status else None
        return Symptom(status, _NUMBERS.sub("N", found[0].strip()) if found else "")

    def _run(self, path: Path) -> tuple[int | None, str]:
        quoted = f'"{path}"' if os.name == "nt" else shlex.quote(str(path))
        command = _PLACEHOLDER.sub(lambda _: quoted, self._command)
        # What the command leaves among temporary files, such as reproducers, goes with our folder.
        environment = os.environ | {"TMPDIR": str(self._scratch.parent)}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
            try:
                status: int | None = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                _stop(process)
            log.seek(0)
            return status, log.read().replace(str(path), "FILE")


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the shell, with all that it started where the system has process groups."""
    if process.poll() is None:
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
