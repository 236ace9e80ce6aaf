"""The `torch-narrow-to-bf16` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.passes.torch.narrowing.calibration import Seen
from torchsmelt.passes.torch.narrowing.layers import Layer
from torchsmelt.passes.torch.narrowing.narrow import NarrowingPass, NarrowOperands
from torchsmelt.passes.torch.narrowing.writing import TensorWriter


@dataclass(frozen=True)
class NarrowToBfloatPass(NarrowingPass):
    """Round the operands of each f32 layer to bf16. Sums and results stay in f32.

    It works within the backend contract. A layer is a matrix product or a convolution whose right
    operand is a weight or an argument. Of a depthwise one, only a large input is rounded.
    """

    name = "torch-narrow-to-bf16"

    winograd: bool = True
    """Leave in f32 the convolutions that Winograd's method makes faster than bf16 would."""

    def takes(self, layer: Layer) -> bool:
        return layer.is_f32 and not (self.winograd and layer.suits_winograd)

    def operands(
        self, out: TensorWriter, layers: Sequence[Layer], seen: Seen | None
    ) -> NarrowOperands:
        def weights(layer: Layer) -> SSAValue:
            if layer.weights is None:
                out.move_to(layer.op)
                return out.converted(layer.op.operands[1], DType.bfloat16, DType.float32)
            rounded = layer.as_operand(layer.weights).astype(DType.bfloat16.numpy, order="C")
            return out.converted(out.constant(rounded, f"{layer.name}.bf16"), DType.float32)

        data = out.converted(layers[0].data, DType.bfloat16, DType.float32)
        shared = data if layers[0].is_convolution else None
        return NarrowOperands(data, list(map(weights, layers)), shared)
