"""Writing the steps of a trace as torch ops, each as its primitive's record spells it."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics import primitives, tracing
from torchsmelt.dialects.semantics.facts import Fact, TensorFact
from torchsmelt.dialects.semantics.primitive_record import TorchCall
from torchsmelt.dialects.semantics.tracing import Step, Trace, Variable
from torchsmelt.dialects.torch import TensorLiteral, build
from torchsmelt.dialects.torch.types import FLOAT, INT, ListType, ValueTensorType
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.refinement.attributes import BARE_ATTRIBUTE
from torchsmelt.passes.torch.refinement.type_facts import type_of


def write_step(builder: SizeBuilder, step: Step, *arguments: Any) -> Any:
    if step.primitive is tracing.check:
        # The checks of the other steps are made again when their ops are traced.
        for each in step.checks:
            condition = builder.value(each.condition)
            message = {"message": StringAttr(each.message)}
            op = build("runtime.assert", [condition], (), builder.location, properties=message)
            builder.insert(op)
        return None
    values: dict[Variable, Any] = {}
    tracing.bind(step.arguments, arguments, values)

    def written(part: Any) -> Any:
        match part:
            case Variable():
                return values[part]
            case DType():
                return part.code
            case np.ndarray():
                return builder.value(TensorLiteral.of(part))
            case tuple() if any(tracing.variables_in(part)):
                tensors = map(written, part)
                return builder.emit("prim.ListConstruct", *tensors, to=ListType(ValueTensorType()))
            case TorchCall():
                return results_of(part)[part.pick]
        return part

    def results_of(call: TorchCall) -> Sequence[SSAValue]:
        kinds = [_type(fact) for fact in call.to or tracing.fact_of(step.parts or (step.result,))]
        results = builder.build(call.name, list(map(written, call.operands)), kinds)
        if call.bare:
            cast(Operation, results[0].owner).attributes[BARE_ATTRIBUTE] = UnitAttr()
        return results

    if step.primitive is primitives.loop:
        values.update({x: builder.value(values[x], _type(x.fact)) for x in step.arguments[3]})
    spelled = step.primitive.spelling(*step.arguments)
    results = results_of(spelled) if step.parts else [written(spelled)]
    if step.primitive is primitives.loop:
        _write_body(builder, cast(Operation, results[0].owner), step.arguments[2], arguments[2])
    for value, variable in zip(results, step.parts or [step.result], strict=True):
        builder.remember(value, variable.fact)
    return results if step.parts else results[0]


def _write_body(
    builder: SizeBuilder, loop: Operation, body: Trace, write: Callable[..., Any]
) -> None:
    end, origin = build("prim.Loop.condition", location=builder.location), builder.anchor
    block = Block([end], arg_types=[INT, *loop.result_types])
    loop.add_region(Region(block))
    builder.move_to(end, loop)
    with builder.nested():
        for argument, fact in zip(block.args, tracing.fact_of(body.operands), strict=True):
            builder.remember(argument, fact)
        following = map(builder.value, write(*block.args), loop.result_types)
        end.operands = [loop.operands[1], *following]
    builder.move_to(origin, loop)


def _type(fact: Fact) -> Attribute:
    scalar = INT if isinstance(fact, Expr) else FLOAT
    return type_of(fact) if isinstance(fact, TensorFact) else scalar
