"""The `smelt` backend of `torch.compile`.

AOTAutograd hands over a graph without mutation for inference, or one each for the forward and the
backward pass. Every run of nodes that can be compiled becomes a program; the rest run in eager.
"""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis, SkipFrame, exceptions_allowed_to_be_fallback
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import TracingContext
from torch.fx import GraphModule

import torchsmelt
from torchsmelt.backend.selection import check_backend
from torchsmelt.frontend.pytorch.backend.attention import recompute_dropped_weights
from torchsmelt.frontend.pytorch.backend.execution import GraphRunner, Settings, cause_of
from torchsmelt.frontend.pytorch.backend.norms import MIXED_PRECISION_NORMS
from torchsmelt.frontend.pytorch.backend.resizing import keep_resizing_whole
from torchsmelt.frontend.pytorch.backend.saving import split_passes
from torchsmelt.frontend.pytorch.backend.writes import prepare_writes
from torchsmelt.options import Options
from torchsmelt.runtime.processors import thread_count

__all__ = ["EagerFallbackWarning", "backend"]


class EagerFallbackWarning(UserWarning):
    """An op runs in eager PyTorch, because it cannot be compiled."""


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """`options` are keywords of `torchsmelt.compile`, such as `threads`. Modes are all alike."""

    @cache
    def report(reason: str) -> None:
        warnings.warn(f"{reason}; it runs in eager PyTorch", EagerFallbackWarning, 2)

    options = options or {}
    # A mistake in the options is the user's to mend, so it must not end in a fallback.
    inspect.signature(torchsmelt.compile).bind(module, **options)
    Options.from_keywords(options)
    check_backend(options.get("backend"))
    thread_count(options.get("threads"))
    # The backward pass is compiled later, when the default dtype may be another.
    settings = Settings(options, torch.get_default_dtype(), report)
    compiler = aot_autograd(
        fw_compiler=lambda graph, _: GraphRunner(graph, replace(settings, is_training=True)),
        inference_compiler=lambda graph, _: GraphRunner(graph, settings),
        partition_fn=split_passes,
        decompositions=MIXED_PRECISION_NORMS,
        keep_inference_input_mutations=False,
    )
    try:
        if reason := prepare_writes(module):
            report(reason)
            return module.forward
        keep_resizing_whole(module)
        recompute_dropped_weights(module)
        # Dynamo leaves in a graph the ops that read a number from a tensor for their own use.
        with patch.object(TracingContext.get().fake_mode, "allow_scalar_outputs", True):
            return compiler(module, examples)
    except (EagerFallbackWarning, RestartAnalysis, SkipFrame):
        raise  # The user has made the warning an error, or Dynamo wants to trace again.
    except Exception as error:
        report(f"AOTAutograd cannot trace this graph ({cause_of(error)})")
        if _dynamo_recovers_from(error):
            raise
        return module.forward


def _dynamo_recovers_from(error: Exception) -> bool:
    """Whether Dynamo would run just this frame in eager, and compile the functions it calls."""
    if not isinstance(error, exceptions_allowed_to_be_fallback):
        return False
    frame = InstructionTranslator.current_tx()
    must_compile = frame.one_graph or frame.error_on_graph_break
    return not (must_compile or frame.output.has_user_defined_allowed_in_graph)
