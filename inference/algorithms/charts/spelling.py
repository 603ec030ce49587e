"""From cells back to their programs, each as its productions in prefix order."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.k_best import Choices, best_first

from .chart import Chart, Level
from .sums import Sums

NO_CELL = -1
"""It pads the children of an edge, and stands for the choice among the roots."""


class Edges(NamedTuple):
    """Edges one by one, with both orders of the mirrored ones. `children` is edges × the most children."""

    targets: np.ndarray
    productions: np.ndarray
    children: np.ndarray

    def scores(self, log_weights: np.ndarray, by_cell: np.ndarray) -> np.ndarray:
        """Each edge's own log weight, plus its children's."""
        return log_weights[self.productions] + np.where(self.children == NO_CELL, 0, by_cell[self.children]).sum(1)

    def opened(self, edge: int) -> list[int]:
        return [child for child in self.children[edge].tolist() if child != NO_CELL]

    def only(self, chosen: np.ndarray) -> "Edges":
        return Edges(*(column[chosen] for column in self))


def edges_into(level: Level, cells: np.ndarray) -> Edges:
    """The edges into some distinct cells of one level, in the order of their targets."""
    is_wanted = np.zeros(len(level), bool)
    is_wanted[cells - level.first] = True
    most = max(len(block.children) for block in level.blocks)
    parts = []
    for block in level.blocks:
        targets = block.targets.reshape(-1)
        found = np.flatnonzero(targets == int(cells[0] - level.first) if len(cells) == 1 else is_wanted[targets])
        if not len(found):
            continue
        children = np.full((len(found), most), NO_CELL)
        for place, picks in enumerate(np.unravel_index(found, block.targets.shape) if block.children else ()):
            children[:, place] = block.children[place].first + picks
        parts.append(Edges(targets[found] + level.first, np.full(len(found), block.production), children))
        if block.is_mirrored:
            parts.append(parts[-1]._replace(children=children[:, [1, 0, *range(2, most)]]))
    edges = Edges(*map(np.concatenate, zip(*parts)))
    return edges.only(np.argsort(edges.targets, kind="stable"))


def _position_of_level(chart: Chart, cell: int) -> int:
    return bisect.bisect(chart.levels, cell, key=lambda level: level.first) - 1


def best_programs(sums: Sums, best: np.ndarray, cells: np.ndarray, scores: np.ndarray, k: int) -> list[list[int]]:
    """The k best programs of some cells. Each cell's best has the score given, and its others less by weight."""
    chart = sums.chart
    found: dict[int, Edges] = {}

    def find(level: Level, some: np.ndarray) -> None:
        """Keep the k best edges into each of some cells, which are all that k programs can use."""
        edges = edges_into(level, some)
        edges = edges.only(np.lexsort((-edges.scores(sums.log_weights, best), edges.targets)))
        starts, stops = (np.searchsorted(edges.targets, some, side) for side in ("left", "right"))
        for cell, start, stop in zip(some.tolist(), starts, stops):
            found[cell] = edges.only(np.arange(start, min(stop, start + k)))

    def options(cell: int) -> Choices[int]:
        if cell == NO_CELL:
            return scores, lambda choice: [int(cells[choice])]
        if cell not in found:
            level = chart.levels[_position_of_level(chart, cell)]
            # One pass over a level serves all the given cells that lie in it.
            given = cells[(level.first <= cells) & (cells < level.cells.stop)]
            find(level, given if cell in given else np.array([cell]))
        return found[cell].scores(sums.log_weights, best), found[cell].opened

    derivations = itertools.islice(best_first(NO_CELL, options), k)
    return [[int(found[cell].productions[edge]) for cell, edge in choices[1:]] for choices in derivations]


def drawn_programs(sums: Sums, cells: np.ndarray, generator: np.random.Generator) -> list[list[int]]:
    """One program from each of some cells, by weight. All the subtrees that lie in one level are drawn together."""
    chart = sums.chart
    cell_of_node: list[int] = []
    waiting: dict[int, list[int]] = defaultdict(list)
    made: dict[int, tuple[int, Sequence[int]]] = {}

    def opened(cell: int) -> int:
        waiting[_position_of_level(chart, cell)].append(len(cell_of_node))
        cell_of_node.append(cell)
        return len(cell_of_node) - 1

    def prefix(node: int) -> Iterator[int]:
        production, children = made[node]
        yield production
        for child in children:
            yield from prefix(child)

    roots = [opened(cell) for cell in cells.tolist()]
    while waiting:
        position = max(waiting)
        nodes = waiting.pop(position)
        wanted = np.array([cell_of_node[node] for node in nodes])
        edges = edges_into(chart.levels[position], np.unique(wanted))
        log_shares = edges.scores(sums.log_weights, sums.log_masses)
        edges = edges.only(log_shares > -math.inf)
        shares = np.exp(log_shares[log_shares > -math.inf] - sums.log_masses[edges.targets])
        for node, edge in zip(nodes, _draw_within(edges.targets, shares, wanted, generator).tolist()):
            made[node] = (int(edges.productions[edge]), [opened(child) for child in edges.opened(edge)])
    return [list(prefix(root)) for root in roots]


def _draw_within(
    groups: np.ndarray, shares: np.ndarray, wanted: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The position of one member of each wanted group. The groups are in order, and each one's shares sum to 1."""
    starts, stops = (np.searchsorted(groups, wanted, side) for side in ("left", "right"))
    before = np.append(0.0, shares.cumsum())
    drawn = np.searchsorted(before, before[starts] + generator.random(len(wanted)), "right") - 1
    return np.minimum(drawn, stops - 1)
