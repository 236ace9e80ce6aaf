"""Compiling the parts of a graph of `torch.compile`, and running them in turn."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch._prims.rng_prims import run_with_rng_state
from torch.fx import Graph, GraphModule, Node, map_arg
from xdsl.dialects.builtin import UnitAttr

import torchsmelt
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.convention import TRAINING
from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.frontend.pytorch import ambient, graphs
from torchsmelt.frontend.pytorch.backend.layouts import order_marks, restrider
from torchsmelt.frontend.pytorch.backend.partitioning import Part, Report, partition
from torchsmelt.frontend.pytorch.backend.size_arguments import measure_size_arguments
from torchsmelt.frontend.pytorch.graphs import aten, example, overload
from torchsmelt.frontend.pytorch.translation import translate
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.program import Program
from torchsmelt.runtime.processors import thread_count
from torchsmelt.runtime.tensors import as_tensor

NodeValues = dict[Any, Any]
"""The live values of one call by node, and under `_GENERATOR` the state of its random ops."""

NodeRunner = Callable[[NodeValues], None]
"""Adds the values of some nodes, given those of the nodes before them."""

_GENERATOR = "generator"
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
"""These would fail after an op, such as a custom one, whose strides are not as they were traced."""
_FAILURES = (torchsmelt.RunError, torchsmelt.ArgumentError, CompileError, torchsmelt.InternalError)
"""Anything else that a call raises comes from the user's own signal handler."""
_ENABLES_RANDOMNESS = ("dropout_p", "dropout", "train", "training")
"""An op that is tagged as random draws nothing if one of these arguments is zero or False."""


@dataclass(frozen=True)
class Settings:
    """What the forward and the backward graph of one function share."""

    options: Mapping[str, Any]
    default_dtype: torch.dtype
    report: Report
    is_training: bool = False
    arenas: list[Array] = field(default_factory=list)


class GraphRunner:
    """Runs a graph without mutation. Whatever cannot be compiled is reported and runs in eager."""

    def __init__(self, module: GraphModule, settings: Settings) -> None:
        # AOTAutograd then passes a list that may be emptied, so that arguments are freed early.
        self._boxed_call = True
        steps: list[tuple[NodeRunner, Sequence[Node]]] = []
        with ambient.kept_out(), ambient.default_dtype(settings.default_dtype):
            graph = graphs.editable_copy(module)
            _trace_replayed_draws(graph)
            for part in _parts(graph, settings):
                if compiled := _compiled(part, settings):
                    steps.append((compiled, [*part.inputs, *part.outputs]))
                else:
                    steps += _in_eager(part)
        self._inputs, self._results = graphs.placeholders(graph), graphs.results(graph)
        self._attributes = {n: n.meta["attribute"] for n in graph.find_nodes(op="get_attr")}
        self._draws = any(isinstance(step, CompiledPart) and step.draws for step, _ in steps)
        self._steps = _with_dead_values(steps, graph.output_node().all_input_nodes)

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values: NodeValues = self._attributes | dict(zip(self._inputs, arguments, strict=True))
        arguments.clear()
        if self._draws:
            # One draw for the whole graph, however it is split: activation checkpointing expects
            # the same numbers from a function's graphs for inference and for training.
            seed = torch.empty((), dtype=torch.int64, device="cpu").random_().item()
            values[_GENERATOR] = np.array([seed, 0], np.uint64)
        _run_steps(self._steps, values)
        return list(map_arg(self._results, values.__getitem__))


class CompiledPart:
    """A part as machine code, with one program for each number of threads that is asked for."""

    def __init__(self, part: Part, graph: Graph, settings: Settings) -> None:
        self.draws = any(map(_is_random, graphs.all_nodes(graph)))
        self._part, self._settings = part, settings
        given = [example(node) for node in part.inputs]
        made = [example(part.overwritten.get(node, node)) for node in part.outputs]
        marks = {TRAINING: UnitAttr()} if settings.is_training else {}
        measure_size_arguments(graph)
        self._module = translate(graph, {}, order_marks(given), order_marks(made), marks)
        self._restorers = [_restorer(example(node)) for node in part.outputs]
        self._programs: dict[int, Program] = {}
        self._local = threading.local()
        self._program()

    def __call__(self, values: NodeValues) -> None:
        try:
            results = self._run(values)
        except _FAILURES as error:
            failure = error.with_traceback(None)
        else:
            outputs = self._part.outputs
            for node, restore, result in zip(outputs, self._restorers, results, strict=True):
                values[node] = result if node in self._part.overwritten else restore(result)
            return
        self._ask_eager(values, failure)

    def _program(self) -> Program:
        options = self._settings.options
        threads = options.get("threads") or torch.get_num_threads()
        if threads not in self._programs:
            # PyTorch's count starts as OMP_NUM_THREADS, and `set_num_threads` overrules that.
            most = thread_count(options.get("threads"), ["NUMBA_NUM_THREADS"])
            keywords = {**options, "threads": min(threads, most)}
            if pairs := self._part.overwritten.items():
                inputs, outputs = self._part.inputs, self._part.outputs
                keywords["donate"] = {outputs.index(new): inputs.index(old) for new, old in pairs}
            # A plug-in's definitions may call PyTorch's functions on traced tensors.
            with torch._C._EnableTorchFunction():
                self._programs[threads] = torchsmelt.compile(self._module, **keywords)
            self._programs[threads]._runner.shared_arenas = self._settings.arenas
        return self._programs[threads]

    def _run(self, values: NodeValues) -> Sequence[Any]:
        program = self._program()
        if self.draws:
            # Each calling thread needs a generator of its own.
            instances: dict[Any, Program] = vars(self._local)
            if program not in instances:
                instances[program] = program.new_instance()
            program = instances[program]
            program._instance.generator[:] = values[_GENERATOR]
        returned = program(*map(values.__getitem__, self._part.inputs))
        if self.draws:
            values[_GENERATOR][:] = program._instance.generator
        return [returned] if len(self._restorers) == 1 else returned or ()

    def _ask_eager(self, values: NodeValues, failure: Exception) -> None:
        """After a failed call, do what eager does: raise or succeed."""
        own = values.copy()
        try:
            _run_steps(_with_dead_values(_in_eager(self._part), self._part.outputs), own)
        except Exception as error:
            if isinstance(failure, torchsmelt.RunError) and isinstance(failure, type(error)):
                raise type(failure)(f"{error}\n{failure}") from None
            error.add_note(str(failure))
            raise
        if self._part.overwritten and isinstance(failure, torchsmelt.RunError):
            raise failure  # Eager may have succeeded only on inputs that the call has changed.
        self._settings.report(cause_of(failure))
        values.update((node, own[node]) for node in self._part.outputs)


def cause_of(error: Exception) -> str:
    """One line for a warning."""
    if isinstance(error, CompileError):
        return error.diagnostics[0].message
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0]


def _trace_replayed_draws(graph: Graph) -> None:
    """Activation checkpointing draws again in the backward pass, by nodes that have no example."""
    for node in graph.find_nodes(op="call_function", target=run_with_rng_state):
        _, draw, *operands = map_arg(node.args, example)
        with graphs.on_examples(graphs.placeholders(graph)):
            node.meta["val"] = cast(Any, draw)(*operands, **map_arg(node.kwargs, example))


def _parts(graph: Graph, settings: Settings) -> list[Part]:
    plugin = Plugin.merged(*settings.options.get("plugins", ()))
    reasons: list[str] = []
    try:
        parts = partition(graph, plugin.operators, reasons.append)
    except Exception as error:
        reasons = [cause_of(error)]
        parts = [Part([node for node in graph.nodes if node.op == "call_function"], [], [])]
    for reason in reasons:
        settings.report(reason)
    return parts


def _compiled(part: Part, settings: Settings) -> CompiledPart | None:
    try:
        return CompiledPart(part, part.graph, settings) if part.graph is not None else None
    except Exception as error:
        settings.report(cause_of(error))
        return None


def _in_eager(part: Part) -> list[tuple[NodeRunner, Sequence[Node]]]:
    return [(partial(_evaluate, node), [node, *node.all_input_nodes]) for node in part.nodes]


def _evaluate(node: Node, values: NodeValues) -> None:
    # The graph has its casts already, and a backward pass may be called under any autocast.
    with torch._C._DisableAutocast():
        if node.target in _RESHAPES:
            values[node] = aten.reshape.default(*map_arg(node.args, values.__getitem__))
        else:
            values[node] = graphs.evaluate(node, values.__getitem__)


def _run_steps(steps: Sequence[tuple[NodeRunner, set[Node]]], values: NodeValues) -> None:
    for step, dead in steps:
        step(values)
        for node in dead:
            del values[node]


def _with_dead_values(
    steps: Sequence[tuple[NodeRunner, Sequence[Node]]], results: Sequence[Node]
) -> list[tuple[NodeRunner, set[Node]]]:
    """Each step, with those of the values that it reads or makes which nothing later needs."""
    live, scheduled = set(results), []
    for step, touched in reversed(steps):
        scheduled.append((step, set(touched) - live))
        live.update(touched)
    return scheduled[::-1]


def _is_random(node: Node) -> bool:
    if not overload(node) or torch.Tag.nondeterministic_seeded not in overload(node).tags:
        return False
    arguments = graphs.named_arguments(node)
    return all(arguments.get(name) != 0 for name in _ENABLES_RANDOMNESS)


def _restorer(expected: Any) -> Callable[[Any], Any]:
    if not isinstance(expected, torch.Tensor):
        return lambda number: number
    restride = restrider(expected)
    # A program that takes no tensors answers in numpy.
    return lambda result: restride(result if torch.is_tensor(result) else as_tensor(result))
