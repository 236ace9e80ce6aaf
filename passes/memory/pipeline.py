"""The pipeline from loops with allocations to loops with a memory plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from torchsmelt.passes.manager.execution import Pipeline
from torchsmelt.passes.memory.check_bounds import CheckBoundsPass
from torchsmelt.passes.memory.donate import DonatePass
from torchsmelt.passes.memory.lower_views import LowerViewsPass
from torchsmelt.passes.memory.ownership import OwnershipPass
from torchsmelt.passes.memory.plan import PlanPass
from torchsmelt.passes.memory.reuse import ReusePass


@dataclass(frozen=True)
class MemoryPipeline(Pipeline):
    """Check the views of loop-level IR, compute in place where that is safe, and plan memory."""

    name = "memory-planning-pipeline"

    pre_alloc: bool = True
    """Place intermediates in an arena, instead of allocating and freeing them in the call."""

    donate: tuple[str, ...] = ()
    """Results that take over an argument's memory, each as RESULT:ARGUMENT."""

    def __post_init__(self) -> None:
        DonatePass(self.donate)

    def passes(self) -> Sequence[ModulePass]:
        return (
            CheckBoundsPass(),
            LowerViewsPass(),
            OwnershipPass(),
            *([DonatePass(self.donate)] if self.donate else []),
            ReusePass(),
            PlanPass(self.pre_alloc),
        )
