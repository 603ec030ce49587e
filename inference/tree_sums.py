"""The sum and the maximum over all trees, and the passes back down that weigh their leaves.

    Z(S, d) = stop_d · L(S) + split_d · Σ_t Z(S ∧ t, d + 1) · Z(S ∧ ¬t, d + 1)

The cost is about cells at the fringe × tests², where the cells number at most (2 · tests)^(depth - 2) / (depth - 2)!.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from . import tree_fringe_kernels as last_two
from . import tree_graph_kernels as graph
from . import tree_leaf_kernels as leaves
from .resources import Resources, spans
from .tree_cells import Cells, pack
from .tree_graph_kernels import HEAT, SHARE, SPLIT, STOP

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

    @cached_property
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

    @cached_property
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

    def _flows(self) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each depth: the cells that matter, their probability, and above the fringe the chance of each choice."""
        cells, reach = np.zeros(1, np.int64), np.ones(1)
        for depth in range(self.forest.fringe):
            chances, children = self.chances(depth, cells), self.forest.cells.children[depth][cells]
            yield depth, cells, reach, chances
            moved, size = (reach[:, None] * chances[:, 1:]).ravel(), len(self.values[depth + 1])
            reach = sum(np.bincount(children[..., side].ravel() + 1, moved, size + 1)[1:] for side in (0, 1))  # type: ignore[assignment]
            cells = np.flatnonzero(reach > 1e-18 / max(size, 1))
            reach = reach[cells]
        yield self.forest.fringe, cells, reach, None

    def _weighted(self, kernel: Any, depth: int, cells: np.ndarray, reach: np.ndarray) -> list[Any]:
        def work(some: slice) -> Any:
            return kernel(self.forest.cells.bits[depth][cells[some]], reach[some], *self.local(depth))

        return [sum(part) for part in zip(*self.forest.in_chunks(depth, len(cells), work, "Weighing leaves", 4))]

    @cached_property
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
        parts = []
        for depth, cells, reach, chances in self._flows():
            weights = reach if chances is None else reach * chances[:, 0]
            parts.append(self._weighted(leaves.table_gradients, depth, cells[weights > 0], weights[weights > 0]))
        return [sum(part) for part in zip(*parts)]

    def over_leaves(self, kernel: Any, passes: np.ndarray, least: float, *arguments: Any) -> Iterator[np.ndarray]:
        """A kernel's partial results for query rows, given as tests × rows. Lighter states than `least` are dropped.

        Two paths to one cell may take different query rows there, so a *state* is a cell with a set of query rows.
        """
        forest, tests = self.forest, pack(passes)
        cells, bits, mass = np.zeros(1, np.int64), pack(np.ones((1, passes.shape[1]), bool)), np.ones(1)
        queries = np.ascontiguousarray(passes.T).view(np.uint8)
        for depth in range(forest.fringe):
            chances = mass[:, None] * self.chances(depth, cells)
            yield from self._visit(kernel, depth, cells, bits, chances[:, 0], least, queries, *arguments)
            tags = np.where(chances[:, 1:, None] > least, forest.cells.children[depth][cells], np.int32(-1))
            if not (tags >= 0).any():
                return
            bits, states, _ = graph.expand(bits, tests, tags)
            mass = np.bincount(states.ravel() + 1, chances[:, 1:].repeat(2), len(bits) + 1)[1:]
            cells = np.empty(len(bits) + 1, np.int64)
            cells[states] = tags
            cells = cells[:-1]
        yield from self._visit(kernel, forest.fringe, cells, bits, mass, least, queries, *arguments)

    def _visit(
        self,
        kernel: Any,
        depth: int,
        cells: np.ndarray,
        bits: np.ndarray,
        mass: np.ndarray,
        least: float,
        *arguments: Any,
    ) -> Iterator[np.ndarray]:
        order = np.flatnonzero(mass > least)
        order = order[np.argsort(cells[order], kind="stable")]
        distinct, firsts = np.unique(cells[order], return_index=True)
        firsts = np.append(firsts, len(order))

        def work(some: slice) -> np.ndarray:
            bounds = firsts[some.start : some.stop + 1]
            own = order[bounds[0] : bounds[-1]]
            states = bounds - bounds[0], bits[own], mass[own]
            return kernel(self.forest.cells.bits[depth][distinct[some]], states, *self.local(depth), *arguments)

        effort = (3 + bits.shape[1] / 2**depth) * (30 if kernel is leaves.densities else 1)
        if depth == self.forest.fringe:
            job = f"averaging over the leaves for {len(arguments[0]):,} rows"
            self.forest.resources.check(job, "use a smaller max_depth", len(distinct) * self.forest.cell_cost * effort)
        return self.forest.in_chunks(depth, len(distinct), work, "Averaging leaves", effort)
