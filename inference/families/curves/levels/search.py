"""Finding the settings that matter, without solving each of the many sds of the noise.

With precision p = 1 / sd², one curve's log likelihood is (rows / 2) log p, plus a term that is linear in p. A log total
over curves, or their maximum, is therefore (rows / 2) log p plus a convex function, which lies under its chord. That
bounds every sd between two that have been solved, and a range is halved only while its bound matters.
"""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from epicurus.models.families.curves.codes import Setting
from epicurus.models.families.curves.curve_set import CurveSet

Found = dict[Setting, Tensor]
"""A vector of log totals, or of maxima, for each setting that has been solved."""

Span = tuple[Setting, Setting]
"""Two settings that differ only in their noise, the smaller sd first."""


def search_settings(
    curves: CurveSet, rows: int, solve: Callable[[Sequence[Setting]], list[Tensor]], nats: float
) -> Found:
    """Solve every setting at which some entry, over `rows` labels, may be within `nats` of that entry's highest."""
    directions, strengths, noises = curves.settings
    sds = curves.noises.detach()
    precisions = (sds[0] / sds) ** 2  # Relative to the first, since the square of an sd in tiny units would underflow.
    found: Found = {}
    spans = [
        (Setting(direction, strength, 0), Setting(direction, strength, noises - 1))
        for direction, strength in itertools.product(range(directions), range(strengths))
    ]
    while spans:
        unsolved = [end for end in dict.fromkeys(itertools.chain(*spans)) if end not in found]
        found.update(zip(unsolved, solve(unsolved)))
        floor = torch.stack(list(found.values())).detach().amax(0) - nats
        halves = []
        for sharp, wide in spans:
            if wide.noise - sharp.noise > 1 and (_bound((sharp, wide), found, precisions, rows) >= floor).any():
                middle = sharp._replace(noise=(sharp.noise + wide.noise) // 2)
                halves += [(sharp, middle), (middle, wide)]
        spans = halves
    return found


def _bound(span: Span, found: Found, precisions: Tensor, rows: int) -> Tensor:
    """The most that each entry can be, at any sd strictly between the two ends."""
    sharp, wide = span
    high = precisions[sharp.noise]
    low = precisions[wide.noise]
    convex_at_high = found[sharp].detach() - rows / 2 * high.log()
    convex_at_low = found[wide].detach() - rows / 2 * low.log()
    slope = (convex_at_high - convex_at_low) / (high - low)
    # The chord plus (rows / 2) log p peaks where its derivative is zero; or if the chord never falls, at the end.
    peak = rows / 2 / (-slope).clamp(min=torch.finfo(torch.float64).tiny)
    peak = peak.clamp(precisions[wide.noise - 1], precisions[sharp.noise + 1])
    return convex_at_low + slope * (peak - low) + rows / 2 * peak.log()
