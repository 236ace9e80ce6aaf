"""The ops by which a host function runs a kernel of loops, or a function that numba compiles."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, SymbolRefAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.limits import MAX_THREADS
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.core.size_syntax import SizesAttr
from torchsmelt.dialects.core.sizes import Size, as_symbol
from torchsmelt.dialects.kernel.algorithms import arranged
from torchsmelt.dialects.loop import syntax
from torchsmelt.dialects.memory import BufferType

NUMBER_DTYPES = (DType.bool, DType.int64, DType.float64)


class InvokingOp(IRDLOperation):
    """An op that reads `inputs` and writes `outputs`. A profile has a row for each.

    The attributes `sources` and `flops` describe it there.
    """

    input_count = prop_def(IntegerAttr)

    @property
    def callee(self) -> str:
        raise NotImplementedError

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.operands[: self.input_count.value.data]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.operands[self.input_count.value.data :]

    @property
    def sources(self) -> str:
        return self.text("sources")

    @property
    def flops(self) -> Size:
        flops = self.attributes.get("flops")
        return flops.data[0] if isinstance(flops, SizesAttr) and flops.data else 0

    def text(self, attribute: str) -> str:
        value = self.attributes.get(attribute)
        return value.data if isinstance(value, StringAttr) else ""


@irdl_op_definition
class LaunchOp(InvokingOp):
    """Call a kernel, a private function that reads `inputs` and writes, and may read, `outputs`.

    `overwrites` lists pairs [output, input] that may be one buffer.
    """

    name = "loop.launch"
    buffers = var_operand_def(BufferType)
    kernel = prop_def(SymbolRefAttr)

    @classmethod
    def of(cls, kernel: str, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Self:
        properties: dict[str, Attribute] = {
            "kernel": SymbolRefAttr(kernel),
            "input_count": IntegerAttr(len(inputs), i64),
        }
        return cls.create(operands=[*inputs, *outputs], properties=properties)

    @property
    def callee(self) -> str:
        return self.kernel.root_reference.data

    @property
    def overwrites(self) -> list[tuple[Size, ...]]:
        pairs = self.attributes.get("overwrites")
        entries = pairs.data if isinstance(pairs, ArrayAttr) else ()
        return [pair.data for pair in entries if isinstance(pair, SizesAttr)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kernel, inputs = parser.parse_symbol_name().data, syntax.parse_operands(parser)
        parser.parse_keyword("into")
        op = cls.of(kernel, inputs, syntax.parse_operands(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        syntax.print_parts(printer, " ", self.kernel, self.inputs, " into ", self.outputs)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class LoopCallOp(InvokingOp):
    """`loop.call "argsort"(%keys, %descending) into (%positions) parallel 2`

    Call the `@njit` body of this name on buffers and numbers. It fills `outputs`, or else gives
    fresh buffers, each of whose sizes binds a new symbol. With `parallel`, threads may each call it
    on a slice of the first dimension of every buffer. Two attributes are optional: `plugin` names
    the file that has the body, and `arguments` is the pattern that `arranged` takes.
    """

    name = "loop.call"
    given = var_operand_def()
    function = prop_def(StringAttr)
    parallel = prop_def(IntegerAttr)
    made = var_result_def(BufferType)

    @classmethod
    def of(
        cls,
        function: str,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        types: Sequence[Attribute] = (),
        workers: int = 1,
    ) -> Self:
        properties: dict[str, Attribute] = {
            "function": StringAttr(function),
            "input_count": IntegerAttr(len(inputs), i64),
            "parallel": IntegerAttr(workers, i64),
        }
        return cls.create(operands=[*inputs, *outputs], properties=properties, result_types=types)

    @property
    def callee(self) -> str:
        return self.function.data

    @property
    def workers(self) -> int:
        return self.parallel.value.data

    def verify_(self) -> None:
        if bool(self.outputs) == bool(self.results):
            raise VerifyException("expected either buffers to fill or results")
        if not 1 <= self.workers <= MAX_THREADS:
            raise VerifyException(f"expected between 1 and {MAX_THREADS} workers")
        made = [value.type for value in (*self.outputs, *self.results)]
        verify_call(self, self.inputs, made, by_rows=self.workers > 1, binds=bool(self.results))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        function, inputs = parser.parse_str_literal(), syntax.parse_operands(parser)
        outputs = syntax.parse_operands(parser) if parser.parse_optional_keyword("into") else ()
        workers = 1
        if parser.parse_optional_keyword("parallel"):
            workers = min(parser.parse_integer(allow_negative=False), MAX_THREADS + 1)
        op = cls.of(function, inputs, outputs, syntax.parse_result_types(parser), workers)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        syntax.print_parts(printer, " ", self.function, self.inputs)
        if self.outputs:
            syntax.print_parts(printer, " into ", self.outputs)
        if self.workers > 1:
            syntax.print_parts(printer, f" parallel {self.workers}")
        syntax.print_result_types(printer, self.result_types)
        printer.print_op_attributes(self.attributes)


def verify_call(
    op: IRDLOperation,
    inputs: Sequence[SSAValue],
    made: Sequence[Attribute],
    by_rows: bool,
    binds: bool,
) -> None:
    """The rules that `kernel.call` and `loop.call` share."""
    buffers = []
    for type in (*(x.type for x in inputs if dtype_of(x.type) not in NUMBER_DTYPES), *made):
        if not isinstance(type, BufferType) or computation_dtype(type.dtype) is not type.dtype:
            expected = "a buffer other than of 16-bit floats, or as an input an i1, si64 or f64"
            raise VerifyException(f"expected {expected}, got {type}")
        buffers.append(type)
    if not made:
        raise VerifyException("expected a result")
    rows = {type.shape[:1] for type in buffers}
    if by_rows and (binds or len(rows) > 1 or () in rows):
        raise VerifyException("to be called by rows, all its buffers must have the same rows")
    found = [as_symbol(size) for type in buffers[-len(made) :] for size in type.shape]
    if binds and len(set(found) - {None}) < len(found):
        raise VerifyException("each size of its results must be a symbol of its own")
    pattern = op.attributes.get("arguments", StringAttr(""))
    try:
        arranged(pattern.data if isinstance(pattern, StringAttr) else "?", inputs)
    except ValueError:
        raise VerifyException(f"the pattern {pattern} does not fit its inputs") from None
