import torch
from oracle import ALL, FLOATS, NUMBERS, Case, against_eager, bools, extremes, floats, ints

aten = torch.ops.aten
X = floats(3, 7, 4)
TIES = ints(3, 9, high=4).float()
HOLES = torch.where(bools(4, 7) & bools(4, 7, seed=1), torch.nan, floats(4, 7))

test_scans = against_eager(
    Case("cumsum", X, 1, dtypes=ALL),
    Case("cumsum", X, -1, dtype=torch.float64),
    Case("cumsum", floats(), 0),
    Case("cumprod", X, 0, dtypes=NUMBERS),
    Case("cummax", TIES, 1, dtypes=ALL),
    Case("cummin", HOLES, 1),
    Case("cummaxmin_backward", floats(3, 9), TIES, TIES.cummax(1).indices, 1),
    Case("logcumsumexp", X * 400, 1, dtypes=FLOATS[:2]),
    Case("logcumsumexp", extremes().roll(2), 0, static=True),
    Case("diff", X, 2, 1, X[:, :1], None, dtypes=ALL),
    Case("diff", X, 5, 2),
)

test_sorting = against_eager(
    Case("sort", X, 1),
    Case("sort.stable", TIES, stable=True, descending=True, dtypes=ALL),
    Case("sort.stable", HOLES, stable=True, dim=0),
    Case("sort", floats()),
    Case("argsort", X, 0, True),
    Case("topk", X, 3, 1),
    Case("topk", X, 1, 2),
    Case("topk", floats(331, 2), 5, 0, static=True),
    Case("topk", ints(2, 131, high=4), 2, 1, results=[0], static=True, dtypes=NUMBERS),
    Case("topk", HOLES.flatten().repeat(9).clamp(max=-torch.inf), 3, 0, results=[0], static=True),
    Case("topk", HOLES, 6, 1, False, results=[0]),
    Case("topk", X, 8, 1, error="k must be from 0 to 7"),
    Case("kthvalue", X, 2, 1, True),
    Case("median", X, dtypes=NUMBERS),
    Case("median.dim", HOLES, 1),
    Case("nanmedian.dim", HOLES, 0, True),
    Case("nanmedian", HOLES),
    Case("quantile", X, torch.tensor([0.0, 0.3, 1.0]), 1, True),
    Case("quantile.scalar", HOLES, 0.5, 1, interpolation="nearest"),
    Case("nanquantile.scalar", HOLES, 0.6, interpolation="midpoint"),
    Case("mode", TIES, 1, results=[0], dtypes=ALL),
)

SORTED = TIES.sort(1).values

test_searching = against_eager(
    Case("searchsorted.Tensor", SORTED, ints(3, 5, low=-1, high=6).float(), dtypes=NUMBERS),
    Case("searchsorted.Tensor", TIES, TIES, side="right", sorter=TIES.argsort(1), static=True),
    Case("searchsorted.Scalar", SORTED[0], 2, out_int32=True, static=True),
    Case("bucketize.Tensor", extremes(), SORTED[0], right=True, static=True),
    Case("bucketize.Tensor", X, floats(0), static=True),
)

test_moments = against_eager(
    Case("var", X, dtypes=FLOATS),
    Case("var.correction", X + 1000, [1], correction=0, keepdim=True, dtypes=FLOATS[1:2]),
    Case("std.dim", X, [0, -1], False),
    Case("var_mean.correction", X, [2], correction=1.5),
    Case("std_mean.correction", X, [0], correction=4),
    Case("var.correction", floats(0, 2), [0]),
    Case("var", ints(3), error="floating-point"),
    Case("prims::var", X, [1], 1.0),
    Case("histc", X, 5, -2, 2.5),
    Case("histc", X, 7),
)


def distance_backward(p):
    distances = aten._cdist_forward(X, X[:, :2] * 2, p, None)
    return Case("_cdist_backward", floats(3, 7, 2), X, X[:, :2] * 2, p, distances)


test_norms = against_eager(
    *(Case("linalg_vector_norm", X, p, [1], True) for p in (0, 1, 2, -1.5, torch.inf, -torch.inf)),
    Case("norm.Scalar", X, dtypes=FLOATS),
    Case("norm.ScalarOpt_dtype", X, 3, dtype=torch.float64),
    Case("frobenius_norm.dim", X, [0, 2]),
    *(Case("linalg_norm", X, p, [2, 0]) for p in (None, 1, -torch.inf)),
    Case("renorm", X, 2, 1, 6.0),
    Case("dist", X, X[0], 3),
    Case("pairwise_distance", X[0], X[1]),
    Case("cosine_similarity", X, X[:1], 1),
    Case("_cdist_forward", X, X[0, :3], 1.5, None),
    Case("_pdist_forward", X[0]),
    *map(distance_backward, (1.0, 2.0, torch.inf)),
    Case("_pdist_backward", floats(21), X[0], 3.0, aten._pdist_forward(X[0], 3.0)),
)
