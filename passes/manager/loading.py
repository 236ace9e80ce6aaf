"""Importing the code of a plug-in, which is named as a file, an entry point or a module."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, file_location, users_frame
from torchsmelt.dialects.text.extensions import PLUGIN_GROUP, entry_points_in


def is_path(name: str) -> bool:
    """Whether it stands for a file or a package's folder, and not for something installed."""
    is_dotted = all(part.isidentifier() for part in name.replace("-", "_").split("."))
    path = Path(name)
    return not is_dotted or path.suffix == ".py" or path.is_file() or _is_package(path)


def objects_in(name: str) -> Iterable[object]:
    """The global variables of the file or module, or what the entry point stands for."""
    if is_path(name) and not _is_package(Path(name)):
        Path(name).open("rb").close()
    try:
        if is_path(name):
            return vars(_run(Path(name))).values()
        installed = [each.load() for each in entry_points_in(PLUGIN_GROUP) if each.name == name]
        return installed or vars(import_module(name)).values()
    except Exception as error:
        raise CompileError(_complaint(name, error)) from error


def _run(path: Path) -> ModuleType:
    """Run a file with its folder on `sys.path`, as Python does. A package's is imported."""
    absolute = path.resolve()
    root = next(folder for folder in absolute.parents if not _is_package(folder))
    for folder in {str(root), str(absolute.parent)} - {*sys.path}:
        sys.path.append(folder)
    if absolute.name == "__init__.py" or path.is_dir():
        package = absolute if path.is_dir() else absolute.parent
        return import_module(".".join(package.relative_to(root).parts))
    # A neighbour may import this file by its name, to add to its plug-in.
    name = ".".join(absolute.relative_to(root).with_suffix("").parts)
    module = ModuleType(name if _would_import(name, absolute) else f"smelt-plugin:{absolute}")
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    if module.__name__ in sys.modules and module.__name__ == name:
        return sys.modules[name]
    # Dataclasses and type hints look a class's module up by name.
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    return module


def _would_import(name: str, path: Path) -> bool:
    """Whether `import name` means this file, and not, say, a library of the same name."""
    try:
        origin = (
            vars(sys.modules[name]).get("__file__")
            if name in sys.modules
            else getattr(find_spec(name), "origin", None)
        )
    except ModuleNotFoundError:
        return False
    return origin is not None and Path(origin).resolve() == path


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _complaint(name: str, error: Exception) -> Diagnostic:
    if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
        return Diagnostic(f"no file, installed plug-in or module is named {name}")
    message = f"cannot load the plug-in: {type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:
        place = error.filename, error.lineno or 1, error.offset or 1
    elif frame := users_frame(error):
        place = frame.filename, frame.lineno or 1, (frame.colno or 0) + 1
    else:
        place = name, 1, 1
    return Diagnostic(message, file_location(*place))
