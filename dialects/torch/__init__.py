"""The torch dialect, as torch-mlir defines it."""

from torchsmelt.dialects.torch.constants import (
    NOT_CONSTANT,
    Device,
    NotConstant,
    PythonConstant,
    bind_symbolic_shape,
    constant,
    constant_value,
    declared_symbol,
    literal,
    literal_of,
    symbolic_int,
)
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.ops import (
    TorchOp,
    build,
    has_effects,
    is_mutable,
    op_name,
    operator_mismatch,
    schema_of,
)
from torchsmelt.dialects.torch.schemas import Argument, Schema, find_schema, overloads, schema_names
from torchsmelt.dialects.torch.shape_maps import ShapeMap
