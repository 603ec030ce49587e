"""A network's edges as links: one for each pair of columns, whichever way it runs."""

from collections.abc import Hashable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

SETTLED = 0.9
"""A link is given a direction only if that has at least this share of its probability."""
PROBABLY_LINKED = 0.5
SAME_TO_PLACES = 9


class Link(NamedTuple):
    """`probability` is that of an edge either way. `forward` is the share of it that runs from `start` to `end`."""

    start: Hashable
    end: Hashable
    probability: float
    forward: float
    is_directed: bool

    def __str__(self) -> str:
        return f"{self.start} {'->' if self.is_directed else '--'} {self.end}"


def _needed_shares(chances: np.ndarray) -> np.ndarray:
    """For each column, the share of a link's probability that settles its direction.

    A chain or a star of n columns is n graphs that no data tells apart, and all but one of them point into a given end.
    So a share of 1 - 1/n comes from counting alone, and the other direction must be twice as rare as that leaves it.
    """
    _, groups = scipy.sparse.csgraph.connected_components(chances + chances.T >= PROBABLY_LINKED, directed=False)
    sizes = np.bincount(groups)[groups]
    return np.maximum(SETTLED, 1 - 1 / (2 * sizes))


def links_of(edges: pd.DataFrame, least: float) -> list[Link]:
    """From the probability of each edge, parent × child, to the links of at least some probability, best first."""
    chances = edges.to_numpy()
    needed = _needed_shares(chances)
    links = []
    for i, j in combinations(range(len(edges)), 2):
        total = chances[i, j] + chances[j, i]
        if total < least or total == 0:
            continue
        start, end = (j, i) if round(chances[j, i] - chances[i, j], SAME_TO_PLACES) > 0 else (i, j)
        forward = chances[start, end] / total
        is_directed = bool(forward >= max(needed[i], needed[j]))
        links.append(Link(edges.index[start], edges.index[end], min(total, 1.0), forward, is_directed))
    return sorted(links, key=lambda link: -round(link.probability, SAME_TO_PLACES))
