"""The built-in bodies that need a library, which the `scientific` extra installs."""

from collections.abc import Mapping
from importlib import import_module
from typing import NamedTuple

from torchsmelt.dialects.kernel.algorithms import Algorithm
from torchsmelt.dialects.kernel.fourier import FOURIER_BODIES
from torchsmelt.dialects.kernel.lapack import lapack


class MissingExtra(Exception):
    pass


class LibraryBody(NamedTuple):
    body: Algorithm
    module: str
    """What must be imported before the body's machine code is loaded."""


LIBRARY_BODIES: Mapping[str, LibraryBody] = {
    **{name: LibraryBody(body, "rocket_fft") for name, body in FOURIER_BODIES.items()},
    "lapack": LibraryBody(lapack, "scipy"),
}


def loaded_body(name: str) -> Algorithm:
    body, module = LIBRARY_BODIES[name]
    try:
        import_module(module)
    except ImportError as error:
        advice = "install the extra with `pip install 'torchsmelt[scientific]'`"
        raise MissingExtra(f"this op needs {module}: {advice}") from error
    return body
