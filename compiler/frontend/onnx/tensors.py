"""ONNX's tensors as numpy arrays, from the file itself or mapped from external data beside it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES, MAX_RANK
from torchsmelt.dialects.text.file_kinds import Contents, FileKind, kind_of
from torchsmelt.dialects.text.source import map_file
from torchsmelt.frontend.onnx.protos import Malformed, text

_INLINE_ELEMENTS = 256
"""Tensors up to this size may be shapes or axes, whose values ONNX's type inference reads."""


def dtype_of(code: int, owner: str) -> DType:
    if not code or code not in TensorProto.DataType.values():
        raise Malformed(f"{owner} has the unknown element type {code}")
    name = helper.tensor_dtype_to_np_dtype(code).name
    if name not in DType.__members__:
        kind = TensorProto.DataType.Name(code).lower()
        raise Malformed(f"{owner} has the element type {kind}, which cannot be compiled")
    return DType[name]


class TensorStore:
    """Takes the large tensors out of a model, which is then quick to copy and to analyse."""

    def __init__(self, model: Path | None) -> None:
        """`model` is the file's path, or None if it came from a pipe."""
        self._model = model
        self._files: dict[Path, Contents] = {}
        self._arrays: list[Array] = []

    def take(self, tensor: TensorProto) -> None:
        """Check a tensor, and leave in it either its data or a reference to this store."""
        tensor.CopyFrom(self._stand_in(self._decoded(tensor), tensor.name))

    def take_sparse(self, sparse: SparseTensorProto) -> TensorProto:
        """As `take`, for the dense tensor of the same value."""
        owner = f"the sparse tensor {text(sparse.values.name)}"
        values, indices = self._decoded(sparse.values), self._decoded(sparse.indices)
        dense = np.zeros(_shape(sparse.dims, values.itemsize, owner), values.dtype)
        try:
            if indices.ndim == 1:
                indices = np.stack(np.unravel_index(indices, dense.shape), axis=1)
            if values.shape != indices.shape[:1]:
                raise ValueError("their counts differ")
            dense.flat[np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        except (ValueError, TypeError) as error:
            raise Malformed(f"the indices of {owner} do not fit its values: {error}") from None
        return self._stand_in(dense, sparse.values.name)

    def array(self, tensor: TensorProto) -> Array:
        """The value of a tensor that has been taken."""
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._arrays[int(tensor.external_data[0].value)]
        return numpy_helper.to_array(tensor)

    def _stand_in(self, array: Array, name: str) -> TensorProto:
        if array.size <= _INLINE_ELEMENTS:
            return numpy_helper.from_array(array, text(name))
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=text(name), dims=array.shape, data_type=code)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=str(len(self._arrays)))
        self._arrays.append(array)
        return tensor

    def _decoded(self, tensor: TensorProto) -> Array:
        owner = f"the tensor {text(tensor.name)}".strip()
        dtype = dtype_of(tensor.data_type, owner)
        shape = _shape(tensor.dims, dtype.itemsize, owner)
        try:
            if tensor.data_location != TensorProto.EXTERNAL:
                return numpy_helper.to_array(tensor)
            data = self._external(tensor, (math.prod(shape) * dtype.bits + 7) // 8, owner)
            if dtype.bits >= 8:
                return np.frombuffer(data, dtype.numpy).reshape(shape)
            packed = TensorProto(dims=shape, data_type=tensor.data_type, raw_data=bytes(data))
            return numpy_helper.to_array(packed)
        except (ValueError, TypeError) as error:
            raise Malformed(f"the data of {owner}, {list(shape)}, is malformed: {error}") from None

    def _external(self, tensor: TensorProto, nbytes: int, owner: str) -> memoryview:
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location, start = entries.get("location", ""), int(entries.get("offset") or 0)
        if (length := int(entries.get("length") or 0)) not in (0, nbytes):
            raise ValueError(f"it is said to have {length} bytes, and not {nbytes}")
        contents = self._mapped(location, f"the data of {owner} is in {location!r}, which")
        if not 0 <= start <= len(contents) - nbytes:
            if kind_of(contents) is FileKind.LFS:
                raise Malformed(f"{location} is {FileKind.LFS.description}")
            span = f"{owner} needs bytes {start} to {start + nbytes}"
            raise Malformed(f"{location} is cut short: it has {len(contents)} bytes, and {span}")
        return memoryview(contents)[start : start + nbytes]

    def _mapped(self, location: str, subject: str) -> Contents:
        """A model must not be able to read other files into its results."""
        if self._model is None:
            raise Malformed(f"{subject} cannot be found for a model that is read from a pipe")
        folder = self._model.parent.resolve()
        # In the caches of model hubs, the model and its data are links into one other folder.
        homes = folder, self._model.resolve().parent
        relative = Path(location.replace("\\", "/"))
        try:
            path = (folder / relative).resolve()
            is_outside = relative.is_absolute() or ".." in relative.parts
            if is_outside or not (path.is_relative_to(folder) or path.parent in homes):
                raise Malformed(f"{subject} lies outside the model's folder")
            if path not in self._files:
                if not path.is_file():
                    raise Malformed(f"{subject} is not a file in {folder}")
                self._files[path] = map_file(path)
        except (OSError, RuntimeError) as error:  # The second is for a circle of links.
            raise Malformed(f"{subject} cannot be read: {error}") from None
        return self._files[path]


def _shape(dims: Sequence[int], itemsize: int, owner: str) -> tuple[int, ...]:
    if len(dims) > MAX_RANK:
        raise Malformed(f"{owner} has {len(dims)} dimensions, and the limit is {MAX_RANK}")
    nbytes = math.prod(size or 1 for size in dims) * itemsize
    if min(dims, default=0) < 0 or nbytes > MAX_BUFFER_BYTES:
        raise Malformed(f"{owner} cannot have the shape {list(dims)}")
    return tuple(dims)
