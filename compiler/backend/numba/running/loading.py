"""Compiling a generated module with numba, and loading what was compiled in another process.

numba's own cache needs a source file, and has no eviction. So this module calls the two private
methods that its cache is built on.
"""

from __future__ import annotations

import hashlib
import io
import linecache
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from types import ModuleType
from typing import Any

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.environment import Environment, lookup_environment

from torchsmelt.runtime.library import compiler_lock, host_processor, is_jit_disabled

Kind = tuple[str, bool, bool]
"""A parameter's dtype in numpy, whether it is an array, and whether that is written."""


def fingerprint() -> str:
    """All that the compiled code depends on besides its text."""
    switches = is_jit_disabled(), bool(vars(numba.config)["BOUNDSCHECK"])
    return f"{_processor()} numba {numba.__version__} {switches}"


_processor = cache(host_processor)


@dataclass(frozen=True)
class PythonModule:
    text: str
    signatures: Mapping[str, Sequence[Kind]]
    """Of the @njit functions, each after those that it calls."""

    object_code: Mapping[str, bytes] = field(default_factory=dict)

    def compiled(self) -> PythonModule:
        """The same, with numba's work on each function kept for another process."""
        with compiler_lock:
            module = self.imported()
            return replace(self, object_code=module.object_code)

    def imported(self) -> ModuleType:
        """numba never unloads code, so each distinct module is made only once, and kept."""
        identity = ascii((self.text, self.signatures, fingerprint()))
        name = f"torchsmelt_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
        with compiler_lock:
            if name not in sys.modules:
                sys.modules[name] = module = ModuleType(name)
                try:
                    self._fill(module)
                except BaseException:
                    del sys.modules[name]
                    raise
            return sys.modules[name]

    def serial(self, name: str) -> Any:
        """A parallel kernel, compiled again to run on the caller's thread alone."""
        module, types = self.imported(), tuple(map(_numba_type, self.signatures[name]))
        return numba.njit([types], **module.OPTIONS)(getattr(module, name).py_func)

    def _fill(self, module: Any) -> None:
        filename = f"<{module.__name__}>.py"
        linecache.cache[filename] = len(self.text), None, self.text.splitlines(True), filename
        exec(compile(self.text, filename, "exec"), vars(module))
        module.object_code = dict(self.object_code)
        for name, kinds in self.signatures.items():
            if not numba.extending.is_jitted(function := getattr(module, name)):
                continue
            if name in self.object_code:
                restore(function, self.object_code[name])
            else:
                function.targetoptions["no_cfunc_wrapper"] = True
                function.compile(types := tuple(map(_numba_type, kinds)))
                module.object_code[name] = stored(function.overloads[types])
            function.disable_compile()


def _numba_type(kind: Kind) -> Any:
    dtype, is_array, is_written = kind
    element = getattr(numba.types, dtype)
    return numba.types.Array(element, 1, "C", readonly=not is_written) if is_array else element


def stored(compiled: Any) -> bytes:
    """One of a function's `overloads`, with all that it calls."""
    _CodePickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(compiled._reduce())
    return file.getvalue()


class _CodePickler(serialize.NumbaPickler):
    """numba would import each function's module again, but a plug-in's file may be anywhere."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Environment):
            return _environment, (value.env_name, value.consts)
        return super().reducer_override(value)


def _environment(name: str, constants: list[Any]) -> Any:
    if (environment := lookup_environment(name)) is None:
        environment = Environment({"__name__": __name__})
        environment.consts[:], environment.env_name = constants, name
    return environment


def restore(function: Any, code: bytes) -> None:
    """Give an @njit function what `stored` kept, in place of compiling it."""
    context = function.targetctx
    context.refresh()
    result = CompileResult._rebuild(context, *pickle.loads(code))
    context.insert_user_function(result.entry_point, result.fndesc, [result.library])
    function.add_overload(result)
