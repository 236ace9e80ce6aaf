"""Every built-in pass and pipeline by name. A pass's module is imported on first use."""

from __future__ import annotations

from importlib import import_module

from xdsl.passes import ModulePass

PASSES: dict[str, str] = {
    # Any level
    "fixpoint": "fixpoint:Fixpoint",
    # Torch level
    # Kernel level
    # Loop and memory level
    "memory-check-bounds": "memory.check_bounds:CheckBoundsPass",
    "memory-lower-views": "memory.lower_views:LowerViewsPass",
    "memory-ownership": "memory.ownership:OwnershipPass",
    "memory-donate": "memory.donate:DonatePass",
    "memory-reuse": "memory.reuse:ReusePass",
    "memory-plan": "memory.plan:PlanPass",
    # Pipelines
    "memory-planning-pipeline": "memory.pipeline:MemoryPipeline",
}
"""Where each pass is defined, as "module:Class" relative to this package."""


def load_pass(name: str) -> type[ModulePass]:
    """Import the built-in pass of this name."""
    module, _, class_name = PASSES[name].partition(":")
    pass_class: type[ModulePass] = getattr(import_module(f"{__package__}.{module}"), class_name)
    return pass_class
