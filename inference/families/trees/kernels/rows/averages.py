"""The posterior mean of a *payoff*: something that a query row's leaf gives it, such as the probability of a class.

Let s_g be the share of group g's tests that send a row to the group's first side. The row is in that side with
probability s_g, and in a quarter with a product such as s_a · (1 - s_b). So the sum over all the leaves below a cell
is a quadratic in the shares, whose coefficients are found once for all the rows:

    Σ_leaves P(leaf) · payoff(leaf) · P(the row is in it) = constant + Σ_a linear_a s_a + Σ_{b < a} cross_ab s_a s_b

Where a row's value is unknown, s_g is the share of the cell's training rows that go to the first side. That is right
for the first test. The second divides the rows of a side, in another proportion, which takes a correction.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_log, inline, step

from ..batches import QUARTERS, Moments, add_quarters, quarter_moments, quarters_at
from ..layout import WHOLE, Scratch, Statistics, padded
from ..leaves import Chances, quarter_chances
from .routes import Shares, passing_within, shift_within

BLOCK = 4
"""The cross terms are evaluated 4 × 4 at a time, so that each share that is loaded serves four of them."""

Four = tuple[float, float, float, float]


class Payoff(IntEnum):
    """What a leaf can give a row. The first four are for one class, to which the leaf gives probability θ."""

    PROBABILITY = 0  # θ
    INVERSE_WITHOUT_ROW = 1  # 1 / θ, once a training row of that class is taken out of the leaf.
    ENTROPY = 2  # -θ log θ
    RELABELLED = 3  # What the leaf's likelihood is multiplied by, if a row of the class `relabelled` takes that class.
    MEAN = 4  # Of a numeric label, in standard units.
    SQUARED_MEAN = 5
    VARIANCE = 6


class LeafPrior(NamedTuple):
    """The prior that turns a leaf's counts of classes into its prediction."""

    per_class: float = 0.0  # Dirichlet's concentration.
    all_classes: float = 0.0  # Its sum over the classes.
    relabelled: int = 0


class Request(NamedTuple):
    """The averages that are wanted."""

    payoffs: np.ndarray  # By average.
    classes: np.ndarray  # By average: 0 for numeric labels.
    prior: LeafPrior
    least: float  # Terms that add less than this to every row are skipped.


class Quadratics(NamedTuple):
    """The open cell's, by average."""

    constants: np.ndarray
    linear: np.ndarray  # By group.
    cross: np.ndarray  # groups × groups, and zero but below the diagonal.


def new_quadratics(averages: int, scratch: Scratch) -> Quadratics:
    paired = len(scratch.pairs.rows)
    linear = np.zeros((averages, len(scratch.groups.members)))
    return Quadratics(np.zeros(averages), linear, np.zeros((averages, paired, paired)))


@inline
def leaf_payoff(payoff: int, prior: LeafPrior, rows: float, total: float, second: float) -> float:
    """A leaf's payoff. `total` is its count of the class, and `second` that of the class `relabelled`.

    For numbers, they are the mean and the variance that it predicts.
    """
    if payoff == Payoff.RELABELLED:
        return (total + prior.per_class) / (second - 1 + prior.per_class) if second > 0 else 0.0
    if payoff == Payoff.INVERSE_WITHOUT_ROW:
        return (rows - 1 + prior.all_classes) / (total - 1 + prior.per_class) if total > 0 else 0.0
    if payoff < Payoff.MEAN:
        probability = (total + prior.per_class) / (rows + prior.all_classes)
        return probability if payoff == Payoff.PROBABILITY else -probability * fast_log(probability)
    if payoff == Payoff.VARIANCE:
        return second
    return total if payoff == Payoff.MEAN else total * total


@inline
def side_payoff(payoff: int, k: int, prior: LeafPrior, sides: Statistics, moments: Moments, side: int) -> float:
    """The payoff for class k of a leaf that is the whole open cell, or one of its sides."""
    numeric = payoff >= Payoff.MEAN
    total = moments.of_sides[0, side - WHOLE] if numeric else sides.counts[k, side]
    second = moments.of_sides[1, side - WHOLE] if numeric else sides.counts[prior.relabelled, side]
    return leaf_payoff(payoff, prior, sides.rows[side], total, second)


@inline
def split_payoffs(
    groups: int,
    payoff: int,
    k: int,
    prior: LeafPrior,
    sides: Statistics,
    pairs: Statistics,
    moments: Moments,
    side: int,
    b: int,
) -> tuple[float, float]:
    """The same for the two leaves that group b makes of a side: the one in b's first side, and then the other."""
    if payoff >= Payoff.MEAN:
        total, second = quarter_moments(moments, groups, side, b)
        other_total, other_second = quarter_moments(moments, groups, side, groups + b)
    else:
        total = passing_within(sides.counts[k], pairs.counts[k], groups, side, b)
        second = passing_within(sides.counts[prior.relabelled], pairs.counts[prior.relabelled], groups, side, b)
        other_total = sides.counts[k, side] - total
        other_second = sides.counts[prior.relabelled, side] - second
    rows = passing_within(sides.rows, pairs.rows, groups, side, b)
    passing = leaf_payoff(payoff, prior, rows, total, second)
    return passing, leaf_payoff(payoff, prior, sides.rows[side] - rows, other_total, other_second)


@step
def _fill_payoffs(
    payoff: int, prior: LeafPrior, count: int, rows: np.ndarray, total: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    """`leaf_payoff` for so many leaves. The compiler makes a loop of vector instructions for each payoff."""
    for i in range(count):
        out[i] = leaf_payoff(payoff, prior, rows[i], total[i], second[i])


@step
def fill_quadratics(
    groups: int, request: Request, scratch: Scratch, chances: Chances, moments: Moments, quadratics: Quadratics
) -> None:
    """Find the coefficients of the open cell, once its `chances` and any `moments` are known."""
    sides, pairs, batch = scratch.sides, scratch.pairs, scratch.batch
    prior = request.prior
    afresh = np.bool_(True)
    for j in range(len(request.payoffs)):
        payoff = request.payoffs[j]
        k = request.classes[j]
        numeric = payoff >= Payoff.MEAN
        linear = quadratics.linear[j]
        cross = quadratics.cross[j]
        constant = 0.0
        for side in range(WHOLE, 2 * groups):
            value = chances.leaf[side] * side_payoff(payoff, k, prior, sides, moments, side)
            if side == WHOLE:
                constant += value
            elif side < groups:  # value · s
                linear[side] = value
            else:  # value · (1 - s)
                constant += value
                linear[side - groups] -= value

        for a in range(np.uint64(1), np.uint64(groups if len(cross) else 0)):
            totals, seconds = batch.total, batch.second
            if numeric:
                totals, seconds = moments.of_quarters[0, a], moments.of_quarters[1, a]
            else:
                add_quarters(a, sides.rows, pairs.rows, afresh, batch.rows)
                add_quarters(a, sides.counts[k], pairs.counts[k], afresh, totals)
                if payoff == Payoff.RELABELLED:
                    add_quarters(a, sides.counts[prior.relabelled], pairs.counts[prior.relabelled], afresh, seconds)
            _fill_payoffs(payoff, prior, np.int64(QUARTERS * a), batch.rows, totals, seconds, batch.score)
            constant += _multiply_out(np.uint64(groups), a, chances.splits, batch.score, linear, cross[a])
        # The last block reaches past the groups, into what a larger cell left there.
        for a in range(groups, min((groups + BLOCK - 1) // BLOCK * BLOCK, len(cross))):
            for b in range(a):
                cross[a, b] = 0.0
        quadratics.constants[j] = constant


@partial(step, fastmath={"contract", "reassoc"})  # Its sums may be in any order, so it can use vector instructions.
def _multiply_out(
    groups: np.uint64, a: np.uint64, splits: np.ndarray, payoffs: np.ndarray, linear: np.ndarray, cross: np.ndarray
) -> float:
    """Add the four leaves that group a makes with each earlier b, and return their part of the constant. They give

    both · s_a s_b + only_a · s_a (1 - s_b) + only_b · (1 - s_a) s_b + neither · (1 - s_a) (1 - s_b).
    """
    constant = slope = 0.0
    for b in range(a):
        chance = quarter_chances(splits, groups, a, b)
        payoff = quarters_at(payoffs, b)
        only_a = chance.only_a * payoff.only_a
        only_b = chance.only_b * payoff.only_b
        neither = chance.neither * payoff.neither
        constant += neither
        slope += only_a - neither
        linear[b] += only_b - neither
        cross[b] = chance.both * payoff.both - only_a - only_b + neither
    linear[a] += slope
    return constant


@inline
def _along(table: np.ndarray, row: int, column: int) -> Four:
    return table[row, column], table[row, column + 1], table[row, column + 2], table[row, column + 3]


@inline
def _dot(left: Four, right: Four) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@step
def _add_terms(
    groups: int, least: float, linear: np.ndarray, cross: np.ndarray, shares: np.ndarray, rows: int, out: np.ndarray
) -> None:
    """Add each row's linear and cross terms to `out`. Blocks of cross terms with a norm under `least` are skipped."""
    for a in range(groups):
        slope = linear[a]
        for i in range(rows):
            out[i] += slope * shares[a, i]
    for block_of_a in range((min(groups, len(cross)) + BLOCK - 1) // BLOCK):
        for block_of_b in range(block_of_a + 1):
            a = BLOCK * block_of_a
            b = BLOCK * block_of_b
            first = _along(cross, a, b)
            second = _along(cross, a + 1, b)
            third = _along(cross, a + 2, b)
            fourth = _along(cross, a + 3, b)
            squared_norm = _dot(first, first) + _dot(second, second) + _dot(third, third) + _dot(fourth, fourth)
            if squared_norm > least * least:
                for i in range(rows):
                    of_a = shares[a, i], shares[a + 1, i], shares[a + 2, i], shares[a + 3, i]
                    of_b = shares[b, i], shares[b + 1, i], shares[b + 2, i], shares[b + 3, i]
                    out[i] += _dot(of_a, (_dot(first, of_b), _dot(second, of_b), _dot(third, of_b), _dot(fourth, of_b)))


@step
def _correct_unknown(
    groups: int,
    payoff: int,
    k: int,
    prior: LeafPrior,
    least: float,
    splits: np.ndarray,
    sides: Statistics,
    pairs: Statistics,
    moments: Moments,
    shares: Shares,
    rows: int,
    out: np.ndarray,
) -> None:
    """Add Σ_b unknown_b · Σ_sides P(the row is in the side) · P(b splits it) · gain(side, b) to each row's value."""
    for b in range(groups):
        if not shares.in_doubt[b]:
            continue
        for side in range(2 * groups):
            if splits[b, side] <= least:
                continue
            # This is what an unknown row in the side gains over the quadratic's payoff.
            passing, failing = split_payoffs(groups, payoff, k, prior, sides, pairs, moments, side, b)
            gain = splits[b, side] * shift_within(sides, pairs, groups, side, b) * (passing - failing)
            constant, slope = (0.0, gain) if side < groups else (gain, -gain)
            of_side = shares.by_group[side if side < groups else side - groups]
            unknown = shares.unknown[b]
            for i in range(rows):
                out[i] += unknown[i] * (constant + slope * of_side[i])


@step
def add_quadratics(
    groups: int,
    request: Request,
    least: float,
    quadratics: Quadratics,
    scratch: Scratch,
    chances: Chances,
    moments: Moments,
    shares: Shares,
    unsure: bool,
    rows: int,
    out: np.ndarray,
) -> None:
    """Add each row's value of each quadratic to `out`, which is averages × rows."""
    sides, pairs = scratch.sides, scratch.pairs
    for j in range(len(out)):
        for i in range(rows):
            out[j, i] += quadratics.constants[j]
        _add_terms(groups, least, quadratics.linear[j], quadratics.cross[j], shares.by_group, padded(rows), out[j])
        if unsure and len(chances.splits):
            payoff, k, prior = request.payoffs[j], request.classes[j], request.prior
            _correct_unknown(
                groups, payoff, k, prior, least, chances.splits, sides, pairs, moments, shares, rows, out[j]
            )
