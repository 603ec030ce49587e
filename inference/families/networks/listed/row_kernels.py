"""How one row more or fewer changes the scores of listed parent sets. The sets are those of `walk_kernels`."""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, fast_log, inline, kernel, popcount, step

from .walk_kernels import Walk

WORD = 64


@step
def _mark_matches(column: np.ndarray, value: int, matches: np.ndarray) -> None:
    for word in range(len(matches)):
        bits = np.uint64(0)
        some = column[word * WORD : (word + 1) * WORD]
        for bit in range(len(some)):
            bits |= np.uint64(some[bit] == value) << np.uint64(bit)
        matches[word] = bits


@kernel
def log_row_chances(
    subsets: Walk,
    forced: np.ndarray,
    scope: np.ndarray,
    child: int,
    columns: np.ndarray,
    digits: np.ndarray,
    levels: np.ndarray,
    alpha: float,
    spread: bool,
    rows: np.ndarray,
    own: int,
) -> np.ndarray:
    """log P(a row's child | its parents, the training rows less `own` copies of it): parent sets × rows.

    That is (matches on parents and child + α) / (matches on parents + α · the child's states). The training rows that
    match are a bit set. `digits` has a bit set for each binary digit of their weights.
    """
    words = digits.shape[1]
    depths = len(subsets.firsts)
    matches = np.empty((len(columns), words), np.uint64)
    shared = np.empty((depths, words), np.uint64)
    alphas = np.empty(depths)
    log_chances = np.empty((len(subsets.sizes), len(rows)))
    for r in range(len(rows)):
        _mark_matches(columns[child], rows[r, child], matches[child])
        for variable in scope:
            _mark_matches(columns[variable], rows[r, variable], matches[variable])
        alphas[0] = alpha / levels[child] if spread else alpha
        for word in range(words):
            shared[0, word] = ~np.uint64(0)
        for variable in forced:
            _mark_matches(columns[variable], rows[r, variable], matches[variable])
            alphas[0] /= levels[variable] if spread else 1
            for word in range(words):
                shared[0, word] &= matches[variable, word]

        for i in range(len(subsets.sizes)):
            size = np.int64(subsets.sizes[i])
            if i:
                variable = scope[subsets.items[i]]
                alphas[size] = alphas[size - 1] / (levels[variable] if spread else 1)
                for word in range(words):
                    shared[size, word] = shared[size - 1, word] & matches[variable, word]
            margin = joint = -own
            for digit in range(len(digits)):
                for word in range(words):
                    matching = shared[size, word] & digits[digit, word]
                    margin += popcount(matching) << digit
                    joint += popcount(matching & matches[child, word]) << digit
            log_chances[i, r] = fast_log((joint + alphas[size]) / (margin + alphas[size] * levels[child]))
    return log_chances


@inline
def _log_one_plus(x: float) -> float:
    """The second term gives back what rounding took from 1 + x. Outside the range of `fast_log` nothing is finite."""
    rounded = 1 + x
    return fast_log(rounded) + (x - (rounded - 1)) / rounded if 0 < rounded < np.inf else rounded * np.inf


@kernel
def determinant_changes(
    subsets: Walk,
    forced: np.ndarray,
    scope: np.ndarray,
    child: int,
    scatter: np.ndarray,
    deviations: np.ndarray,
    factor: float,
    terms: np.ndarray,
) -> np.ndarray:
    """How each row changes each BGe score: parent sets × rows. `terms` is one of `terms_of_changes`.

    With L the Cholesky factor of the scale matrix on the parents and then the child, a row's `deviations` d multiply
    its determinant by 1 + factor · |L⁻¹ d|². A set shares all but the last two rows of L with the one that it extends.
    """
    rows = deviations.shape[1]
    depths = len(forced) + len(subsets.firsts)
    family = np.empty(depths, np.int64)
    root = np.empty((depths, depths))
    whitened = np.empty((depths, rows))
    distances = np.zeros((depths + 1, rows))
    changes = np.empty((len(subsets.sizes), rows))
    for i in range(len(subsets.sizes)):
        size = len(forced) + subsets.sizes[i]
        for depth in range(size - 1 if i else 0, size + 1):
            variable = child if depth == size else scope[subsets.items[i]] if i else forced[depth]
            family[depth] = variable
            for k in range(depth + 1):
                entry = scatter[variable, family[k]]
                for earlier in range(k):
                    entry -= root[depth, earlier] * root[k, earlier]
                root[depth, k] = np.sqrt(entry) if k == depth else entry / root[k, k]
            own = whitened[depth]
            for r in range(rows):
                own[r] = deviations[variable, r]
            for k in range(depth):
                slope = root[depth, k]
                for r in range(rows):
                    own[r] -= slope * whitened[k, r]
            inverse = 1 / root[depth, depth]
            for r in range(rows):
                own[r] *= inverse
                distances[depth + 1, r] = distances[depth, r] + factor * own[r] * own[r]

        constant = terms[0, size] - np.sign(factor) * fast_log(root[size, size])
        of_margin = terms[1, size]
        of_joint = terms[2, size]
        for r in range(rows):
            margin = _log_one_plus(distances[size, r])
            changes[i, r] = constant + of_margin * margin + of_joint * _log_one_plus(distances[size + 1, r])
    return changes


@kernel
def log_mean_changes(changes: np.ndarray, log_shares: np.ndarray, groups: np.ndarray, length: int) -> np.ndarray:
    """For each of `length` groups of sets, log Σ share · exp(change): groups × rows. A group with no set has 0."""
    rows = changes.shape[1]
    largest = np.empty((length, rows))
    sums = np.zeros((length, rows))
    for group in range(length):
        for r in range(rows):
            largest[group, r] = -np.inf
    for i in range(len(groups)):
        own = largest[groups[i]]
        log_share = log_shares[i]
        for r in range(rows):
            term = changes[i, r] + log_share
            own[r] = term if term > own[r] else own[r]
    for i in range(len(groups)):
        own = largest[groups[i]]
        total = sums[groups[i]]
        log_share = log_shares[i]
        for r in range(rows):
            total[r] += fast_exp(changes[i, r] + log_share - own[r])
    for group in range(length):
        for r in range(rows):
            sums[group, r] = largest[group, r] + fast_log(sums[group, r]) if sums[group, r] else 0.0
    return sums
