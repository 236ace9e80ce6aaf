"""Random programs of views, copies, kernels, branches and loops, against numpy doing the same.

In numpy no storage is ever reused, so any overlap of live buffers in the plan changes a result.
"""

import random
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

import torchsmelt

UNIT = 4

KERNELS = """
func.func private @mix{n}(%a: {type}, %b: {type}, %c: {type}) {{
  loop.for i < {size} {{
    %x = loop.load %a[i]
    %y = loop.load %b[{size} - 1 - i]
    %twice = loop.apply add(%x, %x) : si32
    %z = loop.apply sub(%twice, %y) : si32
    loop.store %z to %c[i]
    loop.yield
  }}
  return
}}
func.func private @poke{n}(%a: {type}, %c: {type}) {{
  %x = loop.load %a[0]
  %y = loop.load %c[1]
  %z = loop.apply add(%x, %y) : si32
  loop.store %z to %c[1]
  return
}}
"""


@dataclass(frozen=True)
class Buffer:
    name: str
    units: int
    root: str


class Writer:
    """Writes each step twice: as a line of IR, and as a line of Python."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.unit = self.random.choice([str(UNIT), "s0"])
        self.names = (f"v{number}" for number in count())
        self.ir, self.python, self.depth = [], [], 1

    def type(self, units):
        return f"!memory.buffer<[{units} * {self.unit}], si32>"

    def emit(self, ir, python="pass"):
        self.ir.append(ir)
        self.python.append("  " * self.depth + python)

    def fresh(self, units):
        return Buffer(name := next(self.names), units, name)

    def alloc(self, units):
        new = self.fresh(units)
        self.emit(
            f"%{new.name} = memory.alloc : {self.type(units)}",
            f"{new.name} = np.empty({units * UNIT}, np.int32)",
        )
        return new

    def view(self, source, units, start):
        name = next(self.names)
        self.emit(
            f"%{name} = memory.view %{source.name} shape [{units} * {self.unit}]"
            f" offset [{start * 4} * {self.unit}]",
            f"{name} = {source.name}[{start * UNIT}:{(start + units) * UNIT}]",
        )
        return Buffer(name, units, source.root)

    def pick(self, scope, units, avoid=None):
        fitting = [buffer for buffer in scope if buffer.units >= units and buffer.root != avoid]
        chosen = self.random.choice(fitting[-3:] if self.random.random() < 0.7 else fitting)
        if chosen.units == units and self.random.random() < 0.8:
            return chosen
        return self.view(chosen, units, self.random.randint(0, chosen.units - units))

    def copy(self, source, target):
        self.emit(
            f"memory.copy %{source.name} to %{target.name}",
            f"{target.name}[:] = {source.name}.copy()",
        )

    def fill(self, scope, target):
        a, b = (self.pick(scope, target.units, target.root) for _ in range(2))
        if self.random.random() < 0.4:
            self.copy(a, target)
            return
        self.emit(
            f"loop.launch @mix{target.units}(%{a.name}, %{b.name}) into (%{target.name})"
            " {overwrites = [#memory.sizes<[0, 0]>]}",
            f"{target.name}[:] = 2 * {a.name} - {b.name}[::-1]",
        )

    def step(self, scope):
        units = self.random.choice([1, 2])
        kinds = ["make"] * 4 + ["copy", "copy", "poke", "poke", "join", "overwrite"]
        match self.random.choice(kinds + ["branch", "loop"] * (self.depth < 3)):
            case "make":
                self.fill(scope, new := self.alloc(units))
                scope.append(new)
            case "copy":
                self.copy(self.pick(scope, units), self.pick(scope[:3] + scope[-1:], units))
            case "overwrite":
                self.fill(scope, self.pick(scope, units))
            case "poke":
                target = self.pick(scope, units)
                a = self.pick(scope, units, target.root)
                self.emit(
                    f"loop.launch @poke{units}(%{a.name}) into (%{target.name})",
                    f"{target.name}[1:2] += {a.name}[0]",
                )
            case "join":
                parts = [self.pick(scope, 1), self.pick(scope, 1)]
                new = self.alloc(2)
                for start, part in enumerate(parts):
                    self.copy(part, self.view(new, 1, start))
                scope.append(new)
            case "branch":
                new = self.fresh(units)
                self.emit(f"%{new.name} = loop.if %flag -> ({self.type(units)}) {{", "if flag:")
                self.body(scope, new)
                self.emit("} else {", "else:")
                self.body(scope, new)
                self.emit("}")
                scope.append(new)
            case "loop":
                initial, type = self.pick(scope, units), self.type(units)
                new, carried = self.fresh(units), self.fresh(units)
                self.emit("", f"{carried.name} = {initial.name}.copy()")
                self.emit(
                    f"%{new.name} = loop.for {new.name} < 2"
                    f" (%{carried.name}: {type} = %{initial.name}) -> ({type}) {{",
                    "for _ in range(2):",
                )
                self.body([*scope, carried], carried)
                self.emit("}", f"{new.name} = {carried.name}")
                scope.append(new)

    def body(self, outer, receiver):
        self.depth += 1
        scope = list(outer)
        for _ in range(self.random.randint(0, 4)):
            self.step(scope)
        value = self.pick(scope, receiver.units)
        self.emit(f"loop.yield %{value.name}", f"{receiver.name} = {value.name}.copy()")
        self.depth -= 1

    def program(self):
        arguments = [self.fresh(units) for units in (1, 2, 2)]
        scope = list(arguments)
        for _ in range(self.random.randint(2, 14)):
            self.step(scope)
        results = [self.pick(scope, self.random.choice([1, 2])) for _ in range(2)]
        types = ", ".join(self.type(result.units) for result in results)
        self.emit(
            f"return %{results[0].name}, %{results[1].name} : {types}",
            f"return {results[0].name}, {results[1].name}",
        )
        declared = "".join(f"%{a.name}: {self.type(a.units)}, " for a in arguments)
        ir = [
            f"func.func @main({declared}%choice: !memory.buffer<[], i1>) -> ({types}) {{",
            "%flag = loop.load %choice[0]",
            *self.ir,
            "}",
            *(KERNELS.format(n=n, type=self.type(n), size=f"{n} * {self.unit}") for n in (1, 2)),
        ]
        namespace = {"np": np}
        exec("\n".join(["def main(v0, v1, v2, flag):", *self.python]), namespace)
        return "\n".join(ir), namespace["main"]


def check(seed):
    text, reference = Writer(seed).program()
    program = torchsmelt.compile(torchsmelt.parse(text), pre_alloc=seed % 4 > 0, cache_dir=False)
    generator = np.random.default_rng(seed)
    for flag in (True, False):
        ours = [generator.integers(-999, 999, units * UNIT, np.int32) for units in (1, 2, 2)]
        theirs = [array.copy() for array in ours]
        results = program(*ours, flag)
        for got, expected in zip(
            [*results, *ours], [*reference(*theirs, flag), *theirs], strict=True
        ):
            np.testing.assert_array_equal(got, expected, err_msg=text)
        assert not any(np.shares_memory(results[0], other) for other in (results[1], *ours))


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_planning_changes_no_value(first):
    for seed in range(first, first + 20):
        check(seed)
