"""Single trees out of the sums: the best ones, exact draws, and the number that tie."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.k_best import best_first
from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.models.errors import OverBudget
from epicurus.models.families.trees.hypotheses import children_of, code_width
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import Lock

from .kernels.fringe import new_solved, solve_cells
from .kernels.layout import INVALID, WHOLE, Scratch
from .sums import Sums

STOP = 0
"""The choice of a leaf. Choice 1 + t is to split by test t, just as in a tree's code."""
MOST_OPEN_CELLS = 64
MOST_TIED_NODES = 100_000
MOST_KEPT = 1 << 14
"""The search for more trees than this is not kept afterwards, as it holds kilobytes for each."""


class Node(NamedTuple):
    """Where a choice is made: a stored cell, or one level below the fringe, a side of one."""

    depth: int
    cell: int
    side: int = WHOLE


Waiting = dict[Node, list[tuple[int, int]]]
"""At each node: the draws that have come to it, each with the place in its code that the choice will fill."""


class Choices:
    """The choices at every node, with their scores. It keeps the cells that it last opened, which can be large."""

    root = Node(depth=0, cell=0)

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self.recurrence = sums.recurrence
        self._opened = lru_cache(MOST_OPEN_CELLS)(partial(_open, sums))

    def scores(self, node: Node, best: bool = False) -> np.ndarray:
        """The log total, or the log best, of the subtrees that start with each choice."""
        if node.depth < self.recurrence.fringe:
            scores = self.sums.scores(node.depth, np.array([node.cell]), best)[0]
        else:
            scores = self._scores_in_open_cell(node, best)
        if best:
            scores[1:] -= NUDGE
        return scores

    def _scores_in_open_cell(self, node: Node, best: bool) -> np.ndarray:
        groups, scratch = self._opened(node.cell)
        weights = scratch.weights
        if node.side == WHOLE:
            by_side = weights.log_best[: 2 * groups]
            if not best:
                by_side = by_side + np.log(weights.total_over_best[: 2 * groups])
            by_group = by_side[:groups] + by_side[groups:]
        else:
            by_group = scratch.scores.splits[:groups, node.side]
            if scratch.scores.plain[0]:
                by_group = np.log(by_group, out=np.full(groups, -math.inf), where=by_group > 0)
        side_of_test = scratch.groups.side_of_test
        valid = np.flatnonzero(side_of_test != INVALID)
        scores = np.full(1 + self.recurrence.tests, -math.inf)
        scores[STOP] = weights.log_stop[node.side]
        scores[1 + valid] = weights.log_split[node.side] + by_group[side_of_test[valid] % max(groups, 1)]
        return scores

    def opens_nodes(self, node: Node, choice: int) -> bool:
        """Whether anything is left to choose below a choice. At the greatest depth, nodes can only be leaves."""
        return choice != STOP and node.depth + 1 < self.recurrence.depth

    def below(self, node: Node, choice: int) -> list[Node]:
        """The nodes that a choice opens: none, or where rows pass and then where they fail."""
        if not self.opens_nodes(node, choice):
            return []
        if node.depth < self.recurrence.fringe:
            children = self.recurrence.cells.children[node.depth][node.cell, choice - 1]
            return [Node(node.depth + 1, child) for child in children.tolist()]
        groups, scratch = self._opened(node.cell)
        passing = int(scratch.groups.side_of_test[choice - 1])
        failing = (passing + groups) % (2 * groups)
        return [Node(node.depth + 1, node.cell, side) for side in (passing, failing)]

    def best_first(self) -> Iterator[Code]:
        """Every tree, from the best down."""

        def options(node: Node) -> tuple[np.ndarray, Callable[[int], list[Node]]]:
            return self.scores(node, best=True), partial(self.below, node)

        for derivation in best_first(self.root, options):
            code = [STOP] * code_width(self.recurrence.depth)
            places = [0]  # A stack, since the choices come depth first.
            for node, choice in derivation:
                place = places.pop()
                code[place] = choice
                if self.opens_nodes(node, choice):
                    places.extend(reversed(children_of(place)))
            yield tuple(code)

    def close_cells(self) -> None:
        """Free the cells that are open. One that is needed later is opened again."""
        self._opened.cache_clear()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """n independent draws. Those that stand at the same node are advanced together."""
        codes = np.zeros((n, code_width(self.recurrence.depth)), np.int64)

        def advance(level: Waiting) -> Waiting:
            next_level: Waiting = defaultdict(list)
            for node, waiting in level.items():
                choices = draw(self.scores(node), len(waiting), generator).tolist()
                for (tree, place), choice in zip(waiting, choices):
                    codes[tree, place] = choice
                    for child, child_place in zip(self.below(node, choice), children_of(place)):
                        next_level[child].append((tree, child_place))
            return next_level

        level: Waiting = {self.root: [(tree, 0) for tree in range(n)]}
        for _ in range(self.recurrence.fringe):
            level = advance(level)
        # Both levels below a cell of the fringe are drawn while that cell is open.
        for node, waiting in self.recurrence.resources.track(level.items(), "Drawing trees"):
            sides = advance({node: waiting})
            advance(sides)
        return [tuple(code) for code in codes.tolist()]

    def ties(self) -> int:
        """How many trees score as well as the best: ties(node) = Σ over its best choices of Π ties(opened node)."""
        margin = tolerance(self.sums.log_total)

        @cache
        def count(node: Node) -> int:
            if count.cache_info().currsize > MOST_TIED_NODES:
                raise OverBudget("too many trees tie to count them: use a prior that tells them apart, such as Cart()")
            scores = self.scores(node, best=True)
            tied = np.flatnonzero(scores >= scores.max() - margin).tolist()
            return sum(math.prod(map(count, self.below(node, choice))) for choice in tied)

        return count(self.root)


class Ranking:
    """The best trees found so far, with the search that found them, so that asking for more only goes on with it."""

    def __init__(self, sums: Sums) -> None:
        self._choices = Choices(sums)
        self._lock = Lock()
        self._start_again()

    def _start_again(self) -> None:
        self._found: list[Code] = []
        self._search = self._choices.best_first()

    def __reduce__(self) -> tuple[type["Ranking"], tuple[Sums]]:
        """A search under way cannot be pickled, so a copy starts again."""
        return Ranking, (self._choices.sums,)

    def top(self, k: int) -> list[Code]:
        """The k best trees."""
        with self._lock:
            try:
                self._found.extend(itertools.islice(self._search, max(k - len(self._found), 0)))
            except BaseException:  # A generator that Ctrl-C has stopped would seem to have no more trees.
                self._start_again()
                raise
            finally:
                self._choices.close_cells()
            best = self._found[:k]
            if len(self._found) > MOST_KEPT:
                self._start_again()
            return best


def _open(sums: Sums, cell: int) -> tuple[int, Scratch]:
    """A cell of the fringe, scored and weighed, with its number of groups."""
    fringe = sums.recurrence.fringe
    training, levels, prior, scratch, _ = sums.workspace(fringe)
    bits = sums.recurrence.cells.bits[fringe][cell : cell + 1]
    groups = solve_cells(bits, training, levels, prior[None], scratch, new_solved(priors=1, cells=1))
    return groups, scratch
