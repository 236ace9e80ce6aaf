"""Ways to damage a program's text. Most keep it well formed, so that it reaches the passes."""

import re
from collections import defaultdict
from functools import cache

from torchsmelt.dialects.torch import find_schema, schema_names

TOKEN = re.compile(r'"[^"\n]*"|[%!@#^]?[\w$.]+|->|\S')
VALUE = re.compile(r"%[\w$.-]+")
TENSOR = re.compile(r"!torch\.v?tensor(<[^<>]*(<[^<>]*>)?>)?")
INTEGER = re.compile(r"(?<![\w.%#$])-?\d+(?![\d.])")
INTEGERS = [0, 0, 1, 1, -1, -1, 2, -2, 3, 5, 7, 15, 64, -100, 2**31, 10**12, 2**63 - 1, -(2**63)]
SIZES = ["?", "?", "0", "0", "1", "1", "2", "7", "1000000", str(2**62)]
FLOATS = ["0.0", "-0.0", "-1.0", "0.5", "1.0e+300", "0x7FF0000000000000", "0x7FF8000000000000"]
DTYPES = ["i1", "ui8", "si8", "si32", "si64", "f16", "bf16", "f32", "f64"]
ODD_DTYPES = ["unk", "unk", "complex<f32>", "f8E5M2", "ui32", "si4", "!torch.qint8"]
OTHER_TYPES = [
    *("int", "float", "bool", "str", "none", "number", "any", "list<int>", "list<vtensor>"),
    *("optional<int>", "optional<vtensor>", "tuple<int, vtensor>", "vtensor", "tensor"),
]


def pick(generator, pattern, text):
    found = list(re.finditer(pattern, text))
    return generator.choice(found) if found else None


def replacing(pattern, choices):
    """A mutation that puts one of `choices(generator, text, match)` in place of one match."""

    def mutate(generator, text):
        if not (found := pick(generator, pattern, text)):
            return text
        choice = generator.choice(choices(generator, text, found))
        return text[: found.start()] + str(choice) + text[found.end() :]

    return mutate


def replacing_all(pattern, choices):
    """As `replacing`, but wherever the same text is matched, so that types still agree."""

    def mutate(generator, text):
        if not (found := pick(generator, pattern, text)):
            return text
        choice = generator.choice(choices(generator, text, found))
        return re.sub(pattern, lambda other: choice if other[0] == found[0] else other[0], text)

    return mutate


@cache
def ops_by_signature():
    groups = defaultdict(list)
    for name in schema_names():
        groups[signature(name)].append(name)
    return groups


def signature(name):
    schema = find_schema(name)
    return schema and tuple(
        tuple(a.type for a in side) for side in (schema.arguments, schema.results)
    )


def similar_ops(generator, text, found):
    return ops_by_signature().get(signature(found[0]), [found[0]])


def similar_tensors(generator, text, found):
    kind, _, parameters = found[0].partition("<")
    shape = f"[{','.join(generator.choices(SIZES, k=generator.randrange(5)))}]"
    old_shape, _, old_dtype = (parameters[:-1] or "*,unk").rpartition(",")
    sizes = old_shape.strip("[]").split(",")
    sizes[generator.randrange(len(sizes))] = generator.choice(SIZES)
    return [
        kind,
        f"{kind}<{shape},{old_dtype}>",
        f"{kind}<[{','.join(sizes)}],{old_dtype}>",
        f"{kind}<*,{old_dtype}>",
        f"{kind}<{old_shape},{generator.choice(DTYPES + ODD_DTYPES)}>",
    ]


def constants(generator, text, found):
    return [
        f"torch.constant.int {generator.choice(INTEGERS)}",
        f"torch.constant.float {generator.choice(FLOATS)}",
        f"torch.constant.bool {generator.choice(['true', 'false'])}",
        f'torch.constant.str "{generator.choice(["", "none", "floor", "tanh", "i,i", "{"])}"',
    ]


def same_kind_of_constant(generator, text, found):
    return [c for c in constants(generator, text, found) if c.startswith(found[1])]


def rearrange_lines(generator, text):
    lines = text.split("\n")
    line = lines[position := generator.randrange(len(lines))]
    if generator.random() < 0.7:
        del lines[position]
    if generator.random() < 0.7:
        lines.insert(generator.randrange(len(lines) + 1), line)
    return "\n".join(lines)


def damage_characters(generator, text):
    start = generator.randrange(len(text) + 1)
    noise = generator.choice(['"', "\\", "\0", "é", "\udcff", "{-#", "//", "<", "\n", "0x", ""])
    return text[:start] + noise + text[start + generator.choice([0, 1, 5, len(text)]) :]


MUTATIONS = {
    replacing(r"(torch\.constant\.(int|float|bool|str)) \S+", same_kind_of_constant): 5,
    replacing(INTEGER, lambda *_: INTEGERS): 2,
    replacing(VALUE, lambda _, text, found: VALUE.findall(text[: found.end()])): 4,
    replacing(r"(?<=torch\.)(aten|prims?)\.[\w.]+", similar_ops): 5,
    replacing(TOKEN, lambda _, text, found: ["", found[0] * 2, *TOKEN.findall(text)[:50]]): 2,
    replacing_all(TENSOR, similar_tensors): 5,
    replacing_all(r"(?<=[\[,<x])\d+(?=[\],x])", lambda *_: SIZES): 3,
    replacing_all(rf"(?:{'|'.join(DTYPES)})(?=>)", lambda *_: DTYPES + ODD_DTYPES): 3,
    replacing_all(r"(?<=!torch\.)v?tensor\b", lambda *_: ["tensor", "vtensor"]): 1,
    replacing_all(r"(?<=!torch\.)\w+(<[^<>]*(<[^<>]*>)?>)?", lambda *_: OTHER_TYPES): 1,
    rearrange_lines: 2,
    damage_characters: 1,
}


def mutated(generator, text):
    count = generator.choice([1, 1, 2, 3])
    for mutation in generator.choices(list(MUTATIONS), list(MUTATIONS.values()), k=count):
        text = mutation(generator, text)
    return text


def damaged(generator, data):
    """Bytecode with some bytes changed, dropped or added, but still with its magic number."""
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 1, 2, 8])):
        at = generator.randrange(4, len(data))
        near = [data[at] ^ 1 << generator.randrange(8), (data[at] + 2) % 256, (data[at] - 2) % 256]
        choices = [[byte] for byte in (*near, 0, 255)] * 2 + [[], [data[at]] * 2]
        data[at : at + 1] = generator.choice(choices)
    return bytes(data if generator.random() < 0.95 else data[: generator.randrange(4, len(data))])
