"""Likelihoods for Bayes-net structures. Each is a product over the variables of a score of its parents."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Measure
from epicurus.models.distributions import Coupled, Predictive
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.likelihoods.base import BoundLikelihood, Likelihood
from epicurus.models.logspace import double, log_rising
from epicurus.models.settings import Parameter, check_range, narrow

from .variables import Measurements, States, Variables


class NetworkScore(BoundLikelihood):
    """Rows in which a variable was set say nothing of how it depends on its parents, and are left out of its score."""

    labels: Variables

    @property
    def kind(self) -> str:
        return "whole table"

    def measure(self, x: Tensor) -> Measure:
        own = super().measure(x)
        return replace(own, detail=(own.detail, x.numpy().tobytes()))

    def cells(self, rows: int) -> int:
        return 4 * self.hypotheses.width**2

    def operations(self, rows: int) -> float:
        return 10 * self.cells(rows)

    def encode(self, x: Data) -> Tensor:
        return self.labels.encode(x)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
        """log P(one more whole row | graph, D): graphs × rows × 1."""
        return self.log_next(codes, x, y, x_new)[..., None]

    def prediction(self, x: Data, y: Tensor | None, average: Callable[[Tensor], Predictive]) -> Distribution:
        """The distribution of the column that the rows of x lack, from the probability of each way to fill it."""
        return self.labels.complete(x, narrow(y, Tensor), lambda rows: narrow(average(rows), Tensor)[:, 0])

    @property
    def per_row(self) -> bool:
        return False

    @abstractmethod
    def family(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        """log P(the child's column | its parents' columns)."""

    @abstractmethod
    def family_next(self, child: int, parents: list[int], y: Tensor, rows: Tensor, own: bool) -> Tensor:
        """log P(child | parents) in each of `rows`, given y; with `own`, given y without that row."""

    def _summed(self, codes: Tensor, score: Callable[[int, list[int]], Tensor]) -> Tensor:
        """Each different family among the graphs is scored once."""
        total: Any = 0
        for child, column in enumerate(codes.unbind(-1)):
            masks, which = column.unique(return_inverse=True)
            parents = ([i for i in range(codes.shape[-1]) if mask >> i & 1] for mask in masks.tolist())
            total = total + torch.stack([score(child, each) for each in parents])[which]
        return total

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def log_prob(y: Tensor) -> Tensor:
            return self._summed(codes, lambda child, parents: self.family(child, parents, y[~x[:, child]]))

        def sample() -> Tensor:
            raise NotImplementedError("the table of a network model must be observed")

        return Coupled(log_prob, sample, codes.shape[:-1], x.shape)

    def log_next(self, codes: Tensor, x: Tensor, y: Tensor, rows: Tensor) -> Tensor:
        return self._summed(codes, lambda j, parents: self.family_next(j, parents, y[~x[:, j]], rows, own=False))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        def own(child: int, parents: list[int]) -> Tensor:
            seen = ~x[:, child]
            terms = self.family_next(child, parents, y[seen], y[seen], own=True)
            return terms.new_zeros(len(y)).masked_scatter(seen, terms)

        return self.distribution(codes, x).log_prob(y)[..., None] - self._summed(codes, own)


@dataclass(frozen=True, eq=False)
class DiscreteScore(NetworkScore):
    """Each row of each conditional table has a Dirichlet prior: `ess` spread over the table, or 1 a cell if None."""

    labels: States
    ess: Parameter | None

    def _prior_count(self, variables: list[int], device: torch.device) -> Tensor:
        cells = math.prod(self.labels.levels[i] for i in variables)
        return double(1.0, device) if self.ess is None else double(self.ess, device) / float(cells)

    def _cells(self, y: Tensor, variables: list[int]) -> Tensor:
        """A number for each row, the same for rows that agree on these variables."""
        cells = y.new_zeros(len(y), dtype=torch.int64)
        for i in variables:
            cells = (cells * (self.labels.levels[i] + 1) + y[:, i]).unique(return_inverse=True)[1]
        return cells

    def family(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        alpha = self._prior_count([*parents, child], y.device)
        joint, margin = (self._cells(y, variables).bincount().double() for variables in ([*parents, child], parents))
        return log_rising(alpha, joint).sum() - log_rising(alpha * self.labels.levels[child], margin).sum()

    def family_next(self, child: int, parents: list[int], y: Tensor, rows: Tensor, own: bool) -> Tensor:
        def matches(variables: list[int]) -> Tensor:
            cells = self._cells(torch.cat([y, rows]), variables)
            return cells[: len(y)].bincount(minlength=len(cells))[cells[len(y) :]].double() - float(own)

        alpha = self._prior_count([*parents, child], y.device)
        return ((matches([*parents, child]) + alpha) / (matches(parents) + alpha * self.labels.levels[child])).log()


@dataclass(frozen=True, eq=False)
class GaussianScore(NetworkScore):
    """A normal-Wishart prior on the standardised columns, which makes each variable a regression on its parents."""

    labels: Measurements
    mean_weight: Parameter
    extra_degrees: Parameter

    def scatter(self, y: Tensor) -> Tensor:
        """The posterior's scale matrix, for standardised rows."""
        weight, total = double(self.mean_weight, y.device), y.sum(0)
        prior = self.prior_scale(y.device) * torch.eye(y.shape[1], dtype=torch.float64, device=y.device)
        return prior + y.T @ y - total.outer(total) / (weight + len(y))

    def prior_scale(self, device: torch.device | str = "cpu") -> Tensor:
        weight = double(self.mean_weight, device)
        return weight * (double(self.extra_degrees, device) - 1) / (weight + 1)

    def log_constant(self, parents: Tensor, rows: int) -> Tensor:
        """The part of a family's score that depends only on its numbers of parents and rows."""
        weight, degrees = (
            double(self.mean_weight, parents.device),
            double(self.extra_degrees, parents.device) + parents + 1,
        )
        shared = ((weight / (weight + rows)).log() - rows * math.log(math.pi)) / 2
        return (
            shared
            + log_rising(degrees / 2, double(rows / 2))
            + (degrees + parents) / 2 * self.prior_scale(parents.device).log()
        )

    def family(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        scatter = self.scatter(y[:, [*parents, child]])
        degrees = double(self.extra_degrees, y.device) + len(parents) + len(y)
        spread = (degrees + 1) * scatter.logdet() - degrees * scatter[:-1, :-1].logdet()
        units = len(y) * math.log(self.labels.scales[child])
        return self.log_constant(double(len(parents), y.device), len(y)) - spread / 2 - units

    def family_next(self, child: int, parents: list[int], y: Tensor, rows: Tensor, own: bool) -> Tensor:
        """A row changes the scale matrix by a term of rank one, and each determinant by a factor."""
        variables, change = [*parents, child], -1 if own else 1
        scatter, weight = self.scatter(y[:, variables]), double(self.mean_weight, y.device) + len(y)
        gaps = rows[:, variables] - y[:, variables].sum(0) / weight
        whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), gaps.T, upper=False) ** 2
        joint, margin = (
            (change * weight / (weight + change) * part.sum(0)).log1p() for part in (whitened, whitened[:-1])
        )
        degrees, size = (
            double(self.extra_degrees, y.device) + len(parents) + len(y) + change,
            double(len(parents), y.device),
        )
        constant = self.log_constant(size, max(len(y) + change, 0)) - self.log_constant(size, len(y))
        residual = scatter.logdet() - scatter[:-1, :-1].logdet()
        ratio = constant - ((degrees + 1) * joint - degrees * margin + change * residual) / 2
        return change * ratio - math.log(self.labels.scales[child])


class _Discrete(Likelihood):
    takes = ("graph",)

    def labels(self, y: Any, hypotheses: Any, positive: Any) -> States:
        return States.of(y, hypotheses.bins)


@dataclass(frozen=True)
class BDeu(_Discrete):
    """Discrete variables, with `ess` imaginary rows spread evenly. Markov-equivalent graphs score the same."""

    ess: Parameter = 1.0

    def __post_init__(self) -> None:
        check_range("ess", self.ess, 0, math.inf)

    def bind(self, hypotheses: Hypotheses, labels: States) -> BoundLikelihood:
        return DiscreteScore(hypotheses, labels, self.ess)


@dataclass(frozen=True)
class K2(_Discrete):
    """Discrete variables, with a uniform prior on each row of each conditional table."""

    def bind(self, hypotheses: Hypotheses, labels: States) -> BoundLikelihood:
        return DiscreteScore(hypotheses, labels, None)


@dataclass(frozen=True)
class BGe(Likelihood):
    """Jointly Gaussian variables. The prior expects each column's own mean and variance, and no correlation.

    It has the weight of `mean_weight` rows on the means, and variables + `extra_degrees` degrees of freedom.
    """

    mean_weight: Parameter = 1.0
    extra_degrees: Parameter = 2.0
    takes = ("graph",)

    def __post_init__(self) -> None:
        check_range("mean_weight", self.mean_weight, 0, math.inf)
        check_range("extra_degrees", self.extra_degrees, 1, math.inf)

    def labels(self, y: Any, hypotheses: Any, positive: Any) -> Measurements:
        return Measurements.of(y)

    def bind(self, hypotheses: Hypotheses, labels: Measurements) -> BoundLikelihood:
        return GaussianScore(hypotheses, labels, self.mean_weight, self.extra_degrees)
