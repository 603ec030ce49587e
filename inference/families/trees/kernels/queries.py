"""Predictions: query rows are routed down to each cell, and take the weighted mean of the leaves below it."""

from typing import Any, NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, step

from .fringe import Data, Scratch, padded, quarters, scatter_rate
from .leaves import leaf_room, list_leaves, pair_weights, split_chances

SHARE, INVERSE_SHARE, ENTROPY, MEAN, SQUARE, VARIANCE = range(6)
"""What a leaf gives a row: for one class, θ, 1 / θ without the row, or -θ log θ; or a moment of its prediction."""


class Routes(NamedTuple):
    """How query rows come to some cells from the level above. Two paths to a cell may bring different rows."""

    firsts: np.ndarray  # each cell's first edge
    parents: np.ndarray  # by edge
    choices: np.ndarray  # by edge: twice the test, plus 1 for the rows that fail it
    chances: np.ndarray  # by edge
    starts: np.ndarray  # each parent's first entry
    rows: np.ndarray  # by entry
    masses: np.ndarray  # by entry: the probability that the row reaches the parent
    passes: np.ndarray  # tests × rows, and last a test that every row passes


@step
def _arrivals(routes: Routes, cell: int, least: float, totals: np.ndarray, rows: np.ndarray, masses: np.ndarray) -> int:
    """List the rows that reach a cell with more than `least`, and that mass. `totals` is all -0.0 before and after."""
    count, kept, sources, weights = 0, 0, routes.rows, routes.masses
    for edge in range(routes.firsts[cell], routes.firsts[cell + 1]):
        parent, chance = routes.parents[edge], routes.chances[edge]
        passes, fails = routes.passes[routes.choices[edge] >> 1], np.uint8(routes.choices[edge] & 1)
        for entry in range(np.uint64(routes.starts[parent]), np.uint64(routes.starts[parent + 1])):
            row = sources[entry]
            goes, so_far = passes[row] ^ fails, totals[row]
            rows[np.uint64(count)], totals[row] = row, so_far + chance * weights[entry] if goes else so_far
            count += goes & (np.float64(so_far).view(np.int64) < 0)
    for i in range(count):
        row = rows[i]
        rows[np.uint64(kept)], masses[np.uint64(kept)] = row, totals[row]
        kept, totals[row] = kept + (totals[row] > least), -0.0
    return kept


@kernel
def _lists(routes: Routes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    total = routes.passes.shape[1]
    return np.full(total, -0.0), np.empty(total + 1, np.uint32), np.empty(total)


@kernel
def collect(routes: Routes, least: float, room: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every cell's arrivals, end to end: their number, the rows and the masses."""
    (totals, rows, arriving), filled = _lists(routes), 0
    counts, all_rows, masses = np.empty(len(routes.firsts) - 1, np.int64), np.empty(room, np.uint32), np.empty(room)
    for cell in range(len(counts)):
        counts[cell] = _arrivals(routes, cell, least, totals, rows, arriving)
        for i in range(counts[cell]):
            all_rows[filled + i], masses[filled + i] = rows[i], arriving[i]
        filled += counts[cell]
    return counts, all_rows[:filled], masses[:filled]


BATCH = 256
"""Query rows evaluated together, so that they stay in the cache."""


@step
def _shares(queries: np.ndarray, rows: np.ndarray, groups: int, s: Scratch, shares: np.ndarray) -> None:
    """For each group and query row, the share of the group's tests that send the row to the group's first side."""
    words, tests = s.keys, len(s.group) if groups else 0
    for start in range(0, len(rows), 64):
        # Turning 64 rows into one word for each test, and back, is quicker than gathering them test by test.
        for t in range(tests):
            words[t] = 0
        for i in range(start, min(start + 64, len(rows))):
            row, shift = rows[i], np.uint64(i - start)
            for t in range(tests):
                words[t] |= np.uint64(queries[row, t]) << shift
        for t in range(tests):
            if s.group[t] >= 0:
                flipped = s.group[t] >= groups
                g, word = np.uint64(s.group[t] - groups * flipped), ~words[t] if flipped else words[t]
                part, kept, some = 1 / s.members[g], s.first[g] != t, shares[g, start:]
                for i in range(64):
                    some[i] = (some[i] if kept else 0.0) + (part if (word >> np.uint64(i)) & np.uint64(1) else 0.0)


@inline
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


@step
def _polynomial(
    groups: int, kind: int, k: int, settings: np.ndarray, s: Scratch, linear: np.ndarray, terms: np.ndarray
) -> float:
    """Σ_leaves weight · payoff, as a quadratic in a row's shares: the constant, `linear`, and `terms` for b < a."""
    counts, sums, constant = s.counts, s.sums, 0.0
    for side in range(-1, 2 * groups):
        first = sums[0, side] if kind >= MEAN else counts[k, side]
        value = s.leaf[side] * _payoff(kind, settings, counts[-1, side], first, sums[1, side])
        if 0 <= side < groups:
            linear[side] = value
        else:
            constant += value
            if side >= 0:
                linear[side - groups] -= value
    if not len(terms):
        return constant
    for a in range(groups, (groups + 3) // 4 * 4):
        for b in range(a):
            terms[a, b] = 0.0
    if kind == SHARE:  # The usual case is compiled on its own.
        return constant + _pair_terms(groups, np.int64(SHARE), np.uint64(k), settings, s, linear, terms)
    return constant + _pair_terms(groups, kind, np.uint64(k), settings, s, linear, terms)


@inline
def _pair_terms(
    groups: int, kind: int, k: Any, settings: np.ndarray, s: Scratch, linear: np.ndarray, terms: np.ndarray
) -> float:
    """Add the four leaves of each pair of groups, and return their part of the constant."""
    counts, sums, pairs = s.counts, s.sums, s.pair_counts
    size, last, rows = np.uint64(groups), np.uint64(counts.shape[1] - 1), np.uint64(len(counts) - 1)
    constant, all_rows, all_first = 0.0, float(counts[rows, last]), float(counts[k, last])
    for a in range(size):
        rows_a, first_a, own = float(counts[rows, a]), float(counts[k, a]), 0.0
        for b in range(a):
            w = pair_weights(s.splits, size, a, b)
            n = quarters(float(pairs[rows, a, b]), rows_a, float(counts[rows, b]), all_rows)
            if kind >= MEAN:
                u = quarters(s.pair_sums[0, a, b], sums[0, a], sums[0, b], sums[0, last])
                v = quarters(s.pair_sums[1, a, b], sums[1, a], sums[1, b], sums[1, last])
            else:
                u = v = quarters(float(pairs[k, a, b]), first_a, float(counts[k, b]), all_first)
            v11 = w[0] * _payoff(kind, settings, n[0], u[0], v[0])
            v10 = w[1] * _payoff(kind, settings, n[1], u[1], v[1])
            v01 = w[2] * _payoff(kind, settings, n[2], u[2], v[2])
            v00 = w[3] * _payoff(kind, settings, n[3], u[3], v[3])
            constant, own, terms[a, b] = constant + v00, own + v10 - v00, v11 - v10 - v01 + v00
            linear[b] += v01 - v00
        linear[a] += own
    return constant


@inline
def _four(terms: np.ndarray, a: int, b: int) -> tuple[float, float, float, float]:
    return terms[a, b], terms[a, b + 1], terms[a, b + 2], terms[a, b + 3]


@inline
def _dot(u: tuple[float, float, float, float], v: tuple[float, float, float, float]) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2] + u[3] * v[3]


@step
def _evaluate(
    groups: int, least: float, linear: np.ndarray, terms: np.ndarray, shares: np.ndarray, length: int, out: np.ndarray
) -> None:
    """out += linear · shares + shares · terms · shares, in 4 × 4 blocks. Blocks smaller than `least` are skipped."""
    for a in range(groups):
        slope = linear[a]
        for i in range(length):
            out[i] += slope * shares[a, i]
    for first in range((min(groups, len(terms)) + 3) // 4):
        for second in range(first + 1):
            a, b = 4 * first, 4 * second
            t0, t1, t2, t3 = _four(terms, a, b), _four(terms, a + 1, b), _four(terms, a + 2, b), _four(terms, a + 3, b)
            if _dot(t0, t0) + _dot(t1, t1) + _dot(t2, t2) + _dot(t3, t3) > least * least:
                for i in range(length):
                    right = shares[b, i], shares[b + 1, i], shares[b + 2, i], shares[b + 3, i]
                    left = shares[a, i], shares[a + 1, i], shares[a + 2, i], shares[a + 3, i]
                    out[i] += _dot(left, (_dot(t0, right), _dot(t1, right), _dot(t2, right), _dot(t3, right)))


@kernel
def average(
    cells: np.ndarray,
    routes: Routes,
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

    `queries` is rows × tests.
    """
    total, tests = len(queries), len(s.members)
    result, constants = np.zeros((len(channels), total)), np.empty(len(channels))
    totals, rows, arriving = _lists(routes)
    linear, terms = np.empty((len(channels), tests)), np.zeros((len(channels), len(s.splits), len(s.splits)))
    shares, out = np.zeros((tests, BATCH + 8)), np.zeros(BATCH)
    for c in range(len(cells)):
        count = _arrivals(routes, c, 0.0, totals, rows, arriving)
        if not count:
            continue
        groups, most = split_chances(cells[c], data, levels, prior, s), 0.0
        for i in range(count):
            most = max(most, arriving[i])
        for j in range(len(channels)):
            constants[j] = _polynomial(groups, channels[j, 0], channels[j, 1], settings, s, linear[j], terms[j])
        for start in range(0, count, BATCH):
            some = rows[start : min(start + BATCH, count)]
            _shares(queries, some, groups, s, shares)
            for j in range(len(channels)):
                for i in range(BATCH):
                    out[i] = constants[j]
                _evaluate(groups, least / most, linear[j], terms[j], shares, padded(len(some)), out)
                for i in range(len(some)):
                    result[j, some[i]] += arriving[start + i] * out[i]
    return result


@inline
def _log_ratio(data: Data, rows: float, total: float, squares: float, own: float, z: float, change: float) -> float:
    """log L(leaf with the label z added, or for change -1 removed) - log L(leaf), whose own spread term is given."""
    rate = scatter_rate(data.normal, rows + change, total + change * z, squares + change * z * z)
    return data.by_rows[int(rows + change)] + own - (data.normal[1] + (rows + change) / 2) * np.log(rate)


@kernel
def densities(
    cells: np.ndarray,
    routes: Routes,
    data: Data,
    levels: int,
    prior: np.ndarray,
    s: Scratch,
    queries: np.ndarray,
    z: np.ndarray,
    change: float,
    log_least: float,
) -> np.ndarray:
    """log Σ weight · L(leaf ± the row's label z) / L(leaf), over the leaves that hold each query row."""
    (sides, values), normal, total = leaf_room(levels, s), data.normal, len(z)
    scale, sums = np.full(total, -1e300), np.zeros(total)
    totals, rows, arriving = _lists(routes)
    shares = np.zeros((len(s.members), BATCH + 8))
    inside, within = np.empty(BATCH, np.uint64), np.empty(BATCH)
    for c in range(len(cells)):
        count = _arrivals(routes, c, 0.0, totals, rows, arriving)
        if not count:
            continue
        groups, most, low, high = split_chances(cells[c], data, levels, prior, s), 0.0, np.inf, -np.inf
        for i in range(count):
            most, low, high = max(most, arriving[i]), min(low, z[rows[i]]), max(high, z[rows[i]])
        leaves = list_leaves(groups, levels, np.exp(log_least) / most if change > 0 else 0.0, s, sides, values)
        for start in range(0, count, BATCH):
            some = rows[start : min(start + BATCH, count)]
            _shares(queries, some, groups, s, shares)
            for leaf in range(leaves):
                weight, n, total_z, squares = values[leaf, 0], values[leaf, -3], values[leaf, -2], values[leaf, -1]
                if n + change < 0:
                    continue
                own = (normal[1] + n / 2) * np.log(scatter_rate(normal, n, total_z, squares)) - data.by_rows[int(n)]
                if change < 0:  # Removing a label gains most when it is extreme.
                    gain = max(
                        _log_ratio(data, n, total_z, squares, own, low, change),
                        _log_ratio(data, n, total_z, squares, own, high, change),
                    )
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
                    term = _log_ratio(data, n, total_z, squares, own, z[row], change)
                    if term > scale[row]:
                        sums[row], scale[row] = sums[row] * fast_exp(scale[row] - term), term
                    sums[row] += within[inside[j]] * fast_exp(term - scale[row])
    for row in range(total):
        sums[row] = scale[row] + np.log(sums[row])
    return sums
