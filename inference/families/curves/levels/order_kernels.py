"""Passes over a frontier. A state may take any level from its floor up, which leads to one of the next states."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import CHAIN_TERM
from epicurus.inference.algorithms.machine import fast_exp, fast_log, inline, kernel


class Layers(NamedTuple):
    """The states of all the points end to end, with `counts` of each. `log_steps` is floors × levels."""

    counts: np.ndarray
    children: np.ndarray
    floors: np.ndarray
    fits: np.ndarray
    log_steps: np.ndarray


@inline
def _with_term(peak: float, total: float, term: float) -> tuple[float, float]:
    """Add exp(term) to a sum that is kept as its largest term's logarithm, and the sum over that term."""
    if term > peak:
        return term, total * fast_exp(peak - term) + 1
    if term > peak - CHAIN_TERM:
        return peak, total + fast_exp(term - peak)
    return peak, total


@kernel
def log_weights_after(layers: Layers, best: bool) -> np.ndarray:
    """The log total, or the best, of all from each state on. Each point's states, and the final one, end with a -inf.

    after[state] = log Σ_level exp(log_steps[floor, level] + fits[point, level] + after[child])
    """
    counts, children, floors, fits, log_steps = layers
    points, levels = fits.shape
    after = np.full(len(floors) + points + 2, -np.inf)
    ahead = len(after) - 2
    after[ahead] = 0.0
    terms = np.empty(levels)
    for point in range(points - 1, -1, -1):
        here = ahead - 1 - counts[point]
        for place in range(here, here + counts[point]):
            state = place - point
            floor = floors[state]
            peak = -np.inf
            for level in range(floor, levels):
                log_step = log_steps[floor, level] if point else 0.0
                terms[level] = log_step + fits[point, level] + after[ahead + children[state, level]]
                peak = terms[level] if terms[level] > peak else peak
            if not best and floor < levels - 1 and peak > -np.inf:
                total = 0.0
                for level in range(floor, levels):
                    if terms[level] > peak - CHAIN_TERM:
                        total += fast_exp(terms[level] - peak)
                peak += fast_log(total)
            after[place] = peak
        ahead = here
    return after


@kernel
def log_totals_by_level(layers: Layers, after: np.ndarray) -> np.ndarray:
    """The log total with each point held at each level, and its own fit left out: points × levels.

    It goes forward, summing all that comes before each state, and joins that to `after`.
    """
    counts, children, floors, fits, log_steps = layers
    points, levels = fits.shape
    peaks, totals = np.full(len(after), -np.inf), np.zeros(len(after))
    peaks[0], totals[0] = 0.0, 1.0
    held_peaks, held_totals = np.full(fits.shape, -np.inf), np.zeros(fits.shape)
    here = 0
    for point in range(points):
        ahead = here + counts[point] + 1
        for place in range(here, here + counts[point]):
            state = place - point
            floor = floors[state]
            before = peaks[place] + np.log(totals[place])
            for level in range(floor, levels):
                child = ahead + children[state, level]
                stepped = before + (log_steps[floor, level] if point else 0.0)
                peaks[child], totals[child] = _with_term(peaks[child], totals[child], stepped + fits[point, level])
                held = _with_term(held_peaks[point, level], held_totals[point, level], stepped + after[child])
                held_peaks[point, level], held_totals[point, level] = held
        here = ahead
    return held_peaks + np.log(held_totals)
