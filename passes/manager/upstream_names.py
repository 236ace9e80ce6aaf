"""The passes, options and flags of torch-mlir-opt that have no counterpart here, and what to do."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

_PIPE = "pipe the output of smelt-opt into torch-mlir-opt, and run it there"

_LACKING = {
    "convert-torch-to-arith convert-torch-to-scf convert-torch-to-tensor convert-torch-to-tmtensor"
    " torch-f*-backend-type-conversion": (
        "convert-torch-to-linalg converts every op and every signature in one step"
    ),
    "convert-torch-conversion-to-mlprogram": "use convert-torch-to-linalg{global-seed=true}",
    "*tosa* *stablehlo*": f"there is no TOSA or StableHLO here; {_PIPE}",
    "refback-* tm-tensor-*": "to run a program, give its torch-level file to smelt-run",
    "memref-expand resolve-shaped-type-result-dims": (
        "the output of convert-torch-to-linalg has no need of it, so leave it out"
    ),
    "loop-invariant-code-motion": "use xDSL's licm",
    "snapshot-op-locations": "write the module with -o, and read that file back",
    "load-pass-plugin load-dialect-plugin irdl-file": "a plug-in is Python here; see --load-plugin",
    "log-actions-to log-mlir-actions-filter profile-actions-to remark*": (
        "--trace-rewrites shows what the passes do"
    ),
    "mlir-debug-counter mlir-print-debug-counter": "use canonicalize{max-num-rewrites=N}",
    "mlir-*-display mlir-output-format": "each report has one layout here, so leave it out",
    "mlir-pretty-debuginfo mlir-use-nameloc-as-prefix": "use --mlir-print-debuginfo",
    "mlir-print-skip-regions mlir-print-unique-ssa-ids mlir-print-value-users no-implicit-module"
    " mlir-print-elementsattrs-with-hex-if-larger emit-bytecode-*": _PIPE,
}
"""Passes and flags, by patterns of their names."""


class InertOption(NamedTuple):
    """An option that is accepted, though it has nothing to act on."""

    passes: str
    """Patterns of their names."""
    name: str
    kind: object
    """The values that are accepted, as a type."""
    advice: str = ""
    """For one who gives another value."""


_TORCH_PIPELINES = (
    "*-to-torch-backend-pipeline torch-shape-refinement-pipeline torch-simplification-pipeline"
)
_INERT_OPTIONS = [
    # Our rewrites run until none applies, in an order that does not change where they end.
    InertOption("canonicalize", "max-iterations", int),
    InertOption("canonicalize", "region-simplify", Literal["disabled", "normal", "aggressive"]),
    InertOption("canonicalize", "test-convergence", bool),
    InertOption("canonicalize", "top-down", bool),
    # It counts rounds among recursive functions, which we refuse.
    InertOption("inline", "max-iterations", int),
    InertOption(
        "*onnx*",
        "allow-non-finites",
        Literal["true", "True", "1", ""],
        "ONNX's ops keep their infinities here; give the option to convert-torch-to-linalg",
    ),
    InertOption(_TORCH_PIPELINES, "allow-non-finites", bool),
    InertOption(
        f"{_TORCH_PIPELINES} torch-lower-to-backend-contract torch-reduce-op-variants"
        " torch-reify-*-calculations",
        "extra-library",
        Literal[""],
        "the types of a custom op follow from its definition; give that with --load-plugin",
    ),
]


def advice_on(name: str) -> str:
    """The end of a message about a name that torch-mlir-opt has; empty for any other."""
    found = (advice for names, advice in _LACKING.items() if _matches(name, names.split()))
    return next((f"; {advice}" for advice in found), "")


def inert_option(pass_name: str, name: str) -> InertOption | None:
    named = (option for option in _INERT_OPTIONS if option.name == name)
    return next((option for option in named if _matches(pass_name, option.passes.split())), None)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
