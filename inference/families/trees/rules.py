"""The paths of one row. A *rule* is the set of tests on the way to its leaf, in whatever order they were made."""

from __future__ import annotations

import heapq
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import Enumeration
from epicurus.models.families.trees import TreeSet
from epicurus.models.settings import narrow

from .engine import TreeEngine

if TYPE_CHECKING:
    from .choices import Node

Rule = frozenset[int]

TESTS_TRIED = 30
"""The search goes on from a node by this many of its most probable tests."""
BEAM_PER_RULE = 10
"""It keeps this many unfinished rules at each depth, for each rule that is wanted."""


class _Unfinished(NamedTuple):
    node: Node | None
    weight: float


def paths_of(engine: Engine, x: Tensor) -> SummedPaths | ListedPaths:
    """The paths of the one row in x, under a posterior with one prior."""
    if isinstance(engine, TreeEngine):
        return SummedPaths(engine, x)
    # On an executor, the scores stayed with the workers.
    return ListedPaths(engine if isinstance(engine, Enumeration) else Enumeration(engine.problem, engine.resources), x)


class ListedPaths:
    """One row's way through the trees, found by sending it down each of them."""

    def __init__(self, engine: Enumeration[Tensor], x: Tensor) -> None:
        self.engine = engine
        self.x = x
        trees = narrow(engine.hypotheses, TreeSet)
        self._weights: dict[Rule, float] = defaultdict(float)
        for index, log_posterior in engine.weighted(engine.floor, trees.width, "Rules"):
            rules = trees.tests_on_path(engine.codes(index).cpu(), x[0])
            for rule, weight in zip(rules, log_posterior.exp().tolist()):
                self._weights[rule] += weight

    def weight(self, rule: Rule) -> float:
        """The posterior probability that just these tests lead to the row's leaf."""
        return self._weights.get(rule, 0.0)

    def likely_rules(self, count: int) -> list[Rule]:
        """So many of the heaviest rules."""
        return heapq.nlargest(count, self._weights, key=self.weight)

    def expected_variance(self) -> float:
        """The posterior mean of the variance that the row's leaf predicts."""
        engine = self.engine
        total = 0.0
        for index, log_posterior in engine.weighted(engine.floor, engine.problem.cells, "Variances"):
            predictive = narrow(engine.problem.predictive(engine.codes(index), self.x), Distribution)
            total += (log_posterior.exp() @ predictive.variance).item()
        return total


class SummedPaths:
    """The same from the tree engine's sums. A node of None is one that can only be a leaf."""

    def __init__(self, engine: TreeEngine, x: Tensor) -> None:
        self.engine = engine
        self.x = x
        self.choices = engine.choices()
        self.passes = engine.hypotheses.tests.passes(x)[:, 0]
        self._chances: dict[Node | None, tuple[float, np.ndarray]] = {None: (1.0, np.zeros(len(self.passes)))}
        self._weights: dict[tuple[Node | None, Rule], float] = {}

    def _chances_at(self, node: Node | None) -> tuple[float, np.ndarray]:
        """The posterior probability of stopping at a node, and of each test there."""
        if node is not None and node not in self._chances:
            scores = self.choices.scores(node)
            chances = np.exp(scores - np.logaddexp.reduce(scores))
            self._chances[node] = float(chances[0]), chances[1:]
        return self._chances[node]

    def _after(self, node: Node | None, test: int) -> Node | None:
        """Where a test sends the row."""
        children = [] if node is None else self.choices.below(node, 1 + test)
        if not children:
            return None
        return children[0] if self.passes[test] else children[1]

    def weight(self, rule: Rule) -> float:
        """The posterior probability that just these tests lead to the row's leaf."""
        return self._weight_from(self.choices.root, rule)

    def _weight_from(self, node: Node | None, rule: Rule) -> float:
        """weight(node, rule) = Σ over the rule's tests t of P(t | node) · weight(where t leads, the rule without t)."""
        stop, splits = self._chances_at(node)
        if not rule:
            return stop
        if (node, rule) not in self._weights:
            possible = [test for test in rule if splits[test] > 0]
            terms = [splits[test] * self._weight_from(self._after(node, test), rule - {test}) for test in possible]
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
                tried = min(TESTS_TRIED, int(np.count_nonzero(splits)))
                for test in np.argsort(-splits, kind="stable")[:tried].tolist():
                    longer = rule | {test}
                    weights[longer] = weights.get(longer, 0.0) + weight * splits[test]
                    last_steps[longer] = node, test
            kept = heapq.nlargest(BEAM_PER_RULE * count, weights, key=weights.__getitem__)
            beam = {rule: _Unfinished(self._after(*last_steps[rule]), weights[rule]) for rule in kept}
        return heapq.nlargest(count, finished, key=finished.__getitem__)

    def expected_variance(self) -> float:
        """The posterior mean of the variance that the row's leaf predicts."""
        return self.engine.expected_variance(self.x).item()
