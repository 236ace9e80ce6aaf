"""What the forward pass saves for the backward pass, and in which layout.

AOTAutograd saves every forward value that a backward op reads. So the backward ops are first made
to read something better: a copy of their own of whatever is cheap to compute again, and the rest in
the order of dims in which the forward pass computes it.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._functorch.partitioners import default_partition, has_recomputable_ops, must_recompute
from torch.fx import Graph, GraphModule, Node

from torchsmelt.dialects.semantics.definitions import is_defined
from torchsmelt.frontend.pytorch import graphs, mutation
from torchsmelt.frontend.pytorch.backend.embeddings import accumulate_embeddings
from torchsmelt.frontend.pytorch.backend.layouts import hints, is_dense, memory_order
from torchsmelt.frontend.pytorch.calls import schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload

Order = Sequence[int]
"""The dims of a tensor, from the outermost in memory to the innermost."""

_TAG = "partitioner_tag"
_MOST_STEPS = 16
_SMALL = 4
"""A tensor is not worth counting beside one that is this many times as large."""
_ELEMENTWISE = (
    aten._to_copy.default,
    aten.constant_pad_nd.default,
    aten._native_batch_norm_legit_no_training.default,
    aten.gelu.default,
    aten.hardswish.default,
    aten.hardtanh.default,
    aten.leaky_relu.default,
)
"""As cheap as the ops that PyTorch tags as pointwise."""
_BATCH_NORM = aten._native_batch_norm_legit_functional.default
_LAYER_NORM = aten.native_layer_norm.default
_FORGET_ORDER = (aten.bmm.default, aten.baddbmm.default, aten.embedding.default)


def split_passes(joint: GraphModule, inputs: Any, **keywords: Any) -> Any:
    """AOTAutograd's `partition_fn`: the forward and the backward graph of a joint one."""
    accumulate_embeddings(joint.graph)
    # With activation checkpointing, the user has chosen what is saved.
    if not has_recomputable_ops(joint):
        _Saver(joint.graph).run()
    for norm in filter(
        must_recompute, joint.graph.find_nodes(op="call_function", target=_BATCH_NORM)
    ):
        # The running statistics will have been updated by the time that it is computed again.
        with joint.graph.inserting_before(norm):
            for position in (3, 4):
                copy = graphs.call_on_examples(joint.graph, aten.clone.default, norm.args[position])
                norm.update_arg(position, copy)
    joint.recompile()
    return default_partition(joint, inputs, **keywords)


class _Saver:
    def __init__(self, graph: Graph) -> None:
        self.graph, nodes = graph, list(graph.nodes)
        ends = (i for i, node in enumerate(nodes, 1) if node.meta.get(_TAG) == "is_forward")
        end = max([len(graphs.placeholders(graph)), *ends])
        self.forward = dict.fromkeys(n for n in nodes[:end] if "tangents" not in str(n.target))
        # Of a tensor that it only measures, the backward pass is given the sizes.
        self.readers = [n for n in nodes[end:] if n.op == "call_function" and example_tensors(n)]
        self.saved: set[Node] = set()
        self.cheap: set[Node] = set()
        self.orders: dict[Node, Order] = {}
        self.stand_ins: dict[Node, Node] = {}

    def run(self) -> None:
        read = {mutation.root_of(x) for reader in self.readers for x in reader.all_input_nodes}
        for node in self.forward:
            if order := _computed_order(node, self.orders):
                self.orders[node] = order
            if node in read:
                steps = self._steps_to(node)
                self.cheap |= steps
                self.saved |= set() if steps else {node}
        for reader in self.readers:
            with self.graph.inserting_before(reader):
                graphs.rewire(reader, self._stand_in)

    def _steps_to(self, result: Node) -> set[Node]:
        """A few elementwise ops that lead to it from one tensor that is saved anyway, or none."""
        steps, sources, pending = set[Node](), set[Node](), [result]
        while pending:
            node = mutation.root_of(pending.pop())
            if node in steps or not example_tensors(node) or _size(node) * _SMALL <= _size(result):
                continue
            if node in self.saved:
                sources.add(node)
            elif len(steps) < _MOST_STEPS and (operands := _ingredients(node)):
                steps.add(node)
                pending += operands
            else:
                return set()
        return steps if len(sources) == 1 else set()

    def _stand_in(self, node: Node) -> Node:
        """What the backward pass reads in place of a node."""
        if node not in self.forward or not example_tensors(node):
            return node
        if node not in self.stand_ins:
            self.stand_ins[node] = self._new_stand_in(node)
        return self.stand_ins[node]

    def _new_stand_in(self, node: Node) -> Node:
        if node in self.saved:
            return self._handed_over(node)
        if node in self.cheap and (norm := _norm_of(node)):
            return self._normalised(node, norm)
        if node in self.cheap or mutation.viewed(node):
            copy = self.graph.node_copy(node, self._stand_in)
            copy.meta[_TAG] = "is_backward"
            return copy
        # Eager does not save this small operand, so the caller may change it between the passes.
        return self._saved_copy(node, range(example(node).ndim))

    def _handed_over(self, node: Node) -> Node:
        """Between the passes it is contiguous, with its dims permuted. Then it is as traced."""
        tensor = example(node)
        is_seen = node.op != "call_function" or self.graph.output_node() in node.users
        if is_seen or not isinstance(tensor, torch.Tensor) or not is_dense(tensor):
            return node
        traced = memory_order(tensor)
        order = self.orders.get(node, traced)
        long = {dim for dim, size in enumerate(hints(tensor.shape)) if size > 1}
        if [dim for dim in order if dim in long] == [dim for dim in traced if dim in long]:
            return node
        saved = self._saved_copy(node, order)
        as_traced = self._contiguous(saved, [order.index(dim) for dim in traced])
        restored = graphs.call_on_examples(
            self.graph, aten.permute.default, as_traced, _inverse(traced)
        )
        restored.meta["val"] = tensor
        return restored

    def _saved_copy(self, node: Node, order: Order) -> Node:
        last = graphs.placeholders(self.graph)[-1] if node.op == "placeholder" else node
        with self.graph.inserting_before(last.next):
            copy = self._contiguous(node, order)
        copy.meta[_TAG] = "is_forward"
        return copy

    def _contiguous(self, node: Node, order: Order) -> Node:
        if list(order) != sorted(order):
            node = graphs.call_on_examples(self.graph, aten.permute.default, node, list(order))
        return graphs.call_on_examples(
            self.graph, aten.clone.default, node, memory_format=torch.contiguous_format
        )

    def _normalised(self, result: Node, norm: Node) -> Node:
        """The result of a norm from its statistics, rounded exactly as its definition rounds."""
        x, weight, bias, mean, rstd = (a and self._stand_in(a) for a in _norm_operands(norm))

        def apply(op: Any, first: Any, second: Node | None) -> Any:
            return graphs.call_on_examples(self.graph, op, first, second) if second else first

        if norm.target is _BATCH_NORM:
            shape = [-1, *[1] * (example(x).ndim - 2)]
            weight, bias, mean, rstd = (
                each and graphs.call_on_examples(self.graph, aten.view.default, each, shape)
                for each in (weight, bias, mean, rstd)
            )
            rstd, weight = apply(aten.mul.Tensor, rstd, weight), None
        value = apply(aten.mul.Tensor, apply(aten.sub.Tensor, x, mean), rstd)
        copy: Node = apply(aten.add.Tensor, apply(aten.mul.Tensor, value, weight), bias)
        copy.meta["val"] = example(result)
        return copy


def _size(node: Node) -> int:
    return max(math.prod(hints(tensor.shape)) for tensor in example_tensors(node))


def _ingredients(node: Node) -> list[Node]:
    """What it would take to compute the node again, if that is an elementwise step."""
    if norm := _norm_of(node):
        return list(filter(None, _norm_operands(norm)))
    if node.target is operator.getitem:
        return node.all_input_nodes if node.args[1] == 0 else []
    op = overload(node)
    is_elementwise = op and (op in _ELEMENTWISE or torch.Tag.pointwise in op.tags)
    if not is_elementwise or torch.Tag.nondeterministic_seeded in op.tags:
        return []
    is_plain = all(x.layout == torch.strided and x.is_cpu for x in example_tensors(node))
    return node.all_input_nodes if is_plain and is_defined(schema_name(node)) else []


def _norm_of(node: Node) -> Node | None:
    """The norm of which this is the result, if its statistics are kept in full precision."""
    if node.target is not operator.getitem or node.args[1] != 0:
        return None
    norm = node.all_input_nodes[0]
    is_norm = norm.target is _LAYER_NORM or (norm.target is _BATCH_NORM and norm.args[5])
    if not is_norm or example(node).element_size() < 4:
        return None
    return norm if all(_norm_operands(norm)[-2:]) else None


def _norm_operands(norm: Node) -> list[Any]:
    """Its input, weight, bias, mean and reciprocal deviation."""
    named = graphs.named_arguments(norm)
    items = {user.args[1]: user for user in norm.users}
    return [named["input"], named["weight"], named["bias"], items.get(1), items.get(2)]


def _computed_order(node: Node, known: Mapping[Node, Order]) -> Order | None:
    """A convolution puts the channels last, and other ops follow their largest operand."""
    if node.op != "call_function" or not (tensors := example_tensors(node)):
        return None
    rank = tensors[0].ndim
    if node.target is aten.convolution.default:
        return [0, *range(2, rank), 1]
    guides = [x for x in node.all_input_nodes if x in known and len(known[x]) == rank]
    if not guides or node.target in _FORGET_ORDER:
        return None
    order = known[guide := max(guides, key=_size)]
    if node.target in (aten.permute.default, aten.transpose.int):
        dims: Any = node.args[1]
        if node.target is aten.transpose.int:
            first, second = (example(dim) % rank for dim in node.args[1:])
            dims = [{first: second, second: first}.get(dim, dim) for dim in range(rank)]
        return [[each % rank for each in dims].index(dim) for dim in order]
    is_reshaped = node.target in (aten.view.default, aten._unsafe_view.default)
    keeps_shape = hints(tensors[0].shape) == hints(example_tensors(guide)[0].shape)
    return order if keeps_shape or not is_reshaped else None


def _inverse(order: Order) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]
