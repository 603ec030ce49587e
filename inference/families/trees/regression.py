"""The queries of single rows where the labels are numbers.

A *ratio* is what adding one label, or removing one, multiplies a likelihood by. It is in standard units, and without
the constant that `log_base` has. The kernels' `densities` says how the ratios of the leaves make the evidence's.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import RARE_LABEL, TREE_MOMENT, UNDERFLOW
from epicurus.models.data.labels import Numbers

from . import costs
from .backward import log_endings
from .kernels.averages import LeafPrior, Payoff
from .kernels.densities import ADD, REMOVE, Change, log_evidence_ratios, removal_bounds
from .kernels.leaves import new_leaves
from .kernels.routes import Arrivals, Shares
from .predictions import RowQueries, by_row
from .routing import Visit, in_logs, routed_visits, separate_visits, training_visits
from .sums import Workspace


@dataclass(frozen=True)
class NumberQueries(RowQueries):
    """For leaves whose mean and variance have a normal-inverse-gamma prior."""

    labels: Numbers

    def _moments(self, x: Tensor, *payoffs: Payoff) -> Tensor:
        prior = LeafPrior(self.sums.recurrence.training.normal)
        return self._average(x, [(payoff, 0) for payoff in payoffs], prior, self._least(TREE_MOMENT))

    def mean_and_variance(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The moments of the prediction, which is a mixture of the leaves'.

        As in `mixture_moments`, its variance is the mean of theirs plus the variance of their means. The leaves are
        never listed, so the second comes from the mean of the squares, and rounding can take it below zero.
        """
        mean, squared_mean, within = self._moments(x, Payoff.MEAN, Payoff.SQUARED_MEAN, Payoff.VARIANCE)
        between = (squared_mean - mean**2).clamp(min=0)
        return self.labels.location + self.labels.scale * mean, self.labels.scale**2 * (within + between)

    def expected_variance(self, x: Tensor) -> Tensor:
        """The posterior mean of the variance that each row's leaf predicts."""
        return self.labels.scale**2 * self._moments(x, Payoff.VARIANCE)[0]

    def _standard(self, y: Tensor) -> np.ndarray:
        return ((y - self.labels.location) / self.labels.scale).numpy()

    @property
    def _log_greatest_added(self) -> float:
        """No leaf has a higher log ratio for adding a label: this is above the peak of the narrowest Student's t."""
        recurrence = self.sums.recurrence
        normal = recurrence.training.normal
        return math.log((normal.shape + len(recurrence.cells.places) / 2) / normal.rate) / 2

    def _log_least(self, log_smallest: float) -> float:
        """The log of the least term that counts in a sum which is at least exp(log_smallest)."""
        return log_smallest + math.log(self._least(1.0))

    def _log_ratios(self, visits: Iterable[Visit], outcomes: np.ndarray, change: Change) -> np.ndarray:
        """The evidence's log ratio for each row's change, from visits with log masses."""
        queries = by_row(outcomes)

        def on_chunk(bits: np.ndarray, arrivals: Arrivals, room: Workspace, shares: Shares) -> np.ndarray:
            leaves = new_leaves(room.scratch, room.levels)
            return log_evidence_ratios(bits, arrivals, *room, shares, queries, leaves, change)

        total = np.full(len(queries), -math.inf)
        for visit in visits:
            for part in self._visit(visit, on_chunk, queries, densities=True):
                rows = np.flatnonzero(part > -math.inf)
                total[rows] = np.logaddexp(total[rows], part[rows])
        return total

    def log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        """The prediction's log density of a label for each new row."""
        z = self._standard(y)
        log_ratios = self._added_by_heavy_routes(x, z)
        rare = np.flatnonzero((log_ratios < -RARE_LABEL) & np.isfinite(z))
        if len(rare):
            log_ratios[rare] = self._added_in_full(x[rare], z[rare], log_ratios[rare])
        log_ratios[np.isnan(z)] = math.nan
        return torch.from_numpy(log_ratios) + self.labels.log_base(y)

    def _added_by_heavy_routes(self, x: Tensor, z: np.ndarray) -> np.ndarray:
        """The log ratios of adding labels. Those above -RARE_LABEL are exact, and the others may be too low."""
        log_greatest = self._log_greatest_added
        log_least = self._log_least(-RARE_LABEL)
        least_route = math.exp(log_least - log_greatest)
        cost = self._cost(self._heavy_cells(least_route), len(x), densities=True)
        log_ratios = np.empty(len(x))
        for batch in self._batches(len(x), cost):
            outcomes = self.tests.outcomes(x[batch])
            visits = map(in_logs, routed_visits(self.sums, outcomes, least_route))
            log_ratios[batch] = self._log_ratios(visits, outcomes, Change(z[batch], ADD, log_least, log_greatest))
        return log_ratios

    def _added_in_full(self, x: Tensor, z: np.ndarray, at_least: np.ndarray) -> np.ndarray:
        """The exact log ratios of adding labels, from lower bounds on them, which say how light a route can matter."""
        log_greatest = self._log_greatest_added
        floors = at_least + self._log_least(0.0) - log_greatest
        endings = log_endings(self.sums, floors.min())
        cost = self._cost([int(np.count_nonzero(each > -math.inf)) for each in endings], len(x), densities=True)
        bytes_a_row = cost.memory + costs.ENDING_BYTES * sum(map(len, endings))
        log_ratios = np.empty(len(x))
        for batch in self._batches(len(x), costs.Cost(cost.operations, bytes_a_row)):
            outcomes = self.tests.outcomes(x[batch])
            visits = separate_visits([log_endings(self.sums, *own) for own in zip(floors[batch], outcomes.T)])
            change = Change(z[batch], ADD, floors[batch].min() + log_greatest, log_greatest)
            log_ratios[batch] = self._log_ratios(visits, outcomes, change)
        return log_ratios

    def _removal_bounds(self, depth: int, cells: np.ndarray, z: np.ndarray, order: np.ndarray) -> np.ndarray:
        """For each cell, the most that the log ratio of removing a label can be in any leaf below it."""
        recurrence = self.sums.recurrence
        training = recurrence.training
        places = recurrence.cells.places[order]
        in_order = z[order]

        def work(some: slice) -> np.ndarray:
            return removal_bounds(recurrence.cells.bits[depth][cells[some]], places, in_order, training.normal)

        chunks = recurrence.in_chunks(depth, len(cells), work, "Bounding leaves", costs.REMOVAL_BOUND)
        return np.concatenate(list(chunks)) - np.diff(training.by_rows).min()

    def log_ratios_without(self, x: Tensor, y: Tensor) -> Tensor:
        """log (Z without each training label in turn / Z)."""
        recurrence = self.sums.recurrence
        z = self._standard(y)
        order = np.argsort(z)
        # Removing a label undoes adding it, so every leaf's ratio, and so their mean, is at least 1 / the greatest.
        log_least = self._log_least(-self._log_greatest_added)
        log_greatest = self._removal_bounds(0, np.zeros(1, np.int64), z, order).item()
        endings = log_endings(self.sums, log_least - log_greatest)

        # A light cell's own labels give a tighter bound than the root's, which is far quicker than opening it.
        fringe = endings[-1]
        light = np.flatnonzero((fringe > -math.inf) & (fringe < log_least))
        hopeless = fringe[light] + self._removal_bounds(recurrence.fringe, light, z, order) < log_least
        fringe[light[hopeless]] = -math.inf

        # Cells that are left and too light for a float must be opened, but then nearly all their leaves are ruled out.
        heavy = [int(np.count_nonzero(each > -UNDERFLOW)) for each in endings]
        opening = costs.BACKWARD_PASS * recurrence.cell_cost * (int(np.count_nonzero(fringe > -math.inf)) - heavy[-1])
        self._afford(len(x), self._cost(heavy, len(x), densities=True).operations + opening)

        visits = training_visits(self.sums, endings, order)
        log_ratios = self._log_ratios(visits, self.tests.outcomes(x), Change(z, REMOVE, log_least, log_greatest))
        return torch.from_numpy(log_ratios) - self.labels.log_base(y)
