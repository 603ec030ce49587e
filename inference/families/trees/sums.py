"""The sum and the maximum over all trees, from the leaves up. For a cell S at depth d, with L its likelihood as a leaf:

    Z(S, d) = stop_d · L(S) + split_d · Σ_t Z(S ∧ t, d + 1) · Z(S ∧ ¬t, d + 1)

The cost is about cells at the fringe × tests², where the cells number at most (2 · tests)^(depth - 2) / (depth - 2)!.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from epicurus.inference.resources import Resources, spans
from epicurus.models.runtime import once

from . import costs
from .cells import FRINGE_LEVELS, Cells, fringe_of
from .kernels.fringe import Solved, new_solved, solve_cells
from .kernels.layout import Scratch, Training, new_scratch
from .kernels.leaves import Chances, new_chances
from .kernels.levels import NO_CELL, solve_level
from .node_prior import flat_prior

Result = TypeVar("Result")

CELLS_COUNTED_AT_ONCE = 1 << 13
"""Their counts may be Python's integers, each of which takes tens of bytes."""


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The recurrence for one depth and one set of labels, which can be solved under any node prior."""

    cells: Cells
    training: Training
    column_starts: np.ndarray  # Each column's first test, and then the end.
    depth: int
    resources: Resources

    @property
    def fringe(self) -> int:
        """The depth of the deepest cells that are stored."""
        return fringe_of(self.depth)

    @property
    def tests(self) -> int:
        return len(self.cells.tests)

    def levels(self, depth: int) -> int:
        """How many levels the kernels solve below a cell. Above the fringe, they only score it as a leaf."""
        return self.depth - depth if depth == self.fringe else 0

    def columns_under(self, prior: np.ndarray) -> np.ndarray:
        """The `column_starts` that a node prior goes by."""
        return self.column_starts if prior["by_column"].any() else np.arange(self.tests + 1)

    def scratch(self, depth: int, prior: np.ndarray) -> Scratch:
        """Room for one thread to open cells of this depth under a node prior."""
        return new_scratch(self.training, self.columns_under(prior), self.levels(depth))

    @once
    def cell_cost(self) -> float:
        """The operations of a fit, for each cell at the fringe."""
        return costs.fit_cost(self.cells, self.depth).operations / max(len(self.cells.bits[self.fringe]), 1)

    def in_chunks(
        self, depth: int, count: int, work: Callable[[slice], Result], what: str, effort: float = 1
    ) -> Iterator[Result]:
        """`work` on slices of `count` cells, in threads; once even if there are none. A cell takes `effort` fits."""
        as_leaf = costs.LEAF_CELL + costs.LEAF_ROW * len(self.cells.places)
        operations = count * effort * (self.cell_cost if depth == self.fringe else as_leaf)
        chunks = [slice(*span) for span in spans(count, math.ceil(count / costs.chunk_count(operations)))]
        return self.resources.in_threads(work, chunks or [slice(0, 0)], what)

    def _solve_cells(self, depth: int, priors: np.ndarray) -> list[np.ndarray]:
        """The kernel `solve_cells` on all the cells at a depth."""
        bits = self.cells.bits[depth]
        from_here = np.ascontiguousarray(priors[:, depth : depth + FRINGE_LEVELS])
        own = threading.local()

        def work(some: slice) -> Solved:
            # Making a scratch takes as long as a small chunk. But that of numbers remembers leaves, and the last digits
            # must not depend on which chunks a thread has had.
            if self.training.numeric or not hasattr(own, "scratch"):
                own.scratch = self.scratch(depth, priors)
            solved = new_solved(len(priors), len(bits[some]))
            solve_cells(bits[some], self.training, self.levels(depth), from_here, own.scratch, solved)
            return solved

        chunks = self.in_chunks(depth, len(bits), work, "Summing over trees")
        return [np.concatenate(parts, axis=-1) for parts in zip(*chunks)]

    @once
    def leaf_scores(self) -> list[np.ndarray]:
        """By depth above the fringe: the log likelihood of each cell as a leaf."""
        scores = []
        for depth in range(self.fringe):
            log_totals, _, _ = self._solve_cells(depth, flat_prior(self.depth)[None])
            scores.append(log_totals[0])
        return scores

    def solve(self, priors: list[np.ndarray]) -> list[Sums]:
        """The solution under each node prior. Several cost little more than one, since the counts are shared."""
        solutions: dict[int, Sums] = {}
        for by_column in (False, True):  # These two kinds group the tests differently.
            alike = {i: prior for i, prior in enumerate(priors) if prior["by_column"].any() == by_column}
            if alike:
                solutions.update(zip(alike, self._solve_alike(list(alike.values()))))
        return [solutions[i] for i in range(len(priors))]

    def _solve_alike(self, priors: list[np.ndarray]) -> list[Sums]:
        # Left to itself, numpy would join records without their padding.
        together = np.stack(priors, dtype=priors[0].dtype)
        fringe_totals, fringe_bests, subtrees = self._solve_cells(self.fringe, together)
        columns = self.columns_under(together)
        solutions = []
        for i, prior in enumerate(priors):
            log_totals = [fringe_totals[i]]
            log_bests = [fringe_bests[i]]
            for depth in reversed(range(self.fringe)):
                children = self.cells.children[depth]
                solved = np.empty((2, len(children)))
                solve_level(
                    children,
                    self.leaf_scores[depth],
                    log_totals[0],
                    log_bests[0],
                    prior[depth],
                    columns,
                    self.training.logs,
                    np.empty(self.tests),
                    solved,
                )
                log_totals.insert(0, solved[0])
                log_bests.insert(0, solved[1])
            solutions.append(Sums(self, prior, log_totals, log_bests, subtrees))
        return solutions


class Workspace(NamedTuple):
    """The arguments with which the kernels of every query open cells of one depth, in order. Each thread needs one."""

    training: Training
    levels: int
    prior: np.ndarray
    scratch: Scratch
    chances: Chances


@dataclass(frozen=True, eq=False)
class Sums:
    """The solution under one node prior: by depth and cell, the log total and the log best of the cell's subtrees.

    At a cell, *choice* 0 is to stop and choice 1 + t is to split by test t.
    """

    recurrence: Recurrence
    prior: np.ndarray
    log_totals: list[np.ndarray]
    log_bests: list[np.ndarray]
    fringe_subtrees: np.ndarray

    @property
    def log_total(self) -> float:
        """The log of the sum over all trees."""
        return float(self.log_totals[0][0])

    def count(self) -> int:
        """The number of trees, exactly: count(S) = 1 + Σ_t count(S ∧ t) · count(S ∧ ¬t)."""
        counts = self.fringe_subtrees
        for depth in reversed(range(self.recurrence.fringe)):
            children = self.recurrence.cells.children[depth]
            largest = int(counts.max(initial=0)) ** 2 * (self.recurrence.tests + 1)
            kind = np.int64 if largest <= np.iinfo(np.int64).max else object
            below = np.append(counts, 0).astype(kind)  # NO_CELL finds that zero.
            counts = np.ones(len(children), kind)
            for start, stop in spans(len(children), CELLS_COUNTED_AT_ONCE):
                some = children[start:stop]
                counts[start:stop] += (below[some[..., 0]] * below[some[..., 1]]).sum(1)
        return int(counts[0])

    def scores(self, depth: int, cells: np.ndarray, best: bool = False) -> np.ndarray:
        """Above the fringe, the log total (or best) of the subtrees that start with each choice: cells × choices."""
        children = self.recurrence.cells.children[depth][cells]
        prior = self.prior[depth]
        valid = children[..., 0] != NO_CELL

        stop = np.where(valid.any(1, keepdims=True), prior["log_stop"], 0.0)
        if prior["uses_labels"]:
            stop += self.recurrence.leaf_scores[depth][cells, None]
        split = prior["log_split"]
        if prior["shared"]:
            split = split - _log_options(valid, self.recurrence.columns_under(self.prior))
        below = self.log_bests[depth + 1] if best else self.log_totals[depth + 1]
        if not len(below):  # No test is valid, but NO_CELL must still find some entry.
            below = np.zeros(1)
        splits = split + below[children[..., 0]] + below[children[..., 1]]
        return np.hstack([stop, np.where(valid, splits, -math.inf)])

    def log_chances(self, depth: int, cells: np.ndarray) -> np.ndarray:
        """Above the fringe, the log posterior probability of each choice, given the cell: cells × choices."""
        return self.scores(depth, cells) - self.log_totals[depth][cells, None]

    def workspace(self, depth: int) -> Workspace:
        """What one thread needs to open cells of this depth."""
        recurrence = self.recurrence
        scratch = recurrence.scratch(depth, self.prior)
        prior = self.prior[depth : depth + FRINGE_LEVELS]
        return Workspace(recurrence.training, recurrence.levels(depth), prior, scratch, new_chances(scratch))


def _log_options(valid: np.ndarray, column_starts: np.ndarray) -> np.ndarray:
    """-log P(a test | the cell splits), from which tests are `valid`, cells × tests: a column, and then its test."""
    sizes = np.diff(column_starts)
    if (sizes <= 1).all():
        return np.log(np.maximum(valid.sum(1, keepdims=True), 1))
    rivals = np.add.reduceat(valid, column_starts[:-1][sizes > 0], axis=1, dtype=np.int32)
    options = rivals * np.count_nonzero(rivals, axis=1, keepdims=True)
    return np.log(np.maximum(options, 1)).repeat(sizes[sizes > 0], axis=1)
