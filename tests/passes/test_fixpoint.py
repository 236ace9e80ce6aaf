from dataclasses import dataclass

import pytest
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from torchsmelt import CompileError, Fixpoint, FixpointError, PassManager, module_hash
from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.passes.manager.fixpoint import Repetition


def counter(module):
    return module.attributes["test.count"].value.data


def module_at(count):
    return ModuleOp([], {"test.count": IntegerAttr(count, i64)})


@dataclass(frozen=True)
class Follow(ModulePass):
    """Move the counter from n to `successors[n]`."""

    name = "follow"
    successors: tuple[int, ...]

    def apply(self, ctx, op):
        op.attributes["test.count"] = IntegerAttr(self.successors[counter(op)], i64)


@dataclass(frozen=True)
class Idle(ModulePass):
    name = "idle"

    def apply(self, ctx, op):
        pass


@dataclass(frozen=True)
class ReachTwo(Repetition):
    name = "reach-two"
    successors: tuple[int, ...]

    def passes(self):
        return [Follow(self.successors)]

    def obstacles(self, context, module):
        return [] if counter(module) == 2 else [Diagnostic(f"the count is {counter(module)}")]


def settle(*successors, max_iterations=10, track_changes=False):
    module = module_at(0)
    fixpoint = Fixpoint((Idle(), Follow(successors)), max_iterations=max_iterations)
    statistics = PassManager([fixpoint], track_changes=track_changes).run(module)
    return module, statistics.children[0].rounds


def test_it_stops_at_the_first_round_that_changes_nothing():
    module, rounds = settle(1, 2, 2)
    assert counter(module) == 2
    assert [(r.number, r.changed) for r in rounds] == [(1, True), (2, True), (3, False)]


def test_tracked_rounds_name_the_passes_and_give_the_public_hash():
    _, rounds = settle(1, 1, track_changes=True)
    assert [r.changed_by for r in rounds] == [("follow",), ()]
    assert [r.module_hash for r in rounds] == [module_hash(module_at(1))] * 2


def test_the_round_that_confirms_the_fixpoint_counts_against_the_limit():
    assert len(settle(1, 2, 2, max_iterations=3)[1]) == 3
    with pytest.raises(FixpointError, match=r"max-iterations=2; still changing.*: follow$"):
        settle(1, 2, 2, max_iterations=2)


@pytest.mark.parametrize("track_changes", [False, True])
@pytest.mark.parametrize(
    ("successors", "restored"),
    [((1, 0), "round 2 restores .* the start"), ((1, 2, 3, 1), "round 4 restores .* round 1")],
)
def test_a_cycle_is_not_convergence(successors, restored, track_changes):
    with pytest.raises(FixpointError, match=f"cycle: {restored}; still changing.*: follow$"):
        settle(*successors, track_changes=track_changes)


def test_a_goal_ends_the_loop_as_soon_as_it_is_met():
    module = module_at(0)
    PassManager([ReachTwo((1, 2, 3, 3))]).run(module)
    assert counter(module) == 2


def test_a_stall_lists_the_obstacles():
    with pytest.raises(CompileError) as raised:
        PassManager([ReachTwo((1, 1))]).run(module_at(0))
    assert [diagnostic.message for diagnostic in raised.value.diagnostics] == ["the count is 1"]


def test_the_limit_lists_the_obstacles_too():
    with pytest.raises(FixpointError, match=r"max-iterations=1.*follow\n.*the count is 1"):
        PassManager([ReachTwo((1, 2), max_iterations=1)]).run(module_at(0))


def test_it_is_an_ordinary_xdsl_pass():
    module = module_at(0)
    Fixpoint((Follow((1, 2, 2)),)).apply(None, module)
    assert counter(module) == 2
