"""The local score of every parent set of every variable, from tables over the sets of variables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.subset_tables import additive, halves, log_determinants, sizes, zeta
from epicurus.inference.cache import Key
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.networks.graphs import NetworkSet, members_of
from epicurus.models.families.networks.local_scores import DiscreteScore, GaussianScore, NetworkScore
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import Parameter, narrow

from . import costs

WORTH_THREADS = 1e7
OPERATIONS_A_TASK = 3e7
"""Counting is shared among threads from the first number of operations on, in tasks of about the second."""
FEWEST_PREFIX_BITS = 4
MOST_PREFIX_BITS = 12
"""From 16 tasks, which keep the threads evenly busy, to 4,096, each of which counts its own prefix again."""


def groups_of(was_set: Tensor) -> list[int]:
    """For each variable, the first that was set by hand in just the same rows."""
    patterns = [column.numpy().tobytes() for column in was_set.T]
    return [patterns.index(pattern) for pattern in patterns]


def room_for_changes(rows: int, variables: int) -> Tensor:
    """Rows × variables × parent sets. In memory the rows come last, since the same is done to each of them."""
    return torch.empty(variables, 1 << (variables - 1), rows, dtype=torch.float64).permute(2, 0, 1)


class Scoring(ABC):
    """Variables that were observed in the same rows form a group, which shares its tables.

    A group is known by its first variable. The tables outlive the query that makes them, so they are always made with
    gradients on.
    """

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.resources = resources
        self.variables = narrow(problem.hypotheses, NetworkSet).variables
        self.max_parents = narrow(problem.hypotheses, NetworkSet).max_parents
        self.group_of = groups_of(problem.x)
        score = narrow(problem.bound_likelihood, NetworkScore)
        self.observed = {group: score.observed(problem.x, problem.y, group) for group in dict.fromkeys(self.group_of)}

    @property
    @abstractmethod
    def operations(self) -> float:
        """About how many it takes to make the tables."""

    @property
    @abstractmethod
    def bytes(self) -> float:
        """About how many the tables take."""

    @property
    def operations_a_row(self) -> float:
        """The part of the work for one row's `changes` that grows with the training rows."""
        return 0

    @abstractmethod
    def local(self, child: int) -> Tensor:
        """The log likelihood of each parent set. Those over `max_parents` hold anything finite."""

    @abstractmethod
    def _changes(self, group: int, rows: Tensor, change: int) -> Iterator[Tensor]:
        """`changes` for each of a group's variables, if each row is added (change 1) or removed (-1)."""

    def members(self, group: int) -> list[int]:
        """A group's variables."""
        return [child for child, own in enumerate(self.group_of) if own == group]

    def changes(self, rows: Tensor, was_set: Tensor | None = None) -> Tensor:
        """How each score changes if one row is added: rows × variables × parent sets.

        For training rows, `was_set` says which of their cells were set by hand, and each row is removed.
        """
        changes = room_for_changes(len(rows), self.variables)
        for group in self.observed:
            members = self.members(group)
            counted: slice | Tensor = slice(None)
            if was_set is not None and was_set[:, group].any():
                counted = ~was_set[:, group]
                changes[:, members] = 0
                if not counted.any():
                    continue
            for child, table in zip(members, self._changes(group, rows[counted], 1 if was_set is None else -1)):
                changes[counted, child] = table
        return changes


class DistinctRows(NamedTuple):
    """A group's different rows, as the kernel takes them."""

    columns: np.ndarray  # variables × rows
    weights: np.ndarray  # how often each occurs


class Counting(Scoring):
    """A local score is F(parents and child; α) - F(parents; α · the child's states), where F sums over the cells.

    For BDeu, α is `ess` over the number of cells, so one table of F serves both terms. K2 needs a table for α = 1, and
    one for each number of states.
    """

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        score = narrow(problem.bound_likelihood, DiscreteScore)
        self.levels = score.labels.levels
        with torch.enable_grad():
            self.ess = None if score.ess is None else double(score.ess, "cpu")
        self.alphas = sorted({1.0, *self.levels}) if self.ess is None else [self.ess.item()]

    @once
    def distinct(self) -> dict[int, DistinctRows]:
        """By group."""
        distinct = {}
        for group, observed in self.observed.items():
            rows, position = distinct_rows(observed.rows.numpy())
            weights = observed.in_cells(torch.from_numpy(position)).int().numpy()
            distinct[group] = DistinctRows(rows.T.astype(np.uint16, order="C"), weights)
        return distinct

    def _operations_for(self, group: int) -> float:
        rows = len(self.observed[group])
        distinct = len(self.distinct[group].weights)
        return costs.counting(self.levels, self.max_parents + 1, distinct, rows, len(self.alphas))

    @property
    def operations(self) -> float:
        return sum(map(self._operations_for, self.observed))

    @property
    def bytes(self) -> float:
        return costs.FLOAT_BYTES * len(self.observed) * len(self.alphas) * 2**self.variables

    @property
    def operations_a_row(self) -> float:
        return costs.MATCHING_A_ROW * sum(len(distinct.weights) for distinct in self.distinct.values())

    def _prefix_bits(self, group: int) -> int:
        """A task counts the sets that agree on this many of the last variables."""
        operations = self._operations_for(group)
        if operations <= WORTH_THREADS:
            return 0
        bits = int(math.log2(operations / OPERATIONS_A_TASK + 1))
        return min(max(bits, FEWEST_PREFIX_BITS), MOST_PREFIX_BITS, self.variables)

    def _count(self, group: int, slope: bool) -> Tensor:
        """F for each α and each set, or with `slope` its derivative by log α."""
        from .kernels.tails import score_sets

        rows = (*self.distinct[group], np.array(self.levels))
        prior = (np.array(self.alphas, float), self.ess is not None)
        largest = self.max_parents + 1
        free = self.variables - self._prefix_bits(group)
        out = np.zeros((len(self.alphas), 1 << self.variables))

        def count(prefix: int) -> None:
            forced = np.array(members_of(prefix), np.int64)
            out[:, prefix : prefix + (1 << free)] = score_sets(*rows, forced, np.arange(free), largest, *prior, slope)

        prefixes = [prefix for prefix in range(0, 1 << self.variables, 1 << free) if prefix.bit_count() <= largest]
        list(self.resources.in_threads(count, prefixes, "Counting"))
        return torch.from_numpy(out)

    def _table(self, group: int) -> Tensor:
        table = self._count(group, slope=False)
        if self.ess is None:
            return table
        with torch.enable_grad():
            return with_gradients(table, [self.ess], lambda: [self._count(group, slope=True) / self.alphas[0]])

    @once
    def _tables(self) -> dict[int, Tensor]:
        return {group: self._table(group) for group in self.observed}

    def local(self, child: int) -> Tensor:
        tables = self._tables[self.group_of[child]]
        of_parents = self.alphas.index(self.levels[child]) if self.ess is None else 0
        margin, _ = halves(tables[of_parents], child)
        _, joint = halves(tables[0], child)
        return (joint - margin).flatten()

    @once
    def _spread_counts(self) -> Tensor:
        """BDeu's prior count for a cell of each set."""
        log_levels = double(self.levels).log()
        return self.alphas[0] / additive(torch.zeros_like(log_levels), log_levels).exp()

    def _matches(self, group: int, rows: Tensor) -> Tensor:
        """How many of a group's rows agree with each of these on each set of variables: rows × sets."""
        from .kernels.ratios import count_agreements

        exactly = torch.zeros(len(rows), 1 << self.variables, dtype=torch.float64)
        count_agreements(*self.distinct[group], rows.contiguous().numpy(), exactly.numpy())
        rows_last = exactly.T.contiguous().T
        return zeta(rows_last, torch.add, supersets=True)

    def _changes(self, group: int, rows: Tensor, change: int) -> Iterator[Tensor]:
        """A row's probability is (matches on parents and child + α) / (matches on parents + α · the child's states)."""
        matches = self._matches(group, rows)
        if change < 0:
            matches -= 1
        log_counts = (matches + (1 if self.ess is None else self._spread_counts)).log()
        for child in self.members(group):
            margin, joint = halves(log_counts, child)
            if self.ess is None:
                margin = (halves(matches, child)[0] + self.levels[child]).log()
            yield change * (joint - margin).flatten(-2)


class Determinants(Scoring):
    """A local score follows from the determinants of the scale matrix on the parents, with and without the child."""

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.score = narrow(problem.bound_likelihood, GaussianScore)

    @property
    def operations(self) -> float:
        return costs.DETERMINANT_A_SET * len(self.observed) * 2**self.variables

    @property
    def bytes(self) -> float:
        return costs.FLOAT_BYTES * (len(self.observed) + costs.WORKING_TABLES) * 2**self.variables

    @once
    def _sizes(self) -> Tensor:
        return sizes(self.variables - 1).int()

    @once
    def scatters(self) -> dict[int, Tensor]:
        with torch.enable_grad():
            return {group: self.score.scatter(rows) for group, rows in self.observed.items()}

    @once
    def _tables(self) -> dict[int, Tensor]:
        with torch.enable_grad():
            return {group: log_determinants(scatter) for group, scatter in self.scatters.items()}

    def _constants(self, child: int, rows: int) -> Tensor:
        """The part of a local score that no determinant has, for each number of parents."""
        return self.score.log_constant(child, double(range(self.variables)), rows)

    @once
    def terms_of_changes(self) -> dict[tuple[int, int], Tensor]:
        """For each child, with one row more (1) or fewer (-1), a table of 3 × the number of parents.

        It has the change in the constant, and the multiples of the log determinants without and with the child.
        """
        terms = {}
        for child, group in enumerate(self.group_of):
            rows = len(self.observed[group])
            own = self._constants(child, rows)
            for change in (1, -1):
                constants = self._constants(child, max(rows + change, 0)) - own
                degrees = self._degrees(rows + change, double(range(self.variables)))
                terms[child, change] = torch.stack([constants, degrees / 2, -(degrees + 1) / 2]).detach()
        return terms

    def _degrees(self, rows: int, parents: Tensor) -> Tensor:
        return double(self.score.extra_degrees) + rows + parents.double()

    def from_determinants(self, child: int, parents: Tensor, margin: Tensor, joint: Tensor) -> Tensor:
        """`GaussianScore.local` for sets of so many parents, from their log determinants without and with the child."""
        rows = len(self.observed[self.group_of[child]])
        return self._constants(child, rows)[parents] - (self._degrees(rows, parents) * (joint - margin) + joint) / 2

    def local(self, child: int) -> Tensor:
        margin, joint = (half.flatten() for half in halves(self._tables[self.group_of[child]], child))
        return self.from_determinants(child, self._sizes, margin, joint)

    def row_change(self, group: int, rows: Tensor, change: int) -> tuple[Tensor, Tensor]:
        """`GaussianScore.rank_one_change` of a group's scale matrix."""
        return self.score.rank_one_change(self.observed[group], rows, change)

    def _changes(self, group: int, rows: Tensor, change: int) -> Iterator[Tensor]:
        """`GaussianScore.local_of_rows`, from the log of what each row multiplies the two determinants by.

        No difference of two large scores is taken.
        """
        factor, deviations = self.row_change(group, rows, change)
        log_ratios = _squared_distances(self.scatters[group], deviations).mul_(factor).log1p_()
        for child in self.members(group):
            log_margin, log_joint = halves(self._tables[group], child)
            terms = self.terms_of_changes[child, change].index_select(1, self._sizes)
            constants, of_margin, of_joint = terms.view(-1, *log_margin.shape)
            constants.add_(log_joint - log_margin, alpha=-change / 2)
            margin, joint = halves(log_ratios, child)
            yield (margin * of_margin).add_(constants).addcmul_(joint, of_joint).flatten(-2)


def _squared_distances(matrix: Tensor, deviations: Tensor) -> Tensor:
    """table[r, S] = dᵀ matrix[S, S]⁻¹ d, where d is deviations[r, S].

    As in `log_determinants`, taking in an item leaves a Schur complement, and the others' residuals given that item.
    """
    remaining = matrix[..., None]
    residuals = deviations.T.contiguous()[:, None]  # undecided items × subsets of the decided ones × rows
    table = deviations.new_zeros(1 << len(matrix), len(deviations))
    for item in range(len(matrix)):
        pivot = remaining[0, 0]
        column = remaining[1:, 0]
        slopes = column / pivot
        without, within = table[: 2 << item].chunk(2)
        torch.addcmul(without, residuals[0], residuals[0] / pivot[:, None], out=within)
        residuals = torch.cat([residuals[1:], residuals[1:].addcmul(residuals[0], slopes[..., None], value=-1)], 1)
        remaining = torch.cat([remaining[1:, 1:], remaining[1:, 1:] - column[:, None] * slopes], -1)
    return table.T


def scoring_of(problem: BoundModel, resources: Resources) -> Scoring:
    """The local scores, which problems that differ in their prior share."""
    score = problem.bound_likelihood
    if isinstance(score, DiscreteScore):
        key = Key[Scoring](("counts", _identity(score.ess)))
        return resources.cache.get(key, lambda: Counting(problem, resources))
    gaussian = narrow(score, GaussianScore)
    key = Key[Scoring](("determinants", _identity(gaussian.mean_weight), _identity(gaussian.extra_degrees)))
    return resources.cache.get(key, lambda: Determinants(problem, resources))


def _identity(setting: Parameter | None) -> Hashable:
    """A number is known by its value. A tensor is known as an object, since gradients flow to that one."""
    return setting if setting is None or isinstance(setting, Tensor) else float(setting)
