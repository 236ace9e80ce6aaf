"""A compiled function as plain data: all that the cache stores and that a call needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.runtime.signature import Signature


class Failure(NamedTuple):
    """One way in which a call can fail."""

    message: str
    is_index: bool
    symbols: tuple[str, ...]

    is_raised: bool = False
    """Whether it is an exception in the body of a `loop.call`, whose own message must be added."""


class Launch(NamedTuple):
    kernel: str
    sources: str
    flops: Size
    nbytes: Size


class CompiledBody(Protocol):
    """A back end's own part of a compiled function. The cache pickles it."""

    def load(self, executable: Executable) -> Any:
        """Load the code, and give its `Runner`."""


@dataclass(frozen=True)
class Code:
    signature: Signature
    launches: tuple[Launch, ...]
    pre_alloc: bool
    body: CompiledBody


class Linkage(NamedTuple):
    """What it takes to find and compile the bodies of `loop.call`s, when code is loaded."""

    kernels: Mapping[str, Callable[..., Any]]
    cache_folder: Path | None
    compiler: Callable[[], str]
    """Gives the digest of our own source."""


class Executable(NamedTuple):
    code: Code

    data: Sequence[Array]
    """The bytes of the state's first values, and then of the constants, each on a cache line."""

    linkage: Linkage

    @property
    def constants(self) -> Sequence[Array]:
        return self.data[len(self.code.signature.state) :]

    @property
    def initial_state(self) -> list[Array]:
        arrays = []
        for data, parameter in zip(self.data, self.code.signature.state, strict=False):
            flat, shape = data.view(parameter.dtype.numpy), list(map(int, parameter.shape))
            is_splat = flat.size == 1
            arrays.append(np.broadcast_to(flat[0], shape) if is_splat else flat.reshape(shape))
        return arrays
