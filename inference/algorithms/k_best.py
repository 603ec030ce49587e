"""The best hypotheses, in order, from any recurrence that builds a hypothesis by a series of choices."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

Options = Callable[[Any], tuple[np.ndarray, Callable[[int], Sequence[Hashable]]]]
"""For a node: the best score reachable by each choice, and the function from a choice to the nodes that it opens."""


def best_first(root: Hashable, options: Options) -> Iterator[list[tuple[Any, int]]]:
    """Every derivation of finite score, best first, as (node, choice) pairs in depth-first order.

    The regret of a choice is how far it falls short of the node's best. A derivation's regrets add up to its distance
    from the optimum, so the next best differs from an earlier one at one node and is greedy from there on.
    """

    @cache
    def ranked(node: Hashable) -> tuple[list[int], list[float], Callable[[int], Sequence[Hashable]]]:
        scores, opened = options(node)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > -math.inf)]
        return order.tolist(), (scores[order[:1]] - scores[order]).tolist(), opened

    serial = itertools.count()
    # Choices made and nodes still open are linked lists, so that derivations share them.
    queue: list[tuple[float, int, float, int, Any, Any]] = [(0.0, next(serial), 0.0, 0, None, (root, None))]
    while queue:
        _, _, regret, rank, made, pending = heapq.heappop(queue)
        while pending:
            node, rest = pending
            order, regrets, opened = ranked(node)
            if rank + 1 < len(order):
                heapq.heappush(queue, (regret + regrets[rank + 1], -next(serial), regret, rank + 1, made, pending))
            regret, made, pending = regret + regrets[rank], ((node, order[rank]), made), rest
            for child in reversed(opened(order[rank])):
                pending = (child, pending)
            rank = 0
        choices = []
        while made:
            choice, made = made
            choices.append(choice)
        yield choices[::-1]
