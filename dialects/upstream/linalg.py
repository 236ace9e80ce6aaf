"""MLIR's `linalg` dialect on tensors: `generic`, and the named ops that stand for one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    IntegerType,
    StringAttr,
    TensorType,
    i1,
    i32,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from torchsmelt.dialects.syntax import Field, Parts
from torchsmelt.dialects.torch.shape_maps import ShapeMap
from torchsmelt.dialects.upstream.forms import (
    SEGMENTS,
    OpForm,
    integers,
    require,
    tabled_ops,
    values_of,
)

_PRODUCTS = """
    dot matvec vecmat matmul batch_matvec batch_vecmat batch_matmul quantized_matmul
    quantized_batch_matmul conv_1d_ncw_fcw conv_1d_nwc_wcf conv_2d_nchw_fchw conv_2d_nchw_fchw_q
    conv_2d_nhwc_hwcf conv_2d_nhwc_hwcf_q conv_2d_nhwc_fhwc conv_2d_ngchw_gfchw
    conv_2d_ngchw_gfchw_q conv_2d_ngchw_fgchw conv_3d_ncdhw_fcdhw conv_3d_ndhwc_dhwcf
    conv_3d_ndhwc_dhwcf_q depthwise_conv_1d_ncw_cw depthwise_conv_2d_nchw_chw
    depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwc_q depthwise_conv_2d_nhwc_hwcm
    depthwise_conv_3d_ncdhw_cdhw
"""
_POOLS = [
    f"pooling_{layout}_{combiner}"
    for layout in ("ncw", "nwc", "nchw", "nhwc", "ndhwc")
    for combiner in ("sum", "max")
]
_ARITHMETIC: dict[str, tuple[Any, Any, Any]] = {
    "sum": (arith.AddfOp, arith.AddiOp, arith.OrIOp),
    "mul": (arith.MulfOp, arith.MuliOp, arith.AndIOp),
    "sub": (arith.SubfOp, arith.SubiOp, arith.XOrIOp),
    "max": (arith.MaximumfOp, arith.MaxSIOp, arith.OrIOp),
}
"""The ops on floats, integers and bools of which a named op's body is made."""

_GENERIC_KEYS = ("indexing_maps", "iterator_types", "doc", "library_call")
_WINDOW_KEYS = ("strides", "dilations")
_UNSEGMENTED = ("linalg.transpose", "linalg.broadcast", "linalg.map", "linalg.reduce")


def element_type(kind: Attribute) -> Attribute:
    return getattr(kind, "element_type", kind)


def _input_count(op: Operation) -> int:
    if op.name in _UNSEGMENTED:
        return len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1
    return values_of(op.properties[SEGMENTS])[0]


def _parse_operands(parser: Parser, parts: Parts) -> None:
    counts = []
    for keyword in ("ins", "outs"):
        before = len(parts.operands)
        if parser.parse_optional_keyword(keyword):
            with parser.in_parens():
                position = parser.pos
                operands = parser.parse_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
                parser.parse_characters(":")
                types = parser.parse_list(parser.Delimiter.NONE, parser.parse_type)
            parts.operands += parser.resolve_operands(operands, types, position)
        counts.append(len(parts.operands) - before)
    parts.properties[SEGMENTS] = integers(counts, i32)


def _print_operands(printer: Printer, op: Operation) -> None:
    count = _input_count(op)
    for keyword, values in (("ins", op.operands[:count]), ("outs", op.operands[count:])):
        if values:
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(values, printer.print_ssa_value)
                printer.print_string(" : ")
                printer.print_list([value.type for value in values], printer.print_attribute)


def _parse_traits(parser: Parser, parts: Parts) -> None:
    """A dictionary that holds properties too, with the kinds of loop as strings."""
    for name, value in parser.parse_optional_attr_dict().items():
        if name == "iterator_types" and isinstance(value, ArrayAttr):
            value = ArrayAttr([IteratorTypeAttr(IteratorType(kind.data)) for kind in value])
        is_property = name in (*_GENERIC_KEYS, *_WINDOW_KEYS)
        (parts.properties if is_property else parts.attributes)[name] = value


def _print_traits(printer: Printer, op: Operation) -> None:
    is_generic = op.name == "linalg.generic"
    keys = _GENERIC_KEYS if is_generic else _WINDOW_KEYS
    shown: dict[str, Any] = {key: op.properties[key] for key in keys if key in op.properties}
    if is_generic:
        kinds = shown["iterator_types"]
        shown["iterator_types"] = ArrayAttr([StringAttr(kind.data.value) for kind in kinds])
    printer.print_op_attributes(shown if is_generic else {**shown, **op.attributes})


def _parse_attrs(parser: Parser, parts: Parts) -> None:
    if parser.parse_optional_keyword("attrs"):
        parser.parse_characters("=")
        parts.attributes.update(parser.parse_optional_attr_dict())


def _print_attrs(printer: Printer, attributes: Any) -> None:
    printer.print_string(" attrs = ")
    printer.print_op_attributes(attributes)


def _parse_results(parser: Parser, parts: Parts) -> None:
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    parts.result_types += [parser.parse_type()] if listed is None else listed


def _print_results(printer: Printer, types: Sequence[Attribute]) -> None:
    with printer.delimited(*(("(", ")") if len(types) > 1 else ("", ""))):
        printer.print_list(types, printer.print_attribute)


STRUCTURED_FIELDS = {
    "ins_and_outs": Field(_parse_operands, lambda rest: [rest.op], _print_operands),
    "traits": Field(_parse_traits, lambda rest: [rest.op], _print_traits),
    "attrs": Field(
        _parse_attrs, lambda rest: [rest.op.attributes] * bool(rest.op.attributes), _print_attrs
    ),
    "returned": Field(
        _parse_results, lambda rest: [rest.op.result_types] * bool(rest.op.results), _print_results
    ),
}


def _add_body(name: str, parts: Parts) -> None:
    """A named op has a region that only its generic form shows."""
    require(len(parts.operands) >= 2, "expected an input and an output")
    block = Block(arg_types=[element_type(value.type) for value in parts.values])
    *inputs, total = block.args

    def add(op: Operation) -> SSAValue:
        block.add_op(op)
        return op.results[0]

    def widened(x: Any) -> SSAValue:
        kind: Any = total.type
        if x.type == kind:
            return x  # type: ignore[no-any-return]
        if isinstance(x.type, IntegerType) != isinstance(kind, IntegerType):
            return add(
                (arith.FPToSIOp if isinstance(kind, IntegerType) else arith.SIToFPOp)(x, kind)
            )
        casts: Any = (arith.TruncIOp, arith.ExtSIOp)
        casts = casts if isinstance(kind, IntegerType) else (arith.TruncFOp, arith.ExtFOp)
        return add(casts[x.type.bitwidth < kind.bitwidth](x, kind))

    def apply(function: str, x: SSAValue, y: SSAValue) -> SSAValue:
        return add(_ARITHMETIC[function][isinstance(x.type, IntegerType) + (x.type == i1)](x, y))

    value = widened(inputs[0])
    if name.startswith("linalg.pooling"):
        value = apply(name[-3:], total, value)
    elif len(inputs) > 1:
        factors = [value, widened(inputs[1])]
        for position, zero_point in enumerate(inputs[2:4]):
            factors[position] = apply("sub", factors[position], widened(zero_point))
        value = apply("sum", total, apply("mul", *factors))
    block.add_op(_YIELD.create(operands=[value]))
    parts.regions.append(Region(block))


def _complete_unsegmented(name: str, parts: Parts) -> None:
    parts.properties.pop(SEGMENTS, None)
    if not parts.regions:
        _add_body(name, parts)
    count = len(parts.operands) // 2 if name == "linalg.reduce" else -1
    parts.result_types = [x.type for x in parts.values[count:] if isinstance(x.type, TensorType)]


def _with_payload(key: str | None) -> Field:
    """All the text of `map`, or with a `key` of `reduce`. A body of one op may be just its name."""

    def operands_of(block: Block) -> tuple[SSAValue, ...]:
        return tuple(block.args[::-1] if key else block.args[:-1])

    def parse(parser: Parser, parts: Parts) -> None:
        payload = None
        if parser.parse_optional_characters("{"):
            payload = parser.ctx.get_op(parser.parse_identifier())
            parser.parse_characters("}")
        _parse_operands(parser, parts)
        if key:
            parser.parse_keyword(key)
            parser.parse_characters("=")
            dims = parser.parse_list(parser.Delimiter.SQUARE, parser.parse_integer)
            parts.properties[key] = integers(dims)
        parts.attributes.update(parser.parse_optional_attr_dict())
        if payload is None:
            arguments = parser.parse_list(parser.Delimiter.PAREN, parser.parse_argument)
            return parts.regions.append(parser.parse_region(arguments))
        block = Block(arg_types=[element_type(value.type) for value in parts.values])
        op = payload.create(operands=operands_of(block), result_types=block.arg_types[-1:])
        block.add_ops([op, _YIELD.create(operands=op.results)])
        parts.regions.append(Region(block))

    def show(printer: Printer, op: Operation) -> None:
        block = op.regions[0].block
        first = next(iter(block.ops))
        bare = type(first).create(result_types=first.result_types)
        is_short = [tuple(each.operands) for each in block.ops] == [
            operands_of(block),
            tuple(first.results),
        ] and (first.properties, first.attributes, first.regions) == (bare.properties, {}, ())
        printer.print_string(f" {{ {first.name} }}" * is_short)
        _print_operands(printer, op)
        printer.print_string(f" {key} = {list(values_of(op.properties[key]))}" if key else "")
        printer.print_op_attributes(op.attributes)
        if not is_short:
            with printer.delimited(" (", ") "):
                printer.print_list(block.args, printer.print_block_argument)
            printer.print_region(op.regions[0], print_entry_block_args=False)

    return Field(parse, lambda rest: [rest.op], show)


def verify_destinations(op: Operation) -> None:
    """An op gives a new version of each tensor among its outputs."""
    if op.name not in _UNSEGMENTED:
        counts = values_of(op.properties.get(SEGMENTS))
        fits = len(counts) == 2 and min(counts) >= 0 and sum(counts) == len(op.operands)
        require(fits, f"'{SEGMENTS}' does not fit its operands")
    outputs = op.operand_types[_input_count(op) :]
    tensors = tuple(kind for kind in outputs if isinstance(kind, TensorType))
    require(op.result_types == tensors, "its results must have the types of its outputs")


def _verify_body(op: Operation) -> None:
    verify_destinations(op)
    block, elements = op.regions[0].block, tuple(map(element_type, op.operand_types))
    require(block.arg_types == elements, "its body must take an element of each operand")
    yielded = block.last_op.operand_types if block.last_op else None
    require(yielded == elements[_input_count(op) :], "its body must yield one for each output")


def _verify_generic(op: Operation) -> None:
    _verify_body(op)
    maps, kinds = (op.properties.get(key) for key in _GENERIC_KEYS[:2])
    if not (isinstance(maps, ArrayAttr) and isinstance(kinds, ArrayAttr)):
        return require(False, "expected 'indexing_maps' and 'iterator_types'")
    require(all(isinstance(kind, IteratorTypeAttr) for kind in kinds), "expected kinds of loop")
    require(len(maps) == len(op.operands), "expected one indexing map for each operand")
    for position, (given, kind) in enumerate(zip(maps, op.operand_types, strict=True)):
        counts = (0, len(given.formulas)) if isinstance(given, ShapeMap) else None
        if isinstance(given, AffineMapAttr):
            counts = given.data.num_dims, len(given.data.results)
        expected = len(kinds), len(getattr(kind, "shape", ()))
        message = "indexing map {} must take {} loops to {} indices"
        require(counts == expected, message.format(position, *expected))


def _structured(text: str, complete: Any = _add_body, rule: Any = _verify_body) -> OpForm:
    return OpForm(
        text, None, None, 1, complete, rule, (RecursiveMemoryEffect(),), STRUCTURED_FIELDS
    )


def _verify_reduce(op: Operation) -> None:
    values_of(op.properties.get("dimensions"))
    _verify_body(op)


def _mapping(key: str | None, rule: Any = _verify_body) -> OpForm:
    form = _structured("{everything}", _complete_unsegmented, rule)
    return replace(form, fields={"everything": _with_payload(key)})


def _rearrangement(key: str) -> OpForm:
    text = f"{{ins_and_outs}} {key} = {{{key}=integers}}{{attributes}}"
    return _structured(text, _complete_unsegmented)


_FORMS = {
    "yield": OpForm("{ operands}{attributes}{ : types}", None, 0, traits=(Pure(), IsTerminator())),
    "index": OpForm(" {dim=int}{attributes} : {results}", 0),
    "generic": _structured(
        "{traits}{ins_and_outs}{attrs} {region}{ -> returned}", None, _verify_generic
    ),
    "map": _mapping(None),
    "reduce": _mapping("dimensions", _verify_reduce),
    "transpose": _rearrangement("permutation"),
    "broadcast": _rearrangement("dimensions"),
    **dict.fromkeys(
        ("fill", "copy", *_PRODUCTS.split(), *_POOLS),
        _structured("{traits}{ins_and_outs}{ -> returned}"),
    ),
}
_YIELD, *_OTHERS = tabled_ops("linalg", _FORMS)

LINALG = Dialect("linalg", [_YIELD, *_OTHERS], [IteratorTypeAttr])
