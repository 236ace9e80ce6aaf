"""The torch dialect, as torch-mlir defines it."""

from .constants import (
    NOT_CONSTANT,
    Device,
    PythonConstant,
    bind_symbolic_shape,
    constant,
    constant_value,
    declared_symbol,
    literal,
    literal_of,
    symbolic_int,
)
from .literals import TensorLiteral
from .ops import TorchOp, build, has_effects, is_mutable, op_name, operator_mismatch, schema_of
from .schemas import Schema, find_schema, overloads, schema_names
from .shape_maps import ShapeMap
