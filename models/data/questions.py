"""The yes-or-no questions that trees and formulas can ask of a row."""

import numpy as np
import torch
from torch import Tensor

from epicurus.models.errors import OverBudget

from .attributes import Attribute, Attributes

MOST_TESTS = 20_000


def _ranges_of(attribute: Attribute) -> list[tuple[int, int]]:
    if attribute.ordered:
        ranges = [(0, level) for level in range(attribute.known - 1)]
        return ranges + [(attribute.known, attribute.known)] * attribute.gaps
    return [(level, level) for level in range(attribute.levels == 2, attribute.levels)]


class Tests:
    """`ranges` has, for each test, an attribute and the lowest and highest level that pass.

    Gaps and new values fail every test, but for "is missing".
    """

    def __init__(self, attributes: Attributes) -> None:
        ranges = [(j, *levels) for j, attribute in enumerate(attributes) for levels in _ranges_of(attribute)]
        if len(ranges) > MOST_TESTS:
            raise OverBudget(
                f"the columns give {len(ranges):,} tests, and the limit is {MOST_TESTS:,}: "
                "use fewer columns or thresholds"
            )
        self.attributes, self.ranges = attributes, torch.tensor(ranges, dtype=torch.int64).reshape(-1, 3)

    def __len__(self) -> int:
        return len(self.ranges)

    def passes(self, x: Tensor) -> np.ndarray:
        """Tests × rows."""
        columns, passes = np.ascontiguousarray(x.numpy().T), np.empty((len(self), len(x)), bool)
        for test, (attribute, low, high) in enumerate(self.ranges.tolist()):
            passes[test] = columns[attribute] == low if low == high else columns[attribute] <= high
        return passes

    def text(self, test: int, passed: bool = True) -> str:
        j, low, high = self.ranges[test].tolist()
        attribute = self.attributes[j]
        if low == attribute.known:
            return f"{attribute.name} is {'' if passed else 'not '}missing"
        if attribute.ordered:
            gaps = " (or missing)" if attribute.gaps and not passed else ""
            return f"{attribute.name} {'<=' if passed else '>'} {attribute.bound(high)}{gaps}"
        return f"{attribute.name} {'=' if passed else '!='} {attribute.value(low)}"
