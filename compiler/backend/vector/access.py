"""Loads and stores: scalar, contiguous, shuffled or gathered, as the offset's stride allows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from torchsmelt.backend.vector.builder import BITS, Value, type_text
from torchsmelt.backend.vector.indices import (
    IndexScope,
    IndexTerm,
    Lanes,
    bounds,
    conjunction,
    split,
)
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size

_SHUFFLED_STRIDES = (-2, -1, 2, 3, 4)
_ZERO_BYTES = 32 << 10
_DISCARD_BYTES = 2 << 10
"""An access whose guard fails for all lanes is sent to zeros, or to bytes that nobody reads."""


@dataclass(frozen=True)
class AccessCopy:
    """One copy of a load, store or prefetch. Its sizes are refined."""

    indices: IndexScope
    buffer: Value
    element: str
    offset: Size
    displacement: Value | None
    guard: tuple[Size, ...]
    lanes: Lanes | None
    tail: tuple[Size, ...]
    """A guard that holds in the first lane at least, and whose failing lanes nobody looks at."""
    is_unchanging: bool

    def load(self) -> Value:
        builder, stride = self.indices.builder, self._stride()
        zero = builder.constant(0, self.element)
        conditions = self._conditions(self.guard if stride == 0 else self.guard + self.tail)
        if conditions is None:
            return zero
        if isinstance(stride, int) or stride is None:
            return self._load(stride, conditions)
        assert self.lanes
        width, step = self.lanes.width, self.indices.value(stride)

        def when(expected: int, otherwise: Sequence[int | None]) -> list[Value]:
            def load(stride: int | None) -> list[Value]:
                return [self._load(stride, conditions).spread(width)]

            first, *rest = otherwise
            return builder.branch(
                step.compare("eq", expected),
                lambda: load(expected),
                lambda: load(None) if first is None else when(first, rest),
            )

        may_broadcast = sizes.interval(stride)[1] <= 1
        return when(1, [0, None] if may_broadcast else [None])[0]

    def store(self, value: Value, is_streaming: bool) -> None:
        builder, stride = self.indices.builder, self._stride()
        is_scalar = stride == 0 and not value.lanes
        conditions = self._conditions(self.guard if is_scalar else self.guard + self.tail)
        if conditions is None:
            return
        if is_scalar and any(condition.lanes for condition in conditions):
            conditions, is_scalar = self._conditions(self.guard + self.tail) or [], False
        uniform, mask = _separate(conditions)
        if is_scalar:
            builder.do(f"store {value}, {self._pointer(uniform, 1, True)}, align {self._size}")
            return
        assert self.lanes
        value = value.spread(self.lanes.width)
        if picks := self._picks(stride):
            first, _, sources = picks
            if stride != 1:
                value, mask = value.shuffle(sources), self._spaced(mask, sources)
            pointer = self._pointer(uniform, value.lanes, True, first)
            if mask is None and is_streaming:
                self._stream(value, pointer)
            else:
                self._store_lanes(value, pointer, mask)
        else:
            pointers, mask = self._scattered(conditions)
            builder.do(f"call void @llvm.masked.scatter({value}, {self._at(pointers)}, {mask})")

    def store_interleaved(self, values: Sequence[Value]) -> None:
        """The stores for every value of an index that fills the gaps between the lanes."""
        assert self.lanes
        if (conditions := self._conditions(self.guard + self.tail)) is None:
            return
        (uniform, mask), width, count = _separate(conditions), self.lanes.width, len(values)
        rows = [value.spread(width) for value in values]
        while len(rows) > 1:
            pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
            rows = [x.shuffle(range(2 * x.lanes), y) for x, y in pairs]
        places = [divmod(place, count) for place in range(width * count)]
        value = rows[0].shuffle([row * width + lane for lane, row in places])
        mask = mask and mask.shuffle([lane for lane, _ in places])
        self._store_lanes(value, self._pointer(uniform, value.lanes, True), mask)

    def _store_lanes(self, value: Value, pointer: Value, mask: Value | None) -> None:
        """Only AVX-512 has a fast masked store, so elsewhere a constant mask makes plain ones."""
        builder = self.indices.builder
        if mask is None:
            builder.do(f"store {value}, {pointer}, align {self._size}")
        elif mask.numbers is None or builder.cpu.target.startswith("avx512"):
            builder.do(
                f"call void @llvm.masked.store({_opaque(value)}, {self._at(pointer)}, {mask})"
            )
        else:
            for run in _runs(mask.numbers):
                part = value.shuffle(run) if len(run) > 1 else value.lane(run.start)
                self._store_lanes(part, pointer.offset(self.element, run.start), None)

    def _stream(self, value: Value, pointer: Value) -> None:
        """Only an aligned store can pass the caches by."""
        builder, nbytes = self.indices.builder, value.lanes * self._size
        address = builder.here(f"ptrtoint {pointer} to i64", "i64", 0)
        builder.branch(
            (address & (nbytes - 1)).compare("eq", 0),
            lambda: builder.do(
                f"store {value}, {pointer}, align {nbytes}, !nontemporal !{{i32 1}}"
            ),
            lambda: builder.do(f"store {value}, {pointer}, align {self._size}"),
        )

    def prefetch(self, is_near: bool) -> None:
        """Fetch the line of the first lane, whatever the guard says."""
        displacement = self.displacement
        if displacement and displacement.lanes:
            displacement = displacement.lane(0)
        with self.indices.scope({self.lanes.symbol.name: 0} if self.lanes else {}):
            pointer = replace(self, lanes=None, displacement=displacement)._pointer()
        locality = 3 if is_near else 2
        self.indices.builder.do(
            f"call void @llvm.prefetch({pointer}, i32 0, i32 {locality}, i32 1)"
        )

    def load_transposed(self, across: Lanes) -> list[Value]:
        """The loads for every value of an index in which the offset is contiguous."""
        assert self.lanes
        swapped = replace(self, lanes=across, guard=self.guard + self.tail, tail=())
        rows = []
        for lane in range(across.width):
            with self.indices.scope({self.lanes.symbol.name: lane}):
                rows.append(swapped.load().spread(across.width))
        return _transpose(rows)

    @property
    def _size(self) -> int:
        return BITS[self.element] // 8

    def _at(self, pointer: Value) -> str:
        return f"{pointer.type} align {self._size} {pointer.text}"

    def _stride(self) -> Size | None:
        if self.displacement and self.displacement.lanes:
            return None
        return split(self.offset, self.lanes).stride

    def _conditions(self, margins: Sequence[Size]) -> list[Value] | None:
        """The margins that are not sure to hold, or None if one is sure to fail."""
        truths = [self.indices.holds(margin, self.lanes) for margin in margins]
        return None if False in truths else [t for t in truths if isinstance(t, Value)]

    def _read(self, text: str, lanes: int, *operands: Value) -> Value:
        builder = self.indices.builder
        if self.is_unchanging:
            return builder.unchanging(text, self.element, lanes, *operands)
        return builder.here(text, self.element, lanes)

    def _load(self, stride: int | None, conditions: list[Value]) -> Value:
        uniform, mask = _separate(conditions)
        if stride == 0:
            if mask:
                active = conjunction([*conditions, *(self._conditions(self.tail) or ())])
                uniform = active and active.across("or")
            pointer = self._pointer(uniform)
            value = self._read(f"load {self.element}, {pointer}, align {self._size}", 0, pointer)
            return mask.select(value, 0) if mask else value
        assert self.lanes
        if not (picks := self._picks(stride)):
            pointers, mask = self._scattered(conditions)
            type = type_text(self.element, mask.lanes)
            operands = f"{self._at(pointers)}, {mask}, {type} zeroinitializer"
            text = f"call {type} @llvm.masked.gather({operands})"
            return self._read(text, mask.lanes, pointers, mask)
        first, positions, sources = picks
        width, type = len(sources), type_text(self.element, len(sources))
        pointer = self._pointer(uniform, width, first=first)
        if mask is None and width > self.lanes.width:
            # The last vector is moved back, to end with the last lane's element.
            length = width - self.lanes.width
            back = max(positions) + 1 - self.lanes.width
            last = self._load_whole(pointer.offset(self.element, back), self.lanes.width)
            last = last.shuffle([place % last.lanes for place in range(length)])
            picked = [at if at < length else length + at - back for at in positions]
            return self._load_whole(pointer, length).shuffle(picked, last)
        if mask is None:
            value = self._load_whole(pointer, width)
        else:
            mask = mask if stride == 1 else mask.shuffle(sources)
            operands = f"{self._at(pointer)}, {mask}, {type} zeroinitializer"
            value = self._read(f"call {type} @llvm.masked.load({operands})", width, pointer, mask)
        return value if stride == 1 else value.shuffle(positions)

    def _load_whole(self, pointer: Value, width: int) -> Value:
        text = f"load {type_text(self.element, width)}, {pointer}, align {self._size}"
        return self._read(text, width, pointer)

    def _picks(self, stride: Size | None) -> tuple[int, Sequence[int], Sequence[int]] | None:
        """For a small stride, one wide access: its start, each lane's position in it, and each
        position's lane, which is the lane count where it has none."""
        assert self.lanes
        width = self.lanes.width
        if stride == 1:
            return 0, range(width), range(width)
        if not isinstance(stride, int) or stride not in _SHUFFLED_STRIDES:
            return None
        first = min(stride * (width - 1), 0)
        positions = [stride * lane - first for lane in range(width)]
        sources = [width] * (abs(stride) * width)
        for lane, position in enumerate(positions):
            sources[position] = lane
        return first, positions, sources

    def _spaced(self, mask: Value | None, sources: Sequence[int]) -> Value | None:
        assert self.lanes
        if mask:
            return mask.shuffle(sources)
        used = [source < self.lanes.width for source in sources]
        return None if all(used) else self.indices.builder.vector(used, "i1")

    def _scattered(self, conditions: list[Value]) -> tuple[Value, Value]:
        """A pointer for each lane, and the mask."""
        assert self.lanes
        builder, width = self.indices.builder, self.lanes.width
        _, varying, _, element = split(self.offset, self.lanes)
        steps = self.indices.value(varying, self.lanes, element).spread(width)
        if self.displacement and self.displacement.lanes:
            steps = self.displacement + steps.resize("i64") if varying != 0 else self.displacement
        # Only if this stays beside the gather does LLVM see one base and a vector of indices.
        text = f"getelementptr {self.element}, {self._pointer()}, {steps}"
        mask = conjunction(conditions) or builder.constant(1, "i1")
        return builder.here(text, "ptr", width), mask.spread(width)

    def _pointer(
        self, condition: Value | None = None, width: int = 1, writes: bool = False, first: int = 0
    ) -> Value:
        """The address that the lanes share, or a harmless one if `condition` is false.

        The choice is made as far out as the harmless memory can cover the inner loops' steps.
        """
        terms, constant = self.indices.terms(split(self.offset, self.lanes).uniform)
        constant += first
        if self.displacement and not self.displacement.lanes:
            terms.append(IndexTerm(self.displacement, 1, -math.inf, math.inf))
            terms.sort(key=lambda term: term.value.depth)
        if condition is None:
            return self._advance(self.buffer, terms, constant)
        room = (_DISCARD_BYTES if writes else _ZERO_BYTES) // self._size - width
        cut = len(terms)
        while cut and terms[cut - 1].value.depth > condition.depth:
            low, high = bounds(terms[cut - 1 :])
            if low < 0 or high > room // 2:
                break
            cut -= 1
        near = constant % (room // 2 // 64 * 64 or 1)
        wanted = self._advance(self.buffer, terms[:cut], constant - near)
        return self._advance(condition.select(wanted, self._harmless(writes)), terms[cut:], near)

    def _advance(self, pointer: Value, terms: Sequence[IndexTerm], constant: int) -> Value:
        for _, level in groupby(terms, key=lambda term: term.value.depth):
            pointer = pointer.offset(self.element, self.indices.total(level))
        return pointer.offset(self.element, constant)

    def _harmless(self, writes: bool) -> Value:
        builder = self.indices.builder
        if writes:
            return builder.stack(_DISCARD_BYTES, "discarded stores")
        zeros = f"[{_ZERO_BYTES} x i8] zeroinitializer"
        builder.definitions["zeros"] = f"@zeros = internal global {zeros}, align 64\n"
        return Value(builder, "@zeros", "ptr")


def _separate(conditions: Sequence[Value]) -> tuple[Value | None, Value | None]:
    """What all lanes share, and the mask."""
    uniform = conjunction(condition for condition in conditions if not condition.lanes)
    return uniform, conjunction(condition for condition in conditions if condition.lanes)


def _runs(mask: Sequence[int]) -> Iterator[range]:
    """The lanes that are set, in runs whose lengths are powers of two."""
    start = 0
    for is_set, lanes in groupby(mask):
        end = start + len(list(lanes))
        while is_set and start < end:
            yield (run := range(start, start + (1 << (end - start).bit_length() - 1)))
            start = run.stop
        start = end


def _opaque(value: Value) -> Value:
    """Hide from LLVM that integers were narrowed. The fence makes no instruction.

    For AVX-512, LLVM folds the narrowing into a masked store; and if the mask is a constant with
    one lane, it then stores that lane at its old width, over the elements after it.
    """
    words, rest = divmod(value.lanes * value.bits, 32)
    if value.is_float or value.bits == 64 or rest:
        return value
    floats = value.builder.pure(f"bitcast {value} to <{words} x float>", "float", words, value)
    fenced = floats.intrinsic("arithmetic.fence")
    bitcast = f"bitcast {fenced} to {value.type}"
    return value.builder.pure(bitcast, value.element, value.lanes, fenced)


def _transpose(rows: list[Value]) -> list[Value]:
    """Each round swaps one bit of the row's number with that bit of the lane's."""
    width = len(rows)
    for bit in (1 << shift for shift in range(width.bit_length() - 1)):
        lows = [lane - bit + width if lane & bit else lane for lane in range(width)]
        highs = [lane + width if lane & bit else lane + bit for lane in range(width)]
        rows = [
            rows[row & ~bit].shuffle(highs if row & bit else lows, rows[row | bit])
            for row in range(width)
        ]
    return rows
