"""Python's arithmetic on the symbolic numbers of an FX graph, as ops of the dialect."""

import math
import operator
from typing import Any, NamedTuple

import torch


class Spelling(NamedTuple):
    """The op for each type of operand. Without one for a type, the operands move up to the next.

    An op on tensors stands in where TorchScript has none on numbers.
    """

    on_bools: str | None = None
    on_ints: str | None = None
    on_floats: str | None = None


SAME = "the operand itself"

_ELEMENTARY = ("sqrt", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
ELEMENTARY_FUNCTIONS = {name: getattr(torch, f"_sym_{name}") for name in _ELEMENTARY}

NUMBER_OPS: dict[Any, Spelling] = {
    **{
        getattr(operator, name): Spelling(None, f"aten.{name}.int", f"aten.{name}.float")
        for name in ("add", "sub", "mul", "neg", "floordiv", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{f: Spelling(None, None, f"aten.{name}") for name, f in ELEMENTARY_FUNCTIONS.items()},
    operator.truediv: Spelling(None, "aten.div.int", "aten.div.float"),
    operator.mod: Spelling(None, "aten.remainder.int", "aten.remainder.float"),
    operator.pow: Spelling(None, "aten.pow.Tensor_Tensor", "aten.pow.float"),
    operator.abs: Spelling(None, "prim.abs.Scalar", "prim.abs.Scalar"),
    operator.pos: Spelling(None, SAME, SAME),
    operator.and_: Spelling("aten.__and__.bool", "aten.__and__.int"),
    operator.or_: Spelling("aten.__or__.bool", "aten.__or__.int"),
    operator.xor: Spelling("aten.__xor__.bool", "aten.__xor__.int"),
    operator.lshift: Spelling(None, "aten.__lshift__.int"),
    operator.rshift: Spelling(None, "aten.__rshift__.int"),
    operator.not_: Spelling("aten.__not__"),
    torch.sym_not: Spelling("aten.__not__"),
    torch.sym_min: Spelling(None, "prim.min.int", "aten.minimum"),
    torch.sym_max: Spelling(None, "prim.max.int", "aten.maximum"),
    torch.sym_float: Spelling(None, None, SAME),
    torch.sym_int: Spelling(None, SAME, "aten.Int.float"),
    ELEMENTARY_FUNCTIONS["sqrt"]: Spelling(None, None, "aten.sqrt.float"),
    math.trunc: Spelling(None, SAME, "aten.Int.float"),
    math.floor: Spelling(None, SAME, "aten.floor.float"),
    math.ceil: Spelling(None, SAME, "aten.ceil.float"),
    math.pow: Spelling(None, None, "aten.pow.float"),
    round: Spelling(None, SAME, "aten.round.float"),
}
