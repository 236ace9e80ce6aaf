"""Building and reading the ops that hold constants, literals and symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, LocationAttr, StringAttr, f64, i1
from xdsl.ir import Attribute, OpResult, SSAValue

from torchsmelt.dialects.core.sizes import Symbol
from torchsmelt.dialects.syntax import int_attribute
from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.ops import TorchOp, build
from torchsmelt.dialects.torch.shape_maps import ShapeMap

if TYPE_CHECKING:
    from numpy.typing import NDArray

_INT64_MIN, _INT64_MAX = -(2**63), 2**63 - 1
_BOOLS = IntegerAttr(0, i1), IntegerAttr(1, i1)


class Device(str):
    """The value of a `torch.constant.device`."""


class NotConstant(Enum):
    NOT_CONSTANT = "not a constant"


NOT_CONSTANT: Final = NotConstant.NOT_CONSTANT
PythonConstant: TypeAlias = bool | int | float | str | None


def constant(value: PythonConstant, location: LocationAttr | None = None) -> TorchOp:
    """The `torch.constant.*` op for a Python value. An int must fit in 64 bits."""
    if value is None:
        return build("constant.none", (), (types.NONE,), location)
    held: Attribute
    if isinstance(value, bool):
        name, kind, held = "bool", types.BOOL, _BOOLS[value]
    elif isinstance(value, int):
        name, kind, held = "int", types.INT, int_attribute(value)
    elif isinstance(value, float):
        name, kind, held = "float", types.FLOAT, FloatAttr(float(value), f64)
    elif isinstance(value, Device):
        name, kind, held = "device", types.DEVICE, StringAttr(str(value))
    else:
        name, kind, held = "str", types.STR, StringAttr(value)
    return build(f"constant.{name}", (), (kind,), location, properties={"value": held})


def constant_value(value: SSAValue) -> PythonConstant | NotConstant:
    """What a `torch.constant.*` op gives, or `NOT_CONSTANT` for any other value."""
    op = value.op if isinstance(value, OpResult) else None
    if not isinstance(op, TorchOp) or not op.short_name.startswith("constant."):
        return NOT_CONSTANT
    held = op.properties.get("value")
    if isinstance(held, StringAttr):
        return Device(held.data) if op.short_name == "constant.device" else held.data
    if isinstance(held, IntegerAttr | FloatAttr):
        number: int | float = held.value.data
        return bool(number) if op.short_name == "constant.bool" else number
    return None


def literal(
    contents: NDArray[Any] | TensorLiteral, location: LocationAttr | None = None
) -> TorchOp:
    """A `torch.vtensor.literal`."""
    held = contents if isinstance(contents, TensorLiteral) else TensorLiteral.of(contents)
    return build("vtensor.literal", (), (held.type,), location, properties={"value": held})


def literal_of(value: SSAValue) -> TensorLiteral | None:
    """The attribute of the `torch.vtensor.literal` that gives `value`, if one does."""
    if isinstance(value, OpResult) and value.op.name == "torch.vtensor.literal":
        held = value.op.properties["value"]
        return held if isinstance(held, TensorLiteral) else None
    return None


def symbolic_int(symbol: Symbol, location: LocationAttr | None = None) -> TorchOp:
    properties = {
        "symbol_name": StringAttr(symbol.name),
        "min_val": int_attribute(int(max(symbol.low, _INT64_MIN))),
        "max_val": int_attribute(int(min(symbol.high, _INT64_MAX))),
    }
    return build("symbolic_int", (), (types.INT,), location, properties=properties)


def declared_symbol(op: Any) -> Symbol:
    """The name and bounds in a `torch.symbolic_int`. The ends of int64 stand for no bound."""
    low, high = (op.properties[name].value.data for name in ("min_val", "max_val"))
    return Symbol(
        op.properties["symbol_name"].data,
        low if low > _INT64_MIN + 1 else float("-inf"),
        high if high < _INT64_MAX - 1 else float("inf"),
    )


def bind_symbolic_shape(
    tensor: SSAValue,
    symbols: Sequence[SSAValue],
    shape: ShapeMap,
    location: LocationAttr | None = None,
) -> TorchOp:
    properties = {"shape_expressions": shape}
    return build("bind_symbolic_shape", (tensor, *symbols), (), location, properties=properties)
