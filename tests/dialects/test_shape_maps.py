import random

from peer import needs_torch_mlir, printed_by_torch_mlir

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.text import parse, to_text
from torchsmelt.dialects.torch import ShapeMap, declared_symbol, symbolic_int

SYMBOLS = [sizes.Symbol("batch"), sizes.Symbol("length", 1, 512)]
A, B = (symbol.size for symbol in SYMBOLS)


def random_size(generator, depth=3):
    if not depth:
        return generator.choice([A, B, generator.randint(-3, 9)])
    left, right = random_size(generator, depth - 1), random_size(generator, depth - 1)
    return generator.choice([left + right, left - right, left * right, left // B, left // 3])


def module_of(text):
    return f"module attributes {{a.b = affine_map{text}}} {{}}"


def test_sizes_survive_the_text():
    generator = random.Random(0)
    shape = tuple(random_size(generator) for _ in range(200))
    read = parse(module_of(ShapeMap.of(shape, SYMBOLS).text)).attributes["a.b"]
    assert read.apply([A, B]) == shape
    values = dict(zip(SYMBOLS, (7, 5), strict=True))
    assert read.apply([7, 5]) == tuple(sizes.substitute(size, values) for size in shape)


def test_rounding_and_signs():
    text = "<()[n] -> (n ceildiv 4, -n floordiv 4, n mod 4, 2 - n - (n + 1))>"
    assert parse(module_of(text)).attributes["a.b"].apply([9]) == (3, -3, 1, -17)


def test_what_a_map_cannot_say():
    assert ShapeMap.of([sizes.minimum(A, B)], SYMBOLS) is None
    assert ShapeMap.of([B], SYMBOLS[:1]) is None


def test_a_symbol_keeps_its_bounds():
    for symbol in [*SYMBOLS, sizes.Symbol("u0", float("-inf"))]:
        assert declared_symbol(symbolic_int(symbol)) == symbol


@needs_torch_mlir
def test_what_torch_mlir_wrote_is_printed_unchanged():
    generator = random.Random(1)
    shape = [random_size(generator, 2) for _ in range(100)]
    text = printed_by_torch_mlir(module_of(ShapeMap.of(shape, SYMBOLS).text))
    assert to_text(parse(text)) == text
