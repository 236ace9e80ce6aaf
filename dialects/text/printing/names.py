"""Names for values and blocks, chosen as MLIR chooses them."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from xdsl.dialects.builtin import IntegerAttr, SymbolRefAttr, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from torchsmelt.dialects.torch import Device, TorchOp, constant_value
from torchsmelt.dialects.torch.literals.floats import short_spelling

_UNFIT = re.compile(rb"[^A-Za-z0-9$._-]")
_RESULT_NAMES = {
    "func.constant": "f",
    "linalg.broadcast": "broadcasted",
    "linalg.map": "mapped",
    "linalg.transpose": "transposed",
    "tensor.collapse_shape": "collapsed",
    "tensor.expand_shape": "expanded",
    "tensor.extract": "extracted",
    "tensor.extract_slice": "extracted_slice",
    "tensor.generate": "generated",
    "tensor.insert": "inserted",
    "tensor.insert_slice": "inserted_slice",
    "tensor.pad": "padded",
    **{
        f"tensor.{name}": name
        for name in ("cast", "concat", "dim", "from_elements", "rank", "reshape", "splat")
    },
}


@dataclass
class _Counters:
    value: int = 0
    argument: int = 0
    conflict: int = 0


class ValueNames:
    """Each region is named before those inside it, and sibling regions reuse names.

    In the generic form, no op suggests a name and no number is used twice.
    """

    def __init__(self, root: Operation, generic: bool) -> None:
        self.values: dict[SSAValue, str] = {}
        self.definitions: dict[Operation, str] = {}
        self.blocks: dict[Block, str] = {}
        self._generic = generic
        self._taken: set[str] = set()
        counters = _Counters()
        self._name_results(root, counters, [])
        for region in reversed(root.regions):
            self._name_region(region, counters)

    def _name_region(self, region: Region, outer: _Counters) -> None:
        counters = outer if self._generic else replace(outer)
        claimed: list[str] = []
        inner: list[Region] = []
        suggested = [] if self._generic else _argument_names(region)
        for position, block in enumerate(region.blocks):
            self.blocks[block] = f"bb{position}"
            for argument in block.args:
                if position:
                    self.values[argument] = f"%{counters.value}"
                    counters.value += 1
                elif suggested:
                    self.values[argument] = self._claim(suggested.pop(0), counters, claimed)
                else:
                    wanted = f"arg{counters.argument}"
                    self.values[argument] = self._claim(wanted, counters, claimed)
                    counters.argument += 1
            for op in block.ops:
                self._name_results(op, counters, claimed)
                inner += op.regions
        for nested in reversed(inner):
            self._name_region(nested, counters)
        self._taken.difference_update(claimed)

    def _name_results(self, op: Operation, counters: _Counters, claimed: list[str]) -> None:
        if not op.results:
            return
        if suggested := () if self._generic else _suggestions(op):
            names = [self._claim(name, counters, claimed) for name in suggested]
            self.definitions[op] = ", ".join(names)
        else:
            names, count = [name := f"%{counters.value}"], len(op.results)
            counters.value += 1
            self.definitions[op] = name if count == 1 else f"{name}:{count}"
            if count > 1:
                names = [f"{name}#{position}" for position in range(count)]
        self.values.update(zip(op.results, names, strict=False))

    def _claim(self, wanted: str, counters: _Counters, claimed: list[str]) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{counters.conflict}"
            counters.conflict += 1
        self._taken.add(name)
        claimed.append(name)
        return f"%{name}"


def _suggestions(op: Operation) -> tuple[str, ...]:
    if not isinstance(op, TorchOp):
        if op.name == "arith.constant":
            return (_constant_name(op.properties.get("value")),)
        symbol = op.properties.get("global") if op.name == "ml_program.global_load" else None
        if isinstance(symbol, SymbolRefAttr):
            return (_identifier(symbol.root_reference.data or "_"),)
        return (_RESULT_NAMES[op.name],) if op.name in _RESULT_NAMES else ()
    if op.short_name.startswith("constant.") and op.short_name != "constant.number":
        value = constant_value(op.results[0])
        if isinstance(value, Device):
            return (_identifier(value),) if value else ()
        if isinstance(value, float):
            return (_float_name(value.hex()),)
        if value is None or isinstance(value, bool):
            return (str(value).lower(),)
        return (f"int{value}" if isinstance(value, int) else "str",)
    if len(results := op.signature.results) > 1:
        return tuple(result.name or f"result{i}" for i, result in enumerate(results))
    return ()


def _constant_name(value: Attribute | None) -> str:
    if not isinstance(value, IntegerAttr):
        return "cst"
    if value.type == i1:
        return "true" if value.value.data else "false"
    return f"c{value.value.data}_{value.type}".removesuffix("_index")


def _argument_names(region: Region) -> list[str]:
    """Of the entry block's arguments, if its op has names for them."""
    op = region.parent
    if op is None or op.name != "linalg.generic" or not op.results:
        return []
    return ["in"] * (len(op.operands) - len(op.results)) + ["out"] * len(op.results)


@lru_cache(maxsize=1024)
def _float_name(hexadecimal: str) -> str:
    value = float.fromhex(hexadecimal)
    if math.isfinite(value):
        return "float" + short_spelling(value).replace("+", "")
    return "floatNaN" if math.isnan(value) else "float" + "-" * (value < 0) + "Inf"


def _identifier(text: str) -> str:
    raw = text.replace(" ", "_").encode(errors="surrogateescape")
    name = _UNFIT.sub(lambda found: b"%X" % ord(found[0]), raw).decode()
    return "_" * name[0].isdigit() + name
