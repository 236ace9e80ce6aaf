"""The primitives that a library computes: the FFT, and LAPACK's routines."""

from typing import Any

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import extras
from torchsmelt.dialects.kernel.fourier import FOURIER_BODIES, TRANSFORMS
from torchsmelt.dialects.kernel.lapack import ROUTINES, LapackArgument
from torchsmelt.dialects.semantics.facts import Shape, TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, primitive
from torchsmelt.dialects.semantics.primitives.basic import add_step, dtype_of, shape_of, zeros
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, active_tracer, require


def _require_rows(x: Variable, rank: int, *dtypes: DType) -> None:
    message = f"expected a {rank}-d tensor of {' or '.join(map(str, dtypes))}"
    require(len(shape_of(x)) == rank and dtype_of(x) in dtypes, message)


def _transformed_shape(shape: Shape, transform: str, length: Size) -> Any:
    outer, _, inner = shape
    if transform == "rfft":
        return outer, length // 2 + 1, 2 * inner
    return outer, length, inner // 2 if transform == "irfft" else inner


def _fourier_value(x: Array, transform: str, length: int) -> Array:
    out = np.empty(_transformed_shape(x.shape, transform, length), x.dtype)
    body = FOURIER_BODIES[f"fourier_{x.dtype.name}"]
    body(TRANSFORMS.index(transform), np.ascontiguousarray(x), out)
    return out


@primitive(_fourier_value, "smelt.fourier", nature=Nature.COSTLY)
def fourier(x: Variable, transform: str, length: Size) -> Variable:
    """An unscaled transform of a signal of this length, along the middle of three dims.

    A complex number is two neighbours in the last dim. "rfft" gives half of the spectrum of a real
    signal, and "irfft" takes that half.
    """
    _require_rows(x, 3, DType.float32, DType.float64)
    require(transform in TRANSFORMS, f"the transform must be one of {', '.join(TRANSFORMS)}")
    _, count, inner = shape_of(x)
    require(length >= 1, f"a transform needs at least one point, got {length}")
    wanted = length // 2 + 1 if transform == "irfft" else length
    require(sizes.equal(count, wanted), f"expected {wanted} points, got {count}")
    require(transform == "rfft" or sizes.equal(inner % 2, 0), "expected pairs in the last dim")
    shape = _transformed_shape(shape_of(x), transform, length)
    return add_step(fourier, (x, transform, length), shape, dtype_of(x))


def lapack_shape(array: LapackArgument, m: Size, n: Size, k: Size) -> Shape:
    named = (1, m, n, k, sizes.minimum(m, n), sizes.maximum(m, n))
    return tuple(named[position] for position in array.values)


def _row_shapes(batch: Size, job: str, is_complex: bool, *dimensions: Size) -> list[Any]:
    """The integers have one to spare, so that they are never empty."""
    routine = ROUTINES[job, is_complex]
    floats, integers = (
        sizes.total(sizes.product(lapack_shape(array, *dimensions)) for array in arrays)
        for arrays in (routine.floats, routine.integers)
    )
    return [(batch, floats * (1 + is_complex)), (batch, integers + 1)]


def _lapack_value(
    floats: Array, integers: Array, job: str, is_complex: bool, *dimensions: int
) -> tuple[Array, ...]:
    shapes = _row_shapes(len(floats), job, is_complex, *dimensions)
    results = np.empty(shapes[0], floats.dtype), np.empty(shapes[1], np.int32)
    number = ROUTINES[job, is_complex].number
    try:
        extras.loaded_body("lapack")(number, *dimensions, floats, integers, *results)
    except (ValueError, extras.MissingExtra) as error:
        raise Rejected(str(error)) from None
    return results


@primitive(_lapack_value, "smelt.lapack", nature=Nature.COSTLY)
def lapack(
    floats: Variable, integers: Variable, job: str, is_complex: bool, m: Size, n: Size, k: Size
) -> tuple[Variable, ...]:
    """The rows of floats and of integers that a routine leaves, from the start of each."""
    _require_rows(floats, 2, DType.float32, DType.float64)
    _require_rows(integers, 2, DType.int32)
    require((job, is_complex) in ROUTINES, f"LAPACK has no job named {job!r}")
    require(sizes.minimum(m, n, k) >= 0, "the sizes of a matrix must not be negative")
    batch = shape_of(floats)[0]
    require(sizes.equal(batch, shape_of(integers)[0]), "expected as many rows of each")
    shapes = _row_shapes(batch, job, is_complex, m, n, k)
    dtypes = (dtype_of(floats), DType.int32)
    if 0 in shape_of(floats):
        return tuple(zeros(shape, dtype, ()) for shape, dtype in zip(shapes, dtypes, strict=True))
    facts = tuple(map(TensorFact, shapes, dtypes))
    arguments = (floats, integers, job, is_complex, m, n, k)
    return active_tracer().record_several(lapack, arguments, facts)
