"""Exact inference over all Boolean formulas up to a size, by sums over their cells."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.error_counts import LOWEST, ErrorCounting
from epicurus.inference.algorithms.ranking import ranked, tolerance
from epicurus.inference.enumeration import failure
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import OverBudget
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, log_sum
from epicurus.models.priors.penalties import PENALTIES, Penalty
from epicurus.models.settings import narrow

from .cells import Cells
from .sizing import SMALLER, behaviours_on, training_behaviours
from .spelling import Speller

OPERATIONS_TO_START = 1e6
GROWTH_BY_A_POINT = 4
"""A sum with one more point is charged this many times the work of the sum without it, and of starting one."""


class FormulaEngine(ErrorCounting):
    """`scores` has the log weight times likelihood of one formula of each cell, and `log_chances` a whole cell's."""

    name = "formulas"
    priors = PENALTIES
    hypotheses: FormulaSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.behaviours = training_behaviours(problem, resources)
        self.cells = Cells(self.behaviours)
        sizes = torch.arange(self.hypotheses.max_size + 1, dtype=torch.float64)
        self.log_weight_by_size = -narrow(problem.model.prior, Penalty).cost(sizes, self.hypotheses.bits_of(sizes))
        self.scores = self.log_weight_by_size[self.cells.sizes] + self.by_errors[self.errors]
        log_masses = self.cells.log_counts + self.scores
        log_normaliser = log_sum(self._log_weights(self.cells))
        self.log_evidence = log_sum(log_masses) - log_normaliser
        self.log_normaliser = log_normaliser.item()
        if self.log_evidence.isneginf():
            raise failure(problem, self._survived())
        self.log_chances = log_masses.detach().log_softmax(0)

    def _log_weights(self, cells: Cells) -> Tensor:
        """The log of each cell's total prior weight."""
        return cells.log_counts + self.log_weight_by_size[cells.sizes]

    def count_errors(self) -> Tensor:
        return self.cells.errors(self.problem.x.numpy(), self.problem.y.numpy())

    def _survived(self) -> int:
        """The most rows, from the first on, that one formula gets right."""
        alive = self.cells.bits
        points = self.behaviours.positions(self.problem.x.numpy()).tolist()
        for row, (point, label) in enumerate(zip(points, self.problem.y.tolist())):
            word, bit = divmod(point, WORD_BITS)
            says = alive[:, word] >> np.uint64(bit) & np.uint64(1)
            alive = alive[says == label]
            if not len(alive):
                return row
        return self.problem.rows

    def _cells_with(self, new: np.ndarray) -> Iterable[Cells]:
        """New points can tell the formulas of a cell apart. So sum again: with all of them, or if dearer with each."""
        if not len(new):
            return [self.cells]

        def extended(points: np.ndarray, resources: Resources) -> Cells:
            return Cells(behaviours_on(np.vstack([self.behaviours.points, points]), self.hypotheses, resources))

        one_by_one = GROWTH_BY_A_POINT * len(new) * (self.behaviours.work + OPERATIONS_TO_START)
        try:
            return [extended(new, replace(self.resources, budget=min(one_by_one, self.resources.budget)))]
        except OverBudget:
            self.resources.check(f"predicting {len(new):,} new rows", SMALLER, one_by_one)
        return (extended(point, self.resources) for point in new)

    def split_by_errors(self, log_tables: Sequence[Tensor], x: Tensor, log_floor: float) -> list[Tensor]:
        rows = x.numpy()
        new, _ = distinct_rows(rows[self.behaviours.positions(rows) < 0])
        result = torch.zeros(len(log_tables), 2, len(rows), dtype=torch.float64)
        for cells in self._cells_with(new):
            errors = (
                self.errors if cells is self.cells else cells.errors(self.problem.x.numpy(), self.problem.y.numpy())
            )
            log_terms = self._log_weights(cells) + torch.stack(list(log_tables))[:, errors]
            peaks = log_terms.amax(1, keepdim=True).clamp(min=LOWEST)
            by_point = cells.split((log_terms - peaks).exp()).log() + peaks[..., None]
            points = torch.from_numpy(cells.behaviours.positions(rows))
            result[..., points >= 0] = by_point[..., points[points >= 0]]
        return list(result)

    def _best(self, scores: Tensor, k: int) -> list[Code]:
        """The k best formulas by their cells' scores. Every cell has a formula, so k cells and their ties suffice."""
        floor = scores.topk(min(k, len(scores))).values[-1] - tolerance(scores.max().item())
        heavy = ((scores >= floor) & (scores > -math.inf)).nonzero()[:, 0]
        best_first = heavy.numpy()[ranked(scores[heavy].numpy(), self.cells.sizes[heavy].numpy())]
        speller = Speller(self.behaviours)
        by_cell = (speller.every(int(self.cells.sizes[cell]), self.cells.bits[cell]) for cell in best_first)
        formulas = itertools.islice(itertools.chain.from_iterable(by_cell), k)
        return [self.hypotheses.padded(symbols) for symbols in formulas]

    def top(self, k: int) -> list[Code]:
        return self._best(self.scores, k)

    def maximum_likelihood(self) -> Code:
        return self._best(self.by_errors[self.errors], 1)[0]

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        cells = self.cells
        return cells.sizes.double(), cells.log_counts, cells.log_counts + self.by_errors[self.errors]

    def ties(self) -> int:
        best = self.scores.max().item()
        return self.cells.count(self.scores >= best - tolerance(best))

    def possible(self) -> int:
        return self.cells.count(self.scores > -math.inf)

    def entropy(self) -> float:
        """A cell's formulas share its probability equally. An impossible cell gives 0 · inf, which counts as 0."""
        return (self.log_chances.exp() * (self.cells.log_counts - self.log_chances)).nansum().item()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        speller = Speller(self.behaviours)
        codes = []
        for cell in self.resources.track(draw(self.log_chances.numpy(), n, generator), "Drawing"):
            symbols = speller.drawn(int(self.cells.sizes[cell]), self.cells.bits[cell], generator)
            codes.append(self.hypotheses.padded(symbols))
        return codes

    def _log_chance_without(self, column: int) -> float:
        """The log posterior probability of the formulas that can be made from the other columns' inputs."""
        others = self.hypotheses.column_of_input.numpy() != column
        if not others.any():
            return -math.inf
        points, _ = distinct_rows(self.behaviours.points[:, others])
        cells = Cells(behaviours_on(points, self.hypotheses, self.resources))
        errors = cells.errors(self.problem.x.numpy()[:, others], self.problem.y.numpy())
        return (self._log_weights(cells) + self.by_errors[errors]).logsumexp(0).item() - self.log_joint_total

    def tally(self) -> Tensor:
        columns = range(len(self.hypotheses.attributes))
        self.resources.check("one more sum for each column", SMALLER, len(columns) * self.behaviours.work)
        log_unused = double([self._log_chance_without(column) for column in self.resources.track(columns, "Marginals")])
        return (-log_unused.expm1()).clamp(min=0)
