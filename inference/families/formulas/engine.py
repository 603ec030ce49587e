"""Exact inference over all Boolean formulas up to a size, by sums over the cells of a table of behaviours."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.charts.chart import SMALLER
from epicurus.inference.algorithms.charts.functions import Groups
from epicurus.inference.algorithms.charts.words import (
    as_words,
    count_errors,
    distinct,
    find_rows,
    log_totals_by_bit,
    rows_survived,
)
from epicurus.inference.algorithms.error_counts import ErrorCounting
from epicurus.inference.algorithms.ranking import ranked, tolerance
from epicurus.inference.cache import Key
from epicurus.inference.engine import Declined
from epicurus.inference.enumeration import failure
from epicurus.inference.resources import Resources, by_draws
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.formulas import FormulaSet, count_formulas
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double, log_sum
from epicurus.models.priors.penalties import PENALTIES, Penalty
from epicurus.models.settings import narrow

from .grammar import FormulaChartEngine
from .spelling import Speller
from .tables import MOST_COUNTED, MOST_POINTS, Behaviours, Cells, operations_a_size, points_for

OPERATIONS_TO_START = 1e6
GROWTH_BY_A_POINT = 2
"""One more point doubles the table."""


class FormulaEngine(ErrorCounting):
    """For up to four inputs, or up to 16 distinct rows, where its reach is far beyond that of a sum pair by pair.

    `scores` has the log weight times likelihood of one formula of each cell, and `log_chances` a whole cell's.
    """

    name = "formulas"
    priors = PENALTIES
    differentiable = True
    hypotheses: FormulaSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.points = resources.cache.get(Key[Tensor]("points"), lambda: points_for(problem.x))
        if len(self.points) > MOST_POINTS:
            raise Declined("the rows are too many for a table of all behaviours")
        self.cells = resources.cache.get(Key[Cells](("cells", self.size)), lambda: self._cells_on(self.points))
        self.behaviours = self.cells.behaviours
        sizes = torch.arange(self.hypotheses.max_size + 1, dtype=torch.float64)
        self.log_weight_by_size = -narrow(problem.model.prior, Penalty).cost(sizes, self.hypotheses.bits_of(sizes))
        scores = self.log_weight_by_size[self.cells.sizes] + self.by_errors[self.places]
        log_masses = self.cells.log_counts + scores
        self.set_totals(log_sum(log_masses), log_sum(self._log_weights(self.cells)))
        if self.log_evidence.isneginf():
            survived = rows_survived(self.cells.words, find_rows(self.points, problem.x), problem.y.numpy())
            raise failure(problem, survived)
        self.scores = scores.detach()
        self.log_chances = log_masses.detach().log_softmax(0)

    def _cells_on(self, points: Tensor, advice: str = SMALLER) -> Cells:
        formulas = self.hypotheses
        job = f"summing over {amount(formulas.count)} formulas"
        if count_formulas(formulas.inputs, formulas.max_size) >= MOST_COUNTED:
            raise OverBudget(f"{job} is past the 2^108 that can be counted exactly: {SMALLER}")
        self.resources.check(job, advice, (formulas.max_size - 1) * operations_a_size(len(points)))
        return Cells(Behaviours.on(points, formulas.max_size))

    def _log_weights(self, cells: Cells) -> Tensor:
        """The log of each cell's total prior weight."""
        return cells.log_counts + self.log_weight_by_size[cells.sizes]

    def _errors_of(self, cells: Cells, x: Tensor) -> Tensor:
        """Each cell's errors on the training labels, given their rows as its points have them."""
        return count_errors(cells.words, find_rows(cells.behaviours.points, x), self.problem)

    def count_errors(self) -> Tensor:
        return self._errors_of(self.cells, self.problem.x)

    def split_by_errors(self, log_tables: Sequence[Tensor], x: Tensor, log_floor: float) -> list[Tensor]:
        """New points can tell the formulas of a cell apart, so they need the sum again.

        That is one larger table if they fit in it. Otherwise it is a grammar's sum, or if that is dearer a table each.
        """
        unseen = x[torch.from_numpy(find_rows(self.points, x) < 0)]
        new = unseen[distinct(as_words(unseen))[0]]
        if len(self.points) + len(new) <= MOST_POINTS:
            return self._split(log_tables, x, [new])
        one_by_one = GROWTH_BY_A_POINT * len(new) * (self.behaviours.work + OPERATIONS_TO_START)
        try:
            cheaper = replace(self.resources.afresh(), budget=min(one_by_one, self.resources.budget))
            as_grammar = FormulaChartEngine(self.problem, cheaper)
            as_grammar.for_new_rows = cheaper  # Here a refusal only means that the tables are quicker.
            return as_grammar.split_by_errors(log_tables, x, log_floor)
        except OverBudget:
            limits = self.resources.for_new_rows(self.behaviours.work)
            limits.check(f"predicting {len(new):,} new rows", by_draws("predict(x)"), one_by_one)
        return self._split(log_tables, x, new.split(1))

    def _split(self, log_tables: Sequence[Tensor], x: Tensor, additions: Sequence[Tensor]) -> list[Tensor]:
        """`split_by_errors` from one table for each of some sets of new points."""
        result = torch.zeros(len(log_tables), 2, len(x), dtype=torch.float64)
        for new in self.resources.track(additions, "Predicting"):
            cells = self._cells_on(torch.cat([self.points, new]), by_draws("predict(x)")) if len(new) else self.cells
            places = self.places_of(self._errors_of(cells, self.problem.x)) if len(new) else self.places
            log_terms = self._log_weights(cells) + torch.stack(list(log_tables))[:, places]
            by_point = log_totals_by_bit(cells.words, log_terms, len(cells.behaviours.points))
            points = torch.from_numpy(find_rows(cells.behaviours.points, x))
            result[..., points >= 0] = by_point[..., points[points >= 0]]
        return list(result)

    def _best(self, scores: Tensor, k: int) -> list[Code]:
        """The k best formulas by their cells' scores. Every cell has a formula, so k cells and their ties suffice."""
        floor = scores.topk(min(k, len(scores))).values[-1] - tolerance(scores.max().item())
        heavy = ((scores >= floor) & (scores > -math.inf)).nonzero()[:, 0]
        best_first = heavy.numpy()[ranked(scores[heavy].numpy(), self.cells.sizes[heavy].numpy())]
        speller = Speller(self.behaviours)
        by_cell = (speller.every(int(self.cells.sizes[cell]), int(self.cells.bits[cell])) for cell in best_first)
        formulas = itertools.islice(itertools.chain.from_iterable(by_cell), k)
        return [self.hypotheses.padded(symbols) for symbols in formulas]

    def top(self, k: int) -> list[Code]:
        return self._best(self.scores, k)

    def maximum_likelihood(self) -> Code:
        return self._best(self.by_errors[self.places], 1)[0]

    def groups(self) -> Groups:
        """The cells, as `functions` takes them."""
        cells = self.cells

        def member(cell: int) -> Code:
            formulas = Speller(self.behaviours).every(int(cells.sizes[cell]), int(cells.bits[cell]))
            return self.hypotheses.padded(next(formulas))

        return Groups(cells.words, self.log_chances.exp().numpy(), cells.sizes.numpy(), member)

    def by_size(self) -> tuple[Tensor, Tensor, Tensor]:
        cells = self.cells
        return cells.sizes.double(), cells.log_counts, cells.log_counts + self.by_errors[self.places]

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
            symbols = speller.drawn(int(self.cells.sizes[cell]), int(self.cells.bits[cell]), generator)
            codes.append(self.hypotheses.padded(symbols))
        return codes

    def _log_chance_without(self, column: int) -> float:
        """The log posterior probability of the formulas that can be made from the other columns' inputs."""
        others = self.hypotheses.column_of_input.numpy() != column
        if not others.any():
            return -math.inf
        points = self.points[:, others]
        cells = self._cells_on(points[distinct(as_words(points))[0]])
        places = self.places_of(self._errors_of(cells, self.problem.x[:, others]))
        return (self._log_weights(cells) + self.by_errors[places]).logsumexp(0).item() - self.log_joint_total

    def tally(self) -> Tensor:
        columns = range(len(self.hypotheses.attributes))
        operations = len(columns) * self.behaviours.work
        self.resources.check("one more sum for each column", by_draws("marginals()"), operations)
        log_unused = double([self._log_chance_without(column) for column in self.resources.track(columns, "Marginals")])
        return (-log_unused.expm1()).clamp(min=0)
