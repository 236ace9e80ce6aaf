"""Products of operands that are quantised in blocks, each with scales of its own."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core.dots import BYTES_BY_NIBBLES, Dot
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Apply, Constant, Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Axes, Stage, volume
from torchsmelt.passes.kernel.axes import widest
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous
from torchsmelt.passes.kernel.editing import precompute, reads_only_weights
from torchsmelt.passes.kernel.narrow.groups import Grouping, is_whole, rebased
from torchsmelt.passes.kernel.narrow.quantised import ZERO, Quantised, is_byte

_BLOCK_SIZES = range(8, 2**24 // 255**2 + 1)
"""A shorter block gains nothing, and the sum of a longer one might not be exact as an f32."""
_TOP_BITS = -0x7F7F7F80


def in_blocks(op: ComputeOp, product: Contraction, target: Target) -> Stage | None:
    """The product as a sum of scaled dot products, if it multiplies bytes by constant blocks."""
    if product.sum.dtype is not DType.float32 or not reads_only_weights(product.right):
        return None
    reduced = product.stage.reduced
    codes = widest(ex.elements(product.right), (*product.stage.axes, *reduced))
    bytewise, shift = _without_unpacking(product.right, codes)
    for block in (reduced[cut:] for cut in range(1, len(reduced))):
        left, right = Quantised.of(product.left, block), Quantised.of(bytewise, block)
        if not left or not right or right.load.guard or volume(block) not in _BLOCK_SIZES:
            continue
        depth = next((axis for axis in block if is_contiguous(right.load, axis)), block[-1])
        dot = next((dot for dot in target.dots if _takes(dot, left, shift is not None)), None)
        if dot and is_whole(depth, dot) and (left.scales or right.scales):
            return _Blocks(op, product, dot, depth).stage(block, left, right, shift)
    return None


def _takes(dot: Dot, left: Quantised, is_unpacked: bool) -> bool:
    """A zero point of the left operand would need the sum of each block of weights."""
    is_integers = dot.total.is_integer and (dot is BYTES_BY_NIBBLES) == is_unpacked
    return is_integers and rebased(left, dot.left)[1] is ZERO


def _without_unpacking(
    weights: Expression, codes: Expression | None
) -> tuple[Expression, Size | None]:
    """The weights with whole bytes for their 4-bit codes, and the shift that picks a code."""
    shifts: list[Size] = []

    def whole(node: Expression) -> Expression:
        match node:
            case Apply(_, "and", (Apply(_, "shift_right", (load, amount)), Constant(number=15))):
                if load is codes and is_byte(load) and (shift := _shift_of(amount)) is not None:
                    shifts.append(shift)
                    return load
        return node

    (bytewise,) = ex.rewrite([weights], whole)
    return (bytewise, shifts[0]) if len(shifts) == 1 else (weights, None)


def _shift_of(amount: Expression) -> Size | None:
    match amount:
        case ex.Element(tensor=SSAValue(owner=memory.ConstantOp(array=array)), displacement=None):
            if not amount.guard and array.size == 2 and np.isin(array, (0, 4)).all():
                first, second = map(int, array.flat)
                return amount.offset * (second - first) + first
    return None


class _Blocks(Grouping):
    def stage(self, block: Axes, left: Quantised, right: Quantised, shift: Size | None) -> Stage:
        product, dot = self.product, self.dot
        lefts = self.left_groups(left.load, lambda x: rebased(replace(left, load=x), dot.left)[0])
        # The bytes are stored as they came, so that a lookup in the same table can share them.
        rights, zero = self.grouped(right.load), right.zero
        if shift is not None:
            rights = ex.apply("shift_right", rights, ex.convert(ex.index_value(shift), DType.int32))
        elif right.load.dtype is not dot.right:
            rights = ex.apply("xor", rights, ex.constant(_TOP_BITS, rights.dtype))
            zero = rebased(right, dot.right)[1]
        scale = reduce(partial(ex.apply, "mul"), (*left.scales, *right.scales))
        offset = None if zero is ZERO else self._offset(block, left, zero)
        stage = replace(product, dot=dot, scale=scale, offset=offset).with_factors(lefts, rights)
        # An axis that only picks a nibble comes last, so that each byte is loaded once.
        inner = sorted(block, key=lambda axis: (axis not in right.load.symbols, axis == self.depth))
        grouped = (self.group if axis == self.depth else axis for axis in inner)
        return replace(stage, reduced=(*stage.reduced[: -len(block)], *grouped))

    def _offset(self, block: Axes, left: Quantised, zero: Expression) -> Expression:
        """What the weights' zero point takes from each dot product of a block, on average."""
        stage, factor = self.product.stage, zero.number if isinstance(zero, Constant) else None
        total = ex.convert(ex.Reduce(DType.int32, "add", left.centred(DType.int32)), DType.float32)
        share = -self.dot.count / int(volume(block)) * (factor or 1)
        value = ex.apply("mul", total, ex.constant(share, DType.float32))
        outer = (*stage.axes, *stage.reduced[: -len(block)])
        axes = tuple(axis for axis in outer if axis in value.symbols)
        sums = precompute(self.op, axes, value, "block sums", block)
        return sums if factor else ex.apply("mul", sums, ex.convert(zero, DType.float32))
