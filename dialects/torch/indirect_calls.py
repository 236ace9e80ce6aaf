"""The two ops of MLIR's func dialect that xDSL lacks. TorchScript calls functions through them."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import FunctionType, SymbolRefAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class FunctionConstantOp(IRDLOperation):
    name = "func.constant"
    value = prop_def(SymbolRefAttr)
    result = result_def(FunctionType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"


@irdl_op_definition
class CallIndirectOp(IRDLOperation):
    name = "func.call_indirect"
    callee = operand_def(FunctionType)
    arguments = var_operand_def()
    outputs = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, callee = parser.pos, parser.parse_unresolved_operand()
        arguments, attributes = parser.parse_op_args_list(), parser.parse_optional_attr_dict()
        parser.parse_characters(":")
        kind = parser.parse_function_type()
        operands = parser.resolve_operands([callee, *arguments], [kind, *kind.inputs], position)
        return cls.create(operands=operands, result_types=kind.outputs.data, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.callee)
        printer.print_operands(self.arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.callee.type)

    def verify_(self) -> None:
        if self.callee.type != FunctionType.from_lists(self.arguments.types, self.result_types):
            raise VerifyException(f"the operands and results do not fit {self.callee.type}")
