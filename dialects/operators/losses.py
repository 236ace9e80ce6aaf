"""Loss functions and their gradients."""

from __future__ import annotations

import math

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators.attention import log_softmax
from torchsmelt.dialects.operators.checks import require_probabilities
from torchsmelt.dialects.operators.indexing import gather
from torchsmelt.dialects.operators.scatter import scatter
from torchsmelt.dialects.operators.statistics import pairwise_distance
from torchsmelt.dialects.operators.views import at_least
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where

_NONE, _MEAN, _SUM = range(3)
_LOWEST_LOG = -100


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    require(reduction in (_NONE, _MEAN, _SUM), f"expected a reduction from 0 to 2, got {reduction}")
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


def _chained(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    return grad * slopes / (slopes.numel() if reduction == _MEAN else 1)


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * weight


def _softplus(x: Tensor) -> Tensor:
    return x.maximum(0) + (-x.abs()).exp().log1p()


@composite("aten.mse_loss")
def mse_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced((x - target) * (x - target), reduction)


@composite("aten.mse_loss_backward")
def mse_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _chained(grad, 2 * (x - target), reduction)


@composite("aten.l1_loss", "aten.smooth_l1_loss")
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int, beta: float = 0.0) -> Tensor:
    gap = (x - target).abs()
    losses = where(gap < beta, gap * gap / (2 * beta), gap - beta / 2) if beta else gap
    return _reduced(losses, reduction)


@composite("aten.smooth_l1_loss_backward")
def smooth_l1_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    return _chained(grad, ((x - target) / beta).clamp(-1, 1), reduction)


@composite("aten.huber_loss")
def huber_loss(x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    require(delta > 0, f"delta must be positive, got {delta}")
    return smooth_l1_loss(x, target, reduction, delta) * delta


@composite("aten.huber_loss_backward")
def huber_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float
) -> Tensor:
    return _chained(grad, (x - target).clamp(-delta, delta), reduction)


@composite("aten.binary_cross_entropy")
def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    require_probabilities(x)
    require_probabilities(target)
    yes, no = x.log().maximum(_LOWEST_LOG), (-x).log1p().maximum(_LOWEST_LOG)
    return _reduced(_weighted((target - 1) * no - target * yes, weight), reduction)


@composite("aten.binary_cross_entropy_backward")
def binary_cross_entropy_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return _chained(grad, _weighted((x - target) / (x * (1 - x)).maximum(1e-12), weight), reduction)


@composite("aten.binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, positive_weight: Tensor | None, reduction: int
) -> Tensor:
    scale = None if positive_weight is None else (positive_weight - 1) * target + 1
    losses = ((1 - target).rounded() * x).rounded() + _weighted(_softplus(-x), scale).rounded()
    return _reduced(_weighted(losses, weight), reduction).to(target.dtype)


@composite("aten.soft_margin_loss")
def soft_margin_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced((-x * target).exp().log1p(), reduction).to(x.dtype)


@composite("aten.soft_margin_loss_backward")
def soft_margin_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _chained(grad, -target / (1 + (x * target).exp()), reduction)


@composite("aten.kl_div")
def kl_div(x: Tensor, target: Tensor, reduction: int, is_log_target: bool) -> Tensor:
    if is_log_target:
        return _reduced(target.exp() * (target - x), reduction)
    return _reduced(where(target == 0, 0, target * target.log()) - target * x, reduction)


def _margin_gradient(grad: Tensor, slopes: Tensor, x: Tensor, reduction: int) -> Tensor:
    """`slopes` has a row for each sample, whose loss is a mean over the classes."""
    samples, classes = slopes.shape
    slopes = slopes / (samples * classes if reduction == _MEAN else classes)
    return (grad.reshape((grad.numel(), 1)) * slopes).reshape(x.shape)


@composite("aten.multi_margin_loss_backward")
def multi_margin_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    p: float,
    margin: float,
    weight: Tensor | None,
    reduction: int,
) -> Tensor:
    scores, labels = at_least(2, x), target.reshape((target.numel(), 1))
    is_label = semantics.iota(scores.shape[1]) == labels
    gaps = margin - gather(scores, 1, labels) + scores
    slopes = where((gaps > 0) & ~is_label, gaps * 2 if p == 2 else 1, 0).to(x.dtype)
    slopes = _weighted(slopes, None if weight is None else weight.flatten().index([labels]))
    return _margin_gradient(grad, where(is_label, -slopes.sum(1, True), slopes), x, reduction)


@composite("aten.multilabel_margin_loss_backward")
def multilabel_margin_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_label: Tensor
) -> Tensor:
    scores, labels, is_label = (at_least(2, each) for each in (x, target, is_label))
    is_listed = (labels < 0).to(DType.int64).scan("add", 1) == 0
    labels = where(is_listed, labels, 0)
    gaps = 1 - gather(scores, 1, labels).unsqueeze(2) + scores.unsqueeze(1)
    pairs = ((gaps > 0) & is_listed.unsqueeze(2) & (is_label == 0).unsqueeze(1)).to(x.dtype)
    slopes = scatter(pairs.sum(1), 1, labels, -pairs.sum(2), "add")
    return _margin_gradient(grad, slopes, x, reduction)


def _class_dim(x: Tensor) -> int:
    require(x.ndim > 0, "expected scores with a dim of classes")
    return min(x.ndim - 1, 1)


def _labels(
    x: Tensor, target: Tensor, weight: Tensor | None, ignored: Size
) -> tuple[Tensor, Tensor]:
    """Each sample's class, which is 0 if it is ignored, and its weight."""
    dim = _class_dim(x)
    target = target.to(DType.int64) if x.ndim > 1 else target.to(DType.int64).reshape(())
    require(target.ndim == x.ndim - 1, f"expected a target of rank {x.ndim - 1}, got {target.ndim}")
    for own, other in zip(target.shape, x.shape[:dim] + x.shape[dim + 1 :], strict=True):
        message = f"the target has the size {own} where the scores have {other}"
        semantics.same_size(own, other, message)
    labels = where(target == ignored, 0, target)
    weights = (
        semantics.as_tensor(1, x.dtype) if weight is None else weight.index([labels], wrap=False)
    )
    return labels, where(target == ignored, 0, weights)


@composite("aten.nll_loss_forward", "aten.nll_loss2d_forward")
def nll_loss_forward(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size
) -> tuple[Tensor, Tensor]:
    labels, weights = _labels(x, target, weight, ignored)
    scores = gather(x, _class_dim(x), labels.unsqueeze(_class_dim(x))).reshape(labels.shape)
    losses = where(target.reshape(labels.shape) == ignored, 0, -scores * weights)
    if reduction == _NONE and x.ndim > 1:
        return losses, semantics.full((), 0, x.dtype)
    total = _reduced(losses, reduction and _SUM)
    return total / weights.sum() if reduction == _MEAN else total, weights.sum()


@composite("aten.nll_loss", "aten.nll_loss2d", "aten.nll_loss_nd")
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size
) -> Tensor:
    return nll_loss_forward(x, target, weight, reduction, ignored)[0]


@composite("aten.nll_loss_backward", "aten.nll_loss2d_backward")
def nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: Size,
    total_weight: Tensor,
) -> Tensor:
    dim = _class_dim(x)
    labels, weights = _labels(x, target, weight, ignored)
    slopes = where(
        weights == 0, 0, -weights * (grad / total_weight if reduction == _MEAN else grad)
    )
    is_label = labels.unsqueeze(dim) == semantics.iota(x.shape[dim], dim, x.ndim)
    return where(is_label, slopes.unsqueeze(dim), 0)


@composite("aten.cross_entropy_loss")
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: Size,
    smoothing: float,
) -> Tensor:
    dim = _class_dim(x)
    classes, scores = x.shape[dim], log_softmax(x, dim)
    per_class = None if weight is None else weight.reshape((classes, *[1] * (x.ndim - dim - 1)))
    if target.dtype.is_floating_point:
        if smoothing:
            target = target * (1 - smoothing) + smoothing / semantics.as_tensor(classes, x.dtype)
        return _reduced(-_weighted(scores * target, per_class).sum(dim), reduction)
    loss, total_weight = nll_loss_forward(scores, target, weight, reduction, ignored)
    if not smoothing:
        return loss
    spread = where(target == ignored, 0, -_weighted(scores, per_class).sum(dim))
    spread = spread.sum() / total_weight if reduction == _MEAN else _reduced(spread, reduction)
    return loss * (1 - smoothing) + spread * smoothing / classes


@composite("aten.poisson_nll_loss")
def poisson_nll_loss(
    x: Tensor, target: Tensor, is_log: bool, with_stirling: bool, eps: float, reduction: int
) -> Tensor:
    losses = x.exp() - target * x if is_log else x - target * (x + eps).log()
    if with_stirling:
        stirling = target * target.log() - target + (target * math.tau).log() / 2
        losses = losses + where(target <= 1, 0, stirling)
    return _reduced(losses, reduction)


@composite("aten.margin_ranking_loss")
def margin_ranking_loss(
    x: Tensor, y: Tensor, target: Tensor, margin: float, reduction: int
) -> Tensor:
    return _reduced((-target * (x - y) + margin).maximum(0), reduction)


@composite("aten.cosine_embedding_loss")
def cosine_embedding_loss(
    x: Tensor, y: Tensor, target: Tensor, margin: float, reduction: int
) -> Tensor:
    cosine = (x * y).sum(-1) / (((x * x).sum(-1) + 1e-12) * ((y * y).sum(-1) + 1e-12)).sqrt()
    apart = where(target == -1, (cosine - margin).maximum(0), 0)
    return _reduced(where(target == 1, 1 - cosine, apart), reduction)


@composite("aten.hinge_embedding_loss")
def hinge_embedding_loss(x: Tensor, target: Tensor, margin: float, reduction: int) -> Tensor:
    apart = where(target != 1, (margin - x).maximum(0), 0)
    return _reduced(apart + where(target != -1, x, 0), reduction)


@composite("aten.triplet_margin_loss")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: int,
) -> Tensor:
    near, far = (
        pairwise_distance(anchor, x, p, eps, False).rounded() for x in (positive, negative)
    )
    far = far.minimum(pairwise_distance(positive, negative, p, eps, False)) if swap else far
    return _reduced(((margin + near).rounded() - far.rounded()).maximum(0), reduction)
