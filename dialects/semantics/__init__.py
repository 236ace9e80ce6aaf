"""What ops mean: the traced tensors, and all else that the definition of an op is written with."""

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Truth

from . import pytorch_style  # noqa: F401
from .aten_calls import aten
from .definitions import composite
from .functions import (
    as_pairs,
    concatenate,
    convolve,
    from_pairs,
    full,
    iota,
    literal,
    loop,
    pool,
    uniform,
)
from .kernels import unknown_size
from .pairs.lifting import lift_primitives
from .promotion import DEFAULT_FLOAT
from .scalar import Number, Scalar, as_size, as_truth, is_constant, number
from .shapes import (
    broadcast_shapes,
    from_front,
    list_length,
    normalize_dim,
    normalize_dims,
    per_dim,
    same_size,
    with_size,
)
from .tensor import (
    Operand,
    Tensor,
    as_tensor,
    complex_of,
    elementwise,
    require_float,
    require_inexact,
    require_same_dtype,
    result_type,
    where,
)
from .tracing import default_float, guess, require, unsupported

lift_primitives()

__all__ = [
    "DEFAULT_FLOAT",
    "DType",
    "Number",
    "Operand",
    "Scalar",
    "Size",
    "Tensor",
    "Truth",
    "as_pairs",
    "as_size",
    "as_tensor",
    "as_truth",
    "aten",
    "broadcast_shapes",
    "complex_of",
    "composite",
    "concatenate",
    "convolve",
    "default_float",
    "elementwise",
    "from_front",
    "from_pairs",
    "full",
    "guess",
    "iota",
    "is_constant",
    "list_length",
    "literal",
    "loop",
    "normalize_dim",
    "normalize_dims",
    "number",
    "per_dim",
    "pool",
    "require",
    "require_float",
    "require_inexact",
    "require_same_dtype",
    "result_type",
    "same_size",
    "uniform",
    "unknown_size",
    "unsupported",
    "where",
    "with_size",
]
