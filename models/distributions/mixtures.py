"""A mixture of predictions whose components come in blocks, too many to hold at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.logspace import double, log_sum

from .cumulative import cdf_of
from .predictions import DRAWS_AT_ONCE, Prediction, log_defined_of, with_axes

Components = Iterable[tuple[Tensor, Distribution]]
"""A mixture in blocks: log weights (components × 1), and a distribution over components × rows, or one over rows."""

LEAST_DEFINED = -38
"""If the heavy components that have a value on a row have a log weight under this, the light ones are needed too."""


def mixture_moments(weights: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of a mixture. The components are along the first axis, and the arguments broadcast.

    A component of weight zero is left out, even if it has no finite moments.
    """
    shares = weights / weights.sum(0)
    shares = with_axes(shares, means.dim() - shares.dim())
    mean = torch.where(shares > 0, shares * means, 0.0).sum(0)
    spreads = variances + (means - mean) ** 2
    return mean, torch.where(shares > 0, shares * spreads, 0.0).sum(0)


def mixture(
    rows: int,
    components: Callable[[], Components],
    heavy: Callable[[], Components] | None = None,
    event: Sequence[int] = (),
) -> Prediction:
    """A mixture whose components come in blocks. `heavy()` may leave out components that cannot move a mean."""

    def mean_and_variance() -> tuple[Tensor, Tensor]:
        log_weight, mean, variance = moments(rows, (heavy or components)(), event)
        if heavy and (log_weight < LEAST_DEFINED).any():
            _, mean, variance = moments(rows, components(), event)
        return mean, variance

    def log_prob(value: Tensor) -> Tensor:
        log_total, log_weight = log_density(value, components())
        return log_total - log_weight

    def sample(n: int) -> Tensor:
        keys, draws = _sample_by_block(n, rows, event, (heavy or components)())
        return _sample_by_block(n, rows, event, components())[1] if heavy and (keys < LEAST_DEFINED).any() else draws

    def cdf(values: Tensor) -> Tensor:
        log_weight, below = mixture_cdf(values, (heavy or components)())
        return mixture_cdf(values, components())[1] if heavy and (log_weight < LEAST_DEFINED).any() else below

    return Prediction(rows, mean_and_variance, log_prob, sample, cdf, event=event)


def _where_defined(blocks: Components) -> Components:
    """The blocks, with no weight in a row for a component that has no value there."""
    return ((weights + log_defined_of(part).to(weights.device), part) for weights, part in blocks)


def log_weight_defined(rows: int, blocks: Components) -> Tensor:
    """For each row, the log of the weight of the components that have a value there."""
    return log_sum(torch.stack([log_sum(weights, 0).cpu().expand(rows) for weights, _ in _where_defined(blocks)]), 0)


def moments(rows: int, blocks: Components, event: Sequence[int] = ()) -> tuple[Tensor, Tensor, Tensor]:
    """`log_weight_defined`, and a mixture's mean and variance, which are NaN in a row that has no weight.

    Each block is a mixture of its components, and is then mixed with all the blocks before it.
    """
    log_total = double(-math.inf).expand(rows)
    mean = variance = torch.zeros(rows, *event, dtype=torch.float64)
    for log_weights, part in _where_defined(blocks):
        if log_weights.isneginf().all() and rows:
            continue
        means, variances = (each.cpu().expand(len(log_weights), rows, *event) for each in (part.mean, part.variance))
        log_own, *own = _mixed(log_weights.cpu(), means, variances)
        pairs = zip((log_total, mean, variance), (log_own.expand(rows), *own))
        log_total, mean, variance = _mixed(*map(torch.stack, pairs))
    unanswered = with_axes(log_total.isneginf(), len(event))
    return log_total, mean.masked_fill(unanswered, math.nan), variance.masked_fill(unanswered, math.nan)


def _mixed(log_weights: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log total weight, and `mixture_moments`. Where there is no weight, the components count alike."""
    log_total = log_sum(log_weights, 0)
    shares = torch.where(log_total.isneginf(), 0.0, log_weights).softmax(0)
    return log_total, *mixture_moments(shares, means, variances)


def log_density(value: Tensor, blocks: Components) -> Tensor:
    """For each row, log Σ weight · density, and `log_weight_defined`: 2 × rows."""
    totals = []
    for weights, part in _where_defined(blocks):
        # A component with no value on a row may give NaN there.
        terms = torch.where(weights.isneginf(), -math.inf, weights + part.log_prob(value.to(weights.device)))
        totals.append(torch.stack(torch.broadcast_tensors(log_sum(terms, 0), log_sum(weights, 0))).cpu())
    return log_sum(torch.stack(totals), 0)


def mixture_cdf(values: Tensor, blocks: Components) -> tuple[Tensor, Tensor]:
    """`log_weight_defined`, and the weighted mean of the components' cdfs at values that are any number × rows."""
    log_total = double(-math.inf).expand(values.shape[1])
    below = torch.zeros_like(values)
    for weights, part in _where_defined(blocks):
        log_own = log_sum(weights, 0).cpu()
        if log_own.isneginf().all():
            continue
        shares = weights.softmax(0)
        # A component with no value on a row may give NaN there.
        terms = (torch.where(shares > 0, shares * cdf_of(part, each), 0.0) for each in values.to(weights.device))
        own = torch.stack([each.sum(0) for each in terms]).cpu()
        log_total = log_total.logaddexp(log_own)
        below = below.lerp(own, (log_own - log_total).exp().nan_to_num())
    return log_total, below.masked_fill(log_total.isneginf(), math.nan)


def _sample_by_block(n: int, rows: int, event: Sequence[int], blocks: Components) -> tuple[Tensor, Tensor]:
    """The Gumbel-max trick picks each draw's component without seeing them all at once. It gives its keys too."""
    best_keys = torch.full((n, rows), -math.inf, dtype=torch.float64)
    draws = best_keys.new_full((n, rows, math.prod(event)), math.nan)
    for log_weights, part in _where_defined(blocks):
        step = max(1, DRAWS_AT_ONCE // max(math.prod(part.batch_shape), 1))
        for start in range(0, n, step):
            here = slice(start, start + step)
            count = len(draws[here])
            values = part.sample(torch.Size([count])).double().cpu().reshape(count, len(log_weights), *draws.shape[1:])
            gumbels = -torch.empty_like(values[..., 0]).exponential_().log()
            keys, picks = (log_weights.cpu() + gumbels).max(1)
            picked = values.take_along_dim(picks[:, None, :, None], 1)[:, 0]
            draws[here] = torch.where((keys > best_keys[here])[..., None], picked, draws[here])
            best_keys[here] = torch.maximum(best_keys[here], keys)
    return best_keys, draws.view(n, rows, *event)
