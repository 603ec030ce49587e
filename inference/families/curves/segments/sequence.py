"""What the sums over segments need of the labels. `counts.py` has it for classes and counts, `lines.py` for numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.resources import Resources, by_draws
from epicurus.models.families.curves.lines import Lines
from epicurus.models.likelihoods.conjugate import Conjugate, LevelPosterior

SEGMENTS_AT_ONCE = 1 << 17


class Block(NamedTuple):
    """Some segments, in order: their first knots, the knots after their last, their log probabilities and scores.

    A score is a log likelihood, less `labels.log_base`.
    """

    start: Tensor
    stop: Tensor
    log_chance: Tensor
    score: Tensor


class Moments(NamedTuple):
    """At each knot: the probability of some segments that hold it, and a label's mean and variance given those."""

    weight: Tensor
    mean: Tensor
    variance: Tensor


Charge = Callable[[float, Block], None]
"""Told the operations that a block takes. It refuses a job as soon as that is on course to pass the budget."""
Ratios = Callable[[Block, Charge], np.ndarray]
"""From a block to a logarithm for each of some labels. It is safe in threads."""


class Meter:
    """It keeps the scoring of so many labels within the budget. `query` is what estimates the answer from draws."""

    def __init__(self, resources: Resources, knots: int, labels: int, query: str) -> None:
        self.resources = resources
        self.knots = knots
        self.job = f"scoring {labels:,} labels"
        self.advice = by_draws(query)
        self.spent = self.of_this_sequence = 0.0
        self.reached = 0

    def start_sequence(self) -> None:
        """The blocks that follow start again from the first knot."""
        self.spent += self.of_this_sequence
        self.of_this_sequence = 0.0
        self.reached = 0

    def charge(self, operations: float, block: Block) -> None:
        """The `Charge`."""
        if not len(block.start):
            return
        self.of_this_sequence += operations
        self.reached = max(self.reached, int(block.start[-1]) + 1)
        # The work that is left falls at most with the cube of the knots that are left, so the whole is known early.
        share_done = 1 - (1 - self.reached / self.knots) ** 3
        self.resources.check(self.job, self.advice, self.spent + self.of_this_sequence / share_done)


class LabelSequence(ABC):
    """The labels along the knots, under one trend and one correlation. Methods take segments in order."""

    operations_to_score: ClassVar[float]
    """For one segment in a pass."""
    likelihood: Conjugate | Lines
    log_unit = 0.0
    """What to add to a label's log density to have it in standard units."""
    widest: float
    """A bound, in standard units, on how far from 0 a segment predicts: to within a small factor."""

    def __init__(self, knots: int, resources: Resources) -> None:
        self.knots = knots
        self.resources = resources

    @abstractmethod
    def fill_scores(self, first: int, scores: np.ndarray, mirrored: bool) -> None:
        """A table of scores as in `kernels.py`. If `mirrored`, the knots are numbered from the other end."""

    def scores(self, first: int, last: int, mirrored: bool = False) -> np.ndarray:
        """That table for the starts from `first` up to `last`."""
        scores = np.empty((last - first, self.knots - first))
        self.fill_scores(first, scores, mirrored)
        return scores

    def onward(self, start: int, after: Tensor) -> np.ndarray:
        """The score of a segment from `start` up to each later knot, with all that comes `after` that knot."""
        return self.scores(start, start + 1)[0] + after[start + 1 :].numpy()

    def log_ceilings(self, log_odds: np.ndarray, length: int) -> np.ndarray:
        """For each row of log odds, a bound on the sum over all the segments, from stretches of so many knots."""
        return np.full(len(log_odds), np.inf)

    @abstractmethod
    def rescored(self, block: Block, settings: dict[str, Tensor]) -> Tensor:
        """The segments' scores, as a function that autograd follows of these settings of the likelihood."""

    @abstractmethod
    def summaries(self, start: Tensor, stop: Tensor) -> Tensor:
        """A row of numbers for each segment, from which `level` needs nothing else."""

    @abstractmethod
    def level(self, summaries: Tensor, knot: int) -> LevelPosterior:
        """The posterior of each segment's level at a knot. The summaries may be of other sequences of these labels."""

    @abstractmethod
    def moments(self, blocks: Iterable[Block]) -> Moments:
        """Those of a new label at each knot."""

    @abstractmethod
    def with_labels(self, knots: Tensor, y: Tensor) -> Ratios:
        """For each new label, log Σ P(segment) · L(segment, with it) / L(segment), over the segments that hold it.

        No other segment changes, so over all the segments this is the label's probability or density.
        """

    @abstractmethod
    def without_labels(self, floor: float) -> Ratios:
        """The same for each training label taken out. Terms that are under the floor in standard units may be left."""
