"""Functionalisation of an FX graph, one write at a time.

PyTorch's own pass traces the whole model again. Here only each write is traced, together with the
views that lead to it, and the nodes after it are made to read the new contents.
"""

import operator
from functools import cache
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.calls import location, op_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload
from torchsmelt.frontend.pytorch.values import type_of

_UPDATES_STATISTICS = {
    aten.batch_norm.default: "training",
    aten.native_batch_norm.default: "training",
    aten._batch_norm_impl_index.default: "training",
    aten.instance_norm.default: "use_input_stats",
}
"""Ops whose schemas do not tell that they write running statistics when this flag is set."""


def functionalize(graph: Graph) -> dict[Node, Node]:
    """Remove every write. Return the final contents of each placeholder that was written."""
    for body in graphs.subgraphs(graph):
        body.meta["writes_operands"] = bool(functionalize(body.meta["graph"]))
    inputs, output = graphs.placeholders(graph), graph.output_node()
    output.kwargs = {"contents": inputs}  # As readers of the inputs, these follow every write.
    for node in list(graph.nodes):
        if (op := overload(node)) and torch.Tag.inplace_view in op.tags:
            node.target = _out_of_place(op) or op
        elif written := _written(node):
            _remove_write(node, written)
    contents, output.kwargs = pytree.tree_leaves(output.kwargs), {}
    return {old: new for old, new in zip(inputs, contents, strict=True) if new is not old}


def viewed(node: Node) -> list[Node]:
    """The operands whose memory the node's result shares."""
    if "viewed" not in node.meta:
        node.meta["viewed"] = _viewed_positions(node)
    return [node.all_input_nodes[position] for position in node.meta["viewed"]]


def _viewed_positions(node: Node) -> list[int]:
    if node.target is operator.getitem:
        return [0] if viewed(node.all_input_nodes[0]) else []
    if not (op := overload(node)) or not example_tensors(node):
        return []
    if not op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
        return [0] if op.is_view else []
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


def _remove_write(write: Node, written: list[Node]) -> None:
    sharing = _sharing_memory(written, before=write)
    bases = [node for node in sharing if not viewed(node)]
    if bases == written and _is_plain_pointwise(write):
        write.target = _out_of_place(write.target)
        contents = [write]
    else:
        try:
            contents = _trace_write(write, written, sharing, bases)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            message = f"{op_name(write)}: PyTorch cannot express this write without mutation"
            raise CompileError(Diagnostic(message, location(write), [cause])) from error
    current = dict(zip(bases, contents, strict=True))
    for base, new in current.items():
        if new is not base:
            # Later writes must find the same views and strides as they did in eager.
            is_resized = type_of(example(new)) != type_of(example(base))
            new.meta.update(viewed=[], val=example(new if is_resized else base))

    def refreshed(node: Node) -> Node:
        if node in sharing and node not in current:
            current[node] = write.graph.node_copy(node, refreshed)
        return current.get(node, node)

    for reader in sorted({reader for node in sharing for reader in node.users if reader > write}):
        with write.graph.inserting_before(reader):
            graphs.rewire(reader, refreshed)


def _sharing_memory(nodes: list[Node], before: Node) -> dict[Node, None]:
    """The nodes, so far, that are views of the same tensors as `nodes`, in order."""
    found, pending = set(nodes), list(nodes)
    while pending:
        node = pending.pop()
        views = (user for user in node.users if user < before and node in viewed(user))
        for relative in (*viewed(node), *views):
            if relative not in found:
                found.add(relative)
                pending.append(relative)
    return dict.fromkeys(sorted(found))


def _is_plain_pointwise(write: Node) -> bool:
    """Whether the op's out-of-place twin has the same result, which saves tracing it."""
    twin = _out_of_place(write.target)
    if twin is None or torch.Tag.pointwise not in twin.tags:
        return False
    return bool(twin(*example(write.args), **example(write.kwargs)).dtype == example(write).dtype)


def _trace_write(
    write: Node, written: list[Node], sharing: dict[Node, None], bases: list[Node]
) -> list[Node]:
    """Replace `write` by ops that compute the new contents of `bases`, and return those."""
    steps = {write}
    for node in reversed(sharing):
        if node not in bases and not steps.isdisjoint(node.users):
            steps.add(node)
    reads = (read for step in sorted(steps) for read in step.all_input_nodes if read not in steps)
    operands = list(dict.fromkeys((*bases, *reads)))

    def run(values: dict[Node, Any]) -> Any:
        for step in sorted(steps):
            values[step] = graphs.evaluate(step, values.__getitem__)
        return [values[base] for base in bases], values[write]

    contents, result = graphs.inline(graphs.trace(run, operands), operands, before=write)
    if [returned.is_write for returned in overload(write)._schema.returns] == [True] * len(written):
        result = written[0] if len(written) == 1 else written
    graphs.replace(write, result)
    return list(contents)
