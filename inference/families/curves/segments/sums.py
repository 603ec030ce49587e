"""The posterior probability of each break and of each segment, from a pass backward and a pass forward."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, UNDERFLOW, margin
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.resources import spans
from epicurus.models.logspace import double
from epicurus.models.runtime import Lock

from .passes import Pass, ladder, run
from .sequence import SEGMENTS_AT_ONCE, Block, LabelSequence

OPERATIONS_A_PAIR = 30
"""To weigh the segments of one sequence and use them, for each pair of knots."""


class SegmentSums:
    """All the ways to cut some sequences, under some strengths of the prior. Each pair of those is equally probable.

    `log_odds`, and each sequence's `after`, are strengths × (knots + 1), as in `passes.py`. `log_shares` normalises the
    prior under each strength, and `log_chances` is the posterior: sequences × strengths.
    """

    def __init__(self, sequences: Sequence[LabelSequence], log_odds: Tensor) -> None:
        self.sequences = sequences
        self.knots = sequences[0].knots
        self.resources = sequences[0].resources
        self.log_odds = log_odds
        self.log_shares = -log_odds[:, 1:-1].logaddexp(double(0.0)).sum(1) - math.log(len(sequences) * len(log_odds))

        passes = [Pass(sequence, log_odds) for sequence in sequences]
        if len(sequences) == 1:  # A second thread would be idle, so it takes the other direction.
            passes.append(Pass(sequences[0], log_odds, mirrored=True))
        results = run(passes)
        self.after = results[: len(sequences)]
        self._before = dict(enumerate(results[len(sequences) :]))
        self._lock = Lock()

        log_joints = self.log_shares.detach() + torch.stack([after[:, 0] for after in self.after])
        self.log_total = log_joints.logsumexp((0, 1)).item()
        self.log_chances = log_joints.flatten().log_softmax(0).view_as(log_joints)

    def _above(self, floor: float) -> list[int]:
        """The numbers of the sequences that have a strength whose log probability is above the floor."""
        return (self.log_chances.amax(1) > floor).nonzero()[:, 0].tolist()

    def _chances_before(self, numbers: Sequence[int]) -> list[Tensor]:
        """For these sequences, the log weight of all before each knot, less what makes a whole weight a probability."""
        with self._lock:
            missing = [number for number in numbers if number not in self._before]
            results = run([Pass(self.sequences[number], self.log_odds, mirrored=True) for number in missing])
            self._before.update(zip(missing, results))
        # Each strength is normalised by its own total in this direction, which cancels the rounding in its sum.
        return [
            self._before[number] + (self.log_chances[number] - self._before[number][:, -1])[:, None]
            for number in numbers
        ]

    def break_chances(self) -> Tensor:
        """The joint probability of each strength and a segment that starts at each knot."""
        numbers = self._above(-margin(self.log_chances.numel()))
        after = torch.stack([self.after[number] for number in numbers])
        # Both passes have the odds of that break. Where those are zero, taking them out once gives NaN.
        through = torch.stack(self._chances_before(numbers)) + after - self.log_odds.detach()
        return through.nan_to_num(nan=-math.inf, neginf=-math.inf).exp().sum(0)

    def count_chances(self, most: int) -> Tensor:
        """The probability of 0, 1, ... `most` breaks."""
        floor = -margin(self.log_chances.numel())
        heavy = {number: self.log_chances[number] > floor for number in self._above(floor)}
        results = run([ladder(self.sequences[number], self.log_odds[kept], most) for number, kept in heavy.items()])
        by_breaks = torch.cat(results)[:, 0].view(-1, most + 2)[:, 1:]
        log_shares = torch.cat([self.log_shares[kept] for kept in heavy.values()])
        return (by_breaks + log_shares[:, None] - self.log_total).exp().sum(0)

    def floor(self, nats: float) -> float:
        """The log probability under which all the segments, with their settings, add up to under exp(-nats)."""
        return -nats - math.log(self.log_chances.numel() * self.knots * (self.knots + 1) / 2)

    def segments(self, nats: float = NEGLIGIBLE) -> dict[int, Iterator[Block]]:
        """By the number of their sequence, all the segments but some whose probabilities add up to under exp(-nats)."""
        floor = self.floor(nats)
        numbers = self._above(floor)
        job = f"weighing the segments of {self.knots:,} knots"
        self.resources.check(job, "use fewer knots", OPERATIONS_A_PAIR * self.knots**2 / 2 * len(numbers))
        befores = self._chances_before(numbers)
        return {number: self._blocks(number, before, floor) for number, before in zip(numbers, befores)}

    def _blocks(self, number: int, before: Tensor, floor: float) -> Iterator[Block]:
        from .kernels import heavy_segments

        kept = self.log_chances[number] > floor
        weights = (before[kept].numpy(), self.after[number][kept].numpy())
        for first, last in self.resources.track(spans(self.knots, SEGMENTS_AT_ONCE // self.knots), "Weighing segments"):
            scores = self.sequences[number].scores(first, last)
            yield Block(*map(torch.from_numpy, heavy_segments(scores, first, *weights, floor)))

    def entropy(self) -> float:
        """Minus the expected log probability, which is a sum over a hypothesis's segments and breaks.

        Scores can be so large that rounding in the probabilities would swamp it. So each gains the log weight of what
        follows its segment, and loses that from its start on. Those cancel along a hypothesis, and leave small terms.
        """
        log_odds = self.log_odds.detach()
        # A break with log odds of -inf has probability zero, and adds nothing.
        expected = (self.break_chances() * log_odds.nan_to_num(neginf=0.0)).sum()
        for number, blocks in self.segments().items():
            after = self.after[number]
            log_chances = self.log_chances[number]
            likeliest = log_chances.argmax()
            onward = (after[likeliest] - log_odds[likeliest]).nan_to_num(nan=0.0)
            expected += log_chances.exp() @ (log_chances.clamp(min=-UNDERFLOW) + (onward[0] - after[:, 0]))
            for block in blocks:
                expected += block.log_chance.exp() @ (block.score + onward[block.stop] - onward[block.start])
        return -expected.item()

    def differentiable_log_total(self) -> Tensor:
        """`log_total`, whose gradient is that of each term, weighted by the term's posterior probability."""
        likelihood = self.sequences[0].likelihood
        settings = {name: value for name, value in vars(likelihood).items() if isinstance(value, Tensor)}
        of_prior = with_gradients(
            self.log_total,
            [self.log_odds, self.log_shares],
            lambda: [self.break_chances(), self.log_chances.exp().sum(0)],
        )
        return of_prior + with_gradients(0.0, list(settings.values()), lambda: self._fit_gradients(settings))

    def _fit_gradients(self, settings: dict[str, Tensor]) -> list[Tensor]:
        """The gradients of the expected log likelihood by the likelihood's settings."""
        # Autograd runs on copies, a block at a time, so that it neither reaches the user's graph nor fills the memory.
        copies = {name: double(value).detach().requires_grad_() for name, value in settings.items()}
        inputs = list(copies.values())
        gradients = [torch.zeros_like(each) for each in inputs]
        for number, blocks in self.segments().items():
            for block in blocks:
                with torch.enable_grad():
                    fit = block.log_chance.exp() @ self.sequences[number].rescored(block, copies)
                for gradient, part in zip(gradients, torch.autograd.grad(fit, inputs)):
                    gradient += part
        return gradients
