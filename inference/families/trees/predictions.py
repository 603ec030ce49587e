"""What the posterior says of single rows: predictions for new ones, and leave-one-out for the training rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import RARE_LABEL, TREE_MOMENT, tree_route
from epicurus.inference.resources import spans
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.data.labels import Numbers
from epicurus.models.data.questions import Tests

from . import costs
from .backward import reached_cells
from .kernels.averages import LeafPrior, Payoff, Request, sum_payoffs
from .kernels.densities import ADD, REMOVE, Change, log_evidence_ratios
from .kernels.leaves import new_leaves
from .kernels.routes import Arrivals, Shares, new_shares
from .routing import Visit, routed_visits
from .sums import Sums, Workspace

FEWEST_ROWS = 16
MOST_ROWS = 1 << 15
"""The query rows in a batch, between which the memory limit decides."""
SUBTRACTED_ABOVE = 1e-5
"""If no class can have a smaller probability, one is found as 1 less the others, and still has eleven digits."""

OnChunk = Callable[[np.ndarray, Arrivals, Workspace, Shares], np.ndarray]
"""A kernel's result, from the bits of some cells and the rows that reach them."""


@dataclass(frozen=True)
class RowQueries:
    """Sums over the leaves that hold each of some encoded rows."""

    sums: Sums
    tests: Tests

    def _least(self, smallest: float) -> float:
        """The weight under which a route is dropped from a sum that is at least `smallest`."""
        return tree_route(smallest, len(self.tests), self.sums.recurrence.depth)

    def _batches(self, rows: int, least: float, densities: bool) -> Iterable[slice]:
        """As many query rows at once as there is room for."""
        recurrence = self.sums.recurrence
        resources = recurrence.resources
        cells = [len(level.cells) for level in reached_cells(self.sums, least)]
        training_rows = len(recurrence.cells.places)
        cost = costs.query_cost(cells, recurrence.cell_cost, len(self.tests), training_rows, rows, densities)
        resources.check(f"averaging over the leaves for {rows:,} rows", "use a smaller max_depth", cost.operations)
        room = resources.memory / 2  # The other half is the solution's.
        length = int(np.clip(room / cost.memory, FEWEST_ROWS, MOST_ROWS))
        return resources.track([slice(*span) for span in spans(rows, length)], "Rows")

    def _visit(self, visit: Visit, on_chunk: OnChunk, rows: int, densities: bool) -> Iterator[np.ndarray]:
        """A kernel's results for the cells of a visit, chunk by chunk."""
        recurrence = self.sums.recurrence

        def work(some: slice) -> np.ndarray:
            room = self.sums.workspace(visit.depth)
            bits = recurrence.cells.bits[visit.depth][visit.cells[some]]
            return on_chunk(bits, visit.arrivals(some), room, new_shares(room.scratch.groups))

        effort = costs.visit_effort(rows, visit.depth, densities)
        return recurrence.in_chunks(visit.depth, len(visit.cells), work, "Averaging leaves", effort)

    def _average(self, x: Tensor, wanted: Sequence[tuple[Payoff, int]], prior: LeafPrior, least: float) -> Tensor:
        """The posterior mean of each payoff, with its class, at each row: wanted × rows."""
        payoffs, classes = np.array(wanted, np.int64).reshape(-1, 2).T.copy()
        request = Request(payoffs, classes, prior, least)
        rows, row_of = distinct_rows(x.numpy())
        averages = np.zeros((len(wanted), len(rows)))
        for batch in self._batches(len(rows), least, densities=False):
            averages[:, batch] = self._average_batch(self.tests.passes(torch.from_numpy(rows[batch])), request)
        return torch.from_numpy(averages[:, row_of])

    def _average_batch(self, passes: np.ndarray, request: Request) -> np.ndarray:
        queries = _by_row(passes)

        def on_chunk(bits: np.ndarray, arrivals: Arrivals, room: Workspace, shares: Shares) -> np.ndarray:
            return sum_payoffs(bits, arrivals, *room, shares, queries, request)

        total = np.zeros((len(request.payoffs), len(queries)))
        for visit in routed_visits(self.sums, passes, request.least):
            for part in self._visit(visit, on_chunk, len(queries), densities=False):
                total += part
        return total


def _by_row(passes: np.ndarray) -> np.ndarray:
    """Outcomes, tests × rows, as the kernels take them: rows × tests, in bytes."""
    return np.ascontiguousarray(passes.T).view(np.uint8)


@dataclass(frozen=True)
class ClassQueries(RowQueries):
    """For leaves whose class probabilities have a Dirichlet prior."""

    classes: int
    concentration: float
    training_rows: int

    @property
    def _smallest(self) -> float:
        """The least probability that any leaf can give a class."""
        return self.concentration / (self.training_rows + self.concentration * self.classes)

    def _by_class(self, x: Tensor, payoff: Payoff, first: int = 0) -> Tensor:
        """A payoff's posterior mean for each class from `first` on: classes × rows."""
        prior = LeafPrior(self.sums.recurrence.training.normal, self.concentration, self.concentration * self.classes)
        wanted = list(product([payoff], range(first, self.classes)))
        return self._average(x, wanted, prior, self._least(self._smallest))

    def log_probabilities(self, x: Tensor) -> Tensor:
        """The prediction: rows × classes."""
        if self.concentration > SUBTRACTED_ABOVE * self.training_rows:
            others = self._by_class(x, Payoff.PROBABILITY, first=1)
            probabilities = torch.cat([1 - others.sum(0, keepdim=True), others])
        else:
            probabilities = self._by_class(x, Payoff.PROBABILITY)
        return probabilities.T.clamp(min=0).log()

    def expected_entropy(self, x: Tensor) -> Tensor:
        """The posterior mean of the entropy of each row's leaf."""
        return self._by_class(x, Payoff.ENTROPY).sum(0)

    def log_ratios_without(self, x: Tensor, y: Tensor) -> Tensor:
        """log (Z without each training label in turn / Z)."""
        return self._by_class(x, Payoff.INVERSE_WITHOUT_ROW).gather(0, y[None])[0].log()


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

    @property
    def _greatest_ratio(self) -> float:
        """The most that adding a label can multiply a leaf's likelihood by: the peak of the narrowest Student's t."""
        recurrence = self.sums.recurrence
        normal = recurrence.training.normal
        return math.sqrt((normal.shape + len(recurrence.cells.places) / 2) / normal.rate)

    def _standard(self, y: Tensor) -> np.ndarray:
        return ((y - self.labels.location) / self.labels.scale).numpy()

    def _log_ratios(self, visits: Iterable[Visit], passes: np.ndarray, change: Change) -> np.ndarray:
        """log (Z with each row's change / Z), as far as these visits go, and less the labels' `log_base`."""
        queries = _by_row(passes)

        def on_chunk(bits: np.ndarray, arrivals: Arrivals, room: Workspace, shares: Shares) -> np.ndarray:
            leaves = new_leaves(room.scratch, room.levels)
            return log_evidence_ratios(bits, arrivals, *room, shares, queries, leaves, change)

        total = np.full(len(queries), -math.inf)
        for visit in visits:
            for part in self._visit(visit, on_chunk, len(queries), densities=True):
                total = np.logaddexp(total, part)
        return total

    def _routed(self, x: Tensor, y: Tensor, sign: int, least: float) -> Tensor:
        z = self._standard(y)
        log_least = math.log(least) if least else -math.inf
        # A light route can matter once an outlier is removed, so there only single leaves are skipped.
        least_route = least if sign == ADD else 0.0
        ratios = np.empty(len(x))
        for batch in self._batches(len(x), least_route, densities=True):
            passes = self.tests.passes(x[batch])
            visits = routed_visits(self.sums, passes, least_route)
            ratios[batch] = self._log_ratios(visits, passes, Change(z[batch], sign, log_least))
        return torch.from_numpy(ratios) + sign * self.labels.log_base(y)

    def log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        """The prediction's log density of a label for each new row."""
        densities = self._routed(x, y, ADD, self._least(math.exp(-RARE_LABEL) / self._greatest_ratio))
        rare = densities + math.log(self.labels.scale) < -RARE_LABEL
        if rare.any():
            densities[rare] = self._routed(x[rare], y[rare], ADD, 0.0)
        return densities

    def log_ratios_without(self, x: Tensor, y: Tensor) -> Tensor:
        """log (Z without each training label in turn / Z)."""
        return self._routed(x, y, REMOVE, self._least(1 / self._greatest_ratio))
