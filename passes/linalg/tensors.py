"""Writing ops on tensors whose sizes are expressions, `linalg.generic` above all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, ArrayAttr, TensorType, i32
from xdsl.dialects.func import FuncOp
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitive_record import Primitive
from torchsmelt.dialects.syntax import int_attribute
from torchsmelt.dialects.upstream.forms import DYNAMIC, SEGMENTS, integers
from torchsmelt.passes.linalg.emitter import INDEX, Emitter, ScalarValue, signless_type
from torchsmelt.passes.torch.refinement.analysis import STRICT_SHAPES

_Rule = TypeVar("_Rule", bound=Callable[..., "TensorValue"])

MappedTensor: TypeAlias = "tuple[TensorValue, Sequence[AffineExpr]]"
"""An operand of a generic, and its indices in terms of the loops."""

LINALG_RULES: dict[Primitive[..., Any], Callable[..., TensorValue]] = {}


def linalg_of(primitive: Primitive[..., Any]) -> Callable[[_Rule], _Rule]:
    """Mark the function that writes a primitive's step.

    It gets a `TensorEmitter`, the shape of the result, and then the step's arguments.
    """

    def register(rule: _Rule) -> _Rule:
        LINALG_RULES[primitive] = rule
        return rule

    return register


@dataclass(frozen=True, eq=False)
class TensorValue:
    value: SSAValue
    shape: Shape
    dtype: DType
    number: float | None = None
    """The value of every element, if that is a constant."""
    unbroadcast: TensorValue | None = None
    """A smaller tensor that an indexing map can read in place of this one."""
    parts: tuple[TensorValue, ...] = ()
    """The real and the imaginary part, if this was made of them."""

    def held_in(self, value: SSAValue) -> TensorValue:
        return TensorValue(value, self.shape, self.dtype)


def tensor_type(shape: Iterable[Size], dtype: DType) -> TensorType[Attribute]:
    static = [size if isinstance(size, int) else DYNAMIC_INDEX for size in shape]
    return TensorType(signless_type(dtype), static)


def loops(count: int) -> list[AffineExpr]:
    return [AffineExpr.dimension(position) for position in range(count)]


def broadcast_operand(x: TensorValue, shape: Shape) -> MappedTensor:
    """`x` in loops over `shape`. Each of its sizes is 1, or the same as that shape's."""
    added, zero = len(shape) - len(x.shape), AffineExpr.constant(0)
    pairs = zip(x.shape, shape[added:], loops(len(shape))[added:], strict=True)
    return x, [loop if size == extent else zero for size, extent, loop in pairs]


class TensorEmitter(Emitter):
    def __init__(self, context: Context, function: FuncOp, has_infinities: bool) -> None:
        super().__init__(context, function)
        self.has_infinities = has_infinities
        self.is_strict = STRICT_SHAPES in function.attributes
        """Whether only a size that is the constant 1 may broadcast."""
        self.has_symbols = False
        """Whether any size of a tensor so far is dynamic."""

    def tensor(
        self, name: str, operands: Sequence[SSAValue], shape: Shape, dtype: DType, **properties: Any
    ) -> TensorValue:
        self.has_symbols |= not all(isinstance(size, int) for size in shape)
        made = self.make(name, operands, tensor_type(shape, dtype), **properties)
        return TensorValue(made, shape, dtype)

    def size_lists(self, **lists: Sequence[Size]) -> tuple[list[SSAValue], dict[str, Attribute]]:
        """Lists such as `[0, %n]`, as the operands and the properties of an op."""
        dynamic = [size for each in lists.values() for size in each if not isinstance(size, int)]
        return [self.size(size).value for size in dynamic], {
            name: integers([size if isinstance(size, int) else DYNAMIC for size in each])
            for name, each in lists.items()
        }

    def empty(self, shape: Shape, dtype: DType) -> TensorValue:
        return self.tensor("tensor.empty", self.size_lists(shape=shape)[0], shape, dtype)

    def filled(self, shape: Shape, number: float, dtype: DType) -> TensorValue:
        empty = self.empty(shape, dtype)
        if 0 not in shape:
            empty = self.named("fill", [self.constant(number, dtype).value], empty)
        return TensorValue(empty.value, shape, dtype, number)

    def cast(self, x: TensorValue, shape: Shape) -> TensorValue:
        """`x`, whose sizes are known to have the values of those in `shape`."""
        if x.value.type == tensor_type(shape, x.dtype):
            return x if x.shape == shape else TensorValue(x.value, shape, x.dtype, x.number)
        return self.tensor("tensor.cast", [x.value], shape, x.dtype)

    def extract(self, x: TensorValue, indices: Iterable[ScalarValue] = ()) -> ScalarValue:
        if x.number is not None:
            return self.constant(x.number, x.dtype)
        operands = [x.value, *(index.value for index in indices)]
        return ScalarValue(self, self.make("tensor.extract", operands), x.dtype)

    def for_loop(
        self, start: ScalarValue, stop: ScalarValue, body: Callable[..., Any], first: Sequence[Any]
    ) -> list[Any]:
        return self._carrying(partial(super().for_loop, start, stop), body, first)

    def while_loop(
        self, condition: Callable[..., ScalarValue], body: Callable[..., Any], first: Sequence[Any]
    ) -> list[Any]:
        """`condition` may look only at scalars, and takes any further values as `*_`."""
        return self._carrying(partial(super().while_loop, condition), body, first)

    def _carrying(
        self, loop: Callable[..., list[Any]], body: Callable[..., Any], first: Sequence[Any]
    ) -> list[Any]:
        """Where sizes are dynamic, a tensor enters a loop by a choice made in its body.

        IREE 3.14 may read the first value that a loop carries from another tensor's memory: its
        bound on an offset overflows if that is a product of two dynamic sizes.
        """
        shapes = [x.shape for x in first if isinstance(x, TensorValue)]
        if not (shapes and (self.has_symbols or sizes.symbols(*chain(*shapes)))):
            return loop(body, first)

        def resumed(values: Sequence[Any]) -> list[Any]:
            *carried, has_run = values
            return [
                self.mapped(x.shape, x.dtype, has_run.select, x, initial)
                if isinstance(x, TensorValue)
                else x
                for x, initial in zip(carried, first, strict=True)
            ]

        def turn(*values: Any) -> list[Any]:
            index = len(values) - len(first) - 1
            return [*body(*values[:index], *resumed(values[index:])), self.truth(True)]

        unread = [self.empty(x.shape, x.dtype) if isinstance(x, TensorValue) else x for x in first]
        return resumed(loop(turn, [*unread, self.truth(False)]))

    def position(self, loop: int) -> ScalarValue:
        """In the body of a generic, the index of one of its loops."""
        return self.index(self.make("linalg.index", (), INDEX, dim=int_attribute(loop)))

    def named(
        self, name: str, inputs: Sequence[SSAValue], output: TensorValue, **properties: Any
    ) -> TensorValue:
        properties[SEGMENTS] = integers([len(inputs), 1], i32)
        operands = [*inputs, output.value]
        return self.tensor(f"linalg.{name}", operands, output.shape, output.dtype, **properties)

    def generic(
        self,
        count: int,
        inputs: Sequence[MappedTensor],
        output: MappedTensor,
        body: Callable[..., ScalarValue],
    ) -> TensorValue:
        """Run `count` loops; those that do not index the output reduce into it.

        `body` takes an element of each input, and then of the output.
        """
        operands = [*inputs, output]
        with self.inside(*(signless_type(x.dtype) for x, _ in operands)) as block:
            pairs = zip(block.args, operands, strict=True)
            result = body(*(ScalarValue(self, value, x.dtype) for value, (x, _) in pairs))
            self.emit("linalg.yield", [result.value])
        maps = [AffineMapAttr(AffineMap(count, 0, tuple(indices))) for _, indices in operands]
        parallel, reduction = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
        kinds = [parallel if loop in output[1] else reduction for loop in loops(count)]
        return self.named(
            "generic",
            [x.value for x, _ in inputs],
            output[0],
            regions=[Region(block)],
            indexing_maps=ArrayAttr(maps),
            iterator_types=ArrayAttr(kinds),
        )

    def mapped(
        self, shape: Shape, dtype: DType, body: Callable[..., ScalarValue], *inputs: TensorValue
    ) -> TensorValue:
        """An elementwise generic, on tensors of its own shape."""
        index, varying = loops(len(shape)), dict.fromkeys(x for x in inputs if x.number is None)

        def element(*elements: ScalarValue) -> ScalarValue:
            read = dict(zip(varying, elements, strict=False))
            return body(*(read[x] if x in read else self.extract(x) for x in inputs))

        operands = [broadcast_operand(x.unbroadcast or x, shape) for x in varying]
        return self.generic(len(shape), operands, (self.empty(shape, dtype), index), element)

    def tabulated(
        self, shape: Shape, dtype: DType, body: Callable[..., ScalarValue], *inputs: TensorValue
    ) -> TensorValue:
        """As `mapped`, for a body that takes the list of its indices first."""

        def element(*elements: ScalarValue) -> ScalarValue:
            return body([self.position(loop) for loop in range(len(shape))], *elements)

        return self.mapped(shape, dtype, element, *inputs)
