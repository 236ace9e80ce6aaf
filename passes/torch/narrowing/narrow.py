"""What the passes that narrow a program share: choosing layers, and measuring what each loses."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple
from zipfile import BadZipFile

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.arrays import Array, sample_of
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.passes.general.builder import ops_between
from torchsmelt.passes.general.canonicalize import CanonicalizePass
from torchsmelt.passes.general.cse import CsePass
from torchsmelt.passes.general.functions import entry_points
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.narrowing.calibration import Calibration, Seen
from torchsmelt.passes.torch.narrowing.layers import Layer, layers_of, padding_of, without_named
from torchsmelt.passes.torch.narrowing.writing import TensorWriter


class NarrowOperands(NamedTuple):
    """For the layers that read one tensor: f32 operands that hold narrow numbers."""

    data: SSAValue
    weights: Sequence[SSAValue]

    for_other_readers: SSAValue | None
    """The tensor as it comes back from its narrow form, if that is the only one to be stored."""

    corrections: Mapping[Layer, Array] = {}
    """What to add to each channel of a result, for the mean error of the layer's weights."""


@dataclass
class Findings:
    """What narrowing a function on samples has shown."""

    narrowed: list[str] = field(default_factory=list)
    layer_errors: dict[str, float] = field(default_factory=dict)

    exact_results: list[Any] = field(default_factory=list)
    """For each sample, what the function gave before."""


@dataclass(frozen=True)
class NarrowingPass(ModulePass, ABC):
    keep_wide: tuple[str, ...] = ()
    """Layers to leave in f32, by the name of their weight or of a module. `*` is a wildcard."""

    calibration: tuple[str, ...] = ()
    """Sample arguments: each file is an .npz of those of one call, in order."""

    most_error: ClassVar[float] = 0.1
    """A layer whose own result would be further than this from the exact one stays in f32."""

    def layers(self, function: FuncOp) -> Iterator[Layer]:
        return layers_of(function)

    @abstractmethod
    def takes(self, layer: Layer) -> bool: ...

    @abstractmethod
    def operands(
        self, out: TensorWriter, layers: Sequence[Layer], seen: Seen | None
    ) -> NarrowOperands: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.narrow(ctx, op, list(map(_read_sample, self.calibration)), {})

    def narrow(
        self,
        ctx: Context,
        module: ModuleOp,
        samples: Sequence[Sequence[Any]],
        precedents: dict[Hashable, Seen | None],
    ) -> Findings:
        """Functions that share weights must narrow them alike, so the first to meet them decides.

        What it saw of their inputs is kept in `precedents`.
        """
        findings, functions = Findings(), {f: list(self.layers(f)) for f in entry_points(module)}
        wanted = without_named([x for each in functions.values() for x in each], self.keep_wide)
        for function, layers in functions.items():
            chosen = [layer for layer in layers if layer in wanted and self.takes(layer)]
            calibration = Calibration(function, samples, plugin_of(ctx).operators)
            self._narrow(calibration, chosen, findings, precedents)
        CanonicalizePass().apply(ctx, module)
        CsePass().apply(ctx, module)
        return findings

    def _narrow(
        self,
        calibration: Calibration,
        layers: list[Layer],
        findings: Findings,
        precedents: dict[Hashable, Seen | None],
    ) -> None:
        """Each new product is put beside the old one, so that the two can be compared."""
        sharing = defaultdict[object, list[Layer]](list)
        for layer in layers:
            sharing[layer.data, layer.op.parent, layer.is_convolution].append(layer)
        inputs = (layer.data for layer in layers if not (layer.is_lookup or layer.is_depthwise))
        seen, findings.exact_results = calibration.observe(inputs)
        results, stored = dict[Layer, SSAValue](), list[tuple[list[Layer], SSAValue]]()
        earlier = dict(precedents)
        for group in sharing.values():
            first, key = group[0], tuple(x.weights is None or sample_of(x.weights) for x in group)
            precedents.setdefault(key, own := seen.get(first.data))
            if first.is_depthwise:
                operands = _with_input_in_bf16(first)
            else:
                operands = self.operands(TensorWriter(first.op), group, earlier.get(key, own))
            for layer, weights in zip(group, operands.weights, strict=True):
                assert layer.op.next_op
                twin = layer.op.clone()
                pair = (weights, operands.data) if layer.is_lookup else (operands.data, weights)
                twin.operands = [*pair, *layer.op.operands[2:]]
                (result,) = (out := TensorWriter(layer.op.next_op, layer.op)).insert(twin)
                shifts = operands.corrections.get(layer)
                results[layer] = result if shifts is None else out.plus_channels(result, shifts)
            if operands.for_other_readers:
                stored.append((group, operands.for_other_readers))
        errors = calibration.errors({new: old.op.results[0] for old, new in results.items()})
        for layer, new in results.items():
            if calibration.samples:
                findings.layer_errors[layer.name] = errors[new]
        lossy = {layer for layer, new in results.items() if errors[new] > self.most_error}
        for group, narrow in stored:
            if lossy.isdisjoint(group):
                _read_narrow_form(group[0].data, narrow, calibration.function)
        for layer, new in results.items():
            if layer not in lossy:
                layer.op.results[0].replace_all_uses_with(new)
                findings.narrowed.append(layer.name)


def _with_input_in_bf16(layer: Layer) -> NarrowOperands:
    """It is rounded ahead of any padding, so that the kernel that makes it stores it narrow."""
    out, padding = TensorWriter(layer.op), padding_of(layer.data)
    stored, *margins = padding.operands if padding else [layer.data]
    data = out.converted(stored, DType.bfloat16, DType.float32)
    if padding:
        data = out.emit("aten.constant_pad_nd", data, *margins, to=layer.data.type)
    return NarrowOperands(data, [layer.op.operands[1]], None)


def _read_narrow_form(wide: SSAValue, narrow: SSAValue, function: FuncOp) -> None:
    """Let later ops, such as a residual sum, read the narrow tensor, so that no other is stored."""
    made: Any = narrow.owner
    if wide in function.args or any(isinstance(use.operation, ReturnOp) for use in wide.uses):
        return
    later = ops_between(made, made.parent.last_op)
    wide.replace_uses_with_if(narrow, lambda use: use.operation in later)


def _read_sample(path: str) -> list[Any]:
    try:
        with np.load(path) as arrays:
            return [arrays[name] for name in arrays.files]
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise CompileError(Diagnostic(f"cannot read {path} as an .npz file: {error}")) from None
