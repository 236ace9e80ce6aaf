"""Made-up arguments for a program, and one line on each argument or result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES
from torchsmelt.dialects.core.sizes import as_symbol, product
from torchsmelt.program import Program
from torchsmelt.programs import Programs
from torchsmelt.runtime.errors import ArgumentError
from torchsmelt.runtime.layout import ConcreteShape, Layout, evaluate
from torchsmelt.runtime.signature import Signature, describe

_GUESSES = (4, 2, 1, 8, 16, 32, 64, 128, 256)
_SHOWN = 8


def random_arguments(
    signature: Signature, given: Mapping[int | str, ConcreteShape], seed: int
) -> list[Array]:
    """Floats are standard normal. Integers are 0 or 1, so that they can serve as indices."""
    generator = np.random.default_rng(seed)
    arrays = []
    array: Array
    for parameter, shape in zip(signature.parameters, _shapes(signature, given), strict=True):
        if int(product(size or 1 for size in shape)) * parameter.dtype.itemsize > MAX_BUFFER_BYTES:
            raise ArgumentError(f"{describe(parameter.dtype.name, shape)} is too large to make up")
        if parameter.dtype.is_complex:
            array = generator.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
        elif parameter.dtype.is_floating_point:
            array = generator.standard_normal(shape, np.float32)
        elif parameter.is_scalar and parameter.dtype.is_integer:
            array = generator.integers(1, 4, shape)
        else:
            array = generator.integers(0, 2, shape, np.uint8)
        arrays.append(np.asarray(array, parameter.dtype.numpy))
    return arrays


def listing(program: Program | Programs) -> str:
    lines = []
    for name, entry in ({"": program} if isinstance(program, Program) else program).items():
        lines += [f"entry point {name}"] if name else []
        indent = "  " if name else ""
        lines += (
            f"{indent}{kind} {x.name}: {x.dtype.name}[{', '.join(map(_size_text, x.shape))}]"
            for kind, values in (("argument", entry.arguments), ("result", entry.results))
            for x in values
        )
    lines += (f"weight {n}: {describe(x.dtype.name, x.shape)}" for n, x in program.weights.items())
    return "\n".join(lines)


def _size_text(size: int | str | None) -> str:
    return "?" if size is None else str(size)


def summary(result: Any) -> str:
    if not isinstance(result, np.ndarray):
        return repr(result)
    title = describe(result.dtype.name, result.shape)
    is_float = DType[result.dtype.name].is_floating_point
    flat = result.ravel().astype(np.float64) if is_float else result.ravel()
    if flat.size <= _SHOWN:
        return f"{title} = [{', '.join(_spelled(number) for number in flat.tolist())}]"
    if np.iscomplexobj(flat):
        title, flat = f"{title} magnitudes:", np.abs(flat)
    finite = flat[np.isfinite(flat)]
    parts = []
    if finite.size:
        with np.errstate(all="ignore"):
            figures = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
        parts += [f"{name} {_spelled(figure.item())}" for name, figure in figures.items()]
    counts = {"NaN": np.isnan(flat).sum(), "infinite": np.isinf(flat).sum()}
    parts += [f"{count} {name}" for name, count in counts.items() if count]
    return f"{title} {', '.join(parts)}"


def _spelled(number: float) -> str:
    return f"{number:.6g}" if isinstance(number, float | complex) else str(number)


def _shapes(signature: Signature, wanted: Mapping[int | str, ConcreteShape]) -> list[ConcreteShape]:
    """For the sizes that are not among the `wanted`, take the first guess that is accepted."""
    numbers = {key: n for n, name in enumerate(signature.argument_names) for key in (n, name)}
    bound = (binding.symbol for binding in signature.bindings)
    symbols = {signature.dimension_names.get(each.name, each.name): each for each in bound}
    given = {numbers[key]: shape for key, shape in wanted.items() if key in numbers}
    known = {
        symbol: size
        for argument, shape in given.items()
        for declared, size in zip(signature.parameters[argument].shape, shape, strict=False)
        if (symbol := as_symbol(declared))
    }
    for key in (key for key in wanted if key not in numbers):
        if key not in symbols or len(wanted[key]) != 1:
            takes = f"note: it takes ({signature.listing()})"
            raise ArgumentError(f"--shape: the program has no argument {key}\n{takes}")
        known[symbols[str(key)]] = wanted[key][0]
    refusals = []
    for guess in _GUESSES:
        values = {binding.symbol: guess for binding in signature.bindings} | known
        shapes = [
            given.get(number, tuple(max(evaluate(s, values) or 0, 0) for s in parameter.shape))
            for number, parameter in enumerate(signature.parameters)
        ]
        try:
            Layout.of(signature, shapes)
        except ArgumentError as error:
            refusals.append(error)
        else:
            return shapes
    raise ArgumentError(f"{refusals[0]}\nnote: choose the arguments with --shape or --input")
