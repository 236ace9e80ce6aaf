"""The calling convention: the marks on a function that say how it is called.

Front ends and passes write the marks. `backend.description` reads them into a `Signature`, which is
all that the runtime knows of the function.

Once its memory is planned, a function takes dense row-major buffers, in this order:

1. The caller's arguments.
2. The state, marked `STATE`.
3. Storage that the runtime provides, marked `RESULT`, `ARENA` or `LIVE`.

The symbols in their sizes follow from the shapes of the caller's arguments, and the `loop.check`s
that the function starts with are conditions on those. Each result is an argument (`ALIAS`), lies in
`RESULT` storage, or, if its size depends on data, is allocated by the function for the caller.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, UnitAttr, i64
from xdsl.ir import Attribute

if TYPE_CHECKING:
    from torchsmelt.dialects.core.dtypes import DType
    from torchsmelt.dialects.core.sizes import Size

_T = TypeVar("_T")

NESTING = "smelt.nesting"
"""On a function: the containers in which its Python caller holds the arguments and results."""

DIMENSIONS = "smelt.dimensions"
"""On a function below the torch dialect: the names that its source gave to symbols."""

TRAINING = "smelt.training"
"""On a function: it is a pass of training, so the filters among its arguments are learnt ones."""

ALIAS = "smelt.alias"
"""On a result: the caller gets back the argument with this index."""

FRESH = "smelt.fresh"
"""On a result: it has memory of its own, although folding has made it an argument."""

UPDATE = "smelt.update"
"""On a trailing result: it is hidden, and is the new contents of the argument with this index."""

MUTATED = "smelt.mutated"
"""On an argument: the function writes to it. Below the torch dialect it replaces `UPDATE`."""

STATE = "smelt.state"
"""On a trailing argument: it is hidden, and lives from call to call. It holds the first value."""

SHARED = "smelt.shared"
"""On state: other entry points may write to it, so it is no constant even if this one does not."""

REPLACEABLE = "smelt.replaceable"
"""On state: it is a weight, to which the caller may give another value between calls."""

NAME = "smelt.name"
"""On an argument or a result: its name for the caller, in `Program.state` and in messages."""

SCALAR = "smelt.scalar"
"""On an argument or a result: the caller sees a Python number."""

COMPLEX = "smelt.complex"
"""On a buffer whose last dim has size 2: the caller sees a complex tensor without that dim."""

UNSHARED = "smelt.unshared"
"""On an argument: it is read after another is written, so it may overlap none that is written."""

LAYOUT = "smelt.layout"
"""On an argument: the answer depends on its strides, so a call must give it a `RequiredLayout`."""

ORDER = "smelt.order"
"""On an argument or a result: its dims from the outermost in memory, if it is not row-major.

Below the torch dialect, the buffer's dims are these. The caller sees them in their own order.
"""

RESULT = "memory.result"
"""On an argument: the number of the result that it is the storage of."""

ARENA = "memory.arena"
"""On an argument: the storage of the intermediates."""

LIVE = "memory.live"
"""On a view of the arena, or an argument to be placed in it: its first and last step."""

PLANNED = (RESULT, ARENA, LIVE)


def callers_type(buffer: Any, marks: Mapping[str, Attribute]) -> tuple[tuple[Size, ...], DType]:
    """The shape and dtype that the caller sees in a buffer of this type."""
    shape, dtype = buffer.data
    return (shape[:-1], dtype.complex) if COMPLEX in marks else (shape, dtype)


def order_of(marks: Mapping[str, Attribute]) -> tuple[int, ...] | None:
    """The `ORDER` among the marks, if there is a well-formed one."""
    given = getattr(marks.get(ORDER), "data", ())
    order = tuple(n.value.data if isinstance(n, IntegerAttr) else -1 for n in given)
    return order if order and sorted(order) == list(range(len(order))) else None


def order_mark(order: Sequence[int] | None) -> dict[str, Attribute]:
    return {ORDER: ArrayAttr([IntegerAttr(dim, i64) for dim in order])} if order else {}


def in_callers_order(of_buffer: Sequence[_T], order: Sequence[int] | None) -> tuple[_T, ...]:
    """From something for each dim of a buffer, the same for each dim that the caller sees."""
    return tuple([of_buffer[order.index(dim)] for dim in sorted(order)] if order else of_buffer)


class RequiredLayout(NamedTuple):
    """What a program assumes about an argument's strides, such as `{order = [1, 0], dense}`."""

    order: tuple[int, ...]
    """The dims, from the one with the largest stride to the one with the smallest."""
    is_dense: bool = False
    strides: tuple[int, ...] | None = None
    offset: int | None = None
    """Where a torch tensor starts in its storage."""

    @classmethod
    def of(cls, marks: Mapping[str, Attribute]) -> RequiredLayout | None:
        """The layout among an argument's marks, if there is a well-formed one."""
        given: Any = getattr(marks.get(LAYOUT), "data", {})
        try:
            order, strides = (
                tuple(n.value.data for n in given[key]) if key in given else None
                for key in ("order", "strides")
            )
            offset = given["offset"].value.data if "offset" in given else None
        except (AttributeError, TypeError):
            return None
        if order is None or sorted(order) != list(range(len(strides or order))):
            return None
        is_known = given.keys() <= {"order", "dense", "strides", "offset"}
        return cls(order, "dense" in given, strides, offset) if is_known else None

    @property
    def attribute(self) -> DictionaryAttr:
        entries: dict[str, Attribute] = {
            key: ArrayAttr([IntegerAttr(n, i64) for n in numbers])
            for key, numbers in (("order", self.order), ("strides", self.strides))
            if numbers is not None
        }
        entries |= {"dense": UnitAttr()} if self.is_dense else {}
        entries |= {} if self.offset is None else {"offset": IntegerAttr(self.offset, i64)}
        return DictionaryAttr(entries)

    def with_also(self, other: RequiredLayout | None) -> RequiredLayout:
        """What the two require together, if they describe the same tensor."""
        if other is None:
            return self
        offset = other.offset if self.offset is None else self.offset
        is_dense, strides = self.is_dense or other.is_dense, self.strides or other.strides
        return RequiredLayout(self.order, is_dense, strides, offset)
