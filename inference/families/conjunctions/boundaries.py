"""Find-S and candidate elimination on encoded rows. Conjunctions are codes, as in `ConjunctionSet`."""

import bisect
from collections.abc import Sequence

import numpy as np

from epicurus.inference.algorithms.bit_sets import as_int
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.errors import OverBudget
from epicurus.models.families.conjunctions import FREE, empty_concept
from epicurus.models.hypotheses import Code

MOST_GENERAL = 5000
"""The general boundary can grow exponentially, and each new rule is compared with the others."""


def find_s(x: np.ndarray, y: np.ndarray) -> Code:
    """The most specific conjunction that covers the positive rows."""
    positives = x[y == 1]
    if not len(positives):
        return empty_concept(x.shape[1])
    is_shared = (positives == positives[0]).all(0)
    return (0, *np.where(is_shared, positives[0] + 1, FREE).tolist())


def covered_negatives(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The negative rows that Find-S's answer covers. There are none exactly when the version space is not empty."""
    is_empty, *choices = find_s(x, y)
    if is_empty:
        return np.zeros(0, np.int64)
    constrained = np.flatnonzero(choices)
    is_covered = (x[:, constrained] + 1 == np.array(choices, int)[constrained]).all(1)
    return np.flatnonzero(is_covered & (y == 0))


def emptying_row(x: np.ndarray, y: np.ndarray) -> int | None:
    """The first row, from 0, that leaves no consistent conjunction."""

    def is_empty_after(row: int) -> bool:
        return len(covered_negatives(x[: row + 1], y[: row + 1])) > 0

    if not is_empty_after(len(x) - 1):
        return None
    return bisect.bisect_left(range(len(x)), True, key=is_empty_after)


def general_boundary(x: np.ndarray, y: np.ndarray, radices: Sequence[int]) -> list[Code]:
    """The members of a version space that is not empty from which no constraint can be dropped, shortest first.

    A rule is a bit set of the constraints that the positive rows allow, and must hold one that each negative row
    fails: a minimal hitting set, found by specialising against one negative row at a time.
    """
    allowed = _allowed_constraints(find_s(x, y), radices)
    attributes, choices = np.array(allowed, int).reshape(-1, 2).T
    same_attribute = [as_int(attributes == j) for j in attributes]
    negatives, _ = distinct_rows(x[y == 0])
    failures, _ = distinct_rows(negatives[:, attributes] + 1 != choices)
    rules = [0]
    # Rows that fail few constraints leave few ways to specialise, so they come first.
    for failed in sorted(map(as_int, failures), key=int.bit_count):
        rules = _specialised(rules, failed, same_attribute)
    if not rules:
        return [empty_concept(len(radices))]
    codes = []
    for rule in rules:
        chosen = dict(allowed[bit] for bit in _members(rule))
        codes.append((0, *(chosen.get(j, FREE) for j in range(len(radices)))))
    return sorted(codes, key=lambda code: (np.count_nonzero(code), [-choice for choice in code]))


def _allowed_constraints(specific: Code, radices: Sequence[int]) -> list[tuple[int, int]]:
    """The (attribute, choice) pairs that reject no positive row: those of Find-S's answer, or with no such row, all."""
    is_empty, *choices = specific
    if is_empty:
        return [(j, choice) for j, radix in enumerate(radices) for choice in range(1, radix)]
    return [(j, choice) for j, choice in enumerate(choices) if choice != FREE]


def _specialised(rules: list[int], failed: int, same_attribute: list[int]) -> list[int]:
    """The general boundary after one more negative row, which fails the constraints in `failed`."""
    rejecting = [rule for rule in rules if rule & failed]
    covering = [rule for rule in rules if not rule & failed]
    if not covering:
        return rules
    boundary = list(rejecting)
    for bit in _members(failed):
        constraint = 1 << bit
        # Only a rule that has the new constraint can be more general than a rule that has just gained it.
        rivals = [rule ^ constraint for rule in rejecting if rule & constraint]
        for rule in covering:
            if not rule & same_attribute[bit] and all(rival & ~rule for rival in rivals):
                boundary.append(rule | constraint)
        if len(boundary) > MOST_GENERAL:
            raise OverBudget(f"the general boundary passes {MOST_GENERAL:,} rules: look at top(k) instead")
    return boundary


def _members(bit_set: int) -> list[int]:
    return [bit for bit in range(bit_set.bit_length()) if bit_set >> bit & 1]
