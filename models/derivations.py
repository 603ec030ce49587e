"""The trees that a context-free grammar derives, with no regard to what they mean: how many, and which sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from torch import Tensor

from .runtime import once

Amount = TypeVar("Amount", int, float, Tensor)


class Production(NamedTuple):
    """A rule in numbers. One with fewer than two children has a size of at least 1, so a child is always smaller."""

    symbol: int
    children: tuple[int, ...]
    size: int = 1


@dataclass(frozen=True)
class Derivations:
    """Symbol 0 is the start. A tree's size is the sum of its productions' sizes."""

    productions: tuple[Production, ...]

    @once
    def symbols(self) -> int:
        return 1 + max(production.symbol for production in self.productions)

    @once
    def by_symbol(self) -> list[list[int]]:
        """The numbers of each symbol's productions."""
        numbers: list[list[int]] = [[] for _ in range(self.symbols)]
        for number, production in enumerate(self.productions):
            numbers[production.symbol].append(number)
        return numbers

    @once
    def smallest(self) -> list[float]:
        """The size of each symbol's smallest tree, or infinity if it derives nothing."""
        smallest = [math.inf] * self.symbols
        for _ in range(self.symbols):
            for symbol, children, size in self.productions:
                smallest[symbol] = min(smallest[symbol], size + sum(smallest[child] for child in children))
        return smallest

    @once
    def surroundings(self) -> list[float]:
        """The least that a whole tree has besides a subtree of each symbol, or infinity if none has such a subtree."""
        around = [0.0] + [math.inf] * (self.symbols - 1)
        for _ in range(self.symbols):
            for symbol, children, size in self.productions:
                whole = around[symbol] + size + sum(self.smallest[child] for child in children)
                for child in children:
                    around[child] = min(around[child], whole - self.smallest[child])
        return around

    def needed_for(self, size: int) -> list[tuple[int, int]]:
        """The (symbol, size) of the subtrees that whole trees can have from this size on, children first."""
        inner_first = sorted(range(self.symbols), key=lambda symbol: -self.surroundings[symbol])
        room = [(symbol, size - self.surroundings[symbol]) for symbol in inner_first]
        return [(symbol, int(left)) for symbol, left in room if left >= self.smallest[symbol]]

    def ways(self, symbol: int, size: int, sizes: Sequence[Sequence[int]]) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each production, with its children's sizes, that makes this size. `sizes` has those that each symbol has."""
        for number in self.by_symbol[symbol]:
            _, children, own = self.productions[number]
            for division in _divisions(size - own, [sizes[child] for child in children]):
                yield number, division

    def totals(self, weights: Sequence[Amount], max_size: int) -> list[dict[int, Amount]]:
        """For each symbol and each size that it has, the sum over its trees of the product of their weights."""
        totals: list[dict[int, Amount]] = [{} for _ in range(self.symbols)]
        # For the children of a production from any one on, the same sum by their size together.
        tails: dict[tuple[tuple[int, ...], int], Amount | None] = {}

        def together(children: tuple[int, ...], size: int) -> Amount | None:
            first, rest = children[0], children[1:]
            if not rest:
                return totals[first].get(size)
            if (children, size) not in tails:
                pairs = [(total, together(rest, size - own)) for own, total in totals[first].items() if own < size]
                tails[children, size] = _sum([total * others for total, others in pairs if others is not None])
            return tails[children, size]

        for size in range(1, max_size + 1):
            for symbol, numbers in enumerate(self.by_symbol):
                terms = []
                for number in numbers:
                    _, children, own = self.productions[number]
                    if not children and own == size:
                        terms.append(weights[number])
                    elif children and (below := together(children, size - own)) is not None:
                        terms.append(weights[number] * below)
                if (total := _sum(terms)) is not None:
                    totals[symbol][size] = total
        return totals

    def counts(self, max_size: int) -> list[dict[int, int]]:
        """For each symbol and each size that it has, the number of its trees."""
        return self.totals([1] * len(self.productions), max_size)


def _sum(terms: list[Amount]) -> Amount | None:
    return sum(terms[1:], terms[0]) if terms else None


def _divisions(total: int, choices: Sequence[Sequence[int]]) -> Iterator[tuple[int, ...]]:
    """The ways to take one number from each list so that they add up to `total`."""
    if not choices:
        if total == 0:
            yield ()
    elif len(choices) == 1:
        if total in choices[0]:
            yield (total,)
    else:
        for first in choices[0]:
            if first < total:
                yield from ((first, *rest) for rest in _divisions(total - first, choices[1:]))
