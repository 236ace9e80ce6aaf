"""From a `torch.export` program to the torch dialect."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.core.convention import ALIAS, NAME, STATE, UPDATE
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch import declared_symbol
from torchsmelt.frontend.pytorch import (
    ambient,
    decomposition,
    graphs,
    guards,
    mutation,
    retracing,
    strides,
)
from torchsmelt.frontend.pytorch.backend.layouts import kept_orders, order_marks
from torchsmelt.frontend.pytorch.block_writer import weight
from torchsmelt.frontend.pytorch.calls import location, op_name
from torchsmelt.frontend.pytorch.graphs import example
from torchsmelt.frontend.pytorch.mutation import same_tensor
from torchsmelt.frontend.pytorch.sparse import expand_sparse_constants
from torchsmelt.frontend.pytorch.translation import translate
from torchsmelt.frontend.pytorch.values import array_of
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.passes.torch.quantized_ops import FUSED_OPS
from torchsmelt.runtime import nesting

__all__ = ["import_program"]

Weights = dict[Node, tuple[str, torch.Tensor]]
"""The name and the value behind each placeholder that the caller does not pass."""

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_UPDATES = (
    OutputKind.BUFFER_MUTATION,
    OutputKind.PARAMETER_MUTATION,
    OutputKind.USER_INPUT_MUTATION,
)


def import_program(
    exported: ExportedProgram, keep_undefined: bool = False, for_linking: bool = False
) -> ModuleOp:
    """A module with one function, `main`, whose parameters are views of the program's own.

    One `CompileError` lists every op that cannot be compiled. With `keep_undefined`, whatever the
    dialect can spell stays in the module, for a plug-in or another tool to deal with.

    With `for_linking`, the smallest weights keep their names too, and the first values of the state
    are views as well, so that a tensor can be recognised wherever it is held.
    """
    retracing.refuse_lost_transforms(exported)
    exported = retracing.without_subclasses(exported)
    with ambient.kept_out():
        graph = graphs.editable_copy(exported.graph_module)
        with ambient.default_dtype(ambient.traced_default_dtype(graph)):
            return _imported(exported, graph, keep_undefined, for_linking)


def _imported(
    exported: ExportedProgram, graph: Graph, keep_undefined: bool, for_linking: bool
) -> ModuleOp:
    signature = exported.graph_signature
    specs = dict(zip(graphs.placeholders(graph), signature.input_specs, strict=True))
    arguments = [node for node, spec in specs.items() if spec.kind is InputKind.USER_INPUT]
    fixed = {n: s.arg.value for n, s in specs.items() if isinstance(s.arg, ConstantArgument)}
    named = {spec.target or spec.arg.name: node for node, spec in specs.items()}
    held = _merge_tied_weights(exported, named)

    with guards.guarded(graph, exported, arguments):
        retracing.spell_out_transforms(graph)
        ambient.spell_out_autocast(graph)
        mutation.split_off_writes(graph)
        layouts = strides.required_layouts(graph, arguments)
        mutation.spell_out_views(graph)
        unshared = _read_after_a_write(graph, arguments, signature)
        for node in list(graphs.all_nodes(graph)):
            strides.address_storage(node)
        updates, returned = mutation.make_mutable(graph), []
        for result, spec in zip(graphs.results(graph), signature.output_specs, strict=True):
            if spec.kind in _UPDATES:
                updates[named[str(spec.target)]] = result
            elif spec.kind is not OutputKind.TOKEN:
                returned.append(result)
        visible = [result for result in returned if isinstance(result, Node)]
        returned_examples = list(map(example, visible))
        graph.output_node().args = ([*visible, *updates.values()],)
        graphs.drop_unused(graph)
        expand_sparse_constants(graph, {n: t for n, (_, t) in held.items() if n not in updates})
        decomposition.decompose(graph)
    for node in specs:
        if node in fixed or not (node in arguments or node.users or node in updates):
            graphs.replace(node, fixed.get(node))
    held = {node: each for node, each in held.items() if node.users or node in updates}
    state = {node: each for node, each in held.items() if node in updates}
    _refuse_unsupported(graph, keep_undefined, *_overlaps(state, held))
    # Another entry point may write to a buffer, and IR can tell which only by its name.
    named_ones = [n for n in held if for_linking or specs[n].kind is InputKind.BUFFER]
    _hide_weights(graph, held, state, set(named_ones))

    position = {node: index for index, node in enumerate(graphs.placeholders(graph))}
    argument_attributes: dict[int, dict[str, Attribute]] = defaultdict(dict)
    for node, (name, tensor) in state.items():
        first = weight(tensor if for_linking else tensor.detach().clone(), name)
        argument_attributes[position[node]] |= {STATE: first, NAME: StringAttr(name)}
    for node, layout in layouts.items():
        argument_attributes[position[node]][convention.LAYOUT] = layout.attribute
    for node in unshared:
        argument_attributes[position[node]][convention.UNSHARED] = UnitAttr()
    passed = [example(node) for node in position if node not in state]
    for index, marks in order_marks(passed).items():
        argument_attributes[index] |= marks
    result_attributes = order_marks(kept_orders(passed, returned_examples))
    for index, (node, contents) in enumerate(updates.items(), len(visible)):
        argument = IntegerAttr(position[node], i64)
        result_attributes[index] = {UPDATE: argument}
        updated = same_tensor(contents)
        aliases = [n for n, result in enumerate(visible) if same_tensor(result) is updated]
        result_attributes |= {n: {ALIAS: argument} for n in aliases if node not in state}
    description = _nesting(exported, [fixed.get(node, node) for node in arguments], returned)
    attributes = {convention.NESTING: StringAttr(description)} if description else {}
    names = [] if description else _positional_names(exported, [node.name for node in arguments])
    for node, name in zip(arguments, names, strict=False):
        argument_attributes[position[node]][NAME] = StringAttr(name)
    ranges = exported.range_constraints
    module = translate(graph, ranges, argument_attributes, result_attributes, attributes)
    _name_symbols(module, [node for node in arguments if node not in fixed])
    if any(node.target is mutation.overwrite for node in graphs.all_nodes(graph)):
        PassManager("torch-maximize-value-semantics").run(module, verify=False)
    return module


def _read_after_a_write(graph: Graph, arguments: list[Node], signature: Any) -> list[Node]:
    """The arguments that would see a write to another, if the two overlapped."""
    every = mutation.overwrites(graph)
    writes = [w for w in every if mutation.root_of(w.all_input_nodes[0]) in arguments]
    tensors = [node for node in arguments if graphs.example_tensors(node)]
    if signature.user_inputs_to_mutate:  # A functional graph no longer tells when it wrote.
        return tensors
    if not writes:
        return []
    return [
        argument
        for argument in tensors
        if argument is not mutation.root_of(writes[0].all_input_nodes[0])
        and any(u > writes[0] for node in mutation.sharing_memory([argument]) for u in node.users)
    ]


def _merge_tied_weights(exported: ExportedProgram, named: dict[str, Node]) -> Weights:
    """Of tied weights, the first stands for all, in the graph and in `named`."""
    tensors: dict[str, Any] = exported.state_dict | exported.constants
    first: dict[Any, Node] = {}
    held = {}
    for spec in exported.graph_signature.input_specs:
        if spec.kind in _HELD:
            name = str(spec.target)
            node, tensor = named[name], tensors[name]
            is_dense = tensor.layout == torch.strided and tensor.numel() and not tensor.is_meta
            memory = is_dense and (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)
            named[name] = first.setdefault(memory or name, node)
            if named[name] is node:
                held[node] = name, tensor
            else:
                node.replace_all_uses_with(named[name])
    return held


def _overlaps(state: Weights, held: Weights) -> Iterator[Diagnostic]:
    """State gets memory of its own, so a write to it would not show in a view of it."""
    for (name, tensor), (other_name, other) in product(state.values(), held.values()):
        is_near = other.layout == torch.strided and other.is_cpu and tensor.is_cpu
        is_near = (
            is_near and tensor.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
        )
        if is_near and name != other_name and np.shares_memory(array_of(tensor), array_of(other)):
            yield Diagnostic(f"{name} is written, and shares part of its memory with {other_name}")


def _hide_weights(graph: Graph, held: Weights, state: Weights, keeping_names: set[Node]) -> None:
    """Move the state behind the caller's arguments, and make the other weights constants."""
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in state:
        first.prepend(node)
    for node, (name, tensor) in held.items():
        if node not in state:
            with graph.inserting_before(first):
                constant = graph.create_node("get_attr", node.name)
            constant.meta.update(
                val=example(node), attribute=tensor, key=name, named=node in keeping_names
            )
            graphs.replace(node, constant)


def _refuse_unsupported(graph: Graph, keep_undefined: bool, *others: Diagnostic) -> None:
    diagnostics = [
        Diagnostic(f"{op_name(culprit)}: {reason}", location(culprit))
        for node in graph.nodes
        for culprit, reason in decomposition.objections(node, keep_undefined)
        if op_name(culprit).removeprefix("torch.") not in FUSED_OPS
    ]
    if diagnostics or others:
        raise CompileError(*diagnostics, *others)


def _positional_names(exported: ExportedProgram, stand_ins: list[str]) -> list[str]:
    """The names of `forward`'s first parameters, and stand-ins for those that are not recorded."""
    signature = exported.module_call_graph[0].signature
    declared = (signature and signature.forward_arg_names) or []
    return [*declared, *stand_ins[len(declared) :]][: len(stand_ins)]


def _name_symbols(module: ModuleOp, arguments: list[Node]) -> None:
    """Call each symbol as its `torch.export.Dim` is called. An archive has lost those names."""
    tensors = (tensor for node in arguments for tensor in graphs.example_tensors(node))
    dynamic: Iterator[Any] = (n for x in tensors for n in x.shape if not isinstance(n, int))
    if (size := next(dynamic, None)) is None:
        return
    environment = size.node.shape_env
    sources, given = environment.var_to_sources, environment.source_name_to_debug_name
    names = {
        symbol.name: given[source.name]
        for symbol in sources
        for source in reversed(sources[symbol])
        if given.get(source.name, "").isidentifier()
    }
    for op in module.walk():
        if op.name == "torch.symbolic_int" and (name := names.get(declared_symbol(op).name)):
            op.properties["symbol_name"] = StringAttr(name)


def _nesting(exported: ExportedProgram, arguments: list[Any], results: list[Any]) -> str | None:
    """The text of a `Nesting`, unless the flat call needs none."""
    positional, keywords = exported.call_spec.in_spec.children()
    leaves = iter(arguments)
    trees = [_tree(spec, leaves) for spec in (*positional.children(), *keywords.children())]
    layout = exported.call_spec.out_spec
    if layout.num_leaves != len(results):  # A joint graph also returns gradients.
        layout = pytree.tree_structure(tuple(results))
    returned = _tree(layout, iter(results))
    is_flat_tuple = len(results) > 1 and returned == {"tuple": [None] * len(results)}
    is_flat = returned is None or is_flat_tuple
    if is_flat and not any(trees) and not keywords.num_children:
        return None
    names = _positional_names(exported, list(map(str, range(positional.num_children))))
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
            holes: list[pytree.TreeSpec] = [pytree.treespec_leaf()] * len(children)
            one_level = pytree.TreeSpec(spec.type, spec.context, holes)
            tree["class"] = pytree.treespec_dumps(one_level)
    return tree
