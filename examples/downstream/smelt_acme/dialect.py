"""The ops of an imaginary accelerator."""

from typing import ClassVar

from xdsl import irdl
from xdsl.ir import Dialect
from xdsl.traits import Pure

from torchsmelt.dialects.torch.types import ValueTensorType


@irdl.irdl_op_definition
class GateOp(irdl.IRDLOperation):
    """`silu(gate) * value`, on tensors of one type."""

    name = "acme.gate"

    T: ClassVar = irdl.VarConstraint("T", irdl.base(ValueTensorType))
    gate = irdl.operand_def(T)
    value = irdl.operand_def(T)
    result = irdl.result_def(T)

    traits = irdl.traits_def(Pure())
    assembly_format = "$gate `,` $value attr-dict `:` type($result)"


ACME = Dialect("acme", [GateOp])
