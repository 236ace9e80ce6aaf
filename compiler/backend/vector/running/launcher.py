"""The thread pool's code, in LLVM IR, and the call by which a kernel reaches it.

A job is a count of iterations, cut into chunks. Each participant has a *seat*, which holds its
share of the chunks in one word: the first, the end, and the job's number of participants. It takes
its own from the front, then steals from the others' backs. The caller sits in seat 0 and waits for
chunks, never for threads. A job cannot end while a claimed chunk is unreported, so only a thread
that holds a claim reads the job.
"""

from collections.abc import Callable, Sequence

from torchsmelt.backend.vector.builder import LlvmBuilder, Value
from torchsmelt.backend.vector.cpu import Cpu
from torchsmelt.backend.vector.running import polling
from torchsmelt.backend.vector.running.frame import FrameSlot

LAUNCH = "smelt_launch"
SEATS = 256
SEAT_BYTES = 256
AFFINITY, AFFINITY_BYTES = SEAT_BYTES * (SEATS + 1), 128
POOL_BYTES = AFFINITY + AFFINITY_BYTES
"""A header, whose first word is the address of `LAUNCH`, the seats, and a `cpu_set_t`."""

_CHUNKS_PER_SEAT = 32
_IDLE_SPINS = 1 << 10
_IDLE_ROUNDS = 48
"""An idle thread yields its core after each round of spins, and sleeps after a millisecond."""
_CALLER_SPINS = 1 << 14
"""The caller yields later: the last chunk is probably running, and a yield is costly."""

# Byte offsets. What different threads write lies on different cache lines.
_BUSY, _THREADS = 8, 16
_PENDING, _TASK, _CONTEXT, _COUNT, _GRAIN, _FLOAT_MODE = 128, 136, 144, 152, 160, 168
_SHARE, _SLEEPING, _POOL, _NUMBER, _MUTEX, _CONDITION = 0, 8, 16, 24, 128, 192
_X86_EXCEPTION_FLAGS = 0x3F
_FIELD_BITS = 16
_FIELD = (1 << _FIELD_BITS) - 1

_DECLARATIONS = """
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @sched_yield()
declare i32 @sched_setaffinity(i32, i64, ptr)
"""

_LoopStep = tuple[Value, Sequence[Value]]


def run_in_parallel(
    frame: Value, task: str, captured: Sequence[Value], count: Value, workers: int
) -> None:
    """Have `task(context, start, stop, worker)` cover `count` iterations."""
    builder = frame.builder
    context = builder.stack(8 * len(captured), "context")
    for slot, value in enumerate(captured):
        builder.store(value, context.offset("i64", slot))
    if "parallel" not in builder.definitions:
        _define_dispatch(builder)
    seats = builder.constant(min(workers, SEATS))
    builder.call("parallel", frame, Value(builder, f"@{task}", "ptr"), context, count, seats)


def launcher_source(cpu: Cpu) -> str:
    builder = LlvmBuilder(cpu)
    builder.definitions["libc"] = _DECLARATIONS
    with builder.function("work", ["ptr", "i64"]) as arguments:
        _work(*arguments)
    with builder.function("serve", ["ptr"]) as arguments:
        _serve(*arguments)
    with builder.function(LAUNCH, ["ptr", "ptr", "ptr", "i64", "i64"], "void") as arguments:
        _launch(*arguments)
    return str(builder)


def _define_dispatch(builder: LlvmBuilder) -> None:
    with builder.function("parallel", ["ptr", "ptr", "ptr", "i64", "i64"]) as arguments:
        frame, task, context, count, workers = arguments
        pool = _pool_of(frame)
        builder.branch(count.compare("sle", 0), builder.leave)
        workers = workers.intrinsic("umin", count)
        builder.branch(
            pool.cast("ptrtoint", "i64").compare("ne", 0) & workers.compare("ugt", 1),
            lambda: _call(builder.load(pool, "ptr"), frame, task, context, count, workers),
            lambda: _run_alone(task, context, count),
        )


def _at(pointer: Value, offset: int) -> Value:
    return pointer.offset("i8", offset)


def _pool_of(frame: Value) -> Value:
    return frame.builder.load(_at(frame, 8 * FrameSlot.POOL), "ptr")


def _seat(pool: Value, number: Value) -> Value:
    return pool.offset("i8", (number + 1) * SEAT_BYTES)


def _call(function: Value, *arguments: Value) -> None:
    function.builder.do(f"call void {function.text}({', '.join(map(str, arguments))})")


def _system(builder: LlvmBuilder, name: str, *arguments: Value | str) -> None:
    builder.here(f"call i32 @{name}({', '.join(map(str, arguments))})", "i32")


def _run_alone(task: Value, context: Value, count: Value) -> None:
    _call(task, context, count.like(0), count, count.like(0))


def _read(pointer: Value) -> Value:
    return pointer.builder.here(f"load atomic i64, {pointer} seq_cst, align 8", "i64")


def _update(operation: str, pointer: Value, operand: Value | int) -> Value:
    builder = pointer.builder
    instruction = f"atomicrmw {operation} {pointer}, {builder.integer(operand)} seq_cst"
    return builder.here(instruction, "i64")


def _fields(share: Value) -> tuple[Value, Value, Value]:
    return share & _FIELD, (share >> _FIELD_BITS) & _FIELD, share >> 2 * _FIELD_BITS


def _is_empty(seat: Value) -> Value:
    first, end, _ = _fields(_read(_at(seat, _SHARE)))
    return first.compare("eq", end)


def _float_mode(builder: LlvmBuilder) -> Value:
    """The thread's register that says how floats are rounded, and whether denormals are flushed."""
    if not builder.cpu.is_x86:
        return builder.here("call i64 @llvm.aarch64.get.fpcr()", "i64")
    builder.call("llvm.x86.sse.stmxcsr", place := builder.stack(4, "mode"))
    return builder.load(place, "i32").resize("i64") & ~_X86_EXCEPTION_FLAGS


def _set_float_mode(mode: Value) -> None:
    builder = mode.builder
    if builder.cpu.is_x86:
        builder.store(mode.resize("i32"), place := builder.stack(4, "mode"))
        builder.call("llvm.x86.sse.ldmxcsr", place)
    else:
        builder.call("llvm.aarch64.set.fpcr", mode)


def _spin(
    builder: LlvmBuilder,
    is_waiting: Callable[[], Value],
    period: int,
    rounds: int,
    frame: Value | None = None,
) -> Value:
    """Wait actively, for ever if `rounds` is zero, and tell whether the wait is unfinished."""
    pause = "x86.sse2.pause()" if builder.cpu.is_x86 else "aarch64.isb(i32 15)"

    def rest() -> None:
        _system(builder, "sched_yield")
        if frame:  # The threads that it waits for stop only if it notices Ctrl-C for them.
            polling.is_interrupted(frame)

    def step(carried: list[Value]) -> _LoopStep:
        spins = carried[0] + 1
        builder.do(f"call void @llvm.{pause}")
        builder.branch((spins & period - 1).compare("eq", 0), rest)
        waiting = is_waiting()
        return waiting & spins.compare("ne", period * rounds), [spins, waiting]

    waiting = is_waiting()
    initial = [builder.constant(0), waiting]
    return builder.branch(waiting, lambda: builder.repeat(initial, step)[1:], lambda: [waiting])[0]


def _work(pool: Value, me: Value) -> None:
    """Run chunks until no seat has any, and report them."""
    builder = pool.builder

    def run(chunk: Value) -> None:
        task, context = (builder.load(_at(pool, field), "ptr") for field in (_TASK, _CONTEXT))
        count, grain = (builder.load(_at(pool, field), "i64") for field in (_COUNT, _GRAIN))
        mode = builder.load(_at(pool, _FLOAT_MODE), "i64")
        builder.branch(mode.compare("ne", _float_mode(builder)), lambda: _set_float_mode(mode))
        _call(task, context, chunk * grain, (chunk * grain + grain).intrinsic("umin", count), me)

    def step(carried: list[Value]) -> _LoopStep:
        visited, seats, finished = carried
        number = me + visited
        is_mine = visited.compare("eq", 0)
        number = (is_mine | number.compare("ult", seats)).select(number, number - seats)
        place = _at(_seat(pool, number), _SHARE)
        share = _read(place)
        first, end, participants = _fields(share)

        def claim() -> list[Value]:
            rest = is_mine.select(share + 1, share - (1 << _FIELD_BITS))
            won = builder.swap(place, share, rest)
            builder.branch(won, lambda: run(is_mine.select(first, end - 1)))
            return [visited, won.select(participants, seats), finished + won.cast("zext", "i64")]

        is_left = first.compare("ne", end)
        after = builder.branch(is_left, claim, lambda: [visited + 1, seats, finished])
        return after[0].compare("ult", after[1]), after

    # Only a claim on its own share tells a thread that it takes part in the job, and lets it steal.
    _, _, participants = _fields(_read(_at(_seat(pool, me), _SHARE)))
    seats = me.compare("eq", 0).select(participants, 1)
    _, _, finished = builder.repeat([me.like(0), seats, me.like(0)], step)
    _update("sub", _at(pool, _PENDING), finished)


def _serve(seat: Value) -> None:
    """The life of a pool's thread."""
    builder = seat.builder
    pool, me = builder.load(_at(seat, _POOL), "ptr"), builder.load(_at(seat, _NUMBER), "i64")
    mutex, condition, sleeping = (_at(seat, field) for field in (_MUTEX, _CONDITION, _SLEEPING))

    def sleep() -> None:
        _system(builder, "pthread_mutex_lock", mutex)
        _update("xchg", sleeping, 1)
        is_idle = _is_empty(seat)
        builder.branch(is_idle, lambda: _system(builder, "pthread_cond_wait", condition, mutex))
        _update("xchg", sleeping, 0)
        _system(builder, "pthread_mutex_unlock", mutex)

    def step(_: list[Value]) -> _LoopStep:
        # A share that comes and is stolen between two looks also shows that more may follow.
        seen = _read(_at(seat, _SHARE))
        first, end, _participants = _fields(seen)
        builder.branch(
            first.compare("ne", end),
            lambda: builder.call("work", pool, me),
            lambda: builder.branch(
                _spin(
                    builder,
                    lambda: _read(_at(seat, _SHARE)).compare("eq", seen),
                    _IDLE_SPINS,
                    _IDLE_ROUNDS,
                ),
                sleep,
            ),
        )
        return builder.constant(1, "i1"), []

    if "linux" in builder.cpu.triple:  # An empty set is refused, and leaves the inherited one.
        _system(builder, "sched_setaffinity", "i32 0", f"i64 {AFFINITY_BYTES}", _at(pool, AFFINITY))
    builder.repeat([], step)


def _each(start: Value, stop: Value, body: Callable[[Value], None]) -> None:
    def step(carried: list[Value]) -> _LoopStep:
        body(carried[0])
        return (carried[0] + 1).compare("ult", stop), [carried[0] + 1]

    start.builder.repeat([start], step)


def _launch(frame: Value, task: Value, context: Value, count: Value, workers: Value) -> None:
    builder, pool, zero = frame.builder, _pool_of(frame), count.like(0)

    def run_alone() -> None:
        _run_alone(task, context, count)
        builder.leave()

    def start_thread(number: Value) -> None:
        """If that fails, the others steal the seat's share."""
        seat = _seat(pool, number)
        builder.store(pool, _at(seat, _POOL))
        builder.store(number, _at(seat, _NUMBER))
        _system(builder, "pthread_mutex_init", _at(seat, _MUTEX), "ptr null")
        _system(builder, "pthread_cond_init", _at(seat, _CONDITION), "ptr null")
        _system(builder, "pthread_create", builder.stack(8, "id"), "ptr null", "ptr @serve", seat)
        builder.store(number, _at(pool, _THREADS))

    def deal(number: Value) -> None:
        seat = _seat(pool, number)
        first, end = ((chunks * n).binary("udiv", workers) for n in (number, number + 1))
        _update("xchg", _at(seat, _SHARE), first | end << _FIELD_BITS | workers << 2 * _FIELD_BITS)
        builder.branch(_read(_at(seat, _SLEEPING)).compare("ne", 0), lambda: wake(seat))

    def wake(seat: Value) -> None:
        _update("xchg", _at(seat, _SLEEPING), 0)
        _system(builder, "pthread_mutex_lock", _at(seat, _MUTEX))
        _system(builder, "pthread_mutex_unlock", _at(seat, _MUTEX))
        _system(builder, "pthread_cond_signal", _at(seat, _CONDITION))

    builder.branch(_update("xchg", _at(pool, _BUSY), 1).compare("ne", 0), run_alone)
    unstarted = builder.load(_at(pool, _THREADS), "i64") + 1
    is_short = unstarted.compare("ult", workers)
    builder.branch(is_short, lambda: _each(unstarted, workers, start_thread))
    grain = (count - 1).binary("udiv", workers * _CHUNKS_PER_SEAT) + 1
    chunks = (count - 1).binary("udiv", grain) + 1
    for field, value in ((_TASK, task), (_CONTEXT, context), (_COUNT, count), (_GRAIN, grain)):
        builder.store(value, _at(pool, field))
    builder.store(_float_mode(builder), _at(pool, _FLOAT_MODE))
    _update("add", _at(pool, _PENDING), chunks)
    _each(zero, workers, deal)
    builder.call("work", pool, zero)
    _spin(builder, lambda: _read(_at(pool, _PENDING)).compare("ne", 0), _CALLER_SPINS, 0, frame)
    builder.do(f"store atomic i64 0, {_at(pool, _BUSY)} release, align 8")
