"""Repeating passes until a goal is met or the module stops changing."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.passes.manager.errors import FixpointError
from torchsmelt.passes.manager.execution import Execution, Pipeline, Round
from torchsmelt.passes.manager.module_hash import ModuleHasher


@dataclass(frozen=True, kw_only=True)
class Repetition(Pipeline):
    """A pipeline whose passes are repeated until the module hash repeats, or a goal is met."""

    max_iterations: int = 10
    """The most rounds to run, counting the one that finds nothing left to change."""

    def __post_init__(self) -> None:
        if self.max_iterations < 1:
            raise ValueError(f"max-iterations must be at least 1, got {self.max_iterations}")

    def obstacles(self, context: Context, module: ModuleOp) -> Sequence[Diagnostic] | None:
        """What keeps the module from the goal; None if the only goal is to stop changing."""
        return None

    def execute(self, execution: Execution, module: ModuleOp) -> None:
        # Someone who tracks changes may compare the hashes with those of another run.
        hasher = ModuleHasher(sample_weights=not execution.track_changes)
        hashes = [hasher.hash(module)]
        for number in range(1, self.max_iterations + 1):
            # Hashing after every pass is slow, so it waits for a round that may need explaining.
            is_last = number == self.max_iterations
            changed_by = self._run_round(execution, module, track=is_last)
            digest = hasher.hash(module)
            round_ = Round(number, digest, digest != hashes[-1], changed_by)
            execution.record.rounds.append(round_)
            for hooks in execution.hooks:
                hooks.after_round(self.name, module, round_)

            obstacles = self.obstacles(execution.context, module)
            if not obstacles and (obstacles is not None or not round_.changed):
                return
            if not round_.changed:
                raise FixpointError(*obstacles or ())
            if digest in hashes:
                problem = self._describe_cycle(execution, module, number, hashes.index(digest))
                break
            hashes.append(digest)
        else:
            problem = (
                f"no fixpoint within max-iterations={self.max_iterations}; "
                f"still changing the module: {', '.join(changed_by or ())}"
            )
        summary = Diagnostic(f"{self.name}: {problem}", module.location)
        raise FixpointError(summary, *obstacles or ())

    def _run_round(
        self, execution: Execution, module: ModuleOp, *, track: bool
    ) -> tuple[str, ...] | None:
        """Run the passes once, and name those that changed the module if that was tracked."""
        was_tracking, first = execution.track_changes, len(execution.record.children)
        execution.track_changes = tracking = track or was_tracking
        try:
            execution.run(self.passes(), module)
        finally:
            execution.track_changes = was_tracking
        records = (inner for child in execution.record.children[first:] for inner in child.walk())
        names = dict.fromkeys(r.name for r in records if r.changed and not r.children)
        return tuple(names) if tracking else None

    def _describe_cycle(self, execution: Execution, module: ModuleOp, now: int, then: int) -> str:
        changers = [round_.changed_by for round_ in execution.record.rounds[then:]]
        if None in changers:
            # Going round once more shows the culprits, and ends where it began.
            changers = [self._run_round(execution, module, track=True) for _ in changers]
        names = dict.fromkeys(name for changed_by in changers for name in changed_by or ())
        earlier = f"round {then}" if then else "the start"
        return (
            f"the passes cycle: round {now} restores the module of {earlier}; "
            f"still changing the module: {', '.join(names)}"
        )


@dataclass(frozen=True)
class Fixpoint(Repetition):
    """Repeat a pipeline until the module hash stops changing.

    A cycle, or a module that still changes in the last round, is an error that names the
    passes that were changing it.
    """

    name = "fixpoint"

    pipeline: tuple[ModulePass, ...]
    """The passes to repeat, such as `canonicalize,cse`."""

    def passes(self) -> Sequence[ModulePass]:
        return self.pipeline
