"""Single trees out of the sums: the best ones, exact draws, ties, and the paths of one row."""

import itertools
import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.k_best import best_first
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.models.errors import OverBudget
from epicurus.models.hypotheses import Code

from .kernels import fringe
from .sums import Sums

Node = tuple[int, int, int]
"""A depth, a stored cell, and one level below the fringe the side of that cell, or else -1."""
TOTAL, BEST = 0, 1
MOST_TIED_CELLS = 100_000


class Choices:
    """At each node, choice 0 is to stop and choice 1 + t is to split by test t."""

    def __init__(self, sums: Sums) -> None:
        self.sums, self.forest = sums, sums.forest
        self.root: Node = (0, 0, -1)
        self._opened = lru_cache(maxsize=64)(self._open)

    def _open(self, cell: int) -> tuple[int, fringe.Scratch]:
        data, levels, prior, scratch = self.sums.local(self.forest.fringe)
        groups = fringe.open_cell(self.forest.cells.bits[self.forest.fringe][cell], data, levels, scratch)
        fringe.weigh(groups, data, prior, scratch)
        return groups, scratch

    def scores(self, node: Node, kind: int) -> np.ndarray:
        """The log total, or the log best, of the trees that start with each choice."""
        depth, cell, side = node
        if depth < self.forest.fringe:
            scores = self.sums.scores(depth, np.array([cell]), kind)[0]
        else:
            groups, s = self._opened(cell)
            scores, valid = np.full(1 + self.forest.tests, -math.inf), np.flatnonzero(s.group >= 0)
            if side < 0:
                sides = s.weights[2, : 2 * groups] + (0 if kind == BEST else np.log(s.weights[3, : 2 * groups]))
                below = sides[:groups] + sides[groups:]
            else:
                below = s.splits[:groups, side]
            scores[0], scores[1 + valid] = (
                s.weights[0, side],
                s.weights[1, side] + below[s.group[valid] % max(groups, 1)],
            )
        scores[1:] -= NUDGE * (kind == BEST)
        return scores

    def below(self, node: Node, choice: int) -> list[Node]:
        """The nodes that a choice opens: where rows pass, then where they fail. Forced leaves are left out."""
        depth, cell, _ = node
        if not choice or depth + 1 == self.forest.depth:
            return []
        if depth < self.forest.fringe:
            return [(depth + 1, child, -1) for child in self.forest.cells.children[depth][cell, choice - 1].tolist()]
        groups, s = self._opened(cell)
        side = int(s.group[choice - 1])
        return [(depth + 1, cell, side), (depth + 1, cell, (side + groups) % (2 * groups))]

    def top(self, k: int) -> list[Code]:
        def options(node: Node) -> tuple[np.ndarray, Callable[[int], list[Node]]]:
            return self.scores(node, BEST), lambda choice: self.below(node, choice)

        codes = []
        for derivation in itertools.islice(best_first(self.root, options), k):
            code, places = [0] * max(2**self.forest.depth - 1, 1), [0]
            for node, choice in derivation:
                code[place := places.pop()] = choice
                places += [2 * place + 2, 2 * place + 1] if self.below(node, choice) else []
            codes.append(tuple(code))
        return codes

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """Draws that stand at the same node are advanced together."""
        codes = np.zeros((n, max(2**self.forest.depth - 1, 1)), np.int64)

        def advance(node: Node, slots: list[tuple[int, int]], waiting: dict[Node, list[tuple[int, int]]]) -> None:
            for (tree, place), choice in zip(slots, draw(self.scores(node, TOTAL), len(slots), generator).tolist()):
                codes[tree, place] = choice
                for offset, child in enumerate(self.below(node, choice), 1):
                    waiting.setdefault(child, []).append((tree, 2 * place + offset))

        level = {self.root: [(tree, 0) for tree in range(n)]}
        for _ in range(self.forest.fringe):
            level, above = {}, level
            for node, slots in above.items():
                advance(node, slots, level)
        for node, slots in self.forest.resources.track(level.items(), "Drawing trees"):
            sides: dict[Node, list[tuple[int, int]]] = {}
            advance(node, slots, sides)
            for side, slots_there in sides.items():
                advance(side, slots_there, {})
        return list(map(tuple, codes.tolist()))

    def ties(self) -> int:
        margin = tolerance(self.sums.log_total)

        @cache
        def count(node: Node) -> int:
            if count.cache_info().currsize > MOST_TIED_CELLS:
                raise OverBudget("too many trees tie to count them: use a prior that tells them apart, such as Cart()")
            scores = self.scores(node, BEST)
            tied = np.flatnonzero(scores >= scores.max() - margin).tolist()
            return sum(math.prod(map(count, self.below(node, choice))) for choice in tied)

        return count(self.root)

    def rules(self, passes: np.ndarray, paths: int) -> dict[frozenset[int], float]:
        """For one row: the tests on its most probable paths, and the probability that just those lead to its leaf."""

        @cache
        def log_chances(node: Node) -> np.ndarray:
            scores = self.scores(node, TOTAL)
            return scores - np.logaddexp.reduce(scores)

        def step(node: Node, test: int) -> Node | None:
            children = self.below(node, test + 1)
            return children[not passes[test]] if children else None

        @cache
        def weight(node: Node | None, tests: frozenset[int]) -> float:
            if node is None or not tests:
                return float(not tests) if node is None else math.exp(log_chances(node)[0])
            chances = np.exp(log_chances(node)[1:])
            return sum(chances[t] * weight(step(node, t), tests - {t}) for t in tests if chances[t] > 0)

        # A beam keeps the heaviest sets of tests at each depth, merging their orders.
        beam: dict[frozenset[int], tuple[Node | None, float]] = {frozenset(): (self.root, 1.0)}
        ends: dict[frozenset[int], float] = {}
        while beam:
            masses: dict[frozenset[int], float] = {}
            arrivals: dict[frozenset[int], tuple[Node, int]] = {}
            for tests, (node, mass) in beam.items():
                chances = np.ones(1) if node is None else np.exp(log_chances(node))
                ends[tests] = mass * chances[0]
                for test in np.argsort(-chances[1:], kind="stable")[: min(30, np.count_nonzero(chances[1:]))].tolist():
                    masses[tests | {test}] = masses.get(tests | {test}, 0.0) + mass * chances[1 + test]
                    arrivals[tests | {test}] = node, test  # type: ignore[assignment]
            kept = sorted(masses, key=masses.__getitem__, reverse=True)[: 10 * paths]
            beam = {tests: (step(*arrivals[tests]), masses[tests]) for tests in kept}
        return {tests: weight(self.root, tests) for tests in sorted(ends, key=ends.__getitem__, reverse=True)[:paths]}
