"""The backward pass below a cell: sums over its leaves, each weighted by its posterior probability of being one."""

import numpy as np

from .machine import fast_exp, kernel, lowest_bit
from .tree_fringe_kernels import Data, Scratch, open_cell, padded, quarters, scatter_rate, weigh
from .tree_graph_kernels import HEAT

SHARE, INVERSE_SHARE, ENTROPY, MEAN, SQUARE, VARIANCE = range(6)
"""What a leaf gives a row: for one class, θ, 1 / θ without the row, or -θ log θ; or a moment of its prediction."""


@kernel
def _chances(cell: np.ndarray, data: Data, levels: int, prior: np.ndarray, s: Scratch) -> int:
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


@kernel
def _pair_weights(splits: np.ndarray, groups: int, a: int, b: int) -> tuple[float, float, float, float]:
    """The chance that each quarter of a pair is a leaf, by either order of the tests."""
    yes_a, no_a, yes_b, no_b = splits[b, a], splits[b, groups + a], splits[a, b], splits[a, groups + b]
    return yes_a + yes_b, yes_a + no_b, no_a + yes_b, no_a + no_b


@kernel
def _leaves(groups: int, levels: int, least: float, s: Scratch, sides: np.ndarray, values: np.ndarray) -> int:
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
            weights = _pair_weights(s.splits, groups, a, b)
            for q in range(4):
                if weights[q] > least:
                    sides[count, 0], sides[count, 1] = a + q // 2 * groups, b + q % 2 * groups
                    values[count, 0] = weights[q]
                    for k in range(statistics):
                        both = np.uint64(s.pair_counts[k, a, b])
                        values[count, 1 + k] = quarters(both, s.counts[k, a], s.counts[k, b], s.counts[k, -1])[q]
                    for j in range(2 if s.pair_sums.size else 0):
                        values[count, j - 2] = quarters(s.pair_sums[j, a, b], s.sums[j, a], s.sums[j, b], s.sums[j, -1])[q]
                    count += 1
    return count


@kernel
def _room(levels: int, s: Scratch) -> tuple[np.ndarray, np.ndarray]:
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
        groups = _chances(cells[c], data, levels, prior, s)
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


@kernel
def _plogp(p: float, given: float) -> float:
    return p * np.log(p / given) if p > 0 else 0.0


@kernel
def table_gradients(
    cells: np.ndarray, reach: np.ndarray, data: Data, levels: int, prior: np.ndarray, s: Scratch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient of the log evidence by the `by_class`, `by_rows` and `normal` of the data."""
    by_class, by_rows, by_normal = np.zeros(len(data.by_class)), np.zeros(len(data.by_rows)), np.zeros(len(data.normal))
    (sides, values), normal = _room(levels, s), data.normal
    for c in range(len(cells)):
        groups = _chances(cells[c], data, levels, prior, s)
        for i in range(_leaves(groups, levels, 1e-24 / reach[c], s, sides, values)):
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


@kernel
def _arrivals(
    bits: np.ndarray, masses: np.ndarray, place: np.ndarray, rows: np.ndarray, arriving: np.ndarray
) -> int:
    """List the query rows that reach a cell by any of these states, with their total mass."""
    count = 0
    for state in range(len(bits)):
        for w in range(bits.shape[1]):
            word = bits[state, w]
            while word:
                row = 64 * w + lowest_bit(word)
                word &= word - np.uint64(1)
                if place[row] < 0:
                    place[row], rows[count], arriving[count] = count, row, 0.0
                    count += 1
                arriving[place[row]] += masses[state]
    for i in range(count):
        place[rows[i]] = -1
    return count


BATCH = 256
"""Query rows evaluated together, so that they stay in the cache."""


@kernel
def _shares(queries: np.ndarray, rows: np.ndarray, groups: int, s: Scratch, shares: np.ndarray) -> None:
    """For each group and query row, the share of the group's tests that send the row to the group's first side."""
    for g in range(groups):
        for i in range(padded(len(rows))):
            shares[g, i] = 0.0
    for t in range(len(s.group) if groups else 0):
        if s.group[t] >= 0:
            g, flip = s.group[t] % groups, np.uint8(s.group[t] >= groups)
            part = 1 / s.members[g]
            for i in range(len(rows)):
                shares[g, i] += part * (queries[t, rows[i]] ^ flip)


@kernel
def _payoff(kind: int, settings: np.ndarray, rows: float, first: float, second: float) -> float:
    """`first` is the class's count, or the sum of z; `second` is the sum of z²."""
    if kind == INVERSE_SHARE:
        return (rows - 1 + settings[1]) / (first - 1 + settings[0]) if first > 0 else 0.0
    if kind <= ENTROPY:
        share = (first + settings[0]) / (rows + settings[1])
        return share if kind == SHARE else -share * np.log(share)
    mean = first / (settings[0] + rows)
    if kind == VARIANCE:
        spread = scatter_rate(settings, rows, first, second) / (settings[1] + rows / 2 - 1)
        return spread * (1 + 1 / (settings[0] + rows))
    return mean if kind == MEAN else mean * mean


@kernel
def _polynomial(
    groups: int, levels: int, kind: int, k: int, settings: np.ndarray, s: Scratch, terms: np.ndarray
) -> float:
    """Σ_leaves weight · payoff, as a quadratic in a row's shares: `terms` below the diagonal, and linear on it."""
    counts, sums, numeric, splits, pairs = s.counts, s.sums, kind >= MEAN, s.splits, s.pair_counts
    constant = 0.0
    for side in range(-1, 2 * groups):
        first = sums[0, side] if numeric else counts[k, side]
        value = s.leaf[side] * _payoff(kind, settings, counts[-1, side], first, sums[1, side])
        if 0 <= side < groups:
            terms[side, side if levels > 1 else 0] = value
        else:
            constant += value
            if side >= 0:
                terms[side - groups, side - groups if levels > 1 else 0] -= value
    size, last, rows, k = np.uint64(groups), np.uint64(counts.shape[1] - 1), np.uint64(len(counts) - 1), np.uint64(k)
    linear = s.running[0]
    for a in range(size if levels > 1 else np.uint64(0)):
        linear[a], own = 0.0, 0.0
        for b in range(a):
            w = _pair_weights(splits, size, a, b)
            n = quarters(float(pairs[rows, a, b]), float(counts[rows, a]), float(counts[rows, b]), float(counts[rows, last]))
            if numeric:
                u = quarters(s.pair_sums[0, a, b], sums[0, a], sums[0, b], sums[0, last])
                v = quarters(s.pair_sums[1, a, b], sums[1, a], sums[1, b], sums[1, last])
            else:
                u = v = quarters(float(pairs[k, a, b]), float(counts[k, a]), float(counts[k, b]), float(counts[k, last]))
            v11, v10 = w[0] * _payoff(kind, settings, n[0], u[0], v[0]), w[1] * _payoff(kind, settings, n[1], u[1], v[1])
            v01, v00 = w[2] * _payoff(kind, settings, n[2], u[2], v[2]), w[3] * _payoff(kind, settings, n[3], u[3], v[3])
            constant, own, terms[a, b] = constant + v00, own + v10 - v00, v11 - v10 - v01 + v00
            linear[b] += v01 - v00
        terms[a, a] += own
    for a in range(groups if levels > 1 else 0):
        terms[a, a] += linear[a]
    return constant


@kernel
def _evaluate(groups: int, levels: int, least: float, terms: np.ndarray, shares: np.ndarray, length: int, out: np.ndarray, heavy: np.ndarray) -> None:
    """out[0] += Σ_a share_a · (terms[a, a] + Σ_b terms[a, b] · share_b), skipping terms smaller than `least`."""
    for a in range(groups):
        count, linear = 0, terms[a, a if levels > 1 else 0]
        for b in range(a if levels > 1 else 0):
            heavy[count] = b
            count += abs(terms[a, b]) > least
        for i in range(length):
            out[1, i] = linear
        for j in range(0, count - 3, 4):
            b0, b1, b2, b3 = heavy[j], heavy[j + 1], heavy[j + 2], heavy[j + 3]
            t0, t1, t2, t3 = terms[a, b0], terms[a, b1], terms[a, b2], terms[a, b3]
            for i in range(length):
                out[1, i] += t0 * shares[b0, i] + t1 * shares[b1, i] + t2 * shares[b2, i] + t3 * shares[b3, i]
        for j in range(count - count % 4, count):
            b0 = heavy[j]
            t0 = terms[a, b0]
            for i in range(length):
                out[1, i] += t0 * shares[b0, i]
        for i in range(length):
            out[0, i] += shares[a, i] * out[1, i]


@kernel
def average(
    cells: np.ndarray,
    states: tuple[np.ndarray, np.ndarray, np.ndarray],
    data: Data,
    levels: int,
    prior: np.ndarray,
    s: Scratch,
    queries: np.ndarray,
    channels: np.ndarray,
    settings: np.ndarray,
    least: float,
) -> np.ndarray:
    """For each channel (a payoff and a class) and query row, Σ weight · payoff over the leaves that hold the row.

    `states` says how query rows reach the cells: each cell's first state, and each state's rows and mass.
    `queries` is tests × rows.
    """
    firsts, bits, masses = states
    total, tests = queries.shape[1], len(s.members)
    result, constants = np.zeros((len(channels), total)), np.empty(len(channels))
    place, rows, arriving = np.full(total, -1, np.int32), np.empty(total, np.uint32), np.empty(total)
    terms = np.empty((len(channels), tests, tests if levels > 1 else 1))
    shares, out, heavy = np.zeros((tests, BATCH + 8)), np.zeros((2, BATCH + 8)), np.empty(tests, np.uint64)
    for c in range(len(cells)):
        count = _arrivals(bits[firsts[c] : firsts[c + 1]], masses[firsts[c] : firsts[c + 1]], place, rows, arriving)
        groups, most = _chances(cells[c], data, levels, prior, s), 0.0
        for i in range(count):
            most = max(most, arriving[i])
        for j in range(len(channels)):
            constants[j] = _polynomial(groups, levels, channels[j, 0], channels[j, 1], settings, s, terms[j])
        for start in range(0, count, BATCH):
            some = rows[start : min(start + BATCH, count)]
            _shares(queries, some, groups, s, shares)
            for j in range(len(channels)):
                for i in range(BATCH):
                    out[0, i] = constants[j]
                _evaluate(groups, levels, least / most, terms[j], shares, padded(len(some)), out, heavy)
                for i in range(len(some)):
                    result[j, some[i]] += arriving[start + i] * out[0, i]
    return result


@kernel
def _log_ratio(data: Data, rows: float, total: float, squares: float, own: float, z: float, step: float) -> float:
    """log L(leaf with the label z added, or for step -1 removed) - log L(leaf), whose own spread term is given."""
    rate = scatter_rate(data.normal, rows + step, total + step * z, squares + step * z * z)
    return data.by_rows[int(rows + step)] + own - (data.normal[1] + (rows + step) / 2) * np.log(rate)


@kernel
def densities(
    cells: np.ndarray,
    states: tuple[np.ndarray, np.ndarray, np.ndarray],
    data: Data,
    levels: int,
    prior: np.ndarray,
    s: Scratch,
    queries: np.ndarray,
    z: np.ndarray,
    step: float,
    log_least: float,
) -> np.ndarray:
    """log Σ weight · L(leaf ± the row's label z) / L(leaf), over the leaves that hold each query row."""
    firsts, bits, masses = states
    (sides, values), normal, total = _room(levels, s), data.normal, len(z)
    scale, sums = np.full(total, -1e300), np.zeros(total)
    place, rows, arriving = np.full(total, -1, np.int32), np.empty(total, np.uint32), np.empty(total)
    shares = np.zeros((len(s.members), BATCH + 8))
    inside, within = np.empty(BATCH, np.uint64), np.empty(BATCH)
    for c in range(len(cells)):
        count = _arrivals(bits[firsts[c] : firsts[c + 1]], masses[firsts[c] : firsts[c + 1]], place, rows, arriving)
        groups, most, low, high = _chances(cells[c], data, levels, prior, s), 0.0, np.inf, -np.inf
        for i in range(count):
            most, low, high = max(most, arriving[i]), min(low, z[rows[i]]), max(high, z[rows[i]])
        leaves = _leaves(groups, levels, np.exp(log_least) / most if step > 0 else 0.0, s, sides, values)
        for start in range(0, count, BATCH):
            some = rows[start : min(start + BATCH, count)]
            _shares(queries, some, groups, s, shares)
            for leaf in range(leaves):
                weight, n, total_z, squares = values[leaf, 0], values[leaf, -3], values[leaf, -2], values[leaf, -1]
                if n + step < 0:
                    continue
                own = (normal[1] + n / 2) * np.log(scatter_rate(normal, n, total_z, squares)) - data.by_rows[int(n)]
                if step < 0:  # Removing a label gains most when it is extreme.
                    gain = max(_log_ratio(data, n, total_z, squares, own, low, step), _log_ratio(data, n, total_z, squares, own, high, step))
                    if np.log(weight * most) + gain < log_least:
                        continue
                for i in range(len(some)):
                    within[i] = weight * arriving[start + i]
                for side in (sides[leaf, 0], sides[leaf, 1]):
                    g, base, sign = (side, 0.0, 1.0) if side < groups else (side - groups, 1.0, -1.0)
                    for i in range(len(some) if side >= 0 else 0):
                        share = base + sign * shares[np.uint64(g), i]
                        within[i] *= share if share > 1e-9 else 0.0
                found = 0
                for i in range(len(some)):
                    inside[found] = i
                    found += within[i] > 0
                for j in range(found):
                    row = some[inside[j]]
                    term = _log_ratio(data, n, total_z, squares, own, z[row], step)
                    if term > scale[row]:
                        sums[row], scale[row] = sums[row] * fast_exp(scale[row] - term), term
                    sums[row] += within[inside[j]] * fast_exp(term - scale[row])
    for row in range(total):
        sums[row] = scale[row] + np.log(sums[row])
    return sums
