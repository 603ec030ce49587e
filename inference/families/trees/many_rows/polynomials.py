"""The posterior mean of a payoff, as one polynomial in the tests.

For a row with no unknown value, the probability that its path has a cell is a polynomial in the tests, and the mean
below the cell is a quadratic. The sum of their products is found once for all the rows. A row then takes one term for
each set of up to `depth` columns, however many trees and thresholds there are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from epicurus.inference.resources import spans
from epicurus.models.data.questions import Tests

from .. import costs
from ..kernels.batches import new_moments
from ..kernels.rows.averages import Request, new_quadratics
from ..kernels.rows.routes import Arrivals, Edges
from ..routing import Visit, routed_visits
from ..sums import Sums
from .monomials import ONE, Monomials, counts_by_degree
from .terms import add_polynomials, evaluate, multiply_edges, new_terms

TERMS_A_TEST = 1.5
"""A test on a path gives one term if it is passed, and two if it is failed."""
NUMBERING = 12
COEFFICIENT = 60
PRODUCT = 0.7
TERM = 0.7
"""In operations: an entry of `Monomials.times`; clearing and gathering a coefficient; adding to it; and reading it."""
LISTING = 2
"""Listing the products of a cell's quadratic takes as long as adding them this many times."""
COEFFICIENT_COPIES = 5
"""A polynomial is held as the total, by each thread, and by chunks that wait to be added."""
CHUNK_A_COEFFICIENT = 50
"""A chunk has a polynomial of its own, so it does at least this many operations for each coefficient."""
ROWS_AT_ONCE = 1 << 12


def _degree(sums: Sums) -> int:
    return max(sums.recurrence.depth, 1)


def polynomial_cost(sums: Sums, tests: Tests, cells: Sequence[int], rows: int, averages: int) -> costs.Cost:
    """All the operations and the bytes of `polynomial_averages`, given the `cells` to visit by depth."""
    recurrence = sums.recurrence
    count = len(tests)
    by_column = np.diff(tests.column_starts)
    monomials = counts_by_degree(by_column, _degree(sums))
    entries = []
    for depth, visited in enumerate(cells):
        rules_a_cell = (2 * count) ** depth / math.factorial(depth) / max(len(recurrence.cells.bits[depth]), 1)
        entries.append(visited * min(TERMS_A_TEST**depth * rules_a_cell, monomials[depth]))
    routing = 2 * costs.ROUTE * count * sum(entries[:-1])
    products = (entries[-1] + LISTING * cells[-1]) * count ** min(recurrence.depth, 2) / 2
    terms_a_row = counts_by_degree(by_column / (by_column + 1), _degree(sums))[-1]
    for_each = PRODUCT * products + COEFFICIENT * monomials[-1] + TERM * rows * terms_a_row
    numbering = NUMBERING * monomials[-2] * count
    opening = costs.OPEN_FOR_ROWS * recurrence.cell_cost * cells[-1]
    operations = numbering + routing + opening + averages * for_each
    tables = 8 * (COEFFICIENT_COPIES * averages * monomials[-1] + 2 * monomials[-2] * count)
    return costs.Cost(operations, tables + costs.ARRIVAL_BYTES * max([0, *entries[:-1]]))


@dataclass(frozen=True, eq=False)
class AnyRow:
    """The `Travellers` that stand for every row with no unknown value."""

    monomials: Monomials
    any_unknown = False

    def at_root(self) -> Arrivals:
        return Arrivals(np.arange(2), np.array([ONE], np.uint32), np.ones(1))

    def follow(self, edges: Edges, above: Arrivals, offered: np.ndarray, least: float) -> Arrivals:
        """No term is dropped, as the others may cancel it."""
        times = self.monomials.times
        most = len(times) + 1
        room = np.minimum(2 * offered, most).sum() + 1
        out = Arrivals(np.zeros(len(offered) + 1, np.int64), np.empty(room, np.uint32), np.empty(room))
        touched = np.empty(2 * offered.max(initial=0) + 1, np.uint32)
        multiply_edges(edges, above, times, np.zeros(most), touched, out)
        return out._replace(rows=out.rows[: out.starts[-1]], masses=out.masses[: out.starts[-1]])

    def heaviest(self, masses: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Every monomial is 0 or 1."""
        return np.minimum(np.add.reduceat(np.maximum(masses, 0), starts), 1)


def polynomial_averages(sums: Sums, tests: Tests, x: Tensor, request: Request, smallest: float) -> np.ndarray:
    """The averages for encoded rows with no unknown value: averages × rows. `smallest` is as in `routed_visits`."""
    monomials = Monomials.of(tests, _degree(sums))
    polynomials = np.zeros((len(request.payoffs), len(monomials)))
    for visit in routed_visits(sums, AnyRow(monomials), smallest):
        _add_visit(sums, visit, request, monomials, polynomials)
    monomials.gather(polynomials)

    def values_of(rows: Tensor) -> np.ndarray:
        narrowest = monomials.narrowest(rows)
        room = np.empty((3, len(monomials.times) + narrowest.shape[1]), np.int64)
        values = np.empty((len(polynomials), len(rows)))
        for polynomial, own in zip(polynomials, values):
            evaluate(polynomial, narrowest, monomials.offsets, room, own)
        return values

    return np.hstack(list(sums.recurrence.resources.in_threads(values_of, x.split(ROWS_AT_ONCE), "Rows")))


def _add_visit(sums: Sums, visit: Visit, request: Request, monomials: Monomials, polynomials: np.ndarray) -> None:
    recurrence = sums.recurrence
    if not len(visit.cells):
        return

    def work(some: slice) -> np.ndarray:
        space = sums.workspace(visit.depth)
        bits = recurrence.cells.bits[visit.depth][visit.cells[some]]
        moments = new_moments(space.training, space.scratch)
        quadratics = new_quadratics(len(polynomials), space.scratch)
        terms = new_terms(recurrence.tests, space.levels)
        own = np.zeros(polynomials.shape)
        add_polynomials(bits, visit.arrivals(some), *space, request, moments, quadratics, terms, monomials.times, own)
        return own

    count = len(visit.cells)
    operations = costs.BACKWARD_PASS * recurrence.cell_cost * count if visit.depth == recurrence.fringe else 0
    chunks = min(
        costs.chunk_count(operations), max(operations / (CHUNK_A_COEFFICIENT * polynomials.size), costs.THREADS)
    )
    pieces = [slice(*span) for span in spans(count, math.ceil(count / chunks))]
    for part in recurrence.resources.in_threads(work, pieces, "Averaging leaves"):
        polynomials += part
