"""`--load-plugin`: running a user's Python file for the `Plugin` objects that it makes."""

import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, file_location
from torchsmelt.passes.manager.plugin import Plugin


def load_plugins(paths: Iterable[Path]) -> Plugin:
    """Run each file, and join the plug-ins among its global variables."""
    return Plugin.merged(*(plugin for path in paths for plugin in _load(path)))


def plugin_flags(paths: Iterable[Path]) -> list[str]:
    """The flags that load these files from any folder."""
    return [f"--load-plugin={path.resolve()}" for path in paths]


def _load(path: Path) -> list[Plugin]:
    source = path.read_bytes()
    module = ModuleType(f"smelt-plugin:{path.resolve()}")
    module.__file__ = str(path)
    # Dataclasses and type hints look a class's module up by name.
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.lineno, (f.colno or 0) + 1) for f in frames if f.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            places.append((error.lineno, error.offset or 1))
        line, column = places[-1] if places else (1, 1)
        message = f"cannot load the plug-in: {type(error).__name__}: {error}"
        location = file_location(str(path), line or 1, column)
        raise CompileError(Diagnostic(message, location)) from error
    plugins = dict.fromkeys(value for value in vars(module).values() if isinstance(value, Plugin))
    if not plugins:
        advice = "make one with `plugin = torchsmelt.Plugin()`, and add to it"
        raise CompileError(Diagnostic(f"{path} defines no plug-in", notes=[advice]))
    return list(plugins)
