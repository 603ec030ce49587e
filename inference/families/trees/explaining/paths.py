"""The posterior probability of each rule that one row falls under.

A row takes both branches of a test that does not know it.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import Enumeration
from epicurus.models.families.trees import TreeSet
from epicurus.models.families.trees.resolutions import NestedTrees
from epicurus.models.hypotheses import Code
from epicurus.models.settings import narrow

from ..engine import TreeEngine
from .rules import ALWAYS, Rule, Rules

Key = TypeVar("Key")

BEAM_PER_RULE = 10
"""The search keeps this many unfinished rules at each depth, for each rule that is wanted."""
WAYS_PER_BEAM = 8
"""To find them it merges so many times as many of the most probable ways."""
LIGHTEST = 1e-13
"""A rule's weight leaves out any way to it that is less probable than this."""


def paths_of(trees: TreeSet, rules: Rules, engine: Engine, share: float) -> SummedPaths | ListedPaths:
    """The paths under one of the `components` of a posterior over some trees."""
    branches = rules.branches
    if engine.hypotheses is not trees:
        nested = narrow(trees, NestedTrees)
        tests = (nested.whole_choices(_part_of(nested, engine))[1:] - 1).tolist()
        branches = [branches[2 * test + fails] for test in tests for fails in (0, 1)]
    if isinstance(engine, TreeEngine):
        return SummedPaths(engine, share, branches, rules.columns)
    return ListedPaths(listed(engine), share, branches)


class Row(NamedTuple):
    """One row as a component encodes it, and the bits of a rule that are `shown` for it."""

    x: Tensor
    shown: int


def rows_for(trees: TreeSet, engine: Engine, x: Tensor) -> Tensor:
    """Some encoded rows as one of the `components` takes them, which may be with fewer cuts."""
    if engine.hypotheses is trees:
        return x
    nested = narrow(trees, NestedTrees)
    return nested.rows_in_part(_part_of(nested, engine), x)


def _part_of(trees: NestedTrees, engine: Engine) -> int:
    return trees.parts.index(narrow(engine.hypotheses, TreeSet))


def listed(engine: Engine) -> Enumeration[Tensor]:
    """A solution that is not the tree engine's, with each tree's score. On an executor, those stay with the workers."""
    return engine if isinstance(engine, Enumeration) else Enumeration(engine.problem, engine.resources)


def _branches_to(code: Code, node: int) -> Iterable[int]:
    while node:
        node, fails = divmod(node - 1, 2)
        yield 2 * (code[node] - 1) + fails


def heaviest_of(weights: dict[Key, float], count: int) -> list[Key]:
    return heapq.nlargest(count, weights, key=weights.__getitem__)


class ListedPaths:
    """A row's way through the trees, found by sending it down each of them. `share` is the component's."""

    def __init__(self, engine: Enumeration[Tensor], share: float, branches: Sequence[Rule]) -> None:
        self.engine = engine
        self.share = share
        self.branches = branches
        self._all_rules = lru_cache(1)(self._list_rules)

    def _list_rules(self, row: Row) -> dict[Rule, float]:
        engine = self.engine
        trees = narrow(engine.hypotheses, TreeSet)
        by_rule: dict[Rule, float] = defaultdict(float)
        for index, log_posterior in engine.weighted(engine.floor, engine.problem.cells, "Rules"):
            codes = engine.codes(index).cpu()
            leaves, chances = trees.reach(codes, row.x)
            weights = self.share * log_posterior.exp().cpu()[:, None] * chances[..., 0]
            tree, place = weights.nonzero(as_tuple=True)
            reached = zip(codes[tree].tolist(), leaves[tree, place].tolist(), weights[tree, place].tolist())
            for code, leaf, weight in reached:
                rule = reduce(or_, (self.branches[branch] for branch in _branches_to(code, leaf)), ALWAYS)
                by_rule[rule & row.shown] += weight
        return by_rule

    def weights(self, row: Row, rules: Sequence[Rule]) -> list[float]:
        """The probability of this component, and that the row's leaf has each rule."""
        return [self._all_rules(row).get(rule, 0.0) for rule in rules]

    def likely_rules(self, row: Row, count: int, least: float) -> dict[Rule, float]:
        """So many of the heaviest rules, each with its weight."""
        weights = self._all_rules(row)
        return {rule: weights[rule] for rule in heaviest_of(weights, count)}


Way = tuple[int, Rule]
"""The number of one of several searches that go down together, and a rule that it has come to."""


class SummedPaths:
    """The same from the tree engine's sums. A rule and a depth fix a node, so paths merge."""

    def __init__(self, engine: TreeEngine, share: float, branches: Sequence[Rule], columns: Sequence[int]) -> None:
        from .nodes import Nodes  # It loads numba, which is slow.

        self.engine = engine
        self.share = share
        self.branches = branches
        self.columns = columns
        self.nodes = Nodes(engine.sums)

    def _descend(
        self,
        row: Row,
        searches: int,
        tried: Callable[[np.ndarray, list[Way]], np.ndarray],
        kept: Callable[[dict[Way, float], int], list[Way]],
    ) -> dict[Way, float]:
        """The weight with which each search stops under each rule, as it is shown.

        `tried` marks the branches to take, from their weights, ways × branches. `kept` picks the ways to go on from,
        given the levels still to come.
        """
        outcomes = self.engine.hypotheses.tests.outcomes(row.x)[:, 0]
        deepest = self.engine.hypotheses.depth
        stopped: dict[Way, float] = defaultdict(float)
        ways = [(search, ALWAYS) for search in range(searches)]
        weights = np.full(searches, self.share)
        nodes = self.nodes.roots(searches)
        for depth in range(deepest + 1):
            stops, by_branch = self.nodes.chances(depth, nodes, outcomes)
            for (search, rule), weight in zip(ways, (weights * stops).tolist()):
                stopped[search, rule & row.shown] += weight
            flows = weights[:, None] * by_branch
            places, branches = np.nonzero(tried(flows, ways))
            taken = zip(places.tolist(), branches.tolist(), flows[places, branches].tolist())
            reached: dict[Way, float] = defaultdict(float)
            last_steps = {}
            for step, (place, branch, flow) in enumerate(taken):
                search, rule = ways[place]
                longer = search, rule | self.branches[branch]
                reached[longer] += flow
                last_steps[longer] = step
            ways = kept(reached, deepest - depth - 1)
            if not ways:
                break
            steps = [last_steps[way] for way in ways]
            weights = np.array([reached[way] for way in ways])
            nodes = self.nodes.after(depth, nodes[places[steps]], branches[steps])
        return stopped

    def weights(self, row: Row, rules: Sequence[Rule]) -> list[float]:
        """The probability of this component, and that the row's leaf has each rule."""
        if self.share <= LIGHTEST or not rules:
            return [0.0] * len(rules)
        shown = [branch & row.shown for branch in self.branches]
        is_implied = np.array([[branch | rule == rule for branch in shown] for rule in rules], bool)
        tested = [[bits & row.shown for bits in self.columns if bits & rule] for rule in rules]

        def implied(flows: np.ndarray, ways: list[Way]) -> np.ndarray:
            return is_implied[[search for search, _ in ways]] & (flows > LIGHTEST)

        def within_reach(reached: dict[Way, float], levels: int) -> list[Way]:
            def unfinished(search: int, rule: Rule) -> int:
                lacking = rules[search] & ~rule
                return len([bits for bits in tested[search] if lacking & bits])

            return [way for way in reached if len(tested[way[0]]) <= levels or unfinished(*way) <= levels]

        stopped = self._descend(row, len(rules), implied, within_reach)
        return [stopped[way] for way in enumerate(rules)]

    def likely_rules(self, row: Row, count: int, least: float) -> dict[Rule, float]:
        """So many heavy rules, each with the part of its weight that a beam search finds by ways above `least`."""
        if self.share <= least:
            return {}
        beam = BEAM_PER_RULE * count

        def heaviest(flows: np.ndarray, ways: list[Way]) -> np.ndarray:
            heavy = flows[flows > least]
            most = WAYS_PER_BEAM * beam
            return flows > least if len(heavy) <= most else flows >= np.partition(heavy, -most)[-most]

        stopped = self._descend(row, 1, heaviest, lambda reached, _: heaviest_of(reached, beam))
        return {rule: stopped[search, rule] for search, rule in heaviest_of(stopped, count)}
