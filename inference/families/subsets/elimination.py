"""The regressions of one block of subsets, fitted together. `kernels` has the method."""

import math
from collections.abc import Hashable

import numpy as np

from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.runtime import once

from .layout import ByLane, Fits, Layout, Summary
from .moments import Moments

INNER = 17
"""Columns that vary within a block. Its arrays then take a few megabytes, and stay in the processor's cache."""
MOST_CELLS = 1 << 22
"""Fewer columns vary where their many categories would make a block larger than this."""
PADDING = 8
"""Between the lanes of two entries. A power of two apart, they would compete for the same few lines of the cache."""
OPERATIONS_A_CELL = 3
LABEL = -1
"""The label's column in a factor."""


class Elimination(Layout):
    """The layout of a block: the subsets that differ only in the first `inner` free columns."""

    def __init__(self, subsets: SubsetSet) -> None:
        super().__init__(subsets)
        self.rows = int(self.design.varies.sum()) + 1
        fitting = (inner for inner in range(min(len(self.terms_of), INNER), 0, -1) if self._cells(inner) <= MOST_CELLS)
        self.inner = next(fitting, 0)
        self.lanes = 1 << self.inner
        self.inner_terms = [term for terms in self.terms_of[: self.inner] for term in terms]
        self.bounds = self._bounds(self.inner)

        lanes = self._lanes(self.inner)
        lanes += PADDING * (lanes >= PADDING**2)
        # One more entry in front of each row is for a note on its term.
        lengths = np.triu(np.repeat(lanes[:, None], self.rows + 1, 1))
        starts = (lengths.cumsum() - lengths.ravel()).reshape(lengths.shape)
        self.cells = int(lengths.sum())
        self.at = np.ascontiguousarray(starts[:, 1:])
        self.notes = starts.diagonal()[:-1].copy()
        self.pivots = self.at.diagonal()[:-1].copy()
        self.flipped = np.ascontiguousarray(self.at[::-1, ::-1].T)

    def _bounds(self, inner: int) -> np.ndarray:
        """The first row of each stage, and then the label's. Stage 0 has room for every term that is not inner."""
        widths = [len(terms) for terms in self.terms_of[:inner]]
        return np.cumsum([0, self.rows - 1 - sum(widths), *widths])

    def _lanes(self, inner: int) -> np.ndarray:
        """Those of each row."""
        return np.append(np.repeat(1 << np.arange(inner + 1), np.diff(self._bounds(inner))), 1 << inner)

    def _cells(self, inner: int) -> int:
        return int(self._lanes(inner) @ np.arange(self.rows, 0, -1))

    @property
    def operations(self) -> float:
        """A subset's share of the cells, and of the factorisation that a block starts with."""
        return (OPERATIONS_A_CELL * self._cells(self.inner) + self.rows**3 / OPERATIONS_A_CELL) / self.lanes

    @once
    def inner_widths(self) -> np.ndarray:
        """How many inner terms each lane has."""
        widths = np.zeros(1)
        for terms in self.terms_of[: self.inner]:
            widths = np.concatenate([widths, widths + len(terms)])
        return widths

    @property
    def memory(self) -> float:
        return 16.0 * self.cells

    def block(self, start: int) -> "Block":
        return Block(self, start)

    @once
    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        """A block is a table of high inner columns × low ones. These are the subsets of each: subsets × columns."""
        counts = (self.inner - self.inner // 2, self.inner // 2)
        high, low = (np.arange(1 << count)[:, None] >> np.arange(count) & 1 for count in counts)
        return high, low

    @once
    def _sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The size of each high subset; and for each of those sizes, that with each low subset."""
        high, low = self._halves
        return high.sum(1), np.arange(high.shape[1] + 1)[:, None] + low.sum(1)

    def by_size(self, start: int, table: ByLane) -> ByLane:
        of_high, with_low = self._sizes
        return table[start.bit_count() + with_low][of_high].reshape(-1)

    def size_counts(self, start: int) -> np.ndarray:
        counts = np.zeros(self.subsets.max_size + 1)
        counts[start.bit_count() :][: self.inner + 1] = [math.comb(self.inner, size) for size in range(self.inner + 1)]
        return counts

    def _tally_of(self, start: int, by_high: np.ndarray, by_low: np.ndarray) -> np.ndarray:
        """From the margins of the block's table."""
        high, low = self._halves
        tally = by_high.sum() * (start >> np.arange(self.subsets.width) & 1)
        tally[: self.inner] = np.concatenate([by_low @ low, by_high @ high])
        return tally

    def tally(self, start: int, weights: np.ndarray) -> np.ndarray:
        table = weights.reshape(len(self._halves[0]), -1)
        return self._tally_of(start, table.sum(1), table.sum(0))

    def summary(self, start: int, log_likelihoods: np.ndarray, by_size: np.ndarray) -> Summary:
        """A full block is read twice, and no array of its size is written."""
        if self.inner < INNER:
            return super().summary(start, log_likelihoods, by_size)
        from . import kernels

        of_high, with_low = self._sizes
        table = log_likelihoods.reshape(len(of_high), -1)
        log_weights = by_size[start.bit_count() + with_low]
        peaks = np.full((2, table.shape[1]), -math.inf)
        kernels.peaks(table, log_weights, of_high, peaks)
        best, likeliest = peaks.max(1)
        if not math.isfinite(best):
            return super().summary(start, log_likelihoods, by_size)
        by_high, by_low = map(np.zeros, table.shape)
        kernels.margins(table, log_weights - best, of_high, by_high, by_low)
        return Summary(best, likeliest, by_high.sum(), self._tally_of(start, by_high, by_low))

    def members(self, start: int, lanes: np.ndarray) -> np.ndarray:
        columns = np.arange(len(self.terms_of))[::-1]
        return np.where((start + lanes)[:, None] >> columns & 1, columns, -1)

    def always_in(self, start: int) -> list[int]:
        """The terms that every subset has in the block whose first has this number."""
        outer = (self.terms_of[column] for column in range(self.inner, len(self.terms_of)) if start >> column & 1)
        return [*self.forced_terms, *(term for terms in outer for term in terms)]


class Block(Fits):
    """The subsets numbered from `start`, less any `dropped` columns that they all have. It is for one thread."""

    def __init__(self, elimination: Elimination, start: int, dropped: tuple[Hashable, ...] = ()) -> None:
        design = elimination.design
        self.layout = elimination
        self.always_in = [term for term in elimination.always_in(start) if design.column_of[term] not in dropped]
        self.order = self.always_in + elimination.inner_terms
        self.bounds = elimination.bounds.copy()
        self.bounds[0] = self.bounds[1] - len(self.always_in)
        # As one allocation, the memory is reused by the next block. As two, it is given back and must be mapped again.
        self.cells, self.pooled = np.empty((2, elimination.cells))
        self.turns = np.empty(2 * elimination.lanes)
        if not design.independent:
            self.cells[elimination.notes[self.bounds[0] :]] = design.rounding[self.order] ** 2
            self._sweep(np.pad(design.factor.numpy(), (0, 1)), independent=False, judging=True)

    def _sweep(self, rows: np.ndarray, independent: bool, judging: bool = False) -> None:
        from . import kernels

        layout = self.layout
        kernels.load(factor_in_order(rows, self.order), self.cells, layout.at)
        if independent:
            kernels.sweep(self.cells, layout.at, self.bounds, self.turns)
        else:
            kernels.sweep_dependent(self.cells, layout.at, self.bounds, self.turns, layout.notes, judging)

    def _add_up(self, entries: np.ndarray, logs: bool) -> np.ndarray:
        from . import kernels

        totals = np.empty(self.layout.lanes)
        kernels.add_up(self.cells, entries, self.bounds, logs, totals)
        return totals

    def widths(self) -> np.ndarray:
        """How many terms each subset has."""
        return self.layout.inner_widths + len(self.always_in)

    def ranks(self) -> np.ndarray:
        return self.widths() if self.layout.design.independent else self._add_up(self.layout.notes, logs=False)

    def fit(self, rows: np.ndarray) -> np.ndarray:
        self._sweep(rows, self.layout.design.independent)
        start = self.layout.at[LABEL, LABEL]
        return np.square(self.cells[start : start + self.layout.lanes])

    def log_determinants(self) -> np.ndarray:
        return 2 * self._add_up(self.layout.pivots, logs=True)

    def moments(self, rows: np.ndarray, weights: np.ndarray, noises: np.ndarray) -> Moments:
        """After `fit` of these rows, those of the subsets in which every term adds something, given each mean σ².

        `weights` and `noises` are overwritten.
        """
        from . import kernels

        layout = self.layout
        if not layout.design.independent:
            weights *= self.ranks() == self.widths()
            self._sweep(rows, independent=True)  # Only that keeps every row as it was taken in.
        noises *= weights
        kernels.average(self.cells, layout.at, layout.flipped, self.bounds, self.turns, weights, noises, self.pooled)
        top = self.bounds[0]
        found = np.triu(self.pooled[layout.at[top:LABEL, top:]])
        of_block = Moments(weights[0], found[:, LABEL], found[:, :LABEL].T, noises[0])
        return of_block.among(np.array(self.order, np.int64), len(layout.design.terms))


def factor_in_order(rows: np.ndarray, terms: list[int]) -> np.ndarray:
    """The square factor of these terms and the label."""
    factor = np.zeros((len(terms) + 1,) * 2)  # A wide table has too few rows to fill it.
    factor[: len(rows)] = np.linalg.qr(rows[:, [*terms, LABEL]], "r")
    return factor
