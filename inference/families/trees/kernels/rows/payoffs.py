"""Each query row's mean payoff over the leaves below some cells, by a quadratic or else leaf by leaf.

The quadratic of `averages` gives every row the payoff of some leaves, and takes it away again from the rows that are
not in them. That is several times as quick, but its rounding swamps a payoff that is far smaller than the others.
Payoffs are *wild* where that can happen: beside a wild label's variance, or if a class can have a tiny probability.
"""

import numpy as np

from epicurus.inference.algorithms.machine import kernel, step

from ..batches import Moments, fill_moments
from ..layout import BATCH, WHOLE, Scratch, Statistics, Training, padded
from ..leaves import Chances, fill_chances
from ..scoring import open_cell
from .averages import Quadratics, Request, add_quadratics, fill_quadratics, side_payoff, split_payoffs
from .routes import Arrivals, Shares, find_shares, find_unknown, share_of_side, shift_within

ROUNDING = 1e-11
"""A share that is this near to 0 or 1 is just that: it is a sum of equal parts, one for each of a group's tests."""


@step
def _round_shares(groups: int, rows: int, by_group: np.ndarray) -> None:
    for group in range(groups):
        for i in range(rows):
            share = by_group[group, i]
            by_group[group, i] = 0.0 if share < ROUNDING else 1.0 if share > 1 - ROUNDING else share


@step
def _add_sides(
    groups: int,
    request: Request,
    chances: Chances,
    sides: Statistics,
    moments: Moments,
    shares: Shares,
    rows: int,
    out: np.ndarray,
) -> None:
    """Add the leaves that are the whole cell or one of its sides to `out`, which is averages × rows."""
    for side in range(WHOLE, 2 * groups):
        for j in range(len(request.payoffs)):
            payoff, k = request.payoffs[j], request.classes[j]
            value = chances.leaf[side] * side_payoff(payoff, k, request.prior, sides, moments, side)
            for i in range(rows):
                out[j, i] += value * share_of_side(groups, side, shares, i)


@step
def _add_quarters(
    groups: int,
    request: Request,
    least: float,
    splits: np.ndarray,
    scratch: Scratch,
    moments: Moments,
    shares: Shares,
    unsure: bool,
    rows: int,
    out: np.ndarray,
) -> None:
    """Add the two leaves that each group b makes of each side, unless they give every row less than `least`."""
    sides, pairs = scratch.sides, scratch.pairs
    for b in range(groups):
        for side in range(2 * groups):
            chance = splits[b, side]
            if chance <= 0:
                continue
            in_doubt = unsure and shares.in_doubt[b]
            shift = shift_within(sides, pairs, groups, side, b) if in_doubt else 0.0
            for j in range(len(request.payoffs)):
                payoff, k = request.payoffs[j], request.classes[j]
                passing, failing = split_payoffs(groups, payoff, k, request.prior, sides, pairs, moments, side, b)
                passing *= chance
                failing *= chance
                if max(abs(passing), abs(failing)) <= least:
                    continue
                for i in range(rows):
                    passes = shares.by_group[b, i] + shift * shares.unknown[b, i]
                    out[j, i] += share_of_side(groups, side, shares, i) * (passes * passing + (1 - passes) * failing)


@kernel
def add_payoffs(
    cells: np.ndarray,
    arrivals: Arrivals,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    shares: Shares,
    queries: np.ndarray,
    request: Request,
    moments: Moments,
    quadratics: Quadratics | None,
    wild: bool | None,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add Σ_cells mass(cell, row) · (the row's mean payoff below the cell) to `sums`, which is averages × rows.

    `queries` is rows × tests, and `values` is room for averages × BATCH. One of `quadratics` and `wild` is None,
    which keeps numba from compiling the way that is not taken.
    """
    for cell in range(len(cells)):
        rows = arrivals.rows[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        masses = arrivals.masses[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        if not len(rows):
            continue
        heaviest = 0.0
        for mass in masses:
            heaviest = max(heaviest, mass)
        least = request.least / heaviest
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_chances(groups, levels, prior, training.logs, scratch, chances)
        fill_moments(scratch.by_row, training, groups, levels, scratch, moments)
        if quadratics is not None:
            fill_quadratics(groups, request, scratch, chances, moments, quadratics)

        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            count = len(batch)
            find_shares(queries, batch, groups, scratch.groups, shares)
            unsure = find_unknown(queries, batch, groups, scratch.groups, scratch.sides, scratch.pairs, shares)
            for j in range(len(sums)):
                for i in range(padded(count)):
                    values[j, i] = 0.0
            if wild is not None:
                _round_shares(groups, count, shares.by_group)
                _add_sides(groups, request, chances, scratch.sides, moments, shares, count, values)
                if levels > 1:
                    _add_quarters(
                        groups, request, least, chances.splits, scratch, moments, shares, unsure, count, values
                    )
            if quadratics is not None:
                add_quadratics(
                    groups, request, least, quadratics, scratch, chances, moments, shares, unsure, count, values
                )
            for j in range(len(sums)):
                for i in range(count):
                    sums[j, batch[i]] += masses[start + i] * values[j, i]
