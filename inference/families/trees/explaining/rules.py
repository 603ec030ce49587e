"""A *rule* is what the tests on the way to a leaf say of a row: for each column, the levels that are left.

Paths that differ only in their order, or in tests that others imply, have the same rule.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from epicurus.models.data.attributes import Attribute
from epicurus.models.data.questions import Tests


class Condition(NamedTuple):
    """Some levels of one column, as the bits of an integer."""

    column: int
    levels: int


Rule = int
"""The levels that are ruled out, as bits, one column after another. Each column has one more bit, for being tested at
all. So `|` joins two rules."""

ALWAYS: Rule = 0


class Rules:
    """The rules that some tests can make. A *branch* is 2 · test, plus 1 for the rows that fail the test."""

    def __init__(self, tests: Tests) -> None:
        self.tests = tests
        attributes = tests.attributes
        self._possible = [_bits(tests.familiar_levels(column)) for column in range(len(attributes))]
        # A column's bits are for its levels, for a category that training lacked, and for being tested.
        self._starts = [0, *accumulate(each.levels + 2 for each in attributes)]
        self.columns = [(1 << stop) - (1 << start) for start, stop in pairwise(self._starts)]
        """All the bits of each column."""
        self.branches: list[Rule] = []
        for column, (low, high, or_missing) in zip(tests.columns.tolist(), tests.questions):
            passing = (2 << high) - (1 << low) | or_missing << attributes[column].known
            tested = 1 << self._starts[column + 1] - 1
            for ruled_out in (~passing, passing):
                self.branches.append(tested | (self._possible[column] & ruled_out) << self._starts[column])

    def shown(self, x: Tensor) -> int:
        """The bits that matter to the one row in x. Where missing values go is nothing to a row with a value."""
        columns = zip(x[0].tolist(), self.tests.attributes, self._starts)
        return ~sum((level != each.known) << start + each.known for level, each, start in columns)

    def conditions(self, rule: Rule, x: Tensor) -> list[Condition]:
        """The levels that a rule leaves in each column that it tests, as they are `shown`."""
        left = ~rule & self.shown(x)
        columns = enumerate(zip(self.columns, self._starts, self._possible))
        return [Condition(j, left >> start & possible) for j, (bits, start, possible) in columns if rule & bits]


def _bits(levels: np.ndarray) -> int:
    return sum(1 << level for level in levels.tolist())


def _levels(bits: int) -> list[int]:
    return [level for level in range(bits.bit_length()) if bits >> level & 1]


def rows_under(rule: Sequence[Condition], x: Tensor) -> np.ndarray:
    """Whether each encoded training row meets a rule."""
    inside = np.ones(len(x), bool)
    for column, levels in rule:
        inside &= np.isin(x[:, column].numpy(), _levels(levels))
    return inside


def in_words(rule: Sequence[Condition], tests: Tests, x: Tensor) -> str:
    """A rule of the one row in x. A condition that the row may or may not meet starts with "perhaps"."""
    is_unknown = tests.unknown(x)[:, 0]
    conditions = []
    for column, bits in rule:
        attribute = tests.attributes[column]
        familiar = [level for level in tests.familiar_levels(column).tolist() if level != attribute.known]
        levels = [level for level in _levels(bits) if level != attribute.known]
        if not levels:
            conditions.append(f"{attribute.name} is missing")
        elif levels == familiar:
            conditions.append(f"{attribute.name} is not missing")
        else:
            text = _range(attribute, levels) if attribute.ordered else _categories(attribute, levels, familiar)
            doubt = "perhaps " if is_unknown[column] else ""
            conditions.append(f"{doubt}{text}{' (or missing)' if bits >> attribute.known else ''}")
    return " and ".join(conditions) or "always"


def _range(attribute: Attribute, levels: list[int]) -> str:
    lowest, highest = levels[0], levels[-1]
    if lowest == 0:
        return f"{attribute.name} <= {attribute.bound(highest)}"
    if highest == attribute.known - 1:
        return f"{attribute.name} > {attribute.bound(lowest - 1)}"
    if lowest == highest and attribute.cuts is None:
        return f"{attribute.name} = {attribute.bound(lowest)}"
    return f"{attribute.bound(lowest - 1)} < {attribute.name} <= {attribute.bound(highest)}"


def _categories(attribute: Attribute, levels: list[int], familiar: list[int]) -> str:
    if len(levels) == 1:
        return f"{attribute.name} = {attribute.bound(levels[0])}"
    ruled_out = [attribute.bound(level) for level in sorted(set(familiar) - set(levels))]
    if len(ruled_out) == 1:
        return f"{attribute.name} != {ruled_out[0]}"
    return f"{attribute.name} is none of {', '.join(ruled_out)}"
