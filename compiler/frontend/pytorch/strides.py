"""Handling the FX nodes whose result depends on strides, such as `as_strided`."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torchsmelt.dialects.core.convention import RequiredLayout
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch.views import ADDRESSING, ALWAYS_CONTIGUOUS, RESHAPES, VIEWS
from torchsmelt.frontend.pytorch import graphs, mutation
from torchsmelt.frontend.pytorch.calls import location, op_name, schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors, overload

_DETERMINANTS = (aten._linalg_det.default, aten._linalg_slogdet.default)


def needs_strides(node: Node) -> bool:
    """Whether the node computes with a stride or an offset that our layout would not give."""
    is_wrong = _tells_strides(node) and not is_row_major(example(node.args[0]))
    return is_wrong or node.meta.get("addresses") is False


def address_storage(node: Node, knows_offsets: bool = True) -> None:
    """If the node is an `as_strided` or the like, give it its operand's storage in row-major order.

    Without `knows_offsets`, a call may pass inputs that lie elsewhere in their storage.
    """
    if "addresses" in node.meta or not overload(node) or schema_name(node) not in ADDRESSING:
        return
    arguments = graphs.named_arguments(node)
    operand, scatters = arguments["self"], "src" in arguments
    base = operand if scatters else mutation.root_of(operand)
    order = _memory_order(example(base))

    def start_in_base(values: dict[Node, Any]) -> Any:
        offset = torch.fx.map_arg(arguments["storage_offset"], values.__getitem__)
        start = values[operand].storage_offset() if offset is None else offset
        return start - values[base].storage_offset()

    def readdressed(values: dict[Node, Any]) -> Any:
        *given, _ = torch.fx.map_arg(list(arguments.values())[1:], values.__getitem__)
        result = overload(node)(values[base].permute(order), *given, start_in_base(values))
        return result.permute([order.index(dim) for dim in sorted(order)]) if scatters else result

    operands = list(dict.fromkeys((base, *node.all_input_nodes)))
    start = start_in_base({each: example(each) for each in operands})
    shape, steps = example((arguments["size"], arguments["stride"]))
    end = start + sum((size - 1) * step for size, step in zip(shape, steps, strict=True)) + 1
    count = example(base).numel()
    if knows_offsets or mutation.root_of(base).op != "placeholder":
        is_inside = not any(map(statically_known_true, (start < 0, end > count)))
    else:
        is_inside = arguments["storage_offset"] is None and statically_known_true(end <= count)
    is_empty = any(statically_known_true(size == 0) for size in shape)
    node.meta["addresses"] = (is_inside or is_empty) and _is_dense(example(base))
    if node.meta["addresses"] and not (base is operand and is_row_major(example(base))):
        steps_taken = graphs.trace(readdressed, operands)
        for step in steps_taken.nodes:
            step.meta["addresses"] = True
        graphs.replace(node, graphs.inline(steps_taken, operands, before=node))


def factor_as_eager_does(node: Node) -> None:
    """If the node is a determinant, make its LU result the one that its gradient was traced for.

    Eager factors the transpose of a real matrix if that is contiguous, and our definition always.
    """
    if node.target not in _DETERMINANTS:
        return
    operand = node.all_input_nodes[0]
    if not (example(operand).is_complex() or example(operand).is_contiguous()):
        steps = graphs.trace(lambda values: values[operand].mT.contiguous(), [operand])
        node.replace_input_with(operand, graphs.inline(steps, [operand], before=node))


def required_layouts(graph: Graph, arguments: Sequence[Node]) -> dict[Node, RequiredLayout]:
    """The layout of each argument whose strides bear on the answer. Writes must be split off."""
    required: dict[Node, RequiredLayout] = {}
    for reader, tensor, is_absolute in _readers_of_strides(graph):
        pending, seen = [(tensor, True)], set()
        while pending:
            node, is_shared = entry = pending.pop()
            if entry in seen or not example_tensors(node) or _is_always_contiguous(node):
                continue
            seen.add(entry)
            bases = node.all_input_nodes[:1] if _may_be_view(node) else mutation.viewed(node)
            pending += [(each, is_shared and bool(bases)) for each in bases or node.all_input_nodes]
            if node in arguments and example(node).ndim > (0 if is_shared else 1):
                layout = _layout_of(node, reader, is_shared, is_shared and is_absolute)
                required[node] = layout.with_also(required.get(node))
    return required


def _readers_of_strides(graph: Graph) -> Iterator[tuple[Node, Node, bool]]:
    """Each node that depends on a tensor's strides, the tensor, and whether on its offset too."""
    written = set(mutation.written_memory(graph))
    for node in graph.nodes:
        operands = node.all_input_nodes
        if overload(node) and schema_name(node) in ADDRESSING:
            yield node, operands[0], graphs.named_arguments(node)["storage_offset"] is not None
        elif _tells_strides(node):
            yield node, operands[0], node.target is aten.sym_storage_offset.default
        elif _may_be_view(node) and {node, operands[0]} & written and _shows_whether_view(node):
            yield node, operands[0], False
        elif any(any(_readers_of_strides(o.meta["graph"])) for o in operands if "graph" in o.meta):
            yield from ((node, operand, True) for operand in operands)


def _may_be_view(node: Node) -> bool:
    """Whether strides decide if the op copies."""
    name = overload(node) and schema_name(node)
    return name in RESHAPES or (name in VIEWS and _memory_format(node) is not torch.preserve_format)


def _shows_whether_view(reshape: Node) -> bool:
    """Whether its operand or its result is written, and the other is used after that."""
    operand = reshape.all_input_nodes[0]
    sides = mutation.sharing_memory([operand], reshape), mutation.sharing_memory([reshape], operand)
    for written, other in (sides, sides[::-1]):
        users = (user for node in written for user in node.users)
        writes = [u for u in users if u.target is mutation.overwrite and u.args[0] in written]
        if first := min((write for write in writes if write > reshape), default=None):
            is_used = any(user > first for node in other for user in node.users)
            if is_used or other[0].op == "placeholder":
                return True
    return False


def _layout_of(argument: Node, reader: Node, is_shared: bool, is_absolute: bool) -> RequiredLayout:
    """Of a tensor that is computed from the argument, only the order of the dims follows it."""
    tensor = example(argument)
    layout = RequiredLayout(tuple(_memory_order(tensor)))
    if is_absolute:
        offset = tensor.storage_offset()
        layout = layout._replace(offset=offset if isinstance(offset, int) else offset.node.hint)
    is_expanded = any(statically_known_true(step == 0) for step in tensor.stride())
    if _is_dense(tensor) or not (is_shared or is_expanded):
        return layout._replace(is_dense=is_shared)
    if not all(isinstance(step, int) for step in tensor.stride()):
        message = f"{op_name(reader)}: the op depends on the strides of {op_name(argument)}"
        note = "with dynamic sizes, export the model with an example that has no gaps"
        raise CompileError(Diagnostic(message, location(reader), [note]))
    return layout._replace(strides=tensor.stride())


def _is_always_contiguous(node: Node) -> bool:
    name = overload(node) and schema_name(node)
    is_copy = name and name not in VIEWS and _memory_format(node) is torch.contiguous_format
    return bool(is_copy) or name in ALWAYS_CONTIGUOUS


def _memory_format(node: Node) -> Any:
    return graphs.named_arguments(node).get("memory_format") or torch.preserve_format


def _tells_strides(node: Node) -> bool:
    """PyTorch's own assertions only compare strides, and hold for any layout."""
    if node.target in (aten.resize.default, aten.resize_as.default):
        return True
    is_query = node.target in (aten.sym_stride.int, aten.sym_storage_offset.default)
    return is_query and not all(isinstance(example(user), torch.SymBool) for user in node.users)


def _memory_order(tensor: torch.Tensor) -> list[int]:
    """The tensor's dims, from the one with the largest stride to the one with the smallest."""
    order, _ = compute_elementwise_output_logical_to_physical_perm(tensor)
    return list(order)


def _is_dense(tensor: torch.Tensor) -> bool:
    return bool(tensor.permute(_memory_order(tensor)).is_contiguous())


def is_row_major(tensor: torch.Tensor) -> bool:
    is_contiguous = torch._prims_common.is_contiguous_or_false(tensor)
    return is_contiguous and statically_known_true(tensor.storage_offset() == 0)
