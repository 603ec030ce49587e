"""Walks over the small subsets of some variables, in which each set reuses the work done for the set that it extends.

Every kernel here takes the sets `forced` + S, where S is each of a walk's subsets of `scope`.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel
from epicurus.inference.families.networks.kernels.counts import record, refine, room_for_counts


class Walk(NamedTuple):
    """Subsets in dictionary order, so each is the latest one of one size smaller, with one later item."""

    items: np.ndarray  # each subset's last item
    sizes: np.ndarray
    firsts: np.ndarray  # sizes × items + 1: how many subsets branch off before each item, at each size


@kernel
def walk(items: int, largest: int) -> Walk:
    """The subsets with at most `largest` members, starting with the empty one."""
    firsts = np.zeros((largest + 1, items + 1), np.int64)
    for size in range(largest - 1, -1, -1):
        for item in range(items):
            firsts[size, item + 1] = firsts[size, item] + 1 + firsts[size + 1, items] - firsts[size + 1, item + 1]
    last_items = np.zeros(1 + firsts[0, items], np.uint8)
    sizes = np.zeros(len(last_items), np.uint8)
    members = np.zeros(largest + 1, np.int64)
    size = 0
    item = 0
    for i in range(1, len(sizes)):
        while item == items or size == largest:
            size -= 1
            item = members[size] + 1
        members[size] = last_items[i] = item
        size += 1
        sizes[i] = size
        item += 1
    return Walk(last_items, sizes, firsts)


@inline
def place_of(subsets: Walk, members: np.ndarray, size: int, without: int) -> int:
    """The position in a walk of the first `size` members, which are ascending, less the item `without`."""
    place = 0
    taken = 0
    after = 0
    for k in range(size):
        if members[k] != without:
            place += 1 + subsets.firsts[taken, members[k]] - subsets.firsts[taken, after]
            after = members[k] + 1
            taken += 1
    return place


@kernel
def list_parents(subsets: Walk, forced: np.ndarray, scope: np.ndarray, empty: int) -> np.ndarray:
    """The members of each set: slots × sets, with `empty` in the slots that are left."""
    parents = np.full((len(forced) + len(subsets.firsts) - 1, len(subsets.sizes)), empty, np.uint8)
    for slot in range(len(forced)):
        parents[slot, 0] = forced[slot]
    for i in range(1, len(subsets.sizes)):
        last = len(forced) + subsets.sizes[i] - 1
        for slot in range(last):
            parents[slot, i] = parents[slot, i - 1]
        parents[last, i] = scope[subsets.items[i]]
    return parents


@kernel
def find_families(subsets: Walk, parents: np.ndarray, child: int) -> np.ndarray:
    """In a walk over all the variables, the position of each parent set, and of it with the child: 2 × sets."""
    empty = subsets.firsts.shape[1] - 1
    places = np.empty((2, parents.shape[1]), np.int64)
    family = np.empty(len(parents) + 1, np.int64)
    for i in range(parents.shape[1]):
        family[0] = child
        size = 1
        while size <= len(parents) and parents[size - 1, i] != empty:
            parent = parents[size - 1, i]
            k = size
            while k and family[k - 1] > parent:
                family[k] = family[k - 1]
                k -= 1
            family[k] = parent
            size += 1
        places[0, i] = place_of(subsets, family, size, child)
        places[1, i] = place_of(subsets, family, size, empty)
    return places


@kernel
def score_counts(
    subsets: Walk,
    forced: np.ndarray,
    scope: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    alphas: np.ndarray,
    spread: bool,
    slope: bool,
    start: int,
    stop: int,
) -> np.ndarray:
    """As `score_sets`, for a stretch of a walk: prior counts × sets. A row with a weight of 0 is left out."""
    largest = len(subsets.firsts) - 1
    root = len(forced)
    partitions, tally = room_for_counts(weights, levels, root + largest + 1)
    scores = np.empty((len(alphas), stop - start))
    large_cells = np.int64(1)

    # The stretch may begin in the middle of the walk, so first come the sets that its first set extends.
    path = np.empty(root + largest, np.int64)
    for depth in range(root):
        path[depth] = forced[depth]
    behind = start
    for size in range(subsets.sizes[start], 0, -1):
        while subsets.sizes[behind] != size:
            behind -= 1
        path[root + size - 1] = scope[subsets.items[behind]]

    for i in range(start, stop):
        size = root + subsets.sizes[i]
        if i:
            path[size - 1] = scope[subsets.items[i]]
        for depth in range(0 if i == start else size - 1, size):
            variable = path[depth]
            is_last = depth + 1 == root + largest
            large_cells = refine(partitions, depth, columns[variable], levels[variable], weights, tally, is_last)
        record(tally, large_cells, alphas, partitions.table_size[size] if spread else 1.0, slope, scores[:, i - start])
    return scores


@kernel
def eliminate(subsets: Walk, forced: np.ndarray, scope: np.ndarray, matrix: np.ndarray, target: int) -> np.ndarray:
    """For each set S, log det matrix[S, S], and what is left of matrix[target, target] given S: 2 × sets.

    Taking in a variable p leaves the Schur complement M[j, k] - M[j, p] M[p, k] / M[p, p]. Only its diagonal is kept,
    with the rows M[p] of the variables taken so far. The matrix may be complex, to find a derivative.
    """
    root = len(forced)
    depths = root + len(subsets.firsts) - 1
    last = root + len(scope)
    variables = np.empty(last + 1, np.int64)
    rows = np.empty((depths, last + 1), matrix.dtype)
    diagonals = np.empty((depths + 1, last + 1), matrix.dtype)
    inverses = np.empty(depths, matrix.dtype)
    log_determinants = np.zeros(depths + 1, matrix.dtype)
    for k in range(last + 1):
        variables[k] = forced[k] if k < root else target if k == last else scope[k - root]
        diagonals[0, k] = matrix[variables[k], variables[k]]

    found = np.empty((2, len(subsets.sizes)), matrix.dtype)
    for i in range(len(subsets.sizes)):
        size = root + subsets.sizes[i]
        for depth in range(size - 1 if i else 0, size):
            taken = root + subsets.items[i] if i else depth
            inverses[depth] = 1 / diagonals[depth, taken]
            log_determinants[depth + 1] = log_determinants[depth] + np.log(diagonals[depth, taken])
            for k in range(last if depth + 1 == depths else taken + 1, last + 1):
                entry = matrix[variables[taken], variables[k]]
                for earlier in range(depth):
                    entry -= rows[earlier, taken] * rows[earlier, k] * inverses[earlier]
                rows[depth, k] = entry
                diagonals[depth + 1, k] = diagonals[depth, k] - entry * entry * inverses[depth]
        found[0, i] = log_determinants[size]
        found[1, i] = diagonals[size, last]
    return found
