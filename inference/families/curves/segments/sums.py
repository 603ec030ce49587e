"""The posterior probability of each break and of each segment, from a pass backward and a pass forward."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, UNDERFLOW, margin
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.resources import spans
from epicurus.models.logspace import double
from epicurus.models.runtime import Lock

from .passes import Pass, afford, ladder, run
from .sequence import SEGMENTS_AT_ONCE, Block, LabelSequence

SHORTEST_STRETCH = 700
FEWEST_STRETCHES = 4
MOST_STRETCHES = 16
"""Each stretch loosens a ceiling by about 15 nats, and a wrong correlation loses 30 or more in so many rows."""

Answer = TypeVar("Answer")


class SegmentSums:
    """All the ways to cut some sequences, under some strengths of the prior. Each pair of those is equally probable.

    `log_odds`, and each sequence's `after`, are strengths × (knots + 1), as in `passes.py`. `log_shares` normalises the
    prior under each strength, and `log_chances` is the posterior: sequences × strengths. A sequence that a bound
    shows to be negligible has no `after`, and chances of zero, until a query asks for those `above` a lower floor.
    """

    def __init__(self, sequences: Sequence[LabelSequence], log_odds: Tensor) -> None:
        self.sequences = sequences
        self.knots = sequences[0].knots
        self.resources = sequences[0].resources
        self.log_odds = log_odds
        self.log_shares = -log_odds[:, 1:-1].logaddexp(double(0.0)).sum(1) - math.log(len(sequences) * len(log_odds))

        self.after: dict[int, Tensor] = {}
        self._before: dict[int, Tensor] = {}
        self._lock = Lock()
        self._log_joints = torch.full((len(sequences), len(log_odds)), -math.inf, dtype=torch.float64)
        self._ceilings = self._log_ceilings()
        if len(sequences) == 1:  # A second thread would be idle, so it takes the other direction.
            after, self._before[0] = run([Pass(sequences[0], log_odds, mirrored=back) for back in (False, True)])
            self._keep([0], [after])
        else:
            self._sum_from(self._ceilings.topk(2).values[-1].item())
            self._sum_from(self._log_joints.max().item() - margin(self._log_joints.numel()))
        self.log_total = self._log_joints.logsumexp((0, 1)).item()

    def _log_ceilings(self) -> Tensor:
        """For each sequence, a bound on its log joint under any strength. It pays only where several may be skipped."""
        if len(self.sequences) <= 2 or self.knots < FEWEST_STRETCHES * SHORTEST_STRETCH:
            return double([math.inf] * len(self.sequences))
        length = max(SHORTEST_STRETCH, -(-self.knots // MOST_STRETCHES))
        afford([Pass(sequence, self.log_odds) for sequence in self.sequences[:2]])  # So many are summed in any case.
        log_odds = self.log_odds.numpy(force=True)
        bounds = self.resources.in_threads(lambda each: each.log_ceilings(log_odds, length), self.sequences, "Bounding")
        return (self.log_shares.detach() + double(np.stack(list(bounds)))).amax(1)

    def _sum_from(self, log_joint: float) -> None:
        """Make the pass for each sequence that may reach this log joint."""
        with self._lock:
            numbers = [number for number in range(len(self.sequences)) if not self._ceilings[number] < log_joint]
            missing = [number for number in numbers if number not in self.after]
            self._keep(missing, run([Pass(self.sequences[number], self.log_odds) for number in missing]))

    def _keep(self, numbers: Sequence[int], results: Sequence[Tensor]) -> None:
        for number, after in zip(numbers, results):
            self.after[number] = after
            self._log_joints[number] = self.log_shares.detach() + after[:, 0]
        self.log_chances = self._log_joints.flatten().log_softmax(0).view_as(self._log_joints)

    def above(self, floor: float) -> list[int]:
        """The numbers of the sequences that have a strength whose log probability is above the floor."""
        self._sum_from(self.log_total + floor)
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
        numbers = self.above(-margin(self.log_chances.numel()))
        after = torch.stack([self.after[number] for number in numbers])
        # Both passes have the odds of that break. Where those are zero, taking them out once gives NaN.
        through = torch.stack(self._chances_before(numbers)) + after - self.log_odds.detach()
        return through.nan_to_num(nan=-math.inf, neginf=-math.inf).exp().sum(0)

    def count_chances(self, most: int) -> Tensor:
        """The probability of 0, 1, ... `most` breaks."""
        floor = -margin(self.log_chances.numel())
        heavy = {number: self.log_chances[number] > floor for number in self.above(floor)}
        results = run([ladder(self.sequences[number], self.log_odds[kept], most) for number, kept in heavy.items()])
        by_breaks = torch.cat(results)[:, 0].view(-1, most + 2)[:, 1:]
        log_shares = torch.cat([self.log_shares[kept] for kept in heavy.values()])
        return (by_breaks + log_shares[:, None] - self.log_total).exp().sum(0)

    def floor(self, nats: float) -> float:
        """The log probability under which all the segments, with their settings, add up to under exp(-nats)."""
        return -nats - math.log(self.log_chances.numel() * self.knots * (self.knots + 1) / 2)

    def _weighers(self, nats: float) -> dict[int, Callable[[tuple[int, int]], Block]]:
        """For each sequence that matters, the function from a range of starts to their segments that do."""
        from .kernels import heavy_segments

        floor = self.floor(nats)
        numbers = self.above(floor)

        def block(number: int, before: np.ndarray, after: np.ndarray, starts: tuple[int, int]) -> Block:
            scores = self.sequences[number].scores(*starts)
            return Block(*map(torch.from_numpy, heavy_segments(scores, starts[0], before, after, floor)))

        weighers: dict[int, Callable[[tuple[int, int]], Block]] = {}
        for number, before in zip(numbers, self._chances_before(numbers)):
            kept = self.log_chances[number] > floor
            weighers[number] = partial(block, number, before[kept].numpy(), self.after[number][kept].numpy())
        return weighers

    @property
    def _starts(self) -> list[tuple[int, int]]:
        return spans(self.knots, SEGMENTS_AT_ONCE // self.knots)

    def segments(self, nats: float = NEGLIGIBLE) -> dict[int, Iterator[Block]]:
        """By the number of their sequence, all the segments but some whose probabilities add up to under exp(-nats).

        That costs a few times the passes, which the budget has allowed.
        """
        weighers = self._weighers(nats).items()
        return {
            number: map(weigh, self.resources.track(self._starts, "Weighing segments")) for number, weigh in weighers
        }

    def in_threads(self, nats: float, work_for: Callable[[int], Callable[[Block], Answer]]) -> Iterator[Answer]:
        """On each block of those segments, the work for its sequence."""
        for number, weigh in self._weighers(nats).items():
            work = work_for(number)
            yield from self.resources.in_threads(partial(_work_on, work, weigh), self._starts, "Weighing segments")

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


def _work_on(
    work: Callable[[Block], Answer], weigh: Callable[[tuple[int, int]], Block], starts: tuple[int, int]
) -> Answer:
    return work(weigh(starts))
