"""The names by which a caller knows a function's arguments and their dimensions."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp, NameLoc, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import ShapeMap, declared_symbol
from torchsmelt.options import SizeRequest
from torchsmelt.passes.general import functions


def mark_argument_names(module: ModuleOp, original: ModuleOp | None = None) -> ModuleOp:
    """Turn the names in a text into marks, which passes and saved programs keep.

    If the module is a clone, the names are read from its `original`: xDSL clones `%x_1` as `%x`.
    """
    pairs = (functions.functions_in(each) for each in (module, original or module))
    for function, source in zip(*pairs, strict=True):
        attributes = functions.argument_attributes(function)
        for argument, marks in zip(source.args, attributes, strict=True):
            is_hidden = not marks.keys().isdisjoint((convention.STATE, *convention.PLANNED))
            if not is_hidden and (name := _written_name(argument)):
                marks.setdefault(convention.NAME, StringAttr(name))
        functions.update_signature(function, attributes)
    return module


def _written_name(argument: BlockArgument) -> str | None:
    """torch-mlir's ONNX importer leaves an input's name in its location."""
    if argument.name_hint and not re.fullmatch(r"arg\d+", argument.name_hint):
        return argument.name_hint
    return argument.location.desc.data if isinstance(argument.location, NameLoc) else None


def by_position(
    function: FuncOp, requests: Sequence[SizeRequest]
) -> Iterator[tuple[int, int, int | None]]:
    """The `dimensions` option, with numbers in place of the names of arguments and dimensions."""
    marks = (each.get(convention.NAME) for each in functions.argument_attributes(function))
    arguments = {mark.data: n for n, mark in enumerate(marks) if isinstance(mark, StringAttr)}
    dimensions = _named_dimensions(function)
    for key, dim, size in requests:
        kind, known = ("dimension", dimensions) if dim is None else ("argument", arguments)
        if isinstance(key, str) and key not in known:
            notes = [f"its {kind}s are named {', '.join(known)}"] if known else []
            raise error_at(function, f"no {kind} is named {key!r}", *notes)
        if dim is None:
            yield from ((*place, size) for place in dimensions[str(key)])
        else:
            yield arguments[key] if isinstance(key, str) else key, dim, size


def _named_dimensions(function: FuncOp) -> dict[str, list[tuple[int, int]]]:
    """For each symbol, the arguments and dimensions whose size it is."""
    places: dict[str, list[tuple[int, int]]] = {}
    for op in function.body.blocks[0].ops:
        if op.name != "torch.bind_symbolic_shape" or op.operands[0] not in function.args:
            continue
        index = function.args.index(op.operands[0])
        for dim, formula in enumerate(cast(ShapeMap, op.properties["shape_expressions"]).formulas):
            symbol = op.operands[1 + int(formula[1:])].owner if isinstance(formula, str) else None
            if getattr(symbol, "name", None) == "torch.symbolic_int":
                places.setdefault(declared_symbol(symbol).name, []).append((index, dim))
    return places
