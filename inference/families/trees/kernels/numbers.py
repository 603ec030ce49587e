"""The log likelihood of numeric leaves, and what they predict. The formulas are those of `models.likelihoods`.

Leaves are scored a `Batch` at a time, so that the loops over them use vector instructions. A score leaves out the term
that `Training.by_rows` has, and the labels' `log_base`.
"""

import numpy as np

from epicurus.inference.algorithms.machine import fast_log, inline, step
from epicurus.inference.algorithms.machine.stirling import deviance, digamma, log_gamma_rest
from epicurus.models.likelihoods import normal_gamma

from .layout import NORMAL, POISSON, Batch, NumberLeaves
from .shapes import sum_over_shapes

_posterior_rate = inline(normal_gamma.posterior_rate)
_log_fit = inline(normal_gamma.log_fit)


@step
def score_leaves(leaves: NumberLeaves, batch: Batch, count: int) -> None:
    """Fill the first `count` entries of `batch.score`."""
    rows = batch.rows
    total = batch.total
    score = batch.score
    if leaves.kind == NORMAL:
        for i in range(count):
            rate = _posterior_rate(leaves.strength, leaves.rate, rows[i], total[i], batch.second[i])
            score[i] = _log_fit(leaves.shape, rows[i], fast_log(rate))
    elif leaves.kind == POISSON:
        for i in range(count):
            events = max(total[i], 0.0)
            tabled = events < leaves.rests.shape[1]
            rest = leaves.rests[0, np.uint64(events)] if tabled else log_gamma_rest(leaves.shape + events)
            score[i] = deviance(leaves.shape + events, leaves.shape + rows[i] * leaves.mean) + rest
    else:
        sum_over_shapes(leaves, batch, count, np.bool_(False))
        answers = batch.known_scores.answers
        for i in range(count):
            score[i] = answers[batch.place[i], 0]


@step
def predict_leaves(leaves: NumberLeaves, batch: Batch, count: int, mean: np.ndarray, variance: np.ndarray) -> None:
    """Fill the mean and the variance of one more label in each leaf of the batch, in standard units."""
    rows = batch.rows
    total = batch.total
    if leaves.kind == NORMAL:
        for i in range(count):
            rate = _posterior_rate(leaves.strength, leaves.rate, rows[i], total[i], batch.second[i])
            mean[i] = total[i] / (leaves.strength + rows[i])
            variance[i] = rate / (leaves.shape + rows[i] / 2 - 1) * (1 + 1 / (leaves.strength + rows[i]))
    elif leaves.kind == POISSON:
        for i in range(count):
            exposure = leaves.shape / leaves.mean + rows[i]
            mean[i] = (leaves.shape + total[i]) / exposure
            variance[i] = mean[i] * (1 + 1 / exposure)
    else:
        sum_over_shapes(leaves, batch, count, np.bool_(True))
        answers = batch.known_moments.answers
        for i in range(count):
            mean[i] = answers[batch.place[i], 0]
            variance[i] = answers[batch.place[i], 1]


@inline
def score_gradient(leaves: NumberLeaves, rows: float, total: float, second: float) -> tuple[float, float, float]:
    """The derivatives of one leaf's score by the prior's strength, shape and rate. Gamma leaves have none."""
    if leaves.kind == NORMAL:
        rate = _posterior_rate(leaves.strength, leaves.rate, rows, total, second)
        slope = (leaves.shape + rows / 2) / rate
        mean = total / (leaves.strength + rows)
        return -slope * mean * mean / 2, -np.log(rate), -slope
    events = leaves.shape + total
    expected = leaves.shape + rows * leaves.mean
    return 0.0, digamma(events) - np.log(expected) + 1 - events / expected, 0.0
