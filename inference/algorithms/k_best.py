"""The best hypotheses, in order, from any recurrence that builds a hypothesis by a series of choices.

A *node* is a part of the hypothesis that is still undecided, such as a subtree. A choice at a node opens other nodes,
or none. A *derivation* makes one choice at the root and at every node that is opened. The caller has already solved

    best(node) = max over choices of [score(choice) + Σ best(opened node)]
"""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import TypeAlias, TypeVar

import numpy as np

Node = TypeVar("Node", bound=Hashable)
Item = TypeVar("Item")

Choices: TypeAlias = tuple[np.ndarray, Callable[[int], Sequence[Node]]]
"""At a node: the best score reachable by each choice, and the function from a choice to the nodes that it opens."""

Stack: TypeAlias = tuple[Item, "Stack[Item]"] | None
"""The top item and the rest, or None if empty. Derivations share what they have in common, and nothing is copied."""


def best_first(root: Node, options: Callable[[Node], Choices[Node]]) -> Iterator[list[tuple[Node, int]]]:
    """Every derivation of finite score, best first, as (node, choice) pairs in depth-first order.

    The regret of a choice is how far it falls short of the node's best, and

        score(derivation) = best(root) - Σ regret(choice)

    So the next best differs from an earlier one at one node, and takes the best choice from there on.
    """

    @cache
    def ranked(node: Node) -> tuple[list[int], list[float], Callable[[int], Sequence[Node]]]:
        """The possible choices, best first; their regrets; and what each opens."""
        scores, opened = options(node)
        possible = np.count_nonzero(scores > -math.inf)
        order = np.argsort(-scores, kind="stable")[:possible]
        regrets = scores[order[:1]] - scores[order]
        return order.tolist(), regrets.tolist(), opened

    possible_at_root, _, _ = ranked(root)
    if not possible_at_root:
        return

    # Each entry is an unfinished derivation: the regret that it will end with, a number that puts the newest of equals
    # first, its regret so far, the rank of the choice to make next, the choices made, and the nodes still open.
    queue: list[tuple[float, int, float, int, Stack[tuple[Node, int]], Stack[Node]]]
    tie_breakers = itertools.count(0, -1)
    queue = [(0.0, next(tie_breakers), 0.0, 0, None, (root, None))]
    while queue:
        _, _, regret, rank, made, pending = heapq.heappop(queue)
        while pending:
            node, rest = pending
            order, regrets, opened = ranked(node)
            if rank + 1 < len(order):
                runner_up = (regret + regrets[rank + 1], next(tie_breakers), regret, rank + 1, made, pending)
                heapq.heappush(queue, runner_up)
            regret += regrets[rank]
            choice = order[rank]
            made = ((node, choice), made)
            pending = rest
            for child in reversed(opened(choice)):
                pending = (child, pending)
            rank = 0
        yield _oldest_first(made)


def _oldest_first(stack: Stack[Item]) -> list[Item]:
    items = []
    while stack:
        item, stack = stack
        items.append(item)
    return items[::-1]
