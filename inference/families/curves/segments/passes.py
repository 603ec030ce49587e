"""The passes over all the ways to cut a sequence: Z(s) = odds(s) · Σ_t L(s..t) · Z(t), from the last knot back.

A table of log odds is rows × (knots + 1). Entry s is for a segment that starts at knot s, and both ends are 0.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.resources import spans

from .sequence import SEGMENTS_AT_ONCE, LabelSequence

NO_SOURCE = -1
WORTH_THREADS = 1e6
OPERATIONS_A_ROUND = 3e8
"""The passes pause this often, for the progress bar and for Ctrl-C."""


class Pass:
    """The kernel's `Weights` for one sequence. By default each row is its own source.

    A `mirrored` pass starts from the first knot, and so weighs what comes before each.
    """

    def __init__(
        self,
        sequence: LabelSequence,
        log_odds: Tensor,
        *,
        mirrored: bool = False,
        best: bool = False,
        sources: np.ndarray | None = None,
    ) -> None:
        from .kernels import new_weights

        self.sequence = sequence
        self.mirrored = mirrored
        self.best = best
        odds = (log_odds.flip(1) if mirrored else log_odds).detach().contiguous().numpy()
        self.weights = new_weights(odds, np.arange(len(odds)) if sources is None else sources)

    @property
    def operations(self) -> float:
        """Each row adds about one to the scoring of a segment."""
        return self.sequence.knots**2 / 2 * (self.sequence.operations_to_score + len(self.weights.after))

    def advance(self, first: int, last: int) -> None:
        """Fill in these starts, once all the later ones have been."""
        from .kernels import fill_weights_after

        for low, high in reversed(spans(last - first, SEGMENTS_AT_ONCE // (self.sequence.knots - first))):
            scores = self.sequence.scores(first + low, first + high, self.mirrored)
            fill_weights_after(scores, first + low, self.weights, self.best)

    @property
    def result(self) -> Tensor:
        """The log weight of all from each knot on, or of all before it. Either has the odds of a break there."""
        after = torch.from_numpy(self.weights.after)
        return after.flip(1) if self.mirrored else after


def afford(passes: Sequence[Pass]) -> float:
    """The operations of some passes over the same knots, unless those are over the budget."""
    sequence = passes[0].sequence
    operations = sum(each.operations for each in passes) / min(len(passes), 2)  # The budget counts on two cores.
    sequence.resources.check(f"summing over the segments of {sequence.knots:,} knots", "use fewer knots", operations)
    return operations


def run(passes: Sequence[Pass]) -> list[Tensor]:
    """The results of such passes, which run side by side."""
    if not passes:
        return []
    knots, resources = passes[0].sequence.knots, passes[0].sequence.resources
    operations = afford(passes)
    knots_a_round = int(OPERATIONS_A_ROUND / operations * knots) + 1
    for first, last in resources.track(spans(knots, knots_a_round)[::-1], "Summing over segments"):
        work = partial(Pass.advance, first=first, last=last)
        list(resources.in_threads(work, passes) if operations > WORTH_THREADS else map(work, passes))
    return [each.result for each in passes]


def ladder(sequence: LabelSequence, log_odds: Tensor, most: int) -> Pass:
    """A pass in which each row becomes `most` + 2 rungs, for each number of segments from 0. Each feeds the next."""
    rungs = most + 2
    sources = np.arange(len(log_odds) * rungs) - 1
    sources[::rungs] = NO_SOURCE
    return Pass(sequence, log_odds.repeat_interleave(rungs, 0), sources=sources)
