"""Memory from torch for results whose sizes depend on data, so that they need no copy."""

import ctypes
from collections.abc import Generator
from typing import Any

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.runtime.tensors import tensor_maker

_ALLOCATOR = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class ResultTensors:
    """A function for machine code to call: from a count of bytes to their address, or to zero."""

    def __init__(self) -> None:
        self.storages: dict[int, Any] = {}
        """What it has given out during a call, by address."""
        self.errors: list[BaseException] = []
        server = _serve(self.storages, self.errors)
        next(server)
        self._function = _ALLOCATOR(server.send)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def take(self, address: int, shape: list[int], dtype: DType) -> Any:
        """The tensor that lies at this address, if one does."""
        if (storage := self.storages.get(address)) is None:
            return None
        hollow = tensor_maker((0,), dtype)()
        return hollow.set_(storage, 0, shape[:-1] if dtype.is_complex else shape)


def _serve(storages: dict[int, Any], errors: list[BaseException]) -> Generator[int, int, None]:
    """A generator resumes inside its `try`. A function could get a Ctrl-C before its own."""
    address = 0
    while True:
        try:
            while True:
                nbytes = yield address
                storage = tensor_maker((nbytes,), DType.uint8)().untyped_storage()
                storages[address := storage.data_ptr()] = storage
                del storage
        except GeneratorExit:
            return
        except BaseException as error:
            errors.append(error)
            address = 0
