"""The MAP and the evidence under `Complexity(λ)`, for every λ from maximum likelihood to the simplest hypothesis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.posterior import Posterior
from epicurus.inference.unions.posterior import UnionPosterior
from epicurus.models.bound import log_copies
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import Complexity
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing, once

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = (0.0, *np.geomspace(0.05, 20, 49).tolist())
"""The values of λ at which the evidence is found by default."""
SHORTEST_STRETCH = 1e-9
"""A hypothesis that is the MAP over a shorter range of λ only ties for it."""
TEXT_WIDTH = 70


class Line(NamedTuple):
    """A hypothesis's score is a straight line in λ: log_likelihood - λ · size."""

    hypothesis: Hypothesis
    size: float
    log_likelihood: float

    def at(self, nats: float) -> float:
        """The score. A tree that lies in several parts has the prior weight of each."""
        return self.log_likelihood + log_copies(self.hypothesis) - nats * self.size

    def crossing(self, smaller: Line) -> float:
        """The λ from which a smaller hypothesis scores higher."""
        return (self.at(0) - smaller.at(0)) / (self.size - smaller.size)


class PenaltyPath:
    """The posteriors under `Complexity(λ)` for every λ. `penalty_path` makes it. The work on the data is done once.

    Examples
    --------
    >>> model = ep.Model(ep.Conjunctions(), likelihood=ep.likelihoods.LabelNoise(0.2))
    >>> np.round(ep.penalty_path(model, *ep.example("enjoysport")).breakpoints, 2)
    array([1.39])
    """

    def __init__(self, posterior: Posterior) -> None:
        """`posterior` is under `Complexity(1)`."""
        self._base = posterior

    def at(self, nats: float) -> Posterior:
        """The posterior at one λ.

        Parameters
        ----------
        nats : float

        Returns
        -------
        Posterior

        Examples
        --------
        >>> ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).at(5).map()
        always
        """
        return next(self._each([nats]))

    def _each(self, nats: Sequence[float]) -> Iterator[Posterior]:
        if isinstance(self._base, UnionPosterior):
            return (self._base._under_one_penalty(float(each)) for each in nats)
        return self._base.with_priors([Complexity(float(each)) for each in nats])

    @computing()
    def _lines(self, nats: Sequence[float]) -> list[Line]:
        best = (posterior.map() for posterior in self._each(nats))
        return [Line(h, h.size, h.problem.log_likelihood(h.codes).item()) for h in best]

    @once
    def _envelope(self) -> list[Line]:
        """Where two known lines cross, the MAP is either one of them, or a new line between (Eisner and Severance)."""
        (largest,) = self._lines([0])
        # No gain in fit pays for a unit of size at this price.
        prohibitive = 1e4 + 100 * (abs(largest.log_likelihood) + self._base.rows)
        (smallest,) = self._lines([prohibitive])
        by_size = {line.size: line for line in (smallest, largest)}
        pairs = [(largest, smallest)] if largest.size > smallest.size else []
        while pairs:
            crossings = [large.crossing(small) for large, small in pairs]
            narrower = []
            for (large, small), nats, line in zip(pairs, crossings, self._lines(crossings)):
                if line.at(nats) > small.at(nats) + tolerance(small.log_likelihood) and line.size not in by_size:
                    by_size[line.size] = line
                    narrower += [(large, line), (line, small)]
            pairs = narrower
        lines = [by_size[size] for size in sorted(by_size, reverse=True)]
        starts = [-math.inf, *map(Line.crossing, lines, lines[1:]), math.inf]
        return [line for line, start, stop in zip(lines, starts, starts[1:]) if stop > start + SHORTEST_STRETCH]

    @property
    def breakpoints(self) -> list[float]:
        """The values of λ at which the MAP changes."""
        return list(map(Line.crossing, self._envelope, self._envelope[1:]))

    def table(self) -> pd.DataFrame:
        """Each MAP along the path.

        Returns
        -------
        DataFrame
            With the range of λ (from, to), the hypothesis, its size and log_likelihood, and the log_evidence where the
            range starts.

        Examples
        --------
        >>> ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).table()["size"].tolist()
        [1, 0]
        """
        starts = [0.0, *self.breakpoints]
        table = pd.DataFrame(self._envelope)
        table.insert(0, "from", starts)
        table.insert(1, "to", [*starts[1:], math.inf])
        return table.assign(log_evidence=self.log_evidence(starts).to_numpy())

    @once
    @computing()
    def _by_size(self) -> tuple[Tensor, Tensor, Tensor] | None:
        return None if isinstance(self._base, UnionPosterior) else self._base._engine.by_size()

    def log_evidence(self, nats: Sequence[float] = GRID) -> pd.Series:
        """The log evidence at each λ.

        Parameters
        ----------
        nats : list of float
            By default, 50 values from 0 to 20.

        Returns
        -------
        Series
            Indexed by λ.

        Examples
        --------
        >>> ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).log_evidence([1]).round(2).tolist()
        [-3.2]
        """
        if self._by_size is None:
            values = double([posterior.log_evidence.item() for posterior in self._each(nats)])
        else:
            sizes, log_counts, log_totals = self._by_size
            penalties = -double(nats)[:, None] * sizes
            values = (penalties + log_totals).logsumexp(1) - (penalties + log_counts).logsumexp(1)
        return pd.Series(values.numpy(), pd.Index(nats, name="nats"), name="log_evidence")

    def best(self, nats: Sequence[float] = GRID) -> Posterior:
        """The posterior at the λ with the highest evidence.

        Parameters
        ----------
        nats : list of float
            The values to choose among.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).best([0, 1]).model.prior
        Complexity(nats=1.0)
        """
        return self.at(float(self.log_evidence(nats).idxmax()))

    def average(self, nats: Sequence[float] = GRID[::4]) -> UnionPosterior:
        """The average over some values of λ, each equally probable beforehand.

        Parameters
        ----------
        nats : list of float

        Returns
        -------
        UnionPosterior
            It predicts; its `weights` are the posterior of λ, and its `spread` shows what the prior moves.

        Examples
        --------
        >>> path = ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport"))
        >>> path.average([0, 1]).weights.index.tolist()
        [0, 1]
        """
        return UnionPosterior._of(dict(zip(nats, self._each(nats))))

    def plot(self, ax: Axes | None = None) -> Axes:
        """The size of the MAP and the evidence, against λ.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> ep.penalty_path(ep.Model(ep.Conjunctions()), *ep.example("enjoysport")).plot().get_ylabel().splitlines()
        ['size of the', 'best hypothesis']
        """
        return self._base._origin.display.plot(self, ax)

    def __repr__(self) -> str:
        table = self.table()
        table["hypothesis"] = [h.brief for h in table["hypothesis"]]
        return table.to_string(index=False, max_colwidth=TEXT_WIDTH)
