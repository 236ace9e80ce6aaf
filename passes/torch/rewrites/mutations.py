"""Folding `append` and other mutations of a list or dict into its construction."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects.core.limits import MAX_FOLDED_ELEMENTS
from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name
from torchsmelt.passes.general.builder import ops_between, producer
from torchsmelt.passes.general.effects import only_reads
from torchsmelt.passes.general.rewriter import Rewriter
from torchsmelt.passes.torch.rewrites.containers import elements_of


def _known(value: SSAValue) -> Any:
    if (known := constant_value(value)) is NOT_CONSTANT:
        raise LookupError
    return known


def _extend(elements: list[SSAValue], other: SSAValue) -> None:
    if (more := elements_of(other)) is None:
        raise LookupError
    elements += more


def _add_entry(entries: list[SSAValue], key: SSAValue, value: SSAValue) -> None:
    """`entries` holds a dict's keys, and then its values."""
    keys = [_known(each) for each in entries[: len(entries) // 2]]
    if _known(key) in keys:
        entries[len(keys) + keys.index(_known(key))] = value
    else:
        entries[len(keys) :] = [key, *entries[len(keys) :], value]


MUTATIONS: dict[str, Callable[..., SSAValue | None]] = {
    "aten.append.t": list.append,
    "aten.clear.t": list.clear,
    "aten.reverse.t": list.reverse,
    "aten.extend.t": _extend,
    "aten.add_.t": _extend,
    "aten.insert.t": lambda elements, index, value: elements.insert(_known(index), value),
    "aten.pop.t": lambda elements, index: elements.pop(_known(index)),
    "aten.Delete.t": lambda elements, index: elements.__delitem__(_known(index)),
    "aten._set_item.t": lambda elements, index, value: elements.__setitem__(_known(index), value),
    "aten.sort.int": lambda elements, reverse: elements.sort(key=_known, reverse=_known(reverse)),
    "aten._set_item.str": _add_entry,
    "aten._set_item.int": _add_entry,
}
"""Each changes a Python list of the elements, and gives its result unless that is the container."""


def fold_mutation(op: Operation, rewriter: Rewriter) -> None:
    """Make a new container for the uses that follow, if all those before only read the old."""
    container = op.operands[0]
    made = producer(container, "prim.ListConstruct", "prim.DictConstruct")
    if made is None or made.parent is not op.parent:
        return
    earlier = ops_between(made, op)
    if not all(only_reads(use) for use in container.uses if use.operation in earlier):
        return
    elements, folded = list(made.operands), {}
    for mutation in _run_of_mutations(op):
        if len(elements) >= MAX_FOLDED_ELEMENTS:
            break
        try:
            folded[mutation] = MUTATIONS[op_name(mutation)](elements, *mutation.operands[1:])
        except LookupError:
            break
    if not folded:
        return
    rewriter.move_to(next(reversed(folded)))
    changed = rewriter.emit(op_name(made), *elements, to=container.type)
    for mutation, given in folded.items():
        for result in mutation.results:
            rewriter.replace_uses(result, rewriter.value(given or changed, result.type))
        rewriter.erase(mutation)
    for use in list(container.uses):
        if use.operation not in earlier:
            use.operation.operands[use.index] = changed
        rewriter.revisit([use.operation])


def _run_of_mutations(first: Operation) -> Iterator[Operation]:
    """The mutations from `first` on, up to where anything else may see the container."""
    container, block = first.operands[0], cast(Block, first.parent)
    users = {block.find_ancestor_op_in_block(use.operation) for use in container.uses}
    op: Operation | None = first
    while op is not None:
        if op in users:
            if op_name(op) not in MUTATIONS or container in op.operands[1:]:
                return
            yield op
            if any(result.first_use for result in op.results):
                return
        op = op.next_op
