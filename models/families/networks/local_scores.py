"""P(table | graph) as a product over the variables of a local score: P(the child's column | its parents' columns).

Here x is which cells were set by hand, and y is the table: both rows × variables. A row in which a variable was set
says nothing of how that variable depends on its parents, and is left out of its local score.
"""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor
from torch.distributions import Distribution, Gamma

from epicurus.models.counts import counts_of, examples_in, weighted_rows
from epicurus.models.data.attributes import MOST_KEYS
from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Measure
from epicurus.models.distributions import Coupled, Predictive
from epicurus.models.likelihoods.base import BoundLikelihood
from epicurus.models.logspace import double, log_rising
from epicurus.models.settings import Parameter, narrow

from .fillings import Budgeted, Fillings, LogRow, NewRows, Scored, every_state, scored
from .graphs import NetworkSet, members_of, parents_first
from .quadrature import Start, integrated
from .variables import Measurements, States, Variables

CELLS_A_PAIR = 4
OPERATIONS_A_CELL = 10
"""Graphs share their local scores, so one graph costs about as much as a few copies of its adjacency matrix."""


@dataclass(frozen=True, eq=False)
class Observed:
    """The training rows in which a variable was not set by hand, and their counts. Its `len` counts every copy."""

    rows: Tensor
    counts: Tensor | None

    def __len__(self) -> int:
        return examples_in(len(self.rows), self.counts)

    def of_variables(self, variables: list[int]) -> "Observed":
        """The same rows, with these columns only."""
        return Observed(self.rows[:, variables], self.counts)

    @property
    def total(self) -> Tensor:
        """Each variable's sum over the examples."""
        return weighted_rows(self.rows, self.counts).sum(0)

    def in_cells(self, cells: Tensor, least: int = 0) -> Tensor:
        """The examples in each of at least so many numbered cells, given each row's cell."""
        return cells.bincount(None if self.counts is None else self.counts.to(cells.device), least).double()


class NetworkScore(BoundLikelihood):
    """What follows from the local scores: the table's probability, a new row's, and that without each row."""

    hypotheses: NetworkSet
    labels: Variables

    @property
    def kind(self) -> str:
        return "whole table"

    @property
    def per_row(self) -> bool:
        return False

    def measure(self, x: Tensor) -> Measure:
        """Cells that were set by hand are no part of the evidence, so comparable models leave out the same ones."""
        of_table = super().measure(x)
        subject = f"{of_table.subject}, with {int(x.sum()):,} of its cells set by hand" if x.any() else of_table.subject
        return replace(of_table, detail=(of_table.detail, x.numpy().tobytes()), subject=subject)

    def cells(self, rows: int) -> int:
        return CELLS_A_PAIR * self.hypotheses.variables**2

    def operations(self, rows: int) -> float:
        return OPERATIONS_A_CELL * self.cells(rows)

    def encode(self, x: Data) -> Tensor:
        return self.labels.encode(x)

    def observed(self, x: Tensor, y: Tensor, child: int) -> Observed:
        """The training rows that say how a variable depends on its parents."""
        is_observed = ~x[:, child]
        return Observed(y[is_observed], counts_of(self.counts, is_observed.cpu()))

    @abstractmethod
    def local(self, child: int, parents: list[int], y: Observed) -> Tensor:
        """log P(the child's column | its parents' columns)."""

    @abstractmethod
    def local_of_rows(self, child: int, parents: list[int], y: Observed, rows: Tensor, leave_out: bool) -> Tensor:
        """log P(child | parents) in each of `rows`, given y; with `leave_out`, given y without that row."""

    @abstractmethod
    def draw_column(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        """A column for the child, drawn from P(its column | its parents' columns in y)."""

    def _summed(self, codes: Tensor, local: Callable[[int, list[int]], Tensor]) -> Tensor:
        """Σ_child local(child, its parents), for each graph. Each different set of parents is scored once."""

        def of_child(child: int) -> Tensor:
            distinct, position = self.hypotheses.distinct_parents(codes, child)
            scores = torch.stack([local(child, parents) for parents in distinct])
            return scores.index_select(0, position.flatten()).view(position.shape + scores.shape[1:])

        return reduce(Tensor.add_, map(of_child, range(self.hypotheses.variables)))

    def _log_table(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        self.labels.require_complete(y)
        return self._summed(codes, lambda child, parents: self.local(child, parents, self.observed(x, y, child)))

    def _draw_table(self, code: list[int], x: Tensor) -> Tensor:
        """The model says nothing of a cell that is set by hand, so that is drawn as if it had no parents."""
        table = torch.zeros(x.shape, dtype=self.labels.dtype)
        parent_sets = self.hypotheses.parent_sets(code)
        for child in parents_first(parent_sets):
            was_set = x[:, child]
            table[was_set, child] = self.draw_column(child, [], table[was_set])
            table[~was_set, child] = self.draw_column(child, members_of(parent_sets[child]), table[~was_set])
        return table

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def sample() -> Tensor:
            return torch.stack([self._draw_table(code, x) for code in codes.reshape(-1, codes.shape[-1]).tolist()])

        return Coupled(lambda y: self._log_table(codes, x, y), sample, codes.shape[:-1], x.shape)

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        self.labels.require_complete(y)

        def given_the_others(child: int, parents: list[int]) -> Tensor:
            observed = ~x[:, child]
            terms = self.local_of_rows(child, parents, self.observed(x, y, child), y[observed], leave_out=True)
            return terms.new_zeros(len(y)).masked_scatter(observed, terms)

        return self._log_table(codes, x, y)[..., None] - self._summed(codes, given_the_others)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
        """log P(one more whole row | graph, D): graphs × rows × 1."""

        self.labels.require_complete(y)

        def of_new_rows(child: int, parents: list[int]) -> Tensor:
            return self.local_of_rows(child, parents, self.observed(x, y, child), x_new, leave_out=False)

        return self._summed(codes, of_new_rows)[..., None]

    @abstractmethod
    def fill(self, x: Tensor, y: Tensor, new: NewRows, log_row: LogRow) -> Scored:
        """Every new row with the ways to fill it in, whose probabilities add up to that of what is known of it."""

    def fillings(self, x: Tensor, y: Tensor, new: NewRows, log_row: LogRow) -> Iterator[Fillings]:
        """The same without their probabilities."""
        return (fillings for fillings, _ in self.fill(x, y, new, log_row))

    def prediction(
        self, x: Tensor, y: Tensor | None, x_new: Data, average: Callable[[Tensor], Predictive]
    ) -> Distribution:
        """The distribution of the column that the new rows lack, with their missing values summed out."""

        def fill(new: NewRows) -> Scored:
            return self.fill(x, narrow(y, Tensor), new, lambda rows: narrow(average(rows), Tensor)[:, 0])

        new = self.labels.new_rows(x_new)
        if isinstance(average, Budgeted):
            new = new._replace(require_budget=average.require_budget)
        return self.labels.prediction(new, fill)


@dataclass(frozen=True, eq=False)
class DiscreteScore(NetworkScore):
    """Each row of each conditional table has a Dirichlet prior: `ess` spread over the table, or 1 a cell if None.

    With α a cell's prior count, and (a)_n = Γ(a + n) / Γ(a), the local score is

        Π_cells (α)_count / Π_{states of the parents} (α · the child's states)_count
    """

    hypotheses: NetworkSet
    labels: States
    ess: Parameter | None

    def _prior_count(self, variables: list[int], device: torch.device) -> Tensor:
        if self.ess is None:
            return double(1.0, device)
        cells = math.prod(self.labels.levels[i] for i in variables)
        return double(self.ess, device) / float(cells)

    def _cells(self, y: Tensor, variables: list[int]) -> Tensor:
        """A number for each row, the same for rows that agree on these variables."""
        cells = y.new_zeros(len(y), dtype=torch.int64)
        possible = 1
        for i in variables:
            radix = self.labels.levels[i] + 1  # A new row may have a value that is none of the states.
            if possible * radix >= MOST_KEYS:  # Numbering the cells that occur makes room for more variables.
                _, cells = cells.unique(return_inverse=True)
                possible = len(y)
            cells = cells * radix + y[:, i]
            possible *= radix
        return cells.unique(return_inverse=True)[1]

    def local(self, child: int, parents: list[int], y: Observed) -> Tensor:
        alpha = self._prior_count([*parents, child], y.rows.device)
        joint = y.in_cells(self._cells(y.rows, [*parents, child]))
        margin = y.in_cells(self._cells(y.rows, parents))
        return log_rising(alpha, joint).sum() - log_rising(alpha * self.labels.levels[child], margin).sum()

    def local_of_rows(self, child: int, parents: list[int], y: Observed, rows: Tensor, leave_out: bool) -> Tensor:
        def matches(variables: list[int]) -> Tensor:
            cells = self._cells(torch.cat([y.rows, rows]), variables)
            counts = y.in_cells(cells[: len(y.rows)], len(cells))
            matching = counts[cells[len(y.rows) :]]
            return matching - 1 if leave_out else matching

        alpha = self._prior_count([*parents, child], y.rows.device)
        joint = matches([*parents, child]) + alpha
        margin = matches(parents) + alpha * self.labels.levels[child]
        return (joint / margin).log()

    def fill(self, x: Tensor, y: Tensor, new: NewRows, log_row: LogRow) -> Scored:
        return scored(self.fillings(x, y, new, log_row), log_row)

    def fillings(self, x: Tensor, y: Tensor, new: NewRows, log_row: LogRow) -> Iterator[Fillings]:
        return every_state(new, self.labels.levels)

    def draw_column(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        """Pólya's urn: a row copies an earlier one with the same parents, or else takes any state with equal chance."""
        states = self.labels.levels[child]
        prior_rows = self._prior_count([*parents, child], y.device).item() * states
        column = torch.randint(states, (len(y),), dtype=y.dtype)
        urns: dict[int, list[int]] = defaultdict(list)
        for row, cell in enumerate(self._cells(y, parents).tolist()):
            earlier = urns[cell]
            pick = int(torch.rand((), dtype=torch.float64) * (len(earlier) + prior_rows))
            if pick < len(earlier):
                column[row] = column[earlier[pick]]
            earlier.append(row)
        return column


@dataclass(frozen=True, eq=False)
class GaussianScore(NetworkScore):
    """A normal-Wishart prior on the standardised columns, which makes each variable a regression on its parents.

    With R the posterior's scale matrix, and d = extra_degrees + parents + rows, the local log score is

        log_constant - ((d + 1) · log det R[parents and child] - d · log det R[parents]) / 2
    """

    hypotheses: NetworkSet
    labels: Measurements
    mean_weight: Parameter
    extra_degrees: Parameter

    def prior_scale(self, device: torch.device) -> Tensor:
        """The diagonal of the prior's scale matrix, under which a new standardised value has variance 1."""
        weight = double(self.mean_weight, device)
        return weight * (double(self.extra_degrees, device) - 1) / (weight + 1)

    def scatter(self, y: Observed) -> Tensor:
        """The posterior's scale matrix, R."""
        prior = self.prior_scale(y.rows.device) * torch.eye(y.rows.shape[1], dtype=torch.float64, device=y.rows.device)
        total = y.total
        return (
            prior
            + y.rows.T @ weighted_rows(y.rows, y.counts)
            - total.outer(total) / (double(self.mean_weight, y.rows.device) + len(y))
        )

    def rank_one_change(self, y: Observed, rows: Tensor, change: int) -> tuple[Tensor, Tensor]:
        """Adding a row (change 1) or removing it (-1) adds factor · d dᵀ to R. Returns the factor, and each row's d."""
        weight = double(self.mean_weight, y.rows.device) + len(y)
        return change * weight / (weight + change), rows - y.total / weight

    def log_constant(self, child: int, parents: Tensor, rows: int) -> Tensor:
        """The part of a local score that depends only on the child's units and on the numbers of parents and rows."""
        device = parents.device
        weight = double(self.mean_weight, device)
        degrees = double(self.extra_degrees, device) + parents + 1
        of_means = ((weight / (weight + rows)).log() - rows * math.log(math.pi)) / 2
        of_degrees = log_rising(degrees / 2, double(rows / 2))
        of_scale = (degrees + parents) / 2 * self.prior_scale(device).log()
        return of_means + of_degrees + of_scale - rows * math.log(self.labels.spreads[child])

    def local(self, child: int, parents: list[int], y: Observed) -> Tensor:
        scatter = self.scatter(y.of_variables([*parents, child]))
        degrees = double(self.extra_degrees, y.rows.device) + len(parents) + len(y)
        spread = (degrees + 1) * scatter.logdet() - degrees * scatter[:-1, :-1].logdet()
        return self.log_constant(child, double(len(parents), y.rows.device), len(y)) - spread / 2

    def local_of_rows(self, child: int, parents: list[int], y: Observed, rows: Tensor, leave_out: bool) -> Tensor:
        """A row multiplies each determinant by 1 + factor · dᵀ R⁻¹ d, and one Cholesky factor serves both."""
        variables = [*parents, child]
        change = -1 if leave_out else 1
        scatter = self.scatter(y.of_variables(variables))
        factor, deviations = self.rank_one_change(y.of_variables(variables), rows[:, variables], change)
        squares = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), deviations.T, upper=False) ** 2
        log_joint_ratio = (factor * squares.sum(0)).log1p()
        log_margin_ratio = (factor * squares[:-1].sum(0)).log1p()

        size = double(len(parents), y.rows.device)
        rows_after = len(y) + change
        constant = self.log_constant(child, size, max(rows_after, 0)) - self.log_constant(child, size, len(y))
        degrees = double(self.extra_degrees, y.rows.device) + len(parents) + rows_after
        log_residual = scatter.logdet() - scatter[:-1, :-1].logdet()
        spread = (degrees + 1) * log_joint_ratio - degrees * log_margin_ratio + change * log_residual
        return change * (constant - spread / 2)

    def start(self, x: Tensor, y: Tensor) -> Start:
        """All that the integrals over a new row's unknown values need of the training rows."""
        every = Observed(y, self.counts)
        weight = double(self.mean_weight).item() + len(every)
        prior_degrees = double(self.extra_degrees).item() + 1
        degrees = prior_degrees + len(every)
        scale = self.scatter(every).detach() * (weight + 1) / (weight * degrees)
        return Start(
            every.total / weight,
            scale,
            degrees,
            (prior_degrees + double(weighted_rows(~x, self.counts).sum(0))).tolist(),
        )

    def fill(self, x: Tensor, y: Tensor, new: NewRows, log_row: LogRow) -> Scored:
        return integrated(new, self.start(x, y), log_row)

    def draw_column(self, child: int, parents: list[int], y: Tensor) -> Tensor:
        """Draw the regression's variance, then its intercept and slopes, and then the noise."""
        scale = self.prior_scale(y.device)
        precision = Gamma((double(self.extra_degrees) + len(parents) + 1) / 2, scale / 2).sample()
        intercept = torch.randn((), dtype=y.dtype) / double(self.mean_weight).sqrt()
        slopes = torch.randn(len(parents), dtype=y.dtype) / scale.sqrt()
        noise = torch.randn(len(y), dtype=y.dtype)
        return ((intercept + y[:, parents] @ slopes + noise) / precision.sqrt()).detach()
