"""Weights that may change between calls, as hidden arguments instead of constants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.convention import NAME, REPLACEABLE, STATE
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.onnx.nodes import node_name
from torchsmelt.dialects.torch import TensorLiteral, op_name
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import Builder, ops_in, replace
from torchsmelt.passes.torch.torchscript.calling_conventions import convert_tensor


@dataclass(frozen=True)
class MakeReplaceablePass(ModulePass):
    """Turn the named weights into arguments that are marked `smelt.replaceable`.

    Such an argument is hidden, as state is, and starts with the weight's value. Nothing is folded
    into it, so it can be given another value between calls. Calls must have been inlined.
    """

    name = "torch-make-weights-replaceable"

    names: tuple[str, ...] = ()
    """The keys of resources, or the modules that hold them. `*` is a wildcard."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entries = functions.entry_points(op)
        weights = [weight for function in entries for _, weight in weights_in(function)]
        chosen = matching([weight.key for weight in weights if weight.key], self.names)
        for function in entries:
            names = {op: w.key for op, w in weights_in(function) if w.key and w.key in chosen}
            make_arguments(function, names, REPLACEABLE)


def weights_in(function: FuncOp) -> Iterator[tuple[Operation, TensorLiteral]]:
    """The ops that are constant tensors, with their values."""
    for op in ops_in(function):
        if op_name(op) in ("vtensor.literal", "tensor.literal") or node_name(op) == "Constant":
            weight = op.properties.get("value", op.attributes.get("torch.onnx.value"))
            if isinstance(weight, TensorLiteral):
                yield op, weight


def matching(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    """The names that the patterns stand for. Each must stand for one at least."""
    chosen = set[str]()
    for pattern in patterns:
        forms = pattern, f"{pattern}.*"
        found = {n for n in names if n == pattern or any(fnmatchcase(n, form) for form in forms)}
        if not found:
            close = get_close_matches(pattern, set(names), 3, 0.3)
            notes = [f"did you mean {name}?" for name in close]
            raise CompileError(Diagnostic(f"no weight is named {pattern!r}", notes=notes))
        chosen |= found
    return chosen


def make_arguments(function: FuncOp, names: Mapping[Operation, str], mark: str) -> None:
    """Replace each of these constants with the piece of state of its name, which gets the mark."""
    marks, block = functions.argument_attributes(function), function.body.block
    held: dict[object, SSAValue] = {
        own.get(NAME): argument
        for argument, own in zip(block.args, marks, strict=True)
        if STATE in own
    }
    for op, weight in list(weights_in(function)):
        if op in names:
            if (name := StringAttr(names[op])) not in held:
                held[name] = block.insert_arg(weight.type, len(block.args))
                marks.append({STATE: weight, NAME: name, mark: UnitAttr()})
            replace(op, [convert_tensor(Builder(op), held[name], op.results[0].type)])
    functions.update_signature(function, marks)
