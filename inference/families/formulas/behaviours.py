"""How many formulas of each size behave in each way on a set of points. A behaviour is a set of bits, one a point.

Counts are exact. Each is kept twice: modulo 2^64, and as a float, which says how many times it has wrapped.
Negating every literal and swapping AND with OR negates a formula, so only conjunctions need to be worked out.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import torch

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.subset_tables import zeta
from epicurus.inference.families.trees.cells import pack
from epicurus.inference.resources import spans
from epicurus.models.families.formulas import AND, LITERAL, OR

MOST_DENSE = 16
"""Up to this many points, every behaviour has a place in one table."""
MOST_COUNTED = 2**108
"""Up to this many formulas, the floats are close enough to restore the counts."""


@dataclass(frozen=True)
class Level:
    """The behaviours that some formula of one size has."""

    bits: np.ndarray
    wrapped: np.ndarray
    counts: np.ndarray

    def exact(self, chosen: np.ndarray) -> int:
        pairs = zip(self.wrapped[chosen].tolist(), self.counts[chosen].tolist())
        return sum(low + (round((rough - low) / 2**64) << 64) for low, rough in pairs)


def distinct(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of words, and each row's position among them."""
    position = np.zeros(len(bits), np.int64)
    for w, word in enumerate(bits.T):
        codes = pd.factorize(word)[0]
        position = pd.factorize(position * len(bits) + codes)[0] if w else codes
    first = np.empty(position.max(initial=-1) + 1, np.int64)
    first[position] = np.arange(len(bits))
    return bits[first], position


def _merged(bits: np.ndarray, wrapped: np.ndarray, counts: np.ndarray) -> Level:
    bits, position = distinct(bits)
    total = np.zeros(len(bits), np.int64)
    np.add.at(total, position, wrapped)
    return Level(bits, total, np.bincount(position, counts, len(bits)))


class Behaviours:
    """`points` is inputs × points. `levels[s]` is for formulas of s literals."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.dense = points, points.shape[1] <= MOST_DENSE
        self.full = pack(np.ones((1, points.shape[1]), bool))[0] if points.shape[1] else np.zeros(1, np.uint64)
        passing = pack(points) if points.shape[1] else np.zeros((len(points), 1), np.uint64)
        self.literals = np.stack([passing, passing ^ self.full], 1).reshape(-1, len(self.full))
        ones = np.ones(len(self.literals))
        self.levels = [
            _merged(self.literals[:0], ones[:0].astype(np.int64), ones[:0]),
            _merged(self.literals, ones.astype(np.int64), ones),
        ]
        self._supersets: dict[int, list[torch.Tensor]] = {}
        self.work = 0.0

    def next_cost(self) -> tuple[float, float]:
        """The operations and bytes for one more size."""
        size = len(self.levels)
        if self.dense:
            return 100.0 * 2 ** self.points.shape[1], 1e6
        pairs = sum(len(self.levels[a].bits) * len(self.levels[size - a].bits) for a in range(1, size // 2 + 1))
        return pairs * (120 + 150 * len(self.full)), pairs * (100 + 50 * len(self.full))

    def grow(self) -> None:
        size, self.work = len(self.levels), self.work + self.next_cost()[0]
        both = self._dense_conjunctions(size) if self.dense else self._conjunctions(size)
        self.levels.append(
            _merged(np.vstack([both.bits, both.bits ^ self.full]), np.tile(both.wrapped, 2), np.tile(both.counts, 2))
        )

    def _conjunctions(self, size: int) -> Level:
        parts = []
        for a in range(1, size // 2 + 1):
            left, right, orders = self.levels[a], self.levels[size - a], 1 + (2 * a != size)
            bits = (left.bits[:, None] & right.bits).reshape(-1, len(self.full))
            parts.append(
                (
                    bits,
                    orders * np.outer(left.wrapped, right.wrapped).ravel(),
                    orders * np.outer(left.counts, right.counts).ravel(),
                )
            )
        return _merged(*map(np.concatenate, zip(*parts)))

    def _dense_conjunctions(self, size: int) -> Level:
        """Summed over supersets, the counts of conjunctions are products."""
        last = self.levels[size - 1]
        tables = [torch.zeros(1 << self.points.shape[1], dtype=kind) for kind in (torch.int64, torch.float64)]
        for table, values in zip(tables, (last.wrapped, last.counts)):
            table[last.bits[:, 0].astype(np.int64)] = torch.from_numpy(values)
        self._supersets[size - 1] = [zeta(table, torch.add, supersets=True) for table in tables]
        products = (
            sum(self._supersets[a][kind] * self._supersets[size - a][kind] for a in range(1, size)) for kind in (0, 1)
        )
        wrapped, rough = (zeta(table, torch.sub, supersets=True).numpy() for table in products)  # type: ignore[arg-type]
        counts = wrapped + np.round((rough - wrapped) / 2.0**64) * 2.0**64
        present = np.flatnonzero(counts)
        return Level(present.astype(np.uint64)[:, None], wrapped[present], counts[present])

    def says(self, bits: np.ndarray) -> np.ndarray:
        """Behaviours × points."""
        return np.unpackbits(
            np.ascontiguousarray(bits).view(np.uint8), axis=1, count=self.points.shape[1], bitorder="little"
        ).view(bool)


class Speller:
    """The formulas that have a given size and behaviour, as lists of symbols."""

    def __init__(self, behaviours: Behaviours) -> None:
        self.behaviours, self.full = behaviours, behaviours.full
        self._splits = lru_cache(maxsize=2000)(self._find_splits)

    def _above(self, size: int, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level = self.behaviours.levels[size]
        above = (level.bits & target == target).all(1)
        return level.bits[above], level.counts[above]

    def _find_splits(self, size: int, key: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each operator, size and behaviour of the left side, with the number of formulas that start so.

        For OR, behaviours are negated.
        """
        parts = []
        for symbol, a in itertools.product((AND, OR), range(1, size)):
            target = np.frombuffer(key, np.uint64) ^ (self.full * np.uint64(symbol == OR))
            (left, counts), (right, others) = self._above(a, target), self._above(size - a, target)
            if self.behaviours.dense and len(left) * len(right) > 1 << 18:
                table = torch.from_numpy(
                    np.bincount((right[:, 0] ^ target).astype(np.int64), others, int(self.full[0]) + 1)
                )
                partners = zeta(table, torch.add).numpy()[left[:, 0] ^ self.full]
            else:
                blocks = (left[slice(*span), None] for span in spans(len(left), (1 << 20) // max(right.size, 1)))
                partners = np.concatenate(
                    [np.zeros(0), *((block & right == target).all(-1) @ others for block in blocks)]
                )
            kept = partners > 0
            parts.append((np.full(kept.sum(), symbol), np.full(kept.sum(), a), left[kept], (counts * partners)[kept]))
        return tuple(map(np.concatenate, zip(*parts)))  # type: ignore[return-value]

    def _sides(self, size: int, bits: np.ndarray, choice: int) -> tuple[int, int, np.ndarray, np.ndarray, np.ndarray]:
        """The operator, the left side's size and behaviour, and the behaviours and counts that complete it."""
        symbol, a, left, _ = (column[choice] for column in self._splits(size, bits.tobytes()))
        flip, level = self.full * np.uint64(symbol == OR), self.behaviours.levels[size - a]
        fits = (level.bits & left == bits ^ flip).all(1)
        return int(symbol), int(a), left ^ flip, level.bits[fits] ^ flip, level.counts[fits]

    def _literals(self, bits: np.ndarray) -> list[int]:
        return (LITERAL + np.flatnonzero((self.behaviours.literals == bits).all(1))).tolist()

    def every(self, size: int, bits: np.ndarray) -> Iterator[list[int]]:
        if size == 1:
            yield from ([literal] for literal in self._literals(bits))
            return
        for choice in range(len(self._splits(size, bits.tobytes())[0])):
            symbol, a, left, rights, _ = self._sides(size, bits, choice)
            for right in rights:
                for first in self.every(a, left):
                    yield from ([symbol, *first, *second] for second in self.every(size - a, right))

    def any_one(self, size: int, bits: np.ndarray, generator: np.random.Generator) -> list[int]:
        if size == 1:
            literals = self._literals(bits)
            return [literals[generator.integers(len(literals))]]
        choice = draw(np.log(self._splits(size, bits.tobytes())[3]), 1, generator)[0]
        symbol, a, left, rights, counts = self._sides(size, bits, choice)
        right = rights[draw(np.log(counts), 1, generator)[0]]
        return [symbol, *self.any_one(a, left, generator), *self.any_one(size - a, right, generator)]
