"""The regressions of a large block, depth first, so that the work stays in the processor's nearest cache.

As in `kernels`, a lane has a triangular factor, and leaving a term out rotates its row into those below. Here only the
first few columns have a lane for each of their subsets. Each later column is a *level* of a tree, down which all the
lanes go together: first without the column, and then with it. No term may depend on the others.

A *triangle* is terms × terms × lanes, with the label last. In a factor, the label's own entry is kept as its square,
the residual. In moments, the label's column has the means, and before it is the weight times the covariance.
"""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, fast_log, step

WEIGHT, NOISE = range(2)
"""In the label's row of the moments, which is otherwise empty: Σ probability, and Σ probability · residual."""


class Tree(NamedTuple):
    """The terms before `bounds[0]` vary by lane, and level l has those from `bounds[l]` up to `bounds[l + 1]`."""

    has: np.ndarray  # those first terms × lanes: 1 or 0
    bounds: np.ndarray
    factors: np.ndarray  # Triangle t + 1 is the latest from which term t was left out, and 0 is the block's own.
    moments: np.ndarray  # Triangle l + 1 is for the subsets that last left out level l, and 0 for those that left none.
    scratch: np.ndarray  # three rows of a triangle
    path: np.ndarray  # 2 × (levels + 1): which factor, and which moments, each level is at


class Scoring(NamedTuple):
    """A subset's score is `slope` · log residual, plus its leaf's offset, plus its lane's in that leaf's row."""

    slope: float
    leaf_offsets: np.ndarray
    leaf_rows: np.ndarray
    lane_offsets: np.ndarray  # rows × lanes


@step
def leave_out(factor: np.ndarray, row: np.ndarray, term: int, out: np.ndarray, scratch: np.ndarray, lanes: int) -> None:
    """Put in `out` a factor's rows after a term, with this row rotated into them."""
    label = len(factor) - 1
    cosines, sines = scratch[2, 0], scratch[2, 1]
    for i in range(term + 1, label):
        left = scratch[i % 2]  # A loop would not be vectorised if it might write what it reads.
        for lane in range(lanes):
            square = factor[i, i, lane] ** 2 + row[i, lane] ** 2
            reciprocal = 1 / math.sqrt(square)
            cosine, sine = factor[i, i, lane] * reciprocal, row[i, lane] * reciprocal
            out[i, i, lane] = square * reciprocal
            cosines[lane], sines[lane] = cosine, sine
        for j in range(i + 1, label + 1):
            for lane in range(lanes):
                above, below, cosine, sine = factor[i, j, lane], row[j, lane], cosines[lane], sines[lane]
                out[i, j, lane] = cosine * above + sine * below
                left[j, lane] = cosine * below - sine * above
        row = left
    for lane in range(lanes):
        out[label, label, lane] = factor[label, label, lane] + row[label, lane] ** 2


@step
def take_in(
    row: np.ndarray, term: int, noise_a_residual: float, moments: np.ndarray, scratch: np.ndarray, lanes: int
) -> None:
    """Give the moments a term, from its row of a factor: β = (R[y] - Σ_k R[k] β_k + noise) / pivot."""
    label = len(row) - 1
    reciprocals = scratch[2, 0]
    own, noises = moments[term], moments[label, NOISE]
    for lane in range(lanes):
        reciprocal = 1 / row[term, lane]
        reciprocals[lane] = reciprocal
        own[label, lane] = row[label, lane] * reciprocal
        own[term, lane] = noises[lane] * noise_a_residual * reciprocal**2
    for j in range(label, term - 1, -1):  # The variance comes last, from the covariances with the later terms.
        sums = own[j]
        if term < j < label:
            for lane in range(lanes):
                sums[lane] = 0.0
        for k in range(term + 1, label):
            known = moments[min(k, j), max(k, j)]
            for lane in range(lanes):
                sums[lane] -= row[k, lane] * reciprocals[lane] * known[lane]


@step
def mix(moments: np.ndarray, others: np.ndarray, first: int, stop: int, scratch: np.ndarray, lanes: int) -> None:
    """Mix into the moments of the terms from `first` on some others, which lack the terms up to `stop`.

    The weighted covariances add, together with w₀ w₁ / (w₀ + w₁) times the square of the means' difference.
    """
    label = len(moments) - 1
    differences, spread = scratch[0], scratch[1]
    shares, products = scratch[2, 0], scratch[2, 1]
    weights, noises = moments[label, WEIGHT], moments[label, NOISE]
    for lane in range(lanes):
        weight, other = weights[lane], others[label, WEIGHT, lane]
        share = other / (weight + other) if other > 0 else 0.0
        noises[lane] += others[label, NOISE, lane]
        weights[lane], shares[lane], products[lane] = weight + other, share, weight * share
    for i in range(label - 1, first - 1, -1):
        means = moments[i, label]
        for lane in range(lanes):
            difference = (others[i, label, lane] if i >= stop else 0.0) - means[lane]
            means[lane] += shares[lane] * difference
            differences[i, lane], spread[i, lane] = difference, products[lane] * difference
        for j in range(i, label):
            sums = moments[i, j]
            for lane in range(lanes):
                sums[lane] += (others[i, j, lane] if i >= stop else 0.0) + spread[i, lane] * differences[j, lane]


@step
def _go_down(tree: Tree, level: int, lanes: int) -> None:
    """Leave out the columns from a level on."""
    at_factor, at_moments = tree.path[0], tree.path[1]
    for deeper in range(level, len(tree.bounds) - 1):
        source = at_factor[deeper]
        for term in range(tree.bounds[deeper], tree.bounds[deeper + 1]):
            factor = tree.factors[source]
            leave_out(factor, factor[term], term, tree.factors[term + 1], tree.scratch, lanes)
            source = term + 1
        at_factor[deeper + 1], at_moments[deeper + 1] = source, deeper + 1


@step
def descend(tree: Tree, scoring: Scoring, noise_a_residual: float, scores: np.ndarray) -> None:
    """Fill `scores`, which is leaves × lanes. The last level is a leaf's lowest bit.

    If it is empty, the scores are instead log probabilities, and `moments[0]` is left with each lane's mixture.
    """
    averaging = len(scores) == 0
    has, bounds, factors, moments, scratch, path = tree
    lanes = has.shape[1]
    label = len(factors) - 1
    levels = len(bounds) - 1
    for term in range(len(has)):
        row = scratch[term % 2]
        for j in range(term, label + 1):
            for lane in range(lanes):
                row[j, lane] = factors[term, term, j, lane] * (1 - has[term, lane])
        leave_out(factors[term], row, term, factors[term + 1], scratch, lanes)
    path[0, 0], path[1, 0] = len(has), 0

    resume = np.int64(0)
    for leaf in range(1 << levels):
        _go_down(tree, resume, lanes)
        residuals = factors[path[0, levels], label, label]
        slope, offset, offsets = (
            scoring.slope,
            scoring.leaf_offsets[leaf],
            scoring.lane_offsets[scoring.leaf_rows[leaf]],
        )
        if averaging:
            totals = moments[path[1, levels], label]
            for lane in range(lanes):
                weight = fast_exp(offset + offsets[lane] + slope * fast_log(residuals[lane]))
                totals[WEIGHT, lane], totals[NOISE, lane] = weight, weight * residuals[lane]
        else:
            for lane in range(lanes):
                scores[leaf, lane] = offset + offsets[lane] + slope * fast_log(residuals[lane])

        level = levels - 1
        while level >= 0 and leaf >> levels - 1 - level & 1:  # Both branches of this level are done.
            if averaging:
                mixture = moments[path[1, level]]
                for term in range(bounds[level + 1] - 1, bounds[level] - 1, -1):
                    take_in(factors[path[0, level], term], term, noise_a_residual, mixture, scratch, lanes)
                mix(mixture, moments[level + 1], bounds[level], bounds[level + 1], scratch, lanes)
            level -= 1
        resume = np.int64(level + 1)
        if level >= 0:
            path[0, resume], path[1, resume] = path[0, level], path[1, level]

    for term in range(len(has) - 1 if averaging else -1, -1, -1):
        row = factors[term, term]
        for lane in range(lanes):  # An infinite pivot makes the coefficient 0.
            row[term, lane] = row[term, lane] if has[term, lane] else np.inf
        take_in(row, term, noise_a_residual, moments[0], scratch, lanes)
