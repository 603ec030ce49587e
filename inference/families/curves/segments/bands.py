"""Credible bands for segments. The level at a knot is a mixture, with a component for each segment that holds it."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.families.curves.posterior import Tails
from epicurus.inference.families.curves.terms import log_sum_by_group
from epicurus.inference.resources import Resources
from epicurus.models.distributions import mixture_moments
from epicurus.models.likelihoods.conjugate import LevelPosterior
from epicurus.models.logspace import double

from .passes import LabelSequence
from .sums import Block

OPERATIONS_A_COMPONENT = 4000
"""For one segment at one knot, whose distribution function is evaluated at every step of two searches."""
BYTES_A_SEGMENT = 100
END_WITHIN = 1e-10
"""How closely each end of a band is found, in standard deviations of the level."""


def joined(blocks: Iterable[Block]) -> Block:
    """Several blocks as one."""
    return Block(*(torch.cat(parts) for parts in zip(*blocks)))


def merged(sequence: LabelSequence, start: Tensor, stop: Tensor, log_chance: Tensor) -> Block:
    """Segments, with the probabilities of equal ones added up."""
    places = sequence.knots + 1
    distinct, position = (start * places + stop).unique(return_inverse=True)
    start = distinct // places
    stop = distinct % places
    return Block(start, stop, log_sum_by_group(log_chance, position, len(distinct)), sequence.totals(start, stop))


def holding(knots: np.ndarray, blocks: Iterable[Block], resources: Resources) -> Block:
    """The segments that hold any of these knots, if the bands there are within the budget."""
    kept = []
    components = segments = 0
    for block in blocks:
        held = np.searchsorted(knots, block.stop.numpy()) - np.searchsorted(knots, block.start.numpy())
        wanted = torch.from_numpy(held > 0)
        kept.append(Block(*(part[wanted] for part in block)))
        components += held.sum()
        segments += int(wanted.sum())
        resources.check(
            f"finding exact bands at {len(knots):,} places",
            "ask at fewer x, or use sampled_bands",
            OPERATIONS_A_COMPONENT * components,
            BYTES_A_SEGMENT * segments,
        )
    return joined(kept)


def bands_at(sequence: LabelSequence, segments: Block, knots: np.ndarray, tails: Tails) -> np.ndarray:
    """The mean, the lower end and the upper end at each knot: knots × 3."""
    bands = np.empty((len(knots), 3))
    for row, knot in enumerate(sequence.resources.track(knots, "Bands")):
        holds = (segments.start <= knot) & (knot < segments.stop)
        shares = segments.log_chance[holds].softmax(0)
        bands[row] = _band(shares, sequence.likelihood.level(segments.totals[holds]), tails)
    return bands


def _band(shares: Tensor, levels: LevelPosterior, tails: Tails) -> list[float]:
    from scipy.optimize import brentq

    mean, variance = (each.item() for each in mixture_moments(shares, double(levels.mean()), double(levels.var())))
    spread = math.sqrt(variance)
    reach = spread / math.sqrt(tails[0])  # Chebyshev's inequality puts both ends within this of the mean.

    def excess(value: float, tail: float) -> float:
        return float(shares.numpy() @ levels.cdf(value)) - tail

    return [mean, *(brentq(excess, mean - reach, mean + reach, (tail,), END_WITHIN * spread) for tail in tails)]
