"""The scalar functions in LLVM, on scalars and vectors alike."""

import math
import operator
from collections.abc import Callable
from functools import partial

from torchsmelt.backend.vector.arithmetic import integers
from torchsmelt.backend.vector.arithmetic.elementary import INLINE, apply_elementary
from torchsmelt.backend.vector.builder import Value
from torchsmelt.dialects.core.dtypes import DType

_Emitters = dict[str, Callable[..., Value]]
_ORDERINGS = ("lt", "le", "gt", "ge")


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.intrinsic(name, *others)


def _comparison(predicate: str) -> Callable[..., Value]:
    return lambda x, y: x.compare(predicate, y)


def _extreme(beats: str, x: Value, y: Value) -> Value:
    """NaN wins. The first choice is one instruction, and loses only a NaN in `x`."""
    if y.number is not None:
        x, y = y, x
    chosen = x.compare(beats, y).select(x, y)
    if x.number is not None and not math.isnan(x.number):
        return chosen
    return x.compare("uno", 0).select(x, chosen)


_ANY: _Emitters = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "muladd": Value.muladd,
    "where": Value.select,
}

_FLOAT: _Emitters = {
    **_ANY,
    **{name: _intrinsic(name) for name in ("floor", "ceil", "trunc", "sqrt", "copysign")},
    **{name: _comparison("o" + name) for name in (*_ORDERINGS, "eq")},
    **{name: partial(apply_elementary, name) for name in INLINE},
    "ne": _comparison("une"),
    "div": operator.truediv,
    "abs": _intrinsic("fabs"),
    "round": _intrinsic("rint"),
    "maximum": partial(_extreme, "ogt"),
    "minimum": partial(_extreme, "olt"),
}


def _integer_table(signed: bool) -> _Emitters:
    sign = "s" if signed else "u"
    return {
        **_ANY,
        **{name: _comparison(sign + name) for name in _ORDERINGS},
        **{name: _comparison(name) for name in ("eq", "ne")},
        "abs": lambda x: x.intrinsic("smax", -x) if signed else x,
        "maximum": _intrinsic(sign + "max"),
        "minimum": _intrinsic(sign + "min"),
        "floordiv": partial(integers.floor_divide, signed=signed),
        "truncdiv": lambda x, y: integers.divide(x, y, signed)[0],
        "fmod": lambda x, y: integers.divide(x, y, signed)[1],
        "pow": partial(integers.power, signed=signed),
        "shift_left": partial(integers.shift, "shl"),
        "shift_right": partial(integers.shift, "ashr" if signed else "lshr"),
    }


_BY_KIND = {
    "float": _FLOAT,
    "signed": _integer_table(signed=True),
    "unsigned": _integer_table(signed=False),
    "bool": {
        **_integer_table(signed=False),
        **dict.fromkeys(("maximum", "add"), operator.or_),
        **dict.fromkeys(("minimum", "mul"), operator.and_),
    },
}


def apply_function(name: str, dtype: DType, *operands: Value) -> Value:
    emit: Callable[..., Value] = _BY_KIND[dtype.kind][name]
    return emit(*operands)


def combine(combiner: str, dtype: DType, vectors: list[Value]) -> Value:
    """Join all lanes of `vectors`, pairwise."""
    while len(vectors) > 1:
        x, y, *rest = vectors
        vectors = [*rest, apply_function(combiner, dtype, x, y)]
    (x,) = vectors
    while x.lanes > 1:
        half = x.lanes // 2
        x = apply_function(combiner, dtype, x.shuffle(range(half)), x.shuffle(range(half, x.lanes)))
    return x.lane(0)
