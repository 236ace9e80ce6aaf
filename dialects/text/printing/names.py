"""Names for values and blocks, chosen as MLIR chooses them."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from xdsl.ir import Block, Operation, Region, SSAValue

from torchsmelt.dialects.torch import Device, TorchOp, constant_value
from torchsmelt.dialects.torch.literals.floats import short_spelling

_UNFIT = re.compile(rb"[^A-Za-z0-9$._-]")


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
        for position, block in enumerate(region.blocks):
            self.blocks[block] = f"bb{position}"
            for argument in block.args:
                if position:
                    self.values[argument] = f"%{counters.value}"
                    counters.value += 1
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
        return ("f",) if op.name == "func.constant" else ()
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
