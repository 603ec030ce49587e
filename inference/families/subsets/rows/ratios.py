"""The posterior mean of how a subset's likelihood changes with one row more or fewer. `kernels` has the method."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import RARE_CLASS, margin
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.families.subsets.layout import Layout, in_stages
from epicurus.inference.resources import by_draws, spans
from epicurus.models.errors import amount
from epicurus.models.families.subsets.regression import LEAST_LEFT, SubsetRegression, Sums
from epicurus.models.logspace import double

ROWS_AT_ONCE = 256
SUBSETS_AT_ONCE = 1 << 12
OPERATIONS_A_ROW = 2
OPERATIONS_A_SUBSET = 60
OPERATIONS_A_NUMBER = 0.1
"""For each subset and row; for each subset and batch of rows; and for each number of a vector and term before it."""
MOST_TERMS_TO_BOUND = 2000
"""The bound needs the regression on all the terms."""


class Task(NamedTuple):
    """Some rows, by their numbers, and some subsets, of which those above the floor matter to them."""

    rows: np.ndarray
    floor: float
    members: np.ndarray
    log_chances: np.ndarray


class Ratios:
    """For some `rows`, which have the label last. The `sign` is 1 to add each, and -1 to take it out."""

    def __init__(
        self,
        engine: Enumeration[Tensor],
        layout: Layout,
        regression: SubsetRegression,
        sums: Sums,
        rows: Tensor,
        sign: int,
    ) -> None:
        self.engine = engine
        self.layout = layout
        self.regression = regression
        self.sums = sums
        self.deviations = (rows - sums.means).detach()
        self.sign = sign
        self.order, self.bounds = in_stages(layout.forced_terms, layout.terms_of)
        design = layout.design
        # The prior's rows lengthen each term, and its rounding with it.
        roundings = design.rounding[self.order] ** 2 * (1 + 1 / double(regression.g).item())
        self.roundings = 0 * roundings if design.independent else roundings

    def with_each(self) -> Tensor:
        """The log density of each new label. No ratio is large, so light subsets matter only to a rare label."""
        rows = np.arange(len(self.deviations))
        log_means = self._log_means(rows, np.full(len(rows), self.engine.floor))
        rare = np.flatnonzero(log_means < -RARE_CLASS + self._log_largest_ratio_with())
        log_means[rare] = self._log_means(rare, np.full(len(rare), -math.inf))
        return double(log_means + self._log_constant())

    def _log_largest_ratio_with(self) -> float:
        """The prior's penalty keeps every residual above 1 / (1 + g) of the labels' squares."""
        return -math.log(self.sums.label_squares.item() / (1 + double(self.regression.g).item())) / 2

    def without_each(self) -> Tensor:
        """The log of the evidence without each row over that with it; or NaN, where that needs fitting afresh."""
        floors = -margin(self.engine.size) - self._log_gains()
        return double(self._log_means(np.arange(len(floors)), floors) + self._log_constant())

    def _log_constant(self) -> float:
        before, after = self.sums.rows, self.sums.rows + self.sign
        zero = np.zeros(1)
        log_marginal = self.regression.log_marginal
        return (log_marginal(after, zero + math.log(after / before), zero) - log_marginal(before, zero, zero)).item()

    @torch.no_grad()
    def _log_gains(self) -> np.ndarray:
        """For each row, a bound on how much more one subset gains from losing it than another does.

        Let e, h and R₀ be those of the regression on all the terms. In any subset, the leverage is at most h, and the
        error at most |e| + √(h (R - R₀)), whose square is at most R (e² / R₀ + h). No ratio is under √R₀.
        """
        subsets = self.layout.subsets
        if subsets.design.can_fit_anything or len(self.order) > MOST_TERMS_TO_BOUND:
            return np.full(len(self.deviations), math.inf)
        whole = self.regression.fit(torch.ones(1, subsets.width, dtype=torch.int64), self.sums)
        inputs, labels = self.deviations[:, :-1], self.deviations[:, -1]
        leverages = whole.leverage(inputs)
        unexplained = 1 - 1 / self.sums.rows - leverages
        left = unexplained - leverages - (labels - whole.shifts(inputs)) ** 2 / whole.residual
        log_gains = (self.sums.label_squares / whole.residual / unexplained).log() / 2
        log_gains -= (self.sums.rows - 2) / 2 * (left / unexplained).log()
        return log_gains.where(left > LEAST_LEFT, math.inf)[0].numpy()

    def _log_means(self, rows: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Less the constant, and over the subsets whose log posterior is above each row's floor."""
        in_order = floors.argsort()
        batches = [(rows[in_order[low:high]], floors[in_order[low]]) for low, high in spans(len(rows), ROWS_AT_ONCE)]
        log_means = np.full(len(self.deviations), -math.inf)
        if not batches:
            return log_means[rows]
        self._afford(batches)
        for start, log_chances in self._blocks(floors.min(), "Rows"):
            lanes = np.flatnonzero(log_chances > floors.min())
            members = self.layout.members(start, lanes)
            tasks = []
            for low, high in spans(len(lanes), SUBSETS_AT_ONCE):
                chances = log_chances[lanes[low:high]]
                tasks += [Task(some, floor, members[low:high], chances) for some, floor in batches]
            for task, part in zip(tasks, self.engine.resources.in_threads(self._run, tasks)):
                with np.errstate(invalid="ignore"):
                    log_means[task.rows] = np.logaddexp(log_means[task.rows], part)
        return log_means[rows]

    def _blocks(self, floor: float, what: str) -> Iterator[tuple[int, np.ndarray]]:
        """The first number and the log posteriors of each block that reaches the floor."""
        for start, stop in self.engine.heavy_blocks(what, floor):
            yield start, self.engine.joint(start, stop).numpy(force=True) - self.engine.log_total

    def _afford(self, batches: list[tuple[np.ndarray, float]]) -> None:
        """The subsets that matter are counted only if all of them would be too many, and only until they are."""
        engine = self.engine
        rows = np.array([len(some) for some, _ in batches])
        numbers = (len(self.sums.stacked) + rows) * self.layout.subsets.most_terms
        each = OPERATIONS_A_SUBSET + OPERATIONS_A_ROW * rows + OPERATIONS_A_NUMBER * numbers
        if engine.resources.allows(engine.size * each.sum()):
            return
        floors = np.array([floor for _, floor in batches])
        estimate = "loo()" if self.sign < 0 else "predict(x)"
        job = f"scoring {rows.sum():,} labels under {amount(engine.size)} hypotheses"
        heavy = np.count_nonzero(engine.best - engine.log_total > floors[0])
        operations = 0.0
        for seen, (_, log_chances) in enumerate(self._blocks(floors[0], "Counting"), 1):
            operations += (len(log_chances) - np.sort(log_chances).searchsorted(floors, "right")) @ each
            if not engine.resources.allows(operations):
                engine.resources.check(job, by_draws(estimate), operations * heavy / seen)

    def _run(self, task: Task) -> np.ndarray:
        from epicurus.inference.algorithms.machine.log_sums import logarithms, no_terms
        from epicurus.inference.algorithms.machine.vectors import WIDTH

        from .kernels import KINDS, LABEL, Stack, add_ratios

        own = self.sums.stacked.numpy(force=True)
        head, tail = (-(-count // WIDTH) * WIDTH for count in (len(own), len(task.rows)))
        depths = self.layout.subsets.most_terms + 1
        vectors = np.zeros((KINDS * depths + len(self.order), head + tail))
        for first, table in ((0, own), (head, self.deviations.numpy()[task.rows])):
            vectors[KINDS * depths :, first : first + len(table)] = table.T[self.order]
            vectors[LABEL, first : first + len(table)] = table[:, -1]
        stack = Stack(vectors, head, np.full(depths, -1), np.empty(depths), np.empty(depths))

        sums = no_terms(len(task.rows))
        scratch = np.ones((2, len(task.rows)))
        kept = task.log_chances > task.floor
        subsets = task.members[kept], task.log_chances[kept]
        add_ratios(stack, self.bounds, self.roundings, *subsets, self.sums.rows, self.sign, sums, scratch)
        return np.where(scratch[1] > LEAST_LEFT, logarithms(sums), math.nan)
