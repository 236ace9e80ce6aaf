"""What lets a traced tensor be used as one of PyTorch's: subscripts, methods and `torch.*` calls.

All of it goes through the definitions of aten ops. Those are written with `Tensor`, so it is added
to that class here.
"""

import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import wraps
from typing import Any

import numpy as np

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics.aten_calls import aten, call_aten, from_pytorch
from torchsmelt.dialects.semantics.functions import literal
from torchsmelt.dialects.semantics.scalar import Scalar
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import active_tracer, require
from torchsmelt.dialects.torch.schemas import overloads, schema_names

_CASTS = {
    "bool": DType.bool,
    "int": DType.int32,
    "long": DType.int64,
    "half": DType.float16,
    "bfloat16": DType.bfloat16,
    "float": DType.float32,
    "double": DType.float64,
}
_PROPERTIES = {"T": "numpy_T", "mT": "mT", "mH": "mH", "H": "matrix_H", "data": "detach"}
_SPELLED_OTHERWISE = (
    *("sum", "prod", "mean", "amax", "amin", "any", "all", "argsort", "clamp", "round"),
    *("size", "reshape", "permute", "expand", "squeeze", "flatten", "transpose", "flip", "scatter"),
    *("movedim", "narrow", "unflatten"),
)
"""The methods that `Tensor` has with other parameters than PyTorch's."""


def _attribute(x: Tensor, name: str) -> Any:
    if name in _CASTS:
        return lambda: x.to(_CASTS[name])
    if name in _PROPERTIES:
        return call_aten(f"aten.{_PROPERTIES[name]}", [x], {})
    if name == "device":
        return "cpu"
    if not name.startswith("_") and overloads(f"aten.{name}"):
        return lambda *given, **keywords: call_aten(f"aten.{name}", given, keywords, x)
    known = (each.removeprefix("aten.").partition(".")[0] for each in schema_names())
    close = [] if name.startswith("_") else get_close_matches(name, {*dir(x), *known}, 1)
    hint = "".join(f"; did you mean {each}?" for each in close)
    raise AttributeError(f"a traced tensor has no attribute {name!r}{hint}")


def _either_spelling(name: str) -> Callable[..., Any]:
    own = getattr(Tensor, name)

    @wraps(own)
    def method(x: Tensor, *given: Any, **keywords: Any) -> Any:
        try:
            return own(x, *given, **keywords)
        except TypeError:
            pass
        return call_aten(f"aten.{name}", given, keywords, x)

    return method


_to_dtype = Tensor.to


def _converted(self: Tensor, dtype: Any) -> Tensor:
    if dtype is None or type(dtype) is DType:
        return _to_dtype(self, dtype)
    wanted = from_pytorch(dtype)
    if not isinstance(wanted, DType | Tensor):
        raise TypeError(f"a traced tensor's `to` takes a dtype or a tensor, got {dtype!r}")
    return _to_dtype(self, wanted if isinstance(wanted, DType) else wanted.dtype)


def _product(x: Tensor, y: Tensor, own: Callable[..., Tensor] = Tensor.__matmul__) -> Any:
    return own(x, y) if x.ndim == y.ndim >= 2 else aten.matmul(x, y)


def _subscript(x: Tensor, key: Any) -> Any:
    """`x[key]` by PyTorch's rules: integers and slices apply first, and then the tensors."""
    items = [_as_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_dims_indexed, items))
    require(spare >= 0, f"too many indices for a tensor of rank {x.ndim}")
    if sum(item is ... for item in items) > 1:
        raise IndexError("a subscript can have only one ellipsis")
    dim = 0
    tensors: list[Tensor | None] = []
    for item in items:
        if isinstance(item, int | Expr | Scalar):
            x = aten.select(x, dim, item)
        elif isinstance(item, Tensor) and item.ndim == 0 and item.dtype is not DType.bool:
            x = aten.index(x, [None] * dim + [item])
        elif isinstance(item, Tensor):
            tensors.append(item)
            dim += _dims_indexed(item)
        else:
            if item is None:
                x = x.unsqueeze(dim)
            elif isinstance(item, slice):
                x = _sliced(x, dim, item)
            passed = spare if item is ... else 1
            tensors += [None] * passed
            dim += passed
    while tensors and tensors[-1] is None:
        tensors.pop()
    return aten.index(x, tensors) if tensors else x


def _sliced(x: Tensor, dim: int, part: slice) -> Any:
    start = 0 if part.start is None else part.start
    is_one = type(start) is int and part == slice(part.start, start + 1 or None)
    if is_one and isinstance(x.shape[dim], Expr) and active_tracer().assumptions.strict_broadcast:
        # Only a constant 1 broadcasts in such a program, and a clamped size would not be one.
        return x.select(dim, start).unsqueeze(dim)
    return aten.slice(x, dim, part.start, part.stop, 1 if part.step is None else part.step)


def _as_index(item: Any) -> Any:
    item = int(item) if isinstance(item, np.integer) else from_pytorch(item)
    if isinstance(item, bool | list | tuple | range | np.ndarray):
        array = np.asarray(item)
        if array.dtype.kind in "biu" or not array.size:
            return literal(array, DType.bool if array.dtype == bool else DType.int64)
    elif item is None or item is ... or isinstance(item, int | Expr | Scalar | slice | Tensor):
        return item
    raise TypeError(f"a traced tensor cannot be indexed with {item!r}")


def _dims_indexed(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype in (DType.bool, DType.uint8):
        return item.ndim
    return 0 if item is None or item is ... else 1


def _assign(x: Tensor, key: Any, value: Any) -> None:
    raise TypeError("a traced tensor cannot be changed; use where, index_put or slice_scatter")


def _length(x: Tensor) -> int:
    if not x.ndim:
        raise TypeError("a 0-d tensor has no length")
    return operator.index(x.shape[0])


def _rows(x: Tensor) -> Iterator[Tensor]:
    return (x.select(0, row) for row in range(_length(x)))


def _refuse_numpy(x: Tensor, *_: Any, **__: Any) -> None:
    raise TypeError("a traced tensor has no values for numpy; a plug-in's kernel gets arrays")


def _torch_function(
    function: Any, types: Any, given: Sequence[Any] = (), keywords: Mapping[str, Any] | None = None
) -> Any:
    """PyTorch calls this in place of any function of its own that is given a traced tensor."""
    keywords = keywords or {}
    if inspect.isfunction(function):
        return sys.modules["torch"].overrides.redispatch_function(function, types, given, keywords)
    name = str(function) if hasattr(function, "_op") else f"aten.{function.__name__}"
    if not overloads(".".join(name.split(".")[:2])):
        raise TypeError(f"{name} is not an aten op, so a definition cannot call it")
    return call_aten(name.removesuffix(".default"), given, keywords)


_ADDED = {
    "__getattr__": _attribute,
    "__getitem__": _subscript,
    "__setitem__": _assign,
    "__len__": _length,
    "__iter__": _rows,
    "__abs__": Tensor.abs,
    "__pos__": lambda x: x,
    "__rand__": Tensor.__and__,
    "__ror__": Tensor.__or__,
    "__rxor__": Tensor.__xor__,
    "__rmod__": lambda x, number: aten.remainder(number, x),
    "__matmul__": _product,
    "__array__": _refuse_numpy,
    "__array_ufunc__": None,
    "__torch_function__": classmethod(lambda _, *call: _torch_function(*call)),
    "to": _converted,
    "type": _converted,
    **{name: _either_spelling(name) for name in _SPELLED_OTHERWISE},
}
for _name, _member in _ADDED.items():
    setattr(Tensor, _name, _member)
