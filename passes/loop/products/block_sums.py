"""The sum of a product of operands in blocks: of integers within one, of floats across them."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from torchsmelt.dialects.core import dots
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import volume
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.loop.builder import LoopBuilder


class BlockSums:
    def __init__(self, builder: LoopBuilder, product: Contraction) -> None:
        self.builder, reduced = builder, product.stage.reduced
        self.outer_axes = max(len(reduced) - len(product.block), 1)
        """How many of the reduced axes number the blocks."""
        self.steps = volume(reduced[self.outer_axes :])
        # A short block of nibbles can be summed in 16 bits, which saves an instruction a step.
        is_short = product.dot is dots.BYTES_BY_NIBBLES and at_most(
            self.steps, dots.MOST_STEPS_IN_HALVES
        )
        in_halves = is_short and dots.NIBBLES_IN_HALVES in builder.target.dots
        self.dot = dots.NIBBLES_IN_HALVES if in_halves else product.dot

    def start(self) -> SSAValue:
        return self.builder.value(ex.constant(0, DType.int32))

    def added(self, block: SSAValue, terms: Sequence[Expression], total: SSAValue) -> SSAValue:
        """The total with a block's sum of dot products. `terms` are its scale and any offset."""
        builder = self.builder
        scale, *offsets = map(builder.value, terms)
        if self.dot is dots.NIBBLES_IN_HALVES:
            ones = builder.value(ex.constant(0x0101, DType.int16))
            block = builder.apply(dots.WORDS_BY_BYTES.name, block, ones, self.start())
        value = builder.apply("convert", block, dtype=DType.float32)
        for offset in offsets:
            count = builder.value(ex.convert(ex.index_value(self.steps), DType.float32))
            value = builder.apply("muladd", offset, count, value)
        return builder.apply("muladd", scale, value, total)
