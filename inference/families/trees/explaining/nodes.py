"""Where a row goes from each of many nodes of one depth.

A *node* is a stored cell and STORED; or, one level below the fringe, a cell there and the branch that leaves it.
"""

import numpy as np

from epicurus.inference.algorithms.machine import step
from epicurus.models.data.questions import UNKNOWN
from epicurus.models.runtime import once

from ..kernels.layout import INVALID, WHOLE, Scratch, Training
from ..kernels.leaves import Chances, fill_chances
from ..kernels.levels import count_rows
from ..kernels.scoring import open_cell
from ..sums import Sums, Workspace

STORED = -1


class Nodes:
    """Those of one solution, for one thread. They are passed as an array, nodes × 2."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self.recurrence = sums.recurrence

    @once
    def _workspace(self) -> Workspace:
        return self.sums.workspace(self.recurrence.fringe)

    def roots(self, count: int) -> np.ndarray:
        """The root, so many times."""
        return np.tile([0, STORED], (count, 1))

    def after(self, depth: int, nodes: np.ndarray, branches: np.ndarray) -> np.ndarray:
        """Where a branch leads from each node."""
        cells = nodes[:, 0]
        if depth >= self.recurrence.fringe:
            return np.column_stack([cells, branches])
        children = self.recurrence.cells.children[depth][cells, branches >> 1, branches & 1]
        return np.column_stack([children, np.full(len(cells), STORED)])

    def chances(self, depth: int, nodes: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability that a row with these outcomes stops at each node, and that it takes each branch."""
        recurrence = self.recurrence
        if depth == recurrence.depth:
            return np.ones(len(nodes)), np.zeros((len(nodes), 2 * recurrence.tests))
        if depth < recurrence.fringe:
            by_choice = np.exp(self.sums.log_chances(depth, nodes[:, 0]))
        else:
            by_choice = np.zeros((len(nodes), 1 + recurrence.tests))
            bits = recurrence.cells.bits[recurrence.fringe]
            _fill_choices(bits, nodes, np.argsort(nodes[:, 0]), *self._workspace, by_choice)
        passing = np.tile(outcomes.astype(float), (len(nodes), 1))
        unknown = np.flatnonzero(outcomes == UNKNOWN)
        if len(unknown):
            passing[:, unknown] = self._passing_shares(depth, nodes, unknown)
        by_branch = by_choice[:, 1:, None] * np.stack([passing, 1 - passing], -1)
        return by_choice[:, 0], by_branch.reshape(len(nodes), -1)

    def _passing_shares(self, depth: int, nodes: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """The share of each node's training rows that pass each of some tests: nodes × tests."""
        stored = self.recurrence.cells
        cells, branches = nodes.T
        rows = stored.bits[min(depth, self.recurrence.fringe)][cells]
        if depth > self.recurrence.fringe:
            passing = stored.tests[branches >> 1]
            rows &= np.where(branches[:, None] & 1, ~passing, passing)
        each = np.arange(len(nodes))
        counts = [count_rows(rows & stored.tests[test], each, stored.copies) for test in tests]
        return np.column_stack(counts) / np.maximum(count_rows(rows, each, stored.copies), 1)[:, None]


@step
def _fill_choices(
    cells: np.ndarray,
    nodes: np.ndarray,
    order: np.ndarray,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    out: np.ndarray,
) -> None:
    """Fill `out`, nodes × choices, at the fringe or below it. In this `order`, the nodes of a cell come together."""
    side_of_test = scratch.groups.side_of_test
    opened = groups = -1
    for node in order:
        cell, branch = nodes[node, 0], nodes[node, 1]
        if cell != opened:
            groups = open_cell(cells[cell], training, levels, scratch)
            fill_chances(groups, levels, prior, training.logs, scratch, chances)
            opened = cell
        side = WHOLE if branch == STORED else (side_of_test[branch >> 1] + groups * (branch & 1)) % (2 * groups)
        reached = 1.0 if branch == STORED else chances.reached[side]
        out[node, 0] = chances.leaf[side] / reached
        for test in range(len(side_of_test) if groups else 0):
            if side_of_test[test] != INVALID:
                group = side_of_test[test] % groups
                joint = chances.reached[group] if branch == STORED else chances.splits[group, side]
                out[node, 1 + test] = joint / (reached * scratch.groups.members[group])
