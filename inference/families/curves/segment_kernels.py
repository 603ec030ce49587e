"""The forward pass over segmentations. The backward pass is the same on the sequence reversed."""

import math

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, step

SHARES, RATES, MEANS = range(3)


@inline
def _log_gamma(table: np.ndarray, start: float, count: float) -> float:
    return table[np.uint64(count)] if count < len(table) else math.lgamma(start + count)


@step
def _score(kind: int, settings: np.ndarray, tables: np.ndarray, before: np.ndarray, end: int, out: np.ndarray) -> None:
    """The log marginal likelihood of each segment that stops at `end`, up to `settings[-1]`, a constant for each.

    `before` holds running totals, statistics × knots, and `tables` holds log-gamma values by count.
    """
    first, second, third, a, b = before[0], before[1], before[-1], settings[0], settings[1]
    if kind == SHARES:
        for s in range(end):
            losses, wins = first[end] - first[s], second[end] - second[s]
            out[s] = (
                _log_gamma(tables[0], a, losses)
                + _log_gamma(tables[0], a, wins)
                - _log_gamma(tables[1], 2 * a, losses + wins)
            )
    elif kind == RATES:
        for s in range(end):
            rows, events = first[end] - first[s], second[end] - second[s]
            out[s] = _log_gamma(tables[0], b, events) - (b + events) * tables[1, np.uint64(rows)]
    else:
        for s in range(end):
            rows, total = first[end] - first[s], second[end] - second[s]
            scatter = max(third[end] - third[s] - total * total / (a + rows), 0.0)
            out[s] = tables[0, np.uint64(rows)] - (b + rows / 2) * np.log(settings[2] + scatter / 2)


@step
def _combine(first: np.ndarray, second: np.ndarray, best: bool, lanes: np.ndarray) -> float:
    """log Σ exp(first + second), or the largest term. Running results are kept side by side, so the loops vectorise."""
    peak, total, width = -1e300, 0.0, min(len(lanes), len(first))
    for i in range(width):
        lanes[i] = peak
    for start in range(0, len(first), width):
        u, v = first[start : start + width], second[start : start + width]
        for i in range(len(u)):
            lanes[i] = u[i] + v[i] if u[i] + v[i] > lanes[i] else lanes[i]
    for i in range(width):
        peak, lanes[i] = max(peak, lanes[i]), 0.0
    if best:
        return peak if peak > -1e300 else -np.inf
    for start in range(0, len(first), width):
        u, v = first[start : start + width], second[start : start + width]
        for i in range(len(u)):
            lanes[i] += fast_exp(u[i] + v[i] - peak)
    for i in range(width):
        total += lanes[i]
    return peak + np.log(total)


@kernel
def forward(
    kind: int,
    settings: np.ndarray,
    tables: np.ndarray,
    before: np.ndarray,
    odds: np.ndarray,
    sources: np.ndarray,
    best: bool,
    values: np.ndarray,
    first: int,
    last: int,
) -> None:
    """values[c, t] = odds[c, t] + log Σ_s exp(values[sources[c], s]) · L(s..t), for t from `first` up to `last`.

    So it is the weight of all that comes before a segment starting at t. A row that is its own source sums over any
    number of breaks; a row fed by another has one segment more than that.
    """
    scores, lanes = np.empty(before.shape[1]), np.empty(128)
    for end in range(first, last):
        _score(kind, settings, tables, before, end, scores)
        for c in range(len(values)):
            if sources[c] >= 0:
                values[c, end] = (
                    odds[c, end] + settings[-1] + _combine(values[sources[c], :end], scores[:end], best, lanes)
                )
