"""Turning the nodes that have subgraphs into `prim.If` and `prim.Loop`, over sequences too."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.onnx.nodes import (
    ATTRIBUTE_PREFIX,
    OPSET,
    node_attributes,
    node_name,
    opsets_of,
)
from torchsmelt.dialects.onnx.registry import NEWEST_OPSET
from torchsmelt.dialects.torch import build, op_name
from torchsmelt.dialects.torch.types import BOOL, INT, NONE, ListType, ValueTensorType
from torchsmelt.passes.general.builder import (
    Builder,
    ValueLike,
    can_cast,
    insert,
    producer,
    replace,
)
from torchsmelt.passes.torch.refinement.attributes import python_value

TENSOR = ValueTensorType()
SEQUENCE = ListType(TENSOR)

_ENDLESS = 2**63 - 1

Values = Sequence[SSAValue]
Turn = Callable[[Builder, SSAValue, Values], tuple[SSAValue | bool, Values]]
"""From the index and the state, whether to go on, and the new state followed by what to collect."""


def converted(builder: Builder, value: SSAValue, kind: Attribute, node: Operation) -> SSAValue:
    if not can_cast(value.type, kind):
        raise error_at(node, f"expected a value of type {kind}, got {value.type}")
    return builder.value(value, kind)


def graph_of(node: Operation, region: int = 0) -> tuple[Block, Operation]:
    """A node's subgraph, and the op that ends it."""
    blocks = [*node.regions[region].blocks] if region < len(node.regions) else []
    end = blocks[0].last_op if len(blocks) == 1 else None
    if end is None or op_name(end) != "operator_terminator":
        raise error_at(node, "a subgraph is missing, or is not one block with a terminator")
    return blocks[0], end


def _node(
    builder: Builder, name: str, *operands: SSAValue, to: Attribute, **given: int
) -> SSAValue:
    named = {"name": StringAttr(f"onnx.{name}")}
    op = build("operator", operands, [to], builder.location, properties=named)
    numbers = {OPSET: NEWEST_OPSET, **{ATTRIBUTE_PREFIX + key: x for key, x in given.items()}}
    op.attributes.update({key: IntegerAttr(number, i64) for key, number in numbers.items()})
    return builder.insert(op)[0]


def _tensor(builder: Builder, value: SSAValue, node: Operation) -> SSAValue:
    return (
        value
        if isinstance(value.type, ValueTensorType)
        else converted(builder, value, TENSOR, node)
    )


def _varying(kind: Attribute) -> Attribute:
    """The type of a value that may have another shape on each path."""
    if isinstance(kind, ValueTensorType):
        return ValueTensorType(None, kind.dtype)
    return SEQUENCE if isinstance(kind, ListType) else kind


def _finish(node: Operation, builder: Builder, results: Values) -> None:
    if len(results) != len(node.results):
        raise error_at(node, f"its subgraph gives {len(results)} results, not {len(node.results)}")
    pairs = zip(results, node.result_types, strict=True)
    replace(node, [x if kind == NONE else converted(builder, x, kind, node) for x, kind in pairs])


def _take_graph(node: Operation, builder: Builder, arguments: Values, region: int = 0) -> Values:
    """Move a subgraph's ops to the builder's place, and give its results."""
    block, end = graph_of(node, region)
    if len(block.args) != len(arguments):
        raise error_at(node, f"its subgraph has {len(block.args)} inputs, not {len(arguments)}")
    for parameter, argument in zip(block.args, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    for op in list(block.ops)[:-1]:
        insert(op, builder.anchor)
    return list(end.operands)


def open_block(node: Operation, end: str, *kinds: Attribute) -> tuple[Region, Builder]:
    """A new region, and a builder that stands before its terminator."""
    block = Block([build(end, (), (), Builder(node).location)], arg_types=kinds)
    return Region(block), Builder(cast(Operation, block.last_op), node)


def convert_if(node: Operation) -> None:
    """The importer orders a node's regions by name, so the else branch is the first."""
    if len(node.operands) != 1:
        raise error_at(node, "expected one condition")
    builder, kinds, regions = Builder(node), list(map(_varying, node.result_types)), []
    condition = builder.emit("aten.Bool.Tensor", _tensor(builder, node.operands[0], node), to=BOOL)
    for side in (1, 0):
        region, inner = open_block(node, "prim.If.yield")
        values = _take_graph(node, inner, (), side)
        if len(values) != len(kinds):
            raise error_at(node, f"a branch gives {len(values)} results, not {len(kinds)}")
        kinds = [_varying(x.type) if k == NONE else k for x, k in zip(values, kinds, strict=True)]
        pairs = zip(values, kinds, strict=True)
        inner.anchor.operands = [converted(inner, *pair, node) for pair in pairs]
        regions.append(region)
    branch = build("prim.If", [condition], kinds, builder.location, regions=regions)
    _finish(node, builder, builder.insert(branch))


def _repeat(
    node: Operation, builder: Builder, trips: Any, begins: Any, state: Values, turn: Turn
) -> tuple[Values, Values]:
    """Build a loop. Gives its last state, and a sequence for each value that its turns collect."""
    kinds = [_varying(x.type) for x in state]
    region, inner = open_block(node, "prim.Loop.condition", INT, *kinds)
    goes_on, results = turn(inner, region.block.args[0], region.block.args[1:])
    if len(results) < len(state):
        raise error_at(node, f"its subgraph must give a new value for each of {len(state)} states")
    firsts = list(map(builder.value, state, kinds))
    nexts = [converted(inner, *pair, node) for pair in zip(results, kinds, strict=False)]
    for element in results[len(state) :]:
        so_far = region.block.insert_arg(SEQUENCE, len(region.block.args))
        firsts.append(_node(builder, "SequenceEmpty", to=SEQUENCE))
        nexts.append(_node(inner, "SequenceInsert", so_far, element, to=SEQUENCE))
    inner.anchor.operands = [inner.value(goes_on), *nexts]
    operands = [builder.value(trips), builder.value(begins), *firsts]
    loop = build(
        "prim.Loop", operands, [x.type for x in firsts], builder.location, regions=[region]
    )
    lasts = builder.insert(loop)
    return lasts[: len(state)], lasts[len(state) :]


def _stacked(builder: Builder, sequence: SSAValue, axis: int = 0) -> SSAValue:
    return _node(builder, "ConcatFromSequence", sequence, to=TENSOR, axis=axis, new_axis=1)


def convert_loop(node: Operation) -> None:
    """Without a condition among the node's inputs, that of the body is ignored."""
    builder = Builder(node)
    limit, condition = [*(None if x.type == NONE else x for x in node.operands), None, None][:2]
    if limit is None and condition is None:
        raise error_at(node, "with neither a count nor a condition, the loop would never end")

    def truth(builder: Builder, value: SSAValue) -> SSAValue:
        return builder.emit("aten.Bool.Tensor", _tensor(builder, value, node), to=BOOL)

    def turn(inner: Builder, index: SSAValue, state: Values) -> tuple[SSAValue | bool, Values]:
        counters: list[SSAValue] = []
        given: list[ValueLike] = [index, True]
        for value, declared in zip(given, graph_of(node)[0].arg_types, strict=False):
            shape = [1] if getattr(declared, "shape", None) == (1,) else []
            counters.append(inner.emit("aten.full", shape, value, *[None] * 4, to=TENSOR))
        results = _take_graph(node, inner, [*counters, *state])
        if not results:
            raise error_at(node, "its subgraph must give a condition")
        return truth(inner, results[0]) if condition else True, results[1:]

    trips = limit and builder.emit("aten.Int.Tensor", _tensor(builder, limit, node), to=INT)
    begins = truth(builder, condition) if condition else True
    state, collected = _repeat(node, builder, trips or _ENDLESS, begins, node.operands[2:], turn)
    _finish(node, builder, [*state, *(_stacked(builder, each) for each in collected)])


def _scan(
    node: Operation,
    builder: Builder,
    inputs: Values,
    count: int,
    body: Callable[[Builder, Values], Values],
    options: dict[str, Any],
) -> Values:
    """The last `count` inputs are scanned, and the others are the state."""

    def option(name: str, position: int) -> int:
        values = options.get(f"scan_{name}") or (0,) * (position + 1)
        if (
            not isinstance(values, tuple)
            or position >= len(values)
            or type(values[position]) is not int
        ):
            raise error_at(node, f"expected an integer in `scan_{name}` for each of its tensors")
        return cast(int, values[position])

    def directed(x: SSAValue, side: str, position: int) -> SSAValue:
        if not option(f"{side}_directions", position):
            return x
        return builder.emit("aten.flip", x, [option(f"{side}_axes", position)], to=TENSOR)

    def turn(inner: Builder, index: SSAValue, state: Values) -> tuple[bool, Values]:
        rows = [inner.emit("aten.select.int", x, axis, index, to=TENSOR) for x, axis in scanned]
        return True, body(inner, [*state, *rows])

    tensors = [_tensor(builder, x, node) for x in inputs[-count:]]
    scanned = [(directed(x, "input", k), option("input_axes", k)) for k, x in enumerate(tensors)]
    trips, *others = (builder.emit("aten.size.int", *each, to=INT) for each in scanned)
    for length in others:
        is_equal = builder.emit("aten.eq.int", length, trips, to=BOOL)
        builder.build("aten._assert_scalar", [is_equal, "the scanned inputs differ in length"])
    state, collected = _repeat(node, builder, trips, True, inputs[:-count], turn)
    stacks = (_stacked(builder, each, option("output_axes", k)) for k, each in enumerate(collected))
    return [*state, *(directed(each, "output", k) for k, each in enumerate(stacks))]


def convert_scan(node: Operation) -> None:
    """In opset 8, each tensor has a batch, which is one more scan around the first."""
    options = {key: python_value(node, key, x) for key, x in node_attributes(node).items()}
    is_batched, builder = opsets_of(node).get("", NEWEST_OPSET) < 9, Builder(node)
    count, inputs = options.get("num_scan_inputs"), node.operands[is_batched:]
    if type(count) is not int or not 0 < count <= len(inputs):
        raise error_at(node, f"expected a `num_scan_inputs` from 1 to {len(inputs)}")
    if is_batched and node.operands[0].type != NONE:
        raise error_at(node, "the input `sequence_lens` of opset 8 is not supported")
    options.setdefault("scan_input_directions", options.get("directions"))

    def scan(builder: Builder, inputs: Values) -> Values:
        return _scan(
            node, builder, inputs, count, lambda *given: _take_graph(node, *given), options
        )

    if is_batched:
        _finish(node, builder, _scan(node, builder, inputs, len(inputs), scan, {}))
    else:
        _finish(node, builder, scan(builder, inputs))


def convert_sequence_map(node: Operation) -> None:
    if not node.operands or not isinstance(node.operands[0].type, ListType):
        raise error_at(node, "expected a sequence")

    def turn(inner: Builder, index: SSAValue, state: Values) -> tuple[bool, Values]:
        place = inner.emit("aten.full", [], index, *[None] * 4, to=TENSOR)
        elements = [
            _node(inner, "SequenceAt", x, place, to=TENSOR) if isinstance(x.type, ListType) else x
            for x in node.operands
        ]
        return True, _take_graph(node, inner, elements)

    builder = Builder(node)
    length = _node(builder, "SequenceLength", node.operands[0], to=TENSOR)
    trips = builder.emit("aten.Int.Tensor", length, to=INT)
    _finish(node, builder, _repeat(node, builder, trips, True, (), turn)[1])


def look_through_split(node: Operation) -> None:
    """Let a node read the tensor that was split, so that the number of pieces may be dynamic."""
    split = producer(node.operands[0], "onnx.SplitToSequence") if node.operands else None
    if not split or not split.operands or len(node.results) != 1:
        return
    if node_name(node) == "ConcatFromSequence" and len(split.operands) > 1:
        return
    operands = split.operands[0], *node.operands[1:], *split.operands[1:]
    value = _node(Builder(node), f"_{node_name(node)}OfSplit", *operands, to=node.results[0].type)
    renamed = {f"split_{key}": x for key, x in node_attributes(split).items()}
    for key, attribute in (renamed | node_attributes(node)).items():
        cast(Operation, value.owner).attributes[ATTRIBUTE_PREFIX + key] = attribute
    replace(node, [value])


CONVERSIONS: dict[str, Callable[[Operation], None]] = {
    "If": convert_if,
    "Loop": convert_loop,
    "Scan": convert_scan,
    "SequenceMap": convert_sequence_map,
    **dict.fromkeys(["SequenceAt", "SequenceLength", "ConcatFromSequence"], look_through_split),
}
