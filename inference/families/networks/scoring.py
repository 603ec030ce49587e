"""The score of every parent set of every variable, from tables over the sets of variables.

A variable's table is indexed by the other variables, in order.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.subset_tables import additive, halves, log_determinants, sizes, zeta
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.networks.scores import DiscreteScore, GaussianScore
from epicurus.models.logspace import double
from epicurus.models.runtime import once


class Scoring(ABC):
    """Variables that were observed in the same rows form a group, which shares its tables."""

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.problem, self.resources, self.variables = problem, resources, problem.hypotheses.width
        self.max_parents: int = problem.hypotheses.max_parents  # type: ignore[attr-defined]
        keys = [column.numpy().tobytes() for column in problem.x.T]
        self.group = [keys.index(key) for key in keys]
        self.rows = {first: problem.y[~problem.x[:, first]] for first in self.group}

    @abstractmethod
    def cost(self) -> tuple[float, float]:
        """Operations and bytes."""

    @abstractmethod
    def local(self, child: int) -> Tensor:
        """The log likelihood of each parent set. Those over `max_parents` hold anything finite."""

    @abstractmethod
    def steps(self, row: Tensor, own: Tensor | None) -> Iterator[Tensor]:
        """Each variable's change of score when a row is added; or removed, given the variables set in it."""


class Counting(Scoring):
    """A family's score is F(parents and child; α) - F(parents; α · states), where F sums over a table's cells."""

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.score: DiscreteScore = problem.bound_likelihood  # type: ignore[assignment]
        self.levels = self.score.labels.levels
        self.alphas = sorted({1, *self.levels}) if self.score.ess is None else [double(self.score.ess).item()]

    @once
    def distinct(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        found = {first: distinct_rows(rows.numpy()) for first, rows in self.rows.items()}
        return {
            first: (rows.T.astype(np.uint16, order="C"), np.bincount(of).astype(np.int32))
            for first, (rows, of) in found.items()
        }

    def cost(self) -> tuple[float, float]:
        operations, bits = 0.0, sum(map(math.log2, self.levels)) / self.variables
        for _, weights in self.distinct.values():
            for size in range(1, self.max_parents + 2):
                # Most rows are alone in their cells once those far outnumber them.
                active = len(weights) * min(1, 8 * weights.sum() / 2 ** min(bits * (size - 1), 99)) ** 0.5
                operations += math.comb(self.variables, size) * (150 * len(self.alphas) + 1.5 * active)
        return operations, 8 * len(self.rows) * len(self.alphas) * 2**self.variables

    def _count(self, first: int, slope: bool) -> Tensor:
        from .count_kernels import set_scores

        out, (columns, weights) = np.zeros((len(self.alphas), 1 << self.variables)), self.distinct[first]
        work = self.cost()[0] / len(self.rows)
        free = self.variables - (min(self.variables, 12, max(4, int(math.log2(work / 3e7 + 1)))) if work > 1e7 else 0)
        settings = self.max_parents + 1, np.array(self.alphas, float), self.score.ess is not None, slope, out
        prefixes = [prefix << free for prefix in range(1 << self.variables - free) if prefix.bit_count() <= settings[0]]

        def work_on(prefix: int) -> None:
            set_scores(columns, weights, np.array(self.levels), prefix, free, *settings)

        list(self.resources.in_threads(work_on, prefixes, "Counting"))
        return torch.from_numpy(out)

    @once
    def tables(self) -> dict[int, Tensor]:
        tables = {first: self._count(first, slope=False) for first in self.rows}
        if isinstance(ess := self.score.ess, Tensor) and ess.requires_grad:
            change = (double(ess) / self.alphas[0]).log()  # Zero, but it carries the gradient.
            return {first: table + change * self._count(first, slope=True) for first, table in tables.items()}
        return tables

    def local(self, child: int) -> Tensor:
        table = self.tables[self.group[child]]
        margin = self.alphas.index(self.levels[child]) if self.score.ess is None else 0
        return (halves(table[0], child)[1] - halves(table[margin], child)[0]).flatten()

    @once
    def _prior_counts(self) -> Tensor:
        return self.alphas[0] / additive(double([0.0] * self.variables), double(self.levels).log()).exp()

    def steps(self, row: Tensor, own: Tensor | None) -> Iterator[Tensor]:
        matches = {}
        for first, (columns, weights) in self.distinct.items():
            agree = (1 << np.arange(self.variables)) @ (columns == row.numpy()[:, None])
            counts = double(np.bincount(agree, weights, 1 << self.variables))
            matches[first] = (zeta(counts, torch.add, supersets=True) - float(own is not None)).clamp(min=0)
        logs = (
            {}
            if self.score.ess is None
            else {first: (counts + self._prior_counts).log() for first, counts in matches.items()}
        )
        for child, first in enumerate(self.group):
            if logs:
                margin, joint = halves(logs[first], child)
            else:
                margin, joint = halves(matches[first], child)
                margin, joint = (margin + self.levels[child]).log(), joint.log1p()
            yield (joint - margin).flatten() * (1 if own is None else 0 if own[child] else -1)


class Determinants(Scoring):
    """A family's score follows from the determinants of the scale matrix on its parents, with and without it."""

    def cost(self) -> tuple[float, float]:
        return 60 * len(self.rows) * 2**self.variables, 8 * (len(self.rows) + 3) * 2**self.variables

    @once
    def _sizes(self) -> Tensor:
        return sizes(self.variables - 1).int()

    @once
    def tables(self) -> dict[int, Tensor]:
        return {
            first: log_determinants(self.problem.bound_likelihood.scatter(rows)) for first, rows in self.rows.items()
        }  # type: ignore[attr-defined]

    def _local(self, child: int, table: Tensor, rows: int) -> Tensor:
        score: GaussianScore = self.problem.bound_likelihood  # type: ignore[assignment]
        margin, joint = (half.flatten() for half in halves(table, child))
        constant = score.log_constant(double(range(self.variables)), rows) - rows * math.log(score.labels.scales[child])
        degrees = double(score.extra_degrees) + rows + self._sizes.double()
        return constant[self._sizes] - (degrees * (joint - margin) + joint) / 2

    def local(self, child: int) -> Tensor:
        return self._local(child, self.tables[self.group[child]], len(self.rows[self.group[child]]))

    def steps(self, row: Tensor, own: Tensor | None) -> Iterator[Tensor]:
        score: GaussianScore = self.problem.bound_likelihood  # type: ignore[assignment]
        change, tables = 1 if own is None else -1, {}
        for first, rows in self.rows.items():
            weight = double(score.mean_weight) + len(rows)
            gap = row - rows.sum(0) / weight
            if own is None or not own[first]:
                tables[first] = log_determinants(
                    score.scatter(rows) + change * weight / (weight + change) * gap.outer(gap)
                )
        for child, first in enumerate(self.group):
            before = self.local(child)
            yield (
                self._local(child, tables[first], len(self.rows[first]) + change) - before
                if first in tables
                else 0 * before
            )
