"""`loop.call` in LLVM. `linking.py` makes the function that it calls, and has their convention."""

from collections.abc import Sequence

from torchsmelt.backend.vector.builder import Value
from torchsmelt.backend.vector.running import polling
from torchsmelt.backend.vector.running.launcher import run_in_parallel
from torchsmelt.backend.vector.unit import Unit
from torchsmelt.backend.vector.vectoriser import Vectoriser
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import sizes
from torchsmelt.passes.loop.builder import TASKS_PER_WORKER

_FEWEST_ELEMENTS, _MOST_ELEMENTS = 64, 1 << 18
"""Of a part of the rows: enough to repay a thread, and few enough for Ctrl-C to be noticed."""
_RETURNED_NONE = -2
"""numba's one status, besides zero, that is no failure."""


def emit_call(host: Vectoriser, op: loop.LoopCallOp, entry: Value, given: Sequence[Value]) -> Value:
    """Run the entry on words that start with `given`, and give the address of those after them."""
    builder = host.builder
    returned = sum(1 + len(memory.buffer_type(result).shape) for result in op.results)
    words = builder.stack(8 * (len(given) + returned), "call")
    for position, value in enumerate(given):
        word = value.resize("i64", signed=False) if value.element == "i1" else value
        builder.store(word, words.offset("i64", position))
    parts: sizes.Size = 1
    if op.workers > 1:
        shape = memory.buffer_type(op.outputs[0]).shape
        count = sizes.product(shape)
        wanted = sizes.maximum(op.workers * TASKS_PER_WORKER, count // _MOST_ELEMENTS)
        parts = sizes.minimum(shape[0], wanted, sizes.maximum(count // _FEWEST_ELEMENTS, 1))
    host.unit.workers = max(host.unit.workers, op.workers)
    captured = [host.frame, entry, words, host.size(parts)]
    run_in_parallel(host.frame, _task(host.unit, op), captured, captured[-1], op.workers)
    return words.offset("i64", len(given))


def _task(unit: Unit, op: loop.LoopCallOp) -> str:
    builder, name = unit.builder, unit.builder.fresh_name("call")
    with builder.function(name, ["ptr", "i64", "i64", "i64"]) as (context, start, stop, _):
        frame, entry, words, parts = (
            builder.load(context.offset("i64", position), element)
            for position, element in enumerate(("ptr", "ptr", "i64", "i64"))
        )
        result, exception = builder.stack(8, "result"), builder.stack(8, "exception")

        def one_part(carried: list[Value]) -> tuple[Value, Sequence[Value]]:
            (part,) = carried
            builder.store(builder.constant(0), exception)
            arguments = ", ".join(map(str, (result, exception, words, part, parts)))
            with polling.following(frame):
                status = builder.here(f"call i32 {entry.text}({arguments})", "i32")
            builder.branch(
                status.compare("ne", 0) & status.compare("ne", _RETURNED_NONE),
                lambda: unit.report(frame, op, op.callee, builder.load(exception, "i64")),
            )
            polling.poll(frame)
            return (part + 1).compare("ne", stop), [part + 1]

        builder.repeat([start], one_part)
    return name
