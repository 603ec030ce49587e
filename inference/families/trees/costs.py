"""What the tree engine's work costs. The unit is the budget's *operation*: about a nanosecond on two cores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from epicurus.inference.algorithms.bit_sets import WORD_BITS


class Cost(NamedTuple):
    """The operations and the bytes that a job takes."""

    operations: float
    memory: float


# Queries. These size the pieces of work and refuse what is over the budget; they change no answer. Most are multiples
# of the cost of solving one cell, and are measured as the ratio of a query's time to the fit's on pure noise, where no
# cell is light enough to be skipped.

LEAF_CELL = 100
LEAF_ROW = 1 / 8
"""Scoring a cell as one leaf: once, and for each training row."""
BACKWARD_PASS = 4
"""Solving a cell again, turning its scores into probabilities and summing over them, in fits of that cell."""
OPEN_FOR_ROWS = 2
"""The same without the sums, as a query of rows needs it."""
ROWS_A_FIT_FOR_AVERAGES = 150
ROWS_A_FIT_FOR_DENSITIES = 6
"""The query rows in a cell that take as long as solving it."""
ROUTE = 1.5
"""Sending one query row from one cell through one test."""
ARRIVAL_BYTES = 60
QUERY_TEST_BYTES = 4
QUERY_ROW_BYTES = 100
"""For a query row: in each cell that it reaches, for the copies of each test's outcome, and for its results."""
SOLVED_CELL_BYTES = 300
"""For each stored cell and each of the priors that are solved together, with room to query them."""

CHUNK = 3e7
"""Operations between chances to show progress or be stopped."""
WORTH_THREADS = 1e6
FEWEST_CHUNKS = 8
"""Work of over WORTH_THREADS operations is cut into at least this many chunks, so that threads share it evenly."""
ROUTES_A_CHUNK = 5e6
"""Pairs of an edge and a query row that one chunk follows."""


def chunk_count(operations: float) -> int:
    """How many pieces to cut some work into."""
    return max(math.ceil(operations / CHUNK), FEWEST_CHUNKS) if operations > WORTH_THREADS else 1


def visit_effort(rows: int, depth: int, densities: bool) -> float:
    """Roughly the fits that a cell at this depth takes for so many query rows. It is high, to keep chunks short."""
    fits = OPEN_FOR_ROWS + 1 + rows / 2**depth / WORD_BITS
    return fits * ROWS_A_FIT_FOR_AVERAGES / ROWS_A_FIT_FOR_DENSITIES if densities else fits


def query_cost(
    cells: Sequence[int], cell_cost: float, tests: int, training_rows: int, rows: int, densities: bool
) -> Cost:
    """The operations for all of so many query rows, and the bytes for each, given the `cells` to visit by depth."""
    # A test keeps about half of the rows, but a cell has one at least. A new row is in more cells than a training row
    # is, as the paths that share a cell may disagree about it.
    holding = [
        count * max(2.0**-depth, 1 / max(training_rows, 1)) * (1 + depth / 2) for depth, count in enumerate(cells)
    ]
    routing = ROUTE * rows * tests * sum(holding[:-1])
    rows_a_fit = ROWS_A_FIT_FOR_DENSITIES if densities else ROWS_A_FIT_FOR_AVERAGES
    fits = OPEN_FOR_ROWS * cells[-1] + rows * holding[-1] / rows_a_fit
    # For memory it is safer to take a row that is unlike them all, and reaches a quarter of the cells.
    arrivals = max([0, *holding[:-1], *(count / 4 for count in cells[:-1])])
    return Cost(routing + cell_cost * fits, ARRIVAL_BYTES * arrivals + QUERY_TEST_BYTES * tests + QUERY_ROW_BYTES)
