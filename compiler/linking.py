"""Linking entry points: deciding which of their tensors are one piece of state, or replaceable."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from torchsmelt.dialects.core.arrays import address_of, have_equal_bytes, sample_of
from torchsmelt.dialects.core.convention import NAME, REPLACEABLE, SHARED, STATE
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch import TensorLiteral, op_name
from torchsmelt.passes.general import functions
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.torch.mutation.held_tensors import make_arguments, matching, weights_in
from torchsmelt.pipeline import Level, keep_one_public

_LEAST_PACKED_ELEMENTS = 256


class _Holding(NamedTuple):
    """A tensor that an entry point holds: a constant's op, or the position of a piece of state."""

    entry: str
    place: Operation | int
    name: str | None
    value: TensorLiteral

    @property
    def identities(self) -> list[Hashable]:
        """Two holdings are one tensor if they have the same memory, or else the same name."""
        array = self.value.array
        has_memory = array is not None and array.size
        memory = has_memory and (address_of(array), array.shape, array.strides, array.dtype)  # type: ignore[arg-type, union-attr]
        return [each for each in (memory, self.name) if each]


def flatten(module: ModuleOp, plugins: Sequence[Plugin]) -> None:
    """Bring each weight and global slot into the functions that use it."""
    if Level.of(module) is Level.TORCH and len(module.ops) > 1:
        has_slots = any(op_name(op).startswith(("global_slot", "class_type")) for op in module.ops)
        passes = ["torch-globalize-object-graph", "inline", "symbol-dce"]
        passes += ["torch-inline-global-slots"] * has_slots
        PassManager(passes, plugins=plugins).run(module, verify=False)


def link(entries: Mapping[str, FuncOp], replaceable: Sequence[str]) -> None:
    """Make a tensor that is state or replaceable in one function so in all, under one name."""
    holdings = [each for name, function in entries.items() for each in _holdings(name, function)]
    states = [each for each in holdings if isinstance(each.place, int)]
    written = {identity for each in states for identity in each.identities}
    weights = [each for each in holdings if written.isdisjoint(each.identities)]
    chosen = matching([each.name for each in weights if each.name], replaceable)
    firsts: dict[Hashable, _Holding] = {}
    linked: dict[_Holding, _Holding] = {}
    for each in (*states, *(weight for weight in weights if weight.name in chosen), *holdings):
        first = next((firsts[key] for key in each.identities if key in firsts), None)
        if each not in linked and (first or isinstance(each.place, int) or each.name in chosen):
            linked[each] = first = first or each
            _require_equal(first, each)
            firsts |= {key: first for key in each.identities if key not in firsts}
    _refuse_overlaps(states, [each for each in holdings if each not in linked], linked)
    for entry, function in entries.items():
        own = {each.place: first for each, first in linked.items() if each.entry == entry}
        _rewrite(function, own, is_alone=len(entries) == 1)


def _holdings(entry: str, function: FuncOp) -> Iterator[_Holding]:
    states = ((n, m) for n, m in enumerate(functions.argument_attributes(function)) if STATE in m)
    for count, (position, marks) in enumerate(states):
        name, value = marks.get(NAME, StringAttr(f"{entry}.{count}".lstrip("."))), marks[STATE]
        assert isinstance(name, StringAttr) and isinstance(value, TensorLiteral)
        yield _Holding(entry, position, name.data, value)
    for op, weight in weights_in(function):
        yield _Holding(entry, op, weight.key, weight)


def _require_equal(first: _Holding, other: _Holding) -> None:
    ours, theirs = first.value, other.value
    if ours.type != theirs.type:
        difference = f"is a {ours.type_text} in the one and a {theirs.type_text} in the other"
    elif ours.array is None or theirs.array is None or have_equal_bytes(ours.array, theirs.array):
        return
    else:
        difference = "starts with different values in them"
    message = f"{first.entry} and {other.entry} share {first.name!r}, but it {difference}"
    note = "tensors of one name are one tensor, so rename one if they are meant to differ"
    raise CompileError(Diagnostic(message, notes=[note]))


def _refuse_overlaps(
    states: Sequence[_Holding], constants: Sequence[_Holding], linked: Mapping[_Holding, _Holding]
) -> None:
    """State gets memory of its own, so a write to it would not show in a view of it."""
    for state, other in product(states, (*states, *constants)):
        ours, theirs = state.value.array, other.value.array
        if state.entry == other.entry or ours is None or theirs is None:
            continue
        if np.shares_memory(ours, theirs) and linked[state] is not linked.get(other):
            message = f"{state.entry} writes to {state.name}, which shares part of its memory"
            raise CompileError(Diagnostic(f"{message} with {other.name} of {other.entry}"))


def _rewrite(function: FuncOp, firsts: Mapping[Operation | int, _Holding], is_alone: bool) -> None:
    marks = functions.argument_attributes(function)
    names: dict[str, dict[Operation, str]] = {SHARED: {}, REPLACEABLE: {}}
    for place, first in firsts.items():
        if not isinstance(place, int):
            names[SHARED if isinstance(first.place, int) else REPLACEABLE][place] = str(first.name)
        elif not is_alone:
            marks[place] |= {NAME: StringAttr(str(first.name)), SHARED: UnitAttr()}
    functions.update_signature(function, marks)
    for mark, constants in names.items():
        make_arguments(function, constants, mark)


def entry_function(module: ModuleOp, entry: str, is_required: bool) -> FuncOp:
    """The function of the entry point's name, or, unless that is required, the only public one."""
    public = [each for each in functions.functions_in(module) if not functions.is_private(each)]
    function = keep_one_public(module, entry if is_required or len(public) > 1 else None)
    PassManager("symbol-dce").run(module, verify=False)
    return function


def sharing_weights(modules: Mapping[str, ModuleOp]) -> set[str]:
    """The entry points that seem to have a weight in common with another."""
    samples = {
        name: {
            sample_of(weight.array)
            for function in functions.entry_points(module)
            for _, weight in weights_in(function)
            if weight.array is not None and weight.size >= _LEAST_PACKED_ELEMENTS
            if not weight.is_splat
        }
        for name, module in modules.items()
    }
    holders = Counter(sample for own in samples.values() for sample in own)
    return {name for name, own in samples.items() if any(holders[sample] > 1 for sample in own)}


def state_names(module: ModuleOp) -> set[str | None]:
    """Of the state and the replaceable weights of a module that has been linked."""
    holdings = (each for f in functions.entry_points(module) for each in _holdings("", f))
    return {each.name for each in holdings if isinstance(each.place, int)}
