"""The back ends, and the choice between them."""

from __future__ import annotations

import os
import platform
import sys
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.dialects.func import FuncOp

    from torchsmelt.backend.description import Generated

BACKENDS = ("vector", "numba")

_VECTOR_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")


class Backend(NamedTuple):
    name: str

    target: str
    """The name in `TARGETS` that kernels are scheduled for."""

    fingerprint: str
    """All that its code depends on besides the planned function."""

    def generate(self, module: ModuleOp, function: FuncOp) -> Generated:
        # A program that is in the cache does not wait for the code generator to be imported.
        translation = import_module(f"torchsmelt.backend.{self.name}.translation")
        generated: Generated = translation.generate(module, function)
        return generated


def check_backend(name: object) -> None:
    if name is not None and name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {name!r}")


def select_backend(name: str | None) -> Backend:
    """By default the vector back end, if it can run here."""
    check_backend(name)
    obstacle = _obstacle_to_vectors()
    if name == "numba" or (obstacle and name is None):
        from torchsmelt.backend.numba.running.loading import fingerprint

        return Backend("numba", "scalar", fingerprint())
    if obstacle:
        note = "the numba back end can, and is the default here"
        message = f"the vector back end cannot run on {obstacle}"
        raise CompileError(Diagnostic(message, notes=[note]))
    from torchsmelt.backend.vector import machine

    return Backend("vector", machine.host_target(), machine.fingerprint())


def _obstacle_to_vectors() -> str | None:
    """Its threads, heap and clock are those of POSIX, and it is written for two processors."""
    if os.name != "posix" or sys.platform in ("win32", "cygwin"):
        return f"this system ({sys.platform})"
    if platform.machine().lower() not in _VECTOR_PROCESSORS:
        return f"this processor ({platform.machine()})"
    return None
