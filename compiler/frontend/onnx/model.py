"""Reading an .onnx file: parsing it, putting it in a plain form, and importing that."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text import verify
from torchsmelt.dialects.text.file_kinds import Contents
from torchsmelt.frontend.onnx.functions import inline_functions
from torchsmelt.frontend.onnx.protos import Malformed, given_names, graphs_in, names_read, text
from torchsmelt.frontend.onnx.tensors import TensorStore
from torchsmelt.frontend.onnx.translation import place_of, translate


def import_file(
    contents: Contents, path: Path, infer_types: bool, for_linking: bool = False
) -> ModuleOp:
    """A module with one function. Weights in external data are views of their files.

    The types that a file declares for anything but its inputs are often out of date, so they are
    dropped. Our own refinement needs none; `infer_types` has ONNX supply them, for other tools.
    """
    model, store = ModelProto(), TensorStore(path if path.is_file() else None)
    try:
        model.ParseFromString(memoryview(contents))
        if not model.graph.output:
            raise DecodeError("it has no graph with outputs")
    except DecodeError as error:
        message = f"{path} is damaged or cut short, or is not an ONNX model"
        raise CompileError(Diagnostic(message, notes=[str(error)])) from None
    try:
        _take_tensors(model, store)
        inline_functions(model)
        _sort_nodes(model.graph)
        for graph in graphs_in(model.graph.node):
            _sort_nodes(graph)
        _forget_types(model.graph, keep_in_subgraphs=infer_types)
        if infer_types:
            with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
                model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        module = translate(model, store, path.name, for_linking)
    except Malformed as error:
        raise CompileError(Diagnostic(str(error), place_of(path.name, error.node))) from None
    verify(module)
    return module


def _take_tensors(model: ModelProto, store: TensorStore) -> None:
    """Hand every tensor to the store. Sparse ones become dense."""
    nodes = [*model.graph.node, *(node for each in model.functions for node in each.node)]
    inner = list(graphs_in(nodes))
    for graph in (model.graph, *inner):
        for tensor in graph.initializer:
            store.take(tensor)
        graph.initializer.extend(map(store.take_sparse, graph.sparse_initializer))
        del graph.sparse_initializer[:]
    for function in model.functions:
        for default in function.attribute_proto:
            _take_from(default, store)
    for node in (*nodes, *(node for graph in inner for node in graph.node)):
        try:
            for attribute in node.attribute:
                _take_from(attribute, store)
        except Malformed as error:
            raise Malformed(str(error), node) from None


def _take_from(attribute: AttributeProto, store: TensorStore) -> None:
    if attribute.ref_attr_name:
        return
    if attribute.type == AttributeProto.TENSOR:
        store.take(attribute.t)
    elif attribute.type == AttributeProto.SPARSE_TENSOR and attribute.name == "sparse_value":
        dense = store.take_sparse(attribute.sparse_tensor)
        attribute.CopyFrom(onnx.helper.make_attribute("value", dense))
    for tensor in attribute.tensors:
        store.take(tensor)


def _sort_nodes(graph: GraphProto) -> None:
    """ONNX asks for nodes in the order in which they can run, but ONNX Runtime does not."""
    nodes, given = list(graph.node), given_names(graph)
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in makers or name in given:
                raise Malformed(f"{text(name)} is defined twice", node)
            makers[name] = position
    needs = {
        position: [makers[name] for name in names_read(node) if name in makers]
        for position, node in enumerate(nodes)
    }
    if all(needed < position for position in needs for needed in needs[position]):
        return
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise Malformed("it depends on its own output", nodes[error.args[1][0]]) from None
    graph.ClearField("node")
    graph.node.extend(nodes[position] for position in order)


def _forget_types(main: GraphProto, keep_in_subgraphs: bool) -> None:
    """ONNX's inference takes the ranks of a subgraph's inputs from what is declared."""
    for graph in (main, *graphs_in(main.node)):
        del graph.value_info[:]
        for value in graph.output:
            value.ClearField("type")
        for value in () if graph is main else graph.input:
            for dimension in value.type.tensor_type.shape.dim:
                dimension.Clear()
            if not keep_in_subgraphs and value.type.HasField("tensor_type"):
                value.ClearField("type")
