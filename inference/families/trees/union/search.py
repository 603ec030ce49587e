"""The best trees under a sum of terms, each of which has its own recurrence: score(tree) = log Σ_k exp(score_k(tree)).

The best tree of the sum may be the best of no term, so trees are grown one choice at a time. Each term knows the best
score that an unfinished tree can still reach there, and drops out at a test or a depth that it lacks. The sum of those
bounds every way to finish the tree, so finished trees leave a queue in the order of their scores (the A* search).
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.ranking import NUDGE
from epicurus.models.errors import OverBudget
from epicurus.models.families.trees.hypotheses import children_of
from epicurus.models.hypotheses import Code

from ..choices import STOP, Choices, Node

ROUNDING = NUDGE / 4
"""Scores this close differ by rounding, and not by a split."""
MOST_STEPS = 100_000
"""Choices made without finishing a tree, before the search gives up."""
MOST_TIED_STEPS = 20_000
"""Printing a posterior asks for its ties, so that count gives up sooner."""


class Term(NamedTuple):
    """A tree's score in a term is `offset` plus that of its `choices`. In the whole, choice c is `whole_choices[c]`."""

    offset: float
    choices: Choices
    whole_choices: np.ndarray

    @property
    def best(self) -> float:
        return self.offset + self.choices.scores(self.choices.root, best=True).max()


class _Open(NamedTuple):
    """A place in a code that is still to be filled, and each term's node there: None where it can only be a leaf."""

    place: int
    nodes: tuple[Node | None, ...]


class _Unfinished(NamedTuple):
    bounds: np.ndarray  # By term.
    pending: tuple[_Open, ...]
    splits: tuple[tuple[int, int], ...]  # Each place, with its choice.

    @property
    def future(self) -> Hashable:
        """Trees for which this is equal have the same ways to finish."""
        return tuple(tuple(itertools.compress(each.nodes, self.bounds > -math.inf)) for each in self.pending)


class Search:
    """It looks only at trees that score `floor` or more."""

    def __init__(self, terms: Sequence[Term], floor: float) -> None:
        self.terms = terms
        self.floor = floor
        self._choice_count = 1 + max(int(term.whole_choices.max()) for term in terms)
        self._own_choices = [{whole: own for own, whole in enumerate(term.whole_choices.tolist())} for term in terms]
        self._regrets = [cache(partial(_regrets, term.choices)) for term in terms]
        root = _Open(0, tuple(term.choices.root for term in terms))
        self._start = _Unfinished(np.array([term.best for term in terms]), (root,), ())

    def _steps(self, tree: _Unfinished) -> Iterator[tuple[float, _Unfinished]]:
        """Each way to fill the next place, with its bound."""
        place, nodes = tree.pending[0]
        bounds = np.full((self._choice_count, len(self.terms)), -math.inf)
        for k in np.flatnonzero(tree.bounds > -math.inf).tolist():
            if nodes[k] is None:
                bounds[STOP, k] = tree.bounds[k]
            else:
                bounds[self.terms[k].whole_choices, k] = tree.bounds[k] - self._regrets[k](nodes[k])
        bounds[bounds < self.floor - NEGLIGIBLE] = -math.inf
        totals = np.logaddexp.reduce(bounds, 1)
        for choice in np.flatnonzero((totals >= self.floor) & (totals > -math.inf)).tolist():
            opened = self._opened(tree.pending[0], choice, bounds[choice])
            splits = tree.splits if choice == STOP else (*tree.splits, (place, choice))
            yield totals[choice], _Unfinished(bounds[choice].copy(), (*opened, *tree.pending[1:]), splits)

    def _opened(self, at: _Open, choice: int, bounds: np.ndarray) -> list[_Open]:
        """The places that a choice opens: none, or where rows pass and then where they fail."""
        below: list[Sequence[Node | None]] = []
        for term, own_choices, node, bound in zip(self.terms, self._own_choices, at.nodes, bounds):
            opened = [] if node is None or bound == -math.inf else term.choices.below(node, own_choices[choice])
            below.append(opened or (None, None))
        return [_Open(place, nodes) for place, nodes in zip(children_of(at.place), zip(*below)) if any(nodes)]

    def top(self, k: int, width: int) -> list[Code]:
        """Up to k trees, best first, as codes of this width."""
        found: list[Code] = []
        grown: dict[Hashable, list[np.ndarray]] = defaultdict(list)
        newest_first = itertools.count(0, -1)
        queue = [(0.0, next(newest_first), self._start)]
        steps = 0
        while queue and len(found) < k:
            _, _, tree = heapq.heappop(queue)
            if not tree.pending:
                choice_at = dict(tree.splits)
                found.append(tuple(choice_at.get(place, STOP) for place in range(width)))
                steps = 0
                continue
            # If k trees with the same future are as good in every term, any way to finish this one has k betters.
            rivals = grown[tree.future]
            if len(rivals) >= k and (np.array(rivals) >= tree.bounds - ROUNDING).all(1).sum() >= k:
                continue
            rivals.append(tree.bounds)
            steps += 1
            if steps > MOST_STEPS:
                raise OverBudget("too many trees score nearly alike to rank them: use a smaller max_depth")
            for bound, longer in self._steps(tree):
                heapq.heappush(queue, (-bound, next(newest_first), longer))
        return found

    def count(self) -> int:
        """How many trees reach the floor. Unfinished ones with the same future and the same bounds go on together."""
        total = steps = 0
        level = [(self._start, 1)]
        while level:
            steps += len(level)
            if steps > MOST_TIED_STEPS:
                raise OverBudget("too many trees tie to count them: use a smaller max_depth")
            trees: dict[Hashable, _Unfinished] = {}
            counts: Counter[Hashable] = Counter()
            for tree, count in level:
                for _, longer in self._steps(tree):
                    if longer.pending:
                        key = longer.future, np.round((longer.bounds - self.floor) / NUDGE).tobytes()
                        trees[key] = longer
                        counts[key] += count
                    else:
                        total += count
            level = [(tree, counts[key]) for key, tree in trees.items()]
        return total


def _regrets(choices: Choices, node: Node) -> np.ndarray:
    """How far each choice at a node falls short of the best."""
    scores = choices.scores(node, best=True)
    regrets = scores.max() - scores
    return np.where(regrets < ROUNDING, 0.0, regrets)
