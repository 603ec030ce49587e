"""How many formulas of each size behave in each way on a few points, in a table with a place for every behaviour.

A *point* is a value for each input. A *behaviour* is what a formula says of every point, as the bits of one number.
With count[s][f] the number of formulas of s literals that have the behaviour f,

    conjunctions[s][f] = Σ count[a][g] · count[s - a][h], over 0 < a < s and all g and h with g & h = f
    count[s][f]        = conjunctions[s][f] + conjunctions[s][not f]

The second line holds because negating every literal and swapping AND with OR negates a formula. The first is never
summed pair by pair: g & h contains f just when both do, so summed over supersets it is a product.

Counts are exact. Each is kept twice: modulo 2^64, and as a float, which says how many times it has wrapped.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.charts.words import as_words, distinct
from epicurus.inference.algorithms.subset_tables import zeta
from epicurus.models.logspace import double

MOST_TABULATED = 4
"""Up to this many inputs, the points are all their combinations, so that a behaviour is a truth table."""
MOST_POINTS = 2**MOST_TABULATED
MOST_COUNTED = 2**108
"""Up to this many formulas, the floats are close enough to restore the counts."""
WRAP = 2.0**WORD_BITS
OPERATIONS_AN_ENTRY = 100.0
"""What one more size costs, in operations of about a nanosecond."""


def points_for(x: Tensor) -> Tensor:
    """The points on which formulas are told apart, given the training rows: points × inputs."""
    if x.shape[1] <= MOST_TABULATED:
        return torch.tensor(list(itertools.product([False, True], repeat=x.shape[1])))
    return x[distinct(as_words(x))[0]]


def operations_a_size(points: int) -> float:
    return OPERATIONS_AN_ENTRY * 2**points


@dataclass(frozen=True)
class Level:
    """The behaviours that some formula of one size has, and the number of formulas with each."""

    bits: np.ndarray
    wrapped: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.bits)

    def exact(self, chosen: np.ndarray) -> int:
        """The number of formulas with the chosen behaviours."""
        pairs = zip(self.wrapped[chosen].tolist(), self.counts[chosen].tolist())
        return sum(wrapped + (round((rough - wrapped) / WRAP) << WORD_BITS) for wrapped, rough in pairs)


class SupersetSums(NamedTuple):
    """For every behaviour, the formulas of one size that say yes wherever it does: modulo 2^64, and as floats."""

    wrapped: Tensor
    rough: Tensor


@dataclass(frozen=True, eq=False)
class Behaviours:
    """The levels from one literal up to `max_size`. It never changes, so threads can share it."""

    points: Tensor
    literals: np.ndarray  # The behaviour of each input, and after it that of its negation.
    levels: tuple[Level, ...]
    superset_sums: tuple[SupersetSums, ...] = ()  # Those of all the levels but the last.

    @staticmethod
    def on(points: Tensor, max_size: int) -> Behaviours:
        """All the levels up to a size."""
        inputs = as_words(points.T)[:, 0].astype(np.int64)
        literals = np.stack([inputs, inputs ^ ((1 << len(points)) - 1)], 1).ravel()
        # In the order of the inputs, in which tied formulas are then spelt.
        first, numbers = distinct(literals[:, None])
        counts = np.bincount(numbers)
        behaviours = Behaviours(points, literals, (Level(literals[first], counts, counts.astype(float)),))
        while len(behaviours.levels) < max_size:
            behaviours = behaviours._grown()
        return replace(behaviours, superset_sums=())

    @property
    def always(self) -> int:
        """The behaviour that says yes everywhere. An exclusive or with it negates a behaviour."""
        return (1 << len(self.points)) - 1

    @property
    def work(self) -> float:
        """The operations that it has taken."""
        return (len(self.levels) - 1) * operations_a_size(len(self.points))

    def level(self, size: int) -> Level:
        """The level of formulas with so many literals."""
        return self.levels[size - 1]

    def _grown(self) -> Behaviours:
        sums = (*self.superset_sums, self._summed_over_supersets(self.levels[-1]))
        wrapped = _conjunctions([each.wrapped for each in sums])
        rough = _conjunctions([each.rough for each in sums])
        # The subtractions leave the floats with large errors, but under half a wrap, so the wrapped counts mend them.
        counts = wrapped + np.round((rough - wrapped) / WRAP) * WRAP
        # Reversing a table negates its behaviours, which gives the disjunctions.
        present = np.flatnonzero(counts + counts[::-1])
        level = Level(present, (wrapped + wrapped[::-1])[present], (counts + counts[::-1])[present])
        return replace(self, levels=(*self.levels, level), superset_sums=sums)

    def _summed_over_supersets(self, level: Level) -> SupersetSums:
        def summed(counts: np.ndarray) -> Tensor:
            table = np.zeros(1 << len(self.points), counts.dtype)
            table[level.bits] = counts
            return zeta(torch.from_numpy(table), torch.add, supersets=True)

        return SupersetSums(summed(level.wrapped), summed(level.counts))


def _conjunctions(by_size: Sequence[Tensor]) -> np.ndarray:
    """The table of conjunctions of the next size, from the superset sums of every size so far."""
    products = torch.zeros_like(by_size[0])
    for left, right in zip(by_size, reversed(by_size)):
        products += left * right
    return zeta(products, torch.sub, supersets=True).numpy()


class Cells:
    """Formulas of one size and one behaviour form a *cell*. They have the same prior and the same likelihood.

    This is all the levels end to end, smallest first: each cell's behaviour, size and log number of formulas.
    """

    def __init__(self, behaviours: Behaviours) -> None:
        levels = behaviours.levels
        self.behaviours = behaviours
        self.bits = np.concatenate([level.bits for level in levels])
        self.words = self.bits.view(np.uint64)[:, None]
        self.sizes = torch.cat([torch.full((len(level),), size) for size, level in enumerate(levels, 1)])
        self.log_counts = double(np.concatenate([level.counts for level in levels])).log()

    def count(self, chosen: Tensor) -> int:
        """The exact number of formulas in the chosen cells."""
        levels = self.behaviours.levels
        by_level = chosen.split([len(level) for level in levels])
        return sum(level.exact(part.numpy()) for level, part in zip(levels, by_level))
