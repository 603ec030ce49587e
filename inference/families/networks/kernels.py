"""Recurrences over the sets of variables. `tables[j]` holds variable j's best or summed score among the parent sets
inside each set of the other variables."""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, lowest_bit, step


@inline
def without(members: int, variable: int) -> int:
    """The position of a set in the table of a variable outside it."""
    return members & ((1 << variable) - 1) | members >> (variable + 1) << variable


@step
def spread_maxima(table: np.ndarray) -> None:
    """In place, replace each entry by the largest among its subsets. Blocks are finished while they are cached."""
    block = min(len(table), 1 << 14)
    for start in range(0, len(table), block):
        _spread(table[start : start + block], 1)
    _spread(table, block)


@inline
def _spread(table: np.ndarray, width: int) -> None:
    while width < len(table):
        for start in range(0, len(table), 2 * width):
            for i in range(np.uint64(start), np.uint64(start + width)):
                low, high = table[i], table[i + np.uint64(width)]
                table[i + np.uint64(width)] = low if low > high else high
        width *= 2


@kernel
def best_orders(tables: np.ndarray, backward: bool) -> np.ndarray:
    """For each set, the best score of an order of its variables; or, `backward`, of the others after them."""
    variables = len(tables)
    full = (1 << variables) - 1
    best = np.zeros(full + 1)
    for count in range(1, full + 1):
        members, score, left = full - count if backward else count, -np.inf, count
        while left:
            j = lowest_bit(np.uint64(left))
            left &= left - 1
            score = max(score, best[members ^ (1 << j)] + tables[j, without(members, j)])
        best[members] = score
    return best


@kernel
def best_constrained(
    tables: np.ndarray, own: np.ndarray, fixed: np.ndarray, scores: np.ndarray, ahead: np.ndarray, floor: float
) -> tuple[float, np.ndarray]:
    """The best order if the first variables have `fixed` parents and `scores`, and the next uses the table `own`.

    Sets that cannot reach `floor` even with the best unconstrained ending, `ahead`, are dropped. Returns the score,
    and the variables before each.
    """
    variables = len(tables)
    best, last = np.full(len(ahead), -np.inf), np.zeros(len(ahead), np.int8)
    best[0] = 0.0
    for members in range(len(ahead)):
        if best[members] + ahead[members] > floor:
            for j in range(variables):
                if not members >> j & 1:
                    if j < len(fixed):
                        score = -np.inf if fixed[j] & ~members else scores[j]
                    else:
                        score = own[without(members, j)] if j == len(fixed) else tables[j, without(members, j)]
                    if best[members] + score > best[members | 1 << j]:
                        best[members | 1 << j], last[members | 1 << j] = best[members] + score, j
    before, members = np.zeros(variables, np.int64), len(ahead) - 1
    for _ in range(variables if best[-1] > -np.inf else 0):
        j = last[members]
        before[j] = members = members ^ (1 << int(j))
    return best[-1], before


@step
def _layers(
    tables: np.ndarray,
    members: int,
    offset: float,
    sets: np.ndarray,
    logs: np.ndarray,
    signs: np.ndarray,
    added: np.ndarray,
) -> int:
    """List the sets U ∪ T, with offset + Σ_{j ∈ T} tables[j](U) and (-1)^(|T| + 1). Returns the largest |T|."""
    sets[0], logs[0], signs[0], count = members, offset, -1.0, 0
    for j in range(len(tables)):
        if not members >> j & 1 and tables[j, without(members, j)] > -np.inf:
            score, half, bit = tables[j, without(members, j)], 1 << count, np.uint32(1 << j)
            more_sets, more_logs, more_signs = sets[half:], logs[half:], signs[half:]
            for i in range(half):
                more_sets[i], more_logs[i], more_signs[i] = sets[i] | bit, logs[i] + score, -signs[i]
            added[count], count = j, count + 1
    return count


@kernel
def _room(tables: np.ndarray, members: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Arrays for `_layers`, for sets as large as this one."""
    length = 2 * tables.shape[1]
    while members:
        length, members = length // 2, members & (members - 1)
    return np.empty(length, np.uint32), np.empty(length), np.empty(length), np.empty(len(tables), np.int64)


@step
def _terms(
    tables: np.ndarray,
    scale: np.ndarray,
    members: int,
    sets: np.ndarray,
    terms: np.ndarray,
    signs: np.ndarray,
    added: np.ndarray,
) -> int:
    """As `_layers`, with the terms ± Π A_j(U) · exp(scale(U) - scale(U ∪ T)), none of which is above 1."""
    count = _layers(tables, members, scale[members], sets, terms, signs, added)
    for i in range(1 << count):
        terms[i] -= scale[sets[i]]
    for i in range(1 << count):
        terms[i] = signs[i] * fast_exp(terms[i])
    terms[0] = 0.0
    return count


@kernel
def push(tables: np.ndarray, scale: np.ndarray, sources: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """H(U ∪ T) += (-1)^(|T| + 1) H(U) Π_{j ∈ T} A_j(U), for sources of one size (Tian and He, 2009)."""
    sets, terms, signs, added = _room(tables, sources[0])
    for members in sources:
        for i in range(1 << _terms(tables, scale, members, sets, terms, signs, added)):
            out[sets[i]] += totals[members] * terms[i]


@kernel
def pull(
    tables: np.ndarray, scale: np.ndarray, sources: np.ndarray, totals: np.ndarray, ahead: np.ndarray, out: np.ndarray
) -> None:
    """The adjoint of `push`: `ahead` is ∂ log Z / ∂ H(U), and `out` is ∂ log Z / ∂ log A_j(U)."""
    sets, terms, signs, added = _room(tables, sources[0])
    for members in sources:
        count = _terms(tables, scale, members, sets, terms, signs, added)
        for i in range(1 << count):
            terms[i] *= ahead[sets[i]]
        for place in range(count - 1, -1, -1):
            upper, total = terms[1 << place :], 0.0
            for i in range(1 << place):
                total += upper[i]
                terms[i] += upper[i]
            out[added[place], without(members, added[place])] = totals[members] * total
        ahead[members] = terms[0]


@kernel
def next_layer(
    tables: np.ndarray, scale: np.ndarray, ahead: np.ndarray, members: int, earlier: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each U ∪ T, and the weight of T being just the variables with all parents in U (Talvitie and others, 2019).

    None of them may have all its parents in `earlier`, the layers before the last; -1 stands for no such layers.
    """
    sets, terms, signs, added = _room(tables, members)
    count = _terms(tables, scale, members, sets, terms, signs, added)
    for i in range(1 << count):
        terms[i] *= signs[i] * ahead[sets[i]]
    for place in range(count):
        j, half = added[place], 1 << place
        new = 1.0 if earlier < 0 else -np.expm1(tables[j, without(earlier, j)] - tables[j, without(members, j)])
        for start in range(0, 1 << count, 2 * half):
            for i in range(np.uint64(start), np.uint64(start + half)):
                terms[i] -= terms[i + np.uint64(half)]
                terms[i + np.uint64(half)] *= new
    return sets[1 : 1 << count], terms[1 : 1 << count]


@kernel
def draw_parents(
    candidates: np.ndarray, scores: np.ndarray, table: np.ndarray, j: int, bounds: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """For each pair (U, earlier), a parent set inside U but not inside `earlier`. Candidates come heaviest first."""
    drawn = np.zeros(len(bounds), np.int64)
    for n in range(len(bounds)):
        if bounds[n, 1] >= 0:
            members, earlier = without(bounds[n, 0], j), without(bounds[n, 1], j)
            left = -uniforms[n] * np.expm1(table[earlier] - table[members])
            for i in range(len(candidates)):
                if not candidates[i] & ~members and candidates[i] & ~earlier:
                    drawn[n], left = candidates[i], left - np.exp(scores[i] - table[members])
                    if left <= 0:
                        break
    return drawn


@kernel
def count_best(
    tables: np.ndarray,
    best: np.ndarray,
    ahead: np.ndarray,
    sources: np.ndarray,
    rivals: np.ndarray,
    scores: np.ndarray,
    margin: float,
) -> tuple[float, float]:
    """The sum over graphs at temperature zero: the number within `margin` of the best, and the largest count met.

    `sources` are the sets on some best order, ascending. `rivals` are (variable, parent set) pairs with these `scores`.
    """
    counts, largest = np.zeros(len(best)), 1.0
    sets, logs, signs, _ = _room(tables, 0)
    ways, counts[0] = np.empty(len(tables)), 1.0
    for members in sources:
        ways[:] = 0
        for i in range(len(scores)):
            j = rivals[i, 0]
            if not members >> j & 1 and not rivals[i, 1] & ~without(members, j):
                ways[j] += best[members] + scores[i] + ahead[members | 1 << j] >= best[-1] - margin
        sets[0], logs[0], signs[0], length = members, best[members], -counts[members], 1
        for j in range(len(tables)):
            for i in range(length if ways[j] else 0):
                target, score = sets[i] | 1 << j, logs[i] + tables[j, without(members, j)]
                if score + ahead[target] >= best[-1] - margin:
                    sets[length], logs[length], signs[length] = target, score, -signs[i] * ways[j]
                    counts[target] += signs[length]
                    largest, length = max(largest, abs(signs[length])), length + 1
    return counts[-1], largest
