"""The kernel dialect's ops. Their results are fresh buffers that nothing writes again."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl import irdl
from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Data, Dialect, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, symbols
from torchsmelt.dialects.kernel.expressions import Slot, TensorRef, type_of
from torchsmelt.dialects.kernel.rules import verify_body
from torchsmelt.dialects.kernel.stages import LENGTH, Body, Span, Stage, shape_of
from torchsmelt.dialects.kernel.syntax import BodyParser, format_body
from torchsmelt.dialects.loop import syntax
from torchsmelt.dialects.loop.calls import verify_call
from torchsmelt.dialects.memory import BufferType, buffer_type

_WAYS = ("by_rows", "binding")


@irdl_attr_definition
class BodyAttr(Data[Body]):
    name = "kernel.body"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Body:
        with parser.in_angle_brackets():
            return BodyParser(parser).parse()

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            with printer.indented():
                printer.print_string("".join(f"\n{line}" for line in format_body(self.data)))
            printer.print_string("\n")


@irdl_op_definition
class ComputeOp(IRDLOperation):
    """Run a body on `inputs`. The attribute `sources` names the ops that it was made from."""

    name = "kernel.compute"
    inputs = irdl.var_operand_def(BufferType)
    definition = irdl.prop_def(BodyAttr)
    outputs = irdl.var_result_def(BufferType)

    @classmethod
    def of(
        cls,
        stages: Sequence[Stage],
        outputs: Sequence[TensorRef] | None = None,
        initial: Mapping[TensorRef, SSAValue] | None = None,
        shared: int = 0,
        span: Span | None = None,
    ) -> Self:
        """From stages that read SSA values. By default, all that they write is an output."""
        initial = initial or {}
        written = list(dict.fromkeys(tensor for stage in stages for tensor in stage.written))
        outputs = written if outputs is None else outputs
        read = [*initial.values(), *(load.tensor for stage in stages for load in stage.loads)]
        inputs = [t for t in dict.fromkeys(read) if isinstance(t, SSAValue) and t not in written]
        roles = {"in": inputs, "out": outputs, "tmp": [t for t in written if t not in outputs]}
        slots: dict[TensorRef, Slot] = {
            tensor: Slot(f"{role}{position}", type_of(tensor))
            for role, tensors in roles.items()
            for position, tensor in enumerate(tensors)
        }
        in_slots, out_slots, scratch = (tuple(slots[t] for t in group) for group in roles.values())
        own = tuple(stage.with_tensors(slots).canonical() for stage in stages)
        starts = tuple((slots[output], slots[source]) for output, source in initial.items())
        if span:
            span = Span(slots[span.first], slots[span.end], slots[span.suffices], span.columns)
        body = Body(in_slots, out_slots, scratch, own, starts, shared, span)
        return cls.from_body(body, inputs)

    @classmethod
    def from_body(cls, body: Body, inputs: Sequence[SSAValue]) -> Self:
        types = [slot.type for slot in body.outputs]
        properties = {"definition": BodyAttr(body)}
        return cls.create(operands=inputs, properties=properties, result_types=types)

    @property
    def body(self) -> Body:
        return self.definition.data

    @property
    def values(self) -> dict[TensorRef, SSAValue]:
        """The SSA value of each input and output."""
        slots = (*self.body.inputs, *self.body.outputs)
        return dict(zip(slots, (*self.inputs, *self.outputs), strict=True))

    @property
    def initial(self) -> dict[TensorRef, SSAValue]:
        return {self.values[output]: self.values[source] for output, source in self.body.initial}

    @property
    def stage(self) -> Stage | None:
        """The stage, on SSA values, if there is just one."""
        stages = self.body.stages
        return stages[0].with_tensors(self.values) if len(stages) == 1 else None

    @property
    def used_sizes(self) -> list[Size]:
        """The sizes in its body, with the axes left out: the rest must be in scope."""
        found = [size for slot in self.body.scratch for size in slot.type.shape]
        for stage in self.body.stages:
            axes = (*stage.axes, *stage.reduced)
            used = symbols(*shape_of(axes), *stage.index_arithmetic).difference(axes)
            found += (symbol.size for symbol in used)
        found += [LENGTH.size] if self.body.span else []
        return list(map(self.body.at_full_span, found))

    def verify_(self) -> None:
        verify_body(self.body)
        slots = (*self.body.inputs, *self.body.outputs)
        if (*self.operand_types, *self.result_types) != tuple(slot.type for slot in slots):
            raise VerifyException("its operands and results differ from those its body declares")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_operand)
        attributes = parser.parse_optional_attr_dict()
        op = cls.from_body(BodyAttr.parse_parameter(parser), inputs)
        op.attributes.update(attributes)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.inputs)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        self.definition.print_parameter(printer)


@irdl_op_definition
class KernelCallOp(IRDLOperation):
    """`%kept = kernel.call "mylib.nms"(%boxes, %limit) binding -> (!memory.buffer<[s1], si64>)`

    The results of the `@njit` body of this name, on buffers and numbers. With `binding`, each of
    their sizes binds a new symbol. With `by_rows`, the body may be given any slice of the first
    dimension of every buffer. The attributes are those of `loop.call`.
    """

    name = "kernel.call"
    inputs = irdl.var_operand_def()
    function = irdl.prop_def(StringAttr)
    binding = irdl.opt_prop_def(UnitAttr)
    by_rows = irdl.opt_prop_def(UnitAttr)
    made = irdl.var_result_def(BufferType)

    @classmethod
    def of(
        cls, function: str, inputs: Sequence[SSAValue], types: Sequence[Attribute], way: str | None
    ) -> Self:
        properties: dict[str, Attribute] = {way: UnitAttr()} if way else {}
        properties["function"] = StringAttr(function)
        return cls.create(operands=inputs, properties=properties, result_types=types)

    @property
    def callee(self) -> str:
        return self.function.data

    def verify_(self) -> None:
        by_rows, binds = (way in self.properties for way in _WAYS)
        verify_call(self, self.inputs, self.result_types, by_rows, binds)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        function, inputs = parser.parse_str_literal(), syntax.parse_operands(parser)
        way = parser.parse_optional_keyword_in(_WAYS)
        op = cls.of(function, inputs, syntax.parse_result_types(parser), way)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        ways = (f" {way}" for way in _WAYS if way in self.properties)
        syntax.print_parts(printer, " ", self.function, self.inputs, *ways)
        syntax.print_result_types(printer, self.result_types)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ArgsortOp(IRDLOperation):
    """The older spelling of `kernel.call "argsort"`, which stored text may have."""

    name = "kernel.argsort"
    keys = irdl.operand_def(BufferType)
    descending = irdl.prop_def(IntegerAttr)
    positions = irdl.result_def(BufferType)
    assembly_format = (
        "$keys attr-dict `descending` $descending `:` type($keys) `->` type($positions)"
    )

    def verify_(self) -> None:
        shape = buffer_type(self.keys).shape
        if not shape or self.positions.type != BufferType.of(shape, DType.int64):
            raise VerifyException("its result must be si64, in the shape of keys that have rows")


def sources_of(op: IRDLOperation) -> list[str]:
    sources = op.attributes.get("sources")
    return sources.data.split(", ") if isinstance(sources, StringAttr) else []


def set_sources(op: IRDLOperation, sources: Sequence[str]) -> None:
    if sources:
        op.attributes["sources"] = StringAttr(", ".join(dict.fromkeys(sources)))


Kernel = Dialect("kernel", [ComputeOp, KernelCallOp, ArgsortOp], [BodyAttr])
