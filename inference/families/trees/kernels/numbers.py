"""The log likelihood of numeric leaves, and what they predict. The formulas are those of `models.likelihoods`.

Leaves are scored a `Batch` at a time, so that the loops over them use vector instructions. A score leaves out the term
that `Training.by_rows` has, and the labels' `log_base`.
"""

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.machine import LANES, fast_exp, fast_log, inline, step
from epicurus.inference.algorithms.machine.stirling import deviance, digamma, log_gamma_rest, stirling_rest
from epicurus.models.likelihoods import gamma, normal_gamma

from .layout import NEVER, NORMAL, POISSON, Batch, BySize, NumberLeaves

SIZE_CLASSES = (3.0, 12.0, 48.0, 200.0, np.inf)
"""The most rows in each class into which gamma leaves are sorted."""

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
        of_empty_leaf = leaves.ceiling + np.log(len(leaves.shapes))
        for i in range(count):
            score[i] = of_empty_leaf
        by_size = batch.by_size
        for i in range(_sum_over_shapes(leaves, batch, count, np.bool_(False))):
            score[by_size.place[i]] = by_size.largest[i] + fast_log(by_size.ratio[i])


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
        by_size = batch.by_size
        for i in range(_sum_over_shapes(leaves, batch, count, np.bool_(True))):
            own_mean = by_size.mean[i] / by_size.ratio[i]
            mean[by_size.place[i]] = own_mean
            variance[by_size.place[i]] = by_size.square[i] / by_size.ratio[i] - own_mean * own_mean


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


@inline
def _sort_by_size(batch: Batch, count: int, with_empty: bool) -> int:
    """Fill `batch.by_size` with the leaves and with sums of no terms, and count them."""
    own = batch.by_size
    listed = np.uint64(0)
    above = -1.0 if with_empty else 0.0
    for most in SIZE_CLASSES:
        for i in range(count):  # With no branch, as it could not be foreseen.
            own.place[listed] = i
            listed += np.uint64((batch.rows[i] > above) & (batch.rows[i] <= most))
        above = most
    for i in range(listed):
        own.rows[i] = batch.rows[own.place[i]]
        own.total[i] = max(batch.total[own.place[i]], 0.0)
        own.second[i] = batch.second[own.place[i]]
    for i in range(_whole_vectors(np.int64(listed))):
        rows = own.rows[i]
        own.misfit[i] = rows * fast_log(own.total[i] / rows) - own.second[i] if own.total[i] * rows > 0 else NEVER
        own.largest[i] = NEVER
        own.ratio[i] = own.mean[i] = own.square[i] = 0.0
    return int(np.int64(listed))


@inline
def _log_peak(leaves: NumberLeaves, own: BySize, index: int, i: int) -> float:
    """A bound on a leaf's term for one shape: its likelihood at the best mean, which no average over means exceeds."""
    return own.rows[i] * leaves.by_shape[index] - leaves.shapes[index] * own.misfit[i] + leaves.ceiling


@step
def _sum_over_shapes(leaves: NumberLeaves, batch: Batch, count: int, with_moments: bool) -> int:
    """Fill the sums in `batch.by_size`, and count its leaves. Only `with_moments` are the empty ones among them.

    The larger a leaf, the fewer shapes it can have. So a shape is tried only as far along the leaves as it matters, and
    the first to be tried is the one that best fits the largest leaf.
    """
    own = batch.by_size
    listed = _sort_by_size(batch, count, with_moments)
    last = max(listed - 1, 0)
    shapes = len(leaves.shapes)
    first = 0
    while first + 1 < shapes and _log_peak(leaves, own, first + 1, last) > _log_peak(leaves, own, first, last):
        first += 1

    for turn in range(shapes):
        index = np.uint64(first - turn if turn <= first else turn)
        needed = 0
        for i in range(listed):
            needed = max(needed, i + 1 if _log_peak(leaves, own, index, i) > own.largest[i] - NEGLIGIBLE else 0)
        if needed:
            _fill_terms(leaves, index, own, _whole_vectors(needed))
            _add_terms(leaves, leaves.shapes[index], own, _whole_vectors(needed), with_moments)
    return listed


@inline
def _fill_terms(leaves: NumberLeaves, index: int, own: BySize, count: int) -> None:
    """Each leaf's log term for one shape."""
    shape = leaves.shapes[index]
    by_shape = leaves.by_shape[index]
    rows = own.rows
    term = own.term
    tabled = leaves.rests.shape[1]
    if leaves.outgrows_table:
        for i in range(count):
            weight, _ = _given_shape(leaves.strength, shape, rows[i], 0.0)
            term[i] = stirling_rest(weight, fast_log(weight))
    for i in range(count):
        if rows[i] < tabled:
            term[i] = leaves.rests[index, np.uint32(np.int32(rows[i]))]
    for i in range(count):
        weight, size = _given_shape(leaves.strength, shape, rows[i], own.total[i])
        term[i] += shape * own.second[i] + rows[i] * by_shape + weight * fast_log(weight / size)


@inline
def _add_terms(leaves: NumberLeaves, shape: float, own: BySize, count: int, with_moments: bool) -> None:
    """Add each leaf's term to its sums."""
    if with_moments:
        for i in range(count):
            of_sum, of_term = _scales(own, i)
            weight, size = _given_shape(leaves.strength, shape, own.rows[i], own.total[i])
            mean, square = _next_moments(shape, weight, size)
            own.mean[i] = own.mean[i] * of_sum + mean * of_term
            own.square[i] = own.square[i] * of_sum + square * of_term
    for i in range(count):
        of_sum, of_term = _scales(own, i)
        own.ratio[i] = own.ratio[i] * of_sum + of_term
        own.largest[i] = own.term[i] if own.term[i] > own.largest[i] else own.largest[i]


@inline
def _scales(own: BySize, i: int) -> tuple[float, float]:
    """The largest term so far and the one at hand, each over the larger of the two."""
    gain = own.term[i] - own.largest[i]
    smaller = fast_exp(-abs(gain))
    return (smaller if gain > 0 else 1.0), (1.0 if gain > 0 else smaller)
