"""Find-S and candidate elimination on encoded rows. Conjunctions are codes, as in `ConjunctionSet`."""

import bisect
from collections.abc import Sequence

import numpy as np

from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import OverBudget
from epicurus.models.hypotheses import Code

MOST_GENERAL = 5000


def find_s(x: np.ndarray, y: np.ndarray) -> Code:
    """The most specific conjunction that covers the positive rows."""
    positives = x[y == 1]
    if not len(positives):
        return (1,) + (0,) * x.shape[1]
    return (0, *np.where((positives == positives[0]).all(0), positives[0] + 1, 0).tolist())


def covered_negatives(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The negative rows that Find-S's answer covers. There are none exactly when the version space is not empty."""
    empty, *choices = find_s(x, y)
    used = np.flatnonzero(choices)
    return np.flatnonzero((y == 0) & (not empty) & (x[:, used] + 1 == np.array(choices, int)[used]).all(1))


def emptying_row(x: np.ndarray, y: np.ndarray) -> int | None:
    """The first row, from 0, that leaves no consistent conjunction."""

    def emptied(row: int) -> bool:
        return len(covered_negatives(x[: row + 1], y[: row + 1])) > 0

    return bisect.bisect_left(range(len(x)), True, key=emptied) if emptied(len(x) - 1) else None


def general_boundary(x: np.ndarray, y: np.ndarray, radices: Sequence[int]) -> list[Code]:
    """The consistent conjunctions from which no constraint can be dropped, shortest first.

    A conjunction is a bit set of constraints that the positive rows allow, and must hold one that each negative row
    fails: a minimal hitting set, found by specialising against one negative row at a time.
    """
    if len(covered_negatives(x, y)):
        return []
    empty, *specific = find_s(x, y)
    allowed = [(j, c) for j, radix in enumerate(radices) for c in range(1, radix) if empty or specific[j] == c]
    attribute, choice = np.array(allowed, int).reshape(-1, 2).T
    rivals = [_bit_set(attribute == j) for j in attribute]
    fails = distinct_rows(distinct_rows(x[y == 0])[0][:, attribute] + 1 != choice)[0]
    boundary = [0]
    for failed in sorted(map(_bit_set, fails), key=int.bit_count):
        kept = [rule for rule in boundary if rule & failed]
        covering = [rule for rule in boundary if not rule & failed]
        boundary = list(kept)
        for bit in (bit for bit in range(len(allowed)) if covering and failed >> bit & 1):
            blockers = [rule ^ (1 << bit) for rule in kept if rule >> bit & 1]
            free = (rule for rule in covering if not rule & rivals[bit])
            boundary += [rule | 1 << bit for rule in free if all(other & ~rule for other in blockers)]
            if len(boundary) > MOST_GENERAL:
                raise OverBudget(f"the general boundary passes {MOST_GENERAL:,} rules: look at top(k) instead")
    codes = []
    for rule in boundary:
        chosen = dict(pair for bit, pair in enumerate(allowed) if rule >> bit & 1)
        codes.append((0, *(chosen.get(j, 0) for j in range(len(radices)))))
    return sorted(codes, key=lambda code: (np.count_nonzero(code), [-c for c in code])) or [(1, *specific)]


def _bit_set(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
