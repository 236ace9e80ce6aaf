"""Private, editable copies of PyTorch's FX graphs, and the tracing of one call into more nodes.

A node's example (a fake tensor, a symbolic number, or a sequence of those) gives its type. A
`get_attr` node carries what it names in `meta["attribute"]`, and if that is a graph module, an
editable copy of its graph in `meta["graph"]`; so these graphs need no owning module.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

aten = torch.ops.aten

_WRAPPERS: dict[str, Callable[..., Any]] = {
    "wrap_with_set_grad_enabled": lambda enabled, *call: call,
    "wrap_with_autocast": lambda device, dtype, enabled, cache, *call: None if enabled else call,
    "hints_wrapper": lambda body, operands, keywords: None if keywords else (body, *operands),
    "strict_mode": lambda body, operands: (body, *operands),
    "invoke_subgraph": lambda body, identifier, *operands: (body, *operands),
}
"""Higher-order ops that only call a graph: from their arguments to it and its operands."""

_WITHOUT_EFFECT = frozenset(
    {
        aten._assert_tensor_metadata.default,
        aten.sym_constrain_range.default,
        aten.sym_constrain_range_for_size.default,
    }
)
"""Notes to PyTorch's tracer. What they claim about data is also spelt out as assertions."""


def example(argument: Any) -> Any:
    """The argument with each node replaced by its example."""
    return map_arg(argument, lambda node: node.meta.get("val"))


def example_tensors(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(example(node)) if isinstance(leaf, torch.Tensor)]


def overload(node: Node) -> Any:
    """The registered operator that the node calls, if it calls one."""
    return node.target if isinstance(node.target, torch._ops.OpOverload) else None


def named_arguments(node: Node) -> dict[str, Any]:
    """The arguments of an operator by their names in its schema, with defaults filled in."""
    parameters = overload(node)._schema.arguments
    given = {p.name: value for p, value in zip(parameters, node.args, strict=False)} | node.kwargs
    return {p.name: given.get(p.name, p.default_value) for p in parameters}


def placeholders(graph: Graph) -> list[Node]:
    return list(graph.find_nodes(op="placeholder"))


def results(graph: Graph) -> list[Any]:
    returned = graph.output_node().args[0]
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def subgraphs(graph: Graph) -> list[Node]:
    return [node for node in graph.find_nodes(op="get_attr") if "graph" in node.meta]


def all_nodes(graph: Graph) -> Iterator[Node]:
    """The nodes of a graph, and those of its subgraphs."""
    for node in graph.nodes:
        yield from all_nodes(node.meta["graph"]) if "graph" in node.meta else [node]


def call(graph: Graph, target: Callable[..., Any], arguments: Iterable[Any], value: Any) -> Node:
    node = graph.call_function(target, tuple(arguments))
    node.meta["val"] = value
    return node


def call_on_examples(graph: Graph, op: Any, *arguments: Any, **keywords: Any) -> Node:
    """A call whose example is computed, and whose source place is that of its first operand."""
    node = graph.call_function(op, arguments, keywords)
    with on_examples(node.all_input_nodes):
        node.meta["val"] = evaluate(node, example)
    node.meta["stack_trace"] = arguments[0].meta.get("stack_trace")
    return node


def editable_copy(module: GraphModule) -> Graph:
    """Copy the module's graph, with the calls that only wrap a subgraph inlined."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    for node in module.graph.nodes:
        if node.target in _WITHOUT_EFFECT:
            continue
        copies[node] = copy = graph.node_copy(node, copies.__getitem__)
        if node.op == "get_attr":
            copy.meta["attribute"] = attribute = operator.attrgetter(node.target)(module)
            if isinstance(attribute, GraphModule):
                copy.meta["graph"] = editable_copy(attribute)
            else:
                copy.meta.setdefault("val", attribute)
    for node in list(graph.nodes):
        unwrap = _WRAPPERS.get(getattr(node.target, "__name__", ""))
        if unwrap and (wrapped := unwrap(*node.args)):
            body, *operands = wrapped
            replace(node, inline(body.meta["graph"], operands, before=node))
            if not body.users:
                graph.erase_node(body)
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        token, op, *operands = node.args
        if op is aten._linalg_check_errors.default:
            # An op without results keeps its place anyway, so it needs no token to order it.
            with graph.inserting_before(node):
                check = graph.call_function(op, tuple(operands), node.kwargs)
            check.meta.update(node.meta, val=None)
            replace(node, (token, None))
    return graph


def inline(body: Graph, operands: Sequence[Any], before: Node) -> Any:
    """Copy `body` in front of a node, whose source place it takes if it has none of its own."""
    copies = dict(zip(placeholders(body), operands, strict=True))
    with before.graph.inserting_before(before):
        for node in body.nodes:
            if node.op not in ("placeholder", "output"):
                copies[node] = copy = before.graph.node_copy(node, copies.__getitem__)
                copy.meta.setdefault("stack_trace", before.meta.get("stack_trace"))
    return map_arg(body.output_node().args[0], copies.__getitem__)


def replace(node: Node, value: Any) -> None:
    """Erase a node. Its users get `value`: a node, a constant, or a sequence that they index."""
    for user in list(node.users):
        if user.target is operator.getitem and isinstance(value, tuple | list):
            replace(user, value[example(user.args[1])])
        else:
            rewire(user, lambda operand: value if operand is node else operand)
    node.graph.erase_node(node)


def rewire(node: Node, substitute: Callable[[Node], Any]) -> None:
    node.args, node.kwargs = map_arg((node.args, node.kwargs), substitute)


def drop_unused(graph: Graph) -> None:
    """Erase unused nodes of a graph without mutation. One with no result is an assertion."""
    for node in reversed(graph.nodes):
        returns = overload(node) and overload(node)._schema.returns
        computes = node.op == "call_function" and (returns or example(node) is not None)
        if not node.users and (computes or node.op == "get_attr"):
            graph.erase_node(node)


def evaluate(node: Node, value_of: Callable[[Node], Any]) -> Any:
    """Run one node in eager PyTorch."""
    if node.op == "get_attr":
        return node.meta["attribute"]
    assert callable(node.target)
    return node.target(*map_arg(node.args, value_of), **map_arg(node.kwargs, value_of))


@contextmanager
def on_examples(nodes: Sequence[Node]) -> Iterator[None]:
    """Within this, PyTorch's ops take the examples of these nodes, and compute only types."""
    examples = pytree.tree_leaves(example(nodes))
    shape_envs = (value.node.shape_env for value in examples if isinstance(value, torch.SymInt))
    mode = detect_fake_mode(examples) or FakeTensorMode(shape_env=next(shape_envs, None))
    unbacked = mode.shape_env.ignore_fresh_unbacked_symbols() if mode.shape_env else nullcontext()
    with mode, unbacked, torch.no_grad(), enable_python_dispatcher():
        yield


def trace(
    function: Callable[[dict[Node, Any]], Any], operands: Sequence[Node], keeps_writes: bool = False
) -> Graph:
    """A graph for what `function` does, given a value for each operand."""

    def positional(*values: Any) -> Any:
        return function(dict(zip(operands, values, strict=True)))

    with on_examples(operands):
        # Two operands may share one example, and the tracer tells tensors apart by identity.
        examples = pytree.tree_map_only(torch.Tensor, torch.detach, list(example(operands)))
        if keeps_writes:
            return editable_copy(make_fx(positional)(*examples))
        functional = dispatch_functionalize(positional, FunctionalTensorMode())
        graph = editable_copy(make_fx(functional)(*examples))
    drop_unused(graph)
    return graph


def retrace(node: Node) -> None:
    """Replace a node by the ops that PyTorch runs for it under the present settings."""
    operands = node.all_input_nodes
    body = trace(lambda values: evaluate(node, values.__getitem__), operands)
    replace(node, inline(body, operands, before=node))
