import operator
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Symbol, Undecided, index_below, symbol
from torchsmelt.dialects.kernel.expressions import flat_offset, unflatten

N, M, U = Symbol("n", 1), Symbol("m"), Symbol("u", -9, 9)
I, J = index_below("i", N.size), index_below("j", 4)  # noqa: E741

OPERATIONS = {
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: operator.mul,
    sizes.minimum: min,
    sizes.maximum: max,
}
DIVISORS = st.sampled_from([2, 3, 4, 8, -2, N.size, N.size * 4, N.size + 1])
LEAVES = st.sampled_from([x.size for x in (N, M, U, I, J)]) | st.integers(-8, 8)
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(st.sampled_from(list(OPERATIONS)), inner, inner)
        | st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, DIVISORS)
    ),
    max_leaves=8,
)


@st.composite
def points(draw):
    n = draw(st.integers(1, 9))
    ranges = {M: (0, 9), U: (-9, 9), I: (0, n - 1), J: (0, 3)}
    return {N: n} | {name: draw(st.integers(*bounds)) for name, bounds in ranges.items()}


def simplified(tree):
    return tree[0](*map(simplified, tree[1:])) if isinstance(tree, tuple) else tree


def computed(tree, point):
    if not isinstance(tree, tuple):
        return sizes.substitute(tree, point)
    return OPERATIONS.get(tree[0], tree[0])(*(computed(part, point) for part in tree[1:]))


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(TREES, points())
def test_simplification_bounds_and_proofs_agree_with_integers(tree, point):
    size, value = simplified(tree), computed(tree, point)
    assert sizes.substitute(size, point) == value
    low, high = sizes.interval(size)
    assert low <= value <= high
    assert sizes.nonnegative(size) is not (value < 0)


def test_a_reshape_of_symbolic_sizes_leaves_no_division():
    shape = (M.size, N.size, 4)
    index = (index_below("b", M.size).size, I.size, J.size)
    assert unflatten(flat_offset(index, shape), shape) == index


def test_a_size_pickles_after_its_atoms_have_been_used():
    size = (N.size + 1) // 2 * I.size
    assert pickle.loads(pickle.dumps(size)) == size


def test_branching_on_an_undecided_size_raises():
    with pytest.raises(Undecided):
        bool(symbol("s0") > 3)
    assert (symbol("s0", low=4) > 3) is True
