"""The rules below the torch level that span more than one op: scopes, types, marks, launches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.limits import MAX_COPIES
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.core.scalars import COMBINERS, misuse
from torchsmelt.dialects.core.size_syntax import SizesAttr
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory import BufferType, buffer_type

_LANES = (1, 2, 4, 8, 16, 32, 64)

_ANYWHERE = (
    *(loop.LetOp, loop.ForOp, loop.ScalarConstantOp, loop.ApplyOp, loop.IndexOp, loop.BoundedOp),
    *(loop.IfOp, loop.AssertOp, loop.AccessOp),
)
_IN_HOSTS = (
    *(loop.InvokingOp, loop.CheckOp, loop.DrawOp),
    *(memory.AllocOp, memory.FreeOp, memory.ConstantOp, memory.CopyOp, memory.SharingOp),
)
_ONE_SIZE = ("bound", "expression", "offset")


class LaunchedKernel(NamedTuple):
    function: FuncOp
    symbols: tuple[str, ...]
    """Those that it takes from its caller."""
    written: frozenset[SSAValue]


def symbols_of(op: Operation) -> set[str]:
    """The symbols that an op's own properties mention."""
    lists = (value.data for value in op.properties.values() if isinstance(value, SizesAttr))
    return _names(size for listed in (*lists, getattr(op, "used_sizes", ())) for size in listed)


def argument_symbols(function: FuncOp) -> tuple[str, ...]:
    shapes = (buffer_type(argument).shape for argument in function.body.block.args)
    return tuple(sorted(_names(size for shape in shapes for size in shape)))


def verify_program(module: ModuleOp, function: FuncOp) -> dict[str, LaunchedKernel]:
    """Check a host function and the kernels that it launches, and give those by name."""
    verifier = _LoopVerifier(module, needs_bodies=True)
    verifier.host(function)
    return verifier.kernels


def verify_functions(module: ModuleOp, functions: Iterable[FuncOp]) -> None:
    """Check functions below the torch level. A private one that can be a kernel is taken as one."""
    verifier = _LoopVerifier(module, needs_bodies=False)
    for function in functions:
        is_public = function.sym_visibility in (None, StringAttr("public"))
        if is_public or function.function_type.outputs or any(map(_is_for_hosts, function.walk())):
            verifier.host(function)
        else:
            verifier.kernel(function)


@dataclass
class _Surroundings:
    """The symbols, values and loops that are around an op."""

    symbols: set[str]
    values: set[SSAValue] = field(default_factory=set)
    callers: set[str] | None = None
    """In a kernel: the symbols that it does not bind, found so far."""
    side_by_side: frozenset[str] = frozenset()
    in_vector: bool = False
    in_parallel: bool = False
    copies: int = 1
    counts: Mapping[str, int] | None = field(default_factory=dict)
    """The extents of the loops around, or None unless they are constant and sure to be run."""

    def bind(self, op: Operation, name: str) -> None:
        if name in self.symbols or name in (self.callers or ()) or name in sizes.FUNCTIONS:
            raise error_at(op, f"the name {name} is taken already")
        self.symbols.add(name)

    def use(self, op: Operation, names: Iterable[str]) -> None:
        if unbound := set(names) - self.symbols:
            if self.callers is None:
                raise error_at(op, f"the symbol {min(unbound)} is not in scope")
            self.callers |= unbound

    def receive(self, op: Operation, values: Sequence[SSAValue]) -> None:
        shapes = [buffer_type(v).shape for v in values if isinstance(v.type, BufferType)]
        bare = (sizes.as_symbol(size) for shape in shapes for size in shape)
        self.symbols.update(symbol.name for symbol in bare if symbol)
        self.use(op, _names(size for shape in shapes for size in shape))

    def inner(self, counts: Mapping[str, int] | None) -> _Surroundings:
        known = None if counts is None or self.counts is None else {**self.counts, **counts}
        return replace(self, symbols=set(self.symbols), counts=known)


class _LoopVerifier:
    def __init__(self, module: ModuleOp, needs_bodies: bool) -> None:
        self.needs_bodies = needs_bodies
        self.functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
        self.kernels: dict[str, LaunchedKernel] = {}

    def host(self, function: FuncOp) -> None:
        body = _body(function)
        returned = self.block(function, body, _Surroundings({*argument_symbols(function)}))
        if not all(isinstance(value.type, BufferType) for value in returned):
            raise error_at(function, "expected every result to be a buffer")

    def kernel(self, function: FuncOp) -> LaunchedKernel:
        if (name := function.sym_name.data) not in self.kernels:
            body, callers = _body(function), set[str]()
            if self.block(function, body, _Surroundings(set(), callers=callers)):
                raise error_at(function, "a kernel returns nothing")
            users = (use.operation for argument in body.args for use in argument.uses)
            written = frozenset(op.address.buffer for op in users if isinstance(op, loop.StoreOp))
            self.kernels[name] = LaunchedKernel(function, tuple(sorted(callers)), written)
        return self.kernels[name]

    def block(self, owner: Operation, block: Block, place: _Surroundings) -> Sequence[SSAValue]:
        """Check a block, and give what it yields or returns."""
        terminator = ReturnOp if isinstance(owner, FuncOp) else loop.YieldOp
        if not isinstance(block.last_op, terminator):
            raise error_at(owner, f"expected the block to end with {terminator.name}")
        place.values.update(block.args)
        for op in block.ops:
            if not place.values.issuperset(op.operands):
                raise error_at(op, "an operand is not defined on the way to this op")
            if op is not block.last_op:
                self._op(op, place)
            place.values.update(op.results)
        place.values.difference_update(block.args, *(op.results for op in block.ops))
        return block.last_op.operands

    def _op(self, op: Operation, place: _Surroundings) -> None:
        in_kernel = place.callers is not None
        if not isinstance(op, _ANYWHERE) and (in_kernel or not _is_for_hosts(op)):
            raise error_at(op, f"cannot stand in a {'kernel' if in_kernel else 'host function'}")
        for name in _ONE_SIZE:
            if isinstance(value := op.properties.get(name), SizesAttr) and len(value.data) != 1:
                raise error_at(op, f"expected the {name} to be one size")
        if place.side_by_side and isinstance(op, loop.LetOp | loop.IfOp):
            raise error_at(op, "cannot stand in a vector or unrolled loop")
        if in_kernel:
            for result in op.results:
                _scalar(op, result)
        place.use(op, symbols_of(op))
        match op:
            case loop.ApplyOp():
                dtypes = [_scalar(op, operand) for operand in op.operands]
                if fault := misuse(op.function.data, dtypes, _scalar(op, op.result)):
                    raise error_at(op, fault)
            case loop.AccessOp():
                _verify_access(op, place)
            case loop.ScalarConstantOp():
                _expect(op, op.result, dtype_of(op.literal.type) or _scalar(op, op.result))
            case loop.IndexOp() | loop.BoundedOp() | loop.DrawOp() | loop.LetOp():
                for value_used in (*op.operands, *op.results):
                    _expect(op, value_used, DType.int64)
                if isinstance(op, loop.LetOp):
                    place.bind(op, op.symbol.name)
            case loop.AssertOp():
                _expect(op, op.condition, DType.bool)
            case loop.ForOp():
                self._for(op, place)
            case loop.IfOp():
                _expect(op, op.condition, DType.bool)
                for block in (op.then.block, op.otherwise.block):
                    _verify_handover(op, (), block.args)
                    _verify_handover(op, self.block(op, block, place.inner(None)), op.results)
                place.receive(op, op.results)
            case loop.LaunchOp():
                self._launch(op, place)
            case _ if isinstance(op, loop.LoopCallOp) or "binding" in op.properties:
                for output in getattr(op, "outputs", ()):
                    _verify_writable(op, output)
                for name in sorted(_names(s for r in op.results for s in buffer_type(r).shape)):
                    place.bind(op, name)
            case _:
                for result in op.results:
                    place.use(op, _names(buffer_type(result).shape))
                if isinstance(op, memory.CopyOp):
                    _verify_lengths(op, buffer_type(op.source), buffer_type(op.target))
                    _verify_writable(op, op.target)

    def _for(self, op: loop.ForOp, place: _Surroundings) -> None:
        body, extent = op.body.block, op.extent
        is_sure = isinstance(extent, int) and extent > 0 and op.mark != loop.While()
        inner = place.inner({op.index.name: int(extent)} if is_sure else None)
        if varying := _names([op.extent]) & place.side_by_side:
            raise error_at(op, f"the extent depends on the vector or unrolled index {min(varying)}")
        inner.bind(op, op.index.name)
        _verify_mark(op, inner)
        _verify_handover(op, op.initial, body.args)
        inner.receive(op, body.args)
        _verify_handover(op, self.block(op, body, inner), body.args)
        _verify_handover(op, body.args, op.results)
        place.receive(op, op.results)

    def _launch(self, op: loop.LaunchOp, place: _Surroundings) -> None:
        name = op.callee
        if name not in self.functions:
            raise error_at(op, f"there is no function @{name}")
        if self.functions[name].is_declaration and not self.needs_bodies:
            return
        kernel = self.kernel(self.functions[name])
        if missing := set(kernel.symbols) - place.symbols:
            raise error_at(op, f"@{name} uses the symbol {min(missing)}, which is not in scope")
        arguments = kernel.function.body.block.args
        if len(op.buffers) != len(arguments):
            raise error_at(op, f"@{name} takes {len(arguments)} buffers, got {len(op.buffers)}")
        for position, (buffer, argument) in enumerate(zip(op.buffers, arguments, strict=True)):
            given, wanted = buffer_type(buffer), buffer_type(argument)
            if given.dtype is not wanted.dtype:
                raise error_at(op, f"@{name} takes {wanted} as buffer {position}, got {given}")
            _verify_lengths(op, given, wanted)
            if argument in kernel.written:
                if position < op.input_count.value.data:
                    raise error_at(op, f"@{name} stores to buffer {position}, which is an input")
                _verify_writable(op, buffer)


def _is_for_hosts(op: Operation) -> bool:
    return isinstance(op, _IN_HOSTS) or op.dialect_name() == "kernel"


def _names(listed: Iterable[Size]) -> set[str]:
    return {symbol.name for symbol in sizes.symbols(*listed)}


def _body(function: FuncOp) -> Block:
    if len(function.body.blocks) != 1:
        raise error_at(function, "expected a body of one block")
    if not all(isinstance(argument.type, BufferType) for argument in function.body.block.args):
        raise error_at(function, "expected every argument to be a buffer")
    return function.body.block


def _scalar(op: Operation, value: SSAValue) -> DType:
    dtype = dtype_of(value.type)
    if dtype is None:
        raise error_at(op, f"expected a scalar such as f32, si64 or i1, got {value.type}")
    return dtype


def _expect(op: Operation, value: SSAValue, dtype: DType) -> None:
    if dtype_of(value.type) is not dtype:
        raise error_at(op, f"expected a value of type {dtype}, got {value.type}")


def _verify_lengths(op: Operation, given: BufferType, wanted: BufferType) -> None:
    if given != wanted and sizes.equal(given.nbytes, wanted.nbytes) is False:
        raise error_at(op, f"{given} and {wanted} differ in length")


def _verify_writable(op: Operation, buffer: SSAValue) -> None:
    while isinstance(view := buffer.owner, memory.SharingOp):
        buffer = view.source
    if isinstance(buffer.owner, memory.ConstantOp):
        raise error_at(op, "cannot write to a constant")


def _verify_handover(op: Operation, given: Sequence[SSAValue], wanted: Sequence[SSAValue]) -> None:
    def kind(value: SSAValue) -> tuple[DType, int | None]:
        if isinstance(value.type, BufferType):
            return buffer_type(value).dtype, len(buffer_type(value).shape)
        return _scalar(op, value), None

    if list(map(kind, given)) != list(map(kind, wanted)):
        found, expected = (", ".join(str(v.type) for v in values) for values in (given, wanted))
        raise error_at(op, f"expected values of types ({expected}), got ({found})")


def _verify_reach(op: Operation, address: loop.Address, counts: Mapping[str, int]) -> None:
    """Refuse an offset that is sure to leave its buffer."""
    length, ends = sizes.product(buffer_type(address.buffer).shape), [0, 0]
    for monomial, coefficient in sizes.terms(address.offset):
        if not monomial:
            ends = [end + coefficient for end in ends]
        elif len(monomial) == 1 and monomial[0].text in counts:
            ends[coefficient > 0] += coefficient * (counts[monomial[0].text] - 1)
        else:
            return
    for end in ends:
        if end < 0 or (isinstance(length, int) and end >= length):
            raise error_at(op, f"the offset reaches element {end} of a buffer of {length}")


def _verify_access(op: loop.AccessOp, place: _Surroundings) -> None:
    address = op.address
    is_plain = not (address.guard or address.displacement or isinstance(op, loop.PrefetchOp))
    if is_plain and place.counts is not None:
        _verify_reach(op, address, place.counts)
    if address.displacement:
        _expect(op, address.displacement, DType.int64)
    is_store = isinstance(op, loop.StoreOp)
    for value in op.operands[:1] if is_store else op.results:
        _expect(op, value, buffer_type(address.buffer).dtype)
    if is_store:
        _verify_writable(op, address.buffer)


def _verify_mark(op: loop.ForOp, inner: _Surroundings) -> None:
    """Check that the mark may stand here, and record it in the place inside the loop."""

    def require(condition: object, message: str) -> None:
        if not condition:
            raise error_at(op, message)

    mark = op.mark
    if isinstance(mark, loop.Parallel | loop.Vector | loop.Unrolled):
        require(inner.callers is not None, f"only a kernel can hold a loop marked {mark}")
    if isinstance(mark, loop.While | loop.Parallel):
        require(not inner.side_by_side, f"a vector or unrolled loop cannot hold one marked {mark}")
    match mark:
        case loop.While():
            require(op.initial, "a while loop must carry its condition")
            _expect(op, op.initial[0], DType.bool)
        case loop.Parallel():
            require(not inner.in_parallel, "parallel loops cannot nest")
            require(not op.initial, "a parallel loop cannot carry values")
            require(mark.workers > 0, "expected at least one worker")
            inner.bind(op, mark.worker)
            inner.in_parallel = True
        case loop.Vector():
            require(not inner.in_vector, "vector loops cannot nest")
            require(mark.lanes in _LANES, f"expected a power of two up to {_LANES[-1]} as lanes")
            require(mark.copies > 0, "expected at least one copy")
            for value in op.initial:
                dtype = _scalar(op, value)
                require(mark.combiner in COMBINERS, "a vector loop must combine what it carries")
                require(computation_dtype(dtype) is dtype, f"cannot combine values of type {dtype}")
            inner.in_vector, inner.copies = True, inner.copies * mark.copies
            inner.side_by_side |= {op.index.name}
        case loop.Unrolled():
            require(isinstance(op.extent, int), "an unrolled loop needs a constant extent")
            inner.copies *= max(int(op.extent), 1)
            if not op.initial:
                inner.side_by_side |= {op.index.name}
    require(inner.copies <= MAX_COPIES, f"the body would be repeated over {MAX_COPIES} times")
