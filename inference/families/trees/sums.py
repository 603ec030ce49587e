"""The sum and the maximum over all trees, and the passes back down that weigh their leaves.

    Z(S, d) = stop_d · L(S) + split_d · Σ_t Z(S ∧ t, d + 1) · Z(S ∧ ¬t, d + 1)

The cost is about cells at the fringe × tests², where the cells number at most (2 · tests)^(depth - 2) / (depth - 2)!.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from epicurus.inference.families.trees.kernels.levels import HEAT, SHARE, SPLIT, STOP
from epicurus.inference.resources import Resources, spans
from epicurus.models.runtime import once

from .cells import Cells
from .kernels import fringe as last_two
from .kernels import leaves
from .kernels import levels as graph
from .kernels import queries as routing

CHUNK = 3e7
"""Operations between chances to show progress or be stopped."""


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees up to a depth, with the labels. A prior is depths × (STOP, SPLIT, SHARE, HEAT), to depth + 2."""

    cells: Cells
    data: last_two.Data
    depth: int
    resources: Resources

    @property
    def fringe(self) -> int:
        return max(self.depth - 2, 0)

    @property
    def tests(self) -> int:
        return len(self.cells.tests)

    def levels(self, depth: int) -> int:
        """How many levels the kernels solve below a cell. Above the fringe, they only score it as a leaf."""
        return self.depth - depth if depth == self.fringe else 0

    def scratch(self, depth: int) -> last_two.Scratch:
        return last_two.scratch(self.data, self.tests, self.levels(depth))

    @once
    def cell_cost(self) -> float:
        return self.cells.cost(self.depth)[0] / max(len(self.cells.bits[self.fringe]), 1)

    def in_chunks(
        self, depth: int, count: int, work: Callable[[slice], Any], what: str, effort: float = 1
    ) -> Iterator[Any]:
        """`work` on slices of `count` cells, in threads."""
        each = effort * (self.cell_cost if depth == self.fringe else 100 + len(self.cells.places) / 8)
        pieces = math.ceil(count * each / CHUNK) if count * each > 8 * CHUNK else 8 if count * each > 1e6 else 1
        chunks = [slice(*span) for span in spans(count, -(-count // pieces))] or [slice(0, 0)]
        return self.resources.in_threads(work, chunks, what)

    def _solve_level(self, depth: int, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits, local = self.cells.bits[depth], np.ascontiguousarray(priors[:, depth : depth + 2])

        def work(some: slice) -> Any:
            return last_two.solve(bits[some], self.data, self.levels(depth), local, self.scratch(depth))

        values, trees = zip(*self.in_chunks(depth, len(bits), work, "Summing over trees"))
        return np.concatenate(values, 1), np.concatenate(trees)

    @once
    def leaf_scores(self) -> list[np.ndarray]:
        """log L of each cell above the fringe."""
        plain = np.tile([0.0, 0.0, 0.0, 1.0], (1, self.depth + 2, 1))
        return [self._solve_level(depth, plain)[0][0, :, 0].copy() for depth in range(self.fringe)]

    def solve(self, priors: np.ndarray) -> list[Sums]:
        """Several priors cost little more than one, since the counts are shared."""
        at_fringe, trees = self._solve_level(self.fringe, priors)
        solutions = []
        for prior, last in zip(priors, at_fringe):
            values = [last]
            for depth in reversed(range(self.fringe)):
                values.append(
                    graph.combine(self.cells.children[depth], self.leaf_scores[depth], values[-1], prior[depth])
                )
            solutions.append(Sums(self, prior, values[::-1], trees))
        return solutions


@dataclass(frozen=True, eq=False)
class Sums:
    """The solution under one prior. `values[d]` is cells × (log total, log best)."""

    forest: Forest
    prior: np.ndarray
    values: list[np.ndarray]
    fringe_trees: np.ndarray

    @property
    def log_total(self) -> float:
        return float(self.values[0][0, 0])

    def count(self) -> int:
        """The number of trees, exactly."""
        trees = self.fringe_trees
        for children in reversed(self.forest.cells.children[: self.forest.fringe]):
            fits = int(trees.max(initial=0)) ** 2 * (self.forest.tests + 1) < 2**63
            trees = np.append(trees, 0).astype(np.int64 if fits else object)
            parts = [children[slice(*span)] for span in spans(len(children), 1 << 13)] or [children]
            trees = np.concatenate([1 + (trees[part[..., 0]] * trees[part[..., 1]]).sum(1) for part in parts])
        return int(trees[0])

    def scores(self, depth: int, cells: np.ndarray, column: int = 0) -> np.ndarray:
        """Above the fringe, the log total (or for column 1, best) after stopping and after each test."""
        children, prior = self.forest.cells.children[depth][cells], self.prior[depth]
        below = self.values[depth + 1][:, column] if len(self.values[depth + 1]) else np.zeros(1)
        valid = children[..., 0] >= 0
        tests = valid.sum(1, keepdims=True)
        stop = prior[HEAT] * self.forest.leaf_scores[depth][cells, None] + np.where(tests > 0, prior[STOP], 0.0)
        split = prior[SPLIT] - prior[SHARE] * np.log(np.maximum(tests, 1))
        return np.hstack([stop, np.where(valid, split + below[children[..., 0]] + below[children[..., 1]], -math.inf)])

    def chances(self, depth: int, cells: np.ndarray) -> np.ndarray:
        return np.exp(self.scores(depth, cells) - self.values[depth][cells, :1])

    def local(self, depth: int) -> tuple[Any, ...]:
        """The arguments that every kernel takes after its cells."""
        forest = self.forest
        return forest.data, forest.levels(depth), self.prior[depth : depth + 2], forest.scratch(depth)

    def _flows(self, least: float = 1e-18) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each depth: the cells that matter, their probability, and above the fringe the chance of each choice."""
        cells, reach = np.zeros(1, np.int64), np.ones(1)
        for depth in range(self.forest.fringe):
            chances, children = self.chances(depth, cells), self.forest.cells.children[depth][cells]
            yield depth, cells, reach, chances
            moved, size = (reach[:, None] * chances[:, 1:]).ravel(), len(self.values[depth + 1])
            yes, no = (np.bincount(children[..., side].ravel() + 1, moved, size + 1)[1:] for side in (0, 1))
            reach = np.add(yes, no, dtype=float)
            cells = np.flatnonzero(reach > least / max(size, 1))
            reach = reach[cells]
        yield self.forest.fringe, cells, reach, None

    def _weighted(self, kernel: Any, depth: int, cells: np.ndarray, reach: np.ndarray) -> list[Any]:
        def work(some: slice) -> Any:
            return kernel(self.forest.cells.bits[depth][cells[some]], reach[some], *self.local(depth))

        return [sum(part) for part in zip(*self.forest.in_chunks(depth, len(cells), work, "Weighing leaves", 4))]

    @once
    def expectations(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each test's expected splits at each depth; the expected stops that could have split; and the entropy."""
        forest, entropy = self.forest, 0.0
        splits, stops = np.zeros((len(self.prior), forest.tests)), np.zeros(len(self.prior))
        for depth, cells, reach, chances in self._flows():
            if chances is None:
                splits[depth : depth + 2], stops[depth : depth + 2], rest = self._weighted(
                    leaves.expectations, depth, cells, reach
                )
                entropy += rest
            else:
                can_split = (forest.cells.children[depth][cells] >= 0).any((1, 2))
                splits[depth], stops[depth] = reach @ chances[:, 1:], reach @ (chances[:, 0] * can_split)
                entropy -= reach @ (chances * np.log(np.maximum(chances, 1e-300))).sum(1)
        return splits, stops, entropy

    def prior_gradient(self) -> np.ndarray:
        """By the log weights of stopping and of splitting at each depth."""
        splits, stops, _ = self.expectations
        return np.stack([stops, splits.sum(1)], -1)[: self.forest.depth]

    def table_gradients(self) -> list[np.ndarray]:
        parts: list[Any] = []
        for depth, cells, reach, chances in self._flows():
            weights = reach if chances is None else reach * chances[:, 0]
            parts.append(self._weighted(leaves.table_gradients, depth, cells[weights > 0], weights[weights > 0]))
        return [np.sum(part, 0) for part in zip(*parts)]

    def over_leaves(self, kernel: Any, passes: np.ndarray, least: float, *arguments: Any) -> Iterator[np.ndarray]:
        """A kernel's partial results for query rows, given as tests × rows. Lighter routes than `least` are dropped."""
        forest, (tests, rows) = self.forest, passes.shape
        always = np.vstack([passes, np.ones(rows, bool)]).view(np.uint8)
        queries, cells, one = np.ascontiguousarray(always.T), np.zeros(1, np.int64), np.ones(1)
        edges = np.array([0, 1]), cells, np.array([2 * tests]), one
        routes = routing.Routes(*edges, np.array([0, rows]), np.arange(rows, dtype=np.uint32), np.ones(rows), always)
        for depth in range(forest.fringe):
            counts, *entries = self._collect(depth, routes, least)
            starts, reached = np.append(0, counts.cumsum()), np.flatnonzero(counts)
            peaks = np.maximum.reduceat(entries[1], starts[reached])
            chances, lists = self.chances(depth, cells[reached]), (starts, *entries, always)
            stops = np.flatnonzero(peaks * chances[:, 0] > least)
            edges = np.arange(len(stops) + 1), reached[stops], np.full(len(stops), 2 * tests), chances[stops, 0]
            yield from self._visit(
                kernel, depth, cells[reached[stops]], routing.Routes(*edges, *lists), queries, *arguments
            )
            parent, choice = np.nonzero((peaks[:, None] * chances[:, 1:] > least).repeat(2, 1))
            child = forest.cells.children[depth][cells[reached[parent]], choice >> 1, choice & 1]
            order = np.argsort(child.astype(np.int64) << 32 | np.arange(len(child)))
            parent, choice, child = parent[order], choice[order], child[order]
            firsts = np.flatnonzero(np.diff(child, prepend=-1))
            edges = np.append(firsts, len(child)), reached[parent], choice, chances[parent, 1 + (choice >> 1)]
            cells, routes = child[firsts].astype(np.int64), routing.Routes(*edges, *lists)
            if not len(cells):
                return
        yield from self._visit(kernel, forest.fringe, cells, routes, queries, *arguments)

    def _collect(self, depth: int, routes: routing.Routes, least: float) -> list[np.ndarray]:
        offered = np.append(0, np.diff(routes.starts)[routes.parents].cumsum())[routes.firsts]
        room = np.minimum(np.diff(offered), routes.passes.shape[1])

        def work(span: tuple[int, int]) -> Any:
            return routing.collect(
                routes._replace(firsts=routes.firsts[span[0] : span[1] + 1]), least, room[slice(*span)].sum()
            )

        pieces = spans(len(room), len(room) // (1 + int(offered[-1] / 5e6)))
        return list(map(np.concatenate, zip(*self.forest.resources.in_threads(work, pieces))))

    def _visit(
        self, kernel: Any, depth: int, cells: np.ndarray, routes: routing.Routes, *arguments: Any
    ) -> Iterator[np.ndarray]:
        def work(some: slice) -> np.ndarray:
            own = routes._replace(firsts=routes.firsts[some.start : some.stop + 1])
            return kernel(self.forest.cells.bits[depth][cells[some]], own, *self.local(depth), *arguments)

        effort = (3 + len(arguments[0]) / 64 / 2**depth) * (30 if kernel is routing.densities else 1)
        return self.forest.in_chunks(depth, len(cells), work, "Averaging leaves", effort)

    def cost_over_leaves(self, rows: int, least: float, densities: bool) -> tuple[float, float]:
        """The operations for so many query rows, and the bytes for each, from the cells that are heavy enough."""
        forest, training = self.forest, max(len(self.forest.cells.places), 1)
        operations = entries = 0.0
        for depth, cells, _, _ in self._flows(least):
            # A new row is in about as many cells as a training row, or in more if it is unlike them all.
            inside = len(cells) * max(2.0**-depth, 1 / training) * (1 + depth / 2)
            if depth < forest.fringe:
                operations, entries = (
                    operations + 1.5 * rows * inside * forest.tests,
                    max(entries, inside, len(cells) / 4),
                )
            else:
                operations += forest.cell_cost * (2 * len(cells) + rows * inside / (6 if densities else 150))
        return operations, 60 * entries + 4 * forest.tests + 100
