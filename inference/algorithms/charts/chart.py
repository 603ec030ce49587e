"""The cells and edges of all the programs up to a size, built from the smallest up. It depends on the inputs alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.cache import Key
from epicurus.inference.resources import Resources, spans
from epicurus.models.errors import OverBudget, amount
from epicurus.models.runtime import once

from .language import Language, Points
from .numbering import Numbering

WORDS_AT_ONCE = 1 << 15
"""Few enough to stay in the cache, and for torch to use one thread."""
OPERATIONS_A_BLOCK = 5e4
BYTES_A_BLOCK = 500
BYTES_AN_EDGE = 4
BYTES_A_CELL = 90
"""For its place in the search, and its entries in the sums."""
BYTES_A_WORD = 8
MOST_EDGES = 2**31 - 1
"""In one level, as its cells are numbered in int32."""
MOST_PROGRAMS = 1e300
LONG_STEP = 3e7
"""Operations from which a size is not started unless all the sizes after it look affordable too."""
SMALLER = "use a smaller max_size"


class Block(NamedTuple):
    """The edges of one production from some levels: `targets[i, j, ...]` is the cell made from their cells i, j, ...

    A mirrored block also stands for the same two children in the other order, which make the same cells.
    """

    production: int
    children: tuple[Level, ...]
    is_mirrored: bool
    targets: np.ndarray

    @property
    def orders(self) -> int:
        return 1 + self.is_mirrored

    @property
    def by_sides(self) -> np.ndarray:
        """The targets with the last child on the second axis, and all the others on the first."""
        return self.targets.reshape(-1, len(self.children[-1]) if self.children else 1)


@dataclass(frozen=True, eq=False)
class Level:
    """The cells of one symbol and size, and the edges into them. In the whole chart they are numbered from `first`."""

    symbol: int
    size: int
    first: int
    words: np.ndarray
    blocks: tuple[Block, ...]

    def __len__(self) -> int:
        return len(self.words)

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + len(self))


class Cost(NamedTuple):
    operations: float = 0.0
    memory: float = 0.0

    def plus(self, other: Cost) -> Cost:
        return Cost(self.operations + other.operations, self.memory + other.memory)


@dataclass(frozen=True, eq=False)
class Chart:
    """Every level comes after those of its children. It never changes, so threads can share it.

    The *roots* are the cells of the start symbol, smallest first.
    """

    points: Points
    levels: tuple[Level, ...]
    cost: Cost

    def __len__(self) -> int:
        return self.levels[-1].cells.stop if self.levels else 0

    @property
    def _root_levels(self) -> list[Level]:
        return [level for level in self.levels if level.symbol == 0]

    @once
    def roots(self) -> np.ndarray:
        """The number of each root among all the cells."""
        return np.concatenate([np.arange(level.first, level.cells.stop) for level in self._root_levels])

    @once
    def root_sizes(self) -> np.ndarray:
        return np.concatenate([np.full(len(level), level.size, np.int16) for level in self._root_levels])

    def root_words(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """The values of the roots at some positions; by default, of them all."""
        levels = self._root_levels
        if chosen is None:
            return np.vstack([level.words for level in levels])
        starts = np.cumsum([0, *map(len, levels)])
        ends = [chosen.min(initial=starts[-1] - 1), chosen.max(initial=0)]
        first, last = np.searchsorted(starts, ends, "right") - 1
        if first == last:
            return levels[first].words.take(chosen - starts[first], 0)
        words = np.empty((len(chosen), levels[0].words.shape[1]), np.uint64)
        for position in range(first, last + 1):
            here = np.flatnonzero((starts[position] <= chosen) & (chosen < starts[position + 1]))
            words[here] = levels[position].words.take(chosen[here] - starts[position], 0)
        return words

    @once
    def counts(self) -> np.ndarray:
        """Each cell's number of programs, as a float."""
        return self.totals(np.ones(len(self.points.language.derivations.productions)))

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """For each cell, the sum over its programs of the product of their productions' weights."""
        from .kernels import add_products

        totals = np.zeros(len(self))
        for level in self.levels:
            for block in level.blocks:
                left, right = sides(block, totals, block.orders * weights[block.production], np.multiply)
                add_products(block.by_sides, left, right, totals[level.cells])
        return totals

    def grown(self, size: int, limit: Limit) -> Chart:
        """The same with the levels that whole programs of one more size need."""
        chart = self
        for symbol, own_size in self.points.language.derivations.needed_for(size):
            chart = chart._with_level(symbol, own_size, limit)
        return chart

    def _with_level(self, symbol: int, size: int, limit: Limit) -> Chart:
        by_key = {(level.symbol, level.size): level for level in self.levels}
        lengths = {key: len(level) for key, level in by_key.items()}
        ways = list(_ways(self.points.language, symbol, size, lengths))
        if not ways:
            return self
        step = _cost(self.points, ways, lengths)
        cost = self.cost.plus(step)
        limit.check(cost)
        if step.memory > BYTES_AN_EDGE * MOST_EDGES:
            raise OverBudget(f"{limit.job} needs more than 2^31 combinations of smaller programs: {SMALLER}")
        if step.operations > max(LONG_STEP, self.cost.operations / 2):
            self._look_ahead(lengths, limit)
        cells = Numbering(self.points.width(symbol), step.memory / BYTES_AN_EDGE)
        blocks: list[Block] = []
        for number, keys, is_mirrored in ways:
            children = tuple(by_key[key] for key in keys)
            targets = np.empty([len(child) for child in children], np.int32)
            for chunk, picks in edges(targets.shape, edges_at_once(self.points, number)):
                words = self.points.apply(number, [child.words.take(own, 0) for child, own in zip(children, picks)])
                targets.reshape(-1)[chunk] = cells.add(words)
                so_far = cost_of_cells(cells)
                if not limit.resources.allows(*cost.plus(so_far)):  # The refusal tells what the whole level would take.
                    done = BYTES_AN_EDGE * (chunk.stop + sum(block.targets.size for block in blocks))
                    limit.check(cost.plus(Cost(0.0, so_far.memory * step.memory / done)))
            blocks.append(Block(number, children, is_mirrored, targets))
        level = Level(symbol, size, len(self), cells.finished(), tuple(blocks))
        return Chart(self.points, (*self.levels, level), cost.plus(cost_of_cells(cells)))

    def _look_ahead(self, known: Mapping[tuple[int, int], int], limit: Limit) -> None:
        """Refuse now what would be over the limit even if no level had more cells than the last two of its symbol."""
        language = self.points.language
        lengths = dict(known)
        cost = self.cost
        for whole in range(1, limit.max_size + 1):
            for symbol, size in language.derivations.needed_for(whole):
                ways = [] if (symbol, size) in known else list(_ways(language, symbol, size, lengths))
                if ways:
                    cost = cost.plus(_cost(self.points, ways, lengths))
                    limit.check(cost)
                    last = [length for (own, _), length in known.items() if own == symbol][-2:]
                    lengths[symbol, size] = min(last, default=1)


class Limit(NamedTuple):
    """What a chart may cost on its way up to a size."""

    resources: Resources
    job: str
    max_size: int = 0
    advice: str = SMALLER

    def check(self, cost: Cost) -> None:
        self.resources.check(self.job, self.advice, cost.operations, cost.memory)


class _Way(NamedTuple):
    """A block before it is built, with the (symbol, size) of each child."""

    production: int
    children: tuple[tuple[int, int], ...]
    is_mirrored: bool


def _ways(language: Language, symbol: int, size: int, levels: Iterable[tuple[int, int]]) -> Iterator[_Way]:
    derivations = language.derivations
    sizes: list[list[int]] = [[] for _ in range(derivations.symbols)]
    for own, own_size in levels:
        sizes[own].append(own_size)
    for number, division in derivations.ways(symbol, size, sizes):
        symbols = derivations.productions[number].children
        is_mirrored = number in language.symmetric and symbols[0] == symbols[1] and division[0] != division[1]
        if not is_mirrored or division[0] < division[1]:
            yield _Way(number, tuple(zip(symbols, division)), is_mirrored)


def _cost(points: Points, ways: Sequence[_Way], lengths: Mapping[tuple[int, int], int]) -> Cost:
    cost = Cost()
    for number, children, _ in ways:
        count = math.prod(lengths[child] for child in children)
        cost = cost.plus(cost_of_block(count, points.operations(number)))
    return cost


def cost_of_block(edges: int, operations_each: float) -> Cost:
    return Cost(OPERATIONS_A_BLOCK + edges * operations_each, BYTES_A_BLOCK + edges * BYTES_AN_EDGE)


def cost_of_cells(cells: Numbering) -> Cost:
    return Cost(0.0, cells.count * (BYTES_A_CELL + BYTES_A_WORD * cells.width))


def edges_at_once(points: Points, number: int) -> int:
    language = points.language
    symbol = language.derivations.productions[number].symbol
    return WORDS_AT_ONCE // (points.width(symbol) if number in language.tables else len(points) + 1)


def edges(shape: Sequence[int], at_once: int) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """A block's edges in chunks: where each chunk lies among them, and which cell of each child its edges take."""
    for start, stop in spans(math.prod(shape), at_once):
        rest = np.arange(start, stop)
        picks = []
        for length in reversed(shape[1:]):
            quotient = rest // length
            picks.append(rest - quotient * length)
            rest = quotient
        yield slice(start, stop), [rest, *picks[::-1]][: len(shape)]


def sides(block: Block, by_cell: np.ndarray, own: float, join: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row and each column of `block.by_sides`, which joins the block's own and its children's."""
    left = np.array([own], by_cell.dtype)
    for child in block.children[:-1]:
        left = join.outer(left, by_cell[child.cells]).ravel()
    return left, by_cell[block.children[-1].cells] if block.children else np.array([join.identity], by_cell.dtype)


def growing(language: Language, x: Tensor, limit: Limit) -> Iterator[tuple[int, Chart]]:
    """Each size from 1 on, with the chart up to it on the training rows. Each is kept for related problems."""
    cache = limit.resources.cache
    rows = torch.cat([x, language.domain(x)])
    chart = cache.get(Key[Chart](("chart", 0)), lambda: Chart(Points(language, rows), (), Cost()))
    for size in itertools.count(1):
        chart = cache.get(Key[Chart](("chart", size)), partial(chart.grown, size, limit))
        yield size, chart


def chart_of(language: Language, x: Tensor, count: int, resources: Resources) -> Chart:
    """The chart of all `count` programs of an H on its training rows."""
    limit = Limit(resources, f"summing over {amount(count)} {language.noun}", language.max_size)
    if count > MOST_PROGRAMS:
        raise OverBudget(f"{limit.job} is past what a float can count: {SMALLER}")
    steps = itertools.islice(growing(language, x, limit), language.max_size)
    *_, (_, chart) = resources.track(steps, f"Building {language.noun}", language.max_size)
    return chart
