"""The one body that calls LAPACK, as scipy ships it, and the table of its routines.

For each member of a batch there is a row of floats and a row of int32. They hold the routine's
arrays one after another, with matrices by columns, and a complex number as two floats.
"""

import ctypes
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.kernel.algorithms import interrupted

_CALLS = {
    "lu": "getrf m n [m,n] int[r] info",
    "lu_solve": "getrs N n k [n,n] pivots[n] [n,k] info",
    "lu_solve_adjoint": "getrs C n k [n,n] pivots[n] [n,k] info",
    "swap_rows": "laswp 1 [n,1] 1 k pivots[k] 1",
    "cholesky": "potrf L n [n,n] info",
    "solve_lower": "trsm L L N N n k [1] [n,n] [n,k]",
    "solve_upper": "trsm L U N N n k [1] [n,n] [n,k]",
    "qr": "geqrf m n [m,n] [r] work lwork info",
    "q": "orgqr/ungqr m n k [m,n] [k] work lwork info",
    "q_times": "ormqr/unmqr L N m n k [m,k] [k] [m,n] work lwork info",
    "q_adjoint_times": "ormqr/unmqr L T/C m n k [m,k] [k] [m,n] work lwork info",
    "svd": "gesdd S m n [m,n] real[r] [m,r] [r,n] work lwork /rwork iwork info",
    "svd_full": "gesdd A m n [m,n] real[r] [m,m] [n,n] work lwork /rwork iwork info",
    "svd_values": "gesdd N m n [m,n] real[r] [1,1] [1,1] work lwork /rwork iwork info",
    "eigh": "syevd/heevd V L n [n,n] real[n] work lwork /rwork /lrwork iwork liwork info",
    "eigh_upper": "syevd/heevd V U n [n,n] real[n] work lwork /rwork /lrwork iwork liwork info",
    "eigh_values": "syevd/heevd N L n [n,n] real[n] work lwork /rwork /lrwork iwork liwork info",
    "eig": "geev N V n [n,n] [n] [n]/ [1,1] [n,n] work lwork /rwork info",
    "eig_values": "geev N N n [n,n] [n] [n]/ [1,1] [1,1] work lwork /rwork info",
    "ldl": "sytrf L n [n,n] int[n] work lwork info",
    "ldl_hermitian": "sytrf/hetrf L n [n,n] int[n] work lwork info",
    "ldl_solve": "sytrs L n k [n,n] blocks[n] [n,k] info",
    "ldl_solve_hermitian": "sytrs/hetrs L n k [n,n] blocks[n] [n,k] info",
    "gels": "gels N m n k [m,n] [x,k] work lwork info",
    "gelsy": "gelsy m n k [m,n] [x,k] int[n] real[1] int[1] work lwork /rwork info",
}
"""A routine and its arguments, in LAPACK's order. `a/b` is a for real matrices and b for complex.

A capital is an option. Brackets hold the shape of an array, and a matrix is followed by its leading
dimension. Of the sizes, r is min(m, n) and x is max(m, n). `pivots` and `blocks` are given indices,
of which the second may be pairs of negative ones. Stored programs know a row by its position.
"""

SIZE_NAMES = "1mnkrx"
MOST_ARGUMENTS = 16
_INT32_MAX = 2**31 - 1

_OPTION, _SIZE, _WORK, _LWORK, _RWORK, _LRWORK, _IWORK, _LIWORK = range(8)
ELEMENTS, REALS, _INTEGERS, _PIVOTS, _BLOCKS = range(8, 13)
_ARRAYS = {"": ELEMENTS, "real": REALS, "int": _INTEGERS, "pivots": _PIVOTS, "blocks": _BLOCKS}
_WORKSPACE = ("work", "lwork", "rwork", "lrwork", "iwork", "liwork")


class LapackArgument(NamedTuple):
    kind: int
    values: tuple[int, ...] = ()
    """An option's letter, or else positions in `SIZE_NAMES`."""


class LapackRoutine(NamedTuple):
    number: int
    name: str
    arguments: tuple[LapackArgument, ...]

    @property
    def floats(self) -> list[LapackArgument]:
        return [each for each in self.arguments if each.kind in (ELEMENTS, REALS)]

    @property
    def integers(self) -> list[LapackArgument]:
        return [each for each in self.arguments if each.kind >= _INTEGERS]


def _parsed(word: str) -> list[LapackArgument]:
    if word in _WORKSPACE:
        return [LapackArgument(_WORK + _WORKSPACE.index(word))]
    if word.isupper():
        return [LapackArgument(_OPTION, (ord(word),))]
    if word in SIZE_NAMES:
        return [LapackArgument(_SIZE, (SIZE_NAMES.index(word),))]
    kind, names = word.replace("info", "int[1]").removesuffix("]").split("[")
    shape = tuple(map(SIZE_NAMES.index, names.split(",")))
    leading = [LapackArgument(_SIZE, shape[:1])] if len(shape) == 2 else []
    return [LapackArgument(_ARRAYS[kind], shape), *leading]


def _routines() -> dict[tuple[str, bool], LapackRoutine]:
    found: dict[tuple[str, bool], LapackRoutine] = {}
    for job, text in _CALLS.items():
        for is_complex in (False, True):
            name, *words = filter(None, (word.split("/")[-is_complex] for word in text.split()))
            arguments = tuple(argument for word in words for argument in _parsed(word))
            found[job, is_complex] = LapackRoutine(len(found), name, arguments)
    return found


ROUTINES: Mapping[tuple[str, bool], LapackRoutine] = _routines()
"""By job, and by whether the matrices are complex."""

_TABLE = np.zeros((len(ROUTINES), MOST_ARGUMENTS, 3), np.int8)
for _routine in ROUTINES.values():
    for _position, (_kind, _values) in enumerate(_routine.arguments):
        _TABLE[_routine.number, _position, : 1 + len(_values)] = (_kind, *_values)


def exported_names() -> list[tuple[str, str]]:
    """The module and name of each routine in scipy: in single precision, and then in double."""
    return [
        (f"scipy.linalg.cython_{'blas' if name == 'trsm' else 'lapack'}", precision + name)
        for (_, is_complex), (_, name, _) in ROUTINES.items()
        for precision in ("cz" if is_complex else "sd")
    ]


@cache
def routine_addresses() -> Array:
    """The address of each of `exported_names`."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    get_name = name_of(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))
    capsules = (import_module(module).__pyx_capi__[name] for module, name in exported_names())
    return np.array([get_pointer(capsule, get_name(capsule)) for capsule in capsules], np.uintp)


def call_routine(index: int, addresses: Array, kept: Any) -> None:
    """Call one of `exported_names` on `MOST_ARGUMENTS` pointers, of which it reads only its own.

    `kept` has the arrays that they point into, which numba would else free too soon.
    `backend/libraries.py` gives numba its code.
    """
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * MOST_ARGUMENTS)
    kind(int(routine_addresses()[index]))(*addresses.tolist())


def lapack(
    number: int,
    m: int,
    n: int,
    k: int,
    given_floats: Array,
    given_integers: Array,
    floats: Array,
    integers: Array,
) -> None:
    """Run a routine on each row, which starts as the given row followed by zeros."""
    longest = max(m, n, k)
    if not (0 <= number < len(_TABLE) and min(m, n, k) >= 0 and longest <= _INT32_MAX >> 4):
        raise ValueError("LAPACK has no such routine, or cannot count that many rows or columns")
    width, index = 1 + number % 2, 2 * number + (floats.itemsize == 8)
    sizes = (1, m, n, k, min(m, n), max(m, n))
    rwork = np.empty((width - 1) * ((5 * sizes[4] + 7) * sizes[5] + 8), floats.dtype)
    iwork = np.empty(8 * sizes[4] + 3, np.int32)
    work = np.empty(2, floats.dtype)
    numbers = np.empty(MOST_ARGUMENTS, np.int32)
    addresses, strides = np.empty(MOST_ARGUMENTS, np.int64), np.empty(MOST_ARGUMENTS, np.int64)
    float_count = integer_count = work_place = pivot_count = 0
    has_blocks = False
    for i in range(MOST_ARGUMENTS):
        kind, first, second = _TABLE[number, i, 0], _TABLE[number, i, 1], _TABLE[number, i, 2]
        address, stride, value = np.int64(numbers.ctypes.data) + 4 * i, 0, -1
        if kind == _OPTION:
            value = first
        elif kind == _SIZE:
            # A leading dimension follows its matrix, and may not be zero.
            value = max(sizes[first], int(_TABLE[number, i - 1, 0] == ELEMENTS))
        elif kind == _WORK:
            address, work_place = np.int64(work.ctypes.data), i
        elif kind == _RWORK:
            address = np.int64(rwork.ctypes.data)
        elif kind == _LRWORK:
            value = min(len(rwork), _INT32_MAX)
        elif kind == _IWORK:
            address = np.int64(iwork.ctypes.data)
        elif kind == _LIWORK:
            value = len(iwork)
        elif kind >= _INTEGERS:
            address = np.int64(integers.ctypes.data) + 4 * integer_count
            stride = 4 * integers.shape[1]
            integer_count += sizes[first]
            if kind != _INTEGERS:
                pivot_count, has_blocks = sizes[first], kind == _BLOCKS
        elif kind >= ELEMENTS:
            address = np.int64(floats.ctypes.data) + floats.itemsize * float_count
            stride = floats.itemsize * floats.shape[1]
            float_count += width * sizes[first] * sizes[second]
        numbers[i], addresses[i], strides[i] = value, address, stride
    if (
        not given_floats.shape[1] <= float_count <= floats.shape[1]
        or not given_integers.shape[1] <= integer_count <= integers.shape[1]
        or not len(given_floats) == len(given_integers) == len(floats) == len(integers)
        or pivot_count > n
    ):
        raise ValueError("the rows do not suit the routine and its sizes")
    if float_count > _INT32_MAX:
        raise ValueError("the matrices have more elements than LAPACK can count")
    for row in range(len(floats)):
        if row % 64 == 63 and interrupted():
            return
        for i in range(floats.shape[1]):
            floats[row, i] = given_floats[row, i] if i < given_floats.shape[1] else 0
        for i in range(integers.shape[1]):
            integers[row, i] = given_integers[row, i] if i < given_integers.shape[1] else 0
        # LAPACK trusts its pivots, and would write wherever they point.
        is_unpaired = False
        for i in range(pivot_count):
            pivot = integers[row, i]
            is_unpaired ^= pivot < 0
            is_in_range = -n * has_blocks <= pivot <= n and pivot != 0
            if not is_in_range or (is_unpaired and (pivot > 0 or i == n - 1)):
                raise ValueError("the pivots are not those of a factorisation of this size")
        if row == 0 and work_place:
            # With an lwork of -1, the routine only says how much it wants, as a rounded float.
            work[0] = 0
            call_routine(index, addresses, (numbers, work, rwork, iwork))
            wanted = min(int(work[0] * 1.000001) + longest + 1, _INT32_MAX)
            work = np.empty(width * wanted, floats.dtype)
            addresses[work_place], numbers[work_place + 1] = work.ctypes.data, wanted
        call_routine(index, addresses, (numbers, work, rwork, iwork))
        for i in range(MOST_ARGUMENTS):
            addresses[i] += strides[i]
