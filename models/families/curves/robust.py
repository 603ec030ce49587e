"""The standard units of Normal labels along a series. The priors of a segment's level and variance are stated in them.

A wild label must not move them: it would make the prior's noise so wide that every true break looked like noise.

Noise that is skewed or often tied, like sparse counts or rainfall, has quiet stretches and a long tail. Segments with
variances of their own would cut out both. So there the prior holds every variance near one, which covers the tail.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epicurus.models.data.labels import read_numbers

WILD_SHARE = 0.1
"""This share of the labels at each end, and at least one, may be wild."""
FEWEST_TO_CLIP = 5
WILDEST = 1e140
"""No label is more than this many scales from the location, so that its square cannot overflow."""

SCALE_IN_STEPS = 8
LEAST_SCALE_IN_SDS = 0.1
MOST_SCALE_IN_SDS = 3.5
"""`Normal`'s prior expects a noise of about a quarter of the scale. If a series were noisier than that, cutting it into
single rows would explain it as well as anything; if far quieter, its small breaks would be lost. So the scale is
`SCALE_IN_STEPS` typical steps between neighbouring labels, within these limits. They were set by simulation."""

FEWEST_KNOTS_TO_JUDGE = 20
FEWEST_NOISY = 2
"""One label that stands out of a series with no noise is a wild value."""
WINDOW = 9
"""The noise is measured from the median of this many knots, which follows a step or a trend and ignores a spike."""
WILD_GAP = 2.5
"""Noise that is this many times the next largest is no part of a tail, but wild."""
TIED_SHARE = 0.25
"""Noise is tied if this share of the labels equal the one before."""
SKEWED_ABOVE = 1.1
LEAST_SKEW = 0.1
"""Noise is skewed if its sum is over `SKEWED_ABOVE` times the root of its sum of squares, and its mean is over
`LEAST_SKEW` of its root mean square. About one Normal series in 25 passes for skewed."""
FIRMNESS = 10.0
SCALE_IN_SDS = 4.3
SCALE_IN_PEAKS = 1.4
"""For such noise, the prior of a variance counts for 30 rows in place of 3. It expects an sd a little above that of all
the noise, and at least a third of the largest. These too were set by simulation."""
WIDER_FOR_WILD = 1.5
"""A firm prior would bend every setting to explain a wild value. Beside one, the prior is this much wider instead."""


class RobustUnits(NamedTuple):
    """`level_width` is how many scales the labels spread over, if more than 1: the prior of a level must reach them.

    `firmness` multiplies the number of rows that the prior of a variance counts for.
    """

    location: float
    scale: float
    level_width: float = 1.0
    firmness: float = 1.0


def robust_units(values: np.ndarray, knots: np.ndarray) -> RobustUnits:
    """Those of some labels, each of which is at one of these knots."""
    units = _clipped_units(values, knots)
    in_scales = values / units.scale - units.location / units.scale  # Their difference could overflow.
    noise = _skewed_or_tied_noise(in_scales, knots)
    if noise is None:
        return units
    firmness, wider = (FIRMNESS, 1.0) if len(noise) == len(values) else (1.0, WIDER_FOR_WILD)
    widening = float(max(wider * SCALE_IN_SDS * noise.std(), wider * SCALE_IN_PEAKS * np.abs(noise).max(), 1))
    scale = min(units.scale * widening, sys.float_info.max)
    return RobustUnits(units.location, scale, max(units.level_width / widening, 1.0), firmness)


def _skewed_or_tied_noise(values: np.ndarray, knots: np.ndarray) -> np.ndarray | None:
    """The labels' distances from their running median, less any wild ones; or None if they can pass for Normal."""
    _, place, rows = np.unique(knots, return_inverse=True, return_counts=True)
    if len(rows) < FEWEST_KNOTS_TO_JUDGE:
        return None
    firsts = rows.cumsum() - rows
    by_knot = values[np.lexsort((values, place))]
    medians = (by_knot[firsts + (rows - 1) // 2] + by_knot[firsts + rows // 2]) / 2
    windows = sliding_window_view(np.pad(medians, WINDOW // 2, "reflect"), WINDOW)
    noise = _without_wild(values - np.median(windows, axis=1)[place])
    if np.count_nonzero(noise) < FEWEST_NOISY:
        return None
    is_tied = (values == medians[place - 1])[place > 0].mean() >= TIED_SHARE
    reach = np.quantile(np.abs(noise[noise != 0]), 1 - WILD_SHARE)
    bulk = noise.clip(-reach, reach)  # A few spikes on one side of Normal noise are not skew.
    is_skewed = abs(bulk.sum()) > np.linalg.norm(bulk) * max(SKEWED_ABOVE, LEAST_SKEW * math.sqrt(len(bulk)))
    return noise if is_tied or is_skewed else None


def _without_wild(noise: np.ndarray) -> np.ndarray:
    """The noise below the first wide gap among its largest values."""
    sizes = np.sort(np.abs(noise[noise != 0]))
    may_be_wild = min(int(WILD_SHARE * len(noise)), len(sizes) // 2)
    largest = sizes[-1 - may_be_wild :]
    gaps = np.flatnonzero(largest[1:] > WILD_GAP * largest[:-1])
    return noise[np.abs(noise) <= largest[gaps[0]]] if len(gaps) else noise


def _clipped_units(values: np.ndarray, knots: np.ndarray) -> RobustUnits:
    """The mean and the sd are taken once the labels at each end have been drawn in to the nearest of the rest."""
    in_order = np.sort(values)
    if len(values) < FEWEST_TO_CLIP or in_order[0] == in_order[-1]:
        plain = read_numbers(values)
        return RobustUnits(plain.location, plain.scale)
    wild = max(int(WILD_SHARE * len(values)), 1)
    low, high = in_order[wild], in_order[-1 - wild]
    tame = values.clip(low, high)
    usual = read_numbers(tame)
    half_distances = np.abs(values / 2 - low / 2)  # Whole ones could overflow.
    least_scale = half_distances.max() / WILDEST
    if low == high:  # Nearly all the labels are equal, and the others' usual distance from them is the only scale.
        scale = np.quantile(half_distances[half_distances > 0], 0.5, method="lower")
        return RobustUnits(usual.location, float(max(scale, least_scale)))
    step = _typical_step((tame - usual.location) / usual.scale, knots)
    in_sds = min(max(SCALE_IN_STEPS * step, LEAST_SCALE_IN_SDS), MOST_SCALE_IN_SDS)
    return RobustUnits(usual.location, float(max(usual.scale * in_sds, least_scale)), max(1 / in_sds, 1.0))


def _typical_step(values: np.ndarray, knots: np.ndarray) -> float:
    """The mean distance from a label to the mean at the knot before, with the largest drawn in as breaks may be.

    Labels that zigzag are nearer to those two knots before, and then that distance is the measure of their noise.
    """
    _, place = np.unique(knots, return_inverse=True)
    means = np.bincount(place, values) / np.bincount(place)
    steps = [np.abs(values - means[place - back])[place >= back] for back in (1, 2) if back < len(means)]
    tame = [distances.clip(max=np.quantile(distances, 1 - WILD_SHARE, method="lower")) for distances in steps]
    return min((float(distances.mean()) for distances in tame), default=math.inf)
