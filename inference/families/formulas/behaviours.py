"""How many formulas of each size behave in each way on a set of points.

A *point* is a value for each input. A *behaviour* is what a formula says of every point, as a row of packed bits.
With count[s][f] the number of formulas of s literals that have the behaviour f,

    conjunctions[s][f] = Σ count[a][g] · count[s - a][h], over 0 < a < s and all g and h with g & h = f
    count[s][f]        = conjunctions[s][f] + conjunctions[s][not f]

The second line holds because negating every literal and swapping AND with OR negates a formula.

Counts are exact. Each is kept twice: modulo 2^64, and as a float, which says how many times it has wrapped.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.algorithms.bit_sets import WORD_BITS, pack
from epicurus.inference.algorithms.subset_tables import zeta
from epicurus.inference.resources import spans
from epicurus.models.data.attributes import distinct_rows

MOST_DENSE = 16
"""Up to this many points, every behaviour has a place in one table."""
MOST_COUNTED = 2**108
"""Up to this many formulas, the floats are close enough to restore the counts."""
WRAP = 2.0**WORD_BITS
UNPACKED_AT_ONCE = 1 << 21

# What one more size costs, in operations of about a nanosecond and in bytes: by table, or by pair of behaviours.
OPERATIONS_AN_ENTRY = 100.0
BYTES_A_TABLE = 1e6
OPERATIONS_A_PAIR = 120
OPERATIONS_A_WORD = 150
BYTES_A_PAIR = 100
BYTES_A_WORD = 50


class Cost(NamedTuple):
    operations: float
    memory: float


@dataclass(frozen=True)
class Level:
    """The behaviours that some formula of one size has (behaviours × words), and the number of formulas with each."""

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


def packed(says: np.ndarray) -> np.ndarray:
    """Rows of what is said of each point, as behaviours. Even with no points, a behaviour has one word."""
    return pack(says) if says.shape[1] else np.zeros((len(says), 1), np.uint64)


def distinct_behaviours(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of words, in the order in which they first occur, and each row's position among them."""
    position, _ = pd.factorize(bits[:, 0])
    for word in bits.T[1:]:
        codes, _ = pd.factorize(word)
        position, _ = pd.factorize(position * len(bits) + codes)
    example = np.empty(position.max(initial=-1) + 1, np.int64)
    example[position] = np.arange(len(bits))
    return bits[example], position


def _merged(parts: Sequence[Level]) -> Level:
    """One level, in which equal behaviours have their counts added up."""
    bits, position = distinct_behaviours(np.concatenate([part.bits for part in parts]))
    wrapped = np.zeros(len(bits), np.int64)
    np.add.at(wrapped, position, np.concatenate([part.wrapped for part in parts]))
    counts = np.bincount(position, np.concatenate([part.counts for part in parts]), len(bits))
    return Level(bits, wrapped, counts)


@dataclass(frozen=True, eq=False)
class Behaviours:
    """The levels from one literal up to `max_size`. It never changes, so threads can share it."""

    points: np.ndarray  # Points × inputs.
    always: np.ndarray  # The behaviour that says yes everywhere. An exclusive or with it negates a behaviour.
    literals: np.ndarray  # The behaviour of each input, and after it that of its negation.
    levels: tuple[Level, ...]
    superset_sums: tuple[SupersetSums, ...] = ()  # With few points: those of all the levels but the last.
    work: float = 0.0  # The operations that it has taken.

    @staticmethod
    def of_literals(points: np.ndarray) -> Behaviours:
        """The first level alone."""
        always = packed(np.ones((1, len(points)), bool))[0]
        inputs = packed(points.T)
        literals = np.stack([inputs, inputs ^ always], 1).reshape(-1, len(always))
        each_once = Level(literals, np.ones(len(literals), np.int64), np.ones(len(literals)))
        return Behaviours(points, always, literals, (_merged([each_once]),))

    @property
    def max_size(self) -> int:
        return len(self.levels)

    @property
    def is_dense(self) -> bool:
        """Whether a behaviour's one word can serve as its index in a table."""
        return len(self.points) <= MOST_DENSE

    def level(self, size: int) -> Level:
        """The level of formulas with so many literals."""
        return self.levels[size - 1]

    def _sides(self) -> list[tuple[Level, Level]]:
        """The pairs of levels whose sizes add up to the next size, with the smaller first."""
        size = self.max_size + 1
        return [(self.level(left), self.level(size - left)) for left in range(1, size // 2 + 1)]

    def next_cost(self) -> Cost:
        """What `grown` takes."""
        if self.is_dense:
            return Cost(OPERATIONS_AN_ENTRY * 2 ** len(self.points), BYTES_A_TABLE)
        pairs = sum(len(left) * len(right) for left, right in self._sides())
        words = len(self.always)
        return Cost(
            pairs * (OPERATIONS_A_PAIR + OPERATIONS_A_WORD * words), pairs * (BYTES_A_PAIR + BYTES_A_WORD * words)
        )

    def grown(self) -> Behaviours:
        """The same with one more size."""
        if self.is_dense:
            superset_sums = (*self.superset_sums, self._summed_over_supersets(self.levels[-1]))
            conjunctions = _conjunctions_by_table(superset_sums)
        else:
            superset_sums = ()
            conjunctions = self._conjunctions_by_pairs()
        disjunctions = replace(conjunctions, bits=conjunctions.bits ^ self.always)
        return replace(
            self,
            levels=(*self.levels, _merged([conjunctions, disjunctions])),
            superset_sums=superset_sums,
            work=self.work + self.next_cost().operations,
        )

    def _conjunctions_by_pairs(self) -> Level:
        parts = []
        for left, right in self._sides():
            orders = 1 if left is right else 2  # Sides of different sizes also occur the other way round.
            bits = (left.bits[:, None] & right.bits).reshape(-1, len(self.always))
            wrapped = orders * np.outer(left.wrapped, right.wrapped).ravel()
            counts = orders * np.outer(left.counts, right.counts).ravel()
            parts.append(Level(bits, wrapped, counts))
        return _merged(parts)

    def _summed_over_supersets(self, level: Level) -> SupersetSums:
        def summed(counts: np.ndarray) -> Tensor:
            table = np.zeros(1 << len(self.points), counts.dtype)
            table[level.bits[:, 0]] = counts
            return zeta(torch.from_numpy(table), torch.add, supersets=True)

        return SupersetSums(summed(level.wrapped), summed(level.counts))

    def positions(self, x: np.ndarray) -> np.ndarray:
        """The number of the point that each row is, or -1."""
        count = len(self.points)
        _, position = distinct_rows(np.vstack([self.points, x]))
        point_at = np.full(len(position), -1)
        point_at[position[:count]] = np.arange(count)
        return point_at[position[count:]]

    def unpacked(self, bits: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Behaviours block by block: where the block lies among them, and its bools, behaviours × points."""
        for start, stop in spans(len(bits), UNPACKED_AT_ONCE // (len(self.points) + 1)):
            block = np.ascontiguousarray(bits[start:stop]).view(np.uint8)
            yield slice(start, stop), np.unpackbits(block, axis=1, count=len(self.points), bitorder="little").view(bool)


def _conjunctions_by_table(superset_sums: Sequence[SupersetSums]) -> Level:
    """g & h contains f just when both do. So, summed over supersets, the counts of conjunctions are products."""

    def conjunctions(by_size: Sequence[Tensor]) -> np.ndarray:
        products = torch.zeros_like(by_size[0])
        for left, right in zip(by_size, reversed(by_size)):
            products += left * right
        return zeta(products, torch.sub, supersets=True).numpy()

    wrapped = conjunctions([sums.wrapped for sums in superset_sums])
    rough = conjunctions([sums.rough for sums in superset_sums])
    # The subtractions leave the floats with large errors, but under half a wrap, so the wrapped counts mend them.
    counts = wrapped + np.round((rough - wrapped) / WRAP) * WRAP
    present = np.flatnonzero(counts)
    return Level(present.astype(np.uint64)[:, None], wrapped[present], counts[present])
