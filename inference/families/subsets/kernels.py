"""Many regressions at once, by Givens rotations of one triangular factor.

The columns are decided in turn. Each subset of those decided so far has a *lane*, with the factor of the undecided
terms and the label. Taking the first term in just drops the factor's first row. Leaving it out rotates that row into
the rows below. The triangles shrink as the lanes double, so the whole tree costs a few dozen operations a subset. What
is left at the end is the label's entry: the root of the residual.

Entry (i, j) of a lane is `cells[at[i, j] + lane]`, so the loops over lanes use vector instructions. *Stage* s has the
rows from `bounds[s]` up to `bounds[s + 1]`, and 2^s lanes. Stage 0 is the terms that are always in. Each later one is a
column, which the upper half of its lanes have and the lower half lack.
"""

import math
from functools import partial

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, step

NOTHING = 1e-280
"""A sum of squares below this has lost digits to underflow. Such entries are rounding, and need no rotation."""
LOWER = np.int64(0)
"""The first lane of the lower half. For a plain 0, numba would compile the function that takes it a second time."""


@step
def double_lanes(cells: np.ndarray, start: int, half: int) -> None:
    """Copy the lower half of an entry's lanes to the upper half."""
    lower = cells[start:]
    upper = cells[start + half :]
    for lane in range(half):
        upper[lane] = lower[lane]


@step
def absorb(
    cells: np.ndarray,
    at: np.ndarray,
    rows: tuple[int, int],
    vector: np.ndarray,
    shifts: tuple[int, int],
    count: int,
    turns: np.ndarray,
) -> None:
    """Rotate a vector v, which is overwritten, into the triangle R on a range of `rows`, so that RᵀR gains vᵀv.

    `vector` is where v's entries are. `shifts` are the first of R's `count` lanes and the first of v's. `turns` is
    scratch for a cosine and a sine in each lane.
    """
    first, stop = rows
    of_triangle, of_vector = shifts
    cosines = turns[:count]
    sines = turns[count:]
    for i in range(first, stop):
        pivots = cells[at[i, i] + of_triangle :]
        leading = cells[vector[i] + of_vector :]
        if i + 1 == stop:  # Nothing is left to turn, which spares the division.
            for lane in range(count):
                pivots[lane] = math.sqrt(pivots[lane] * pivots[lane] + leading[lane] * leading[lane])
            return
        for lane in range(count):
            pivot = pivots[lane]
            entry = leading[lane]
            square = pivot * pivot + entry * entry
            length = math.sqrt(square)
            reciprocal = 1 / length
            cosines[lane] = pivot * reciprocal if square > NOTHING else 1.0
            sines[lane] = entry * reciprocal if square > NOTHING else 0.0
            pivots[lane] = length
        for j in range(i + 1, stop):
            above = cells[at[i, j] + of_triangle :]
            below = cells[vector[j] + of_vector :]
            for lane in range(count):
                upper = above[lane]
                lower = below[lane]
                above[lane] = cosines[lane] * upper + sines[lane] * lower
                below[lane] = cosines[lane] * lower - sines[lane] * upper


@step
def load(factor: np.ndarray, cells: np.ndarray, at: np.ndarray) -> None:
    """Put a factor in the first lane of the last rows."""
    top = len(at) - len(factor)
    for i in range(len(factor)):
        for j in range(i, len(factor)):
            cells[at[top + i, top + j]] = factor[i, j]


@step
def split(cells: np.ndarray, at: np.ndarray, first: int, stop: int, half: int, turns: np.ndarray) -> None:
    """Double the lanes, and in the lower half leave out the terms from `first` up to `stop`."""
    for i in range(first, len(at)):
        for j in range(i, len(at)):
            double_lanes(cells, at[i, j], half)
    for i in range(first, stop):
        absorb(cells, at, (stop, len(at)), at[i], (LOWER, LOWER), half, turns)


@step
def sweep(cells: np.ndarray, at: np.ndarray, bounds: np.ndarray, turns: np.ndarray) -> None:
    """Decide every column, where no term depends on others. Each row is left as it was when its term was taken in."""
    for stage in range(1, len(bounds) - 1):
        split(cells, at, bounds[stage], bounds[stage + 1], 1 << stage - 1, turns)


@step
def judge(cells: np.ndarray, at: np.ndarray, notes: np.ndarray, term: int, half: int, count: int) -> None:
    """Replace a term's squared rounding by whether it adds something, and pass the rounding on, as `spanning` does."""
    pivots = cells[at[term, term] + half :]
    own = cells[notes[term] + half :]
    for later in range(term + 1, len(notes)):
        entries = cells[at[term, later] + half :]
        theirs = cells[notes[later] + half :]
        for lane in range(count):
            square = pivots[lane] ** 2
            theirs[lane] += entries[lane] ** 2 / square * own[lane] if square > own[lane] else 0.0
    for lane in range(count):
        own[lane] = pivots[lane] ** 2 > own[lane]


@step
def sweep_dependent(
    cells: np.ndarray, at: np.ndarray, bounds: np.ndarray, turns: np.ndarray, notes: np.ndarray, judging: bool
) -> None:
    """Decide every column, leaving out a term wherever it adds nothing. Its pivot is then 1.

    `notes` is where each term has, for each lane, 1 if it adds something and otherwise 0. With `judging`, those are
    found here, from the term's squared rounding in the first lane.
    """
    for stage in range(len(bounds) - 1):
        half = (1 << stage) // 2
        count = (1 << stage) - half
        if stage:
            split(cells, at, bounds[stage], bounds[stage + 1], half, turns)
        if stage and judging:
            for term in range(bounds[stage], len(notes)):
                double_lanes(cells, notes[term], half)
        for term in range(bounds[stage], bounds[stage + 1]):
            if judging:
                judge(cells, at, notes, term, half, count)
            adds = cells[notes[term] + half :]
            pivots = cells[at[term, term] + half :]
            adding = 0
            for lane in range(count):
                pivots[lane] = pivots[lane] if adds[lane] else 1.0
                adding += adds[lane] > 0
            if adding == count:
                continue
            for later in range(term + 1, len(at)):
                entries = cells[at[term, later] + half :]
                for lane in range(count):
                    entries[lane] *= 1 - adds[lane]
            absorb(cells, at, (term + 1, len(at)), at[term], (half, half), count, turns)


@step
def add_up(cells: np.ndarray, entries: np.ndarray, bounds: np.ndarray, logs: bool, totals: np.ndarray) -> None:
    """For each subset, the sum over its terms of one entry of each, or of the logarithm of that entry's size."""
    totals[0] = 0.0
    for stage in range(len(bounds) - 1):
        half = (1 << stage) // 2
        count = (1 << stage) - half
        double_lanes(totals, LOWER, half)
        sums = totals[half:]
        for term in range(bounds[stage], bounds[stage + 1]):
            values = cells[entries[term] + half :]
            for lane in range(count):
                sums[lane] += math.log(abs(values[lane])) if logs else values[lane]


@step
def substitute(
    cells: np.ndarray,
    at: np.ndarray,
    term: int,
    half: int,
    weights: np.ndarray,
    noises: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Give the moments a term's row, from the later terms': β = (R[y] - Σ_k R[k] β_k + noise) / pivot, or else 0."""
    label = len(at) - 1
    count = max(half, 1)
    pivots = cells[at[term, term] + half :]
    shares = weights[half:]
    for lane in range(count):
        pivots[lane] = 1 / pivots[lane] if shares[lane] > 0 else 0.0  # With no weight, a pivot may be zero.
    for j in range(term, len(at)):
        without = moments[at[term, j] :]
        for lane in range(half):
            without[lane] = 0.0
        sums = moments[at[term, j] + half :]
        if j == term:
            variances = noises[half:]
            for lane in range(count):
                sums[lane] = math.sqrt(variances[lane])
        else:
            with_label = cells[at[term, label] + half :]
            for lane in range(count):
                sums[lane] = with_label[lane] if j == label else 0.0
        for k in range(term + 1, min(j + 1, label)):
            entries = cells[at[term, k] + half :]
            known = moments[at[k, j] + half :]
            for lane in range(count):
                sums[lane] -= entries[lane] * known[lane]
        for lane in range(count):
            sums[lane] *= pivots[lane]


@step
def pool(
    moments: np.ndarray,
    flipped: np.ndarray,
    terms: int,
    half: int,
    weights: np.ndarray,
    noises: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Mix the upper half of the lanes into the lower, for the last few terms.

    The weighted covariances add, together with w₀ w₁ / (w₀ + w₁) times the square of the means' difference.
    """
    shares = turns
    spreads = turns[half:]
    upper_weights = weights[half:]
    upper_noises = noises[half:]
    for lane in range(half):
        total = weights[lane] + upper_weights[lane]
        shares[lane] = upper_weights[lane] / total if total > 0 else 0.0
        spreads[lane] = math.sqrt(weights[lane] * shares[lane])
        weights[lane] = total
        noises[lane] += upper_noises[lane]
    for j in range(1, terms + 1):
        lower = moments[flipped[0, j] :]
        upper = moments[flipped[0, j] + half :]
        for lane in range(half):
            difference = upper[lane] - lower[lane]
            lower[lane] += shares[lane] * difference
            upper[lane] = spreads[lane] * difference
    for i in range(terms + 1):
        absorb(moments, flipped, (max(i, 1), terms + 1), flipped[i], (LOWER, half), half, turns)


@step
def average(
    cells: np.ndarray,
    at: np.ndarray,
    flipped: np.ndarray,
    bounds: np.ndarray,
    turns: np.ndarray,
    weights: np.ndarray,
    noises: np.ndarray,
    moments: np.ndarray,
) -> None:
    """After `sweep`, go back up the tree, leaving the moments of the whole mixture of subsets in the first lane.

    `weights` and `noises` have each subset's probability, and that times its mean σ². `moments` is laid out as `cells`
    is, with the mean in the label's column and before it a triangle G, where G Gᵀ is the weight times the covariance.
    Nothing is subtracted from a square, so no digits are lost. `flipped` is `at` transposed and in reverse.
    """
    for stage in range(len(bounds) - 2, -1, -1):
        half = (1 << stage) // 2
        for term in range(bounds[stage + 1] - 1, bounds[stage] - 1, -1):
            substitute(cells, at, term, half, weights, noises, moments)
        if stage:
            pool(moments, flipped, len(at) - 1 - bounds[stage], half, weights, noises, turns)


@step
def peaks(log_likelihoods: np.ndarray, log_weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Raise `out` to the best joint and the best likelihood in each column. Row i has the weights of row `rows[i]`."""
    best, likeliest = out[0], out[1]
    for i in range(len(rows)):
        fits, weights = log_likelihoods[i], log_weights[rows[i]]
        for j in range(len(fits)):
            best[j] = max(best[j], fits[j] + weights[j])
        for j in range(len(fits)):
            likeliest[j] = max(likeliest[j], fits[j])


@partial(step, fastmath={"contract", "reassoc"})  # The terms are positive, so they may be added in any order.
def margins(
    log_likelihoods: np.ndarray, log_weights: np.ndarray, rows: np.ndarray, by_row: np.ndarray, by_column: np.ndarray
) -> None:
    """Add up the joint of such a table both ways."""
    for i in range(len(rows)):
        fits, weights = log_likelihoods[i], log_weights[rows[i]]
        total = 0.0
        for j in range(len(fits)):
            joint = fast_exp(fits[j] + weights[j])
            by_column[j] += joint
            total += joint
        by_row[i] = total
