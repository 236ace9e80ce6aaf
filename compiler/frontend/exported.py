"""From a `torch.export` program to the torch dialect."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.frontend import graphs, guards, nesting
from torchsmelt.frontend.decomposition import decompose, objections
from torchsmelt.frontend.graphs import example
from torchsmelt.frontend.mutation import functionalize
from torchsmelt.frontend.translation import location, op_name, translate, weight
from torchsmelt.frontend.values import bounds
from torchsmelt.passes.torch.aliasing import SAME_TENSOR

__all__ = ["import_program"]

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_UPDATES = (
    OutputKind.BUFFER_MUTATION,
    OutputKind.PARAMETER_MUTATION,
    OutputKind.USER_INPUT_MUTATION,
)


def import_program(exported: ExportedProgram, keep_undefined: bool = False) -> ModuleOp:
    """A module with one function, `main`, whose weights are views of the program's own.

    One `CompileError` lists every op that cannot be compiled. With `keep_undefined`, whatever the
    dialect can spell stays in the module, for a plug-in or another tool to deal with.
    """
    graph = graphs.editable_copy(exported.graph_module)
    specs = dict(zip(graphs.placeholders(graph), exported.graph_signature.input_specs, strict=True))
    arguments = [node for node, spec in specs.items() if spec.kind is InputKind.USER_INPUT]
    held = _held_tensors(exported, {n: s.target for n, s in specs.items() if s.kind in _HELD})
    guards.assert_guards(graph, _guards(exported, arguments), _input_names(arguments))

    updates = functionalize(graph)
    names = {spec.target or spec.arg.name: node for node, spec in specs.items()}
    returned = []
    for result, spec in zip(
        graphs.results(graph), exported.graph_signature.output_specs, strict=True
    ):
        if spec.kind in _UPDATES:
            updates[names[spec.target]] = result
        elif spec.kind is not OutputKind.TOKEN:
            returned.append(result)
    visible = [result for result in returned if isinstance(result, Node)]
    graph.output_node().args = ([*visible, *updates.values()],)
    graphs.drop_unused(graph)
    decompose(graph)

    fixed = {n: s.arg.value for n, s in specs.items() if isinstance(s.arg, ConstantArgument)}
    description = _nesting(exported, [fixed.get(node, node) for node in arguments], returned)
    for node in specs:
        if node in fixed:
            graphs.replace(node, fixed[node])
        elif node not in arguments and not node.users and node not in updates:
            graph.erase_node(node)
    _refuse_unsupported(graph, keep_undefined)

    state = [node for node in held if node in updates]
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node, (name, tensor) in held.items():
        if node in state:
            first.prepend(node)
        elif node.users:
            with graph.inserting_before(first):
                constant = graph.create_node("get_attr", node.name)
            constant.meta.update(val=example(node), attribute=tensor, key=name)
            graphs.replace(node, constant)
    position = {node: index for index, node in enumerate(graphs.placeholders(graph))}
    argument_attributes: dict[int, dict[str, Attribute]] = {
        position[node]: {
            "smelt.state": weight(held[node][1].detach().clone(), held[node][0]),
            "smelt.name": StringAttr(held[node][0]),
        }
        for node in state
    }
    result_attributes: dict[int, dict[str, Attribute]] = {}
    for index, (node, contents) in enumerate(updates.items(), len(visible)):
        argument = IntegerAttr(position[node], i64)
        result_attributes[index] = {"smelt.update": argument}
        if node not in state:
            aliases = (n for n, result in enumerate(visible) if _is_alias(result, contents))
            result_attributes.update({n: {"smelt.alias": argument} for n in aliases})
    attributes = {nesting.ATTRIBUTE: StringAttr(description)} if description else {}
    ranges = exported.range_constraints
    return translate(graph, ranges, argument_attributes, result_attributes, attributes)


def _is_alias(result: Node, contents: Node) -> bool:
    while result is not contents and op_name(result).removeprefix("torch.") in SAME_TENSOR:
        result = result.all_input_nodes[0]
    return result is contents


def _held_tensors(
    exported: ExportedProgram, names: dict[Node, Any]
) -> dict[Node, tuple[str, torch.Tensor]]:
    """The name and value of each weight. Of tied ones, the first stands for all."""
    first: dict[Any, Node] = {}
    held = {}
    for node, name in names.items():
        tensor = exported.state_dict.get(name, exported.constants.get(name))
        assert isinstance(tensor, torch.Tensor)
        is_dense = tensor.layout == torch.strided and tensor.numel() and not tensor.is_meta
        memory = (
            (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype) if is_dense else node
        )
        if first.setdefault(memory, node) is node:
            held[node] = name, tensor
        else:
            node.replace_all_uses_with(first[memory])
    return held


def _input_names(arguments: list[Node]) -> dict[str, Node]:
    by_position = {f"flat_args_{index}": node for index, node in enumerate(arguments)}
    return by_position | {guards.path_name(str(node.target)): node for node in arguments}


def _guards(exported: ExportedProgram, arguments: list[Node]) -> Iterator[str]:
    yield from exported._guards_code
    for node in arguments:
        if isinstance(value := example(node), torch.SymInt):
            low, high = bounds(value.node.expr, exported.range_constraints)
            limits = {">=": low, "<=": high}
            yield from (f"{node.target} {sign} {n}" for sign, n in limits.items() if type(n) is int)


def _refuse_unsupported(graph: Graph, keep_undefined: bool) -> None:
    diagnostics = [
        Diagnostic(f"{op_name(culprit)}: {reason}", location(culprit))
        for node in graph.nodes
        for culprit, reason in objections(node, keep_undefined)
    ]
    if diagnostics:
        raise CompileError(*diagnostics)


def _nesting(exported: ExportedProgram, arguments: list[Any], results: list[Any]) -> str | None:
    """The text of a `Nesting`, unless the flat call needs none."""
    positional, keywords = exported.call_spec.in_spec.children()
    leaves = iter(arguments)
    trees = [_tree(spec, leaves) for spec in (*positional.children(), *keywords.children())]
    returned = _tree(exported.call_spec.out_spec, iter(results))
    is_flat = returned is None or (
        len(results) > 1 and returned == {"tuple": [None] * len(results)}
    )
    if is_flat and not any(trees) and not keywords.num_children:
        return None
    signature = exported.module_call_graph[0].signature
    declared = (signature and signature.forward_arg_names) or []
    names = [*declared, *map(str, range(len(declared), len(trees)))][: positional.num_children]
    return json.dumps({"names": names + keywords.context, "arguments": trees, "results": returned})


def _tree(spec: pytree.TreeSpec, leaves: Iterator[Any]) -> nesting.Tree:
    if spec.is_leaf():
        leaf = next(leaves)
        return (
            None if isinstance(leaf, Node) else {"fixed": json.loads(json.dumps(leaf, default=str))}
        )
    children = [_tree(child, leaves) for child in spec.children()]
    if spec.type in (tuple, list):
        return {spec.type.__name__: children}
    tree: dict[str, Any] = {"tuple": children}
    if isinstance(spec.type, type) and issubclass(spec.type, dict):
        keys = spec.context if len(spec.context) == len(children) else spec.context[-1]
        tree = {"dict": children, "keys": list(keys)}
    elif fields := getattr(spec.context, "_fields", getattr(spec.type, "__match_args__", None)):
        tree |= {"keys": list(fields)} if len(fields) == len(children) else {}
    if spec.type is not dict:
        with suppress(NotImplementedError, TypeError):  # The class has no registered name.
            one_level = pytree.TreeSpec(
                spec.type, spec.context, [pytree.treespec_leaf()] * len(children)
            )
            tree["class"] = pytree.treespec_dumps(one_level)
    return tree
