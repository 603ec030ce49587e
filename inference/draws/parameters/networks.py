"""The probability tables, or the regressions, of each drawn graph.

`predictive` takes whole rows, as the networks' likelihoods do. `means` takes `NewRows`, and is of the column to predict
given what is known of each row.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor

from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.networks.fillings import LogRow, NewRows, Scored, every_state, scored
from epicurus.models.families.networks.graphs import NetworkSet, members_of
from epicurus.models.families.networks.local_scores import DiscreteScore, GaussianScore, NetworkScore
from epicurus.models.families.networks.quadrature import Start, integrated
from epicurus.models.logspace import double

from .base import Drawn, Sample
from .variates import inverse_gamma, log_dirichlet, normal

MOST_TABLE_CELLS = 1 << 24

Family = tuple[int, ...]
"""Some parents in increasing order, and then their child."""


@dataclass(frozen=True, eq=False)
class DrawnNetworks(Drawn[Any]):
    """What discrete and Gaussian networks share."""

    score: NetworkScore

    @abstractmethod
    def log_local(self, family: Family, rows: Tensor) -> Tensor:
        """log P(child | parents, D) in each of some whole rows."""

    @abstractmethod
    def fill(self, new: NewRows, log_row: LogRow) -> Scored:
        """As the likelihood's own."""

    def predictive(self, inputs: Tensor) -> Tensor:
        return self.score._summed(self.codes, lambda child, parents: self.log_local((*parents, child), inputs))[
            ..., None
        ]

    def _axis(self, name: str) -> pd.Index:
        return pd.Index(self.score.labels.names, name=name, tupleize_cols=False)

    def samples(self) -> dict[str, Sample]:
        return {
            "edge": Sample(self.score.hypotheses.adjacency(self.codes), [self._axis("parent"), self._axis("child")])
        }


def families_in(graphs: NetworkSet, codes: Tensor) -> list[tuple[Family, Tensor]]:
    """Each different family in some graphs, with the positions of the graphs that have it."""
    families = []
    for child in range(graphs.variables):
        distinct, position = graphs.distinct_parents(codes, child)
        by_family = position.argsort(stable=True).split(position.bincount().tolist())
        families += [((*parents, child), draws) for parents, draws in zip(distinct, by_family)]
    return families


def seeds_for(shape: tuple[int, ...], generator: np.random.Generator) -> Tensor:
    """A seed for each table."""
    return torch.from_numpy(generator.integers(2**62, size=shape))


class Counted(NamedTuple):
    """The cells of a family's table that some training row is in, cells × the family's states, and their counts."""

    cells: Tensor
    counts: Tensor


class ByFamily(dict[Family, Counted]):
    """The counts of each family that some draw has."""


@dataclass(frozen=True, eq=False)
class DrawnTables(DrawnNetworks):
    """All the tables together could fill the memory, so each is drawn when needed from its seed: draws × variables."""

    score: DiscreteScore
    counted: ByFamily
    seeds: Tensor

    @classmethod
    def of(cls, score: DiscreteScore, codes: Tensor, x: Tensor, y: Tensor, generator: np.random.Generator) -> Self:
        """x says which cells of the table y were set by hand."""
        counted = ByFamily()
        for family, _ in families_in(score.hypotheses, codes):
            observed = score.observed(x, y, family[-1])
            rows = observed.rows
            cells = score._cells(rows, list(family))
            counts = observed.in_cells(cells)
            examples = torch.empty_like(counts, dtype=torch.int64).scatter(0, cells, torch.arange(len(rows)))
            counted[family] = Counted(rows[examples][:, family], counts)
        return cls(codes, score.counting(None), counted, seeds_for((len(codes), y.shape[1]), generator))

    def _prior_count(self, family: Family) -> Tensor:
        return self.score._prior_count(list(family), self.codes.device)

    def log_local(self, family: Family, rows: Tensor) -> Tensor:
        return self._log_chances(family, *self.counted[family], rows)

    def _log_chances(self, family: Family, cells: Tensor, counts: Tensor, rows: Tensor) -> Tensor:
        """`log_local` given the counts of some cells, which are on the last axis."""
        both = rows.new_zeros(len(cells) + len(rows), rows.shape[1])
        both[: len(cells), family] = cells
        both[len(cells) :] = rows

        def matches(variables: Family) -> Tensor:
            numbers = self.score._cells(both, list(variables))
            totals = counts.new_zeros(*counts.shape[:-1], len(both)).index_add(-1, numbers[: len(cells)], counts)
            return totals[..., numbers[len(cells) :]]

        alpha = self._prior_count(family)
        states = self.score.labels.levels[family[-1]]
        return ((matches(family) + alpha) / (matches(family[:-1]) + alpha * states)).log()

    def fill(self, new: NewRows, log_row: LogRow) -> Scored:
        return scored(every_state(new, self.score.labels.levels), log_row)

    def posterior_counts(self, family: Family) -> Tensor:
        """The prior's counts and the rows', with an axis for each of the family's variables."""
        labels = self.score.labels
        shape = [labels.levels[variable] for variable in family]
        if math.prod(shape) > MOST_TABLE_CELLS:
            raise OverBudget(
                f"the table of {labels.names[family[-1]]} has {amount(math.prod(shape))} cells in one of the graphs, "
                "which is too many to draw: give Networks a smaller max_parents"
            )
        cells, counts = self.counted[family]
        return counts.new_zeros(shape).index_put(tuple(cells.long().T), counts) + self._prior_count(family)

    def _log_table(self, draw: int, family: Family, counts: Tensor) -> Tensor:
        # Saved draws hold only the seed. NumPy keeps what `RandomState` makes of one, but may change a `Generator`.
        bits = np.random.PCG64(int(self.seeds[draw, family[-1]]))
        return log_dirichlet(counts, np.random.RandomState(bits))

    def log_table(self, draw: int, child: int) -> Tensor:
        """One draw's log P(child | parents), with an axis for each parent in increasing order, and then the child's."""
        family = (*members_of(self.score.hypotheses.parent_sets(self.codes[draw].tolist())[child]), child)
        return self._log_table(draw, family, self.posterior_counts(family))

    def parameters_of(self, draw: int) -> dict[Hashable, Tensor]:
        return {name: self.log_table(draw, child).exp() for child, name in enumerate(self.score.labels.names)}

    def means(self, inputs: NewRows) -> Tensor:
        labels = self.score.labels
        fillings = list(every_state(inputs, labels.levels))
        means = torch.empty(len(self), len(inputs.values), labels.levels[inputs.column], dtype=torch.float64)
        is_open = inputs.is_unknown.any(0)
        # A family whose values are all known gives every filling of a row the same factor.
        open_families = [
            each for each in families_in(self.score.hypotheses, self.codes) if is_open[list(each[0])].any()
        ]
        rows = torch.cat([inputs.values[:0], *(each.rows.flatten(0, 1) for each in fillings)]).long()
        log_rows = means.new_zeros(len(self), len(rows))
        for family, draws in open_families:
            counts = self.posterior_counts(family)
            cells = torch.from_numpy(np.ravel_multi_index(rows[:, family].T.numpy(), counts.shape))
            for draw in draws.tolist():
                log_rows[draw] += self._log_table(draw, family, counts).flatten()[cells]
        for some, own in zip(fillings, log_rows.split([math.prod(each.rows.shape[:2]) for each in fillings], 1)):
            chances = own.unflatten(1, some.rows.shape[:2]).softmax(-1)
            means[:, some.positions] = labels.expectation(inputs.column, some, chances)
        return means


class Scatter(NamedTuple):
    """For the rows in which one variable was not set by hand: their number, and the posterior's mean and scale."""

    rows: int
    centre: Tensor
    scale: Tensor


class Regression(NamedTuple):
    """A child on its parents. σ² is InverseGamma(degrees / 2, residual / 2), the slopes Normal(slopes, σ² root rootᵀ),
    and the child's mean at the `centre` Normal(its own centre, σ² / weight)."""

    centre: Tensor
    weight: Tensor
    slopes: Tensor
    root: Tensor
    residual: Tensor
    degrees: Tensor


def _regression(score: GaussianScore, scatter: Scatter, family: Family | Tensor) -> Regression:
    """Of one family, or of several of one size, which are then on the first axis."""
    members = torch.as_tensor(family)
    size = members.shape[-1]
    factor = torch.linalg.cholesky(scatter.scale[members[..., None], members[..., None, :]])
    root = torch.linalg.solve_triangular(factor[..., :-1, :-1].mT, torch.eye(size - 1, dtype=torch.float64), upper=True)
    slopes = (root @ factor[..., -1, :-1, None])[..., 0]
    weight = double(score.mean_weight) + scatter.rows
    degrees = double(score.extra_degrees) + size + scatter.rows
    return Regression(scatter.centre[members], weight, slopes, root, factor[..., -1, -1] ** 2, degrees)


def _families_by_size(graphs: NetworkSet, codes: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each child, with the graphs that give it one number of parents, and its family in each of those."""
    for child in range(graphs.variables):
        distinct, position = graphs.distinct_parents(codes, child)
        sizes = torch.tensor([len(parents) for parents in distinct])[position]
        for size in sizes.unique().tolist():
            draws = (sizes == size).nonzero()[:, 0]
            yield child, draws, torch.tensor([[*distinct[each], child] for each in position[draws].tolist()])


@dataclass(frozen=True, eq=False)
class DrawnEquations(DrawnNetworks):
    """In standard units, child = intercept + Σ slope · parent + Normal(0, sd²). `slopes` is draws × parent × child."""

    score: GaussianScore
    scatters: tuple[Scatter, ...]
    start: Start
    intercepts: Tensor
    slopes: Tensor
    sds: Tensor

    @classmethod
    def of(cls, score: GaussianScore, codes: Tensor, x: Tensor, y: Tensor, generator: np.random.Generator) -> Self:
        """x says which cells of the table y were set by hand."""
        observed = (score.observed(x, y, child) for child in range(y.shape[1]))
        weight = double(score.mean_weight)
        scatters = tuple(
            Scatter(len(rows), rows.total / (weight + len(rows)), score.scatter(rows)) for rows in observed
        )
        intercepts, sds = y.new_zeros(2, len(codes), y.shape[1])
        slopes = y.new_zeros(*sds.shape, y.shape[1])
        for child, draws, families in _families_by_size(score.hypotheses, codes):
            fit = _regression(score, scatters[child], families)
            sd = inverse_gamma(fit.degrees / 2, fit.residual / 2, generator).sqrt()
            own = fit.slopes + sd[:, None] * (fit.root @ normal(fit.slopes, generator)[..., None])[..., 0]
            height = fit.centre[:, -1] + sd * normal(sd, generator) / fit.weight.sqrt()
            sds[draws, child] = sd
            intercepts[draws, child] = height - (own * fit.centre[:, :-1]).sum(1)
            slopes[draws[:, None], families[:, :-1], child] = own
        return cls(codes, score.counting(None), scatters, score.start(x, y), intercepts, slopes, sds)

    def log_local(self, family: Family, rows: Tensor) -> Tensor:
        fit = _regression(self.score, self.scatters[family[-1]], family)
        deviations = rows[:, family] - fit.centre
        leverage = (deviations[:, :-1] @ fit.root).square().sum(-1)
        spread = (fit.residual / fit.degrees * (1 + 1 / fit.weight + leverage)).sqrt()
        # In units of the spread the rows share one distribution, whose normaliser is then found once.
        errors = (deviations[:, -1] - deviations[:, :-1] @ fit.slopes) / spread
        log_densities = dist.StudentT(fit.degrees, validate_args=False).log_prob(errors)
        return log_densities - (spread * self.score.labels.spreads[family[-1]]).log()

    def fill(self, new: NewRows, log_row: LogRow) -> Scored:
        return integrated(new, self.start, log_row)

    def _units(self) -> tuple[Tensor, Tensor]:
        labels = self.score.labels
        return double([labels._location(variable) for variable in range(len(labels.names))]), double(labels.spreads)

    def means(self, inputs: NewRows) -> Tensor:
        """A row's noises are independent standard normals, so its unknown values' mean makes their squares least."""
        means = self.sds.new_ones(len(self), len(inputs.values))
        if self.score.labels.states(inputs.column) is not None:  # A constant column of text has one state.
            return means[..., None]
        to_noise = (torch.eye(self.sds.shape[1]) - self.slopes) / self.sds[:, None, :]
        offsets = self.intercepts / self.sds
        for positions, unknown in inputs.patterns():
            of_noises = torch.linalg.pinv(to_noise[:, unknown])[..., unknown.index(inputs.column)]
            of_values = (to_noise @ of_noises[..., None])[..., 0]
            means[:, positions] = (offsets * of_noises).sum(1, keepdim=True) - of_values @ inputs.values[positions].T
        locations, spreads = self._units()
        return locations[inputs.column] + spreads[inputs.column] * means

    def samples(self) -> dict[str, Sample]:
        locations, spreads = self._units()
        slopes = self.slopes * spreads / spreads[:, None]
        child = self._axis("child")
        return super().samples() | {
            "intercept": Sample(locations + spreads * self.intercepts - locations @ slopes, [child]),
            "slope": Sample(slopes, [self._axis("parent"), child]),
            "sd": Sample(spreads * self.sds, [child]),
        }
