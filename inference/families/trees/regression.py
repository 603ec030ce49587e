"""The queries of single rows where the labels are numbers.

A *ratio* is what adding one label, or removing one, multiplies a likelihood by. So that it does not depend on units,
a gamma label's is a density of log y, and a Normal label's is in standard units and lacks its constant. The kernels'
`densities` says how the ratios of the leaves make the evidence's.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, RARE_LABEL, TREE_MOMENT, UNDERFLOW
from epicurus.models.data.labels import Counts, Numbers
from epicurus.models.distributions.integrals import TOLERANCE, FromDensity
from epicurus.models.likelihoods.conjugate import Conjugate

from . import costs
from .backward import log_endings
from .kernels.layout import GAMMA, NORMAL, POISSON
from .kernels.leaves import new_leaves
from .kernels.rows.averages import LeafPrior, Payoff
from .kernels.rows.changes import ADD, REMOVE, Change, removal_bounds
from .kernels.rows.densities import add_ratios
from .kernels.rows.ratios import new_ratios
from .kernels.rows.routes import Arrivals, Shares
from .predictions import LOO_BY_DRAWS, PREDICTION_BY_DRAWS, SHALLOWER, RowQueries, by_row
from .routing import QueryRows, Visit, in_logs, routed_visits, separate_visits, training_visits
from .sums import Workspace
from .training import summed_statistics

DENSITY_IN_TOLERANCES = 1e-3
"""The most that a density in standard units may be too low by, as a share of its integral's tolerance."""

WILD_LABEL = 1e3
"""In standard units. The square of a larger label would round away over six digits of an ordinary variance."""


@dataclass(frozen=True)
class NumberQueries(RowQueries):
    """For Normal, Poisson and gamma leaves.

    The queries that are no averages are told, for each row, the log of what the `others` of a union add to the answer.
    """

    leaves: Conjugate

    @property
    def _units(self) -> Numbers:
        """The standard units. A count is in them as it is."""
        labels = self.leaves.labels
        return labels if isinstance(labels, Numbers) else Numbers()

    @property
    def _largest(self) -> float:
        """The largest size of a label in standard units, or 1."""
        places = self.sums.recurrence.cells.places
        return float(np.abs(self._of_one_copy(self.sums.recurrence.training.z, places).sum(0)).max(initial=1.0))

    def _of_one_copy(self, statistic: np.ndarray, places: np.ndarray) -> np.ndarray:
        """From the parts of a statistic by bit, those of one example at each of some bits."""
        return statistic.take(places, 1) / self.sums.recurrence.cells.copies_at(places)

    def _moments(self, x: Tensor, *payoffs: Payoff) -> Tensor:
        # A light leaf counts for more if it can predict a large label.
        largest = self._largest
        smallest = TREE_MOMENT / largest / largest
        return self._average(x, [(payoff, 0) for payoff in payoffs], LeafPrior(), smallest, largest > WILD_LABEL)

    def mean(self, x: Tensor) -> Tensor:
        """The prediction's, which alone takes less than `moments`."""
        return self._units.location + self._units.scale * self._moments(x, Payoff.MEAN)[0]

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the variance of the prediction, and the posterior mean of the variance of the row's leaf.

        As in `mixture_moments`, the variance is the mean of the leaves' plus the variance of their means. The leaves
        are never listed, so the second comes from the mean of the squares, and rounding can take it below zero.
        """
        mean, squared_mean, within = self._moments(x, Payoff.MEAN, Payoff.SQUARED_MEAN, Payoff.VARIANCE)
        between = (squared_mean - mean**2).clamp(min=0)
        location, scale = self._units.location, self._units.scale
        return location + scale * mean, scale**2 * (within + between), scale**2 * within

    def mean_and_variance(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The first two `moments`."""
        return self.moments(x)[:2]

    def _log_bases(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """`log_base`, as the part that is in a label's ratio and the part that is not."""
        labels = self.leaves.labels
        log_base = labels.log_base(y)
        zeros = torch.zeros_like(log_base)
        return (log_base, zeros) if isinstance(labels, Counts) else (zeros, log_base)

    def _adding(self, y: Tensor, log_least: float) -> Change:
        statistics = summed_statistics(self.leaves, y)
        total, second = np.zeros((2, len(self.sums.recurrence.training.z), len(y)))
        total[-1], second[-1] = statistics
        log_base = self._log_bases(y)[0].numpy()
        return Change(statistics[0], total, second, log_base, ADD, log_least, self._log_greatest_added)

    def _removing(self, y: Tensor, log_least: float) -> Change:
        """The training labels, in the very parts that the leaves' sums have them in. Their ratios get no bound here."""
        recurrence = self.sums.recurrence
        places = recurrence.cells.places[: len(y)]
        total, second = (
            self._of_one_copy(each, places) for each in (recurrence.training.z, recurrence.training.second)
        )
        return Change(total.sum(0), -total, -second, -self._log_bases(y)[0].numpy(), REMOVE, log_least, math.inf)

    @property
    def _log_greatest_added(self) -> float:
        """No leaf has a higher log ratio for adding a label."""
        recurrence = self.sums.recurrence
        leaves = recurrence.training.leaves
        if leaves.kind == POISSON:
            return 0.0
        if leaves.kind == GAMMA:  # The peak of the density of log y, at a known mean.
            return float(leaves.by_shape.max())
        # This is above the peak of the narrowest Student's t.
        return math.log((leaves.shape + recurrence.cells.examples / 2) / leaves.rate) / 2

    def _log_least(self, log_smallest: float) -> float:
        """The log of the least term that counts in a sum which is at least exp(log_smallest)."""
        return log_smallest + math.log(self._least(1.0))

    def _log_ratios(self, visits: Iterable[Visit], outcomes: np.ndarray, change: Change) -> np.ndarray:
        """The evidence's log ratio for each row's change, from visits with log masses."""
        queries = by_row(outcomes)

        def on_chunk(bits: np.ndarray, arrivals: Arrivals, room: Workspace, shares: Shares) -> np.ndarray:
            leaves = new_leaves(room.scratch, room.levels)
            ratios = new_ratios(len(queries), room.scratch, leaves)
            add_ratios(bits, arrivals, *room, shares, queries, leaves, change, ratios)
            return ratios.logs()

        total = np.full(len(queries), -math.inf)
        for visit in visits:
            for part in self._visit(visit, on_chunk, queries, densities=True):
                rows = np.flatnonzero(part > -math.inf)
                total[rows] = np.logaddexp(total[rows], part[rows])
        return total

    def log_densities(self, x: Tensor, y: Tensor, others: Tensor | float = -math.inf) -> Tensor:
        """The prediction's log density of a label for each new row."""
        labels = self.leaves.labels
        log_densities = torch.full_like(y, -math.inf).masked_fill(y.isnan(), math.nan)
        _, log_units = self._log_bases(y)
        floors = others - log_units
        # A label that no leaf can give has a logarithm that is not finite, among its statistics or as its base.
        possible = labels.log_base(y).isfinite() & labels.statistics(y).isfinite().all(-1)
        wanted = possible & (floors < self._log_greatest_added + NEGLIGIBLE)
        if wanted.any():
            log_ratios = self._added(x[wanted], y[wanted], floors[wanted].numpy())
            log_densities[wanted] = torch.from_numpy(log_ratios) + log_units[wanted]
        return log_densities

    def cdf(self, x: Tensor) -> FromDensity:
        """The prediction's, for these rows. The leaves are never listed, so it comes from their summed density."""

        tolerance = TOLERANCE / self.weight
        # The integral has no use for the last digits of a density, and the light routes are most of the work.
        log_usual = math.log(tolerance * DENSITY_IN_TOLERANCES) + NEGLIGIBLE
        if self.sums.recurrence.training.leaves.kind == NORMAL:  # A wild leaf spreads its probability thinly.
            log_usual -= math.log(max(self._largest / WILD_LABEL, 1.0))

        refusable = replace(self, is_routine=False)  # An integral takes hundreds of labels for each row.

        def log_densities(rows: Tensor, y: Tensor) -> Tensor:
            log_ratios = refusable._added_by_heavy_routes(rows, y, log_usual, SHALLOWER)
            return torch.from_numpy(log_ratios) + self._log_bases(y)[1]

        moments = partial(self.mean_and_variance, x)
        return FromDensity(self.leaves.labels, x, log_densities, moments, tolerance)

    def _added(self, x: Tensor, y: Tensor, floors: np.ndarray) -> np.ndarray:
        """The log ratios of adding labels. One that is under its floor is only as precise as that."""
        log_usual = max(floors.max(), 0.0) - RARE_LABEL
        log_ratios = self._added_by_heavy_routes(x, y, log_usual, PREDICTION_BY_DRAWS)
        at_least = np.maximum(log_ratios, floors)
        rare = np.flatnonzero(at_least < log_usual)
        if len(rare):
            log_ratios[rare] = self._added_in_full(x[rare], y[rare], at_least[rare])
        return log_ratios

    def _added_by_heavy_routes(self, x: Tensor, y: Tensor, log_usual: float, advice: str) -> np.ndarray:
        """The log ratios of adding labels. Those above `log_usual` are exact, and the others may be too low."""
        log_greatest = self._log_greatest_added
        log_least = self._log_least(log_usual)
        smallest = math.exp(log_usual - log_greatest)
        cost = self._cost(self._heavy_cells(smallest, len(x)), len(x), densities=True)
        log_ratios = np.empty(len(x))
        for batch in self._batches(len(x), cost, advice):
            outcomes = self.tests.outcomes(x[batch])
            visits = map(in_logs, routed_visits(self.sums, QueryRows(outcomes), smallest))
            log_ratios[batch] = self._log_ratios(visits, outcomes, self._adding(y[batch], log_least))
        return log_ratios

    def _added_in_full(self, x: Tensor, y: Tensor, at_least: np.ndarray) -> np.ndarray:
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
            change = self._adding(y[batch], floors[batch].min() + log_greatest)
            log_ratios[batch] = self._log_ratios(visits, outcomes, change)
        return log_ratios

    def _removal_bounds(self, depth: int, cells: np.ndarray, z: np.ndarray, order: np.ndarray) -> np.ndarray:
        """For each cell, the most that the log ratio of removing a label can be in any leaf below it.

        Only Normal leaves of rows that stand once have such a bound. Otherwise every cell is opened, and its leaves are
        bounded there.
        """
        recurrence = self.sums.recurrence
        training = recurrence.training
        if training.leaves.kind != NORMAL or len(training.copies):
            return np.full(len(cells), math.inf)
        places = recurrence.cells.places[order]
        in_order = z[order]

        def work(some: slice) -> np.ndarray:
            return removal_bounds(recurrence.cells.bits[depth][cells[some]], places, in_order, training.leaves)

        chunks = recurrence.in_chunks(depth, len(cells), work, "Bounding leaves", costs.REMOVAL_BOUND)
        return np.concatenate(list(chunks)) - np.diff(training.by_rows).min()

    def log_ratios_without(self, x: Tensor, y: Tensor, others: Tensor | float = -math.inf) -> Tensor:
        """log (Z without each training label in turn / Z)."""
        recurrence = self.sums.recurrence
        # Removing a label undoes adding it, so every leaf's ratio, and so their mean, is at least 1 / the greatest.
        _, log_units = self._log_bases(y)
        log_least = self._log_least(max(-self._log_greatest_added, (others + log_units).min().item()))
        change = self._removing(y, log_least)
        z = change.z
        order = np.argsort(z)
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
        self._afford(len(x), self._cost(heavy, len(x), densities=True).operations + opening, LOO_BY_DRAWS)

        visits = training_visits(self.sums, endings, order)
        log_ratios = self._log_ratios(visits, self.tests.outcomes(x), change._replace(log_greatest=log_greatest))
        return torch.from_numpy(log_ratios) - log_units
