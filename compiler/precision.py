"""`precision=` and `weight_bits=`: narrowing a source, and the report of what that cost."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch.types import TensorType
from torchsmelt.passes.general.functions import argument_attributes, entry_points
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.torch.mutation.mutable_arrays import copied
from torchsmelt.passes.torch.narrowing.calibration import Seen, error_squares, relative_error
from torchsmelt.passes.torch.narrowing.layers import without_named
from torchsmelt.passes.torch.narrowing.narrow import Findings, NarrowingPass
from torchsmelt.passes.torch.narrowing.to_bf16 import NarrowToBfloatPass
from torchsmelt.passes.torch.narrowing.to_blocks import NarrowWeightsPass
from torchsmelt.passes.torch.narrowing.to_int8 import NarrowToInt8Pass
from torchsmelt.pipeline import WithinContract
from torchsmelt.program import Accuracy, Program
from torchsmelt.runtime.nesting import Nesting
from torchsmelt.runtime.tensors import array_of, is_tensor


@dataclass
class Narrowing:
    """One request for a lower precision, and what came of it."""

    rewrite: NarrowingPass

    calibration: Sequence[Any]
    """Each is the arguments of a call, or a function from their names to their flat list."""

    samples: list[list[Any]] = field(default_factory=list)
    findings: Findings | None = None
    precedents: dict[Hashable, Seen | None] = field(default_factory=dict)

    others: list["Narrowing"] = field(default_factory=list, repr=False, compare=False)
    """The requests for the other entry points of its program."""

    unmatched: dict[str, CompileError] = field(default_factory=dict)
    """The patterns of `keep_wide` that name nothing here, and so must in one of the others."""

    @classmethod
    def of(
        cls,
        precision: str | None,
        calibration: Iterable[Any] | None,
        keep_wide: Iterable[str],
        winograd: bool,
        weight_bits: int | None = None,
    ) -> "Narrowing | None":
        """The keywords are those of `compile`."""
        names = (keep_wide,) if isinstance(keep_wide, str) else tuple(keep_wide)
        passes = {"bf16": NarrowToBfloatPass(names, (), winograd), "int8": NarrowToInt8Pass(names)}
        if precision not in (None, "f32", *passes):
            raise ValueError(f"precision must be one of 'f32', 'bf16', 'int8', got {precision!r}")
        rewrite = passes.get(precision or "f32")
        if weight_bits is not None:
            if weight_bits not in (4, 8):
                raise ValueError(f"weight_bits must be 4 or 8, got {weight_bits!r}")
            if rewrite:
                raise ValueError(f"choose weight_bits or a precision of {precision}, not both")
            rewrite = NarrowWeightsPass(names, bits=int(weight_bits))
        if rewrite is None:
            if names or calibration is not None:
                needs = "a precision of bf16 or int8, or weight_bits"
                raise ValueError(f"calibration and keep_wide need {needs}")
            return None
        if isinstance(calibration, Mapping) or hasattr(calibration, "shape"):
            raise TypeError(
                "calibration must be a list, with the arguments of one call in each item"
            )
        if not (samples := list(calibration or ())) and calibration is not None:
            raise ValueError("calibration has no samples")
        return cls(rewrite, samples)

    @staticmethod
    def join(requests: Sequence["Narrowing"]) -> None:
        """They are for the entry points of one program, whose weights must come out the same."""
        for request in requests:
            request.others = [other for other in requests if other is not request]
            request.precedents = requests[0].precedents

    def plugin(self) -> Plugin:
        """It runs as a plug-in's pass does, so what is cached and saved is the narrow program."""
        request, plugin = self, Plugin()

        class Narrow(WithinContract):
            name = self.rewrite.name

            def apply(self, ctx: Context, op: ModuleOp) -> None:
                (function,) = entry_points(op)
                numbered = enumerate(request.calibration)
                request.samples = [_arguments(function, *sample) for sample in numbered]
                rewrite = request._for(function)
                request.findings = rewrite.narrow(ctx, op, request.samples, request.precedents)

        plugin.place("torch", Narrow())
        return plugin

    def _for(self, function: FuncOp) -> NarrowingPass:
        for pattern in self.rewrite.keep_wide if self.others else ():
            try:
                without_named(list(self.rewrite.layers(function)), [pattern])
            except CompileError as error:
                self.unmatched[pattern] = error
        own = tuple(pattern for pattern in self.rewrite.keep_wide if pattern not in self.unmatched)
        return replace(self.rewrite, keep_wide=own)

    def check(self) -> Findings:
        if self.findings is None:
            raise CompileError(Diagnostic("a precision can be chosen only in the torch dialect"))
        for pattern, error in self.unmatched.items():
            if all(pattern in other.unmatched for other in self.others):
                raise error
        if not any(each.findings and each.findings.narrowed for each in (self, *self.others)):
            message = f"{self.rewrite.name} found no f32 layer to narrow; the program is unchanged"
            warnings.warn(message, stacklevel=5)
        return self.findings

    def accuracy(self, program: Program) -> Accuracy | None:
        findings = self.check()
        if not self.samples:
            return None
        squares = np.zeros((len(program.results), 2))
        for sample, exact in zip(self.samples, findings.exact_results, strict=True):
            found = program.new_instance()._call_flat(copied(sample))
            squares += list(map(error_squares, found, exact))
        names = (result.name for result in program.results)
        results = dict(zip(names, map(relative_error, squares), strict=True))
        layers = dict(sorted(findings.layer_errors.items(), key=lambda item: -item[1]))
        return Accuracy(results, layers, tuple(n for n in layers if n not in findings.narrowed))


def _arguments(function: FuncOp, number: int, sample: Any) -> list[Any]:
    pairs = zip(function.args, argument_attributes(function), strict=True)
    wanted = [(x.type, marks) for x, marks in pairs if convention.STATE not in marks]
    names = [getattr(marks.get(convention.NAME), "data", None) for _, marks in wanted]
    try:
        given = sample(names) if callable(sample) else _flattened(function, names, sample)
        if len(given) != len(wanted):
            raise ValueError(f"expected {len(wanted)} arguments, got {len(given)}")
        return [_as_declared(value, kind) for value, (kind, _) in zip(given, wanted, strict=True)]
    except (TypeError, ValueError) as error:
        raise CompileError(Diagnostic(f"calibration sample {number}: {error}")) from None


def _flattened(function: FuncOp, names: Sequence[str | None], sample: Any) -> Sequence[Any]:
    """A sample is the arguments of a call: a tuple, a dict of keywords, or the only one."""
    keywords = dict(sample) if isinstance(sample, Mapping) else {}
    given = [] if keywords else list(sample) if isinstance(sample, tuple | list) else [sample]
    if isinstance(nesting := function.attributes.get(convention.NESTING), StringAttr):
        return Nesting(nesting.data).flatten(given, keywords)
    if keywords and set(keywords) != set(names):
        raise ValueError(f"expected the keywords {list(names)}, got {list(keywords)}")
    return [keywords[name] for name in names] if keywords else given


def _as_declared(value: Any, kind: Any) -> Any:
    array = np.asarray(array_of(value) if is_tensor(value) else value)
    if not isinstance(kind, TensorType) or kind.shape is None or kind.dtype is None:
        return array.item()
    fits = array.ndim == len(kind.shape) and array.dtype == kind.dtype.numpy
    if not fits or any(a not in (None, b) for a, b in zip(kind.shape, array.shape, strict=True)):
        raise ValueError(f"expected a {kind}, got {array.dtype}{list(array.shape)}")
    return array
