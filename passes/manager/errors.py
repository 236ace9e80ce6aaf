"""The pass manager's exceptions: bad pipeline text, no fixpoint, and a crash in a pass."""

from torchsmelt.dialects.diagnostics import CompileError


class PipelineError(ValueError):
    """The text of a pipeline is malformed, or names a pass or an option that does not exist."""


class FixpointError(CompileError):
    """Repeating some passes went round in a cycle, ran out of rounds or stalled."""


class InternalError(RuntimeError):
    """A pass crashed or left invalid IR. This is a bug in the pass, and `__cause__` shows it."""
