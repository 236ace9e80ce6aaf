"""From an ONNX graph to a function of `torch.operator "onnx.*"`, in torch-mlir's spelling."""

import re
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, LocationAttr, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from torchsmelt.dialects import torch
from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.core.limits import MAX_RANK
from torchsmelt.dialects.diagnostics import file_location
from torchsmelt.dialects.onnx.nodes import DOMAIN
from torchsmelt.dialects.torch import ShapeMap, TensorLiteral, types
from torchsmelt.frontend.onnx.protos import (
    Malformed,
    domain_of,
    names_read_in,
    node_label,
    subgraphs,
    text,
)
from torchsmelt.frontend.onnx.tensors import TensorStore, dtype_of

_SI64 = builtin.IntegerType(64, builtin.Signedness.SIGNED)
_INLINE_ELEMENTS = 16
_KNOWN_DOMAINS = ("com.microsoft", "ai.onnx.ml")

_TENSOR = types.ValueTensorType(None, None)
_SEQUENCE = types.ListType(_TENSOR)
_GIVING_SEQUENCES = {
    *(f"Sequence{action}" for action in ("Construct", "Empty", "Erase", "Insert", "Map")),
    "SplitToSequence",
}


def translate(
    model: ModelProto, store: TensorStore, filename: str, for_linking: bool = False
) -> builtin.ModuleOp:
    """The model has no functions, its nodes are in order, and `store` has taken its tensors.

    With `for_linking`, each initialiser of the main graph is a resource under its very name.
    """
    graph, opsets = model.graph, {domain_of(o.domain): o.version for o in model.opset_import}
    held = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in held]
    block = Block(arg_types=[_input_type(value.type, text(value.name)) for value in inputs])
    location = place_of(filename, None)
    _bind_dimensions(block, [value.type for value in inputs], location)
    values = ChainMap[str, SSAValue](dict(zip((v.name for v in inputs), block.args, strict=True)))
    results = _GraphWriter(store, filename, opsets, block, values).run(graph, for_linking)
    block.add_op(end := ReturnOp(*results))
    function = FuncOp(
        text(graph.name) or "main",
        (block.arg_types, end.operand_types),
        Region(block),
        arg_attrs=_names([value.name for value in inputs]),
        res_attrs=_names([value.name for value in graph.output]),
    )
    function.location = end.location = location
    meta: dict[str, Attribute] = {
        "ir_version": _integer(model.ir_version),
        "producer_name": StringAttr(text(model.producer_name)),
        "producer_version": StringAttr(text(model.producer_version)),
    }
    if "" in opsets:
        meta["opset_version"] = _integer(opsets[""])
    if others := {domain: _integer(version) for domain, version in opsets.items() if domain}:
        meta["opset_versions"] = DictionaryAttr(others)
    function.attributes.update({f"torch.onnx_meta.{key}": meta[key] for key in sorted(meta)})
    return builtin.ModuleOp([function])


def place_of(filename: str, node: NodeProto | None) -> LocationAttr:
    """A file without lines has its places spelt out in the name."""
    return file_location(f"{filename}, {node_label(node)}" if node else filename, 0, 0)


class _GraphWriter:
    """Appends the ops for a graph's nodes to one block."""

    def __init__(
        self,
        store: TensorStore,
        filename: str,
        opsets: dict[str, int],
        block: Block,
        values: ChainMap[str, SSAValue],
    ) -> None:
        self.store, self.filename, self.opsets = store, filename, opsets
        self.block, self.values = block, values
        self.constants: dict[Hashable, SSAValue] = {}

    def run(self, graph: GraphProto, keeps_names: bool = False) -> list[SSAValue]:
        used, location = set(names_read_in(graph)), place_of(self.filename, None)
        make = self._named_constant if keeps_names else self._constant
        for tensor in graph.initializer:
            if tensor.name in used and tensor.name not in self.values.maps[0]:
                self.values[tensor.name] = make(tensor, tensor.name, location)
        self.values[""] = self._add(torch.constant(None))[0]
        inferred = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        for node in graph.node:
            try:
                results = self._node(node, inferred)
            except Malformed as error:
                raise Malformed(str(error), error.node or node) from None
            self.values.update({n: r for n, r in zip(node.output, results, strict=True) if n})
        return [self._value(output.name or "an output without a name") for output in graph.output]

    def _add(self, op: Operation) -> Sequence[SSAValue]:
        self.block.add_op(op)
        return op.results

    def _value(self, name: str) -> SSAValue:
        if name not in self.values:
            raise Malformed(f"no input, initialiser or node gives {text(name)}")
        return self.values[name]

    def _operator(self, name: str, attributes: dict[str, Attribute], **parts: Any) -> Operation:
        op = torch.build("operator", properties={"name": StringAttr(f"onnx.{name}")}, **parts)
        op.attributes.update({f"torch.onnx.{key}": attributes[key] for key in sorted(attributes)})
        return op

    def _literal(self, tensor: TensorProto, name: str) -> TensorLiteral:
        array = self.store.array(tensor)
        key = re.sub(r"[^\w.]", "_", name if name.isidentifier() else f"_{name}", flags=re.ASCII)
        return TensorLiteral.of(array, key if array.size > _INLINE_ELEMENTS else None)

    def _constant(self, tensor: TensorProto, name: str, location: LocationAttr) -> SSAValue:
        """Exporters repeat a few small constants thousands of times, so equal ones are shared."""
        place = tuple(entry.value for entry in tensor.external_data)
        key = tensor.data_type, tuple(tensor.dims), tensor.raw_data, place
        if key not in self.constants:
            self.constants[key] = self._holding(self._literal(tensor, text(name)), location)
        return self.constants[key]

    def _named_constant(self, tensor: TensorProto, name: str, location: LocationAttr) -> SSAValue:
        return self._holding(TensorLiteral.of(self.store.array(tensor), text(name)), location)

    def _holding(self, value: TensorLiteral, location: LocationAttr) -> SSAValue:
        parts = {"result_types": [value.type], "location": location}
        return self._add(self._operator("Constant", {"value": value}, **parts))[0]

    def _node(self, node: NodeProto, inferred: dict[str, TypeProto]) -> Sequence[SSAValue]:
        name, location = self._op_name(node), place_of(self.filename, node)
        held = [each for each in node.attribute if each.type != AttributeProto.GRAPH]
        form = name, len(node.input), len(node.output), [(each.name, each.type) for each in held]
        if form == ("Constant", 0, 1, [("value", AttributeProto.TENSOR)]):
            return [self._constant(held[0].t, node.output[0], location)]
        operands = list(map(self._value, node.input))
        regions = [self._region(graph, location) for graph in subgraphs(node)]
        kinds = [
            _type(inferred.get(output), text(output)) or _kind(name, position, operands, regions)
            if output
            else types.NONE
            for position, output in enumerate(node.output)
        ]
        attributes = {text(each.name): self._attribute(each) for each in held}
        parts = {"operands": operands, "result_types": kinds, "regions": regions}
        op = self._operator(name, attributes, location=location, **parts)
        if (domain := domain_of(node.domain)) in _KNOWN_DOMAINS:
            op.attributes[DOMAIN] = StringAttr(domain)
        return self._add(op)

    def _op_name(self, node: NodeProto) -> str:
        """torch-mlir leaves out every domain. An unknown one stays, to be seen in errors."""
        domain, name = domain_of(node.domain), text(node.op_type)
        if domain not in self.opsets:
            raise Malformed(f"the model imports no opset for the domain {domain or 'ai.onnx'}")
        return name if domain in ("", *_KNOWN_DOMAINS) else f"{domain}.{name}"

    def _region(self, graph: GraphProto, location: LocationAttr) -> Region:
        kinds = [_type(value.type, text(value.name)) or _TENSOR for value in graph.input]
        block = Block(arg_types=kinds)
        given = dict(zip((value.name for value in graph.input), block.args, strict=True))
        values = self.values.new_child(given)  # type: ignore[arg-type]
        results = _GraphWriter(self.store, self.filename, self.opsets, block, values).run(graph)
        block.add_op(torch.build("operator_terminator", results, (), location))
        return Region(block)

    def _attribute(self, attribute: AttributeProto) -> Attribute:
        kinds: list[tuple[int, int, str, str, Callable[[Any], Attribute]]] = [
            (attribute.INT, attribute.INTS, "i", "ints", _integer),
            (attribute.FLOAT, attribute.FLOATS, "f", "floats", _float),
            (attribute.STRING, attribute.STRINGS, "s", "strings", lambda s: StringAttr(text(s))),
            (attribute.TENSOR, attribute.TENSORS, "t", "tensors", lambda t: self._literal(t, "")),
        ]
        for one, many, field, fields, convert in kinds:
            if attribute.type == one and not attribute.ref_attr_name:
                return convert(getattr(attribute, field))
            if attribute.type == many and not attribute.ref_attr_name:
                return ArrayAttr(map(convert, getattr(attribute, fields)))
        name = text(attribute.name)
        if attribute.type == attribute.TYPE_PROTO and (kind := _type(attribute.tp, name)):
            return kind
        raise Malformed(f"the attribute {name} has no value of a kind that can be imported")


def _integer(number: int) -> Attribute:
    return builtin.IntegerAttr(number, _SI64)


def _float(number: float) -> Attribute:
    return builtin.FloatAttr(number, builtin.f32)


def _names(names: Sequence[str]) -> ArrayAttr[DictionaryAttr] | None:
    marks = [DictionaryAttr({convention.NAME: StringAttr(text(name))}) for name in names]
    return ArrayAttr(marks) if marks else None


def _type(proto: TypeProto | None, name: str) -> Attribute | None:
    """None if nothing is declared."""
    match proto and proto.WhichOneof("value"):
        case "tensor_type" if proto:
            tensor = proto.tensor_type
            dtype = dtype_of(tensor.elem_type, name) if tensor.elem_type else None
            if len(tensor.shape.dim) > MAX_RANK:
                raise Malformed(f"{name} has more than {MAX_RANK} dimensions")
            shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
                for dim in tensor.shape.dim
            )
            return types.ValueTensorType(shape if tensor.HasField("shape") else None, dtype)
        case "sequence_type" if proto:
            return types.ListType(_type(proto.sequence_type.elem_type, name) or _TENSOR)
        case "optional_type" if proto:
            return types.OptionalType(_type(proto.optional_type.elem_type, name) or _TENSOR)
        case str(kind):
            raise Malformed(f"{name} is of a {kind.replace('_', ' ')}, which cannot be compiled")
    return None


def _input_type(proto: TypeProto, name: str) -> Attribute:
    if (kind := _type(proto, f"the input {name}")) is None:
        raise Malformed(f"the input {name} has no type")
    return kind


def _kind(op: str, result: int, operands: Sequence[SSAValue], bodies: list[Region]) -> Attribute:
    """Whether a result with no inferred type is a tensor, a sequence, or an optional one."""
    first = operands[0].type if operands else _TENSOR
    if op in _GIVING_SEQUENCES:
        return _SEQUENCE
    if op == "Optional":
        return types.OptionalType(first)
    if op == "OptionalGetElement":
        return first.element if isinstance(first, types.OptionalType) else first
    if op in ("If", "Loop") and bodies and (end := bodies[0].block.last_op):
        yielded = end.operand_types[result + (op == "Loop") :]
        first = yielded[0] if yielded else _TENSOR
    is_passed_on = op in ("If", "Loop", "Identity") and isinstance(first, types.ContainerType)
    return first if is_passed_on else _TENSOR


def _bind_dimensions(block: Block, protos: Sequence[TypeProto], location: LocationAttr) -> None:
    """Give each dynamic dimension of the arguments a symbol, which those of one name share."""
    declared: dict[object, SSAValue] = {}
    for argument, proto in zip(block.args, protos, strict=True):
        dims, symbols = proto.tensor_type.shape.dim, list[SSAValue]()
        formulas: list[int | str] = []
        for dim, size in zip(dims, getattr(argument.type, "shape", None) or (), strict=True):
            formulas.append(f"s{len(symbols)}" if size is None else size)
            if size is not None:
                continue
            # Some exporters write such words for every size that they do not know.
            name = "" if dim.dim_param in ("?", "-1", "None") else text(dim.dim_param)
            key = name or (argument, len(formulas))
            if key not in declared:
                symbol = sizes.Symbol(name or f"s{len(declared)}")
                block.add_op(declaration := torch.symbolic_int(symbol, location))
                declared[key] = declaration.results[0]
            symbols.append(declared[key])
        if symbols:
            shape = ShapeMap(len(symbols), tuple(formulas))
            block.add_op(torch.bind_symbolic_shape(argument, symbols, shape, location))
