"""Random programs of views, in-place ops, branches and loops, to write as IR and run in eager."""

import contextlib
import random
from dataclasses import dataclass, field

import torch

TENSOR = "!torch.tensor"
SHAPES = [(2, 3, 4), (4, 6)]
FLAGS = 2


@dataclass(frozen=True)
class Name:
    text: str


@dataclass
class Call:
    """`op` is applied to `operands`, and if it gives a list, `element` is taken from that."""

    result: Name
    op: str
    operands: list
    element: int | None = None

    def run(self, values):
        family, _, overload = self.op.partition(".")
        function = getattr(getattr(torch.ops.aten, family), overload or "default")
        operands = [values[x] if isinstance(x, Name) else x for x in self.operands]
        names = [argument.name for argument in function._schema.arguments]
        result = function(**dict(zip(names, operands, strict=True)))
        values[self.result] = result if self.element is None else result[self.element]

    def write(self, writer):
        if self.element is None:
            writer.call(f"aten.{self.op}", self.operands, TENSOR, self.result)
        else:
            parts = writer.call(f"aten.{self.op}", self.operands, "!torch.list<tensor>")
            writer.call("aten.__getitem__.t", [parts, self.element], TENSOR, self.result)


@dataclass
class Branch:
    result: Name
    flag: Name
    sides: list
    """A body and the tensor that it yields, for true and then for false."""

    def run(self, values):
        body, yielded = self.sides[not values[self.flag]]
        run(body, values)
        values[self.result] = values[yielded]

    def write(self, writer):
        writer.lines.append(f"{self.result.text} = torch.prim.If {self.flag.text} -> ({TENSOR})")
        for (body, yielded), opening in zip(self.sides, ("{", "else {"), strict=True):
            writer.lines.append(opening)
            writer.write(body)
            writer.lines.append(f"torch.prim.If.yield {yielded.text} : {TENSOR} }}")


@dataclass
class Loop:
    result: Name
    trips: int
    first: Name
    carried: Name
    body: list
    yielded: Name

    def run(self, values):
        value = values[self.first]
        for _ in range(self.trips):
            values[self.carried] = value
            run(self.body, values)
            value = values[self.yielded]
        values[self.result] = value

    def write(self, writer):
        trips, true = writer.value(self.trips).text, writer.value(True).text
        writer.lines += [
            f"{self.result.text} = torch.prim.Loop {trips}, {true}, init({self.first.text}) {{",
            f"^bb0({self.carried.text}_index: !torch.int, {self.carried.text}: {TENSOR}):",
        ]
        writer.write(self.body)
        writer.lines += [
            f"torch.prim.Loop.condition {true}, iter({self.yielded.text} : {TENSOR})",
            f"}} : (!torch.int, !torch.bool, {TENSOR}) -> {TENSOR}",
        ]


def run(body, values):
    for statement in body:
        statement.run(values)


@dataclass
class Writer:
    lines: list = field(default_factory=list)
    types: dict = field(default_factory=dict)

    def write(self, body):
        for statement in body:
            statement.write(self)

    def value(self, operand):
        if isinstance(operand, Name):
            return operand
        if isinstance(operand, list):
            elements = ", ".join(self.value(element).text for element in operand)
            kinds = ", ".join(["!torch.int"] * len(operand))
            return self.define(f"prim.ListConstruct {elements} : ({kinds}) ->", "!torch.list<int>")
        if isinstance(operand, torch.dtype):
            operand = {torch.float32: 6, torch.float64: 7}[operand]
        kind = "none" if operand is None else type(operand).__name__
        spelling = "" if operand is None else str(operand).lower()
        return self.define(f"constant.{kind} {spelling} //", f"!torch.{kind}")

    def call(self, op, operands, kind, result=None):
        values = [self.value(operand) for operand in operands]
        kinds = ", ".join(self.types.get(value, TENSOR) for value in values)
        return self.define(f"{op} {', '.join(v.text for v in values)} : {kinds} ->", kind, result)

    def define(self, text, kind, result=None):
        result = result or Name(f"%c{len(self.lines)}")
        self.lines.append(f"{result.text} = torch.{text} {kind}")
        self.types[result] = kind
        return result


class Program:
    """It takes a tensor of each of `SHAPES`, which it may mutate, and then `FLAGS` booleans."""

    def __init__(self, seed, *, control_flow, may_copy):
        self.random = random.Random(seed)
        self.control_flow, self.may_copy = control_flow, may_copy
        self.count = 0
        self.arguments = [self.name() for _ in SHAPES]
        self.flags = [self.name() for _ in range(FLAGS)]
        scope = dict(zip(self.arguments, map(torch.ones, SHAPES), strict=True))
        self.body = self.block(scope, 12, depth=2 * control_flow)
        self.results = self.random.sample(list(scope), 3)

    def run(self, *arguments):
        values = dict(zip(self.arguments + self.flags, arguments, strict=True))
        run(self.body, values)
        return [values[result] for result in self.results]

    def __str__(self):
        writer = Writer()
        writer.write(self.body)
        bounds = [f"{TENSOR}<{list(shape)},f32>" for shape in SHAPES]
        parameters = [
            f"{name.text}: {TENSOR} {{torch.type_bound = {bound}}}"
            for name, bound in zip(self.arguments, bounds, strict=True)
        ] + [f"{flag.text}: !torch.bool" for flag in self.flags]
        kinds = ", ".join([TENSOR] * len(self.results))
        start = f"func.func @main({', '.join(parameters)}) -> ({kinds}) {{"
        end = f"return {', '.join(result.text for result in self.results)} : {kinds} }}"
        return "\n".join([start, *writer.lines, end])

    def name(self):
        self.count += 1
        return Name(f"%v{self.count}")

    def block(self, scope, length, depth):
        """`scope` holds an example of each tensor, from which to see what eager accepts."""
        body = []
        while len(body) < length:
            nested = [self.branch, self.loop] if depth else []
            make = self.random.choice([self.view] * 5 + [self.write] * 4 + [self.compute] + nested)
            names = list(scope)
            name = self.random.choice(names[-3:] if self.random.random() < 0.6 else names)
            with contextlib.suppress(RuntimeError, IndexError, ValueError):
                body += make(scope, name, depth)
        return body

    def call(self, scope, op, *operands, element=None):
        call = Call(self.name(), op, list(operands), element)
        call.run(scope)
        return [call]

    def view(self, scope, name, depth):
        x, pick = scope[name], self.random.randrange
        dim, other = pick(-x.ndim, x.ndim), pick(x.ndim)
        choices = [
            ("slice.Tensor", dim, pick(-2, 2), None, pick(1, 3)),
            ("select.int", dim, pick(-x.shape[dim], x.shape[dim])),
            ("narrow", dim, pick(2), pick(1, 3)),
            ("transpose.int", dim, other),
            ("movedim.int", dim, other),
            ("permute", self.random.sample(range(x.ndim), x.ndim)),
            ("diagonal", pick(-1, 2), dim, other),
            ("unfold", dim, 2, pick(1, 3)),
            ("expand", [2, *x.shape]),
            ("unsqueeze", dim),
            ("squeeze.dim", dim),
            ("view", [pick(1, 4), -1]),
            ("split.Tensor", 2, dim),
            ("unbind.int", dim),
            ("chunk", 2, dim),
            ("detach",),
            ("to.dtype", self.random.choice([torch.float32, torch.float64]), False, False, None),
        ]
        if self.may_copy:
            choices += [("reshape", [-1, pick(1, 4)]), ("flatten.using_ints", 0, -1)] * 2
            choices += [("contiguous", 0)] * 2
            choices += [("as_strided", [2, 2], [pick(2, 4), 1], self.random.choice([None, 1]))]
        op, *operands = self.random.choice(choices)
        element = pick(-1, 2) if op in ("split.Tensor", "unbind.int", "chunk") else None
        return self.call(scope, op, name, *operands, element=element)

    def compute(self, scope, name, depth):
        return self.call(scope, "mul.Scalar", name, self.random.choice([1, 2]))

    def write(self, scope, name, depth):
        x = scope[name]
        size = x.untyped_storage().nbytes() // x.itemsize
        positions = torch.arange(size).as_strided(x.shape, x.stride(), x.storage_offset())
        if positions.unique().numel() < x.numel():
            return []
        partner = self.random.choice([each for each in scope if scope[each].shape == x.shape])
        # Eager leaves it undefined what is read from memory that the same op writes.
        (copy,) = self.call(scope, "mul.Scalar", partner, 3)
        op, *operands = self.random.choice(
            [
                ("add_.Scalar", self.count, 1),
                ("fill_.Scalar", self.count),
                ("neg_",),
                ("zero_",),
                ("sub_.Tensor", copy.result, 1),
                ("copy_", copy.result, False),
            ]
        )
        return [copy, *self.call(scope, op, name, *operands)]

    def side(self, scope, name, depth):
        """A body, and a tensor that it may yield in the place of `name`."""
        inner = dict(scope)
        body = self.block(inner, 3, depth - 1)
        layout = scope[name].shape, scope[name].dtype, scope[name].stride()
        alike = [each for each, x in inner.items() if (x.shape, x.dtype, x.stride()) == layout]
        return body, self.random.choice(alike)

    def branch(self, scope, name, depth):
        sides = [self.side(scope, name, depth) for _ in range(2)]
        branch = Branch(self.name(), self.random.choice(self.flags), sides)
        scope[branch.result] = scope[name]
        return [branch]

    def loop(self, scope, name, depth):
        carried = self.name()
        body, yielded = self.side(scope | {carried: scope[name]}, carried, depth)
        loop = Loop(self.name(), self.random.randrange(4), name, carried, body, yielded)
        scope[loop.result] = scope[name]
        return [loop]
