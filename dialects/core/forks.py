"""Keeping the compiler usable in a child that is forked while another thread compiles."""

import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

_PATIENCE_SECONDS = 10


def at_fork(**callbacks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**callbacks)


def _finish_imports() -> None:
    """The compiler imports its parts on first use. A child would wait for ever on half a module."""
    deadline, caller = time.monotonic() + _PATIENCE_SECONDS, threading.get_ident()
    while time.monotonic() < deadline and any(
        _imports_for_us(frame)
        for thread, frame in sys._current_frames().items()
        if thread != caller
    ):
        time.sleep(0.001)


def _imports_for_us(frame: FrameType | None) -> bool:
    """Whether this stack is inside an import that torchsmelt began."""
    is_importing = False
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if is_importing and module.partition(".")[0] == "torchsmelt":
            return True
        is_importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


at_fork(before=_finish_imports)
