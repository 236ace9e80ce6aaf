"""Calls to the C library's mathematics, lane by lane."""

from collections.abc import Sequence

from torchsmelt.backend.vector.builder import Value


def call_libm(function: str, *operands: Value) -> Value:
    arguments = operands[0].aligned(*operands[1:])
    x = arguments[0]
    if x.lanes:
        name = f"{function}.{x.lanes}.{x.element}"
        if name not in x.builder.definitions:
            _define_lane_loop(name, function, x, len(arguments))
    else:
        name = function + "f" * (x.element == "float")
        signature = ", ".join([x.element] * len(arguments))
        x.builder.definitions[name] = f"declare {x.element} @{name}({signature})\n"
    text = f"call {x.type} @{name}({', '.join(map(str, arguments))})"
    return x.builder.pure(text, x.element, x.lanes, *arguments)


def _define_lane_loop(name: str, function: str, x: Value, arity: int) -> None:
    builder = x.builder
    with builder.function(name, [x.element] * arity, f"internal {x.type}", x.lanes) as vectors:
        arrays = [builder.stack(x.lanes * x.bits // 8, f"operand {n}") for n in range(arity)]
        for vector, array in zip(vectors, arrays, strict=True):
            builder.do(f"store {vector}, {array}, align 16")

        def one_lane(carried: list[Value]) -> tuple[Value, Sequence[Value]]:
            (lane,) = carried
            places = [array.offset(x.element, lane) for array in arrays]
            scalars = [builder.load(place, x.element) for place in places]
            builder.store(call_libm(function, *scalars), places[0])
            return (lane + 1).compare("ne", x.lanes), [lane + 1]

        builder.repeat([builder.constant(0)], one_lane)
        builder.leave(builder.here(f"load {x.type}, {arrays[0]}, align 16", x.element, x.lanes))
