"""The MAP and the evidence under `Complexity(λ)`, for every λ from maximum likelihood to the simplest hypothesis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from epicurus.inference.engine import tolerance
from epicurus.inference.infer import infer
from epicurus.inference.posterior import Posterior, pictures
from epicurus.models.logspace import double
from epicurus.models.model import Model
from epicurus.models.priors.base import Complexity
from epicurus.models.problem import Hypothesis

from .comparison import Average

GRID = (0.0, *np.geomspace(0.05, 20, 49).tolist())
Line = tuple[Hypothesis, float, float]
"""A hypothesis with its size and log likelihood: its score is a straight line in λ."""


class PenaltyPath:
    """The counts are made once, and shared by every λ."""

    def __init__(self, posterior: Posterior) -> None:
        self._base = posterior

    def at(self, nats: float) -> Any:
        """The posterior under `Complexity(nats)`."""
        return self._base.with_prior(Complexity(nats))

    def _each(self, nats: Sequence[float]) -> Iterator[Posterior]:
        return self._base.with_priors([Complexity(float(each)) for each in nats])

    @torch.no_grad()
    def _lines(self, nats: Sequence[float]) -> list[Line]:
        best = (posterior.map() for posterior in self._each(nats))
        return [(h, h.size, h.problem.log_likelihood(h.codes, double([0.0])).item()) for h in best]  # type: ignore[attr-defined]

    @cached_property
    def _envelope(self) -> list[Line]:
        """Where two known lines cross, the MAP is either one of them, or a new line between (Eisner and Severance)."""
        (first,) = self._lines([0])
        (last,) = self._lines([1e4 + 100 * (abs(first[2]) + self._base.rows)])
        found, open_pairs = {line[1]: line for line in (last, first)}, [(first, last)] if first[1] > last[1] else []
        while open_pairs:
            crossings, pairs, open_pairs = [_crossing(*pair) for pair in open_pairs], open_pairs, []
            for (large, small), nats, line in zip(pairs, crossings, self._lines(crossings)):
                if line[2] - nats * line[1] > small[2] - nats * small[1] + tolerance(small[2]) and line[1] not in found:
                    found[line[1]] = line
                    open_pairs += [(large, line), (line, small)]
        lines = [found[size] for size in sorted(found, reverse=True)]
        starts = [-1.0, *map(_crossing, lines, lines[1:]), math.inf]
        return [line for line, start, stop in zip(lines, starts, starts[1:]) if stop > start + 1e-9]

    @property
    def breakpoints(self) -> list[float]:
        """The values of λ at which the MAP changes."""
        return list(map(_crossing, self._envelope, self._envelope[1:]))

    def table(self) -> pd.DataFrame:
        """Each MAP, the range of λ in which it is the MAP, and the evidence where that range starts."""
        starts = [0.0, *self.breakpoints]
        table = pd.DataFrame(self._envelope, columns=["hypothesis", "size", "log_likelihood"])
        table.insert(0, "from", starts)
        table.insert(1, "to", [*starts[1:], math.inf])
        return table.assign(log_evidence=self.log_evidence(starts).to_numpy())

    @cached_property
    @torch.no_grad()
    def _by_size(self) -> Any:
        return self._base._engine.by_size()

    def log_evidence(self, nats: Sequence[float] = GRID) -> pd.Series:
        """The log evidence at each λ."""
        if self._by_size is None:
            values = double([posterior.log_evidence.item() for posterior in self._each(nats)])
        else:
            sizes, log_counts, log_totals = self._by_size
            penalties = -double(nats)[:, None] * sizes
            values = (penalties + log_totals).logsumexp(1) - (penalties + log_counts).logsumexp(1)
        return pd.Series(values.numpy(), pd.Index(nats, name="nats"), name="log_evidence")

    def best(self, nats: Sequence[float] = GRID) -> Any:
        """The posterior at the λ, among these, with the highest evidence."""
        return self.at(float(self.log_evidence(nats).idxmax()))

    def average(self, nats: Sequence[float] = GRID[::4]) -> Average:
        """These values of λ, equally probable beforehand: it predicts, and its `spread` shows what the prior moves."""
        return Average(dict(zip(nats, self._each(nats))))

    def plot(self, ax: Any = None) -> Any:
        return pictures().draw_path(self, ax)

    def __repr__(self) -> str:
        table = self.table()
        return table.assign(hypothesis=[h.brief for h in table["hypothesis"]]).to_string(index=False, max_colwidth=70)


def _crossing(large: Line, small: Line) -> float:
    return (large[2] - small[2]) / (large[1] - small[1])


def penalty_path(model: Model, x: Any = None, y: Any = None, **limits: Any) -> PenaltyPath:
    """The path of a model's space and likelihood; its own prior is not used. `limits` are those of `infer`."""
    return PenaltyPath(infer(replace(model, prior=Complexity(1.0)), x, y, **limits))
