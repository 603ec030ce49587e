"""Scoring segments of classes and of counts, and averaging over the segments at each knot.

`running` is statistics × (knots + 1): the sum of the labels' statistics before each knot. So a segment from the knot
`start` up to `stop` has the totals running[:, stop] - running[:, start]. They are whole numbers, so that is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, fast_log, inline, kernel, step
from epicurus.inference.algorithms.machine.log_sums import LogSums, add_terms
from epicurus.inference.algorithms.machine.stirling import deviance, log_gamma_rest

SHARES, RATES = range(2)
"""The kinds of likelihood: `Shares` and `EventRates`."""


class CountLikelihood(NamedTuple):
    """A conjugate likelihood, with its costly functions in tables."""

    kind: int
    shape: float
    by_rows: np.ndarray  # What depends on a segment's number of rows, or of trials, alone.
    log_gamma: np.ndarray  # log Γ(shape + k)
    constant: float  # What every segment adds to the scores below.
    mean: float = 0.0  # The prior's, of a rate; or the share of successes that `log_base` is at, and 0 for classes.


@step
def _score_shares(likelihood: CountLikelihood, failed: np.ndarray, succeeded: np.ndarray, out: np.ndarray) -> None:
    """log B(shape + failures, shape + successes), where `by_rows` is log Γ(2 shape + k). Trials have a base taken off.

    Past the end of the table, which only trials and counted rows reach, those terms would cancel each other's digits.
    """
    shape = likelihood.shape
    share = likelihood.mean
    log_failure = math.log1p(-share)
    log_success = math.log(share) if share else 0.0
    # Classes have no base, so their sum is taken about a share of ½, which is then put back.
    centre = share if share else 0.5
    log_both = math.log1p(-centre) + math.log(centre)
    log_base = 0.0 if share else math.log(2)
    for i in range(len(failed) - 1):
        failures = failed[i + 1] - failed[0]
        successes = succeeded[i + 1] - succeeded[0]
        trials = failures + successes
        if trials < len(likelihood.by_rows):  # An unsigned index needs no test for wrapping.
            of_both = likelihood.log_gamma[np.uint64(failures)] + likelihood.log_gamma[np.uint64(successes)]
            fit = of_both - likelihood.by_rows[np.uint64(trials)] - failures * log_failure - successes * log_success
        else:
            total = trials + 2 * shape
            fit = shape * log_both - trials * log_base - log_gamma_rest(total)
            fit += deviance(failures + shape, total * (1 - centre)) + log_gamma_rest(failures + shape)
            fit += deviance(successes + shape, total * centre) + log_gamma_rest(successes + shape)
        out[i] = likelihood.constant + fit


@step
def _score_rates(likelihood: CountLikelihood, counted: np.ndarray, happened: np.ndarray, out: np.ndarray) -> None:
    """log Γ(a) - a log b + b, for a = shape + events and b = shape + rows · mean, where `by_rows` is log b.

    Past the end of the table, those terms are so large that they would cancel each other's digits.
    """
    shape = likelihood.shape
    for i in range(len(counted) - 1):
        rows = counted[i + 1] - counted[0]
        events = happened[i + 1] - happened[0]
        seen = shape + events
        expected = shape + rows * likelihood.mean
        if events < len(likelihood.log_gamma) and rows < len(likelihood.by_rows):
            fit = likelihood.log_gamma[np.uint64(events)] - seen * likelihood.by_rows[np.uint64(rows)] + expected
        else:
            fit = deviance(seen, expected) + log_gamma_rest(seen)
        out[i] = likelihood.constant + fit


@kernel
def fill_scores(likelihood: CountLikelihood, running: np.ndarray, first: int, scores: np.ndarray) -> None:
    """A table of scores, as in `kernels.py`."""
    for start in range(first, first + len(scores)):
        if likelihood.kind == SHARES:
            _score_shares(likelihood, running[0, start:], running[1, start:], scores[start - first])
        else:
            _score_rates(likelihood, running[0, start:], running[1, start:], scores[start - first])


@inline
def _pooled(one: tuple[float, float, float], other: tuple[float, float, float]) -> tuple[float, float, float]:
    """Two parts of a mixture as one. Each is a weight, a mean, and that weight times a variance."""
    weight = one[0] + other[0]
    if weight == 0:
        return one
    apart = other[1] - one[1]
    # The mean is not one's plus a share of `apart`, which would lose a small mean beside a large one.
    mean = one[0] / weight * one[1] + other[0] / weight * other[1]
    return weight, mean, one[2] + other[2] + one[0] * (other[0] / weight) * apart * apart


@kernel
def mix_at_knots(
    starts: np.ndarray,
    stops: np.ndarray,
    chances: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    out: np.ndarray,
) -> None:
    """Pool each segment into the mixture at every knot that it holds. `out` is knots × 3, as `_pooled` has them.

    The segments of one start are pooled from the longest down, so that each knot is visited once for all of them.
    """
    longer = (0.0, 0.0, 0.0)
    for i in range(len(starts) - 1, -1, -1):
        longer = _pooled(longer, (chances[i], means[i], chances[i] * variances[i]))
        has_shorter = i > 0 and starts[i - 1] == starts[i]
        for knot in range(stops[i - 1] if has_shorter else starts[i], stops[i]):
            out[knot, 0], out[knot, 1], out[knot, 2] = _pooled((out[knot, 0], out[knot, 1], out[knot, 2]), longer)
        if not has_shorter:
            longer = (0.0, 0.0, 0.0)


@kernel
def extreme_rows(values: np.ndarray, rows_before: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The rows with each segment's lowest value and its highest: 2 × segments. One that has no row gets any."""
    extremes = np.empty((2, len(starts)), np.int64)
    lowest = highest = reached = 0
    for i in range(len(starts)):
        if i == 0 or starts[i - 1] != starts[i]:
            lowest = highest = reached = min(rows_before[starts[i]], len(values) - 1)
        while reached < rows_before[stops[i]]:
            lowest = reached if values[reached] < values[lowest] else lowest
            highest = reached if values[reached] > values[highest] else highest
            reached += 1
        extremes[0, i], extremes[1, i] = lowest, highest
    return extremes


@kernel
def add_at_knots(starts: np.ndarray, stops: np.ndarray, terms: np.ndarray, sums: LogSums) -> None:
    """Add exp(each segment's term) at every knot that it holds, from the longest segment of a start down."""
    held = np.empty(len(sums.peaks))
    peak, total, furthest = -np.inf, 0.0, 0
    for i in range(len(starts) - 1, -1, -1):
        furthest = max(furthest, stops[i])
        smaller = fast_exp(-abs(terms[i] - peak))
        total = total * smaller + 1 if terms[i] > peak else total + smaller
        peak = max(peak, terms[i])
        has_shorter = i > 0 and starts[i - 1] == starts[i]
        log_total = peak + fast_log(max(total, 1.0))
        for knot in range(stops[i - 1] if has_shorter else starts[i], stops[i]):
            held[knot] = log_total
        if not has_shorter:
            add_terms(held[starts[i] : furthest], sums.peaks[starts[i] :], sums.totals[starts[i] :])
            peak, total, furthest = -np.inf, 0.0, 0


@step
def add_runs(firsts: np.ndarray, lengths: np.ndarray, terms: np.ndarray, sums: LogSums) -> None:
    """Add exp(terms), which are in runs of these lengths, to the sums from each run's first on."""
    done = 0
    for i in range(len(firsts)):
        add_terms(terms[done : done + lengths[i]], sums.peaks[firsts[i] :], sums.totals[firsts[i] :])
        done += lengths[i]
