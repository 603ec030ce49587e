"""The inverse of a cdf, for many rows at once. The cdf may have steps, and stretches where it is flat."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtri

from .cumulative import Cdf

WITHIN = 1e-10
"""How closely a quantile is found, as a share of the probability in its tail."""
ROUNDING = 2e-15
"""The relative error of a cdf."""
PLAIN_STEPS = 40
"""After so many steps a bracket is halved by its number of floats, which 64 halvings bring down to none."""
LARGEST = np.finfo(float).max


def quantiles(cdf: Cdf, chances: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    """The least value whose cdf reaches each chance: any number × rows, each strictly between 0 and 1.

    The search starts where a Normal with this centre and spread has it. It takes secant steps on the scale on which a
    Normal's cdf is a straight line, and halves its bracket whenever one of those fails to halve the error.
    """
    chances = chances * (1 - ROUNDING)  # A count is then the quantile of its own cdf, however that was rounded.
    tolerance = WITHIN * chances.minimum(1 - chances) + ROUNDING * chances
    low, high = torch.full_like(chances, -math.inf), torch.full_like(chances, math.inf)
    at_low, at_high = torch.zeros_like(chances), torch.ones_like(chances)
    has_steps = torch.zeros_like(chances, dtype=torch.bool)
    last_value = last_score = torch.full_like(chances, math.nan)
    goal = ndtri(chances)
    slope = reach = spread.expand_as(chances)
    value = centre + spread * goal
    step = 0
    while True:
        below = cdf(value)
        is_short = below < chances
        has_steps |= (below > 0) & ((below - at_low.where(is_short, at_high)).abs() <= ROUNDING * below)
        low, at_low = value.where(is_short, low), below.where(is_short, at_low)
        high, at_high = high.where(is_short, value), at_high.where(is_short, below)
        is_open = (at_high - at_low > tolerance) & (low.nextafter(high) < high) & ~below.isnan()
        if not is_open.any():
            return high.masked_fill(below.isnan(), math.nan) + 0.0  # Adding zero turns -0.0 into 0.0.

        score = ndtri(below)
        secant = (value - last_value) / (score - last_score)
        slope = secant.where((secant > 0) & secant.isfinite(), slope)
        # It aims just past the goal, so that the bracket closes from both sides.
        trial = value + slope * (ndtri(chances + tolerance.where(is_short, -tolerance) / 4) - score)
        is_slow = (score - goal).abs() > (last_score - goal).abs() / 2
        is_near = (below - chances).abs() < tolerance
        is_sound = (low < trial) & (trial < high) & (~is_slow | is_near) & (step < PLAIN_STEPS)

        # Each step out from an open end is longer, and moves even a value that is far larger than the spread.
        is_bounded = low.isfinite() & high.isfinite()
        reach = reach.where(is_sound, (reach * 2.0 ** min(step, PLAIN_STEPS)).maximum(value.abs() * ROUNDING))
        outward = (value + reach.where(is_short, -reach)).clamp(-LARGEST, LARGEST)
        middle = low / 2 + high / 2 if step < PLAIN_STEPS else _middle_float(low, high)
        trial = trial.where(is_sound, middle.where(is_bounded, outward))
        trial = _at_a_step(trial, low, high).where(has_steps & (step < PLAIN_STEPS), trial)
        last_value, last_score = value, score
        value = trial.where(is_open, value)
        step += 1


def _at_a_step(trial: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """A count's cdf rises at whole numbers. So one is tried if the bracket has any, and then the float before it."""
    whole = trial.round().maximum(low.floor() + 1).minimum(high.ceil() - 1)
    last = high.nextafter(low).where(high == high.floor(), trial)
    return whole.where((low < whole) & (whole < high), last.where(high.isfinite(), trial))


def _middle_float(low: Tensor, high: Tensor) -> Tensor:
    """The float with as many floats below it in the bracket as above."""
    first, last = (end.abs().view(torch.int64) * end.sign().long() for end in (low, high))
    middle = first // 2 + last // 2 + (first % 2) * (last % 2)
    return middle.abs().view(torch.float64) * middle.sign()
