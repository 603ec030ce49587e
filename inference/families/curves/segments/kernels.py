"""The sums over the ways to cut a sequence, given the score of each segment.

A segment runs from the knot `start` up to the knot `stop`, which it does not hold. A table of `scores` is for the
starts from `first` on: entry [i, j] is the log likelihood of the segment that starts at first + i and has j + 1 knots.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import SEGMENT_DROPPED, SEGMENT_TRUSTED
from epicurus.inference.algorithms.machine import fast_exp, fast_log, inline, kernel, step

LOWEST = -1e300
"""Stands for -inf where it will be subtracted from -inf."""
PARTIAL_RESULTS = 128
"""A maximum or a sum is kept as this many side by side, since one alone would stop a loop from vectorising."""


class Weights(NamedTuple):
    """What a pass fills in. `after` and `log_odds` are rows × (knots + 1), and `sources` has a row's number for each.

    `after` is also kept as `top`, its largest entry at each knot, and `shares`, which is exp(after - top).
    """

    log_odds: np.ndarray
    sources: np.ndarray
    after: np.ndarray
    top: np.ndarray
    shares: np.ndarray


def new_weights(log_odds: np.ndarray, sources: np.ndarray) -> Weights:
    """Those before a pass. Nothing follows the last knot, but in a row that another feeds there must be a segment."""
    after = np.full(log_odds.shape, -np.inf)
    after[(sources < 0) | (sources == np.arange(len(sources))), -1] = 0
    return Weights(log_odds, sources, after, np.maximum(after.max(0), LOWEST), np.exp(after))


@inline
def _scaled(below_peak: float) -> float:
    """exp, but 0 for what is so small that the product of two would be denormal, which is slow."""
    return fast_exp(below_peak) if below_peak > -SEGMENT_DROPPED else 0.0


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
def _scale(left: np.ndarray, right: np.ndarray, peak: float, out: np.ndarray) -> int:
    """out = exp(left + right - peak), up to the last entry that is not 0, or a little further. Returns how far."""
    used = len(left)
    while used > PARTIAL_RESULTS:
        some_left = left[used - PARTIAL_RESULTS : used]
        some_right = right[used - PARTIAL_RESULTS : used]
        kept = 0
        for i in range(len(some_left)):
            kept += some_left[i] + some_right[i] - peak > -SEGMENT_DROPPED
        if kept:
            break
        used -= PARTIAL_RESULTS
    for i in range(used):
        out[i] = _scaled(left[i] + right[i] - peak)
    return used


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """Σ left · right, over the length of `left`. The terms are not negative, so they may be added in any order."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


def _sum(terms: np.ndarray) -> float:
    """Likewise."""
    total = 0.0
    for i in range(len(terms)):
        total += terms[i]
    return total


_dot_in_any_order = step(_dot, fastmath={"contract", "reassoc"})
_sum_in_any_order = step(_sum, fastmath={"reassoc"})


@step
def _log_total(left: np.ndarray, right: np.ndarray, best: bool, terms: np.ndarray, partial: np.ndarray) -> float:
    """log Σ exp(left + right), or with `best` the largest term. `terms` and `partial` are scratch."""
    peak = _largest_sum(left, right, partial)
    if peak == LOWEST:
        return -np.inf
    if best:
        return peak
    return peak + np.log(_sum_in_any_order(terms[: _scale(left, right, peak, terms)]))


@kernel
def fill_weights_after(scores: np.ndarray, first: int, weights: Weights, best: bool) -> None:
    """The log weight of a segment that starts at s and of all that follows, for the starts that `scores` has:

        after[row, s] = log_odds[row, s] + log Σ_t L(the segment from s up to t) · exp(after[sources[row], t])

    A row that is its own source sums over any number of breaks. A row that another feeds has one segment more than that
    one, and a row with a negative source is left alone. With `best`, the maximum takes the place of the sum.

    The rows share one exponential for each t. A sum that is then too small to trust is done again on its own.
    """
    log_odds, sources, after, top, shares = weights
    shared = np.empty(len(top))
    terms = np.empty(len(top))
    partial = np.empty(PARTIAL_RESULTS)
    for start in range(first + len(scores) - 1, first - 1, -1):
        onward = scores[start - first, : len(top) - 1 - start]
        peak = 0.0 if best else _largest_sum(onward, top[start + 1 :], partial)
        used = 0 if best else _scale(onward, top[start + 1 :], peak, shared)
        for row in range(len(after)):
            source = sources[row]
            if source < 0:
                continue
            total = _dot_in_any_order(shared[:used], shares[source, start + 1 :])
            if total > SEGMENT_TRUSTED:
                log_total = peak + np.log(total)
            else:
                log_total = _log_total(onward, after[source, start + 1 :], best, terms, partial)
            after[row, start] = log_odds[row, start] + log_total
            top[start] = max(top[start], after[row, start])
        for row in range(len(after)):
            shares[row, start] = _scaled(after[row, start] - top[start])


@kernel
def heavy_segments(
    scores: np.ndarray, first: int, before: np.ndarray, after: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The start, stop, log probability and score of each segment whose probability under some row is above the floor.

    log P(the segment from s up to t) = its score + log Σ_row exp(before[row, s] + after[row, t])
    """
    knots = after.shape[1] - 1
    starts, stops = np.empty(scores.size, np.int64), np.empty(scores.size, np.int64)
    log_chances, kept_scores = np.empty(scores.size), np.empty(scores.size)
    peaks, totals = np.empty(PARTIAL_RESULTS), np.empty(PARTIAL_RESULTS)
    count = 0
    for start in range(first, first + len(scores)):
        for nearest in range(start + 1, knots + 1, PARTIAL_RESULTS):
            some = scores[start - first, nearest - start - 1 : knots - start][:PARTIAL_RESULTS]
            peaks[:] = LOWEST
            for row in range(len(after)):
                earlier, later = before[row, start], after[row, nearest:]
                for i in range(len(some)):
                    term = earlier + later[i]
                    peaks[i] = term if term > peaks[i] else peaks[i]
            heavy = 0
            for i in range(len(some)):
                heavy += peaks[i] + some[i] > floor
            if not heavy:
                continue

            totals[:] = 0.0
            for row in range(len(after)):
                earlier, later = before[row, start], after[row, nearest:]
                for i in range(len(some)):
                    totals[i] += fast_exp(earlier + later[i] - peaks[i])
            for i in range(len(some)):
                totals[i] = fast_log(totals[i])
            for i in range(len(some)):
                if peaks[i] > LOWEST and peaks[i] + some[i] > floor:
                    starts[count], stops[count] = start, nearest + i
                    log_chances[count], kept_scores[count] = peaks[i] + some[i] + totals[i], some[i]
                    count += 1
    return starts[:count], stops[:count], log_chances[:count], kept_scores[:count]
