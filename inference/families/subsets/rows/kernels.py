"""Each listed subset's error and leverage in some rows, by modified Gram-Schmidt.

A *vector* has a `head`, with a column of the regression's own rows, and then that column in the rows that are asked
about. Slopes come from the heads, and are taken from the whole. What is left of the label is then its error e in each
row, and the leverage is h = Σ term² / |its head|² over what was left of the terms. With n rows and the residual R, one
row more (sign 1) or fewer (sign -1) multiplies the likelihood by a constant, and by

    R^(-sign / 2) · u^(-1 / 2) · (1 + sign · e² / (u R))^(-(n + sign - 1) / 2),    where u = 1 + sign · (1 / n + h)
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_log, step
from epicurus.inference.algorithms.machine.log_sums import LogSums, add_terms
from epicurus.inference.algorithms.machine.vectors import product, subtract

TERM, LABEL, LEVERAGE = range(3)
KINDS = 3
"""The vectors of each depth: the term taken there, and the label and the leverage before that."""


class Stack(NamedTuple):
    """The terms of the present subset, by depth. The next subset keeps those that it starts with."""

    vectors: np.ndarray  # KINDS for each depth, and then the design's terms in the order of `bounds`
    head: int
    taken: np.ndarray  # the term, or -1
    scales: np.ndarray  # 1 / |head|², or 0 if the term adds nothing
    roundings: np.ndarray  # the squared length of its error, as `spanning` has it


@step
def take(stack: Stack, depth: int, term: int, rounding: float) -> None:
    """Make a term the one at this depth."""
    vectors, head, taken, scales, roundings = stack
    length = vectors.shape[1]
    own = (KINDS * depth + TERM) * length
    given = (KINDS * len(taken) + term) * length
    subtract(vectors, given, 0.0, given, own, length)
    for earlier in range(depth):
        other = (KINDS * earlier + TERM) * length
        slope = scales[earlier] * product(vectors, other, own, head)
        subtract(vectors, own, slope, other, own, length)
        rounding += slope**2 * roundings[earlier]
    square = product(vectors, own, own, head)
    scale = 1 / square if square > rounding else 0.0
    scales[depth], roundings[depth] = scale, rounding
    taken[depth], taken[depth + 1] = term, -1

    label = (KINDS * depth + LABEL) * length
    subtract(vectors, label, scale * product(vectors, own, label, head), own, label + KINDS * length, length)
    left = vectors[KINDS * depth + TERM, head:]
    before, after = vectors[KINDS * depth + LEVERAGE, head:], vectors[KINDS * (depth + 1) + LEVERAGE, head:]
    for row in range(len(left)):
        after[row] = before[row] + scale * left[row] ** 2


@step
def add_ratios(
    stack: Stack,
    bounds: np.ndarray,
    roundings: np.ndarray,
    members: np.ndarray,
    log_chances: np.ndarray,
    examples: int,
    sign: int,
    sums: LogSums,
    scratch: np.ndarray,
) -> None:
    """For each row, add up that multiple times each subset's probability.

    `members` has each subset's columns, with -1 in the places that it leaves empty. `scratch` is 2 × rows, and the
    second is lowered to the least u + sign · e² / R, which says whether a subtraction has lost digits.
    """
    vectors, head = stack.vectors, stack.head
    terms, least_left = scratch[0], scratch[1]
    power = (examples + sign - 1) / 2
    for subset in range(len(members)):
        depth = np.int64(0)
        for place in range(-1, members.shape[1]):  # The forced terms come first.
            column = members[subset, place] if place >= 0 else -1
            if place >= 0 and column < 0:
                continue
            for term in range(bounds[column] if place >= 0 else 0, bounds[column + 1]):
                if stack.taken[depth] != term:
                    take(stack, depth, term, roundings[term])
                depth += 1

        label = (KINDS * depth + LABEL) * vectors.shape[1]
        residual = product(vectors, label, label, head)
        shared = log_chances[subset] - sign * np.log(residual) / 2
        of_square = sign / residual
        errors, leverages = vectors[KINDS * depth + LABEL, head:], vectors[KINDS * depth + LEVERAGE, head:]
        for row in range(len(terms)):
            unexplained = 1 + sign * (1 / examples + leverages[row])
            left = unexplained + of_square * errors[row] ** 2
            least_left[row] = min(least_left[row], left)
            terms[row] = shared - fast_log(unexplained) / 2 - power * fast_log(left / unexplained)
        add_terms(terms, sums.peaks, sums.totals)
