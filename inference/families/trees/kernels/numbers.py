"""The log likelihood of numeric leaves, and what they predict. The formulas are those of `models.likelihoods`.

Leaves are scored a `Batch` at a time, so that the loops over them use vector instructions. A score leaves out the term
that `Training.by_rows` has, and the labels' `log_base`.
"""

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.machine import LANES, fast_exp, fast_log, inline, step
from epicurus.inference.algorithms.machine.stirling import deviance, digamma, log_gamma_rest, stirling_rest
from epicurus.models.likelihoods import gamma, normal_gamma

from .layout import NEVER, NORMAL, POISSON, Batch, NumberLeaves

_posterior_rate = inline(normal_gamma.posterior_rate)
_log_fit = inline(normal_gamma.log_fit)
_given_shape = inline(gamma.given_shape)
_next_moments = inline(gamma.next_moments)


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
        _sum_over_shapes(leaves, batch, count)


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
        _average_over_shapes(leaves, batch, count, mean, variance)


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


@inline
def _whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@step
def _sum_over_shapes(leaves: NumberLeaves, batch: Batch, count: int) -> None:
    """Gamma leaves' scores. While the sum grows, `batch.score` is its largest term, and `batch.ratio` the multiple.

    The shapes are taken from the one that best fits the first leaf, which lets more of the others be skipped.
    """
    largest = batch.score
    ratio = batch.ratio
    for i in range(_whole_vectors(count)):
        rows = batch.rows[i]
        total = max(batch.total[i], 0.0)
        batch.total[i] = total
        batch.misfit[i] = rows * fast_log(total / rows) - batch.second[i] if total > 0 and rows > 0 else NEVER
        largest[i] = NEVER
        ratio[i] = 0.0

    shapes = len(leaves.shapes)
    first = 0
    while first + 1 < shapes and _log_peak(leaves, batch, first + 1, 0) > _log_peak(leaves, batch, first, 0):
        first += 1
    for turn in range(first, first + shapes):
        if _fill_terms(leaves, turn if turn < shapes else turn - shapes, batch, count):
            for i in range(_whole_vectors(count)):
                gain = batch.term[i] - largest[i]
                smaller = fast_exp(-abs(gain))
                ratio[i] = ratio[i] * smaller + 1 if gain > 0 else ratio[i] + smaller
                largest[i] = batch.term[i] if gain > 0 else largest[i]
    for i in range(_whole_vectors(count)):
        batch.score[i] = largest[i] + fast_log(ratio[i])


@inline
def _log_peak(leaves: NumberLeaves, batch: Batch, shape: int, i: int) -> float:
    """A bound on a leaf's term for one shape: its likelihood at the best mean, which no average over means exceeds."""
    return batch.rows[i] * leaves.by_shape[shape] - leaves.shapes[shape] * batch.misfit[i] + leaves.ceiling


@step
def _fill_terms(leaves: NumberLeaves, index: int, batch: Batch, count: int) -> bool:
    """Fill `batch.term` with each leaf's log term for one shape, unless it is negligible beside every `batch.score`."""
    matters = False
    for i in range(count):
        matters |= _log_peak(leaves, batch, index, i) > batch.score[i] - NEGLIGIBLE
    if not matters:
        return False

    shape = leaves.shapes[index]
    by_shape = leaves.by_shape[index]
    rows = batch.rows
    term = batch.term
    tabled = leaves.rests.shape[1]
    if leaves.outgrows_table:
        for i in range(_whole_vectors(count)):
            weight, _ = _given_shape(leaves.strength, shape, rows[i], 0.0)
            term[i] = stirling_rest(weight, fast_log(weight))
    for i in range(count):
        if rows[i] < tabled:
            term[i] = leaves.rests[index, np.uint32(np.int32(rows[i]))]
    for i in range(_whole_vectors(count)):
        weight, size = _given_shape(leaves.strength, shape, rows[i], batch.total[i])
        term[i] += shape * batch.second[i] + rows[i] * by_shape + weight * fast_log(weight / size)
    return True


@step
def _average_over_shapes(
    leaves: NumberLeaves, batch: Batch, count: int, mean: np.ndarray, variance: np.ndarray
) -> None:
    """`predict_leaves` for gamma leaves. Until the end, `variance` is the mean of the square."""
    _sum_over_shapes(leaves, batch, count)
    for i in range(count):
        mean[i] = variance[i] = batch.ratio[i] = 0.0
    for index in range(len(leaves.shapes)):
        if _fill_terms(leaves, index, batch, count):
            shape = leaves.shapes[index]
            for i in range(count):
                chance = fast_exp(batch.term[i] - batch.score[i])
                weight, size = _given_shape(leaves.strength, shape, batch.rows[i], batch.total[i])
                own_mean, own_square = _next_moments(shape, weight, size)
                batch.ratio[i] += chance
                mean[i] += chance * own_mean
                variance[i] += chance * own_square
    for i in range(count):
        # The chances add up to 1 but for rounding, which a small variance would magnify.
        mean[i] /= batch.ratio[i]
        variance[i] = variance[i] / batch.ratio[i] - mean[i] * mean[i]
