"""Writing the ops of the torch dialect for FX nodes, with their operands."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch.fx import Graph, Node
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue

from torchsmelt.dialects.torch import (
    Device,
    TensorLiteral,
    build,
    constant,
    constant_value,
    find_schema,
    literal,
    types,
)
from torchsmelt.dialects.torch.views import READING_STRIDES, ROW_MAJOR
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.arithmetic import NUMBER_OPS, SAME
from torchsmelt.frontend.pytorch.calls import is_number, location, scalar_overload, schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload
from torchsmelt.frontend.pytorch.values import ANY_TENSOR, array_of, dtype_of, type_of

_INLINE_ELEMENTS = 16
_UNTYPED_EXTRAS = (aten.embedding_bag, aten._native_batch_norm_legit_functional)

_NUMBER_TYPES = (types.BOOL, types.INT, types.FLOAT)
_WIDENINGS: dict[Attribute, str] = {types.BOOL: "aten.Int.bool", types.INT: "aten.Float.Scalar"}
_ENUMERATIONS = (
    (torch.strided, torch.sparse_coo),
    (torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d),
)
_ELEMENT_TYPES = {
    "Tensor": ANY_TENSOR,
    "Optional[Tensor]": types.OptionalType(ANY_TENSOR),
    "bool": types.BOOL,
    "float": types.FLOAT,
    "number": types.NUMBER,
    "str": types.STR,
}


def weight(tensor: torch.Tensor, name: str, keeps_name: bool = False) -> TensorLiteral:
    is_resource = keeps_name or tensor.numel() > _INLINE_ELEMENTS
    return TensorLiteral.of(array_of(tensor), name if is_resource else None)


def _has_untrusted_extras(node: Node) -> bool:
    """Whether the examples of the results after the first follow strides or disagree with eager."""
    op = overload(node)
    dtypes = {tensor.dtype for read in node.all_input_nodes for tensor in example_tensors(read)}
    is_mixed_norm = "_norm" in op._opname and "backward" not in op._opname and len(dtypes) > 1
    return is_mixed_norm or op.overloadpacket in _UNTYPED_EXTRAS


def mutable(kind: Attribute) -> Attribute:
    if isinstance(kind, types.TensorType):
        return types.NonValueTensorType(kind.shape, kind.dtype)
    return types.ListType(mutable(ANY_TENSOR))


class BlockWriter:
    """Appends the ops for FX nodes to one block."""

    def __init__(
        self, block: Block, special: Mapping[Any, Any], constants: dict[Any, SSAValue]
    ) -> None:
        """`special` has a function for each target of a node that is not simply an op."""
        self.block = block
        self.special = special
        self.constants = constants
        self.values: dict[Node, Any] = {}
        self.location: builtin.LocationAttr = builtin.UNKNOWN_LOC

    def run(self, graph: Graph, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        for node, argument in zip(graphs.placeholders(graph), arguments, strict=True):
            self.values[node] = self.cast(argument, type_of(example(node)))
        for node in graph.nodes:
            if node.op == "call_function":
                self.location = location(node)
                self.values[node] = self.translate(node)
        return [self.value(result) for result in graphs.results(graph)]

    def translate(self, node: Node) -> Any:
        if node.target in self.special:
            return self.special[node.target](self, node, *node.args)
        if node.target in NUMBER_OPS:
            return self.arithmetic(node.target, [self.value(a) for a in node.args], example(node))
        op = scalar_overload(node) or overload(node)
        given = zip(op._schema.arguments, graphs.named_arguments(node).values(), strict=True)
        operands = [self.operand(node, parameter, argument) for parameter, argument in given]
        returned, count = example(node), len(op._schema.returns)
        examples = [returned] if count == 1 else returned or [None] * count
        # An op leaves a result undefined by giving None for it.
        kinds = [ANY_TENSOR if value is None else type_of(value) for value in examples]
        if _has_untrusted_extras(node):
            kinds[1:] = [ANY_TENSOR] * (count - 1)
        is_view = bool(operands) and isinstance(operands[0].type, types.NonValueTensorType)
        typed = partial(map, mutable) if is_view else iter
        results = self.emit(schema_name(node), operands, [*typed(kinds)])
        values = [
            self.emit("prim.ListUnpack", [result], [*typed(map(type_of, each))])
            if isinstance(each, list | tuple)
            else result
            for result, each in zip(results, examples, strict=True)
        ]
        return values[0] if count == 1 else values

    def add(self, op: Operation) -> Sequence[SSAValue]:
        self.block.add_op(op)
        return op.results

    def emit(
        self, name: str, operands: Sequence[SSAValue], kinds: Sequence[Attribute], **parts: Any
    ) -> Sequence[SSAValue]:
        op = build(name, operands, kinds, self.location, **parts)
        if name in READING_STRIDES:
            op.attributes[ROW_MAJOR] = builtin.UnitAttr()
        return self.add(op)

    def value(self, argument: Any) -> SSAValue:
        """The value of a node or of a constant."""
        if isinstance(argument, complex):
            parts = [self.value(float(part)) for part in (argument.real, argument.imag)]
            return self.emit("aten.Complex.float_float", parts, [types.NUMBER])[0]
        if not isinstance(argument, Node):
            key = type(argument), repr(argument)
            if key not in self.constants:
                self.constants[key] = self.add(constant(plain(argument), self.location))[0]
            return self.constants[key]
        if argument not in self.values:
            meta = argument.meta
            name, keeps_name = meta.get("key", argument.name), meta.get("named", False)
            contents = weight(meta["attribute"], name, keeps_name)
            self.values[argument] = self.add(literal(contents, self.location))[0]
        value: SSAValue = self.values[argument]
        return value

    def operand(self, node: Node, parameter: Any, argument: Any) -> SSAValue:
        if argument is None:
            return self.value(None)
        kind = parameter.type
        kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
        if not isinstance(kind, torch.ListType):
            return self.element(node, str(kind), argument)
        element = str(kind.getElementType())
        if isinstance(argument, Node) and isinstance(example(argument), list | tuple):
            items = list(self.values[argument])
        else:
            listed = argument if isinstance(argument, list | tuple) else [argument] * parameter.N
            items = [self.element(node, element, item) for item in listed]
        listed_type = types.ListType(_ELEMENT_TYPES.get(element, types.INT))
        return self.emit("prim.ListConstruct", items, [listed_type])[0]

    def element(self, node: Node, kind: str, argument: Any) -> SSAValue:
        if kind == "Tensor" and is_number(argument):
            return self.wrapped_number(node, argument)
        if kind in ("int", "float") and is_number(argument):
            if not isinstance(argument, Node):
                return self.value(float(argument) if kind == "float" else int(argument))
            return self.widened(self.value(argument), types.FLOAT if kind == "float" else types.INT)
        return self.value(bool(argument) if kind == "bool" and type(argument) is int else argument)

    def wrapped_number(self, node: Node, number: Any) -> SSAValue:
        """A 0-d tensor that takes part in the node's type promotion as the number does."""
        kinds = (*_NUMBER_TYPES, types.NUMBER)
        stand_in = (True, 1, 1.0, 1j)[kinds.index(type_of(example(number)))]
        tensors = [t for read in node.all_input_nodes for t in example_tensors(read)]
        dtype = torch.result_type(tensors[0] if tensors else stand_in, stand_in)
        return self.as_tensor(self.value(number), dtype)

    def as_tensor(self, number: SSAValue, dtype: torch.dtype) -> SSAValue:
        operands = [number, *map(self.value, (dtype, None, None, None))]
        kind = types.ValueTensorType((), dtype_of(dtype))
        return self.emit("aten.scalar_tensor", operands, [kind])[0]

    def widened(self, value: SSAValue, kind: Attribute) -> SSAValue:
        while _NUMBER_TYPES.index(value.type) < _NUMBER_TYPES.index(kind):
            wider = _NUMBER_TYPES[_NUMBER_TYPES.index(value.type) + 1]
            value = self.emit(_WIDENINGS[value.type], [value], [wider])[0]
        return value

    def arithmetic(self, function: Any, operands: list[SSAValue], result: Any) -> SSAValue:
        widest = max(_NUMBER_TYPES.index(operand.type) for operand in operands)
        spellings = zip(_NUMBER_TYPES[widest:], NUMBER_OPS[function][widest:], strict=True)
        kind, name = next((kind, name) for kind, name in spellings if name)
        operands = [self.widened(operand, kind) for operand in operands]
        if name == SAME:
            return operands[0]
        if function is round:
            rounded = self.emit(name, operands, [types.FLOAT])
            return self.emit("aten.Int.float", rounded, [types.INT])[0]
        if function is operator.pow and kind == types.INT:
            exponent = constant_value(operands[1])
            if isinstance(exponent, int) and exponent > 0:  # This keeps a size an expression.
                factors = operands[:1] * exponent
                return reduce(lambda a, b: self.emit("aten.mul.int", [a, b], [kind])[0], factors)
        if (schema := find_schema(name)) and schema.arguments[0].type == "Tensor":
            dtype = torch.int64 if kind == types.INT else torch.float64
            tensors = [self.as_tensor(operand, dtype) for operand in operands]
            return self.emit("aten.item", self.emit(name, tensors, [tensors[0].type]), [kind])[0]
        return self.emit(name, operands, [type_of(result)])[0]

    def cast(self, value: SSAValue, kind: Attribute) -> SSAValue:
        if value.type == kind or not isinstance(kind, types.TensorType):
            return value
        return self.emit("tensor_static_info_cast", [value], [kind])[0]

    def nested(self, argument_types: Sequence[Attribute] = ()) -> "BlockWriter":
        body = BlockWriter(Block(arg_types=argument_types), self.special, dict(self.constants))
        body.location = self.location
        return body


def plain(argument: Any) -> Any:
    """An argument as TorchScript spells it."""
    if isinstance(argument, torch.dtype):
        dtype = dtype_of(argument)
        return dtype and dtype.code
    if isinstance(argument, torch.device):
        return Device(argument)
    if isinstance(argument, torch.layout | torch.memory_format):
        return next(members.index(argument) for members in _ENUMERATIONS if argument in members)
    is_past_int64 = isinstance(argument, int) and abs(argument + 0.5) > 2**63
    return float(argument) if is_past_int64 else argument
