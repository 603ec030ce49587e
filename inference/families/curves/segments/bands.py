"""Credible bands for segments. The level at a knot is a mixture, with a component for each segment that holds it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import BAND_TAIL
from epicurus.inference.families.curves.posterior import Tails
from epicurus.inference.families.curves.terms import log_sum_by_group
from epicurus.inference.resources import Resources, by_draws
from epicurus.models.distributions import mixture_moments
from epicurus.models.likelihoods.conjugate import LevelPosterior
from epicurus.models.logspace import double

from .sequence import LabelSequence

OPERATIONS_A_COMPONENT = 2000
"""For one segment at one knot, whose distribution function is evaluated at a few steps of two searches."""
BYTES_A_SEGMENT = 200
END_WITHIN = 1e-10
"""How closely each end of a band is found, in its probability."""
HEAVIEST = 200
"""The ends are first found for a mixture of about this many components, which stand for them all."""
MOST_SECANT_STEPS = 8


class Weighed(NamedTuple):
    """Some segments of the sequence with this number, and their log probabilities."""

    number: int
    start: Tensor
    stop: Tensor
    log_chance: Tensor


def _holding(knots: np.ndarray, segments: Iterable[Weighed], resources: Resources) -> dict[int, list[Weighed]]:
    """By their sequence, the segments that hold any of these knots, if the bands there are within the budget."""
    kept = defaultdict(list)
    components = count = 0
    for number, start, stop, log_chance in segments:
        held = np.searchsorted(knots, stop.numpy()) - np.searchsorted(knots, start.numpy())
        wanted = torch.from_numpy(held > 0)
        kept[number].append(Weighed(number, start[wanted], stop[wanted], log_chance[wanted]))
        components += held.sum()
        count += int(wanted.sum())
        resources.check(
            f"finding exact bands at {len(knots):,} places",
            by_draws("bands(x)"),
            OPERATIONS_A_COMPONENT * components,
            BYTES_A_SEGMENT * count,
        )
    return kept


def _merged(sequence: LabelSequence, parts: Sequence[Weighed]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The start, stop, log probability and summary of each different segment among these."""
    places = sequence.knots + 1
    distinct, position = torch.cat([part.start * places + part.stop for part in parts]).unique(return_inverse=True)
    start = distinct // places
    stop = distinct % places
    log_chance = log_sum_by_group(torch.cat([part.log_chance for part in parts]), position, len(distinct))
    return start, stop, log_chance, sequence.summaries(start, stop)


def bands_at(
    sequences: Sequence[LabelSequence], segments: Iterable[Weighed], knots: np.ndarray, tails: Tails
) -> np.ndarray:
    """The mean, the lower end and the upper end at each knot: knots × 3."""
    first = sequences[0]
    merged = [_merged(sequences[number], parts) for number, parts in _holding(knots, segments, first.resources).items()]
    start, stop, log_chance, summaries = (torch.cat(each) for each in zip(*merged))
    lightest_first = log_chance.argsort()
    start, stop, log_chance, summaries = (each[lightest_first] for each in (start, stop, log_chance, summaries))

    bands = np.empty((len(knots), 3))
    for row, knot in enumerate(first.resources.track(knots, "Bands")):
        holds = ((start <= knot) & (knot < stop)).nonzero()[:, 0]
        shares = log_chance[holds].softmax(0)
        levels = first.level(summaries[holds], knot)
        mean, _ = mixture_moments(shares, double(levels.mean()), double(levels.var()))
        so_far = shares.cumsum(0)
        matter = so_far > math.exp(-BAND_TAIL) / 4
        whole = _Mixture(shares[matter], first.level(summaries[holds[matter]], knot))
        # Components at even steps of the cumulative probability make a small mixture that is close to the whole.
        picks, counts = torch.searchsorted(so_far, (torch.arange(HEAVIEST) + 0.5) / HEAVIEST).unique(return_counts=True)
        rough = _Mixture(counts.double() / HEAVIEST, first.level(summaries[holds[picks]], knot))
        bands[row] = mean.item(), *(whole.quantile(tail, rough) for tail in tails)
    return bands


class _Mixture:
    """Levels with their shares."""

    def __init__(self, shares: Tensor, levels: LevelPosterior) -> None:
        self.cdf = cache(lambda value: float(shares.numpy() @ levels.cdf(value)))
        mean, variance = mixture_moments(shares, double(levels.mean()), double(levels.var()))
        self.mean = mean.item()
        self.spread = variance.sqrt().item()

    def searched(self, tail: float, within: float) -> float:
        """The value with this probability below it, by a search that cannot fail: to `within` of the spread."""
        from scipy.optimize import brentq

        reach = self.spread / math.sqrt(min(tail, 1 - tail))  # Chebyshev's inequality puts it this near to the mean.
        return brentq(
            lambda value: self.cdf(value) - tail,
            self.mean - reach,
            self.mean + reach,
            xtol=within * self.spread,
            maxiter=2000,
        )

    def quantile(self, tail: float, rough: "_Mixture") -> float:
        """The same, by a few secant steps from the answer for a similar mixture, if they converge."""
        step = 1e-4 * min(rough.spread, self.spread)
        value = rough.searched(tail, 1e-6)
        density = (rough.cdf(value + step) - rough.cdf(value)) / step if step > 0 else 0.0
        for _ in range(MOST_SECANT_STEPS):
            excess = self.cdf(value) - tail
            if abs(excess) < END_WITHIN:
                return value
            if not density > 0 or (better := value - excess / density) == value:
                break
            density = (self.cdf(better) - self.cdf(value)) / (better - value)
            value = better
        return self.searched(tail, np.finfo(float).tiny)
