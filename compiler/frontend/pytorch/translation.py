"""From an FX graph to a function of the torch dialect."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from types import MappingProxyType
from typing import Any

import torch
from torch.fx import Graph, Node
from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.torch import (
    Device,
    ShapeMap,
    TensorLiteral,
    bind_symbolic_shape,
    build,
    constant,
    constant_value,
    find_schema,
    literal,
    symbolic_int,
    types,
)
from torchsmelt.dialects.torch.views import READING_STRIDES, ROW_MAJOR
from torchsmelt.frontend.pytorch import graphs, mutation
from torchsmelt.frontend.pytorch.arithmetic import NUMBER_OPS, SAME
from torchsmelt.frontend.pytorch.calls import is_number, location, scalar_overload, schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload
from torchsmelt.frontend.pytorch.values import ANY_TENSOR, array_of, dtype_of, size_of, type_of
from torchsmelt.passes.torch.refinement.attributes import DEFAULT_DTYPE

AttributesByPosition = Mapping[int, Mapping[str, Attribute]]
"""The attributes of some arguments or results, by position."""

STACKING = (torch.ops.higher_order.scan, torch.ops.higher_order.map_impl)
STACKS = "stacks"
"""These ops stack the results of their turns, in tensors that they must get by this keyword."""

_NOTHING: Mapping[Any, Any] = MappingProxyType({})
_INT64_MAX = 2**63 - 1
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


def translate(
    graph: Graph,
    ranges: Mapping[Any, Any] = _NOTHING,
    argument_attributes: AttributesByPosition = _NOTHING,
    result_attributes: AttributesByPosition = _NOTHING,
    function_attributes: Mapping[str, Attribute] = _NOTHING,
) -> builtin.ModuleOp:
    """A module whose function `main` is `graph`. `ranges` has the bounds of its symbols.

    PyTorch's default dtype must be the one under which the graph was traced.
    """
    inputs = graphs.placeholders(graph)
    block = Block(arg_types=[type_of(example(node)) for node in inputs])
    body = _BlockWriter(block, {})
    body.bind_shapes(inputs, ranges)
    results = body.run(graph, block.args)
    block.add_op(ReturnOp(*results))
    function = FuncOp(
        "main",
        (block.arg_types, [result.type for result in results]),
        Region(block),
        arg_attrs=_by_position(argument_attributes, len(inputs)),
        res_attrs=_by_position(result_attributes, len(results)),
    )
    function.attributes.update(function_attributes)
    if (default := dtype_of(torch.get_default_dtype())) and default is not DType.float32:
        function.attributes[DEFAULT_DTYPE] = scalar_type(default)
    function.attributes["torch.assume_strict_symbolic_shapes"] = builtin.UnitAttr()
    return builtin.ModuleOp([function])


def is_structural(node: Node) -> bool:
    """Whether the node is translated here, and needs no definition of an op."""
    return node.op != "call_function" or node.target in _SPECIAL or node.target in NUMBER_OPS


def weight(tensor: torch.Tensor, name: str, keeps_name: bool = False) -> TensorLiteral:
    is_resource = keeps_name or tensor.numel() > _INLINE_ELEMENTS
    return TensorLiteral.of(array_of(tensor), name if is_resource else None)


def _by_position(
    attributes: AttributesByPosition, count: int
) -> builtin.ArrayAttr[builtin.DictionaryAttr] | None:
    entries = (
        builtin.DictionaryAttr(dict(attributes.get(position, {}))) for position in range(count)
    )
    return builtin.ArrayAttr(entries) if attributes else None


def _has_untrusted_extras(node: Node) -> bool:
    """Whether the examples of the results after the first follow strides or disagree with eager."""
    op = overload(node)
    dtypes = {tensor.dtype for read in node.all_input_nodes for tensor in example_tensors(read)}
    is_mixed_norm = "_norm" in op._opname and "backward" not in op._opname and len(dtypes) > 1
    return is_mixed_norm or op.overloadpacket in _UNTYPED_EXTRAS


def _mutable(kind: Attribute) -> Attribute:
    if isinstance(kind, types.TensorType):
        return types.NonValueTensorType(kind.shape, kind.dtype)
    return types.ListType(_mutable(ANY_TENSOR))


class _BlockWriter:
    """Appends the ops for FX nodes to one block."""

    def __init__(self, block: Block, constants: dict[Any, SSAValue]) -> None:
        self.block = block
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
        if node.target in _SPECIAL:
            return _SPECIAL[node.target](self, node, *node.args)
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
        typed = partial(map, _mutable) if is_view else iter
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

    def bind_shapes(self, inputs: Sequence[Node], ranges: Mapping[Any, Any]) -> None:
        declared: dict[sizes.Symbol, SSAValue] = {}
        opaque: dict[Any, sizes.Size] = {}
        for node, argument in zip(inputs, self.block.args, strict=True):
            if not isinstance(argument.type, types.TensorType):
                continue
            known = []
            for dim, traced in enumerate(example(node).shape):
                if (size := size_of(traced, ranges)) is None:
                    size = opaque.setdefault(traced.node.expr, sizes.symbol(f"{node.name}_{dim}"))
                known.append(size)
            if symbols := sorted(sizes.symbols(*known), key=lambda symbol: symbol.name):
                for symbol in symbols:
                    if symbol not in declared:
                        declared[symbol] = self.add(symbolic_int(symbol))[0]
                shape_map = ShapeMap.of(known, symbols)
                assert shape_map
                self.add(bind_symbolic_shape(argument, [declared[s] for s in symbols], shape_map))

    def nested(self, argument_types: Sequence[Attribute] = ()) -> "_BlockWriter":
        body = _BlockWriter(Block(arg_types=argument_types), dict(self.constants))
        body.location = self.location
        return body

    def truth(self, value: SSAValue) -> SSAValue:
        if value.type == types.BOOL:
            return value
        name = "aten.Bool.int" if value.type == types.INT else "aten.Bool.Tensor"
        return self.emit(name, [value], [types.BOOL])[0]

    def getitem(self, node: Node, sequence: Node, index: int) -> Any:
        return self.values[sequence][index]

    def to_tensor(self, node: Node, value: Node) -> SSAValue:
        kind = type_of(example(node))
        contents = self.cast(self.value(value), kind)
        return self.emit("copy.to_tensor", [contents], [_mutable(kind)])[0]

    def to_vtensor(self, node: Node, tensor: Node) -> SSAValue:
        return self.emit("copy.to_vtensor", [self.value(tensor)], [type_of(example(node))])[0]

    def overwrite(self, node: Node, tensor: Node, value: Node) -> None:
        contents = self.cast(self.value(value), type_of(example(tensor)))
        self.emit("overwrite.tensor.contents", [contents, self.value(tensor)], [])

    def assertion(self, node: Node, holds: Any, message: str = "an assertion failed") -> None:
        properties = {"message": builtin.StringAttr(message)}
        self.emit("runtime.assert", [self.truth(self.value(holds))], [], properties=properties)

    def total(self, node: Node, *terms: Any) -> SSAValue:
        values = [self.value(term) for term in torch.utils._pytree.tree_leaves(terms)]
        return reduce(lambda a, b: self.arithmetic(operator.add, [a, b], example(node)), values)

    def choice(self, node: Node, condition: Any, *choices: Any) -> SSAValue:
        regions = [Region(Block([build("prim.If.yield", [self.value(c)])])) for c in choices]
        kinds = [type_of(example(node))]
        return self.emit("prim.If", [self.value(condition)], kinds, regions=regions)[0]

    def cond(self, node: Node, condition: Any, *rest: Any) -> Sequence[SSAValue]:
        *branches, operands = rest
        arguments = [self.value(operand) for operand in operands]
        test = self.truth(self.value(condition))
        kinds = [type_of(result) for result in example(node)]
        regions = []
        for branch in branches:
            body = self.nested()
            results = body.run(branch.meta["graph"], arguments)
            body.emit("prim.If.yield", list(map(body.cast, results, kinds)), [])
            regions.append(Region(body.block))
        return self.emit("prim.If", [test], kinds, regions=regions)

    def while_loop(
        self, node: Node, test: Node, step: Node, initial: Sequence[Any], others: Sequence[Any]
    ) -> Sequence[SSAValue]:
        kinds = [type_of(result) for result in example(node)]
        carried = list(map(self.cast, map(self.value, initial), kinds))
        captured = [self.value(operand) for operand in others]
        (starts,) = self.run(test.meta["graph"], carried + captured)
        body = self.nested([types.INT, *kinds])
        results = body.run(step.meta["graph"], [*body.block.args[1:], *captured])
        results = list(map(body.cast, results, kinds))
        (continues,) = body.run(test.meta["graph"], results + captured)
        body.emit("prim.Loop.condition", [body.truth(continues), *results], [])
        operands = [self.value(_INT64_MAX), self.truth(starts), *carried]
        return self.emit("prim.Loop", operands, kinds, regions=[Region(body.block)])

    def scan(
        self, node: Node, step: Node, initial: Sequence[Any], rows: Sequence[Any], others: Any
    ) -> list[SSAValue | None]:
        examples = example(node)
        kinds = [type_of(result) for result in examples if result is not None]
        empty_stacks: Any = node.kwargs[STACKS]
        first = list(map(self.cast, map(self.value, [*initial, *empty_stacks]), kinds))
        sequences, captured = list(map(self.value, rows)), list(map(self.value, others))
        zero, always, split = self.value(0), self.value(True), len(initial)
        (length,) = self.emit("aten.size.int", [sequences[0], zero], [types.INT])
        body = self.nested([types.INT, *kinds])
        turn, *carried = body.block.args
        slices = [body.emit("aten.select.int", [x, zero, turn], [ANY_TENSOR])[0] for x in sequences]
        results = body.run(step.meta["graph"], [*carried[:split], *slices, *captured])
        results = [x for x, kept in zip(results, examples, strict=True) if kept is not None]
        stacks = map(partial(body.with_row, turn), carried[split:], results[split:])
        following = map(body.cast, [*results[:split], *stacks], kinds)
        body.emit("prim.Loop.condition", [always, *following], [])
        operands = [length, always, *first]
        last = iter(self.emit("prim.Loop", operands, kinds, regions=[Region(body.block)]))
        return [None if result is None else next(last) for result in examples]

    def map_rows(self, node: Node, step: Node, rows: Any, others: Any) -> list[SSAValue | None]:
        return self.scan(node, step, [], rows, others)

    def with_row(self, position: SSAValue, stack: SSAValue, row: SSAValue) -> SSAValue:
        index = self.as_tensor(position, torch.int64)
        indices = self.emit("prim.ListConstruct", [index], [types.ListType(ANY_TENSOR)])
        operands = [stack, *indices, row, self.value(False)]
        return self.emit("aten.index_put.hacked_twin", operands, [stack.type])[0]


_SPECIAL: dict[Any, Any] = {
    operator.getitem: _BlockWriter.getitem,
    mutation.to_tensor: _BlockWriter.to_tensor,
    mutation.to_vtensor: _BlockWriter.to_vtensor,
    mutation.overwrite: _BlockWriter.overwrite,
    aten._assert_scalar.default: _BlockWriter.assertion,
    aten._assert_async.default: _BlockWriter.assertion,
    aten._assert_async.msg: _BlockWriter.assertion,
    torch.sym_sum: _BlockWriter.total,
    torch.sym_ite: _BlockWriter.choice,
    torch.ops.higher_order.cond: _BlockWriter.cond,
    torch.ops.higher_order.while_loop: _BlockWriter.while_loop,
    torch.ops.higher_order.scan: _BlockWriter.scan,
    torch.ops.higher_order.map_impl: _BlockWriter.map_rows,
}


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
