"""The last two levels below a cell, solved from the counts of its pairs of tests and never stored.

Tests that split a cell's rows the same way form a *group*, which is scored once. With U groups, *side* g holds the rows
that pass the first test of group g, and side U + g those that fail it.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import (
    LANES,
    count_shared,
    fast_exp,
    inline,
    kernel,
    lowest_bit,
    popcount,
    step,
)
from epicurus.inference.algorithms.ranking import NUDGE

from .levels import HEAT, SHARE, SPLIT, STOP

NEVER = -1e300


class Data(NamedTuple):
    """The training rows, laid out as in `Cells`.

    A leaf's log likelihood is Σ_k by_class[count_k] + by_rows[count]. With numeric labels there is one class, and
    (shape + count / 2) · log(rate + scatter / 2) is subtracted.
    """

    columns: np.ndarray  # words × tests, padded to a multiple of LANES
    starts: np.ndarray
    by_class: np.ndarray
    by_rows: np.ndarray
    unless_empty: np.ndarray  # by_rows, but -inf for no rows
    logs: np.ndarray  # log(max(i, 1))
    normal: np.ndarray  # strength, shape and rate, or nothing for classes
    z: np.ndarray  # the label at each bit, in standard units
    passes: np.ndarray  # bits × tests, for numeric labels


class Scratch(NamedTuple):
    """What is known of the open cell. Statistics are the classes, unlabelled rows and all labelled rows."""

    raw: np.ndarray  # packed words × tests
    words: np.ndarray  # packed words × groups
    bounds: np.ndarray  # each class's first packed word
    keys: np.ndarray
    slots: np.ndarray
    group: np.ndarray  # each test's side, or -1 if it is invalid
    first: np.ndarray  # each group's first test
    members: np.ndarray  # each group's number of tests
    counts: np.ndarray  # statistics × sides, and the whole cell last
    sums: np.ndarray  # z and z² × sides, and the whole cell last
    pair_counts: np.ndarray  # statistics × groups × groups, lower triangle
    pair_sums: np.ndarray
    running: np.ndarray
    leaf: np.ndarray  # each side's log likelihood as a leaf, and the whole cell's last
    splits: np.ndarray  # groups × sides: the log likelihood of the side split by the group
    peak: np.ndarray  # each side's best split
    mass: np.ndarray  # Σ_tests exp(split - peak)
    valid: np.ndarray  # each side's number of valid tests
    weights: np.ndarray  # stop, split, best and total / exp(best) × sides, and the whole cell last


def scratch(data: Data, tests: int, levels: int) -> Scratch:
    """Room to work on cells that have this many levels of tests below them."""
    (words, width), statistics = data.columns.shape, len(data.starts)
    pairs, sides = width * (levels > 1), 2 * width + 3 * LANES
    moments = pairs * (len(data.normal) > 0)
    return Scratch(
        np.empty((words, width), np.uint64),
        np.zeros((words, width), np.uint64),
        np.zeros(statistics, np.int64),
        np.empty(width, np.uint64),
        np.empty(1 << (2 * width).bit_length(), np.int32),
        np.full(tests, -1, np.int64),
        np.empty(width, np.int64),
        np.empty(width),
        np.zeros((statistics, sides), np.uint32),
        np.zeros((2, sides)),
        np.zeros((statistics, pairs, pairs), np.uint32),
        np.zeros((2, moments, moments)),
        np.zeros((2, width)),
        np.zeros(sides),
        np.zeros((pairs, sides)),
        np.zeros(sides),
        np.zeros(sides),
        np.zeros(sides),
        np.zeros((4, sides)),
    )


@step
def _pack(cell: np.ndarray, columns: np.ndarray, starts: np.ndarray, tests: int, s: Scratch) -> np.uint64:
    """Copy the cell's rows of each test, rotating sparse words into one another. Returns the cell's own hash."""
    raw, keys, used, whole = s.raw, s.keys, 0, np.uint64(0)
    for k in range(len(starts) - 1):
        s.bounds[k], taken, rows = used, ~np.uint64(0), 0
        for w in range(starts[k], starts[k + 1]):
            mask = cell[w]
            if mask == 0:
                continue
            rows, turn = rows + popcount(mask), np.uint64(0)
            moved = mask
            while moved & taken and turn < 56 and popcount(mask) * popcount(taken) < 160:
                turn += np.uint64(7)
                moved = (mask << turn) | (mask >> (np.uint64(64) - turn))
            if moved & taken:
                for t in range(tests):
                    raw[used, t] = columns[w, t] & mask
                taken, used = mask, used + 1
            else:
                last, back = np.uint64(used - 1), (np.uint64(64) - turn) & np.uint64(63)
                for t in range(tests):
                    raw[last, t] |= ((columns[w, t] & mask) << turn) | ((columns[w, t] & mask) >> back)
                taken |= moved
            s.words[used - 1, 0] = taken
        s.counts[k, -1] = rows
    s.bounds[-1] = used
    # The hash is linear under XOR, so that a test's complement hashes to its hash XOR the cell's.
    for t in range(tests):
        keys[t] = 0
    for w in range(used):
        whole = _stir(whole) ^ s.words[w, 0]
        for t in range(tests):
            keys[t] = _stir(keys[t]) ^ raw[w, t]
    return whole


@inline
def _stir(key: np.uint64) -> np.uint64:
    key ^= key << np.uint64(13)
    key ^= key >> np.uint64(7)
    return key ^ (key << np.uint64(17))


@step
def _group(whole: np.uint64, s: Scratch) -> int:
    """Sort the tests into groups, and copy one column for each. Returns the number of groups."""
    raw, words, slots, used, groups = s.raw, s.words, s.slots, s.bounds[-1], 0
    for slot in range(len(slots)):
        slots[slot] = -1
    for t in range(len(s.group)):
        key, s.group[t] = min(s.keys[t], s.keys[t] ^ whole), -1
        if key == 0 and (_same(raw, t, words, used, -1, 0) or _same(raw, t, words, used, -1, 1)):
            continue
        slot = int(np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40))) & (len(slots) - 1)
        while s.group[t] < 0 and slots[slot] >= 0:
            other = s.first[slots[slot]]
            for flip in range(2):
                if s.keys[other] ^ (whole * np.uint64(flip)) == s.keys[t] and _same(raw, t, words, used, other, flip):
                    s.group[t] = 2 * slots[slot] + flip
                    s.members[slots[slot]] += 1
            slot = (slot + 1) & (len(slots) - 1)
        if s.group[t] < 0:
            slots[slot], s.group[t], s.first[groups], s.members[groups] = groups, 2 * groups, t, 1
            groups += 1
    for t in range(len(s.group)):
        if s.group[t] >= 0:
            s.group[t] = (s.group[t] >> 1) + (s.group[t] & 1) * groups
    for w in range(used):
        for g in range(groups):
            words[w, g] = raw[w, np.uint64(s.first[g])]
    return groups


@inline
def _same(raw: np.ndarray, test: int, words: np.ndarray, used: int, other: int, flip: int) -> bool:
    """Whether a test equals another (-1 is the test that no row passes), or with `flip` its complement."""
    differs = np.uint64(0)
    for w in range(used):
        differs |= raw[w, test] ^ (raw[w, other] if other >= 0 else np.uint64(0)) ^ (words[w, 0] * np.uint64(flip))
    return differs == 0


@inline
def scatter_rate(normal: np.ndarray, rows: float, total: float, squares: float) -> float:
    return normal[2] + max(squares - total * total / (normal[0] + rows), 0.0) / 2


@inline
def _spread_term(normal: np.ndarray, rows: float, total: float, squares: float) -> float:
    return (normal[1] + rows / 2) * np.log(scatter_rate(normal, rows, total, squares))


@step
def _add_moments(cell: np.ndarray, data: Data, groups: int, levels: int, s: Scratch) -> None:
    """Sums of z and z² for each side and pair. Neighbouring thresholds differ in few rows, so only those are added."""
    columns, running, passes, labelled = data.columns, s.running, data.passes, data.starts[1]
    total = squares = 0.0
    for g in range(-1, groups):
        test, before, changed, rows = s.first[max(g, 0)], s.first[max(g - 1, 0)], 0, 0
        for w in range(labelled if g > 0 else 0):
            changed += popcount(cell[w] & (columns[w, test] ^ columns[w, before]))
            rows += popcount(cell[w] & columns[w, test])
        width = s.first[groups - 1] + 1 if levels > 1 and g >= 0 else 0
        if changed >= rows:
            total = squares = 0.0
            for t in range(width):
                running[0, t] = running[1, t] = 0.0
        for w in range(labelled):
            now = cell[w] & columns[w, test] if g >= 0 else cell[w]
            todo = now ^ (cell[w] & columns[w, before]) if changed < rows else now
            while todo:
                bit = lowest_bit(todo)
                todo &= todo - np.uint64(1)
                row = np.uint64(64 * w + bit)
                z = data.z[row] if (now >> np.uint64(bit)) & np.uint64(1) else -data.z[row]
                zz = z * data.z[row]
                total, squares = total + z, squares + zz
                for t in range(width):
                    running[0, t] += z * passes[row, t]
                    running[1, t] += zz * passes[row, t]
        s.sums[0, g], s.sums[1, g] = total, squares
        for j in range(2 if g >= 0 else 0):
            s.sums[j, groups + g] = s.sums[j, -1] - s.sums[j, g]
            for b in range(g + 1 if width else 0):
                s.pair_sums[j, g, b] = running[j, s.first[b]]


@inline
def quarters(both: float, a: float, b: float, whole: float) -> tuple[float, float, float, float]:
    """A statistic in the rows that pass both tests, only a, only b, and neither."""
    return both, a - both, b - both, whole - a - b + both


@step
def _score_pairs(data: Data, groups: int, s: Scratch) -> None:
    """Count each pair of groups, and fill `splits`."""
    pairs, classes, stride = s.pair_counts, len(s.counts) - 2, s.pair_counts.shape[2]
    masked = s.counts[classes, -1] > 0
    for k in range(classes + masked):
        first, last = s.bounds[k], s.bounds[k + 1]
        for a in range(groups):
            for b in range(0, a, LANES):
                count_shared(s.words, first, last, a, b, pairs, (k * stride + a) * stride + b)
    # The usual case is compiled on its own, with its loop over the classes unrolled.
    if classes == 2 and not masked:
        _fill_splits(data, groups, s, np.int64(2), np.bool_(False), np.bool_(False))
    else:
        _fill_splits(data, groups, s, classes, masked, len(data.normal) > 0)


@inline
def _fill_splits(data: Data, groups: int, s: Scratch, classes: int, masked: bool, numeric: bool) -> None:
    """A pair's four leaves serve both orders of its tests."""
    pairs, counts, splits, sums, normal = s.pair_counts, s.counts, s.splits, s.sums, data.normal
    by_class, by_rows = data.by_class, data.by_rows if masked else data.unless_empty
    last, size, rows = np.uint64(counts.shape[1] - 1), np.uint64(groups), np.uint64(classes + 1)
    for a in range(size):
        splits[a, a] = splits[a, size + a] = -np.inf
        for b in range(a):
            both, k, l11, l10, l01, l00 = np.uint64(0), np.uint64(0), -0.0, -0.0, -0.0, -0.0
            while k < np.uint64(classes):
                c11, c10, c01, c00 = quarters(np.uint64(pairs[k, a, b]), counts[k, a], counts[k, b], counts[k, last])
                both, k = both + c11, k + np.uint64(1)
                l11, l10, l01, l00 = l11 + by_class[c11], l10 + by_class[c10], l01 + by_class[c01], l00 + by_class[c00]
            pairs[rows, a, b] = both
            n11, n10, n01, n00 = quarters(both, counts[rows, a], counts[rows, b], counts[rows, last])
            l11, l10, l01, l00 = l11 + by_rows[n11], l10 + by_rows[n10], l01 + by_rows[n01], l00 + by_rows[n00]
            if numeric:
                t = quarters(s.pair_sums[0, a, b], sums[0, a], sums[0, b], sums[0, last])
                q = quarters(s.pair_sums[1, a, b], sums[1, a], sums[1, b], sums[1, last])
                l11, l10 = l11 - _spread_term(normal, n11, t[0], q[0]), l10 - _spread_term(normal, n10, t[1], q[1])
                l01, l00 = l01 - _spread_term(normal, n01, t[2], q[2]), l00 - _spread_term(normal, n00, t[3], q[3])
            if masked:
                more = quarters(np.uint64(pairs[k, a, b]), counts[k, a], counts[k, b], counts[k, last])
                l11, l10 = l11 if n11 + more[0] else -np.inf, l10 if n10 + more[1] else -np.inf
                l01, l00 = l01 if n01 + more[2] else -np.inf, l00 if n00 + more[3] else -np.inf
            splits[b, a], splits[b, size + a] = l11 + l10, l01 + l00
            splits[a, b], splits[a, size + b] = l11 + l01, l10 + l00


@inline
def padded(sides: int) -> int:
    """A length at which vector loops leave no remainder."""
    return (sides + 2 * LANES - 1) // (2 * LANES) * (2 * LANES)


@step
def open_cell(cell: np.ndarray, data: Data, levels: int, s: Scratch) -> int:
    """Do all the work on a cell that is the same for every prior. Returns the number of groups."""
    whole = _pack(cell, data.columns, data.starts, data.columns.shape[1] if levels else 0, s)
    groups = _group(whole, s) if levels else 0
    counts, classes, sides = s.counts, len(s.counts) - 2, 2 * groups
    for k in range(classes + 1):
        for g in range(groups):
            counts[k, g] = 0
        for w in range(s.bounds[k], s.bounds[k + 1]):
            for g in range(groups):
                counts[k, g] += popcount(s.words[w, g])
        for g in range(groups):
            counts[k, groups + g] = counts[k, -1] - counts[k, g]
    if len(data.normal):
        _add_moments(cell, data, groups, levels, s)
    for side in range(-1, sides):
        rows, leaf = 0, 0.0
        for k in range(classes):
            rows, leaf = rows + counts[k, side], leaf + data.by_class[counts[k, side]]
        counts[-1, side], s.leaf[side] = rows, leaf + data.by_rows[rows]
        if len(data.normal):
            s.leaf[side] -= _spread_term(data.normal, rows, s.sums[0, side], s.sums[1, side])
    splits, peak, mass, valid, length = s.splits, s.peak, s.mass, s.valid, padded(sides)
    for side in range(length):
        peak[side], mass[side], valid[side] = NEVER, 0.0, 0.0
    if levels > 1:
        _score_pairs(data, groups, s)
        for g in range(groups):
            members = s.members[g]
            for side in range(length):
                peak[side] = splits[g, side] if splits[g, side] > peak[side] else peak[side]
                valid[side] += members if splits[g, side] > NEVER else 0.0
        for g in range(groups):
            members = s.members[g]
            for side in range(length):
                mass[side] += members * fast_exp(splits[g, side] - peak[side])
    return groups


@step
def weigh(groups: int, data: Data, prior: np.ndarray, s: Scratch) -> tuple[float, float]:
    """Fill `weights` under one prior (this depth and the next), and return the cell's log total and log best."""
    weights, heat, valid = s.weights, prior[0, HEAT], s.valid
    stop, split, share = prior[1, STOP], prior[1, SPLIT], prior[1, SHARE]
    for side in range(2 * groups):
        weights[0, side] = heat * s.leaf[side] + (stop if valid[side] > 0 else 0.0)
        weights[1, side] = split - share * data.logs[np.uint64(valid[side])] if valid[side] > 0 else NEVER
    for side in range(padded(2 * groups)):
        leaf, best_split = weights[0, side], weights[1, side] + heat * s.peak[side]
        best = best_split - NUDGE if best_split - NUDGE > leaf else leaf
        mass = s.mass[side] if heat else valid[side]
        weights[2, side], weights[3, side] = best, fast_exp(leaf - best) + mass * fast_exp(best_split - best)
    tests, peak = 0.0, NEVER
    for g in range(groups):
        tests, peak = tests + s.members[g], max(peak, weights[2, g] + weights[2, groups + g])
    leaf = heat * s.leaf[-1] + (prior[0, STOP] if groups else 0.0)
    split = prior[0, SPLIT] - prior[0, SHARE] * data.logs[np.uint64(tests)]
    best = max(leaf, split + peak - NUDGE)
    total = fast_exp(leaf - best)
    for g in range(groups):
        ratio = s.members[g] * weights[3, g] * weights[3, groups + g]
        total += ratio * fast_exp(split + weights[2, g] + weights[2, groups + g] - best)
    weights[0, -1], weights[1, -1], weights[2, -1], weights[3, -1] = leaf, split, best, total
    return best + np.log(total), best


@kernel
def solve(cells: np.ndarray, data: Data, levels: int, priors: np.ndarray, s: Scratch) -> tuple[np.ndarray, np.ndarray]:
    """The log total and log best of each cell under each prior (priors × cells × 2), and its number of trees."""
    values, trees = np.empty((len(priors), len(cells), 2)), np.empty(len(cells), np.int64)
    for c in range(len(cells)):
        groups, trees[c] = open_cell(cells[c], data, levels, s), 1
        for g in range(groups):
            trees[c] += np.int64(s.members[g] * (1 + s.valid[g]) * (1 + s.valid[groups + g]))
        for p in range(len(priors)):
            values[p, c, 0], values[p, c, 1] = weigh(groups, data, priors[p], s)
    return values, trees
