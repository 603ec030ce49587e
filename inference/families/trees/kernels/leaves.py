"""The backward pass below a cell: sums over its leaves, each weighted by its posterior probability of being one."""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, step

from .fringe import Data, Scratch, open_cell, padded, quarters, scatter_rate, weigh
from .levels import HEAT


@step
def split_chances(cell: np.ndarray, data: Data, levels: int, prior: np.ndarray, s: Scratch) -> int:
    """Open a cell and turn its scores into probabilities, given that it is reached. Returns the number of groups.

    `leaf` becomes the chance that each side (or last, the cell) is a leaf, `mass` that each side is reached, and
    `splits` that a side is reached and split by a group.
    """
    groups = open_cell(cell, data, levels, s)
    weigh(groups, data, prior, s)
    weights, splits, mass, peak = s.weights, s.splits, s.mass, s.peak
    s.leaf[-1] = fast_exp(weights[0, -1] - weights[2, -1]) / weights[3, -1]
    for g in range(groups):
        both = fast_exp(weights[1, -1] + weights[2, g] + weights[2, groups + g] - weights[2, -1])
        mass[g] = mass[groups + g] = s.members[g] * weights[3, g] * weights[3, groups + g] * both / weights[3, -1]
    for side in range(2 * groups):
        peak[side] = mass[side] / weights[3, side]
        s.leaf[side] = peak[side] * fast_exp(weights[0, side] - weights[2, side])
    heat = prior[0, HEAT]
    for g in range(groups if levels > 1 else 0):
        members = s.members[g]
        for side in range(padded(2 * groups)):
            score = splits[g, side] if heat or splits[g, side] == -np.inf else 0.0
            splits[g, side] = members * peak[side] * fast_exp(score + weights[1, side] - weights[2, side])
    return groups


@inline
def pair_weights(splits: np.ndarray, groups: int, a: int, b: int) -> tuple[float, float, float, float]:
    """The chance that each quarter of a pair is a leaf, by either order of the tests."""
    yes_a, no_a, yes_b, no_b = splits[b, a], splits[b, groups + a], splits[a, b], splits[a, groups + b]
    return yes_a + yes_b, yes_a + no_b, no_a + yes_b, no_a + no_b


@step
def list_leaves(groups: int, levels: int, least: float, s: Scratch, sides: np.ndarray, values: np.ndarray) -> int:
    """List the leaves heavier than `least`: their two sides (-1 for none); their weight, statistics and sums."""
    count, statistics = 0, len(s.counts)
    for side in range(-1, 2 * groups):
        if s.leaf[side] > least:
            sides[count, 0], sides[count, 1], values[count, 0] = side, -1, s.leaf[side]
            for k in range(statistics):
                values[count, 1 + k] = s.counts[k, side]
            values[count, -2], values[count, -1] = s.sums[0, side], s.sums[1, side]
            count += 1
    for a in range(groups if levels > 1 else 0):
        for b in range(a):
            weights = pair_weights(s.splits, groups, a, b)
            for q in range(4):
                if weights[q] > least:
                    sides[count, 0], sides[count, 1] = a + q // 2 * groups, b + q % 2 * groups
                    values[count, 0] = weights[q]
                    for k in range(statistics):
                        both = np.uint64(s.pair_counts[k, a, b])
                        values[count, 1 + k] = quarters(both, s.counts[k, a], s.counts[k, b], s.counts[k, -1])[q]
                    for j in range(2 if s.pair_sums.size else 0):
                        values[count, j - 2] = quarters(
                            s.pair_sums[j, a, b], s.sums[j, a], s.sums[j, b], s.sums[j, -1]
                        )[q]
                    count += 1
    return count


@kernel
def leaf_room(levels: int, s: Scratch) -> tuple[np.ndarray, np.ndarray]:
    most = 1 + 2 * len(s.group) * (len(s.group) if levels > 1 else 1)
    return np.empty((most, 2), np.int64), np.empty((most, len(s.counts) + 3))


@kernel
def expectations(
    cells: np.ndarray, reach: np.ndarray, data: Data, levels: int, prior: np.ndarray, s: Scratch
) -> tuple[np.ndarray, np.ndarray, float]:
    """Weighted by `reach`: each test's splits at the two depths; the stops that could have split; the entropy."""
    splits, stops, entropy = np.zeros((2, len(s.group))), np.zeros(2), 0.0
    second = np.empty(len(s.members))
    for c in range(len(cells)):
        groups = split_chances(cells[c], data, levels, prior, s)
        stops[0] += reach[c] * s.leaf[-1] * (groups > 0)
        for side in range(2 * groups):
            stops[1] += reach[c] * s.leaf[side] * (s.valid[side] > 0)
        local = -_plogp(s.leaf[-1], 1.0)
        for g in range(groups):
            local -= _plogp(s.mass[g], s.members[g])
            second[g] = 0.0
            for side in range(2 * groups if levels > 1 else 0):
                second[g] += s.splits[g, side]
                if reach[c] * s.splits[g, side] > 1e-24:
                    local -= _plogp(s.splits[g, side], s.members[g] * s.mass[side])
            local -= _plogp(s.leaf[g], s.mass[g]) + _plogp(s.leaf[groups + g], s.mass[g])
        entropy += reach[c] * local
        for t in range(len(s.group) if groups else 0):
            if s.group[t] >= 0:
                g = s.group[t] % groups
                splits[0, t] += reach[c] * s.mass[g] / s.members[g]
                splits[1, t] += reach[c] * second[g] / s.members[g]
    return splits, stops, entropy


@inline
def _plogp(p: float, given: float) -> float:
    return p * np.log(p / given) if p > 0 else 0.0


@kernel
def table_gradients(
    cells: np.ndarray, reach: np.ndarray, data: Data, levels: int, prior: np.ndarray, s: Scratch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient of the log evidence by the `by_class`, `by_rows` and `normal` of the data."""
    by_class, by_rows, by_normal = np.zeros(len(data.by_class)), np.zeros(len(data.by_rows)), np.zeros(len(data.normal))
    (sides, values), normal = leaf_room(levels, s), data.normal
    for c in range(len(cells)):
        groups = split_chances(cells[c], data, levels, prior, s)
        for i in range(list_leaves(groups, levels, 1e-24 / reach[c], s, sides, values)):
            weight, rows, total = reach[c] * values[i, 0], values[i, -3], values[i, -2]
            by_rows[int(rows)] += weight
            for k in range(len(s.counts) - 2):
                by_class[int(values[i, 1 + k])] += weight
            if len(normal):
                rate = scatter_rate(normal, rows, total, values[i, -1])
                slope = weight * (normal[1] + rows / 2) / rate
                by_normal[0] -= slope * (total / (normal[0] + rows)) ** 2 / 2
                by_normal[1] -= weight * np.log(rate)
                by_normal[2] -= slope
    return by_class, by_rows, by_normal
