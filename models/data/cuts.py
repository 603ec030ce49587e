"""Where an ordered column is cut into intervals."""

import math
from collections.abc import Hashable

import numpy as np

from .scales import Scale

EQUAL_WITHIN = 1e-6
"""Spacings that differ by less than this share are equal but for rounding."""


def rises_of(values: np.ndarray) -> np.ndarray:
    """The places in sorted values at which a larger value starts."""
    return np.asarray(values[1:] != values[:-1], bool).nonzero()[0] + 1


def quantile_cuts(scale: Scale, values: np.ndarray, rises: np.ndarray, bins: int) -> tuple[Hashable, ...]:
    """At most `bins` - 1 thresholds that share out sorted values evenly. Negating the values mirrors them."""
    if len(rises) >= bins:
        rises = rises[_nearest_to_quantiles(scale, values, rises, bins)]
    return scale.thresholds(values[rises - 1], values[rises])


def _nearest_to_quantiles(scale: Scale, values: np.ndarray, rises: np.ndarray, bins: int) -> list[int]:
    """Which rises are nearest to the quantiles. Of two that are equally near, the one towards the median is taken."""
    # Places are counted in units of 1 / (2 · bins) rows, so that they are integers and ties are exact.
    halfway = (rises[1:] + rises[:-1]) * bins
    quantiles = 2 * len(values) * np.arange(1, bins)
    lower = halfway.searchsorted(quantiles, "left").tolist()
    upper = halfway.searchsorted(quantiles, "right").tolist()
    below_median = (bins - 1) // 2
    chosen = upper[:below_median] + lower[below_median:]

    has_median = bins % 2 == 0
    if has_median and lower[below_median] != upper[below_median]:
        first = rises[lower[below_median]]
        second = rises[upper[below_median]]
        if _cuts_above_median(scale, values[[first - 1, first, second]]):
            chosen[below_median] = upper[below_median]
    return sorted(set(chosen))


def _cuts_above_median(scale: Scale, around_median: np.ndarray) -> bool:
    """Which side of the median to cut when the rows do not decide: the wider spacing, or else the one towards zero."""
    below, above = scale.spacings(around_median)
    if math.isclose(below, above, rel_tol=EQUAL_WITHIN):
        return scale.is_negative(around_median[1])
    return above > below
