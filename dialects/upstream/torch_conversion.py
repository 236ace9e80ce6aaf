"""torch-mlir's `torch_c` dialect: casts between torch's types and MLIR's own."""

import re

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, f64, i1, i64
from xdsl.ir import Attribute, Dialect, Operation

from torchsmelt.dialects.torch import types
from torchsmelt.dialects.upstream.forms import OpForm, require, tabled_ops


def _verify_tensors(op: Operation) -> None:
    kinds = [op.operands[0].type, op.results[0].type]
    ours, theirs = kinds if op.name == "torch_c.to_builtin_tensor" else kinds[::-1]
    if not (isinstance(ours, types.ValueTensorType) and "tensor" in theirs.name):
        return require(False, "expected a value tensor and a builtin tensor")
    shape = None
    if isinstance(theirs, TensorType):
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in theirs.get_shape())
    element = re.sub("^[su]i", "i", str(getattr(theirs, "element_type", None)))
    dtype = re.sub("^q?u?int|^[su]i", "i", ours.dtype.spelling if ours.dtype else "")
    fits = ours.shape == shape and (dtype == element or dtype.startswith("!torch.q"))
    require(fits, f"{ours} and {theirs} differ in their sizes or dtype")


def _scalar_cast(source: Attribute, target: Attribute) -> OpForm:
    return OpForm(
        " {value}{attributes}",
        1,
        complete=lambda name, parts: parts.result_types.append(target),
        rule=lambda op: require(
            (*op.operand_types, *op.result_types) == (source, target),
            f"expected a cast from {source} to {target}",
        ),
    )


_TENSOR_CAST = OpForm(" {operand}{attributes} : {type} -> {results}", 1, rule=_verify_tensors)
_SCALARS = {i1: types.BOOL, i64: types.INT, f64: types.FLOAT}
_FORMS = {
    "to_builtin_tensor": _TENSOR_CAST,
    "from_builtin_tensor": _TENSOR_CAST,
    **{f"to_{theirs}": _scalar_cast(ours, theirs) for theirs, ours in _SCALARS.items()},
    **{f"from_{theirs}": _scalar_cast(theirs, ours) for theirs, ours in _SCALARS.items()},
    "generator_to_i64": _scalar_cast(types.GENERATOR, i64),
    "i64_to_generator": _scalar_cast(i64, types.GENERATOR),
    "get_next_seed": OpForm("{attributes} : () -> {results}", 0, traits=()),
}
TORCH_C = Dialect("torch_c", tabled_ops("torch_c", _FORMS))
