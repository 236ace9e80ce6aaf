"""A status line for work that keeps someone at a terminal waiting."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.passes.manager.execution import Hooks

_PATIENCE_SECONDS = 2.0
_REFRESH_SECONDS = 0.2
_ERASE_LINE = "\r\x1b[K"


class Progress(Hooks):
    """Inside a `with` block, shows the current activity once the block has taken two seconds.

    It writes only to a terminal, and erases its line at the end. As hooks of a pass manager it
    follows the passes.
    """

    def __init__(self, activity: str) -> None:
        self.activity = activity
        self._finished = threading.Event()
        self._lock = threading.Lock()
        self._is_shown = False
        self._thread = threading.Thread(target=self._show, daemon=True)

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        self.activity = module_pass.name

    def echo(self, text: str) -> None:
        """Print to standard error without running into the status line."""
        with self.hidden():
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Leave the terminal to the block."""
        with self._lock:
            self._erase()
            yield

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._finished.set()
            self._erase()

    def _erase(self) -> None:
        if self._is_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._is_shown = False

    def _show(self) -> None:
        start = time.monotonic()
        self._finished.wait(_PATIENCE_SECONDS)
        while True:
            with self._lock:
                if self._finished.is_set():
                    return
                line = f"[{time.monotonic() - start:.0f} s] {self.activity}"
                width = shutil.get_terminal_size().columns - 1
                print(_ERASE_LINE + line[:width], end="", file=sys.stderr, flush=True)
                self._is_shown = True
            self._finished.wait(_REFRESH_SECONDS)
