"""How query rows come down to the cells, and to the sides of the open cell.

Paths that select the same training rows end in one cell, but may bring it different new rows. So each cell has its
own list of the rows that arrive, with the probability that they do.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import LANES, kernel, step

from .layout import INVALID, Groups

BATCH = 256
"""Query rows that are evaluated together, so that their shares stay in the processor's cache."""
UNTOUCHED = -0.0
"""A zero that can be told by its sign bit from any sum of masses, even one that is zero."""


class Arrivals(NamedTuple):
    """The query rows that reach each of some cells: one list of entries after another."""

    starts: np.ndarray  # Each cell's first entry, and then the end.
    rows: np.ndarray  # By entry.
    masses: np.ndarray  # By entry: the probability that the row's path has the cell, or for densities its logarithm.


class Edges(NamedTuple):
    """The ways into each of some cells from the level above: one list of edges after another."""

    starts: np.ndarray  # Each cell's first edge, and then the end.
    parents: np.ndarray  # By edge: a position among the arrivals above.
    branches: np.ndarray  # By edge: 2 · test, plus 1 for the rows that fail it.
    chances: np.ndarray  # By edge: the probability of that test at the parent.


@kernel
def follow_edges(
    edges: Edges, above: Arrivals, passes: np.ndarray, least: float, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of the cells' `Arrivals` that are heavier than `least`. `passes` is tests × rows.

        mass(cell, row) = Σ over the edges into the cell that the row follows of chance(edge) · mass(parent, row)

    Which way a row goes cannot be foreseen, so the loops have no branch: they write each row at the end of a list,
    and lengthen the list only if the row belongs there. That is why the lists have one spare place.
    """
    cells = len(edges.starts) - 1
    starts = np.zeros(cells + 1, np.int64)
    rows = np.empty(room + 1, np.uint32)
    masses = np.empty(room + 1)
    totals = np.full(passes.shape[1], UNTOUCHED)
    touched = np.empty(passes.shape[1] + 1, np.uint32)
    filled = 0
    for cell in range(cells):
        count = 0
        for edge in range(edges.starts[cell], edges.starts[cell + 1]):
            parent = edges.parents[edge]
            chance = edges.chances[edge]
            passed = passes[edges.branches[edge] >> 1]
            fails = np.uint8(edges.branches[edge] & 1)
            for entry in range(np.uint64(above.starts[parent]), np.uint64(above.starts[parent + 1])):
                row = above.rows[entry]
                follows = passed[row] ^ fails
                so_far = totals[row]
                totals[row] = so_far + chance * above.masses[entry] if follows else so_far
                was_untouched = np.float64(so_far).view(np.int64) < 0
                touched[np.uint64(count)] = row
                count += follows & was_untouched
        for i in range(count):
            row = touched[i]
            rows[np.uint64(filled)] = row
            masses[np.uint64(filled)] = totals[row]
            filled += totals[row] > least
            totals[row] = UNTOUCHED
        starts[cell + 1] = filled
    return starts, rows[:filled], masses[:filled]


class Shares(NamedTuple):
    """Where a batch of query rows goes in the open cell. A group's tests agree on the training rows alone."""

    by_group: np.ndarray  # groups × rows: the share of the group's tests that send the row to the group's first side.
    words: np.ndarray  # By test: room for 64 rows as bits.


def new_shares(groups: Groups) -> Shares:
    """Room for a batch. The spare cache line in each row of the table spreads the rows over the cache's sets."""
    width = len(groups.members)
    return Shares(np.zeros((width, BATCH + LANES)), np.empty(width, np.uint64))


@step
def find_shares(queries: np.ndarray, rows: np.ndarray, count: int, groups: Groups, shares: Shares) -> None:
    """Fill `shares` for some `rows` of `queries`, which is rows × tests. The open cell has `count` groups."""
    if not count:
        return
    words = shares.words
    tests = len(groups.side_of_test)
    for start in range(0, len(rows), WORD_BITS):
        # Turning 64 rows into one word for each test, and back, is quicker than gathering them test by test.
        for test in range(tests):
            words[test] = 0
        for i in range(start, min(start + WORD_BITS, len(rows))):
            row = rows[i]
            bit = np.uint64(i - start)
            for test in range(tests):
                words[test] |= np.uint64(queries[row, test]) << bit
        for test in range(tests):
            side = groups.side_of_test[test]
            if side == INVALID:
                continue
            opposite = side >= count
            group = np.uint64(side - count if opposite else side)
            to_first_side = ~words[test] if opposite else words[test]
            share = 1 / groups.members[group]
            is_first = groups.first_test[group] == test
            of_group = shares.by_group[group, start:]
            for i in range(WORD_BITS):
                so_far = 0.0 if is_first else of_group[i]
                of_group[i] = so_far + (share if (to_first_side >> np.uint64(i)) & np.uint64(1) else 0.0)
