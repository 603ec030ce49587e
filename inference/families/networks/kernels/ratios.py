"""The sum over graphs for many rows at once, each as a ratio to the sum without it. `ratios.py` has the method.

The rows lie along the last axis of the working arrays, which is padded to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import aligned_zeros, fast_exp, inline, kernel, step

from .lanes import WIDTH, blend, multiply
from .orders import position_of, set_at
from .sums import Extensions, extend


class Block(NamedTuple):
    """Room for some rows that are summed together."""

    means: np.ndarray  # variables × parent sets × rows
    totals: np.ndarray  # sets × rows
    products: np.ndarray  # extensions × rows
    largest: np.ndarray  # variables × rows: the change that was taken out of each variable's factors


def room_for_block(variables: int, rows: int) -> Block:
    """Enough for so many rows."""
    width = -(-rows // WIDTH) * WIDTH
    sets = 1 << variables
    shapes = [(variables, sets // 2, width), (sets, width), (sets, width), (variables, width)]
    return Block(*map(aligned_zeros, shapes))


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
def _scale_factors(
    changes: np.ndarray, start: int, is_allowed: np.ndarray, factors: np.ndarray, largest: np.ndarray
) -> None:
    """factors[P, r] = exp(changes[P, start + r] - largest[r]), where that is the largest among the allowed sets P."""
    rows = min(len(largest), changes.shape[1] - start)
    for r in range(len(largest)):
        largest[r] = -np.inf
    for parents in range(len(factors)):
        if is_allowed[parents]:
            own = changes[parents, start:]
            for r in range(rows):
                largest[r] = own[r] if own[r] > largest[r] else largest[r]
    for parents in range(len(factors)):
        own = changes[parents, start:]
        filled = rows if is_allowed[parents] else 0
        for r in range(filled):
            factors[parents, r] = fast_exp(own[r] - largest[r])
        for r in range(filled, len(largest)):
            factors[parents, r] = 0.0


@inline
def _average_over_subsets(factors: np.ndarray, shares: np.ndarray) -> None:
    """In place, the weighted mean of the factors inside each set. It takes in one item at a time, as `zeta` does."""
    width = factors.shape[1]
    for item in range(len(shares)):
        for pair in range(len(factors) // 2):
            without = set_at(pair, item) * width
            within = without + (width << item)
            for r in range(0, width, WIDTH):
                blend(factors, within + r, shares[item, pair, 1], factors, without + r, shares[item, pair, 0])


@step
def sum_with_factors(
    changes: np.ndarray,
    start: int,
    is_allowed: np.ndarray,
    shares: np.ndarray,
    tables: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
    extensions: Extensions,
    block: Block,
) -> None:
    """Σ_graphs weight · Π_j exp(changes[j, the parents of j, start + r] - largest[j, r]), for each of a block's rows.

    It is left as the last of the `totals`. With a_j(U) the mean factor of j's parent sets inside U, the recurrence of
    `add_extensions` becomes

        H(U + T) += term(U, T) · H(U) · Π_{j in T} a_j(U)
    """
    means, totals, products, largest = block
    sets, terms, _, added = extensions
    variables, parent_sets, width = means.shape
    for j in range(variables):
        _scale_factors(changes[j], start, is_allowed[j], means[j], largest[j])
        _average_over_subsets(means[j], shares[j])

    for members in range(len(totals)):
        for r in range(width):
            totals[members, r] = members == 0
    for members in range(len(steps)):
        if not steps[members]:
            continue
        for r in range(width):
            products[0, r] = totals[members, r]
        for place in range(extend(tables, scale, members, steps[members], extensions)):
            mean = (added[place] * parent_sets + position_of(members, added[place])) * width
            half = 1 << place
            for i in range(half):
                shorter = i * width
                longer = (half + i) * width
                total = np.int64(sets[half + i]) * width
                term = terms[half + i]
                for r in range(0, width, WIDTH):
                    multiply(products, longer + r, shorter + r, means, mean + r)
                    blend(totals, total + r, 1.0, products, longer + r, term)
