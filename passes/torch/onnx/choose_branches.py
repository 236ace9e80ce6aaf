"""The `torch-onnx-choose-branches` pass, for the `If` that exporters write for a `squeeze`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.semantics.definitions import Definition
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.torch.types import BOOL
from torchsmelt.passes.general.builder import Builder, erase, ops_in
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.backend_contract import differing_ranks
from torchsmelt.passes.torch.refinement.analysis import Analysis, Contradiction

_MAX_TRIALS = 200

Choices = dict[Operation, bool]


@dataclass(frozen=True)
class ChooseBranchesPass(ModulePass):
    """Where two branches give different ranks, keep the one that the rest of the function suits.

    One that only an empty tensor leads to is dropped too. The condition becomes an assertion. Both
    branches stay if later ops and types suit either.
    """

    name = "torch-onnx-choose-branches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if any(each.name == "torch.prim.If" for each in ops_in(function)):
                _choose(function, plugin_of(ctx).operators)


class _NothingEmpty(Analysis):
    """What is known if no argument is an empty tensor."""

    def _enter(self, entry: Block) -> None:
        super()._enter(entry)
        for argument in entry.args:
            if isinstance(fact := self.facts[argument], TensorFact) and fact.shape:
                open_ = (each for each in sizes.symbols(*fact.shape) if each.low == 0)
                filled = {each: replace(each, low=1).size for each in open_ if each.high > 1}
                shape = tuple(sizes.substitute(size, filled) for size in fact.shape)
                self.facts[argument] = TensorFact(shape, fact.dtype)


def _choose(function: FuncOp, operators: Mapping[str, Definition]) -> None:
    def analysed(kind: type[Analysis], assumed: Choices) -> Analysis | None:
        given = {branch: branch.operands[0] for branch in assumed}
        for branch, side in assumed.items():
            branch.operands[0] = Builder(branch).value(side)
        try:
            return kind(function, operators)
        except Contradiction:
            return None
        finally:
            for branch, condition in given.items():
                constant, branch.operands[0] = branch.operands[0].owner, condition
                erase(cast(Operation, constant))

    def outcomes(assumed: Choices) -> Iterator[Choices | None]:
        """For each way to go on choosing, the choices, or None if they contradict the function."""
        if (analysis := analysed(Analysis, assumed)) is None:
            yield None
            return
        others = (op for op in ops_in(function) if op not in assumed)
        if (branch := next((op for op in others if differing_ranks(op, analysis)), None)) is None:
            yield assumed
            return
        usual = analysed(_NothingEmpty, assumed)
        known = usual and usual.facts.get(branch.operands[0])
        for side in [known] if isinstance(known, bool) else [True, False]:
            yield from outcomes(assumed | {branch: side})

    trials = outcomes({})
    found = list(islice(filter(None, islice(trials, _MAX_TRIALS)), 2))
    if len(found) == 1 and not list(islice(trials, 1)):
        for branch, side in found[0].items():
            builder, condition = Builder(branch), branch.operands[0]
            holds = condition if side else builder.emit("aten.__not__", condition, to=BOOL)
            message = f"its condition must be {side}, for the other branch gives another rank"
            builder.build("aten._assert_scalar", [holds, message])
            branch.operands[0] = builder.value(side)
