"""What the tree engine's work costs. The unit is the budget's *operation*: about a nanosecond on two cores.

The costs are counts, and not times, so that the depth which they choose is the same on every machine. Each constant
is the price of one pass through one loop of the kernels. Changing one changes the default depth, and so H.

To measure them again, time `infer` on two cores, on random tables of yes-or-no columns that are large enough to take
about a second. Vary the columns, the rows, the classes and the depth, and take both kinds of label. Read the numbers of
cells and splits from the engine's `Cells`. `fit_cost` is linear in the prices, so non-negative least squares on the
relative error gives them. The bytes are counted from the arrays that each constant names.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.models.likelihoods.base import BoundLikelihood
from epicurus.models.likelihoods.conjugate import EventRates
from epicurus.models.likelihoods.gamma import MeanAndShape

from .cells import Cells, fringe_of


class Cost(NamedTuple):
    """The operations and the bytes that a job takes."""

    operations: float
    memory: float

    def within(self, limit: "Cost") -> bool:
        """Whether neither is over its limit."""
        return self.operations <= limit.operations and self.memory <= limit.memory

    def over(self, parts: float) -> "Cost":
        """The share of each of so many parts."""
        return Cost(self.operations / parts, self.memory / parts)


# A fit by the tree engine. These choose the default depth.

OUTCOME = 2
"""For a test and a row: finding the outcome, and moving it to the row's bit."""
STORED_TEST = 60
STORED_TEST_WORD = 2
"""For a cell above the fringe and a test: looking up both pieces, and hashing and comparing each word of them."""
FRINGE_CELL = 500
"""For a cell at the fringe: the calls and the short loops that do not grow with the tests."""
FRINGE_TEST = 8
FRINGE_TEST_WORD = 0.2
"""For such a cell and a test: finding its group, and packing and hashing each word of its rows."""
PAIR = 1.2
PAIR_CLASS = 0.5
PAIR_WORD = 0.035
"""For an ordered pair of a cell's groups: two exponentials, the look-ups for each class, and counting the bits of each
packed word."""
PAIR_NORMAL = 6
PAIR_POISSON = 10
PAIR_GAMMA_SHAPE = 0.8
"""What numeric labels add to that. Gamma leaves take as much as Normal ones, and then this for each of their shapes."""
ROWS_A_PACKED_WORD = 12
"""About how many of a sparse cell's rows `pack_rows` fits in a word. Compare `Packed.class_starts` with the rows."""
SUMMED_ROW = 0.3
"""With numeric labels, adding one row to one test's running sums. A row is added again for each column rather than for
each threshold, and the number of columns is taken to be the square root of the number of tests."""

CHILDREN_BYTES = 8
"""For a cell above the fringe and a test: two 32-bit numbers."""
WORD_BYTES = 8
CELL_BYTES = 40
"""For a stored cell: each word of its rows; and its sums, its count and its slot in the hash table."""
FRINGE_COPIES = 3
"""While the last level doubles, the old array and the new one are both held."""
THREADS = 2
PAIR_CLASS_BYTES = 4
PAIR_BYTES = 56
"""For each thread and pair of tests: a 32-bit count for each class; and the other counts, sums, scores and terms."""
OUTCOME_BYTES = 2
"""For a test and a row: its outcome as a byte, in the rows' order and in the bits'."""


def _forecast(cells: Cells, fringe: int) -> tuple[list[float], list[float]]:
    """By depth, to the fringe: the cells, and the ways to split each. Levels not yet built follow the last two."""
    splits = list(cells.splits) or [float(len(cells.tests))]
    if len(splits) == 2 <= fringe:
        # A rare category's test makes one tiny cell and one nearly whole. The next level comes from those that can
        # split, so it is forecast from a mean in which they count for that much more.
        valid = (cells.children[1][..., 0] >= 0).sum(1)
        of_parents = splits[1] * len(valid) * float(valid @ valid) / max(float(valid.sum()) ** 2, 1)
        splits.append(of_parents * min(of_parents / max(splits[0], 1), 1))
    while len(splits) <= fringe:
        # Smaller cells have fewer different splits. They are taken to keep falling at the same rate, and never to rise.
        rate = min(splits[-1] / max(splits[-2], 1), 1) if len(splits) > 1 else 1
        splits.append(splits[-1] * rate)

    counts = [float(len(bits)) for bits in cells.bits]
    for depth in range(len(counts), fringe + 1):
        # Each of a cell's tests may have come last, so it has `depth` parents, or more once tests begin to coincide.
        # The excess is taken to be as it was one level up.
        parents = float(depth)
        if depth > 1:
            parents_above = 2 * counts[depth - 2] * splits[depth - 2] / max(counts[depth - 1], 1)
            parents = max(parents, parents_above * depth / (depth - 1))
        counts.append(2 * counts[-1] * splits[depth - 1] / parents)
    return counts, splits


def _words(cells: Cells) -> int:
    """The most words that a cell can take. How many it does take depends on the labels, and H must not."""
    return math.ceil(cells.priced_rows / WORD_BITS) + cells.classes - 1


def _splitting_operations(cells: Cells, parents: float) -> float:
    return parents * len(cells.tests) * (STORED_TEST + STORED_TEST_WORD * _words(cells))


def outcomes_cost(tests: int, rows: int) -> Cost:
    """What it takes to make the root, which has each test's outcome for each row."""
    return Cost(OUTCOME * tests * rows, OUTCOME_BYTES * tests * rows)


def next_level_operations(cells: Cells) -> float:
    """What `cells.deeper()` takes."""
    return _splitting_operations(cells, len(cells.bits[-1]))


def numeric_pair_price(leaves: BoundLikelihood) -> float:
    """What a likelihood adds to each pair of groups, if its labels are numbers."""
    if isinstance(leaves, MeanAndShape):
        return PAIR_NORMAL + PAIR_GAMMA_SHAPE * len(leaves.shapes)
    return PAIR_POISSON if isinstance(leaves, EventRates) else PAIR_NORMAL


def fit_cost(cells: Cells, depth: int, numeric_pair: float = PAIR_NORMAL) -> Cost:
    """What it takes to build the cells for trees of a depth, and to sum over those trees."""
    tests = len(cells.tests)
    words = _words(cells)
    rows = cells.priced_rows
    root = outcomes_cost(tests, rows)
    fringe = fringe_of(depth)
    counts, splits = _forecast(cells, fringe)
    above = sum(counts[:fringe])

    each = FRINGE_CELL + tests * (FRINGE_TEST + FRINGE_TEST_WORD * words)
    memory = above * tests * CHILDREN_BYTES + root.memory
    memory += (above + FRINGE_COPIES * counts[fringe]) * (WORD_BYTES * words + CELL_BYTES)
    if depth > 1:  # Only then are there pairs of tests.
        rows_in_cell = rows / 2**fringe
        packed_words = min(words, cells.classes + rows_in_cell / ROWS_A_PACKED_WORD)
        each += splits[fringe] ** 2 * (PAIR + PAIR_CLASS * cells.classes + PAIR_WORD * packed_words)
        if cells.numeric:
            each += splits[fringe] ** 2 * numeric_pair + SUMMED_ROW * rows_in_cell * tests * math.sqrt(tests)
        memory += THREADS * tests**2 * (PAIR_CLASS_BYTES * cells.classes + PAIR_BYTES)
    return Cost(root.operations + _splitting_operations(cells, above) + counts[fringe] * each, memory)


# Enumeration, for a prior or a likelihood that the tree engine does not take. These choose the default depth there.
# They price the slowest ordinary query, leave-one-out, and are measured by timing it and dividing by |H|.

LISTED_TREE = 5000
"""For each tree: listing it, and a call to a prior that is written in Python."""
LISTED_ROW = 50
"""For each tree and row: scoring the row's leaf with and without it."""
LISTED_ROW_COLUMN = 2
"""For each tree, row, level and column: the histograms from which `Cart` counts the valid tests."""


def listed_tree_operations(rows: int, columns: int, depth: int) -> float:
    """What one tree adds to a query by enumeration."""
    return LISTED_TREE + rows * (LISTED_ROW + LISTED_ROW_COLUMN * columns * depth)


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
REMOVAL_BOUND = 0.3
"""Bounding what leaving out a numeric label can gain below a cell."""
ROWS_A_FIT_FOR_AVERAGES = 150
ROWS_A_FIT_FOR_DENSITIES = 6
"""The query rows in a cell that take as long as solving it."""
ROUTE = 1.5
"""Sending one query row from one cell through one test."""
ARRIVAL_BYTES = 60
QUERY_TEST_BYTES = 4
QUERY_ROW_BYTES = 100
"""For a query row: in each cell that it reaches, for the copies of each test's outcome, and for its results."""
ENDING_BYTES = 24
"""For a query row with a rare label, and each stored cell: three copies of the log of its mass there."""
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
