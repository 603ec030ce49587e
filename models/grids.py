"""The tests that trees may make of a table, from coarse to fine.

A *grid* is the table's attributes for one number of thresholds. Where one grid's bins (thresholds + 1) are a multiple
of another's, it has all of that one's tests.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import Attribute, Attributes, read_categories
from epicurus.models.data.columns import NUMBERS, scale_of
from epicurus.models.data.cuts import cuts_at, examples_below, rises_of, spread_rises
from epicurus.models.data.questions import MOST_TESTS
from epicurus.models.data.scales import LARGEST_EXACT_INTEGER, Scale

from .counts import RowCounts, examples_in

FEW_CATEGORIES = 16
"""A column with no more categories than this has them all tested, in every grid."""
RAREST_IN_BINS = 1 / 16
FEWEST_ROWS_IN_ALL_BINS = 16
"""In any other, a category is tested if it has a sixteenth of a bin's rows, and if bins × its rows is 16 or more."""


class _Ordered:
    """A column that is tested against thresholds."""

    def __init__(
        self, name: Hashable, scale: Scale, values: np.ndarray, rows: int, below: np.ndarray | None = None
    ) -> None:
        """`values` are as the scale sorts them, and `below` is what `examples_below` gives."""
        self.below = below
        self.values = values
        self.rises = rises_of(values)
        self.has_missing = len(values) < rows
        self.uncut = Attribute(name, ordered=True, has_missing=self.has_missing, scale=scale)

    def most_tests(self, bins: int) -> int:
        return min(len(self.rises), bins - 1)

    def has_every_test(self, bins: int) -> bool:
        return len(self.rises) < bins

    def attributes(self, bin_counts: Sequence[int]) -> list[Attribute]:
        scale = self.uncut.scale
        if self.has_every_test(bin_counts[0]):
            return [replace(self.uncut, cuts=cuts_at(scale, self.values, self.rises))] * len(bin_counts)
        chosen = [spread_rises(scale, self.values, self.rises, bins, self.below) for bins in bin_counts]
        cut_at = dict(zip(chosen[-1].tolist(), cuts_at(scale, self.values, chosen[-1])))
        return [replace(self.uncut, cuts=tuple(cut_at[rise] for rise in rises.tolist())) for rises in chosen]


class _Categories:
    """A column that is tested for each of its values, or if they are in order against each."""

    def __init__(self, column: pd.Series, counts: RowCounts) -> None:
        self.whole = read_categories(column)
        self.has_missing = self.whole.has_missing
        self.rows = examples_in(len(column), counts)
        self.counts = None
        if self.whole.known > FEW_CATEGORIES and not self.whole.ordered:
            self.counts = np.bincount(self.whole.encode(column), counts, self.whole.known)[: self.whole.known]

    def _rare(self, bins: int) -> list[int]:
        if self.counts is None:
            return []
        return np.flatnonzero(self.counts * bins < max(RAREST_IN_BINS * self.rows, FEWEST_ROWS_IN_ALL_BINS)).tolist()

    def most_tests(self, bins: int) -> int:
        return self.whole.known - len(self._rare(bins))

    def has_every_test(self, bins: int) -> bool:
        return not self._rare(bins)

    def attributes(self, bin_counts: Sequence[int]) -> list[Attribute]:
        if self.counts is None:
            return [self.whole] * len(bin_counts)
        return [replace(self.whole, untested=frozenset(self._rare(bins))) for bins in bin_counts]


def _read(column: pd.Series, counts: RowCounts) -> _Ordered | _Categories:
    scale = scale_of(column)
    if scale is None:
        return _Categories(column, counts)
    return _Ordered(column.name, scale, scale.sort(column), len(column), examples_below(scale, column, counts))


def _as_floats(frame: pd.DataFrame) -> np.ndarray | None:
    """Columns × rows, if the table has only float64 and integers that it can hold."""
    dtypes = set(frame.dtypes)
    if not all(isinstance(dtype, np.dtype) and (dtype.kind in "iu" or dtype == np.float64) for dtype in dtypes):
        return None
    floats = np.ascontiguousarray(frame.to_numpy(np.float64).T)
    return None if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any() else floats


class Columns:
    """The training columns, read once for all their grids."""

    def __init__(self, frame: pd.DataFrame, counts: RowCounts = None) -> None:
        self._rows = len(frame)
        # Taking a column out of a frame costs as much as encoding it, so a table of plain numbers is taken whole.
        self._floats = _as_floats(frame) if counts is None else None
        self._columns = [column for _, column in frame.items()] if self._floats is None else []
        self._each = [_read(column, counts) for column in self._columns]
        if self._floats is not None:
            for name, floats in zip(frame.columns.tolist(), self._floats):
                self._each.append(_Ordered(name, NUMBERS, NUMBERS.sort_floats(floats), self._rows))

    def encoded(self, grid: Attributes) -> Tensor:
        """The training rows on one of their grids."""
        if self._floats is None:
            return grid.encode_columns(self._columns, self._rows)
        codes = np.empty(self._floats.shape, np.int32)
        for j, floats in enumerate(self._floats):
            codes[j] = NUMBERS.intervals_of_floats(floats, cast(tuple[float, ...], grid[j].cuts))
        return torch.from_numpy(codes).T

    def grids(self, thresholds: Sequence[int]) -> list[Attributes]:
        """The grid for each number of thresholds. Each must have the tests of the one before."""
        by_column = [column.attributes([count + 1 for count in thresholds]) for column in self._each]
        return [Attributes(each[number] for each in by_column) for number in range(len(thresholds))]

    def most_tests(self, thresholds: int) -> int:
        """A bound on the tests of a grid. Missing values may double a column's, and add one."""
        counts = (column.most_tests(thresholds + 1) for column in self._each)
        return sum(2 * count + 1 if column.has_missing else count for count, column in zip(counts, self._each))

    def different_grids(self, thresholds: Sequence[int]) -> dict[int, Attributes]:
        """By thresholds: the first grid, and those after it that add a test and do not have too many."""
        first, *finer = thresholds
        counts = [first]
        if all(column.has_every_test(first + 1) for column in self._each):
            finer = []
        for count in finer:
            # Missing values may double a column's tests.
            if 2 * sum(column.most_tests(count + 1) for column in self._each) <= MOST_TESTS:
                counts.append(count)
        grids = self.grids(counts)
        return {count: grid for count, grid, before in zip(counts, grids, [None, *grids]) if grid != before}


def coarsened(x: Tensor, fine: Attributes, coarse: Attributes) -> Tensor:
    """Rows that a fine grid encoded, as a coarser one of the same table would."""
    changed = [j for j in range(len(fine)) if fine[j].cuts != coarse[j].cuts]
    if not changed:
        return x
    codes = x.numpy(force=True).T.copy()
    for j in changed:
        kept = set(coarse[j].cuts or ())
        # An interval's level is the number of cuts below it, and a missing value's is one more than the last.
        steps = [0, *(cut in kept for cut in fine[j].cuts or ()), 1]
        codes[j] = np.cumsum(steps)[codes[j]]
    return torch.from_numpy(codes).T
