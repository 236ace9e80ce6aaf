"""Integer division, shifts and powers, with a defined result where LLVM has none."""

from collections.abc import Sequence

from torchsmelt.backend.vector.builder import Value


def divide(x: Value, y: Value, signed: bool) -> tuple[Value, Value]:
    """The quotient, rounded towards zero, and the remainder. By zero, both are zero."""
    if y.number not in (None, 0, -1):
        quotient = x.binary("sdiv" if signed else "udiv", y)
        return quotient, x - quotient * y
    # Both 0 and -1 can trap, and for both the quotient is the product.
    traps = (y + 1).compare("ule", 1) if signed else y.compare("eq", 0)
    quotient = traps.select(x * y, _quotient(x, traps.select(1, y), signed))
    return quotient, traps.select(0, x - quotient * y)


def _quotient(x: Value, y: Value, signed: bool) -> Value:
    """Only floats are divided in vectors. That is exact where a float holds both operands."""
    x, y = x.aligned(y)
    if not x.lanes or (x.bits >= 32 and not signed):
        return x.binary("sdiv" if signed else "udiv", y)
    words = [each.resize("i32", signed=signed) for each in (x, y)]
    dividend, divisor = (
        word.cast("sitofp", "float" if x.bits < 32 else "double") for word in words
    )
    usual = (dividend / divisor).cast("fptosi", "i32").resize(x.element)
    if x.bits <= 32:
        return usual

    def lane_by_lane() -> list[Value]:
        # A copy made here keeps the division from being hoisted out of the branch.
        return [x.builder.here(f"freeze {x}", x.element, x.lanes).binary("sdiv", y)]

    lost = (words[0].resize(x.element) ^ x) | (words[1].resize(x.element) ^ y)
    return x.builder.branch(lost.compare("ne", 0).across("or"), lane_by_lane, lambda: [usual])[0]


def floor_divide(x: Value, y: Value, signed: bool) -> Value:
    quotient, remainder = divide(x, y, signed)
    if not signed:
        return quotient
    rounded_up = remainder.compare("ne", 0) & (remainder ^ y).compare("slt", 0)
    return quotient + rounded_up.resize(x.element)


def shift(opcode: str, x: Value, count: Value) -> Value:
    """A count that is negative, or the width or more, shifts every bit out."""
    if count.number is not None and 0 <= count.number < x.bits:
        return x.binary(opcode, count)
    if opcode == "ashr":
        return x.binary(opcode, count.intrinsic("umin", x.bits - 1))
    return count.compare("ult", x.bits).select(x.binary(opcode, count), 0)


def power(base: Value, exponent: Value, signed: bool) -> Value:
    def square_and_multiply(carried: list[Value]) -> tuple[Value, Sequence[Value]]:
        product, square, bits = carried
        product = (bits & 1).compare("ne", 0).select(product * square, product)
        return (bits >> 1).compare("ne", 0).across("or"), [product, square * square, bits >> 1]

    if not signed:
        return base.builder.repeat(base.like(1).aligned(base, exponent), square_and_multiply)[0]
    # Only 1 and -1 have an integer reciprocal; the others round to zero.
    negative = exponent.compare("slt", 0)
    result = power(base, negative.select(exponent & 1, exponent), signed=False)
    return (negative & base.compare("ne", 1) & base.compare("ne", -1)).select(0, result)
