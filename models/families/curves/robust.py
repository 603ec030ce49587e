"""The standard units of Normal labels along a series. The priors of a segment's level and variance are stated in them.

A wild label must not move them: it would make the prior's noise so wide that every true break looked like noise.
"""

import math
from typing import NamedTuple

import numpy as np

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


class RobustUnits(NamedTuple):
    """`level_width` is how many scales the labels spread over, if more than 1: the prior of a level must reach them."""

    location: float
    scale: float
    level_width: float = 1.0


def robust_units(values: np.ndarray, knots: np.ndarray) -> RobustUnits:
    """Those of some labels, each of which is at one of these knots.

    The mean and the sd are taken once the labels at each end have been drawn in to the nearest of the rest.
    """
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
