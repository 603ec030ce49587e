"""What the sums over segments need of the labels. `counts.py` has it for classes and counts, `lines.py` for numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.resources import Resources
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
"""Told the operations that a block has taken. It refuses a job as soon as that is on course to pass the budget."""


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
    def log_ratios_with(self, blocks: Iterable[Block], knots: Tensor, y: Tensor, charge: Charge) -> Tensor:
        """For each new label, log Σ P(segment) · L(segment, with it) / L(segment), over the segments that hold it.

        No other segment changes, so over all the segments this is the label's probability or density.
        """

    @abstractmethod
    def log_ratios_without(self, blocks: Iterable[Block], floor: float, charge: Charge) -> Tensor:
        """The same for each training label taken out. Terms that are under the floor in standard units may be left."""
