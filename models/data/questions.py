"""The yes-or-no questions that trees and formulas can ask of a row."""

import numpy as np
import torch
from torch import Tensor

from epicurus.models.errors import OverBudget

from .attributes import Attribute, Attributes

MOST_TESTS = 20_000


def _ranges_of(attribute: Attribute) -> list[tuple[int, int]]:
    """The lowest and the highest level that pass each of an attribute's tests."""
    if not attribute.ordered:
        first = 1 if attribute.levels == 2 else 0  # With two levels, either test is the other's negation.
        return [(level, level) for level in range(first, attribute.levels)]
    ranges = [(0, level) for level in range(attribute.known - 1)]
    if attribute.has_missing:
        ranges.append((attribute.known, attribute.known))
    return ranges


class Tests:
    """Every test of some attributes.

    `ranges` (tests × 3) has, for each test, an attribute and the lowest and highest level that pass. Missing values
    and new categories fail every test, but for "is missing".
    """

    def __init__(self, attributes: Attributes) -> None:
        ranges = [(j, *levels) for j, attribute in enumerate(attributes) for levels in _ranges_of(attribute)]
        if len(ranges) > MOST_TESTS:
            raise OverBudget(
                f"the columns give {len(ranges):,} tests, and the limit is {MOST_TESTS:,}: "
                "use fewer columns or thresholds"
            )
        self.attributes = attributes
        self.ranges = torch.tensor(ranges, dtype=torch.int64).reshape(-1, 3)

    def __len__(self) -> int:
        return len(self.ranges)

    def passes(self, x: Tensor) -> np.ndarray:
        """Whether each encoded row passes each test: tests × rows."""
        columns = np.ascontiguousarray(x.numpy().T)
        passes = np.empty((len(self), len(x)), bool)
        for test, (attribute, low, high) in enumerate(self.ranges.tolist()):
            passes[test] = columns[attribute] == low if low == high else columns[attribute] <= high
        return passes

    def text(self, test: int, passed: bool = True) -> str:
        """The condition that a row passes a test, or that it fails it."""
        j, low, high = self.ranges[test].tolist()
        attribute = self.attributes[j]
        name = attribute.name
        if low == attribute.known:
            return f"{name} is missing" if passed else f"{name} is not missing"
        bound = attribute.bound(high)
        if not attribute.ordered:
            return f"{name} = {bound}" if passed else f"{name} != {bound}"
        if passed:
            return f"{name} <= {bound}"
        return f"{name} > {bound} (or missing)" if attribute.has_missing else f"{name} > {bound}"
