import torch
from oracle import ALL, FLOATS, NUMBERS, Case, against_eager, extremes, floats, ints

X, EMPTY, SINGLE = floats(2, 3, 4), floats(2, 0, 4), floats()
MATRIX, OTHER, ROW = floats(3, 4), floats(4, 5), floats(4)
PAIRS = torch.cartesian_prod(extremes(), extremes())
WIDE = FLOATS[:2]

test_sums = against_eager(
    *(Case(name, x, dtypes=ALL) for name in ("sum", "prod") for x in (MATRIX, EMPTY, SINGLE)),
    Case("sum.dim_IntList", X, [0, -1], True, dtypes=ALL),
    Case("sum.dim_IntList", X, [], dtype=torch.int32),
    Case("sum.dim_IntList", X.round(), [1], dtype=torch.bool),
    Case("sum.dim_IntList", SINGLE, [-1]),
    Case("prod.dim_int", X, 1, dtypes=NUMBERS),
    Case("mean", X, dtypes=FLOATS),
    Case("mean.dim", EMPTY, [1]),
    Case("mean.dim", ints(3, 4), [1], True, dtype=torch.float64),
    Case("nansum", PAIRS, [1]),
    Case("nanmean", PAIRS, [1]),
    Case("count_nonzero.dim_IntList", X.round(), [0, 2], dtypes=ALL),
    Case("sum_to_size", X, [3, 1]),
    Case("sum_to_size", X, [2, 3, 4], dtypes=ALL),
    Case("logsumexp", PAIRS, [1], dtypes=WIDE),
    Case("logsumexp", X, [0, 1], True, dtypes=ALL),
    Case("sum.dim_IntList", X, [1, -2], error="more than once"),
    Case("mean", ints(3), error="floating-point"),
)

test_extremes = against_eager(
    *(Case(name, X, dtypes=ALL) for name in ("max", "min", "any", "all")),
    *(Case(name, PAIRS, 1) for name in ("max.dim", "min.dim", "argmax", "argmin")),
    Case("max.dim", X, 0, True, dtypes=ALL),
    Case("min.dim", SINGLE, 0),
    Case("amax", X, [0, 2], dtypes=ALL),
    Case("amin", EMPTY, [2], True),
    Case("aminmax", X, dim=1),
    Case("argmax", X.round(), None, True, dtypes=NUMBERS),
    Case("any.dim", X.round(), 1, dtypes=ALL),
    Case("all.dims", X.round(), [0, 1], True),
    Case("all.dims", X.round(), []),
    Case("all.dim", EMPTY, 1),
    Case("amax", EMPTY, [1], error="an empty dim has no maximum"),
    Case("argmin", EMPTY, 1, error="dim 1 is empty"),
)

test_matrix_products = against_eager(
    Case("mm", MATRIX, OTHER, dtypes=NUMBERS),
    Case("mm", floats(3, 0), floats(0, 2)),
    Case("bmm", X, floats(2, 4, 2)),
    Case("mv", MATRIX, ROW),
    Case("dot", ROW, -ROW, dtypes=NUMBERS),
    *(Case("matmul", a, b) for a, b in ((X, OTHER), (X, ROW), (floats(3), X), (ROW, OTHER))),
    Case("matmul", floats(5, 1, 2, 3), X),
    Case("linear", X, OTHER.T, floats(5), dtypes=FLOATS),
    Case("linear", ROW, MATRIX),
    Case("addmm", floats(5), MATRIX, OTHER, beta=2, alpha=3, dtypes=NUMBERS),
    Case("addmm", torch.full((3, 5), torch.nan), MATRIX, OTHER, beta=0),
    Case("addmv", floats(3), MATRIX, ROW, alpha=0.5),
    Case("addr", MATRIX, floats(3), ROW, dtypes=ALL),
    Case("baddbmm", floats(2), X, floats(2, 4, 2), beta=0.5),
    Case("addbmm", floats(2), X, floats(2, 4, 2), dtypes=NUMBERS),
    Case("_int_mm", ints(3, 4).to(torch.int8) * 12, ints(4, 2).to(torch.int8)),
    Case("mm", MATRIX, MATRIX, error="cannot be multiplied"),
    Case("mm", MATRIX, OTHER.double(), error="one dtype, got f32 and f64"),
    Case("bmm", MATRIX, OTHER, error="rank 3"),
)

test_contractions = against_eager(
    Case("outer", ROW, ints(3)),
    Case("inner", X, MATRIX),
    Case("linalg_vecdot", X, MATRIX, dim=-2),
    Case("kron", MATRIX, X),
    Case("linalg_cross", X, floats(1, 3, 4), dim=1, dtypes=NUMBERS),
    Case("trace", MATRIX, dtypes=(*WIDE, torch.int32)),
    Case("tensordot", X, floats(4, 2, 5), [0, 2], [1, 0]),
    Case("bilinear", X, floats(2, 3, 5), floats(6, 4, 5), floats(6)),
    Case("_trilinear", MATRIX, floats(2, 4, 5), floats(3, 5), [1, 3], [0], [1, 2], [2, 3]),
    Case("einsum", "bij,jk->kb", [X, OTHER], dtypes=(*WIDE, torch.int64)),
    Case("einsum", "...ij, ...j", [X, floats(5, 1, 4)]),
    Case("einsum", "iji->ji", [floats(3, 2, 3)]),
    Case("einsum", "ab,bC,a", [MATRIX, OTHER, floats(3)]),
    Case("einsum", "ij,jk", [MATRIX], error="does not have 1 operands"),
)
