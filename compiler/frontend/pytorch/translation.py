"""From an FX graph to a function of the torch dialect."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import torch
from torch.fx import Graph, Node
from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.torch import ShapeMap, bind_symbolic_shape, symbolic_int, types
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.block_writer import BlockWriter
from torchsmelt.frontend.pytorch.graphs import example
from torchsmelt.frontend.pytorch.structure import SPECIAL
from torchsmelt.frontend.pytorch.values import dtype_of, size_of, type_of
from torchsmelt.passes.torch.refinement.attributes import DEFAULT_DTYPE

AttributesByPosition = Mapping[int, Mapping[str, Attribute]]
"""The attributes of some arguments or results, by position."""

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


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
    body = BlockWriter(block, SPECIAL, {})
    _bind_shapes(body, inputs, ranges)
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


def _by_position(
    attributes: AttributesByPosition, count: int
) -> builtin.ArrayAttr[builtin.DictionaryAttr] | None:
    entries = (
        builtin.DictionaryAttr(dict(attributes.get(position, {}))) for position in range(count)
    )
    return builtin.ArrayAttr(entries) if attributes else None


def _bind_shapes(writer: BlockWriter, inputs: Sequence[Node], ranges: Mapping[Any, Any]) -> None:
    declared: dict[sizes.Symbol, SSAValue] = {}
    opaque: dict[Any, sizes.Size] = {}
    for node, argument in zip(inputs, writer.block.args, strict=True):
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
                    declared[symbol] = writer.add(symbolic_int(symbol))[0]
            shape_map = ShapeMap.of(known, symbols)
            assert shape_map
            writer.add(bind_symbolic_shape(argument, [declared[s] for s in symbols], shape_map))
