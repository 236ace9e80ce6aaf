"""Lists, tuples, strings and optionals, and what a program may ask about a tensor's type."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Undecided
from torchsmelt.dialects.operators.joining import unbind
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, Truth, composite, require
from torchsmelt.dialects.semantics.facts import UNKNOWN
from torchsmelt.dialects.semantics.promotion import category, promote_types
from torchsmelt.dialects.semantics.tracing import fail_at_run_time


def _known(value: Any) -> Any:
    if value is UNKNOWN:
        raise Undecided("an operand is not known at compile time")
    return value


def _on_known(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function on containers, whose elements may stay unknown."""
    return lambda *operands: function(*map(_known, operands))


@composite("prim.ListUnpack", "prim.TupleUnpack")
def unpack(elements: object) -> tuple[Any, ...]:
    return tuple(_known(elements))


@composite("aten.__getitem__.t", "aten.select.t", "prim.TupleIndex")
def element_at(elements: Any, index: int) -> Any:
    if -len(_known(elements)) <= index < len(elements):
        return elements[index]
    # TorchScript guards such reads with branches that are folded only later.
    fail_at_run_time(f"index {index} is out of range for a list of {len(elements)} elements")
    return UNKNOWN


@composite("aten.slice.t")
def slice_list(elements: Any, start: int | None, end: int | None, step: int) -> Any:
    return _known(elements)[start:end:step]


@composite("aten.mul.left_t")
def repeat_list(elements: Any, count: int) -> Any:
    semantics.list_length(len(_known(elements)) * count)
    return elements * count


@composite("aten.eq.int_list", "aten.eq.float_list", "aten.eq.bool_list")
def lists_equal(left: list[Number], right: list[Number]) -> Truth:
    same = map(semantics.as_truth, map(operator.eq, left, right))
    return len(left) == len(right) and sizes.all_of(*same)


@composite("aten.ne.int_list", "aten.ne.float_list", "aten.ne.bool_list")
def lists_differ(left: list[Number], right: list[Number]) -> Truth:
    return sizes.negation(lists_equal(left, right))


@composite("aten.__contains__.int_list", "aten.__contains__.float_list")
@composite("aten.__contains__.str_list")
def contains(elements: list[Number | str], wanted: Number | str) -> Truth:
    return sizes.any_of(*(semantics.as_truth(element == wanted) for element in elements))


@composite("aten.__is__")
def is_same(left: object, right: object) -> bool:
    if _known(left) is not None and _known(right) is not None:
        raise Undecided("only a comparison with None can be compiled")
    return _known(left) is _known(right)


@composite("aten.eq.str", "aten.eq.device")
def strings_equal(left: str, right: str) -> bool:
    return left == right


@composite("aten.add.str")
def join_strings(left: Any, right: Any) -> Any:
    if UNKNOWN in (left, right):
        return UNKNOWN
    semantics.list_length(len(left) + len(right))
    return left + right


@composite("aten.add.t")
def join_lists(left: Any, right: Any) -> Any:
    semantics.list_length(len(_known(left)) + len(_known(right)))
    return left + right


@composite("aten.size.int", "aten.sym_size.int")
def size_at(x: Tensor, dim: int) -> Size:
    require(x.ndim > 0, "a 0-d tensor has no dims")
    return x.shape[semantics.normalize_dim(dim, x.ndim)]


@composite("prim.tolist")
def to_list(x: Tensor, *_: object) -> Any:
    return [to_list(row) for row in unbind(x)] if x.ndim else x.item()


@composite("aten.promote_types")
def promote(left: DType, right: DType) -> DType:
    return promote_types(left, right)


@composite("aten.can_cast")
def can_cast(source: DType, target: DType) -> bool:
    return category(source) <= category(target)


_QUERIES: dict[str, Callable[[Tensor], Any]] = {
    "aten.size": lambda x: list(x.shape),
    "aten.sym_size": lambda x: list(x.shape),
    "aten.dim": lambda x: x.ndim,
    "aten.numel": lambda x: x.numel(),
    "aten.sym_numel": lambda x: x.numel(),
    "aten.len.Tensor": lambda x: size_at(x, 0),
    "aten.is_floating_point": lambda x: x.dtype.is_floating_point,
    "aten.is_complex": lambda x: x.dtype.is_complex,
    "prim.dtype": lambda x: x.dtype,
    "prim.device": lambda x: "cpu",
}
_RESULT_TYPE_OVERLOADS = ("Tensor", "Scalar", "Scalar_Tensor", "Scalar_Scalar")

COMPOSITES: dict[str, Callable[..., Any]] = {
    **{name: _on_known(query) for name, query in _QUERIES.items()},
    **{
        f"aten.result_type.{overload}": semantics.result_type for overload in _RESULT_TYPE_OVERLOADS
    },
    "prim.ListConstruct": lambda *elements: list(elements),
    "prim.TupleConstruct": lambda *elements: list(elements),
    "derefine": lambda value: value,
    "prim.unchecked_cast": lambda value: UNKNOWN if value is None else value,
    "tensor_static_info_cast": lambda x: x,
    "copy.to_tensor": lambda x: x,
    "copy.to_vtensor": lambda x: x,
    "aten.len.t": _on_known(len),
    "aten.len.str": _on_known(len),
    "aten.list.t": _on_known(list),
    "aten.__isnot__": lambda left, right: not is_same(left, right),
    "aten.ne.str": _on_known(operator.ne),
    "aten.ne.device": _on_known(operator.ne),
    "aten.format": lambda *_: UNKNOWN,
    "aten.str": lambda _: UNKNOWN,
    "aten.warn": lambda *_: None,
}
