"""The scores of all the sets of variables, with one pass over the rows for many sets.

The first few variables are the *tail*. The rows are counted once by their cell in a set and by their states in the
tail. The table of that set with any part of the tail is then a margin of those counts. The fewer cells a set has, the
longer is the tail that pays.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel, lowest_bit

from .counts import SMALL, Partitions, Tally, record, refine, room_for_counts

ENTRIES_A_ROW = 10
"""A tail is as long as leaves its tables with at most so many entries for each row that is counted."""
MOST_ENTRIES = 1 << 20
"""Larger tables would leave the processor's cache."""
COPIES = 8
"""Counts are tallied in so many copies in turn, so that equal ones need not wait for one another."""


class Tails(NamedTuple):
    """The tails of each length. The tables of a tail's subsets lie one after another, in the order of their numbers."""

    codes: np.ndarray  # lengths × rows: a row's states as one number, in which the first variable changes fastest
    widths: np.ndarray  # the number of cells of each subset
    starts: np.ndarray  # the sum of the widths before each subset, and then of all


@kernel
def _tails_of(columns: np.ndarray, levels: np.ndarray, scope: np.ndarray) -> Tails:
    """Those that could pay for these rows."""
    rows = columns.shape[1]
    longest = 0
    entries = 1
    while longest < len(scope) and entries * (levels[scope[longest]] + 1) <= min(ENTRIES_A_ROW * rows, MOST_ENTRIES):
        entries *= levels[scope[longest]] + 1
        longest += 1
    codes = np.zeros((longest + 1, rows), np.uint32)
    widths = np.zeros(1 << longest, np.int64)
    starts = np.zeros(len(widths) + 1, np.int64)
    widths[0] = starts[1] = 1
    for length in range(longest):
        half = 1 << length
        column = columns[scope[length]]
        stride = widths[half - 1]
        for row in range(rows):
            codes[length + 1, row] = codes[length, row] + column[row] * stride
        for subset in range(half, 2 * half):
            widths[subset] = widths[subset - half] * levels[scope[length]]
            starts[subset + 1] = starts[subset] + widths[subset]
    return Tails(codes, widths, starts)


@inline
def _padded_cells(partitions: Partitions, depth: int) -> int:
    """The shared cells of a set, with enough empty ones to make a multiple of `COPIES`."""
    return (partitions.shared[depth] + COPIES - 1) // COPIES * COPIES


@inline
def _tail_length(tails: Tails, partitions: Partitions, depth: int, longest: int) -> int:
    """That which pays for the set at `depth`. If every row is alone there is nothing to count, and any length does."""
    most_entries = min(ENTRIES_A_ROW * partitions.active[depth], MOST_ENTRIES)
    length = min(longest, len(tails.codes) - 1)
    while length and _padded_cells(partitions, depth) * tails.starts[1 << length] > most_entries:
        length -= 1
    return length


@inline
def _count_by_tail(partitions: Partitions, depth: int, codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out` is the tail's cells × the shared cells of the set at `depth`."""
    for i in range(len(out)):
        out[i] = 0
    rows = partitions.rows[depth]
    cells = partitions.cells[depth]
    shared = np.uint32(_padded_cells(partitions, depth))
    for i in range(partitions.active[depth]):
        out[codes[rows[i]] * shared + cells[i]] += weights[rows[i]]


@inline
def _sum_out(table: np.ndarray, states: int, run: int, out: np.ndarray) -> None:
    """From ... × states × run to ... × run."""
    for i in range(len(out)):
        out[i] = 0
    for block in range(len(out) // max(run, 1) * states):
        source = np.uint64(block * run)
        target = np.uint64(block // states * run)
        for i in range(np.uint64(run)):
            out[target + i] += table[source + i]


@inline
def _tally_table(table: np.ndarray, copies: np.ndarray, tally: Tally) -> int:
    """Fill the tally's `small` and `large`. Returns how many cells are large. `copies` is all zero between tables."""
    large_cells = 0
    for turn in range(len(table) // COPIES):
        for copy in range(COPIES):  # The compiler unrolls this loop.
            count = np.uint32(table[np.uint64(turn * COPIES + copy)])
            if count < SMALL:
                copies[np.uint64(copy * SMALL + count)] += 1
            else:
                tally.large[np.uint64(large_cells)] = count
                large_cells += 1
    for rows in range(SMALL):
        cells = 0
        for copy in range(COPIES):
            cells += copies[copy * SMALL + rows]
            copies[copy * SMALL + rows] = 0
        tally.small[rows] = cells
    return large_cells


@kernel
def score_sets(
    columns: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    forced: np.ndarray,
    scope: np.ndarray,
    largest: int,
    alphas: np.ndarray,
    spread: bool,
    slope: bool,
) -> np.ndarray:
    """out[k, S] = Σ_cells log Γ(α_k + count) - log Γ(α_k), or with `slope` its derivative by log α_k.

    The cells are those of the variables `forced` + S, for each subset S of `scope` that makes at most `largest` in all.
    Each of `alphas` is a prior count a cell, or with `spread` for the whole table. `columns` is variables × rows, and
    `weights` says how often each row occurs. The walk is depth first, and extends a set by the variables that lie
    between its tail and its first member.
    """
    depths = len(forced) + len(scope) + 1
    partitions, tally = room_for_counts(weights, levels, depths)
    tails = _tails_of(columns, levels, scope)
    tables = np.empty(min(ENTRIES_A_ROW * len(weights), MOST_ENTRIES), np.int32)
    copies = np.zeros(COPIES * SMALL, np.int32)
    waiting = np.zeros(depths, np.int64)  # The variables that are still to be added to the set at each depth.
    sets = np.zeros(depths, np.int64)
    out = np.zeros((len(alphas), 1 << len(scope)))
    large_cells = np.int64(1)
    depth = np.int64(0)
    while True:
        if depth < len(forced):
            variable = forced[depth]
        else:
            members = sets[depth]
            undecided = min(lowest_bit(np.uint64(members)), len(scope)) if depth < largest else 0
            length = _tail_length(tails, partitions, depth, min(undecided, largest - depth))
            waiting[depth] = (1 << undecided) - (1 << length)
            cells = partitions.table_size[depth]
            record(tally, large_cells, alphas, cells if spread else 1.0, slope, out[:, members])

            shared = _padded_cells(partitions, depth)
            whole = (1 << length) - 1
            for subset in range(whole, 0, -1):
                table = tables[shared * tails.starts[subset] : shared * tails.starts[subset + 1]]
                if subset == whole:
                    _count_by_tail(partitions, depth, tails.codes[length], weights, table)
                else:
                    absent = lowest_bit(np.uint64(~subset))
                    larger = tables[shared * tails.starts[subset | 1 << absent] :]
                    _sum_out(larger, levels[scope[absent]], shared * tails.widths[(1 << absent) - 1], table)
                large_cells = _tally_table(table, copies, tally)
                tally.small[1] += partitions.alone[depth]
                shared_by = cells * tails.widths[subset] if spread else 1.0
                record(tally, large_cells, alphas, shared_by, slope, out[:, members | subset])

            while not waiting[depth]:
                if depth == len(forced):
                    return out
                depth -= 1
            place = lowest_bit(np.uint64(waiting[depth]))
            waiting[depth] ^= 1 << place
            sets[depth + 1] = sets[depth] | 1 << place
            variable = scope[place]
        is_last = depth + 1 == largest or sets[depth + 1] & 1 == 1
        large_cells = refine(partitions, depth, columns[variable], levels[variable], weights, tally, is_last)
        depth += 1
