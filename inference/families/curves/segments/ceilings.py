"""A quick bound on the evidence of a sequence of lines, so that improbable trends and correlations need no full sum.

The knots are cut into *stretches*. A segment that crosses a cut is in several pieces, and no line and variance fit it
better than each piece's own best. So the sum over all the ways to place breaks is at most the product of the stretches'
own sums, in which the pieces at both ends are scored by their best fits. That takes 1 / stretches of the work.

The best precision τ of a tiny piece would be infinite. So each piece is charged exp(-τ · rate · share / stretches),
which the prior of τ, Gamma(shape, rate), repays by at most (1 - share)^(-shape) for a segment. With a share of
1 / (1 + shape), that is under e.
"""

import math

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel
from epicurus.inference.resources import spans
from epicurus.models.families.curves.scatter import TINY, Scatter

from .kernels import fill_weights_after, new_weights
from .line_kernels import EMPTY, FIELDS, KnotScatters, LinePrior, extended, fill_scores, joined, scatter_at
from .sequence import SEGMENTS_AT_ONCE

ROUNDING = 1e-9
"""This share of a piece's sum of squares is more than rounding can have added to its residual."""


@inline
def _best_fit(points: Scatter[float], sloped: float, least_rate: float) -> float:
    """The most that a piece can add to a score."""
    if points.rows == 0:
        return 0.0
    residual = (1 - ROUNDING) * points.zz - sloped * points.xz * (points.xz / (points.xx + TINY))
    half = points.rows / 2
    return points.log_stretch + half * (math.log(half / (least_rate + max(residual, 0.0) / 2)) - 1)


@kernel
def end_pieces(series: KnotScatters, first: int, last: int, sloped: float, least_rate: float) -> np.ndarray:
    """The best fits of the pieces from `first` up to each later knot, and of those from each knot up to `last`."""
    fits = np.empty((2, last - first))
    opening = continuing = EMPTY
    for knot in range(first, last):
        opening = extended(opening, series.opened, series.linked, knot)
        continuing = joined(continuing, scatter_at(series.linked, knot * FIELDS, 1))
        fits[0, knot - first] = max(_best_fit(opening, sloped, least_rate), _best_fit(continuing, sloped, least_rate))
    opening = continuing = EMPTY
    for knot in range(last - 1, first - 1, -1):
        own = scatter_at(series.opened, knot * FIELDS, 1)
        if own.rows:
            opening = joined(own, continuing)
            continuing = joined(scatter_at(series.linked, knot * FIELDS, 1), continuing)
        fits[1, knot - first] = _best_fit(opening, sloped, least_rate)
    return fits


def log_ceilings(series: KnotScatters, prior: LinePrior, log_odds: np.ndarray, length: int) -> np.ndarray:
    """For each row of log odds, the bound on what a pass would find, from stretches of so many knots."""
    stretches = spans(len(series.positions), length)
    share = 1 / (1 + prior.shape)
    repaid = -prior.shape * math.log1p(-share)
    total = np.zeros(len(log_odds))
    for first, last in stretches:
        firsts, lasts = end_pieces(series, first, last, prior.sloped, prior.rate * share / len(stretches))
        after = _after(series, prior, log_odds[:, first : last + 1], first, lasts + repaid)
        at_cut = np.logaddexp(log_odds[:, first], 0.0) if first else 0.0  # A break there, or none.
        total += at_cut + repaid + np.logaddexp.reduce(firsts + after[:, 1:], axis=1)
    return total


def _after(series: KnotScatters, prior: LinePrior, log_odds: np.ndarray, first: int, lasts: np.ndarray) -> np.ndarray:
    """A pass over the stretch from `first` on, in which the segments that reach its end have the scores `lasts`."""
    knots = len(lasts)
    last = first + knots
    up_to_last = series._replace(positions=series.positions[:last], examples_before=series.examples_before[: last + 1])
    weights = new_weights(np.ascontiguousarray(log_odds), np.arange(len(log_odds)))
    for low, high in reversed(spans(knots, SEGMENTS_AT_ONCE // knots)):
        scores = np.empty((high - low, knots - low))
        fill_scores(up_to_last, prior, first + low, scores)
        starts = np.arange(low, high)
        scores[starts - low, knots - 1 - starts] = lasts[low:high]
        fill_weights_after(scores, low, weights, False)
    return weights.after
