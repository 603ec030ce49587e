"""From the root down: the probability that the tree has each cell, and the posterior means that follow from it.

reach(S ∧ t) = Σ over the cells S and tests t that make it of reach(S) · P(t | S)
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import TREE_LEVEL
from epicurus.models.data.questions import FAILS, PASSES, UNKNOWN

from . import costs
from .cells import FRINGE_LEVELS
from .kernels.expectations import Means, Wanted, add_means, new_room
from .kernels.layout import Training
from .kernels.leaves import likelihood_gradients, new_leaves
from .kernels.levels import NO_CELL
from .sums import Sums


class Reached(NamedTuple):
    """The cells at one depth that are heavy enough to matter."""

    depth: int
    cells: np.ndarray
    reach: np.ndarray
    chances: np.ndarray | None  # cells × choices, but None at the fringe, where the kernels find them.


def reached_cells(sums: Sums, least: float = TREE_LEVEL) -> Iterator[Reached]:
    """Each depth down to the fringe, without cells so light that together they weigh under `least`."""
    recurrence = sums.recurrence
    cells = np.zeros(1, np.int64)
    reach = np.ones(1)
    for depth in range(recurrence.fringe):
        chances = np.exp(sums.log_chances(depth, cells))
        yield Reached(depth, cells, reach, chances)
        children = recurrence.cells.children[depth][cells]
        flows = (reach[:, None] * chances[:, 1:]).ravel()
        count = len(recurrence.cells.bits[depth + 1])
        reach = np.zeros(count)
        for side in (0, 1):
            # Counting from 1 gives NO_CELL a bin of its own, which is dropped.
            reach += np.bincount(children[..., side].ravel() + 1, flows, count + 1)[1:]
        cells = without_lightest(reach, least)
        reach = reach[cells]
    yield Reached(recurrence.fringe, cells, reach, None)


def without_lightest(weights: np.ndarray, least: float) -> np.ndarray:
    """The positions of the weights that are left, once the lightest that add up to under `least` are dropped."""
    light = np.sort(weights[weights < least])
    dropped = np.searchsorted(light.cumsum(), least)
    lightest_kept = light[dropped] if dropped < len(light) else least
    return np.flatnonzero((weights >= lightest_kept) & (weights > 0))


def log_endings(sums: Sums, floor: float, outcomes: np.ndarray | None = None) -> list[np.ndarray]:
    """By depth and cell: the log probability that the tree has the cell as a leaf, or at the fringe has it at all.

    This is `reached_cells` in logarithms, which keep what is too light for a float. What falls under `floor` is -inf.
    Given one row's `outcomes`, it is the probability that the row's path has the cell.
    """
    recurrence = sums.recurrence
    endings = []
    log_reach = np.zeros(1)
    for depth in range(recurrence.fringe):
        cells = np.flatnonzero(log_reach > floor)
        log_flows = log_reach[cells, None] + sums.log_chances(depth, cells)
        log_flows[log_flows <= floor] = -math.inf
        as_leaf = np.full(len(log_reach), -math.inf)
        as_leaf[cells] = log_flows[:, 0]
        endings.append(as_leaf)

        parents, tests = np.nonzero(log_flows[:, 1:] > floor)
        log_reach = np.full(len(recurrence.cells.bits[depth + 1]), -math.inf)
        for side, other_way in enumerate((FAILS, PASSES)):
            taken = slice(None) if outcomes is None else outcomes[tests] != other_way
            above = cells[parents[taken]]
            children = recurrence.cells.children[depth][above, tests[taken], side]
            by_edge = log_flows[parents[taken], 1 + tests[taken]]
            if outcomes is not None and UNKNOWN in outcomes:
                unsure = outcomes[tests[taken]] == UNKNOWN
                by_edge[unsure] += np.log(recurrence.cells.shares(depth, above[unsure], children[unsure]))
            np.logaddexp.at(log_reach, children, by_edge)
    return [*endings, log_reach]


class Expectations(NamedTuple):
    """Posterior means over the trees. The last two mean nothing unless they were asked for."""

    splits: np.ndarray  # depths × tests
    stops: np.ndarray  # By depth: the leaves that could have split.
    entropy: float
    credits: np.ndarray  # By test.

    def by_log_weights(self, depth: int) -> np.ndarray:
        """The gradient of the log total by the log weights of stopping and of splitting: depth × 2."""
        return np.stack([self.stops, self.splits.sum(1)], -1)[:depth]


def expectations(
    sums: Sums, weight: float = 1.0, *, with_entropy: bool = False, scored: Training | None = None
) -> Expectations:
    """How often each choice is made, as precisely as a part of a union with this `weight` needs it.

    The entropy is Σ_cells reach · (the entropy of the choice there). The credits are for the labels that are `scored`.
    """
    recurrence = sums.recurrence
    wanted = Wanted(with_entropy, scored is not None, scored or recurrence.training)
    splits = np.zeros((len(sums.prior), recurrence.tests))
    stops = np.zeros(len(sums.prior))
    entropy = 0.0
    credits = np.zeros(recurrence.tests)
    for level in reached_cells(sums, TREE_LEVEL / weight):
        depth, cells, reach, chances = level
        if chances is None:
            for means in _means_at(sums, level, wanted):
                splits[depth : depth + FRINGE_LEVELS] += means.splits
                stops[depth : depth + FRINGE_LEVELS] += means.stops
                entropy += means.entropy.item()
                credits += means.credits
            continue
        can_split = (recurrence.cells.children[depth][cells, :, 0] != NO_CELL).any(1)
        splits[depth] = reach @ chances[:, 1:]
        stops[depth] = reach @ np.where(can_split, chances[:, 0], 0.0)
        if with_entropy:
            log_chances = np.log(chances, out=np.zeros_like(chances), where=chances > 0)
            entropy -= reach @ (chances * log_chances).sum(1)
        if wanted.credits:
            credits += sum(means.credits for means in _means_at(sums, level, wanted))
    return Expectations(splits, stops, float(entropy), credits)


def _means_at(sums: Sums, level: Reached, wanted: Wanted) -> Iterator[Means]:
    """The kernel `add_means` on one level, chunk by chunk."""
    recurrence = sums.recurrence
    bits = recurrence.cells.bits[level.depth]
    tests = recurrence.tests

    def work(some: slice) -> Means:
        space = sums.workspace(level.depth)
        given = np.zeros((0, tests))
        if level.chances is not None:  # The cell's own splits are one level, and only their scores are read.
            given = level.chances[some, 1:].copy()
            space = space._replace(training=wanted.scored, levels=1)
        means = Means(np.zeros((FRINGE_LEVELS, tests)), np.zeros(FRINGE_LEVELS), np.zeros(1), np.zeros(tests))
        add_means(bits[level.cells[some]], level.reach[some], given, *space, wanted, new_room(space.scratch), means)
        return means

    effort = costs.BACKWARD_PASS if level.chances is None else tests
    return recurrence.in_chunks(level.depth, len(level.cells), work, "Weighing splits", effort)


def table_gradients(sums: Sums) -> list[np.ndarray]:
    """The gradients of the log total by the training's `by_class` and `by_rows`, and by its leaves' prior."""
    chunks = (chunk for level in reached_cells(sums) for chunk in _gradients_at(sums, level))
    totals = next(chunks)
    for chunk in chunks:
        for total, more in zip(totals, chunk):
            total += more
    return list(totals)


def _gradients_at(sums: Sums, level: Reached) -> Iterator[tuple[np.ndarray, ...]]:
    """The kernel `likelihood_gradients` on one level. Above the fringe, a cell counts only as far as it is a leaf."""
    weights = level.reach if level.chances is None else level.reach * level.chances[:, 0]
    cells = level.cells[weights > 0]
    weights = weights[weights > 0]
    bits = sums.recurrence.cells.bits[level.depth]

    def work(some: slice) -> tuple[np.ndarray, ...]:
        room = sums.workspace(level.depth)
        return likelihood_gradients(bits[cells[some]], weights[some], *room, new_leaves(room.scratch, room.levels))

    return sums.recurrence.in_chunks(level.depth, len(cells), work, "Weighing leaves", costs.BACKWARD_PASS)
