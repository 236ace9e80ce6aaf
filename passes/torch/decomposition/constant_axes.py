"""Reductions over a dim that is known only at run time."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.torch import build, constant_value, op_name, schema_of
from torchsmelt.dialects.torch.types import BOOL, INT, ValueTensorType
from torchsmelt.passes.general import builder
from torchsmelt.passes.general.builder import Builder, ops_in, producer
from torchsmelt.passes.general.effects import is_frozen


@dataclass(frozen=True)
class RestructureAxesPass(ModulePass):
    """Turn a reduction over one dim that is not a constant into one over dim 1 of a 3-d tensor.

    The tensor must have a known rank, and `keepdim` must be a constant.
    """

    name = "torch-restructure-non-constant-axes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            schema = schema_of(inner)
            names = [argument.name for argument in schema.arguments] if schema else []
            if "dim" in names and "keepdim" in names:
                _restructure(inner, names.index("dim"), names.index("keepdim"))


def _restructure(op: Operation, dim_position: int, keepdim_position: int) -> None:
    x, dim = op.operands[0], _only_dim(op.operands[dim_position])
    keepdim = constant_value(op.operands[keepdim_position])
    tensors: list[Any] = [v.type for v in op.operands if isinstance(v.type, ValueTensorType)]
    results: Any = op.result_types
    if dim is None or type(constant_value(dim)) is int or type(keepdim) is not bool:
        return
    if tensors != [x.type] or not tensors[0].shape:
        return
    if not all(isinstance(kind, ValueTensorType) for kind in results):
        return

    out, rank = Builder(op), len(tensors[0].shape)

    def scalar(name: str, left: Any, right: Any) -> SSAValue:
        return out.emit(f"aten.{name}.int", left, right, to=INT)

    def pick(comparison: str, position: int, if_true: Any, if_false: Any) -> SSAValue:
        holds = out.emit(f"aten.{comparison}.int", position, axis, to=BOOL)
        choice = out.emit("aten.Int.bool", holds, to=INT)
        return scalar("add", if_false, scalar("mul", choice, scalar("sub", if_true, if_false)))

    def product(comparison: str) -> SSAValue:
        factors = [pick(comparison, position, size, 1) for position, size in enumerate(sizes)]
        return reduce(lambda left, right: scalar("mul", left, right), factors)

    for comparison, bound in (("ge", -rank), ("lt", rank)):
        in_range = out.emit(f"aten.{comparison}.int", dim, bound, to=BOOL)
        message = {"message": StringAttr(f"dim must be between {-rank} and {rank - 1}")}
        out.insert(build("runtime.assert", [in_range], (), out.location, properties=message))
    axis = scalar("remainder", scalar("add", dim, rank), rank)
    sizes = [out.emit("aten.size.int", x, position, to=INT) for position in range(rank)]
    operands: list[Any] = list(op.operands)
    grouped = [product("lt"), product("eq"), product("gt")]
    operands[0] = out.emit("aten.reshape", x, grouped, to=replace(tensors[0], shape=(None,) * 3))
    operands[dim_position] = 1 if op.operands[dim_position] is dim else [1]
    operands[keepdim_position] = True
    kinds = [replace(kind, shape=(None, 1, None)) for kind in results]
    reduced = out.build(op_name(op), operands, kinds)
    if keepdim:
        shape = [pick("eq", position, 1, size) for position, size in enumerate(sizes)]
    else:
        shape = [pick("lt", position, *pair) for position, pair in enumerate(pairwise(sizes))]
    pairs = zip(reduced, results, strict=True)
    builder.replace(op, [out.emit("aten.reshape", y, shape, to=kind) for y, kind in pairs])


def _only_dim(dims: SSAValue) -> SSAValue | None:
    if (listed := producer(dims, "prim.ListConstruct")) and is_frozen(dims):
        dims = listed.operands[0] if len(listed.operands) == 1 else dims
    return dims if dims.type == INT else None
