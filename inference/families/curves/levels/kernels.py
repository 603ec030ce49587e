"""The forward pass along a chain of levels. The backward pass is the same on the chain reversed.

One step takes a `source`, which has a log weight for each old level, to one for each new level:

    out[new] = log Σ_old exp(source[old] + log_steps[start - old · stride + new])

A step's weight depends only on the rise, so the matrix of old × new levels is never stored. Its rows are windows into
one table by rise, each `stride` before the last.
"""

import numpy as np

from epicurus.inference.algorithms.cutoffs import CHAIN_DROPPED, CHAIN_TERM, CHAIN_TRUSTED
from epicurus.inference.algorithms.machine import fast_exp, kernel, step

LIFT = 2.0**496
"""Both factors of a product are scaled to at most this. Then none is denormal, which is slow, and no sum overflows."""
LOWEST = -1e300
"""Stands for -inf where it will be subtracted from -inf."""
ROWS_AT_ONCE = 4
"""Old levels that are added in one sweep, which loads and stores each sum a quarter as often."""


@step
def _best_step(source: np.ndarray, log_steps: np.ndarray, start: int, stride: int, out: np.ndarray) -> None:
    """One step with the maximum in place of the sum."""
    for new in range(len(out)):
        out[new] = -np.inf
    for old in range(len(source)):
        so_far = source[old]
        if so_far == -np.inf:
            continue
        row = log_steps[start - old * stride :]
        for new in range(len(out)):
            term = so_far + row[new]
            out[new] = term if term > out[new] else out[new]  # Unlike max, this compiles to a vector instruction.


@step
def _scaled_sums(
    source: np.ndarray, steps: np.ndarray, start: int, stride: int, out: np.ndarray, scaled: np.ndarray
) -> float:
    """out[new] = LIFT · Σ_old exp(source[old] - peak) · steps[...], with no logarithm. Returns the source's peak.

    `scaled` is scratch, with zeros past the last level.
    """
    levels = len(source)
    peak = LOWEST
    for old in range(levels):
        peak = max(peak, source[old])
    for old in range(levels):
        below_peak = source[old] - peak
        scaled[old] = LIFT * fast_exp(below_peak) if below_peak > -CHAIN_DROPPED else 0.0
        out[old] = 0.0

    last = levels - 1
    for old in range(0, levels, ROWS_AT_ONCE):
        weight0, weight1, weight2, weight3 = scaled[old], scaled[old + 1], scaled[old + 2], scaled[old + 3]
        if weight0 + weight1 + weight2 + weight3 == 0:
            continue
        # Past the last level the weight is zero, so any row will do.
        row0 = steps[start - old * stride :]
        row1 = steps[start - min(old + 1, last) * stride :]
        row2 = steps[start - min(old + 2, last) * stride :]
        row3 = steps[start - min(old + 3, last) * stride :]
        for new in range(levels):
            out[new] += weight0 * row0[new] + weight1 * row1[new] + weight2 * row2[new] + weight3 * row3[new]
    return peak


@step
def _log_sums(
    source: np.ndarray, log_steps: np.ndarray, start: int, stride: int, out: np.ndarray, over_best: np.ndarray
) -> None:
    """One step in logarithms, where each sum is scaled by its own best term. `over_best` is scratch."""
    _best_step(source, log_steps, start, stride, out)
    for new in range(len(out)):
        out[new] = max(out[new], LOWEST)
        over_best[new] = 0.0
    for old in range(len(source)):
        so_far = source[old]
        row = log_steps[start - old * stride :]
        # Comparing is far cheaper than exponentials, and most old levels matter to none of the sums.
        sums_changed = 0
        for new in range(len(out)):
            sums_changed += so_far + row[new] - out[new] > -CHAIN_TERM
        if sums_changed:
            for new in range(len(out)):
                over_best[new] += fast_exp(so_far + row[new] - out[new])
    for new in range(len(out)):
        out[new] += np.log(over_best[new])


@step
def _total_step(
    source: np.ndarray,
    log_steps: np.ndarray,
    steps: np.ndarray,
    start: int,
    stride: int,
    out: np.ndarray,
    scaled: np.ndarray,
    over_best: np.ndarray,
) -> None:
    """One step by scaled sums. Each run of sums that come out too small to trust is done again in logarithms."""
    peak = _scaled_sums(source, steps, start, stride, out, scaled)
    first = 0
    while first < len(out):
        stop = first
        while stop < len(out) and out[stop] < CHAIN_TRUSTED * LIFT**2:
            stop += 1
        if stop == first:
            out[first] = peak + np.log(out[first] / LIFT**2)
            first += 1
        else:
            _log_sums(source, log_steps, start + first, stride, out[first:stop], over_best)
            first = stop


@kernel
def log_weights_before(
    fits: np.ndarray, log_tables: np.ndarray, tables: np.ndarray, table_of_step: np.ndarray, order: int, best: bool
) -> np.ndarray:
    """The log total, or the best, of all that comes before each state: knots × 1 × levels, or × levels for order 2.

    A state is the levels at the last `order` knots, whose own fits are left out. For order 1 and 2:

        before[k, 0, new]      = log Σ_old exp(before[k - 1, 0, old] + fits[k - 1, old] + table(new - old))
        before[k, middle, new] = log Σ_old exp(before[k - 1, old, middle] + fits[k - 2, old]
                                               + table(middle - old, new - middle))

    No entry of `log_tables` is above 0, and `tables` holds LIFT times their exponentials.
    """
    knots, levels = fits.shape
    no_rise = levels - 1
    rises = 2 * levels - 1
    before = np.zeros((knots, levels if order == 2 else 1, levels))
    source = np.empty(levels)
    scaled = np.zeros(levels + ROWS_AT_ONCE)
    over_best = np.empty(levels)
    for knot in range(order, knots):
        table = table_of_step[knot - order]
        for middle in range(before.shape[1]):
            if order == 2:
                for old in range(levels):
                    source[old] = fits[knot - 2, old] + before[knot - 1, old, middle]
                start = (no_rise + middle) * rises + no_rise - middle
                stride = rises
            else:
                for old in range(levels):
                    source[old] = fits[knot - 1, old] + before[knot - 1, 0, old]
                start = no_rise
                stride = 1
            out = before[knot, middle]
            if best:
                _best_step(source, log_tables[table], start, stride, out)
            else:
                _total_step(source, log_tables[table], tables[table], start, stride, out, scaled, over_best)
    return before
