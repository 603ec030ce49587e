"""From a size and a behaviour back to the formulas that have them, as lists of symbols in prefix order."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.subset_tables import zeta
from epicurus.models.families.formulas import AND, LITERAL, OR

from .tables import Behaviours

Bits = TypeVar("Bits", int, np.ndarray)

REMEMBERED = 2000
"""The sizes and behaviours whose starts are kept. Draws come back to the same few."""
MOST_PAIRS = 1 << 18
"""Past this many pairs of sides, a pass over the table of all behaviours is quicker than trying each pair."""


class Starts(NamedTuple):
    """The ways to start a formula: an operator, and the size and behaviour of its left side. One entry for each."""

    operators: np.ndarray
    left_sizes: np.ndarray
    left_bits: np.ndarray
    counts: np.ndarray  # The formulas that start so.


class Sides(NamedTuple):
    """One start, and the behaviours of the right sides that complete it, with the number of formulas of each."""

    operator: int
    left_size: int
    left_bits: int
    right_bits: np.ndarray
    right_counts: np.ndarray


class Speller:
    """An OR is found as the AND of negated sides, since a behaviour has as many formulas as its negation."""

    def __init__(self, behaviours: Behaviours) -> None:
        self.behaviours = behaviours
        self._starts = lru_cache(REMEMBERED)(self._find_starts)

    def _as_conjunction(self, bits: Bits, operator: int) -> Bits:
        """Behaviours negated for an OR, and otherwise as they are. Doing it twice undoes it."""
        return bits ^ self.behaviours.always if operator == OR else bits

    def _containing(self, size: int, target: int) -> tuple[np.ndarray, np.ndarray]:
        """The behaviours of one size that say yes wherever the target does, and their counts."""
        level = self.behaviours.level(size)
        contains = level.bits & target == target
        return level.bits[contains], level.counts[contains]

    def _completions(self, lefts: np.ndarray, right_size: int, target: int) -> np.ndarray:
        """For each left side, the number of formulas of `right_size` whose AND with it is the target."""
        rights, counts = self._containing(right_size, target)
        if len(lefts) * len(rights) > MOST_PAIRS:
            # What a right side says beyond the target must lie among the points where the left side says no.
            beyond = rights ^ target
            table = torch.from_numpy(np.bincount(beyond, counts, 1 << len(self.behaviours.points)))
            return zeta(table, torch.add).numpy()[lefts ^ self.behaviours.always]
        return (lefts[:, None] & rights == target) @ counts

    def _find_starts(self, size: int, bits: int) -> Starts:
        parts = []
        for operator, left_size in itertools.product((AND, OR), range(1, size)):
            target = self._as_conjunction(bits, operator)
            lefts, left_counts = self._containing(left_size, target)
            counts = left_counts * self._completions(lefts, size - left_size, target)
            kept = np.flatnonzero(counts)
            left_bits = self._as_conjunction(lefts[kept], operator)
            parts.append(Starts(np.full(len(kept), operator), np.full(len(kept), left_size), left_bits, counts[kept]))
        return Starts(*map(np.concatenate, zip(*parts)))

    def _sides(self, size: int, bits: int, start: int) -> Sides:
        starts = self._starts(size, bits)
        operator = int(starts.operators[start])
        left_size = int(starts.left_sizes[start])
        left_bits = int(starts.left_bits[start])
        level = self.behaviours.level(size - left_size)
        fits = level.bits & self._as_conjunction(left_bits, operator) == self._as_conjunction(bits, operator)
        return Sides(
            operator, left_size, left_bits, self._as_conjunction(level.bits[fits], operator), level.counts[fits]
        )

    def _literals(self, bits: int) -> list[int]:
        return (LITERAL + np.flatnonzero(self.behaviours.literals == bits)).tolist()

    def every(self, size: int, bits: int) -> Iterator[list[int]]:
        """All the formulas of this size and behaviour, each found when it is asked for."""
        if size == 1:
            yield from ([literal] for literal in self._literals(bits))
            return
        for start in range(len(self._starts(size, bits).counts)):
            sides = self._sides(size, bits, start)
            for right_bits in sides.right_bits.tolist():
                for left in self.every(sides.left_size, sides.left_bits):
                    for right in self.every(size - sides.left_size, right_bits):
                        yield [sides.operator, *left, *right]

    def drawn(self, size: int, bits: int, generator: np.random.Generator) -> list[int]:
        """One of them, each with the same chance."""
        if size == 1:
            literals = self._literals(bits)
            return [literals[generator.integers(len(literals))]]
        start = draw(np.log(self._starts(size, bits).counts), 1, generator)[0]
        sides = self._sides(size, bits, start)
        right_bits = int(sides.right_bits[draw(np.log(sides.right_counts), 1, generator)[0]])
        left = self.drawn(sides.left_size, sides.left_bits, generator)
        right = self.drawn(size - sides.left_size, right_bits, generator)
        return [sides.operator, *left, *right]
