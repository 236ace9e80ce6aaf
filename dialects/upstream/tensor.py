"""MLIR's `tensor` dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, TensorType, UnitAttr
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.parser import Parser
from xdsl.traits import IsTerminator, Pure

from torchsmelt.dialects.syntax import Field, Parts
from torchsmelt.dialects.upstream.forms import OpForm, require, tabled_ops, values_of

_SLICE = ("static_offsets", "static_sizes", "static_strides")
_SLICE_TEXT = "{static_offsets} {static_sizes} {static_strides}{attributes} : {type}"


def ranked(kind: Attribute) -> TensorType[Any]:
    require(isinstance(kind, TensorType), f"expected a ranked tensor, got {kind}")
    return kind  # type: ignore[return-value]


def _require_indices(kinds: Sequence[Attribute], count: int) -> None:
    require(list(kinds) == [IndexType()] * count, f"expected {count} values of type index")


def _verify_sizes(op: Operation) -> None:
    _require_indices(op.operand_types, ranked(op.results[0].type).get_shape().count(DYNAMIC_INDEX))


def _verify_access(op: Operation) -> None:
    """Of `extract` and `insert`, whose first operand and result are an element and a tensor."""
    is_insert = op.name == "tensor.insert"
    require(len(op.operands) > is_insert, "expected a tensor")
    tensor, *indices = op.operand_types[is_insert:]
    _require_indices(indices, ranked(tensor).get_num_dims())
    element = (op.operands if is_insert else op.results)[0].type
    require(element == ranked(tensor).element_type, f"an element of {tensor} is no {element}")


def _verify_regrouping(op: Operation) -> None:
    types = ranked(op.operands[0].type), ranked(op.results[0].type)
    fine, coarse = types if op.name == "tensor.collapse_shape" else types[::-1]
    groups: Any = op.properties["reassociation"]
    listed = [dim.value.data for group in groups for dim in group]
    covers = listed == list(range(fine.get_num_dims())) or not groups.data
    require(covers and len(groups) == coarse.get_num_dims(), "its groups do not fit its types")


def _verify_size_lists(op: Operation) -> None:
    whole = ranked(op.operands[op.name == "tensor.insert_slice"].type)
    for name in (name for name in op.properties if name.startswith("static_")):
        count = len(values_of(op.properties[name]))
        require(count == whole.get_num_dims(), f"'{name}' does not fit the rank of {whole}")


def _gives(result: Callable[[list[Any]], Attribute]) -> Callable[[str, Parts], None]:
    """For an op whose result's type follows from its operands' types."""
    return lambda name, parts: parts.result_types.append(result([x.type for x in parts.values]))


def _parse_nofold(parser: Parser, parts: Parts) -> None:
    if parser.parse_optional_keyword("nofold"):
        parts.properties["nofold"] = UnitAttr()


_NOFOLD = Field(
    _parse_nofold,
    lambda rest: [" nofold"] * ("nofold" in rest.op.properties),
    lambda printer, text: printer.print_string(text),
)
_CAST = OpForm(" {operand}{attributes} : {type} to {results}", 1)
_REGROUPED = "{attributes} : {type} into {results}"

_FORMS = {
    "bitcast": _CAST,
    "cast": _CAST,
    "collapse_shape": OpForm(
        " {operand} {reassociation=groups}" + _REGROUPED, 1, rule=_verify_regrouping
    ),
    "concat": OpForm(" dim({dim=int}) {operands}{attributes} : {signature}"),
    "dim": OpForm(
        "{attributes} {operand}, {value} : {type}", 2, complete=_gives(lambda _: IndexType())
    ),
    "empty": OpForm("({values}){attributes} : {results}", rule=_verify_sizes),
    "expand_shape": OpForm(
        " {operand} {reassociation=groups} output_shape {static_output_shape}" + _REGROUPED,
        1,
        rule=_verify_regrouping,
        size_lists=("static_output_shape",),
    ),
    "extract": OpForm(
        " {operand}[{values}]{attributes} : {type}",
        complete=_gives(lambda types: ranked(types[0]).element_type),
        rule=_verify_access,
    ),
    "extract_slice": OpForm(
        " {operand}" + _SLICE_TEXT + " to {results}", 1, rule=_verify_size_lists, size_lists=_SLICE
    ),
    "from_elements": OpForm("{ values}{attributes} : {results}"),
    "generate": OpForm("{ values} {region}{attributes} : {results}", regions=1, rule=_verify_sizes),
    "insert": OpForm(
        " {value} into {operand}[{values}]{attributes} : {type}",
        complete=_gives(lambda types: types[1]),
        rule=_verify_access,
    ),
    "insert_slice": OpForm(
        " {operand} into {operand}" + _SLICE_TEXT + " into {type}",
        2,
        complete=_gives(lambda types: types[1]),
        rule=_verify_size_lists,
        size_lists=_SLICE,
    ),
    "pad": OpForm(
        " {operand}{nofold} low{static_low} high{static_high} {region}{attributes}"
        " : {type} to {results}",
        1,
        regions=1,
        rule=_verify_size_lists,
        fields={"nofold": _NOFOLD},
        size_lists=("static_low", "static_high"),
    ),
    "rank": OpForm(" {operand}{attributes} : {type}", 1, complete=_gives(lambda _: IndexType())),
    "reshape": OpForm(" {operand}({operand}){attributes} : {signature}", 2),
    "splat": OpForm(" {value}{attributes} : {results}", 1),
    "yield": OpForm(" {operand}{attributes} : {type}", 1, 0, traits=(Pure(), IsTerminator())),
}

TENSOR = Dialect("tensor", tabled_ops("tensor", _FORMS))
