"""Reduction of in-place and `out` ops to their functional forms."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.semantics.promotion import category
from torchsmelt.dialects.torch import (
    Schema,
    TensorLiteral,
    build,
    constant_value,
    find_schema,
    op_name,
    overloads,
    schema_of,
    types,
)
from torchsmelt.dialects.torch.views import SAME_TENSOR, SURE_VIEWS
from torchsmelt.passes.general.builder import (
    Builder,
    can_cast,
    ops_between,
    ops_in,
    producer,
    replace,
    retype,
)
from torchsmelt.passes.general.effects import holds_mutable_tensor, is_frozen
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.mutation.aliasing import (
    has_value_semantics,
    known_type,
    new_tensor,
    read_tensor,
    value_type,
    written_statistics,
)

_IRREGULAR = {
    "aten.bernoulli_.float": "valsem.aten.bernoulli.float",
    "aten.requires_grad_": "aten.alias",
}
_RESIZING = ("aten.resize", "aten.set")


@dataclass(frozen=True)
class ReduceOpVariantsPass(ModulePass):
    """Make ops compute on value tensors, with explicit copies from and to the mutable ones.

    An in-place or `out` op becomes its functional form and a `torch.overwrite.tensor.contents`.
    Views, and ops that have no functional form, keep their mutable operands.
    """

    name = "torch-reduce-op-variants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        plugged_in = plugin_of(ctx).operators
        for each in ops_in(op):
            if any(holds_mutable_tensor(v.type) for v in (*each.operands, *each.results)):
                _reduce(each, plugged_in)


def _reduce(op: Operation, plugged_in: Container[str]) -> None:
    schema = schema_of(op)
    if op_name(op) == "tensor.literal":
        _reduce_literal(op)
    elif has_value_semantics(op) or op_name(op) in plugged_in:
        _use_values(op)
    elif written_statistics(op):
        _reduce_training_norm(op)
    elif schema and schema.is_mutating and (functional := functional_form(schema.name)):
        if functional.is_view:
            _rebind(op, functional)
        else:
            _split_off_writes(op, schema, functional)


@cache
def functional_form(name: str) -> Schema | None:
    """The op that takes the same arguments, less the `out` ones, and returns what this writes."""
    schema = find_schema(name)
    if schema is None or name.startswith(_RESIZING):
        return None
    if name in _IRREGULAR:
        return find_schema(_IRREGULAR[name])
    family = ".".join(name.split(".")[:2])
    is_dunder = "__" in family
    stem = re.sub(r"\.__i(\w+__)$", r".__\1", family) if is_dunder else family.removesuffix("_")
    wanted = [argument.type for argument in schema.arguments if not argument.is_out]
    for candidate in map(find_schema, (*overloads(stem), *overloads(f"{stem}_functional"))):
        if (
            candidate
            and not candidate.is_mutating
            and [a.type for a in candidate.arguments[: len(wanted)]] == wanted
            and all(a.keyword_only and a.has_default for a in candidate.arguments[len(wanted) :])
            and len(candidate.results) == len(destinations(schema))
            and all(result.type == "Tensor" for result in candidate.results)
        ):
            return candidate
    return None


def destinations(schema: Schema) -> list[int | None]:
    """For each result of the functional form, the operand that it is written to, if any."""
    written = {a.alias: i for i, a in enumerate(schema.arguments) if a.is_written}
    returned = [written.get(result.alias) for result in schema.results]
    return returned + [index for index in written.values() if index not in returned]


def _split_off_writes(op: Operation, schema: Schema, functional: Schema) -> None:
    from torchsmelt.passes.torch.refinement.local_inference import result_dtypes

    targets = [None if index is None else op.operands[index] for index in destinations(schema)]
    declared = [*op.result_types, *(target.type for target in targets[len(op.results) :] if target)]
    if not all(
        isinstance(target.type, types.NonValueTensorType) and can_cast(target.type, kind)
        for target, kind in zip(targets, declared, strict=True)
        if target
    ):
        return
    builder = Builder(op)
    given = [v for a, v in zip(schema.arguments, op.operands, strict=True) if not a.is_out]
    operands = [_read(builder, operand) for operand in given]
    for extra in functional.arguments[len(given) :]:
        out = targets[0] if extra.name == "dtype" else None
        operands.append(_dtype_code(builder, out) if out else builder.value(extra.default))

    dtypes = result_dtypes(functional.name, operands, len(targets))
    kinds = [
        types.ValueTensorType(known_type(target).shape, dtype) if target else value_type(kind)
        for target, kind, dtype in zip(targets, declared, dtypes, strict=True)
    ]
    is_in_place = schema.arguments[0].is_written and not schema.arguments[0].is_out
    may_grow = is_in_place and sum(isinstance(v.type, types.TensorType) for v in given) > 1
    results = []
    for target, value in zip(targets, builder.build(functional.name, operands, kinds), strict=True):
        if may_grow and target is op.operands[0] and None in (known_type(value).shape or [None]):
            # Eager refuses to broadcast what is written beyond the shape of its target.
            value = builder.emit("aten.expand_as", value, operands[0], to=value.type)
        tensor = new_tensor(builder, value) if isinstance(value.type, types.TensorType) else value
        if target:
            _write(builder, op, tensor, target, converts=not (is_in_place and schema.is_random))
        results.append(target or tensor)
    replace(op, list(map(builder.value, results, op.result_types)))


def _write(
    builder: Builder, op: Operation, source: SSAValue, target: SSAValue, converts: bool
) -> None:
    """What is written takes the dtype of its target, which must be of no lower a kind."""
    computed, kept = known_type(source).dtype, known_type(target).dtype
    if computed and kept and category(computed) > category(kept):
        raise error_at(op, f"a result of {computed} cannot be written to a tensor of {kept}")
    if converts and not (kept and (computed or kept.is_floating_point)):
        codes = (_dtype_code(builder, tensor) for tensor in (source, target))
        fits = builder.emit("aten.can_cast", *codes, to=types.BOOL)
        message = {"message": StringAttr("the result is of a higher kind than its target")}
        builder.insert(build("runtime.assert", [fits], (), builder.location, properties=message))
    if converts:
        none, false = builder.value(None), builder.value(False)
        code = _dtype_code(builder, target)
        source = builder.emit("aten.to.dtype", source, code, false, false, none, to=target.type)
    contents = read_tensor(builder, builder.value(source, target.type))
    builder.build("overwrite.tensor.contents", [contents, target])


def _dtype_code(builder: Builder, tensor: SSAValue) -> SSAValue:
    dtype = known_type(tensor).dtype
    return builder.value(dtype.code) if dtype else builder.emit("prim.dtype", tensor, to=types.INT)


def _rebind(op: Operation, view: Schema) -> None:
    """An op such as `t_` changes how a tensor is seen, so its later uses get a view instead."""
    tensor, builder = op.operands[0], Builder(op)
    if view.name in SAME_TENSOR:
        replace(op, [builder.value(tensor, op.results[0].type)])
        return
    maker = tensor.owner
    if (
        not isinstance(maker, Operation)
        or maker.parent is not op.parent
        or not _renames_nothing(maker)
    ):
        return
    earlier = ops_between(maker, op)
    later = [use for use in tensor.uses if use.operation not in earlier and use.operation is not op]
    if not all(_renames_nothing(use.operation) for use in tensor.uses if use.operation in earlier):
        return
    if not later or can_cast(op.results[0].type, tensor.type):
        viewed = builder.build(view.name, op.operands, op.result_types)[0]
        cast(Operation, viewed.owner).attributes.update(op.attributes)
        for use in later:
            use.operation.operands[use.index] = builder.value(viewed, tensor.type)
        replace(op, [viewed])


def _renames_nothing(op: Operation) -> bool:
    """Whether the op's results are not the very Python objects that it was given."""
    name = op_name(op)
    return name in SURE_VIEWS - SAME_TENSOR or name.startswith(("copy.", "overwrite."))


def _reduce_training_norm(op: Operation) -> None:
    """Wait until folding has shown that it trains, and which tensors hold its statistics."""
    statistics = [_without_derefine(op.operands[index]) for index in written_statistics(op)]
    trains = op_name(op) != "aten.instance_norm" and constant_value(op.operands[5]) is True
    if not trains or [type(tensor.type) for tensor in statistics] != [types.NonValueTensorType] * 2:
        return
    builder = Builder(op)
    inputs = [_read(builder, v) for v in (*op.operands[:3], *statistics, *op.operands[5:8])]
    kinds = [types.ValueTensorType()] * 3 + [value_type(tensor.type) for tensor in statistics]
    updated = builder.build("aten._native_batch_norm_legit_functional", inputs, kinds)[3:]
    for contents, tensor in zip(updated, statistics, strict=True):
        builder.build("overwrite.tensor.contents", [contents, tensor])
    _use_values(op)


def _without_derefine(value: SSAValue) -> SSAValue:
    widening = producer(value, "derefine")
    return widening.operands[0] if widening else value


def _reduce_literal(op: Operation) -> None:
    builder, contents = Builder(op), op.properties["value"]
    assert isinstance(contents, TensorLiteral)
    replace(op, [new_tensor(builder, builder.value(contents, value_type(op.results[0].type)))])


def _use_values(op: Operation) -> None:
    builder = Builder(op)
    op.operands = [_read(builder, operand) for operand in op.operands]
    builder.move_to(op.next_op or op, op)
    for result in op.results:
        if isinstance(result.type, types.NonValueTensorType):
            uses = list(result.uses)
            retype(result, value_type(result.type))
            tensor = new_tensor(builder, result)
            for use in uses:
                use.operation.operands[use.index] = tensor


def _read(builder: Builder, value: SSAValue) -> SSAValue:
    """A value in which each mutable tensor that we can see is replaced by its contents."""
    if not holds_mutable_tensor(value.type):
        return value
    if isinstance(value.type, types.NonValueTensorType):
        return read_tensor(builder, value)
    if (made := producer(value, "prim.ListConstruct")) and is_frozen(value):
        elements = [_read(builder, _without_derefine(element)) for element in made.operands]
        if not any(holds_mutable_tensor(element.type) for element in elements):
            return builder.emit("prim.ListConstruct", *elements, to=value_type(value.type))
    source = _without_derefine(value)
    is_optional = isinstance(value.type, types.OptionalType)
    if is_optional and isinstance(source.type, types.NonValueTensorType):
        contents = read_tensor(builder, source)
        return builder.value(contents, types.OptionalType(contents.type))
    return value
