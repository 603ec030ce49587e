"""The questions that are particular to a posterior over segments."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import BAND_TAIL
from epicurus.inference.distributed import Distributed
from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.families.curves.posterior import KnotPosterior, Tails
from epicurus.models.data.frames import Data
from epicurus.models.errors import EpicurusError
from epicurus.models.families.curves.codes import SHAPE
from epicurus.models.families.curves.lines import Lines
from epicurus.models.families.curves.segment_set import SegmentSet
from epicurus.models.likelihoods.conjugate import Conjugate
from epicurus.models.runtime import computing
from epicurus.models.settings import check_count, narrow

from .bands import Weighed, bands_at
from .engine import SegmentEngine, sequence_numbers, sequences_of
from .sequence import Block, LabelSequence

MOST_COUNTED = 1000


class SegmentPosterior(KnotPosterior):
    """A posterior over `Segments`. Its `marginals()` is the probability of a break after each knot.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Segments(), ep.priors.Jumps(0.2)), range(6), [0, 0, 0, 1, 1, 1])
    >>> posterior.marginals().round(2).tolist()
    [0.17, 0.22, 0.53, 0.22, 0.17]
    """

    @computing()
    def breaks(self, most: int = 10) -> pd.Series:
        """The probability of each number of breaks.

        Parameters
        ----------
        most : int
            The largest number to count.

        Returns
        -------
        Series
            For 0 to `most` breaks, and under "more" for any number beyond that.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Segments(), ep.priors.Jumps(0.2)), range(6), [0, 0, 0, 1, 1, 1])
        >>> posterior.breaks(1).round(2).to_dict()
        {0: 0.13, 1: 0.52, 'more': 0.35}
        """
        check_count("most", most, 0, MOST_COUNTED)
        parts = [weight * self._count_chances(engine, most) for weight, engine in self._engine.components()]
        chances = torch.stack(parts).sum(0)
        beyond = max(1 - chances.sum().item(), 0.0)
        index = pd.Index([*range(most + 1), "more"], name="breaks")
        return pd.Series([*chances.tolist(), beyond], index, name="probability")

    def _count_chances(self, engine: Engine, most: int) -> Tensor:
        if isinstance(engine, SegmentEngine):
            return engine.sums.count_chances(most)
        size = self._curves.size
        return _log_chances(engine, lambda codes: size(codes).cpu()[:, None] == torch.arange(most + 1), most + 1).exp()

    def any_break(self) -> float:
        """The probability that there is at least one break.

        Returns
        -------
        float

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Segments(), ep.priors.Jumps(0.2)), range(6), [0, 0, 0, 1, 1, 1])
        >>> round(posterior.any_break(), 3)
        0.869
        """
        return float(self.breaks(0)["more"])

    @computing()
    def bands(self, x: Data | None = None, level: float = 0.9) -> pd.DataFrame:
        """The curve's posterior mean, and an interval that it lies in with a given probability.

        Parameters
        ----------
        x : table or sequence, optional
            Where; by default at each knot.
        level : float
            That probability. Half of the rest lies beyond each end, to within 1e-9.

        Returns
        -------
        DataFrame
            With the columns mean, lower and upper, and a row for each x.

        Examples
        --------
        >>> ep.infer(ep.Model(ep.Segments(knots=1)), [1, 2], [0, 1]).bands([1]).round(2)
           mean  lower  upper
        0   0.5   0.14   0.86
        """
        sequences = self._sequences()

        def exact(knots: np.ndarray, tails: Tails) -> np.ndarray:
            segments = (
                Weighed(number, block.start, block.stop, block.log_chance + math.log(weight))
                for weight, engine in self._engine.components()
                for number, blocks in self._segments(engine, len(sequences)).items()
                for block in blocks
            )
            return bands_at(sequences, segments, knots, tails)

        return self._band_table(x, level, exact)

    def _segments(self, engine: Engine, sequences: int) -> Mapping[int, Iterable[Block | Weighed]]:
        """By the number of their sequence, the segments that matter to a band, with their probabilities."""
        if isinstance(engine, SegmentEngine):
            return engine.sums.segments(BAND_TAIL)
        curves = narrow(self._curves, SegmentSet)
        start, stop = torch.triu_indices(curves.groups + 1, curves.groups + 1, offset=1)

        def has_segment(codes: Tensor) -> Tensor:
            edges = torch.nn.functional.pad(codes[:, SHAPE].cpu(), (1, 1), value=1)
            edges_so_far = edges.cumsum(1)
            none_inside = edges_so_far[:, stop - 1] == edges_so_far[:, start]
            has_it = (edges[:, start] == 1) & (edges[:, stop] == 1) & none_inside
            in_sequence = sequence_numbers(curves, codes.cpu())[:, None] == torch.arange(sequences)
            return (in_sequence[:, :, None] & has_it[:, None]).flatten(1)

        log_chances = _log_chances(engine, has_segment, sequences * len(start)).view(sequences, -1)
        return {number: [Weighed(number, start, stop, each)] for number, each in enumerate(log_chances)}

    def _sequences(self) -> Sequence[LabelSequence]:
        """The labels along the knots, if each segment has one level for a band to be about."""
        if len(self.classes or ()) > 2:
            raise EpicurusError("a band is for one probability, so it needs two classes: use predict for more")
        if not isinstance(self._problem.bound_likelihood, Conjugate | Lines):
            raise EpicurusError(
                f"{self._problem.model.likelihood} gives segments no level to draw a band for: use predict"
            )
        return sequences_of(self._problem, self._engine.resources)


def _log_chances(engine: Engine, holds: Callable[[Tensor], Tensor], events: int) -> Tensor:
    """The log probability of some events, by enumeration. `holds` takes codes to bools, hypotheses × events."""
    listed = engine if isinstance(engine, Distributed) else narrow(engine, Enumeration)
    return listed.log_mean(lambda codes: holds(codes).to(codes.device).double().log(), events)
