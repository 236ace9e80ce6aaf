"""The few ops of other dialects that torch-mlir's linalg output holds."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import IndexType, StringAttr, UnitAttr
from xdsl.ir import Dialect, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from torchsmelt.dialects.syntax import FIELDS, Field, Parts
from torchsmelt.dialects.torch.shape_maps import ShapeMap
from torchsmelt.dialects.upstream.forms import OpForm, require, tabled_ops
from torchsmelt.dialects.upstream.linalg import STRUCTURED_FIELDS, verify_destinations


def _parse_map_operands(parser: Parser, parts: Parts) -> None:
    for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE):
        parser.parse_optional_comma_separated_list(
            delimiter, lambda: FIELDS["value"].parse(parser, parts)
        )
    parts.result_types.append(IndexType())


def _print_map_operands(printer: Printer, op: Operation) -> None:
    given: Any = op.properties["map"]
    count = 0 if isinstance(given, ShapeMap) else given.data.num_dims
    printer.print_operands(op.operands[:count])
    if op.operands[count:]:
        with printer.in_square_brackets():
            printer.print_list(op.operands[count:], printer.print_ssa_value)


def _verify_map(op: Operation) -> None:
    require(op.properties["map"].name in ("affine_map", ShapeMap.name), "expected an affine map")


_OF_A_MAP = OpForm(
    " {map=any}{arguments}{attributes}",
    rule=_verify_map,
    fields={"arguments": Field(_parse_map_operands, lambda rest: [rest.op], _print_map_operands)},
)
AFFINE = Dialect("affine", tabled_ops("affine", dict.fromkeys(("apply", "min", "max"), _OF_A_MAP)))


def _parse_qualifiers(parser: Parser, parts: Parts) -> None:
    parts.properties["sym_visibility"] = StringAttr(parser.parse_identifier())
    if parser.parse_optional_keyword("mutable"):
        parts.properties["is_mutable"] = UnitAttr()


def _print_qualifiers(printer: Printer, op: Operation) -> None:
    visibility = getattr(op.properties.get("sym_visibility"), "data", "public")
    printer.print_string(f" {visibility}" + " mutable" * ("is_mutable" in op.properties))


_GLOBALS = {
    "global": OpForm(
        "{qualifiers} {sym_name=name}({value=any}) : {type=type}{attributes}",
        operands=0,
        results=0,
        traits=(),
        fields={"qualifiers": Field(_parse_qualifiers, lambda rest: [rest.op], _print_qualifiers)},
    ),
    "global_load": OpForm(" {global=symbol} : {results}{attributes}", 0, traits=()),
    "global_store": OpForm(" {global=symbol} = {operand} : {type}{attributes}", 1, 0, traits=()),
}
ML_PROGRAM = Dialect("ml_program", tabled_ops("ml_program", _GLOBALS))


def _algorithm(options: str, regions: int = 1) -> OpForm:
    text = options + "{ins_and_outs}" + " {region}" * regions + "{ -> results}"
    return OpForm(text, None, None, regions, None, verify_destinations, (), STRUCTURED_FIELDS)


_ALGORITHMS = {
    "attention": _algorithm("{attributes}", regions=0),
    "scan": _algorithm(" dimension({dimension=int}) inclusive({inclusive=bool}){attributes}"),
    "scatter": _algorithm("{attributes} unique_indices({unique_indices=bool})"),
    "sort": _algorithm("{attributes} dimension({dimension=int})"),
    "topk": _algorithm("{attributes} dimension({dimension=int})"),
    "yield": OpForm("{attributes}{ operands}{ : types}", None, 0, traits=(IsTerminator(),)),
}
TM_TENSOR = Dialect("tm_tensor", tabled_ops("tm_tensor", _ALGORITHMS))
