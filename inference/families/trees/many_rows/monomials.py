"""A *monomial* is a product of tests of different columns, where a test is 1 for a row that passes it and otherwise 0.

The product of two tests of one column is a test of that column too, or else zero. So the rule of any leaf multiplies
out into monomials with no more tests than its depth: "a and not b" is a - a · b.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from epicurus.models.data.questions import Tests

ZERO = 0
ONE = 1
"""The numbers of the two constants."""
NO_TEST = -1


class Column(NamedTuple):
    """How the tests of one column are related. They are numbered as among all the tests."""

    tests: slice
    products: np.ndarray  # tests × tests: the test that is their product, or NO_TEST for zero.
    narrowest: np.ndarray  # By code: the product of the tests that it passes, or NO_TEST if there are none.


def _column_of(tests: Tests, column: int) -> Column:
    own = slice(*tests.column_starts[column : column + 2].tolist())
    _, low, high, other = tests.ranges[own].T[..., None]
    codes = np.arange(tests.attributes[column].levels + 1)
    passes = ((low <= codes) & (codes <= high) | (codes == other)).astype(float)
    sizes = passes.sum(1)
    # A product that is not zero is one of the two tests, or has the missing values or the lower bound alone.
    number_of = {levels.tobytes(): own.start + place for place, levels in enumerate(passes)}
    shared = passes @ passes.T
    numbers = np.arange(own.start, own.stop)
    products = np.where(shared == sizes, numbers, np.where(shared == sizes[:, None], numbers[:, None], NO_TEST))
    for first, second in zip(*np.nonzero((products == NO_TEST) & (shared > 0))):
        products[first, second] = number_of[(passes[first] * passes[second]).tobytes()]
    narrowest = np.where(passes > 0, sizes[:, None], np.inf).argmin(0)
    return Column(own, products, np.where(passes.any(0), own.start + narrowest, NO_TEST))


def counts_by_degree(tests_by_column: np.ndarray, degree: int) -> np.ndarray:
    """How many monomials have at most 0, 1, ... `degree` tests, as floats."""
    counts = np.ones(degree + 1)
    for tests in tests_by_column:
        counts[1:] += tests * counts[:-1]
    return counts


@dataclass(frozen=True, eq=False)
class Monomials:
    """All those up to a degree, from the lowest degree up. A polynomial is a coefficient for each.

    Those below the greatest degree are *open*. The products of one with the tests of later columns than its own are
    numbered one after another, so a row's terms lie close together.
    """

    columns: dict[int, Column]
    ends: list[int]  # By degree: where its monomials end.
    times: np.ndarray  # open monomials × (each test, and then one that every row passes): their product.
    offsets: np.ndarray  # By open monomial: its product with a test of a later column, less the test's number.

    @classmethod
    def of(cls, tests: Tests, degree: int) -> "Monomials":
        """The degree is at least 1."""
        columns = {j: _column_of(tests, j) for j in np.flatnonzero(np.diff(tests.column_starts)).tolist()}
        count = len(tests)
        column_ends = tests.column_starts[1:][tests.columns.numpy()]
        ends = (1 + counts_by_degree(np.diff(tests.column_starts), degree)).astype(np.int64).tolist()
        times = np.full((ends[-2], count + 1), ZERO, np.int32)
        times[:, count] = np.arange(len(times))
        offsets = np.zeros(len(times), np.int64)

        # Each monomial of the degree at hand is its `rest` times its `last` test.
        rest = last = np.zeros(0, np.int64)
        for own_degree, (start, stop) in enumerate(pairwise([ONE, *ends[:-1]])):
            first_later = column_ends[last] if own_degree else np.zeros(1, np.int64)
            children = count - first_later
            offsets[start:stop] = stop + children.cumsum() - children - first_later
            times[start:stop, :count] = offsets[start:stop, None] + np.arange(count)
            for own, products, _ in columns.values():
                same = np.flatnonzero((own.start <= last) & (last < own.stop))
                merged = products[last[same] - own.start]
                times[start + same, own] = np.where(merged == NO_TEST, ZERO, offsets[rest[same], None] + merged)
                later = np.flatnonzero(last >= own.stop)
                with_test = times[rest[later], own]
                times[start + later, own] = np.where(with_test == ZERO, ZERO, offsets[with_test] + last[later, None])
            if own_degree + 1 < degree:
                rest = np.arange(start, stop).repeat(children)
                last = stop + np.arange(len(rest)) - offsets[rest]
        return cls(columns, ends, times, offsets)

    def __len__(self) -> int:
        return self.ends[-1]

    def gather(self, polynomials: np.ndarray) -> None:
        """Add to each coefficient those of the monomials with wider tests of the same columns, in place.

        A row's value is then the sum of the coefficients of the monomials that its `narrowest` tests make.
        """
        for own, products, _ in self.columns.values():
            if len(products) < 2:
                continue
            is_wider = (products == np.arange(own.start, own.stop)).astype(float)
            # A monomial lacks the column if its product with a test there has a higher degree.
            next_degrees = np.repeat(self.ends[:-1], np.diff([0, *self.ends[:-1]]))
            places = self.times[self.times[:, own.start] >= next_degrees, own]
            for polynomial in polynomials:
                polynomial[places] = polynomial[places] @ is_wider

    def narrowest(self, x: Tensor) -> np.ndarray:
        """For encoded rows with no unknown value, the narrowest test that each passes, or NO_TEST: rows × columns."""
        narrowest = np.empty((len(x), len(self.columns)), np.int32)
        for place, (j, column) in enumerate(self.columns.items()):
            narrowest[:, place] = column.narrowest[x.numpy()[:, j]]
        return narrowest
