"""The best directed acyclic graphs, in O(n · 2^n) each, and the number that tie."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.algorithms.subset_tables import sizes
from epicurus.inference.resources import Resources
from epicurus.models.errors import OverBudget
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import once

from . import costs
from .kernels import orders
from .parent_sets import Scores, position_of, set_at

MOST_SCANNED = 100
"""With more graphs than this still wanted, finding the score to beat takes longer than it saves."""
LARGEST_TERM = 2**48
"""Ties are counted in float64, which is exact to 2^53. This leaves room to add terms up."""


class Candidate(NamedTuple):
    """The best graph among those that share its parents before the variable `branch`, and avoid `banned` there.

    Candidates sort best first. Parent sets are positions in their children's tables.
    """

    loss: float
    serial: int
    parents: list[int]
    scores: list[float]
    branch: int
    banned: list[int]

    @property
    def code(self) -> Code:
        return tuple(set_at(position, child) for child, position in enumerate(self.parents))


class NetworkSearch:
    """A graph scores Σ_j scores(j)[the parents of j]. Among ties, fewer edges come first.

    `tables[j]` has the best score of j's parent sets inside each set, relative to the best of all.
    """

    def __init__(self, variables: int, scores: Scores, resources: Resources) -> None:
        self.variables = variables
        self.scores = scores
        self.resources = resources
        self.nudges = NUDGE * sizes(variables - 1).double()
        self.offsets = [0.0] * variables
        self.tables = np.empty((variables, 1 << (variables - 1)))
        for child in resources.track(range(variables), "Best parents"):
            table = self.tables[child]
            table[:] = self._relative_scores(child)
            self.offsets[child] = table.max()
            table -= self.offsets[child]
            orders.spread_maxima(table)
        self.endings = orders.best_orders(self.tables, backwards=True)

    @torch.no_grad()
    def _relative_scores(self, child: int) -> np.ndarray:
        return (self.scores(child) - self.nudges).sub_(self.offsets[child]).numpy()

    @once
    def _starts(self) -> np.ndarray:
        return orders.best_orders(self.tables, backwards=False)

    def _best_parents(self, table: np.ndarray, child: int, before: int) -> int:
        """The best parent set inside a set: drop variables while the best score stays."""
        parents = position_of(before, child)
        for i in range(self.variables - 1):
            fewer = parents & ~(1 << i)
            if table[fewer] == table[parents]:
                parents = fewer
        return parents

    def _best_graph(self) -> Candidate:
        """Follow the best ending from the empty set."""
        parents = [0] * self.variables
        placed = 0
        for _ in range(self.variables):
            waiting = [j for j in range(self.variables) if not placed >> j & 1]
            child = max(waiting, key=lambda j: self.tables[j, position_of(placed, j)] + self.endings[placed | 1 << j])
            parents[child] = self._best_parents(self.tables[child], child, placed)
            placed |= 1 << child
        scores = [table[position] for table, position in zip(self.tables, parents)]
        return Candidate(-sum(scores), 0, parents, scores, 0, [])

    def _best_rival(self, graph: Candidate, branch: int, floor: float, serial: int) -> Candidate | None:
        """The best graph above `floor` whose parents first differ from this one's at the variable `branch`."""
        banned = [graph.parents[branch]]
        if branch == graph.branch:
            banned += graph.banned
        allowed = self._relative_scores(branch)
        allowed[banned] = -math.inf
        orders.spread_maxima(allowed)

        parents = graph.parents[:branch]
        scores = graph.scores[:branch]
        fixed_sets = np.array(graph.code[:branch], np.int64)
        score, before = orders.best_constrained_order(
            self.tables, fixed_sets, np.array(scores, float), allowed, self.endings, floor
        )
        if score <= floor:
            return None
        for child in range(branch, self.variables):
            table = allowed if child == branch else self.tables[child]
            parents.append(self._best_parents(table, child, int(before[child])))
            scores.append(table[parents[child]])
        return Candidate(-score, serial, parents, scores, branch, banned)

    def top(self, k: int) -> list[Code]:
        """Lawler's scheme: the other graphs are divided by the first variable whose parents differ from the best's."""
        self.resources.check(f"listing {k:,} graphs", "ask for fewer", costs.listing(self.variables, k))
        serials = itertools.count(1)
        queue = [self._best_graph()]
        found = []
        for _ in self.resources.track(range(k), "Next best graphs"):
            if not queue:
                break
            graph = heapq.heappop(queue)
            found.append(graph.code)
            wanted = k - len(found)
            if not wanted:
                break
            for branch in range(graph.branch, self.variables):
                rival = self._best_rival(graph, branch, _score_to_beat(queue, wanted), next(serials))
                if rival is not None:
                    heapq.heappush(queue, rival)
        return found

    def _rivals(self, child: int, sources: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The parent sets that a graph within `margin` of the best may give a variable, and their scores."""
        table = self.tables[child]
        before = sources[sources >> child & 1 == 0]
        best_inside = table[position_of(before, child)]
        through = self._starts[before] + best_inside + self.endings[before | 1 << child]
        least = best_inside[through >= self._starts[-1] - margin].min()
        scores = self._relative_scores(child)
        # A set that one of its own subsets beats is in no best graph.
        positions = np.flatnonzero((scores >= table - margin) & (scores >= least - margin))
        return positions, scores[positions]

    def ties(self, copies: Sequence[np.ndarray] | None = None) -> int:
        """How many graphs share the best score. `copies` says how many parent sets each score stands for."""
        margin = tolerance(sum(self.offsets)) + NUDGE * self.variables**2
        floor = self._starts[-1] - margin
        sources = np.flatnonzero(self._starts + self.endings >= floor)
        parents, scores = zip(*(self._rivals(child, sources, margin) for child in range(self.variables)))
        children = np.repeat(np.arange(self.variables), [len(each) for each in parents])
        advice = "use a prior that tells them apart"
        self.resources.check("counting the tied graphs", advice, costs.counting_ties(len(sources), len(children)))
        ways = [np.ones(len(own)) if copies is None else copies[child][own] for child, own in enumerate(parents)]
        count, largest = orders.count_best_graphs(
            self.tables,
            self._starts,
            self.endings,
            sources,
            children,
            np.concatenate(parents),
            np.concatenate(scores),
            np.concatenate(ways, dtype=float),
            floor,
        )
        if largest > LARGEST_TERM:
            raise OverBudget(f"too many graphs tie to count them exactly: {advice}")
        return round(count)


def _score_to_beat(queue: list[Candidate], wanted: int) -> float:
    """A graph that scores no more than this cannot be among the next `wanted`."""
    if wanted > min(len(queue), MOST_SCANNED):
        return -math.inf
    return -heapq.nsmallest(wanted, queue)[-1].loss
