"""Spelling out the writes of an FX graph, for `torch-maximize-value-semantics` to remove.

The examples tell what the IR could only guess: whether a `reshape` or a `to` gave a view. So each
tensor that is written becomes a mutable one, on which there are only sure views, reads and
overwrites. How a write reaches the other views is left to the pass.
"""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch.views import SAME_TENSOR, SURE_VIEWS, VIEWS, Shares
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.calls import location, op_name, schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload
from torchsmelt.frontend.pytorch.values import type_of

_UPDATES_STATISTICS = {
    aten.batch_norm.default: "training",
    aten.native_batch_norm.default: "training",
    aten._batch_norm_impl_index.default: "training",
    aten.instance_norm.default: "use_input_stats",
}
"""Ops whose schemas do not tell that they write running statistics when this flag is set."""


def to_tensor(value: Any) -> None:
    """The target of a node that stands for `torch.copy.to_tensor`."""


def to_vtensor(tensor: Any) -> None:
    """The target of a node that stands for `torch.copy.to_vtensor`."""


def overwrite(tensor: Any, value: Any) -> None:
    """The target of a node that stands for `torch.overwrite.tensor.contents`."""


def split_off_writes(graph: Graph) -> None:
    """Replace each op that writes by ops that only compute, and an `overwrite` of each target."""
    for body in graphs.subgraphs(graph):
        split_off_writes(body.meta["graph"])
    restrided: set[Node] = set()
    for node in list(graph.nodes):
        if not restrided.isdisjoint(node.all_input_nodes) and not _written(node):
            restrided.update(_refresh_example(node))
        if _is_idle_dropout(node):
            # Eager returns the operand itself, where PyTorch's examples show a copy.
            operand = node.all_input_nodes[0]
            restrided.update([operand] if _layouts(operand) != _layouts(node) else [])
            graphs.replace(node, operand)
        elif _resizes_in_place(node):
            shape, steps = list(example(node).shape), list(example(node).stride())
            node.target, node.args = aten.as_strided.default, (node.args[0], shape, steps)
            node.kwargs = {}
        elif (op := overload(node)) and torch.Tag.inplace_view in op.tags:
            node.target = _out_of_place(op) or op
        elif written := _written(node):
            _split_off_write(node, written)


def overwrites(graph: Graph) -> list[Node]:
    return sorted(graph.find_nodes(op="call_function", target=overwrite))


def written_memory(graph: Graph) -> list[Node]:
    """The tensors that are overwritten, with all that share their memory, in order."""
    return sharing_memory(write.all_input_nodes[0] for write in overwrites(graph))


def spell_out_views(graph: Graph) -> None:
    """Expand each view of written memory that might have been a copy, or that has no inverse."""
    for body in graphs.subgraphs(graph):
        spell_out_views(body.meta["graph"])
    for node in written_memory(graph):
        name = overload(node) and schema_name(node)
        is_plain = name in SURE_VIEWS and VIEWS[name].inverse
        if _is_composite(node) and viewed(node) and not is_plain:
            graphs.retrace(node)


def make_mutable(graph: Graph) -> dict[Node, Node]:
    """Make written memory mutable. Return the final contents of each placeholder among it."""
    for body in graphs.subgraphs(graph):
        is_hidden = _hides_a_written_view(body)
        body.meta["writes_operands"] = bool(make_mutable(body.meta["graph"])) or is_hidden
    _drop_unread_writes(graph)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    final = {}
    for node in written_memory(graph):
        tensor = node
        if not viewed(node):
            with graph.inserting_before(start if node.op == "placeholder" else node.next):
                tensor = graphs.call(graph, to_tensor, [node], example(node))
            node.replace_all_uses_with(tensor, lambda user: user.target is not to_tensor)
            start = tensor if node.op == "placeholder" else start
        for user in list(tensor.users):
            _read_before(user, tensor)
        if node.op == "placeholder":
            with graph.inserting_before(graph.output_node()):
                final[node] = graphs.call(graph, to_vtensor, [tensor], example(node))
    return final


def _hides_a_written_view(body: Node) -> bool:
    """Whether a subgraph returns a view of an operand, and an operand or a result is written."""
    results = [each for each in graphs.results(body.meta["graph"]) if isinstance(each, Node)]
    near = {node for call in body.users for node in (*call.all_input_nodes, *call.users)}
    is_written = not near.isdisjoint(written_memory(body.graph))
    return is_written and any(root_of(result).op == "placeholder" for result in results)


def _read_before(user: Node, tensor: Node) -> None:
    """Only a view and an overwrite take the tensor itself, and only as their first operand."""
    kept = user.args[:1] if user.target is overwrite or viewed(user) else ()
    with user.graph.inserting_before(user):
        contents = graphs.call(user.graph, to_vtensor, [tensor], example(tensor))
    user.replace_input_with(tensor, contents)
    user.args = (*kept, *user.args[len(kept) :])


def same_tensor(node: Node) -> Node:
    """The first node for this very tensor, before any `detach` or read."""
    while node.target is to_vtensor or (overload(node) and schema_name(node) in SAME_TENSOR):
        node = node.all_input_nodes[0]
    return node


def viewed(node: Node) -> list[Node]:
    """The operands whose memory the node's result shares."""
    if "viewed" not in node.meta:
        node.meta["viewed"] = _viewed_positions(node)
    return [node.all_input_nodes[position] for position in node.meta["viewed"]]


def root_of(node: Node) -> Node:
    """The tensor that owns the node's memory, or the first if the node views several."""
    while bases := viewed(node):
        node = bases[0]
    return node


def sharing_memory(nodes: Iterable[Node], apart_from: Node | None = None) -> list[Node]:
    """The nodes that are views of the same tensors as `nodes`, but not by way of `apart_from`."""
    found = set(nodes)
    pending = list(found)
    while pending:
        node = pending.pop()
        for relative in (*viewed(node), *(user for user in node.users if node in viewed(user))):
            if relative not in found and relative is not apart_from:
                found.add(relative)
                pending.append(relative)
    return sorted(found)


def _is_composite(node: Node) -> bool:
    key = torch.DispatchKey.CompositeImplicitAutograd
    return bool(overload(node) and overload(node).has_kernel_for_dispatch_key(key))


def _viewed_positions(node: Node) -> list[int]:
    if node.target is operator.getitem:
        return [0] if viewed(node.all_input_nodes[0]) else []
    if not (op := overload(node)) or not example_tensors(node):
        return []
    if schema_name(node) in SURE_VIEWS or not _is_composite(node):
        return [0] if op.is_view or schema_name(node) in SURE_VIEWS else []
    # Whether `reshape`, `to` or `dropout` copies depends on its arguments, so try it.
    with graphs.on_examples(node.all_input_nodes):
        shared = _storages(graphs.evaluate(node, example))
    return [n for n, read in enumerate(node.all_input_nodes) if shared & _storages(example(read))]


def _storages(value: Any) -> set[int]:
    tensors = (leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor))
    return {t.untyped_storage()._cdata for t in tensors if t.layout == torch.strided}


@cache
def _out_of_place(op: Any) -> Any:
    """The op that returns what the in-place `op` writes, if one takes the same arguments."""

    def signature(candidate: Any) -> list[tuple[str, str]]:
        return [(argument.name, str(argument.type)) for argument in candidate._schema.arguments]

    packet = getattr(aten, op._opname.removesuffix("_"), None)
    twins = (getattr(packet, name) for name in (packet.overloads() if packet else ()))
    return next((t for t in twins if t is not op and signature(t) == signature(op)), None)


def _drop_unread_writes(graph: Graph) -> None:
    """Dead code may hold an op that cannot be compiled, and a write would keep that alive."""
    roots = {node: root_of(node) for node in written_memory(graph)}
    read = set(graphs.placeholders(graph))
    for node in reversed(graph.nodes):
        is_dead = node.op == "call_function" and not node.users and example(node) is not None
        if is_dead or (node.target is overwrite and roots[node.all_input_nodes[0]] not in read):
            graph.erase_node(node)
        else:
            read.update(roots[operand] for operand in node.all_input_nodes if operand in roots)


def _is_idle_dropout(node: Node) -> bool:
    view = VIEWS.get(overload(node) and schema_name(node))
    if not view or view.shares is not Shares.UNLESS_TRAINING:
        return False
    arguments = graphs.named_arguments(node)
    return arguments["train"] is False or arguments["p"] == 0


def _layouts(node: Node) -> str:
    """As text, because comparing symbolic strides would add guards."""
    return str([(tensor.stride(), tensor.storage_offset()) for tensor in example_tensors(node)])


def _refresh_example(node: Node) -> list[Node]:
    """Compute a view's example anew. Return the node if that gave it other strides."""
    before = _layouts(node)
    if node.target is operator.getitem or (overload(node) and overload(node).is_view):
        # If eager cannot take this view, the model runs only as exported.
        with graphs.on_examples(node.all_input_nodes), suppress(RuntimeError, ValueError):
            node.meta["val"] = graphs.evaluate(node, example)
    return [node] if _layouts(node) != before else []


def _resizes_in_place(node: Node) -> bool:
    """Whether a `resize_` surely keeps the memory that it has, and so gives a view."""
    if node.target not in (aten.resize_.default, aten.resize_as_.default):
        return False
    old, new = example(node.args[0]).numel(), example(node).numel()
    return isinstance(old, int) and isinstance(new, int) and new <= old


def _written(node: Node) -> list[Node]:
    op = overload(node)
    if op in _UPDATES_STATISTICS:
        updates = graphs.named_arguments(node)[_UPDATES_STATISTICS[op]]
        names = ["running_mean", "running_var"] if updates else []
    elif op and op._schema.is_mutable:
        names = [argument.name for argument in op._schema.arguments if argument.is_write]
    else:
        return []
    arguments = graphs.named_arguments(node)
    return [leaf for leaf in pytree.tree_leaves([arguments[name] for name in names]) if leaf]


def _split_off_write(write: Node, written: list[Node]) -> None:
    graph, schema = write.graph, overload(write)._schema
    result: Any
    if _is_plain_pointwise(write):
        with graph.inserting_before(write):
            result = graph.node_copy(write)
        result.target, contents = _out_of_place(write.target), [result]
    else:
        contents, result = _trace_write(write, written)
    tensors = []
    for tensor, new in zip(written, contents, strict=True):
        is_out = any(argument.is_out for argument in schema.arguments)
        if is_out and type_of(example(new)) != type_of(example(tensor)):
            if tensor.op == "placeholder":
                message = f"{op_name(write)}: an argument or a buffer cannot be resized"
                raise CompileError(Diagnostic(message, location(write)))
            tensor = new  # Resizing has given it other memory.
        else:
            with graph.inserting_before(write):
                node = graphs.call(graph, overwrite, [tensor, new], None)
            node.meta["stack_trace"] = write.meta.get("stack_trace")
        tensors.append(tensor)
    if [returned.is_write for returned in schema.returns] == [True] * len(written):
        result = tensors[0] if len(written) == 1 else tensors
    graphs.replace(write, result)


def _is_plain_pointwise(write: Node) -> bool:
    """Whether the op's out-of-place twin has the same result, which saves tracing it."""
    twin = _out_of_place(write.target)
    if twin is None or torch.Tag.pointwise not in twin.tags:
        return False
    return bool(twin(*example(write.args), **example(write.kwargs)).dtype == example(write).dtype)


def _trace_write(write: Node, written: list[Node]) -> Any:
    """Add the ops that compute the new contents of `written`. Return those, and the result."""

    def run(values: dict[Node, Any]) -> Any:
        result = graphs.evaluate(write, values.__getitem__)
        return [values[tensor] for tensor in written], result

    operands = write.all_input_nodes
    try:
        return graphs.inline(graphs.trace(run, operands), operands, before=write)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        message = f"{op_name(write)}: PyTorch cannot express this write without mutation"
        raise CompileError(Diagnostic(message, location(write), [cause])) from error
