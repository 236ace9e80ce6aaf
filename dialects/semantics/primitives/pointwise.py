"""The primitives that apply a scalar function, or reinterpret bits."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Undecided
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, KnownElement, has_large_cancellation
from torchsmelt.dialects.semantics.primitive_record import Nature, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import (
    add_step,
    array_dtype,
    dtype_of,
    scalar_array,
    shape_of,
    spell_number,
)
from torchsmelt.dialects.semantics.shapes import broadcast_rule, indicator
from torchsmelt.dialects.semantics.tracing import Variable, checks_for, require

_WITH_NUMBER = ("add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge")
_COMMUTATIVE = ("add", "mul", "maximum", "minimum", "eq", "ne")

_ON_TENSORS: dict[str, tuple[Any, ...]] = {
    **{name: (f"aten.{name}",) for name in scalars.SCALAR_FUNCTIONS},
    **{name: (f"aten.{name}.Tensor",) for name in (*_WITH_NUMBER, "fmod", "copysign")},
    **{name: (f"aten.{name}.Tensor", 1) for name in ("add", "sub")},
    **{name: (f"aten.bitwise_{name}.Tensor",) for name in ("and", "or", "xor")},
    **{f"shift_{side}": (f"aten.bitwise_{side}_shift.Tensor",) for side in ("left", "right")},
    "floordiv": ("aten.div.Tensor_mode", "floor"),
    "truncdiv": ("aten.div.Tensor_mode", "trunc"),
    "pow": ("aten.pow.Tensor_Tensor",),
    "not": ("aten.bitwise_not",),
    "where": ("aten.where.self",),
}
"""For each scalar function, an op and the constants that follow its operands."""

_ON_NUMBER: dict[str, tuple[Any, ...]] = {
    **{name: (f"aten.{name}.Scalar", *_ON_TENSORS[name][1:]) for name in _WITH_NUMBER},
    "pow": ("aten.pow.Tensor_Scalar",),
    "maximum": ("aten.clamp", None),
}

_ALSO_SPELLED = {
    "sub": "aten.rsub.Scalar",
    "div": "aten.reciprocal",
    "maximum": "aten.relu",
    "minimum": "aten.clamp",
}


def _quotient(dividend: Size, divisor: Size) -> Size:
    if not divisor > 0 or has_large_cancellation(dividend):
        raise Undecided
    return dividend // divisor


_ON_SIZES: dict[str, Callable[..., Size]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
    "floordiv": _quotient,
    "truncdiv": lambda x, y: _quotient(x, y) if x >= 0 else -_quotient(-x, y),
    "fmod": lambda x, y: x - y * _ON_SIZES["truncdiv"](x, y),
    "eq": lambda x, y: int(bool(sizes.equal(x, y))),
    "ne": lambda x, y: int(not sizes.equal(x, y)),
    "lt": lambda x, y: indicator(x < y),
    "le": lambda x, y: indicator(x <= y),
    "gt": lambda x, y: indicator(x > y),
    "ge": lambda x, y: indicator(x >= y),
    "where": lambda chosen, x, y: x if chosen else y,
}


def _elementwise_on_sizes(function: str, *operands: Any) -> Any:
    if function not in _ON_SIZES:
        raise Undecided
    return np.frompyfunc(_ON_SIZES[function], len(operands), 1)(*operands)


def _elementwise_value(function: str, *operands: Array | float) -> Array:
    dtype = array_dtype([x for x in operands if isinstance(x, np.ndarray)][-1])
    arrays = [x if isinstance(x, np.ndarray) else scalar_array(x, dtype) for x in operands]
    return scalars.evaluate(function, *arrays)


def _elementwise_ops(function: str, *_: object) -> list[str | None]:
    on_number = _ON_NUMBER.get(function, ())[:1]
    return [_ON_TENSORS[function][0], *on_number, _ALSO_SPELLED.get(function)]


def is_tensor(operand: object) -> TypeGuard[Variable]:
    return isinstance(operand, Variable) and operand.fact is not RUN_TIME_FLOAT


def operand_dtype(operands: Sequence[Any]) -> DType:
    """The dtype in which an elementwise step works, and which the numbers among `operands` take."""
    return dtype_of(next(filter(is_tensor, reversed(operands))))


def _spell_elementwise(function: str, *operands: Any) -> TorchCall:
    if function in _COMMUTATIVE and not is_tensor(operands[0]):
        operands = operands[::-1]
    first, last = operands[0], operands[-1]
    if function == "div" and first == 1.0:
        return TorchCall("aten.reciprocal", last)
    if function == "sub" and not is_tensor(first):
        return TorchCall("aten.rsub.Scalar", last, first, 1)
    if function == "minimum" and not is_tensor(last):
        return TorchCall("aten.clamp", first, None, last)
    if function in _ON_NUMBER and not is_tensor(last):
        name, *constants = _ON_NUMBER[function]
        return TorchCall(name, first, last, *constants)
    name, *constants = _ON_TENSORS[function]
    tensors = (x if is_tensor(x) else spell_number(x, operand_dtype(operands)) for x in operands)
    return TorchCall(name, *tensors, *constants)


@primitive(
    _elementwise_value,
    _spell_elementwise,
    _elementwise_ops,
    nature=Nature.POINTWISE,
    on_sizes=_elementwise_on_sizes,
)
def elementwise(function: str, *operands: Variable | KnownElement) -> Variable:
    """Apply a scalar function. Numbers among the operands have the dtype of the tensors."""
    shape, checks = broadcast_rule([shape_of(x) for x in operands if is_tensor(x)])
    dtype = scalars.SCALAR_FUNCTIONS[function].result_dtype(operand_dtype(operands))
    return add_step(elementwise, (function, *operands), shape, dtype, checks)


@primitive(lambda x, dtype: x.copy(order="C").view(dtype.numpy), "aten.view.dtype")
def bitcast(x: Variable, dtype: DType) -> Variable:
    shape, old, checks = shape_of(x), dtype_of(x), []
    if old.itemsize != dtype.itemsize:
        require(len(shape) > 0, f"a 0-d tensor of {old} cannot be viewed as {dtype}")
        row = shape[-1] * old.itemsize
        message = f"rows of {row} bytes do not divide into elements of {dtype}"
        checks = checks_for(sizes.equal(row % dtype.itemsize, 0), message)
        shape = (*shape[:-1], row // dtype.itemsize)
    return x if old is dtype else add_step(bitcast, (x, dtype), shape, dtype, checks)
