"""The tensors that the definition of an op computes with.

They follow PyTorch's promotion rules. Arithmetic on a 16-bit float is done in f32, and the
rounding is put off until the tensor becomes a result of the op, so that the op rounds once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, format_sizes
from torchsmelt.dialects.semantics import primitives, scalar
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.promotion import promote_ranks, promote_types
from torchsmelt.dialects.semantics.scalar import Number
from torchsmelt.dialects.semantics.shapes import from_front, normalize_dim, normalize_dims
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, default_float, require

Dims: TypeAlias = int | Iterable[int] | None

_ON_BOOLS = {"add": "or", "mul": "and"}


def _unary(function: str) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise(function, x)


def _binary(function: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: elementwise(function, x, y)


def _reflected(function: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: elementwise(function, y, x)


class Tensor:
    """A traced tensor. Reading a `shape` or `dtype` that is not known yet raises `Undecided`."""

    def __init__(self, variable: Variable, dtype: DType | None = None) -> None:
        self.variable = variable
        self._dtype = dtype

    @property
    def shape(self) -> Shape:
        return primitives.shape_of(self.variable)

    @property
    def dtype(self) -> DType:
        return self._dtype or primitives.dtype_of(self.variable)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int) -> Size:
        """As in most of PyTorch, a 0-d tensor has the size 1 at dim 0."""
        return (self.shape or (1,))[normalize_dim(dim, self.ndim)]

    def numel(self) -> Size:
        return sizes.product(self.shape)

    def __bool__(self) -> bool:
        return bool(self.item())

    def stored(self) -> Variable:
        """The variable that holds this tensor in its own dtype."""
        return primitives.convert(self.variable, self._dtype) if self._dtype else self.variable

    def widened(self) -> Variable:
        """The variable that holds this tensor in the dtype of its arithmetic."""
        return primitives.convert(self.variable, computation_dtype(self.dtype))

    def rounded(self) -> Tensor:
        """Round a 16-bit float now, where eager PyTorch does so in the middle of an op."""
        return Tensor(self.stored())

    def to(self, dtype: DType | None) -> Tensor:
        if dtype is None or dtype is self.dtype:
            return self
        return Tensor(primitives.convert(self.variable, dtype))

    def cast(self, dtype: DType | None) -> Tensor:
        """Convert as a user may ask to. Unlike `to`, this discards an imaginary part."""
        is_narrowed = dtype is not None and dtype is not DType.bool and not dtype.is_complex
        return (self.real if is_narrowed else self).to(dtype)

    def to_float(self) -> Tensor:
        return self if self.dtype.is_inexact else self.to(default_float())

    @property
    def real(self) -> Tensor:
        return Tensor(primitives.real(self.variable)) if self.dtype.is_complex else self

    @property
    def imag(self) -> Tensor:
        if not self.dtype.is_complex:
            return as_tensor(0, self.dtype).expand(self.shape)
        return Tensor(primitives.imag(self.variable))

    def conj(self) -> Tensor:
        return complex_of(self.real, -self.imag) if self.dtype.is_complex else self

    def bitcast(self, dtype: DType) -> Tensor:
        return Tensor(primitives.bitcast(self.stored(), dtype))

    def item(self) -> Number:
        require(sizes.equal(self.numel(), 1), f"expected one element, got {self.numel()}")
        return scalar.read(self.reshape(()).stored())

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _reflected("floordiv")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __neg__, __invert__, abs = _unary("neg"), _unary("not"), _unary("abs")
    maximum, minimum = _binary("maximum"), _binary("minimum")
    exp, expm1, log, log1p = _unary("exp"), _unary("expm1"), _unary("log"), _unary("log1p")
    sqrt, sin, cos, tanh = _unary("sqrt"), _unary("sin"), _unary("cos"), _unary("tanh")
    floor, ceil, trunc, round = _unary("floor"), _unary("ceil"), _unary("trunc"), _unary("round")

    def __mod__(self, divisor: Operand) -> Tensor:
        """The remainder that has the sign of the divisor."""
        rest = elementwise("fmod", self, divisor)
        divisor = as_tensor(divisor, rest.dtype)
        return where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)

    def clamp(self, low: Operand | None = None, high: Operand | None = None) -> Tensor:
        x = self if low is None else self.maximum(low)
        return x if high is None else x.minimum(high)

    def _moved(self, primitive: Callable[..., Variable], *arguments: Any) -> Tensor:
        return Tensor(primitive(self.variable, *arguments), self._dtype)

    def reshape(self, shape: Iterable[Size]) -> Tensor:
        """One size may be -1. Spell it out where another may be zero."""
        shape = tuple(shape)
        if -1 in shape:
            known = sizes.product(size for size in shape if size != -1)
            message = f"the size -1 in shape {format_sizes(shape)} is ambiguous"
            require(shape.count(-1) == 1 and known != 0, message)
            missing = sizes.exact_quotient(self.numel(), known)
            if missing is None:
                fit = sizes.all_of(known >= 1, sizes.equal(self.numel() % known, 0))
                require(fit, f"shape {format_sizes(shape)} does not fit {self.numel()} elements")
                missing = self.numel() // known
            shape = tuple(missing if size == -1 else size for size in shape)
        return self._moved(primitives.reshape, shape)

    def unsqueeze(self, dim: int) -> Tensor:
        dim = normalize_dim(dim, self.ndim + 1)
        return self.reshape((*self.shape[:dim], 1, *self.shape[dim:]))

    def squeeze(self, dims: Dims) -> Tensor:
        """Drop dims that must have size 1."""
        dims = normalize_dims(dims, self.ndim)
        return self.reshape(size for dim, size in enumerate(self.shape) if dim not in dims)

    def flatten(self, first: int = 0, last: int = -1) -> Tensor:
        first, last = normalize_dim(first, self.ndim), normalize_dim(last, self.ndim)
        require(first <= last, f"the first dim, {first}, comes after the last, {last}")
        merged = sizes.product(self.shape[first : last + 1])
        return self.reshape((*self.shape[:first], merged, *self.shape[last + 1 :]))

    def unflatten(self, dim: int, parts: Sequence[Size]) -> Tensor:
        dim = normalize_dim(dim, self.ndim)
        if -1 in parts:
            known = sizes.product(size for size in parts if size != -1)
            require(known != 0, f"the size -1 in {format_sizes(parts)} is ambiguous")
            missing = self.size(dim) // known
            parts = [missing if size == -1 else size for size in parts]
        return self.reshape((*self.shape[:dim], *parts, *self.shape[dim + 1 :]))

    def permute(self, order: Iterable[int]) -> Tensor:
        return self._moved(primitives.permute, tuple(normalize_dim(d, self.ndim) for d in order))

    def transpose(self, first: int, second: int) -> Tensor:
        first, second = normalize_dim(first, self.ndim), normalize_dim(second, self.ndim)
        return self.permute({first: second, second: first}.get(d, d) for d in range(self.ndim))

    def movedim(self, source: int, target: int) -> Tensor:
        source, target = normalize_dim(source, self.ndim), normalize_dim(target, self.ndim)
        others = [dim for dim in range(self.ndim) if dim != source]
        return self.permute([*others[:target], source, *others[target:]]) if others else self

    def expand(self, shape: Iterable[Size]) -> Tensor:
        """A size of -1 keeps the one that the dim has."""
        shape = tuple(shape)
        if -1 in shape:
            own = (-1,) * (len(shape) - self.ndim) + self.shape
            shape = tuple(old if new == -1 else new for new, old in zip(shape, own, strict=False))
        return self._moved(primitives.broadcast, shape)

    def narrow(self, dim: int, start: Size, count: Size, step: int = 1) -> Tensor:
        """Take `count` elements from `start`, which counts from the front. Nothing is clamped."""
        require(self.ndim > 0, "a 0-d tensor cannot be sliced")
        return self._moved(primitives.slice, normalize_dim(dim, self.ndim), start, count, step)

    def select(self, dim: int, index: Size) -> Tensor:
        size = self.size(dim)
        message = f"index {index} is out of range for dim {dim} of size {size}"
        if sizes.all_of(index >= -size, index < size) is False:
            raise Rejected(message)
        return self.narrow(dim, from_front(index, size), 1).squeeze(dim)

    def flip(self, dims: Dims) -> Tensor:
        return self._moved(primitives.flip, normalize_dims(dims, self.ndim))

    def pad(self, lows: Sequence[Size], highs: Sequence[Size], value: Number = 0) -> Tensor:
        """Pad the last `len(lows)` dims. A negative amount cuts."""
        require(len(lows) <= self.ndim, f"a tensor of rank {self.ndim} has no {len(lows)} dims")
        rest = (0,) * (self.ndim - len(lows))
        filler = scalar.scalar_argument(value, self.dtype)
        return self._moved(primitives.pad, (*rest, *lows), (*rest, *highs), filler)

    def index(self, indices: Sequence[Tensor], wrap: bool = True) -> Tensor:
        """Index the leading dims. Negative indices count from the end only if `wrap`."""
        return self._moved(primitives.index, _index_variables(indices), wrap)

    def scatter(
        self,
        indices: Sequence[Tensor],
        values: Operand,
        combiner: str | None = None,
        wrap: bool = True,
    ) -> Tensor:
        """Write `values`, broadcast and converted, where `index` would read."""
        held = Tensor.widened if combiner else Tensor.stored
        if combiner and self.dtype is DType.bool:
            combiner = {"add": "maximum", "mul": "minimum"}.get(combiner, combiner)
        written = held(as_tensor(values, self.dtype))
        result = primitives.scatter(held(self), _index_variables(indices), written, combiner, wrap)
        return Tensor(result, self.dtype)

    def reduce(self, combiner: str, dims: Dims = None, keepdim: bool = False) -> Tensor:
        """Combine in this tensor's dtype. None means all dims, and an empty list none."""
        dims = normalize_dims(dims, self.ndim)
        result = Tensor(primitives.reduce(combiner, self.widened(), dims), self.dtype)
        return result if keepdim else result.squeeze(dims)

    def sum(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self._counted().reduce("add", dims, keepdim)

    def prod(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self._counted().reduce("mul", dims, keepdim)

    def mean(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        dims = normalize_dims(dims, self.ndim)
        return self.sum(dims, keepdim) / sizes.product(self.shape[dim] for dim in dims)

    def amax(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self.reduce("maximum", dims, keepdim)

    def amin(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self.reduce("minimum", dims, keepdim)

    def any(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self.to(DType.bool).amax(dims, keepdim)

    def all(self, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return self.to(DType.bool).amin(dims, keepdim)

    def arg_reduce(self, combiner: str, dim: int, keepdim: bool = False) -> Tensor:
        """The index of the first "maximum" or "minimum". NaN wins."""
        result = self._along(dim, lambda x, dim: primitives.arg_reduce(combiner, x, dim))
        return result if keepdim else result.squeeze(dim)

    def scan(self, combiner: str, dim: int) -> Tensor:
        result = self._along(dim, lambda x, dim: primitives.scan(combiner, x, dim))
        return Tensor(result.variable, self.dtype)

    def argsort(self, dim: int, descending: bool = False) -> Tensor:
        """A stable order, in which NaN is the largest value."""
        return self._along(dim, lambda x, dim: primitives.argsort(x, dim, descending))

    def __matmul__(self, other: Tensor) -> Tensor:
        """Multiply tensors of equal rank, batch sizes and dtype."""
        require_same_dtype(self, other)
        require(self.dtype is not DType.bool, "tensors of bools cannot be multiplied as matrices")
        return Tensor(primitives.matmul(self.widened(), other.widened()), self.dtype)

    def _counted(self) -> Tensor:
        return self if self.dtype.is_inexact else self.to(DType.int64)

    def _along(self, dim: int, primitive: Callable[[Variable, int], Variable]) -> Tensor:
        dim = normalize_dim(dim, self.ndim)
        if self.ndim == 0:
            return self.reshape((1,))._along(0, primitive).reshape(())
        return Tensor(primitive(self.widened(), dim))


Operand: TypeAlias = Tensor | Number | complex | Expr | Condition


def as_tensor(value: Operand, dtype: DType | None = None) -> Tensor:
    """Convert a tensor, or make a 0-d tensor of a number."""
    if isinstance(value, Tensor):
        return value.to(dtype)
    dtype = dtype or scalar.number_dtype(value)
    if not isinstance(value, int | float | complex):
        # A run-time number enters at full width, as PyTorch holds it.
        own = scalar.number_dtype(value)
        wide = DType.float64 if own.is_floating_point else DType.int64
        return Tensor(primitives.full((), scalar.scalar_argument(value, wide), wide)).to(dtype)
    return Tensor(primitives.full((), scalar.scalar_argument(value, dtype), dtype))


def complex_of(real: Tensor, imag: Tensor) -> Tensor:
    """The parts have one dtype, and broadcast."""
    require_same_dtype(require_float(real), imag)
    return Tensor(primitives.join_parts(real.stored(), imag.stored()))


def result_type(*operands: Operand) -> DType:
    ranks: list[list[DType]] = [[], [], []]
    for x in operands:
        if isinstance(x, Tensor):
            ranks[0 if x.ndim else 1].append(x.dtype)
        else:
            ranks[2].append(scalar.number_dtype(x))
    return promote_ranks(*(reduce(promote_types, dtypes) if dtypes else None for dtypes in ranks))


def require_same_dtype(*tensors: Tensor | None) -> None:
    dtypes = list(dict.fromkeys(x.dtype for x in tensors if x is not None))
    require(len(dtypes) <= 1, f"expected one dtype, got {' and '.join(map(str, dtypes))}")


def require_float(x: Tensor) -> Tensor:
    require(x.dtype.is_floating_point, f"expected a floating-point tensor, got {x.dtype}")
    return x


def require_inexact(x: Tensor) -> Tensor:
    require(x.dtype.is_inexact, f"expected a floating-point or complex tensor, got {x.dtype}")
    return x


def elementwise(function: str, *operands: Operand) -> Tensor:
    """Apply one of `SCALAR_FUNCTIONS` in the promoted dtype, or as floats if it takes no other."""
    dtype = result_type(*operands)
    if dtype is DType.bool:
        function = _ON_BOOLS.get(function, function)
    definition = scalars.SCALAR_FUNCTIONS[function]
    if dtype.kind not in definition.kinds and not dtype.is_complex:
        require(definition.kinds == {"float"}, f"{function} is not defined for {dtype}")
        dtype = default_float()
    if function == "mul" and scalar.is_constant(operands[0], 1):
        operands = operands[::-1]
    if function in ("mul", "div") and scalar.is_constant(operands[1], 1):
        return as_tensor(operands[0], dtype)
    if dtype.is_complex:
        variables = (as_tensor(x, dtype).variable for x in operands)
        return Tensor(primitives.elementwise(function, *variables))
    # Eager rounds a number to a 16-bit dtype before a comparison, but not before arithmetic.
    wide = computation_dtype(dtype)
    keeps_numbers = dtype is not DType.bool and (wide is dtype or not definition.is_predicate)
    keeps_numbers &= any(isinstance(x, Tensor) for x in operands)
    arguments = [
        scalar.scalar_argument(x, dtype)
        if keeps_numbers and not isinstance(x, Tensor)
        else as_tensor(x, wide if function in ("mul", "div") and _is_0d(x) else dtype).widened()
        for x in operands
    ]
    return Tensor(primitives.elementwise(function, *arguments), definition.result_dtype(dtype))


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    require(condition.dtype is DType.bool, f"expected a mask of bools, got {condition.dtype}")
    dtype = result_type(x, y)
    choices = held_alike([as_tensor(x, dtype), as_tensor(y, dtype)])
    return Tensor(primitives.elementwise("where", condition.variable, *choices), dtype)


def held_alike(tensors: Sequence[Tensor]) -> tuple[Variable, ...]:
    """Variables of one dtype for tensors of one dtype, of which some may await their rounding."""
    if all(primitives.dtype_of(x.variable) is x.dtype for x in tensors):
        return tuple(x.variable for x in tensors)
    return tuple(x.widened() for x in tensors)


def _index_variables(indices: Sequence[Tensor]) -> tuple[Variable, ...]:
    for index in indices:
        require(index.dtype.is_integer, f"expected indices that are integers, got {index.dtype}")
    return tuple(index.to(DType.int64).variable for index in indices)


def _is_0d(x: Operand) -> bool:
    return isinstance(x, Tensor) and x.ndim == 0 and x.dtype.bits > 16
