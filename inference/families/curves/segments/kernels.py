"""The forward pass over the ways to cut a sequence. The backward pass is the same on the sequence reversed.

`running` is statistics × (knots + 1): the sum of the labels' statistics before each knot. So a segment from the knot
`start` up to `stop` has the totals running[:, stop] - running[:, start].
"""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, step
from epicurus.inference.algorithms.machine.stirling import deviance, log_gamma_rest
from epicurus.models.likelihoods import normal_gamma

SHARES, RATES, MEANS = range(3)
"""The kinds of likelihood: `Shares`, `EventRates` and `MeanAndVariance`."""

LOWEST = -1e300
"""Stands for -inf where it will be subtracted from -inf."""
PARTIAL_RESULTS = 128
"""A maximum or a sum is kept as this many side by side, since one alone would stop a loop from vectorising."""

_posterior_rate = inline(normal_gamma.posterior_rate)
_log_fit = inline(normal_gamma.log_fit)


class SegmentLikelihood(NamedTuple):
    """A conjugate likelihood, with its costly functions in tables. Each kind reads only the fields that it has."""

    kind: int
    shape: float
    by_rows: np.ndarray  # What depends on a segment's number of rows, or of trials, alone.
    log_gamma: np.ndarray = np.zeros(0)  # log Γ(shape + k), or for rates its `log_gamma_rest`.
    rate: float = 0.0
    strength: float = 0.0
    constant: float = 0.0  # What every segment adds to the scores below.


@inline
def _log_gamma(table: np.ndarray, offset: float, count: float) -> float:
    """log Γ(offset + count), from its table if that is long enough. An unsigned index needs no test for wrapping."""
    return table[np.uint64(count)] if count < len(table) else math.lgamma(offset + count)


@step
def _score_shares(likelihood: SegmentLikelihood, running: np.ndarray, stop: int, out: np.ndarray) -> None:
    """log B(shape + failures, shape + successes), where `by_rows` is log Γ(2 shape + k)."""
    failures_before, successes_before = running[0], running[1]
    shape = likelihood.shape
    for start in range(stop):
        failures = failures_before[stop] - failures_before[start]
        successes = successes_before[stop] - successes_before[start]
        out[start] = (
            _log_gamma(likelihood.log_gamma, shape, failures)
            + _log_gamma(likelihood.log_gamma, shape, successes)
            - _log_gamma(likelihood.by_rows, 2 * shape, failures + successes)
        )


@step
def _score_rates(likelihood: SegmentLikelihood, running: np.ndarray, stop: int, out: np.ndarray) -> None:
    """`EventRates.log_marginal`, where `by_rows` is shape + k · the prior's mean."""
    rows_before, events_before = running[0], running[1]
    shape = likelihood.shape
    for start in range(stop):
        rows = rows_before[stop] - rows_before[start]
        events = events_before[stop] - events_before[start]
        table = likelihood.log_gamma
        rest = table[np.uint64(events)] if events < len(table) else log_gamma_rest(shape + events)
        out[start] = deviance(shape + events, likelihood.by_rows[np.uint64(rows)]) + rest


@step
def _score_means(likelihood: SegmentLikelihood, running: np.ndarray, stop: int, out: np.ndarray) -> None:
    """The normal-inverse-gamma marginal, where `by_rows` is `MeanAndVariance.log_by_rows`."""
    rows_before, total_before, squares_before = running[0], running[1], running[2]
    for start in range(stop):
        rows = rows_before[stop] - rows_before[start]
        total = total_before[stop] - total_before[start]
        squares = squares_before[stop] - squares_before[start]
        rate = _posterior_rate(likelihood.strength, likelihood.rate, rows, total, squares)
        out[start] = likelihood.by_rows[np.uint64(rows)] + _log_fit(likelihood.shape, rows, np.log(rate))


@step
def _largest_sum(left: np.ndarray, right: np.ndarray, partial: np.ndarray) -> float:
    """max(left + right), or LOWEST. `partial` is scratch."""
    width = min(len(partial), len(left))
    for i in range(width):
        partial[i] = LOWEST
    for first in range(0, len(left), width):
        some_left = left[first : first + width]
        some_right = right[first : first + width]
        for i in range(len(some_left)):
            term = some_left[i] + some_right[i]
            partial[i] = term if term > partial[i] else partial[i]
    peak = LOWEST
    for i in range(width):
        peak = max(peak, partial[i])
    return peak


@step
def _total_over_peak(left: np.ndarray, right: np.ndarray, peak: float, partial: np.ndarray) -> float:
    """Σ exp(left + right - peak). `partial` is scratch."""
    width = min(len(partial), len(left))
    for i in range(width):
        partial[i] = 0.0
    for first in range(0, len(left), width):
        some_left = left[first : first + width]
        some_right = right[first : first + width]
        for i in range(len(some_left)):
            partial[i] += fast_exp(some_left[i] + some_right[i] - peak)
    total = 0.0
    for i in range(width):
        total += partial[i]
    return total


@kernel
def fill_weights_before(
    likelihood: SegmentLikelihood,
    running: np.ndarray,
    log_odds: np.ndarray,
    sources: np.ndarray,
    best: bool,
    before: np.ndarray,
    stops: tuple[int, int],
) -> None:
    """The log weight of all that comes before a segment that starts at t, for t in the range `stops`:

        before[row, t] = log_odds[row, t] + log Σ_s exp(before[sources[row], s]) · L(the segment from s up to t)

    A row that is its own source sums over any number of breaks. A row that another feeds has one segment more than that
    one, and a row with a negative source is left alone. With `best`, the maximum takes the place of the sum.
    """
    scores = np.empty(running.shape[1])
    partial = np.empty(PARTIAL_RESULTS)
    for stop in range(stops[0], stops[1]):
        if likelihood.kind == SHARES:
            _score_shares(likelihood, running, stop, scores)
        elif likelihood.kind == RATES:
            _score_rates(likelihood, running, stop, scores)
        else:
            _score_means(likelihood, running, stop, scores)
        for row in range(len(before)):
            if sources[row] < 0:
                continue
            earlier = before[sources[row], :stop]
            combined = _largest_sum(earlier, scores[:stop], partial)
            if combined == LOWEST:
                combined = -np.inf
            elif not best:
                combined += np.log(_total_over_peak(earlier, scores[:stop], combined, partial))
            before[row, stop] = log_odds[row, stop] + likelihood.constant + combined
