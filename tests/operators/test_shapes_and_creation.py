import torch
from oracle import ALL, FLOATS, NUMBERS, Case, against_eager, floats, ints

X, MATRIX, ROW, SINGLE = floats(2, 3, 4), floats(3, 4), floats(4), floats()
UNIT_DIMS = floats(1, 3, 1, 2)

test_regrouping = against_eager(
    Case("view", X, [4, -1], dtypes=ALL),
    Case("reshape", X, [-1]),
    Case("_unsafe_view", floats(0, 3), [3, 0, 5]),
    Case("view_copy", SINGLE, [1, 1]),
    Case("view_as", X, floats(6, 4)),
    Case("flatten.using_ints", X, 1),
    Case("flatten.using_ints", SINGLE),
    Case("ravel", X),
    Case("unflatten.int", X, -1, [2, -1]),
    Case("unsqueeze", X, -1),
    Case("squeeze", UNIT_DIMS),
    Case("squeeze.dim", UNIT_DIMS, 1),
    Case("squeeze.dims", UNIT_DIMS, [0, -1]),
    Case("squeeze.dim", SINGLE, 0),
    *(Case(f"atleast_{rank}d", x) for rank in (1, 2, 3) for x in (SINGLE, ROW)),
    Case("atleast_3d.Sequence", [MATRIX, X]),
    Case("prims::collapse", X, 0, 1),
    Case("prims::split_dim", X, 2, 2),
    Case("view", X, [5, -1], error="does not fit 24 elements"),
    Case("view", X, [5, 5], error=r"\[5, 5\] does not fit a tensor of shape \[2, 3, 4\]"),
    Case("view", floats(0), [0, -1], error="ambiguous"),
    Case("unsqueeze", X, 4, error="dim 4 is out of range"),
)

test_reordering = against_eager(
    Case("permute", X, [2, 0, -2], dtypes=ALL),
    Case("transpose.int", X, 0, -1),
    Case("transpose.int", SINGLE, 0, -1),
    *(Case(name, MATRIX) for name in ("t", "fliplr", "flipud")),
    *(Case(name, X) for name in ("mT", "numpy_T")),
    Case("movedim.int", X, 0, 2),
    Case("movedim.intlist", X, [0, 2], [1, 0]),
    Case("flip", X, [0, -1]),
    *(Case("rot90", X, turns, [1, 2]) for turns in (-1, 1, 2, 4)),
    Case("roll", X, [-1, 9], [1, 2]),
    Case("roll", X, [5]),
    Case("roll", floats(0, 2), [1], [0]),
    Case("pixel_shuffle", floats(2, 8, 2, 3), 2),
    Case("pixel_unshuffle", floats(2, 4, 6), 2),
    Case("channel_shuffle", floats(2, 6, 2), 3),
    Case("permute", X, [0, 0, 1], error="not an order"),
)

test_parts_and_broadcasts = against_eager(
    *(
        Case("slice.Tensor", X, -1, *bounds)
        for bounds in ((1, None), (None, -1), (-3, 2**63 - 1, 2), (-9, 9), (3, 1), (9, None))
    ),
    Case("narrow", X, 1, -2, 2),
    Case("narrow.Tensor", X, 2, torch.tensor(1), 2),
    Case("select.int", X, 1, -1, dtypes=ALL),
    Case("expand", UNIT_DIMS, [2, 4, -1, 3, -1]),
    Case("broadcast_to", SINGLE, [2, 0]),
    Case("expand_as", ROW, X),
    Case("broadcast_tensors", [ROW, floats(3, 1)]),
    Case("select.int", X, 1, 3, error="index 3 is out of range"),
    Case("narrow", X, 1, 2, 2, error="do not fit"),
    Case("expand", X, [2, 6, 4], error="does not expand"),
    Case("slice.Tensor", X, 0, 0, 1, 0, error="step must be positive"),
)

test_joining = against_eager(
    Case("cat", [X, floats(2, 1, 4), ints(2, 2, 4)], -2, dtypes=ALL),
    Case("cat", [floats(0), X, floats(0, 3, 4)], static=True),
    Case("stack", [X, -X], -1),
    *(Case(name, [ROW, -ROW]) for name in ("hstack", "vstack", "dstack", "column_stack")),
    Case("repeat", MATRIX, [2, 1, 3]),
    Case("repeat", MATRIX, [0, 2]),
    Case("tile", X, [2]),
    Case("repeat_interleave.self_int", X, 2, 1),
    Case("repeat_interleave.self_int", MATRIX, 3),
    Case("meshgrid.indexing", [ROW, floats(3), SINGLE], indexing="xy"),
    Case("constant_pad_nd", X, [1, -2, 0, 3], 1.5, dtypes=FLOATS),
    Case("constant_pad_nd", X, [2, 0], 1, dtypes=ALL),
    Case("tril", X, 1, dtypes=ALL),
    Case("triu", X, -1),
    Case("cat", [X, floats(2, 3, 5)], 0, error="may differ only in dim 0"),
    Case("constant_pad_nd", X, [-3, -2], error="negative size"),
)

test_splitting = against_eager(
    Case("split.Tensor", X, 3, -1),
    Case("split.Tensor", floats(0), 2, static=True),
    Case("split_with_sizes", X, [1, 0, 2], 1),
    Case("chunk", X, 2, 1),
    Case("chunk", X, 3, 2, static=True),
    Case("tensor_split.sections", X, 3, 2),
    Case("tensor_split.indices", X, [3, 1, 9], 2),
    Case("hsplit.int", MATRIX, 2),
    Case("vsplit.array", MATRIX, [1]),
    Case("unbind.int", X, 1),
    Case("split_with_sizes", X, [1, 1], 1, error="do not add up to 3"),
)

test_conversion = against_eager(
    *(Case("to.dtype", X.abs() * 40, dtype, dtypes=ALL) for dtype in ALL),
    Case("_to_copy", X, dtype=torch.int8),
    Case("type_as", X, ints(1)),
    Case("copy", X, ints(4), dtypes=ALL),
    Case("view.dtype", X, torch.int16, dtypes=FLOATS),
    Case("view.dtype", X, torch.int64),
    *(Case(name, X) for name in ("clone", "detach", "alias", "contiguous", "positive")),
    Case("fake_quantize_per_tensor_affine", X, 0.1, 3, -8, 20, dtypes=FLOATS[:2]),
    Case(
        "fake_quantize_per_channel_affine_cachemask", X, ROW.abs(), ints(4, high=7).int(), 2, 0, 7
    ),
    Case("view.dtype", floats(3), torch.int64, error="rows of 12 bytes"),
)

test_creation = against_eager(
    *(Case(name, [2, 3]) for name in ("zeros", "ones")),
    *(Case(f"{name}_like", X, dtypes=ALL) for name in ("zeros", "ones")),
    *(Case("full", [2, 0, 1][:rank], value) for rank, value in enumerate((True, 7, 0.5))),
    Case("full_like", X, 2.7, dtypes=ALL),
    Case("new_ones", X, [3], dtype=torch.bool),
    Case("new_full", X, [3], 5, dtypes=NUMBERS),
    Case("fill.Tensor", X, torch.tensor(3), dtypes=ALL),
    Case("scalar_tensor", 3),
    Case("_shape_as_tensor", X),
    Case("eye", 3),
    Case("eye.m", 2, 4, dtype=torch.bool),
    Case("arange", 5),
    Case("arange", 2.5, dtype=torch.int64),
    Case("arange.start", 2, 2),
    *(
        Case("arange.start_step", *bounds, dtype=dtype)
        for bounds in ((1, 10, 4), (5, -4, -3), (0.5, 3.2, 1.3))
        for dtype in (None, torch.bfloat16, torch.int32)
    ),
    *(Case("linspace", -2, 7.5, count) for count in (0, 1, 6)),
    Case("linspace", -2.5, 50, 7, dtype=torch.int64),
    Case("logspace", -1, 2, 4, 3.0),
    *(Case("hann_window.periodic", count, count > 4) for count in (1, 4, 5)),
    Case("zeros", [2, -1], error="negative size"),
    Case("arange.start_step", 0, 5, -1, error="do not lead to the end"),
    Case("arange.start_step", 0, 5, 0, error="must not be zero"),
)
