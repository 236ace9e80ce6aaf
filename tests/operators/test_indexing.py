import torch
from oracle import ALL, FLOATS, NUMBERS, Case, against_eager, bools, floats, ints

X = floats(3, 4, 5)
ROWS, GRID = torch.tensor([2, 0, -1]), ints(2, 3, low=-3, high=3)
PERMUTED = floats(3, 4, 2).argsort(1)

test_subscripts = against_eager(
    Case("index.Tensor", X, [ROWS], dtypes=ALL),
    Case("index.Tensor", X, [None, GRID, ROWS]),
    Case("index.Tensor", X, [GRID, None, ROWS.int()]),
    Case("index.Tensor", X, [None, torch.tensor(1)]),
    Case("index.Tensor", X, [bools(3, 4)]),
    Case("index.Tensor", X, [None, None, bools(5)]),
    Case("index.Tensor", X, [ints(0)]),
    Case("index.Tensor", X, [torch.tensor([3])], error="index 3 is out of range"),
    Case("index.Tensor", X, [bools(4)], error="a mask of size 4 indexes a dim of size 3"),
    Case("_unsafe_masked_index", X, bools(2, 1, 1), [torch.tensor([1, 2])], 7.0),
)

test_gathering = against_eager(
    Case("gather", X, 1, ints(2, 6, 5, high=4), dtypes=ALL),
    Case("gather", floats(), 0, torch.tensor(0)),
    Case("gather", X, 0, ints(0, 2, 2), static=True),
    Case("gather", X, 0, -ints(1, 1, 1, low=1, high=2), error="index -1 is out of range"),
    Case("index_select", X, -1, ints(7, high=5), dtypes=ALL),
    Case("index_select", floats(), 0, torch.tensor([0])),
    Case("take", X, GRID * 15),
    Case("take_along_dim", X, ints(1, 2, 5, high=4), 1),
    Case("take_along_dim", X, GRID.abs(), None),
)

test_writing_by_subscript = against_eager(
    Case("index_put", X, [ROWS[:2]], floats(4, 1), dtypes=ALL),
    Case("index_put", X, [None, GRID, ROWS], floats(3, 1, 3), True, dtypes=NUMBERS[:2]),
    Case("index_put", X, [ROWS[:2], None, ROWS[1:]], floats(2, 1)),
    Case("index_put", X, [None, bools(4)], floats()),
    Case("index_put", X, [torch.tensor([True, False, True])], floats(2, 4, 5), True),
    Case("_unsafe_masked_index_put_accumulate", X, bools(3, 1, 1), [ROWS], floats(3, 4, 5, seed=1)),
    Case("put", X, GRID, floats(6), True),
    Case("masked_scatter", X, bools(4, 5), floats(70), dtypes=ALL),
    Case("masked_scatter", X, bools(4, 5), floats(2), error="out of range"),
)

test_scattering = against_eager(
    Case("scatter.src", X, 1, PERMUTED, floats(3, 5, 5), dtypes=ALL),
    Case("scatter.value", X, -1, ints(2, 2, 3, high=5), 2, dtypes=ALL),
    Case("scatter_add", X, 0, ints(6, 4, 5, high=3), floats(6, 4, 5), dtypes=ALL),
    Case("scatter_add", floats(), 0, torch.tensor(0), floats(seed=1)),
    *(
        Case(
            "scatter_reduce.two",
            X,
            2,
            ints(3, 4, 3, high=5),
            X,
            how,
            include_self=own,
            dtypes=NUMBERS,
        )
        for how, own in (
            ("sum", False),
            ("prod", True),
            ("mean", False),
            ("mean", True),
            ("amin", False),
        )
    ),
    Case("index_add", X, 1, ints(6, high=4), floats(3, 6, 5), alpha=2, dtypes=NUMBERS),
    Case("index_copy", X, 0, torch.tensor([2, 0]), floats(2, 4, 5), dtypes=ALL),
    Case("index_fill.int_Scalar", X, 2, ROWS, -1),
    Case("index_reduce", X, 0, ints(5, high=3), floats(5, 4, 5), "amax", include_self=False),
    Case("index_select_backward", floats(3, 2), [3, 4], 1, torch.tensor([3, 3])),
    Case("gather_backward", floats(3, 4, 2), X, 1, PERMUTED, False),
)

REPEATED = ints(4, 5, high=3)

test_sizes_that_depend_on_data = against_eager(
    Case("nonzero", REPEATED.float(), dtypes=ALL),
    Case("nonzero", torch.zeros(3)),
    Case("nonzero", torch.tensor(2.0)),
    Case("nonzero_numpy", REPEATED),
    Case("nonzero_static", REPEATED, size=18, fill_value=-2),
    Case("nonzero_static", REPEATED, size=3),
    Case("nonzero_static", floats(2, 0), size=3),
    Case("masked_select", floats(3, 1), bools(3, 4), dtypes=ALL),
    Case("repeat_interleave.Tensor", torch.tensor([0, 2, 0, 3, 0])),
    Case("repeat_interleave.self_Tensor", X, torch.tensor([1, 0, 3, 2]), 1),
    Case("bincount", ints(20), None, 12),
    Case("bincount", ints(20), floats(20)),
    Case("unique_consecutive", REPEATED, True, True),
    Case("unique_consecutive", REPEATED.T.clamp(max=1)[:, :1], True, True, 0),
    Case("_unique2", REPEATED.float(), True, True, True, dtypes=NUMBERS),
    Case("unique_dim", ints(9, 2, high=2), 0, True, True, True),
)

TABLE, TOKENS, OFFSETS = floats(6, 4), ints(9, high=6), torch.tensor([0, 2, 2, 7])


def bag_backward(mode, padding=-1, weights=None):
    forward = torch.ops.aten._embedding_bag(
        TABLE, TOKENS, OFFSETS, False, mode, False, weights, False, padding
    )
    options = 6, False, mode, False, weights, padding
    return Case("_embedding_bag_backward", floats(4, 4), TOKENS, OFFSETS, *forward[1:], *options)


test_embedding = against_eager(
    Case("embedding", TABLE, ints(2, 3, high=6), dtypes=FLOATS),
    Case("embedding", TABLE, torch.tensor([6]), error="index 6 is out of range"),
    Case("embedding", TABLE, torch.tensor([-1]), error="index -1 is out of range"),
    Case("embedding_dense_backward", floats(9, 4), TOKENS, 6, 2, True),
    Case("embedding_renorm", TABLE, TOKENS, 3.0, 2.0),
    Case("one_hot", TOKENS, 7),
    Case("one_hot", TOKENS),
    Case("one_hot", TOKENS, 2, error="out of range"),
    *(
        Case("_embedding_bag", TABLE, TOKENS, OFFSETS, False, mode, results=[0])
        for mode in range(3)
    ),
    Case(
        "_embedding_bag", TABLE, TOKENS, OFFSETS, False, 1, False, None, False, 2, results=[0, 1, 2]
    ),
    Case(
        "_embedding_bag", TABLE, TOKENS[:7], OFFSETS, False, 0, False, floats(7), True, results=[0]
    ),
    bag_backward(0, weights=floats(9)),
    bag_backward(1, padding=2),
    bag_backward(2),
    Case(
        "embedding_bag.padding_idx",
        TABLE,
        TOKENS,
        OFFSETS,
        False,
        1,
        False,
        None,
        False,
        -1,
        results=[0],
    ),
    Case(
        "_embedding_bag_per_sample_weights_backward",
        floats(4, 4),
        TABLE,
        TOKENS,
        OFFSETS,
        ints(0),
        0,
    ),
)

test_diagonals = against_eager(
    Case("diagonal", X, 1, 2, 0, dtypes=ALL),
    Case("diagonal", X, -7),
    Case("diagonal", X, 0, 1, -2, error="two different dims"),
    Case("diagonal_scatter", X, floats(4, 2), -1, 0, 2),
    Case("diagonal_backward", floats(3, 4), [3, 4, 5], 1, 1, 2),
    Case("diag_embed", floats(2, 3), -2, 2, 0, dtypes=ALL),
    Case("diag", floats(3), 1),
    Case("diag", floats(3, 4), -1),
    *(Case(f"{side}_indices", 4, 6, offset) for side in ("tril", "triu") for offset in (-5, -1, 3)),
)

test_strides_and_windows = against_eager(
    Case("as_strided", X, [3, 2, 2], [7, 0, 2], 5, dtypes=ALL),
    Case("as_strided", X, [2], [60], error="out of range"),
    Case("as_strided_scatter", X, floats(2, 3), [2, 3], [1, 9], 4),
    Case("sym_stride.int", X, 0),
    Case("sym_storage_offset", X),
    Case("resize", X, [2, 7]),
    Case("slice_scatter", X, floats(3, 2, 5), 1, 1, -1, dtypes=ALL),
    Case("slice_scatter", X, floats(3, 4, 2), 2, 1, None, 2),
    Case("select_scatter", X, floats(3, 5), 1, -1),
    Case("slice_backward", floats(2, 2), [2, 5], 1, 0, 5, 3),
    Case("select_backward", floats(5), [2, 5], 0, 1),
    Case("unfold", X, 1, 2, 2, dtypes=ALL),
    Case("unfold", floats(), 0, 1, 1),
    Case("unfold_backward", floats(2, 3, 3), [5, 3], 0, 3, 2),
    Case("im2col", floats(2, 3, 5, 6), [2, 3], [2, 1], [1, 0], [1, 2], dtypes=FLOATS),
    Case("col2im", floats(2, 12, 10), [5, 6], [2, 3], [2, 1], [1, 0], [1, 2], dtypes=FLOATS),
)
