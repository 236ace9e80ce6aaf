"""Histograms, segments, fractional pooling and the rarer gradient ops, against eager PyTorch."""

import torch
from oracle import Case, against_eager, bools, floats, ints, without_compiling

aten = torch.ops.aten
X, POINTS = floats(4, 5), floats(30, 2)
TIES, OFFSETS = ints(2, 6, 2, high=3).float(), torch.tensor([[1, 1, 4, 6], [0, 2, 3, 5]])
EDGES, LABELS = torch.tensor([-2.0, 0, 1, 2]), torch.tensor([[3, 0, -1, 1, 2], [4, 4, 1, 0, 2]] * 2)
IMAGE, VOLUME = floats(2, 3, 9, 8), floats(2, 7, 6, 5)


def segment_cases(reduce, **options):
    totals = aten.segment_reduce(TIES, reduce, axis=1, **options)
    yield Case("segment_reduce", TIES, reduce, axis=1, **options)
    yield Case("_segment_reduce_backward", floats(2, 3, 2), totals, TIES, reduce, axis=1, **options)


test_compiled = against_eager(
    Case("histogram.bin_ct", X, 4, weight=X.abs(), density=True),
    Case("segment_reduce", X, "mean", lengths=torch.tensor([1, 0, 3])),
    Case("fractional_max_pool2d", IMAGE, [2, 3], [5, 4], floats(2, 3, 2, low=0, high=1)),
)

test_histograms_and_segments = without_compiling(
    Case("histogram.bins_tensor", torch.cat([EDGES, X[0], torch.tensor([torch.nan])]), EDGES),
    *(Case("histogram.bin_ct", x, 3) for x in (floats(0), floats())),
    Case("_histogramdd_from_bin_cts", POINTS, [2, 3], range=[-1.0, 2.0, 0.0, 3.0], density=True),
    *(c for name in ("sum", "mean", "max", "prod") for c in segment_cases(name, offsets=OFFSETS)),
    *segment_cases("min", lengths=torch.tensor([[0, 2, 4], [3, 3, 0]]), initial=1),
    Case("histogram.bin_ct", X / 0, 3, error="must be finite"),
    Case("segment_reduce", X, "sum", lengths=torch.tensor([1, 1]), error="must add up"),
)

test_gradients = without_compiling(
    Case("fractional_max_pool3d", VOLUME, [2] * 3, [4, 1, 3], floats(1, 2, 3, low=0, high=1)),
    Case("masked_scatter_backward", X, bools(5), [3, 8]),
    Case("_weight_norm_interface_backward", X.flip(0), X, floats(4, 1), X.norm(2, 1, True), 0),
    Case("multi_margin_loss_backward", floats(4), X, LABELS[:, 0], 2, 0.5, floats(5), 0),
    Case("multi_margin_loss_backward", floats(), X[0], LABELS[0, 0], 1, 1),
    Case(
        "multilabel_margin_loss_backward",
        *(floats(), X, LABELS, 1, aten.multilabel_margin_loss_forward(X, LABELS, 1)[1]),
    ),
)
