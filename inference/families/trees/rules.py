"""The paths of one row. A *rule* is the set of branches on the way to a leaf, in whatever order they were taken.

A *branch* is 2 · test, plus 1 for the rows that fail it. A row takes both branches of a test that does not know it.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import Enumeration
from epicurus.models.data.questions import UNKNOWN
from epicurus.models.families.trees import TreeSet
from epicurus.models.hypotheses import Code
from epicurus.models.settings import narrow

from .engine import TreeEngine

if TYPE_CHECKING:
    from .choices import Node

Rule = frozenset[int]

BRANCHES_TRIED = 30
"""The search goes on from a node by this many of its most probable branches."""
BEAM_PER_RULE = 10
"""It keeps this many unfinished rules at each depth, for each rule that is wanted."""


class _Unfinished(NamedTuple):
    node: Node | None
    weight: float


def paths_of(engine: Engine, x: Tensor) -> SummedPaths | ListedPaths:
    """The paths of the one row in x, under a posterior with one prior."""
    return SummedPaths(engine, x) if isinstance(engine, TreeEngine) else ListedPaths(listed(engine), x)


def listed(engine: Engine) -> Enumeration[Tensor]:
    """A solution that is not the tree engine's, with each tree's score. On an executor, those stay with the workers."""
    return engine if isinstance(engine, Enumeration) else Enumeration(engine.problem, engine.resources)


def _rule_to(code: Code, node: int) -> Rule:
    """The branches from a tree's root to one of its nodes."""
    branches = []
    while node:
        node, fails = divmod(node - 1, 2)
        branches.append(2 * (code[node] - 1) + fails)
    return Rule(branches)


class ListedPaths:
    """One row's way through the trees, found by sending it down each of them."""

    def __init__(self, engine: Enumeration[Tensor], x: Tensor) -> None:
        self.engine = engine
        self.x = x
        trees = narrow(engine.hypotheses, TreeSet)
        self._weights: dict[Rule, float] = defaultdict(float)
        for index, log_posterior in engine.weighted(engine.floor, engine.problem.cells, "Rules"):
            codes = engine.codes(index).cpu()
            leaves, chances = trees.reach(codes, x)
            weights = log_posterior.exp().cpu()[:, None] * chances[..., 0]
            tree, place = weights.nonzero(as_tuple=True)
            reached = zip(codes[tree].tolist(), leaves[tree, place].tolist(), weights[tree, place].tolist())
            for code, leaf, weight in reached:
                self._weights[_rule_to(code, leaf)] += weight

    def weight(self, rule: Rule) -> float:
        """The posterior probability that just these branches lead to the row's leaf."""
        return self._weights.get(rule, 0.0)

    def likely_rules(self, count: int) -> list[Rule]:
        """So many of the heaviest rules."""
        return heapq.nlargest(count, self._weights, key=self.weight)

    def expected_variance(self) -> float:
        """The posterior mean of the variance that the row's leaf predicts."""
        engine = self.engine
        total = 0.0
        for index, log_posterior in engine.weighted(engine.floor, engine.problem.cells, "Variances"):
            total += (log_posterior.exp() @ engine.problem.uncertainty(engine.codes(index), self.x)).item()
        return total


class SummedPaths:
    """The same from the tree engine's sums. A node of None is one that can only be a leaf."""

    def __init__(self, engine: TreeEngine, x: Tensor) -> None:
        self.engine = engine
        self.x = x
        self.choices = engine.choices()
        self.outcomes = engine.hypotheses.tests.outcomes(x)[:, 0]
        only_a_leaf = 1.0, np.zeros(2 * len(self.outcomes))
        self._chances: dict[Node | None, tuple[float, np.ndarray]] = {None: only_a_leaf}
        self._weights: dict[tuple[Node | None, Rule], float] = {}

    def _chances_at(self, node: Node | None) -> tuple[float, np.ndarray]:
        """The posterior probability that the row stops at a node, and that it takes each branch there."""
        if node is not None and node not in self._chances:
            scores = self.choices.scores(node)
            chances = np.exp(scores - np.logaddexp.reduce(scores))
            unknown = self.outcomes == UNKNOWN
            passing = (
                np.where(unknown, self.choices.passing_shares(node), self.outcomes) if unknown.any() else self.outcomes
            )
            by_branch = chances[1:, None] * np.column_stack([passing, 1 - passing])
            self._chances[node] = float(chances[0]), by_branch.ravel()
        return self._chances[node]

    def _after(self, node: Node | None, branch: int) -> Node | None:
        """Where a branch leads."""
        test, fails = divmod(branch, 2)
        children = [] if node is None else self.choices.below(node, 1 + test)
        return children[fails] if children else None

    def weight(self, rule: Rule) -> float:
        """The posterior probability that just these branches lead to the row's leaf."""
        return self._weight_from(self.choices.root, rule)

    def _weight_from(self, node: Node | None, rule: Rule) -> float:
        """weight(node, rule) = Σ over the rule's branches b of P(b | node) · weight(where b leads, the rule less b)."""
        stop, splits = self._chances_at(node)
        if not rule:
            return stop
        if (node, rule) not in self._weights:
            possible = [branch for branch in rule if splits[branch] > 0]
            terms = [splits[each] * self._weight_from(self._after(node, each), rule - {each}) for each in possible]
            self._weights[node, rule] = float(sum(terms))
        return self._weights[node, rule]

    def likely_rules(self, count: int) -> list[Rule]:
        """So many heavy rules, by a beam search that merges the orders of the same tests."""
        beam = {Rule(): _Unfinished(self.choices.root, 1.0)}
        finished: dict[Rule, float] = {}
        while beam:
            weights: dict[Rule, float] = {}
            last_steps: dict[Rule, tuple[Node | None, int]] = {}
            for rule, (node, weight) in beam.items():
                stop, splits = self._chances_at(node)
                finished[rule] = weight * stop
                tried = min(BRANCHES_TRIED, int(np.count_nonzero(splits)))
                for branch in np.argsort(-splits, kind="stable")[:tried].tolist():
                    longer = rule | {branch}
                    weights[longer] = weights.get(longer, 0.0) + weight * splits[branch]
                    last_steps[longer] = node, branch
            kept = heapq.nlargest(BEAM_PER_RULE * count, weights, key=weights.__getitem__)
            beam = {rule: _Unfinished(self._after(*last_steps[rule]), weights[rule]) for rule in kept}
        return heapq.nlargest(count, finished, key=finished.__getitem__)

    def expected_variance(self) -> float:
        """The posterior mean of the variance that the row's leaf predicts."""
        return self.engine.expected_variance(self.x).item()
