"""What `torch.export` records without saying which ops it runs: `vmap`, `jvp`, tensor subclasses.

PyTorch traces these again, into plain ops on plain tensors.
"""

import warnings
from typing import Any

import torch
from torch._functorch import predispatch
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.calls import location

_DEPTH_CHANGES: dict[Any, int] = {
    predispatch._vmap_increment_nesting: 1,
    predispatch._vmap_decrement_nesting: -1,
    predispatch._jvp_increment_nesting: 1,
    predispatch._jvp_decrement_nesting: -1,
    predispatch._enter_dual_level: 1,
    predispatch._exit_dual_level: -1,
}
"""The calls that enter and leave a function transform."""


def without_subclasses(exported: ExportedProgram) -> ExportedProgram:
    """The program on the plain tensors that its tensor subclasses hold."""
    nodes = exported.graph.nodes
    wrapped = [
        n for n in nodes if any(map(is_traceable_wrapper_subclass, graphs.example_tensors(n)))
    ]
    if not wrapped:
        return exported
    for node in wrapped:
        if node.name in exported.graph_signature.user_inputs:
            kind = type(graphs.example(node)).__name__
            raise CompileError(Diagnostic(f"input {node.name}: an argument cannot be a {kind}"))
    try:
        with warnings.catch_warnings(action="ignore"):
            plain: ExportedProgram = exported.run_decompositions({})
    except Exception as error:  # A subclass may decline an op in any way.
        message = "PyTorch cannot express the model's tensor subclasses in plain tensors"
        raise CompileError(Diagnostic(message, notes=[_first_line(error)])) from error
    # A program from an archive has its guards only as this text.
    plain._guards_code = [*exported._guards_code, *plain._guards_code]
    return plain


def refuse_lost_transforms(exported: ExportedProgram) -> None:
    """Export takes the tensors inside `grad` or `vjp` for constants, which have no contents."""
    for name, value in exported.constants.items():
        if torch.is_tensor(value) and torch._C._functorch.is_functorch_wrapped_tensor(value):
            message = f"{name}: torch.export has not recorded how this tensor is computed"
            note = "it cannot record torch.func.grad, vjp or jacrev; torch.compile can"
            raise CompileError(Diagnostic(message, notes=[note]))


def spell_out_transforms(graph: Graph) -> None:
    """Replace each stretch of nodes under `vmap` or `jvp` by the ops that eager runs for it."""
    for body in graphs.subgraphs(graph):
        spell_out_transforms(body.meta["graph"])
    depth, stretch = 0, list[Node]()
    for node in list(graph.nodes):
        depth += _DEPTH_CHANGES.get(node.target, 0)
        if node.target is predispatch.lazy_load_decompositions:
            graph.erase_node(node)
        elif node.op == "call_function" and (depth or stretch):
            stretch.append(node)
        if stretch and not depth:
            _retrace(stretch)
            stretch = []


def _retrace(stretch: list[Node]) -> None:
    inside = set(stretch)
    reads = dict.fromkeys(read for node in stretch for read in node.all_input_nodes)
    operands = [read for read in reads if read not in inside and "graph" not in read.meta]
    results = [node for node in stretch if not inside.issuperset(node.users)]

    def run(values: dict[Node, Any]) -> list[Any]:
        predispatch.lazy_load_decompositions()
        values |= {read: read.meta["attribute"] for read in reads if "graph" in read.meta}
        for node in stretch:
            values[node] = graphs.evaluate(node, values.__getitem__)
        return [values[node] for node in results]

    try:
        body = graphs.trace(run, operands, keeps_writes=True)
    except Exception as error:
        torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(0)
        message = "PyTorch cannot express this vmap or jvp in plain ops"
        raise CompileError(
            Diagnostic(message, location(stretch[0]), [_first_line(error)])
        ) from error
    for node, new in zip(results, graphs.inline(body, operands, before=stretch[-1]), strict=True):
        for user in set(node.users) - inside:
            graphs.rewire(user, lambda read, node=node, new=new: new if read is node else read)  # type: ignore[misc]
    for node in reversed(stretch):
        node.graph.erase_node(node)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
