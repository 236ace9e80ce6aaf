"""Write docs/operators.md from the ops' definitions: `python scripts/list_operators.py`."""

import importlib
import pkgutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from torchsmelt.dialects import operators
from torchsmelt.dialects.onnx.registry import NEWEST_OPSET, OLDEST_OPSET, defined_ops
from torchsmelt.dialects.semantics.definitions import builtin_definitions
from torchsmelt.dialects.torch import find_schema
from torchsmelt.passes.torch.onnx.subgraphs import CONVERSIONS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

INTRODUCTION = """\
# Operators

<!-- Written by `python scripts/list_operators.py`. -->

These {count} ops have a definition, so a `.mlir` file may use them with no PyTorch installed, and
also their in-place and `out=` variants and a view's `_copy` variant. They include every Core ATen
op. The [PyTorch front ends](pytorch.md) take more, because they apply PyTorch's own
decompositions to the rest. [Plug-ins](extending.md) can add others.

The dtypes are bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64,
complex64 and complex128, with PyTorch's promotion rules. An op on 16-bit floats computes in float32
and rounds its result once.

## FFTs and linear algebra

These ops call a library, which `pip install 'torchsmelt[scientific]'` adds. It is needed both to
compile a program and to load one; without it, the refusal names the op and the extra.

| ops | library |
|---|---|
| `torch.fft`, `stft` and `istft`, for any length, in n log n | pocketfft, through rocket-fft |
| Factorisations, solvers, determinants, eigenvalues and singular values | LAPACK, from scipy |

The members of a batch are shared among the program's threads. Matrices that are known to have 128
rows or columns or more are left to LAPACK's own threads, which `OMP_NUM_THREADS` limits and
`threads=` does not.

A singular matrix, or one that is not positive-definite, raises `RunError`, and under
`torch.compile` eager's own `LinAlgError`. The `_ex` ops give eager's `info` instead. An op whose
results are unused is dropped, and then raises nothing.

## What is refused

- Complex32 and 8-bit float tensors, and arithmetic on tensors of a dtype such as `qint8`.
  [Narrow numbers](precision.md#models-that-are-narrow-already) has the quantised ops that compile.
- Sparse tensors, except a constant matrix of an exported program in `mm`, `mv`, `matmul`, `addmm`,
  `addmv` or `linear` with a dense tensor. That product costs only the stored entries.
- A complex Python number that is known only at run time, such as `z.item()`.
- `lstsq` by the drivers `gelsd` and `gelss`, for a tall matrix without full rank, which changes the
  shape of its residuals. This is a `RunError`.
- Recurrent layers on packed sequences.
- A `generator`, and an assertion about a tensor's strides.
- Bessel's J and Y and Airy's Ai in float64, and bicubic `grid_sample` in 16-bit floats, where
  eager's own results are too inexact to be matched.

## Where results may differ from eager's

- Random ops have eager's distributions, but not its values. `program.seed(n)` repeats them.
- Among equal values, the indices from `topk`, `kthvalue`, `median`, `mode` and a sort that is not
  `stable` are one valid choice. So is the winner of two writes to one place by `index_put`.
- `binary_cross_entropy`, `bernoulli` and `multinomial` do not check that a tensor holds
  probabilities.
- Eigenvectors and singular vectors are one valid choice of sign or phase, and `eig` may give its
  values in another order. An `_ex` op's other results mean nothing where `info` is not zero.
- `cdist` expands the square, as eager does, only for over 16 coordinates and sizes that are static.
- A Chebyshev polynomial that overflows is infinite, also where eager's is NaN.
- A variance or a norm of equal values is exactly zero, also where eager's is a rounding error.
- Where a scale factor other than 1 or 2 keeps or doubles a side, eager's nearest interpolation
  depends on the memory format. Results are those for a contiguous tensor.
- Antialiased interpolation to a width of 1 resizes the height too. Eager's repeats the first row.

In the lists, a name without a prefix is in `aten`, and braces hold its overloads.
"""

ONNX = """\
## ONNX

These ops may be nodes of an [ONNX model](onnx.md), in the opsets from {oldest} to {newest}.
Their values are those of ONNX's specification, for the dtypes above.

- A rank must be known when compiling. So must the length of a shape, a list of axes or a sequence,
  and whether an optional holds a value. A loop may append to a sequence any number of times if
  `ConcatFromSequence` then joins it, and `SequenceAt` may read any piece of a `SplitToSequence`.
- Of an `If` whose branches give different ranks, the one that later ops suit is compiled, and the
  other is a `RunError`. If they suit both, fix the size on which the condition depends.
- `DFT`, `STFT` and `Det` need the `scientific` extra.
- The attribute `seed` is ignored: `program.seed(n)` repeats random values.
- `AveragePool` counts what `ceil_mode` adds as padding only in a dilated window. `LSTM` applies
  `clip` to the inputs of its gates alone.
"""


def spelled(names: Iterable[str]) -> str:
    families = defaultdict(list)
    for name in sorted(names):
        namespace, op, *overload = name.split(".", 2)
        families[f"{namespace}.{op}".removeprefix("aten.")] += overload or ["default"]
    entries = [
        f"`{op}`" if overloads == ["default"] else f"`{op}{{{','.join(overloads)}}}`"
        for op, overloads in families.items()
    ]
    return filled(entries)


def filled(entries: Iterable[str]) -> str:
    return textwrap.fill(", ".join(entries), 100, break_long_words=False)


def onnx_parts() -> list[str]:
    domains = defaultdict(set, {"": {"Constant", *CONVERSIONS}})
    for op in defined_ops():
        domains[op.domain].add(op.name)
    lists = (
        f"### {domain or 'ai.onnx'}\n\n{filled(f'`{name}`' for name in sorted(names))}\n"
        for domain, names in sorted(domains.items())
    )
    return [ONNX.format(oldest=OLDEST_OPSET, newest=NEWEST_OPSET), *lists]


def page() -> str:
    names = {name for name in builtin_definitions() if find_schema(name)}
    parts = [INTRODUCTION.format(count=len(names))]
    for found in pkgutil.iter_modules(operators.__path__):
        module = importlib.import_module(f"{operators.__name__}.{found.name}")
        own = (f for f in vars(module).values() if getattr(f, "__module__", "") == module.__name__)
        marked = {name for function in own for name in getattr(function, "op_names", ())}
        if listed := names & (marked | set(getattr(module, "COMPOSITES", ()))):
            parts.append(f"## {found.name.replace('_', ' ').capitalize()}\n\n{spelled(listed)}\n")
    return "\n".join([*parts, *onnx_parts()])


if __name__ == "__main__":
    PAGE.write_text(page())
