"""Ops that make complex tensors and take them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators import views
from torchsmelt.dialects.semantics import Tensor, complex_of, composite, require


def _require_complex(z: Tensor) -> Tensor:
    require(z.dtype.is_complex, f"expected a complex tensor, got {z.dtype}")
    return z


@composite("aten.Complex.float_float")
def complex_number(real: float, imag: float) -> complex:
    """torch-mlir has no complex constant, so this op on two floats stands for one."""
    return complex(real, imag)


@composite("aten.polar")
def polar(radius: Tensor, angle: Tensor) -> Tensor:
    semantics.require_same_dtype(semantics.require_float(radius), angle)
    return complex_of(radius * angle.cos(), radius * angle.sin())


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.complex": complex_of,
    "aten.real": lambda z: z.real,
    "aten.imag": lambda z: _require_complex(z).imag,
    "aten.view_as_real": lambda z: semantics.as_pairs(_require_complex(z)),
    "aten.view_as_complex": semantics.from_pairs,
    "aten.matrix_H": lambda z: views.t(z).conj(),
    **dict.fromkeys(("aten.mH", "aten.adjoint"), lambda z: views.transpose_matrices(z).conj()),
    **{
        f"aten.{name}": Tensor.conj for name in ("conj", "_conj", "conj_physical", "_conj_physical")
    },
}
