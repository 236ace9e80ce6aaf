"""Functions that call any op we define, on operands of the right types and of any values."""

from functools import cache

from mutations import DTYPES, INTEGERS

from torchsmelt.dialects.semantics.definitions import is_defined
from torchsmelt.dialects.torch import find_schema, schema_names
from torchsmelt.dialects.torch.structure import STRUCTURES

WORDS = [
    "none",
    "floor",
    "trunc",
    "tanh",
    "sum",
    "mean",
    "constant",
    "reflect",
    "same",
    "ij,jk",
    "",
]
FLOATS = [
    "0.0",
    "0.5",
    "1.0",
    "2.0",
    "-1.0",
    "1.0e+300",
    "0x7FF0000000000000",
    "0x7FF8000000000000",
]
PLAIN = {"Tensor": "vtensor", "Scalar": "number", "int": "int", "float": "float", "bool": "bool"}
ARGUMENTS = {*PLAIN, "ScalarType", "Layout", "MemoryFormat", "Device", "str"}


@cache
def schemas():
    defined = [find_schema(n) for n in schema_names() if is_defined(n) and n not in STRUCTURES]
    return [
        schema
        for schema in defined
        if all(
            argument.base in ARGUMENTS or argument.type.endswith("?")
            for argument in schema.arguments
        )
        and all(result.base in PLAIN for result in schema.results)
    ]


class Writer:
    def __init__(self, generator):
        self.generator = generator
        self.arguments, self.lines = [], []
        self.shape = generator.choices([1, 2, 3, 4, 4, "?", "?", 0], k=generator.randrange(5))
        self.dtype = generator.choice(["f32"] * 9 + DTYPES)

    def rarely(self):
        return self.generator.random() < 0.1

    def argument(self, kind):
        self.arguments.append(f"%a{len(self.arguments)}: {kind}")
        return f"%a{len(self.arguments) - 1}", kind

    def op(self, text, kind):
        self.lines.append(f"%{len(self.lines)} = torch.{text}")
        return f"%{len(self.lines) - 1}", kind

    def constant(self, kind, value=""):
        return self.op(f"constant.{kind.lower()} {value}", f"!torch.{kind}")

    def tensor(self, name):
        generator, shape = self.generator, list(self.shape)
        if generator.random() < 0.3:
            shape = shape[generator.randrange(len(shape) + 1) :]
        if shape and self.rarely():
            shape[generator.randrange(len(shape))] = generator.choice([0, 1, 5, "?", 2**40])
        is_index = any(word in name for word in ("ind", "offset", "target"))
        dtype = "i1" if name in ("mask", "condition") else "si64" if is_index else self.dtype
        dtype = generator.choice(DTYPES) if self.rarely() else dtype
        kind = f"!torch.vtensor<[{','.join(map(str, shape))}],{dtype}>"
        if "?" in shape or not self.rarely():
            return self.argument(kind)
        spelled = "".join(f"{size}x" for size in shape) + dtype
        return self.op(f"vtensor.literal(dense<1> : tensor<{spelled}>) : {kind}", kind)

    def single(self, base, name):
        choose = self.generator.choice
        base = choose(["int", "float", "float", "bool"]) if base == "Scalar" else base
        if base == "Tensor":
            return self.tensor(name)
        if base in PLAIN and self.rarely():
            return self.argument(f"!torch.{base}")
        choices = {
            "int": ("int", INTEGERS if self.rarely() else [-1, 0, 0, 1, 1, 1, 2, 2, 3]),
            "float": ("float", FLOATS if self.rarely() else FLOATS[:4]),
            "bool": ("bool", ["true", "false"]),
            "str": ("str", [f'"{word}"' for word in WORDS]),
            "Device": ("Device", ['"cpu"']),
            "ScalarType": ("int", range(16)),
        }
        kind, values = choices.get(base, ("int", [0]))
        return self.constant(kind, choose(values))

    def operand(self, argument):
        if argument.type.endswith("?") and (
            argument.base not in ARGUMENTS or self.generator.random() < 0.6
        ):
            return self.constant("none")
        if not argument.is_list:
            return self.single(argument.base, argument.name)
        length = self.generator.choice([argument.length or len(self.shape)] * 4 + [0, 1, 2, 3])
        items = [self.single(argument.base, argument.name) for _ in range(length)]
        names, kinds = spelled(items)
        kind = f"!torch.list<{PLAIN.get(argument.base, argument.base)}>"
        return self.op(f"prim.ListConstruct {names} : ({kinds}) -> {kind}", kind)


def spelled(values):
    return ", ".join(name for name, _ in values), ", ".join(kind for _, kind in values)


def random_function(generator):
    schema, writer = generator.choice(schemas()), Writer(generator)
    names, kinds = spelled([writer.operand(argument) for argument in schema.arguments])
    results = [
        (f"%r{i}", f"!torch.list<{PLAIN[r.base]}>" if r.is_list else f"!torch.{PLAIN[r.base]}")
        for i, r in enumerate(schema.results)
    ]
    returned, result_kinds = spelled(results)
    call = f"torch.{schema.name} {names} : {kinds}"
    writer.lines.append(f"{returned} = {call} -> {result_kinds}" if results else call)
    writer.lines.append(f"return {returned} : {result_kinds}" if results else "return")
    body = "".join(f"  {line}\n" for line in writer.lines)
    return f"func.func @main({', '.join(writer.arguments)}) -> ({result_kinds}) {{\n{body}}}\n"
