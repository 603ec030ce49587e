"""What the posterior says of single rows: sums over their leaves, and from those predictions and leave-one-out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import TREE_LEVEL, tree_route
from epicurus.inference.resources import by_draws, spans
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.data.questions import UNKNOWN, Tests

from . import costs
from .backward import reached_cells
from .kernels.batches import new_moments
from .kernels.layout import BATCH
from .kernels.rows.averages import LeafPrior, Payoff, Request, new_quadratics
from .kernels.rows.payoffs import add_payoffs
from .kernels.rows.routes import Arrivals, Shares, new_shares
from .many_rows.polynomials import polynomial_averages, polynomial_cost
from .routing import QueryRows, Visit, routed_visits
from .sums import Sums, Workspace

FEWEST_ROWS = 16
MOST_ROWS = 1 << 15
"""The query rows in a batch, between which the memory limit decides."""
SUBTRACTED_ABOVE = 1e-5
"""If no class can have a smaller probability, one is found as 1 less the others, and still has eleven digits."""
POLYNOMIAL_ABOVE = 1e-7
"""A polynomial's terms cancel, and leave an error of about 1e-15 of the largest payoff. Smaller means do without it."""
WILD_PROBABILITY = 1e-9
"""A quadratic's terms cancel too, which would leave a smaller probability under seven digits, or make it 0."""
USUAL_SHARE_OF_ROUTES = 0.7
"""Sending rows through the cells takes less than its price, most of all on wide tables, where a polynomial is large."""

SHALLOWER = "use a smaller max_depth"
PREDICTION_BY_DRAWS = f"{by_draws('predict(x)')}, {SHALLOWER}"
LOO_BY_DRAWS = f"{by_draws('loo()')}, {SHALLOWER}"

OnChunk = Callable[[np.ndarray, Arrivals, Workspace, Shares], np.ndarray]
"""A kernel's result, from the bits of some cells and the rows that reach them."""


@dataclass(frozen=True)
class RowQueries:
    """Sums over the leaves that hold each of some encoded rows.

    Where the trees are one part of a union, less precision will do, and the averages go by the part's `weight`.
    `is_routine` says that no query is refused for its cost.
    """

    sums: Sums
    tests: Tests
    weight: float
    is_routine: bool

    def _least(self, smallest: float) -> float:
        """The weight under which a route is dropped from a sum that is at least `smallest`."""
        return tree_route(smallest, len(self.tests), self.sums.recurrence.depth)

    def _cost(self, cells: Sequence[int], rows: int, densities: bool) -> costs.Cost:
        """The operations for so many query rows, and the bytes for each, given the cells to visit by depth."""
        recurrence = self.sums.recurrence
        training_rows = len(recurrence.cells.places)
        return costs.query_cost(cells, recurrence.cell_cost, len(self.tests), training_rows, rows, densities)

    def _heavy_cells(self, smallest: float, rows: int) -> list[int]:
        """By depth, at least as many cells as matter to sums for so many rows that are at least `smallest`."""
        stored = [len(bits) for bits in self.sums.recurrence.cells.bits[: self.sums.recurrence.fringe + 1]]
        cost = self._cost(stored, rows, densities=True)
        if rows <= FEWEST_ROWS and self.sums.recurrence.resources.allows(cost.operations):
            return stored  # Finding the heavy ones would take as long as the query.
        return [len(level.cells) for level in reached_cells(self.sums, TREE_LEVEL * smallest)]

    def _afford(self, rows: int, operations: float, advice: str) -> None:
        """Refuse a query that is over the budget."""
        if not self.is_routine:
            job = f"averaging over the leaves for {rows:,} rows"
            self.sums.recurrence.resources.check(job, advice, operations)

    def _batches(self, rows: int, cost: costs.Cost, advice: str = PREDICTION_BY_DRAWS) -> Iterable[slice]:
        """As many query rows at once as there is room for, unless they are over the budget."""
        self._afford(rows, cost.operations, advice)
        resources = self.sums.recurrence.resources
        room = resources.memory / 2  # The other half is the solution's.
        length = int(np.clip(room / cost.memory, FEWEST_ROWS, MOST_ROWS))
        return resources.track([slice(*span) for span in spans(rows, length)], "Rows")

    def _visit(self, visit: Visit, on_chunk: OnChunk, queries: np.ndarray, densities: bool) -> Iterator[np.ndarray]:
        """A kernel's results for the cells of a visit, chunk by chunk."""
        recurrence = self.sums.recurrence
        unsure = (queries == UNKNOWN).any(1)

        def work(some: slice) -> np.ndarray:
            room = self.sums.workspace(visit.depth)
            bits = recurrence.cells.bits[visit.depth][visit.cells[some]]
            return on_chunk(bits, visit.arrivals(some), room, new_shares(room.scratch.groups, unsure))

        effort = costs.visit_effort(len(queries), visit.depth, densities)
        return recurrence.in_chunks(visit.depth, len(visit.cells), work, "Averaging leaves", effort)

    def _average(
        self, x: Tensor, wanted: Sequence[tuple[Payoff, int]], prior: LeafPrior, smallest: float, wild: bool = False
    ) -> Tensor:
        """The posterior mean of each payoff, with its class, at each row: wanted × rows.

        No mean is under `smallest`, as a share of the largest payoff.
        """
        needed = smallest / self.weight
        payoffs, classes = np.array(wanted, np.int64).reshape(-1, 2).T.copy()
        request = Request(payoffs, classes, prior, self._least(needed))
        distinct, row_of = distinct_rows(x.numpy())
        rows = torch.from_numpy(distinct)
        averages = np.zeros((len(wanted), len(rows)))
        cells = self._heavy_cells(needed, len(rows))

        routed = np.arange(len(rows))
        known = np.asarray(~self.tests.unknown(rows).any(0))
        if needed > POLYNOMIAL_ABOVE and not wild and self._suits_polynomial(cells, int(known.sum()), len(wanted)):
            known_rows = torch.from_numpy(distinct[known])
            averages[:, known] = polynomial_averages(self.sums, self.tests, known_rows, request, needed)
            routed = routed[~known]
        if len(routed):
            advice = LOO_BY_DRAWS if Payoff.INVERSE_WITHOUT_ROW in payoffs else PREDICTION_BY_DRAWS
            for batch in self._batches(len(routed), self._cost(cells, len(routed), densities=False), advice):
                outcomes = self.tests.outcomes(rows[routed[batch]])
                averages[:, routed[batch]] = self._average_batch(outcomes, request, needed, wild)
        return torch.from_numpy(averages[:, row_of])

    def _suits_polynomial(self, cells: Sequence[int], rows: int, averages: int) -> bool:
        """Whether one polynomial is quicker than sending so many rows through the cells, and within the limits."""
        for_one = polynomial_cost(self.sums, self.tests, cells, rows, 1)
        by_routes = USUAL_SHARE_OF_ROUTES * self._cost(cells, rows, densities=False).operations
        if not rows or for_one.operations >= by_routes:
            return False
        for_all = polynomial_cost(self.sums, self.tests, cells, rows, averages)
        # Half of the memory is the solution's. The routes are priced for one average too.
        return self.sums.recurrence.resources.allows(0 if self.is_routine else for_one.operations, 2 * for_all.memory)

    def _average_batch(self, outcomes: np.ndarray, request: Request, smallest: float, wild: bool) -> np.ndarray:
        queries = by_row(outcomes)
        averages = len(request.payoffs)

        def on_chunk(bits: np.ndarray, arrivals: Arrivals, room: Workspace, shares: Shares) -> np.ndarray:
            moments = new_moments(room.training, room.scratch)
            way = (None, True) if wild else (new_quadratics(averages, room.scratch), None)
            sums = np.zeros((averages, len(queries)))
            add_payoffs(
                bits, arrivals, *room, shares, queries, request, moments, *way, np.zeros((averages, BATCH)), sums
            )
            return sums

        total = np.zeros((averages, len(queries)))
        for visit in routed_visits(self.sums, QueryRows(outcomes), smallest):
            for part in self._visit(visit, on_chunk, queries, densities=False):
                total += part
        return total


def by_row(outcomes: np.ndarray) -> np.ndarray:
    """Outcomes, tests × rows, as the kernels take them: rows × tests."""
    return np.ascontiguousarray(outcomes.T)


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

    def _of_classes(self, x: Tensor, wanted: Sequence[tuple[Payoff, int]], relabelled: int = 0) -> Tensor:
        """`_average`, under these leaves' prior."""
        prior = LeafPrior(self.concentration, self.concentration * self.classes, relabelled)
        return self._average(x, wanted, prior, self._smallest, self._smallest < WILD_PROBABILITY)

    def _by_class(self, x: Tensor, *payoffs: Payoff) -> Tensor:
        """The posterior mean of some payoffs for each class: payoffs × classes × rows."""
        wanted = list(product(payoffs, range(self.classes)))
        subtracted = payoffs[0] == Payoff.PROBABILITY and self.concentration > SUBTRACTED_ABOVE * self.training_rows
        averages = self._of_classes(x, wanted[1:] if subtracted else wanted)
        if subtracted:
            averages = torch.cat([1 - averages[: self.classes - 1].sum(0, keepdim=True), averages])
        return averages.reshape(len(payoffs), self.classes, len(x)).clamp(min=0)

    def probabilities(self, x: Tensor) -> Tensor:
        """The prediction: rows × classes."""
        return self._by_class(x, Payoff.PROBABILITY)[0].T

    def expected_entropy(self, x: Tensor) -> Tensor:
        """The posterior mean of the entropy of each row's leaf."""
        return self._by_class(x, Payoff.ENTROPY)[0].sum(0)

    def probabilities_and_entropy(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The last two, from one pass."""
        probabilities, entropies = self._by_class(x, Payoff.PROBABILITY, Payoff.ENTROPY)
        return probabilities.T, entropies.sum(0)

    def ratios_without(self, x: Tensor, y: Tensor) -> Tensor:
        """Z without each training label in turn / Z."""
        return self._by_class(x, Payoff.INVERSE_WITHOUT_ROW)[0].gather(0, y[None])[0]

    def log_ratios_relabelled(self, x: Tensor, y: Tensor) -> Tensor:
        """log (Z if a training row had each class in turn / Z): rows × classes."""
        ratios = torch.ones(len(y), self.classes, dtype=torch.float64)
        for own in y.unique().tolist():
            others = [other for other in range(self.classes) if other != own]
            wanted = list(product([Payoff.RELABELLED], others))
            rows = (y == own).nonzero()
            ratios[rows, others] = self._of_classes(x[rows[:, 0]], wanted, own).T
        return ratios.clamp(min=0).log()
