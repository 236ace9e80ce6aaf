"""The `torch-onnx-choose-branches` pass, for the `If` that exporters write for a `squeeze`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from torchsmelt.dialects.torch.types import BOOL
from torchsmelt.passes.general.builder import Builder, erase, ops_in
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.backend_contract import differing_ranks
from torchsmelt.passes.torch.refinement.analysis import Analysis, Contradiction

_MAX_TRIALS = 200


@dataclass(frozen=True)
class ChooseBranchesPass(ModulePass):
    """Where two branches give different ranks, keep the one that the rest of the function suits.

    The condition becomes an assertion. Both branches stay if later ops and types suit either.
    """

    name = "torch-onnx-choose-branches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if any(each.name == "torch.prim.If" for each in ops_in(function)):
                _choose(function, lambda f: Analysis(f, plugin_of(ctx).operators))


def _choose(function: FuncOp, analyse: Callable[[FuncOp], Analysis]) -> None:
    trials = _trials(function, analyse, {})
    found = list(islice(filter(None, islice(trials, _MAX_TRIALS)), 2))
    if len(found) == 1 and next(trials, "ended") == "ended":
        for branch, side in found[0].items():
            builder, condition = Builder(branch), branch.operands[0]
            holds = condition if side else builder.emit("aten.__not__", condition, to=BOOL)
            message = f"its condition must be {side}: later ops do not suit the other branch's rank"
            builder.build("aten._assert_scalar", [holds, message])
            branch.operands[0] = builder.value(side)


def _trials(
    function: FuncOp, analyse: Callable[[FuncOp], Analysis], assumed: dict[Operation, bool]
) -> Iterator[dict[Operation, bool] | None]:
    """For each way to go on choosing, the conditions, or None if they lead to a contradiction."""
    given = {branch: branch.operands[0] for branch in assumed}
    for branch, side in assumed.items():
        branch.operands[0] = Builder(branch).value(side)
    try:
        analysis = analyse(function)
    except Contradiction:
        analysis = None
    for branch, condition in given.items():
        constant, branch.operands[0] = branch.operands[0].owner, condition
        erase(cast(Operation, constant))
    others = (op for op in ops_in(function) if op not in assumed)
    if analysis and (following := next((x for x in others if differing_ranks(x, analysis)), None)):
        for side in (True, False):
            yield from _trials(function, analyse, assumed | {following: side})
    else:
        yield assumed if analysis else None
