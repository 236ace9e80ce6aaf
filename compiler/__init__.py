"""A compiler from PyTorch programs to fast CPU code.

Each name is imported on first use, so that a tool pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchsmelt.dialects.core.caching import collector_paused

if TYPE_CHECKING:
    from torchsmelt.api import compile, load
    from torchsmelt.dialects.diagnostics import CompileError
    from torchsmelt.dialects.text import parse, parse_file, to_text
    from torchsmelt.importing import import_model
    from torchsmelt.passes.manager.errors import FixpointError, InternalError, PipelineError
    from torchsmelt.passes.manager.execution import Hooks, Pipeline
    from torchsmelt.passes.manager.fixpoint import Fixpoint
    from torchsmelt.passes.manager.module_hash import module_hash
    from torchsmelt.passes.manager.pass_manager import PassManager
    from torchsmelt.passes.manager.plugin import Plugin
    from torchsmelt.program import Program
    from torchsmelt.programs import Programs
    from torchsmelt.runtime.errors import ArgumentError, RunError

__all__ = [
    "ArgumentError",
    "CompileError",
    "Fixpoint",
    "FixpointError",
    "Hooks",
    "InternalError",
    "PassManager",
    "Pipeline",
    "PipelineError",
    "Plugin",
    "Program",
    "Programs",
    "RunError",
    "compile",
    "import_model",
    "load",
    "module_hash",
    "parse",
    "parse_file",
    "to_text",
]

_HOMES = {
    "api": ("compile", "load"),
    "dialects.diagnostics": ("CompileError",),
    "dialects.text": ("parse", "parse_file", "to_text"),
    "importing": ("import_model",),
    "passes.manager.errors": ("FixpointError", "InternalError", "PipelineError"),
    "passes.manager.execution": ("Hooks", "Pipeline"),
    "passes.manager.fixpoint": ("Fixpoint",),
    "passes.manager.pass_manager": ("PassManager",),
    "passes.manager.module_hash": ("module_hash",),
    "passes.manager.plugin": ("Plugin",),
    "program": ("Program",),
    "programs": ("Programs",),
    "runtime.errors": ("ArgumentError", "RunError"),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            with collector_paused():
                return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
