"""The sum over graphs for many rows at once, each as a ratio to the sum without it. `ratios.py` has the method.

The rows lie along the last axis of every array here, so that the inner loops use vector instructions.
"""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel

from .orders import position_of
from .sums import extend, room_in_kernel


@kernel
def count_agreements(columns: np.ndarray, weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out[r, S] += the weight of each training row that agrees with rows[r] on just the variables in S."""
    agreements = np.empty(len(weights), np.uint32)
    for r in range(len(rows)):
        agreements[:] = 0
        for j in range(len(columns)):
            column = columns[j]
            value = np.uint16(rows[r, j])
            bit = np.uint32(1 << j)
            for i in range(len(agreements)):
                agreements[i] |= bit if column[i] == value else np.uint32(0)
        for i in range(len(agreements)):
            out[r, agreements[i]] += weights[i]


@inline
def _scale_factors(changes: np.ndarray, is_allowed: np.ndarray, factors: np.ndarray, largest: np.ndarray) -> None:
    """factors[P, r] = exp(changes[r, P] - largest[r]), where that is the largest among the allowed parent sets."""
    rows = len(largest)
    for r in range(rows):
        largest[r] = -np.inf
    for parents in range(len(factors)):
        own = factors[parents]
        for r in range(rows):
            own[r] = changes[r, parents] if is_allowed[parents] else -np.inf
        for r in range(rows):
            largest[r] = own[r] if own[r] > largest[r] else largest[r]
    for parents in range(len(factors)):
        own = factors[parents]
        for r in range(rows):
            own[r] = fast_exp(own[r] - largest[r])


@inline
def _average_over_subsets(factors: np.ndarray, shares: np.ndarray) -> None:
    """In place, the weighted mean of the factors inside each set. It takes in one item at a time, as `zeta` does."""
    for item in range(len(shares)):
        bit = 1 << item
        pair = 0
        for members in range(len(factors)):
            if members & bit:
                within = factors[members]
                without = factors[members ^ bit]
                share_without, share_within = shares[item, pair, 0], shares[item, pair, 1]
                for r in range(len(within)):
                    within[r] = share_without * without[r] + share_within * within[r]
                pair += 1


@kernel
def log_mean_factors(
    changes: np.ndarray,
    is_allowed: np.ndarray,
    shares: np.ndarray,
    tables: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """log Σ_graphs weight · Π_j exp(changes[r, j, the parents of j]) for each row r, in units of exp(scale[-1]).

    It is returned in two parts: the sum with each variable's largest change taken out, and those changes. With a_j(U)
    the mean factor of j's parent sets inside U, the recurrence of `add_extensions` becomes

        H(U + T) += term(U, T) · H(U) · Π_{j in T} a_j(U)
    """
    rows, variables, parent_sets = changes.shape
    means = np.empty((variables, parent_sets, rows))
    largest = np.empty(rows)
    taken_out = np.zeros(rows)
    for j in range(variables):
        _scale_factors(changes[:, j], is_allowed[j], means[j], largest)
        _average_over_subsets(means[j], shares[j])
        for r in range(rows):
            taken_out[r] += largest[r]

    totals = np.zeros((len(scale), rows))
    products = np.empty((len(scale), rows))
    extensions = room_in_kernel(variables)
    for r in range(rows):
        totals[0, r] = 1.0
    for members in range(len(steps)):
        if not steps[members]:
            continue
        for r in range(rows):
            products[0, r] = totals[members, r]
        for place in range(extend(tables, scale, members, steps[members], extensions)):
            j = extensions.added[place]
            mean = means[j, position_of(members, j)]
            half = 1 << place
            for i in range(half):
                shorter = products[i]
                longer = products[half + i]
                total = totals[extensions.sets[half + i]]
                term = extensions.terms[half + i]
                for r in range(rows):
                    product = shorter[r] * mean[r]
                    longer[r] = product
                    total[r] += term * product
    for r in range(rows):
        largest[r] = np.log(totals[-1, r])
    return largest, taken_out
