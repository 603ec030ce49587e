"""The posterior probability of each break and of each segment, from a pass forward and a pass backward."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, margin
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.resources import spans
from epicurus.models.logspace import double

from .passes import LabelSequence

OPERATIONS_A_PAIR = 30
"""To weigh the segments in torch, for each pair of knots."""
SEGMENTS_AT_ONCE = 1 << 16


class Block(NamedTuple):
    """Some segments: their first knots, the knots after their last, their log probabilities, and their statistics."""

    start: Tensor
    stop: Tensor
    log_chance: Tensor
    totals: Tensor


LogGain = Callable[[slice, Tensor], Tensor]
"""From some first knots, and the totals of the segments from those to every later knot, to a log factor for each."""


class SegmentSums:
    """All the ways to cut a sequence, under strengths of the prior that are equally probable beforehand.

    `log_odds`, `before` and `after` are strengths × (knots + 1), as in `passes.py`. `log_shares` normalises the prior.
    """

    def __init__(self, sequence: LabelSequence, log_odds: Tensor) -> None:
        self.sequence = sequence
        self.log_odds = log_odds
        self.log_shares = -log_odds[:, 1:-1].logaddexp(double(0.0)).sum(1) - math.log(len(log_odds))
        self.before, self.after = sequence.before_and_after(log_odds)
        by_strength = self.log_shares.detach() + self.before[:, -1]
        self.log_total = by_strength.logsumexp(0).item()
        self.log_strength_chances = by_strength - self.log_total

    @property
    def strength_chances(self) -> Tensor:
        """The probability of each strength."""
        return self.log_strength_chances.softmax(0)

    def _as_log_chances(self, log_weights: Tensor) -> Tensor:
        """Weights with a first axis of strengths, as joint log probabilities with the strength."""
        return log_weights + self.log_shares.detach()[:, None] - self.log_total

    def break_chances(self) -> Tensor:
        """The joint probability of each strength and a segment that starts at each knot."""
        # Both passes have the odds of that break. Where those are zero, taking them out once gives NaN.
        through = self.before + self.after - self.log_odds.detach()
        return self._as_log_chances(through.nan_to_num(nan=-math.inf, neginf=-math.inf)).exp()

    def count_chances(self, most: int) -> Tensor:
        """The probability of 0, 1, ... `most` breaks."""
        heavy = self.log_strength_chances > -margin(len(self.log_odds))
        log_totals = self.sequence.log_totals_by_breaks(self.log_odds[heavy], most)
        return (log_totals + self.log_shares[heavy, None] - self.log_total).exp().sum(0)

    def segments(self, nats: float = NEGLIGIBLE, log_gain: LogGain | None = None) -> Iterator[Block]:
        """All the segments but some whose probabilities add up to under exp(-nats).

        If each probability is to be multiplied by something, `log_gain` must bound that, and the products are meant.
        """
        sequence = self.sequence
        knots = sequence.knots
        job = f"weighing the segments of {knots:,} knots"
        sequence.resources.check(job, "use fewer knots", OPERATIONS_A_PAIR * knots**2)
        floor = -nats - math.log(len(self.log_odds) * knots * (knots + 1) / 2)
        kept = self.log_strength_chances > (floor if log_gain is None else -math.inf)
        before = self._as_log_chances(self.before)[kept]
        after = self.after[kept]
        running = sequence.running.detach()
        for first, last in sequence.resources.track(spans(knots, SEGMENTS_AT_ONCE // knots), "Weighing segments"):
            starts = slice(first, last)
            stops = slice(first + 1, None)
            is_segment = torch.arange(knots + 1)[stops] > torch.arange(knots)[starts, None]
            totals = (running[stops] - running[starts, None]) * is_segment[..., None]
            scores = sequence.likelihood.log_marginal(totals)
            around = before[:, starts, None] + after[:, None, stops]
            largest = around.amax(0) + scores
            if log_gain is not None:
                largest += log_gain(starts, totals)
            row, column = (is_segment & (largest > floor)).nonzero().T
            log_chance = around[:, row, column].logsumexp(0) + scores[row, column]
            yield Block(row + starts.start, column + stops.start, log_chance, totals[row, column])

    def mean_at_knots(self, quantity: Callable[[Tensor], Tensor]) -> Tensor:
        """For each knot, the posterior mean of a quantity of the segment that holds it: knots × columns.

        `quantity` takes totals to segments × columns. Each segment adds its part where it starts and takes it away
        where it stops, so that no segment has to visit the knots inside it.
        """
        columns = quantity(self.sequence.running[:1]).shape[1]
        changes = torch.zeros(self.sequence.knots + 1, columns, dtype=torch.float64)
        for block in self.segments():
            parts = block.log_chance.exp()[:, None] * quantity(block.totals)
            changes.index_add_(0, block.start, parts)
            changes.index_add_(0, block.stop, parts, alpha=-1)
        return changes.cumsum(0)[:-1]

    def entropy(self) -> float:
        """log Z less the expected log weight."""
        log_marginal = self.sequence.likelihood.log_marginal
        fit = sum((block.log_chance.exp() @ log_marginal(block.totals)).item() for block in self.segments())
        # A break with log odds of -inf has probability zero, and adds nothing.
        breaks = (self.break_chances() * self.log_odds.nan_to_num(neginf=0.0)).sum()
        prior = self.strength_chances @ self.log_shares + breaks
        return self.log_total - (fit + prior.item())

    def differentiable_log_total(self) -> Tensor:
        """`log_total`, whose gradient is that of each term, weighted by the term's posterior probability."""
        settings = {name: value for name, value in vars(self.sequence.likelihood).items() if isinstance(value, Tensor)}
        of_prior = with_gradients(
            self.log_total, [self.log_odds, self.log_shares], lambda: [self.break_chances(), self.strength_chances]
        )
        of_fit = with_gradients(0.0, [self.sequence.running, *settings.values()], lambda: self._fit_gradients(settings))
        return of_prior + of_fit

    def _fit_gradients(self, settings: dict[str, Tensor]) -> list[Tensor]:
        """The gradients of the expected log likelihood, by the running totals and by the likelihood's settings."""
        # Autograd runs on copies, a block at a time, so that it neither reaches the user's graph nor fills the memory.
        running = self.sequence.running.detach().requires_grad_()
        copies = {name: double(value).detach().requires_grad_() for name, value in settings.items()}
        likelihood = copy.copy(self.sequence.likelihood)
        vars(likelihood).update(copies)
        inputs = [running, *copies.values()]
        gradients = [torch.zeros_like(each) for each in inputs]
        for block in self.segments():
            with torch.enable_grad():
                fit = block.log_chance.exp() @ likelihood.log_marginal(running[block.stop] - running[block.start])
            for gradient, part in zip(gradients, torch.autograd.grad(fit, inputs)):
                gradient += part
        return gradients
