"""One count table for each set of variables, by refining the partition of the rows one variable at a time."""

import math

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel, popcount, step

SMALL = 48
"""Counts below this are tallied, so that each size is scored once."""


@inline
def _digamma(x: float) -> float:
    total = 0.0
    while x < 12:
        total, x = total - 1 / x, x + 1
    y = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y * (1 / 240 - y / 132))))


@step
def _score(sizes: np.ndarray, large: np.ndarray, alpha: float, slope: bool) -> float:
    """Σ_cells log Γ(α + count) - log Γ(α), or with `slope` its derivative by log α. `sizes` tallies small counts."""
    total, rising, top = 0.0, 0.0, SMALL - 1
    while top and not sizes[top]:
        top -= 1
    for count in range(1, top + 1):
        rising += alpha / (alpha + (count - 1)) if slope else math.log(alpha + (count - 1))
        total += sizes[count] * rising
    base = _digamma(alpha) if slope else math.lgamma(alpha)
    for count in large:
        total += alpha * (_digamma(alpha + count) - base) if slope else math.lgamma(alpha + count) - base
    return total


@kernel
def set_scores(
    columns: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    prefix: int,
    free: int,
    most: int,
    alphas: np.ndarray,
    spread: bool,
    slope: bool,
    out: np.ndarray,
) -> None:
    """Fill out[:, S] for the sets S of at most `most` variables that are `prefix` plus any of the first `free`.

    Each of `alphas` is a prior count a cell, or with `spread` for the whole table. `columns` is variables × distinct
    rows. A row alone in its cell stays alone, and is only counted from there on.
    """
    variables, total = columns.shape
    rows, cells = np.empty((variables + 1, total), np.uint32), np.zeros((variables + 1, total), np.uint32)
    active, alone = np.zeros(variables + 1, np.int64), np.zeros(variables + 1, np.int64)
    table, following = np.ones(variables + 1), np.zeros(variables + 1, np.int64)
    counts, keys = np.zeros(total * levels.max() + 1, np.int32), np.empty(total, np.uint32)
    touched, large, sizes = np.empty(total + 1, np.uint32), np.empty(total + 1, np.int64), np.zeros(SMALL + 1, np.int64)
    for row in range(total):
        rows[0, row] = row
    active[0], depth, members, fixed = total, 0, 0, popcount(np.uint64(prefix))
    following[0] = variables - 1
    if prefix == 0:
        large[0] = weights.sum()
        for k in range(len(alphas)):
            out[k, 0] = _score(sizes, large[:1], alphas[k], slope)
    while depth >= 0:
        variable = following[depth] if depth < fixed else min(following[depth], free - 1)
        while depth < fixed and variable >= 0 and not prefix >> variable & 1:
            variable -= 1
        if variable < 0 or depth == most:
            depth, members = depth - 1, members & (members - 1)
            continue
        following[depth] = -1 if depth < fixed else variable - 1
        column, radix, found = columns[variable], np.uint32(levels[variable]), 0
        here, cell_of = rows[depth], cells[depth]
        for i in range(active[depth]):
            key = keys[i] = np.uint32(cell_of[i] * radix + column[here[i]])
            touched[np.uint64(found)] = key
            found += counts[key] == 0
            counts[key] += weights[here[i]]
        many, shared = 0, 0
        for size in range(SMALL):
            sizes[size] = 0
        for i in range(found):
            count = counts[touched[i]]
            sizes[np.uint64(min(count, SMALL))] += 1
            large[np.uint64(many)], counts[touched[i]] = count, shared if count > 1 else -1
            many, shared = many + (count >= SMALL), shared + (count > 1)
        sizes[1] += alone[depth]
        members, depth = members | 1 << variable, depth + 1
        table[depth], alone[depth], following[depth] = table[depth - 1] * radix, sizes[1], variable - 1
        for k in range(len(alphas) if depth >= fixed else 0):
            out[k, members] = _score(sizes, large[:many], alphas[k] / table[depth] if spread else alphas[k], slope)
        kept, there, cell_there = 0, rows[depth], cells[depth]
        for i in range(active[depth - 1] if variable and depth < most else 0):
            there[np.uint64(kept)], cell_there[np.uint64(kept)] = here[i], counts[keys[i]]
            kept += counts[keys[i]] >= 0
        active[depth] = kept
        for i in range(found):
            counts[touched[i]] = 0
