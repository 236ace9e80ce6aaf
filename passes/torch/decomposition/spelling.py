"""Writing the steps of a trace as torch ops, each as its primitive's record spells it."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics.facts import Fact, TensorFact
from torchsmelt.dialects.semantics.primitive_record import TorchCall
from torchsmelt.dialects.semantics.tracing import Step, Variable, bind, check, variables_in
from torchsmelt.dialects.torch import TensorLiteral, build
from torchsmelt.dialects.torch.types import FLOAT, INT, ListType, ValueTensorType
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.refinement.attributes import BARE_ATTRIBUTE
from torchsmelt.passes.torch.refinement.type_facts import type_of


def write_step(builder: SizeBuilder, step: Step, *arguments: Any) -> SSAValue | None:
    if step.primitive is check:
        # The checks of the other steps are made again when their ops are traced.
        for each in step.checks:
            condition, message = (
                builder.value(each.condition),
                {"message": StringAttr(each.message)},
            )
            builder.insert(
                build("runtime.assert", [condition], (), builder.location, properties=message)
            )
        return None
    values: dict[Variable, Any] = {}
    bind(step.arguments, arguments, values)

    def written(part: Any) -> Any:
        match part:
            case Variable():
                return values[part]
            case DType():
                return part.code
            case np.ndarray():
                return builder.value(TensorLiteral.of(part))
            case tuple() if any(variables_in(part)):
                tensors = map(written, part)
                return builder.emit("prim.ListConstruct", *tensors, to=ListType(ValueTensorType()))
            case TorchCall():
                kinds = list(map(_type, part.to or [step.result.fact]))
                result = builder.build(part.name, list(map(written, part.operands)), kinds)[
                    part.pick
                ]
                if part.bare:
                    cast(Operation, result.owner).attributes[BARE_ATTRIBUTE] = UnitAttr()
                return result
        return part

    value: SSAValue = written(step.primitive.spelling(*step.arguments))
    builder.remember(value, step.result.fact)
    return value


def _type(fact: Fact) -> Attribute:
    return (
        type_of(fact) if isinstance(fact, TensorFact) else INT if isinstance(fact, Expr) else FLOAT
    )
