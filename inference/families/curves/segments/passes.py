"""The labels along the knots, and the passes over all the ways to cut them: Z(t) = Σ_s Z(s) · L(s..t) · odds(t).

A table of log odds is rows × (knots + 1). Entry t is for a segment that starts at knot t, and both ends are 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.families.curves.terms import totals_by_knot
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.likelihoods.conjugate import Conjugate, EventRates, MeanAndVariance, Shares
from epicurus.models.logspace import double, log_gamma_rest
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

if TYPE_CHECKING:  # Importing the kernels loads numba.
    from .kernels import SegmentLikelihood

NO_SOURCE = -1
LONGEST_TABLE = 1 << 22
"""The kernel computes log Γ of any larger count itself."""
OPERATIONS_TO_SCORE = 5
"""For one segment. Adding it to one row's sum is one more."""
WORTH_THREADS = 1e6
OPERATIONS_A_CALL = 3e8
"""The kernel returns this often, for the progress bar and for Ctrl-C."""


class _Pass(NamedTuple):
    """The kernel's arrays for one direction. It fills `before`."""

    running: np.ndarray
    log_odds: np.ndarray
    sources: np.ndarray
    before: np.ndarray


class LabelSequence:
    """`running` is (knots + 1) × statistics: the sum of the labels' statistics before each knot."""

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.likelihood = narrow(problem.bound_likelihood, Conjugate)
        self.resources = resources
        self.rows = problem.rows
        totals = totals_by_knot(problem)
        self.knots = len(totals)
        self.running = torch.cat([torch.zeros_like(totals[:1]), totals.cumsum(0)])

    def totals(self, start: Tensor, stop: Tensor) -> Tensor:
        """The summed statistics of the segments from each start up to each stop."""
        return self.running[stop] - self.running[start]

    def onward(self, start: int, after: Tensor) -> np.ndarray:
        """The score of a segment from `start` up to each later knot, with all that comes `after` that knot."""
        scores = self.likelihood.log_marginal(self.running[start + 1 :] - self.running[start])
        return (scores + after[start + 1 :]).numpy(force=True)

    def before_and_after(self, log_odds: Tensor) -> tuple[Tensor, Tensor]:
        """The log weight of all before each knot, and of all from it on. Each has the odds of a break there."""
        forward = _start(self.running, log_odds)
        backward = self._start_reversed(log_odds)
        self._fill([forward, backward])
        return torch.from_numpy(forward.before), torch.from_numpy(backward.before).flip(1)

    def best_after(self, log_odds: Tensor) -> Tensor:
        """The log weight of the best way to cut the knots from each one on."""
        backward = self._start_reversed(log_odds)
        self._fill([backward], best=True)
        return torch.from_numpy(backward.before).flip(1)

    def log_totals_by_breaks(self, log_odds: Tensor, most: int) -> Tensor:
        """The log weight of all the ways with 0, 1, ... `most` breaks: rows × (most + 1)."""
        # Each row becomes a ladder, with a rung for each number of segments from 0. Every rung feeds the next.
        rungs = most + 2
        sources = np.arange(len(log_odds) * rungs) - 1
        sources[::rungs] = NO_SOURCE
        forward = _start(self.running, log_odds.repeat_interleave(rungs, 0), sources)
        self._fill([forward])
        return torch.from_numpy(forward.before[:, -1]).view(len(log_odds), rungs)[:, 1:]

    def _start_reversed(self, log_odds: Tensor) -> _Pass:
        return _start(-self.running.flip(0), log_odds.flip(1))

    def _fill(self, passes: Sequence[_Pass], best: bool = False) -> None:
        from .kernels import fill_weights_before

        operations = self.knots**2 / 2 * (OPERATIONS_TO_SCORE + len(passes[0].before))
        self.resources.check(f"summing over the segments of {self.knots:,} knots", "use fewer knots", operations)
        likelihood = self._for_kernel

        def advance(stops: tuple[int, int], each: _Pass) -> None:
            fill_weights_before(likelihood, each.running, each.log_odds, each.sources, best, each.before, stops)

        knots_a_call = int(OPERATIONS_A_CALL / operations * self.knots) + 1
        for first, last in self.resources.track(spans(self.knots, knots_a_call), "Summing over segments"):
            work = partial(advance, (first + 1, last + 1))
            list(self.resources.in_threads(work, passes) if operations > WORTH_THREADS else map(work, passes))

    def _counts(self, largest: float) -> Tensor:
        """The arguments of a table that has every number of rows, and counts up to the largest if it can."""
        return torch.arange(max(min(int(largest), LONGEST_TABLE), self.rows) + 1, dtype=torch.float64)

    @once
    @torch.no_grad()
    def _for_kernel(self) -> SegmentLikelihood:
        from .kernels import MEANS, RATES, SHARES, SegmentLikelihood

        likelihood = self.likelihood
        if isinstance(likelihood, Shares):
            shape = double(likelihood.concentration)
            counts = self._counts(self.running[-1].sum().item())
            return SegmentLikelihood(
                SHARES,
                shape.item(),
                by_rows=(counts + 2 * shape).lgamma().numpy(),
                log_gamma=(counts + shape).lgamma().numpy(),
                constant=((2 * shape).lgamma() - 2 * shape.lgamma()).item(),
            )
        if isinstance(likelihood, EventRates):
            shape = double(likelihood.shape)
            counts = self._counts(self.running[-1].sum().item())
            return SegmentLikelihood(
                RATES,
                shape.item(),
                by_rows=(shape + counts * likelihood.labels.mean).numpy(),
                log_gamma=log_gamma_rest(counts + shape).numpy(),
                constant=-log_gamma_rest(shape).item(),
            )
        means = narrow(likelihood, MeanAndVariance)
        strength, shape, rate = means.settings()
        by_rows = means.log_by_rows(self._counts(self.rows)).numpy()
        return SegmentLikelihood(MEANS, shape.item(), by_rows, rate=rate.item(), strength=strength.item())


def _start(running: Tensor, log_odds: Tensor, sources: np.ndarray | None = None) -> _Pass:
    """A pass before its first knot. By default each row is its own source."""
    itself = np.arange(len(log_odds))
    if sources is None:
        sources = itself
    before = np.full(log_odds.shape, -math.inf)
    before[(sources == NO_SOURCE) | (sources == itself), 0] = 0
    return _Pass(running.detach().T.contiguous().numpy(), log_odds.detach().contiguous().numpy(), sources, before)
