"""Assertions on numbers, tensor values and metadata. One that fails is a `RunError`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import format_sizes
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, composite, require
from torchsmelt.dialects.semantics.tracing import fail_at_run_time


@composite("aten._assert_scalar", "runtime.assert")
def assertion(condition: Number, message: str) -> None:
    if semantics.as_truth(condition) is False:
        fail_at_run_time(message)
    else:
        require(semantics.as_truth(condition), message)


@composite("aten._assert_async", "aten._assert_async.msg")
def assert_async(condition: Tensor, message: str = "an assertion failed") -> None:
    assertion(condition.to(DType.bool).item(), message)


def require_probabilities(x: Tensor) -> None:
    assert_async(((x >= 0) & (x <= 1)).all(), "a probability must be from 0 to 1")


@composite("prim.RaiseException")
def raise_exception(message: object, *_: object) -> None:
    fail_at_run_time(message if isinstance(message, str) else "the program raised an exception")


@composite("aten.sym_constrain_range")
def constrain_range(value: Number, low: int | None = None, high: int | None = None) -> None:
    if low is not None:
        assertion(value >= low, f"expected a value of at least {low}")
    if high is not None:
        assertion(value <= high, f"expected a value of at most {high}")


@composite("aten.sym_constrain_range_for_size")
def constrain_size(value: Number, low: int | None = None, high: int | None = None) -> None:
    constrain_range(value, low or 0, high)


@composite("aten._assert_tensor_metadata")
def assert_tensor_metadata(
    x: Tensor,
    shape: list[Size] | None = None,
    strides: list[Size] | None = None,
    dtype: DType | None = None,
    *_: object,
) -> None:
    if strides:
        semantics.unsupported("a tensor's strides cannot be checked")
    if dtype is not None:
        require(x.dtype is dtype, f"expected a tensor of {dtype}, got {x.dtype}")
    if shape is not None:
        matches = len(shape) == x.ndim and sizes.all_of(*map(sizes.equal, shape, x.shape))
        require(matches, f"expected shape {format_sizes(shape)}, got {format_sizes(x.shape)}")


@composite("aten._linalg_check_errors")
def check_linalg_errors(info: Tensor, function: str, is_matrix: bool) -> None:
    cause = "not positive-definite" if "cholesky" in function else "singular or ill-conditioned"
    assert_async((info == 0).all(), f"{function} failed: its input is {cause}")


@composite("aten._make_dep_token")
def dependency_token(dtype: DType | None, *_: object) -> Tensor:
    return semantics.full((), 0.0, dtype)


def _passing_token(check: Callable[..., None], *operands: Tensor | Number | str | None) -> object:
    """The functional form of a check, which hands on its last operand so that it stays in order."""
    check(*operands[:-1])
    return operands[-1]


def _is_true(quantifier: Callable[[Tensor], Tensor], mask: Tensor) -> Tensor:
    require(mask.dtype is DType.bool, f"expected a tensor of bools, got {mask.dtype}")
    return quantifier(mask)


COMPOSITES = {
    "aten._is_all_true": partial(_is_true, Tensor.all),
    "aten._is_any_true": partial(_is_true, Tensor.any),
    "aten._functional_assert_async.msg": partial(_passing_token, assert_async),
    "aten._functional_assert_scalar": partial(_passing_token, assertion),
    "aten._functional_sym_constrain_range": partial(_passing_token, constrain_range),
    "aten._functional_sym_constrain_range_for_size": partial(_passing_token, constrain_size),
}
