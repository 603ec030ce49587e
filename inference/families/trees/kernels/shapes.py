"""Gamma leaves: the sum over each one's shapes, by the formulas of `models.likelihoods.gamma`.

It takes a logarithm and an exponential for every shape, so a leaf that has been met lately is not summed again.
"""

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.machine import LANES, fast_exp, fast_log, inline, prefetch, step
from epicurus.inference.algorithms.machine.stirling import stirling_rest
from epicurus.models.likelihoods import gamma

from .layout import NEVER, Batch, BySize, Known, NumberLeaves, padded
from .levels import GOLDEN, SCRAMBLE

SIZE_CLASSES = (3.0, 12.0, 48.0, 200.0, np.inf)
"""The most rows in each class into which the leaves are sorted."""
BLOCK = 256
"""Leaves that go through the shapes together, so that they stay in the processor's cache."""
FETCHED_AHEAD = 16
"""A slot is asked of the memory this many leaves before it is needed."""
HASH_SHIFT = np.uint64(40)
"""The high bits of a product are the well mixed ones."""

ROWS, TOTAL, SECOND, NUMBER = range(4)
"""The columns of the known leaves."""

_given_shape = inline(gamma.given_shape)
_next_moments = inline(gamma.next_moments)


@step
def sum_over_shapes(leaves: NumberLeaves, batch: Batch, count: int, with_moments: bool) -> None:
    """Make the first `count` leaves of the batch known, each at its `place`, with their scores or their moments."""
    known = batch.known_moments if with_moments else batch.known_scores
    own = batch.by_size
    listed = _find_places(batch, count, known)
    _sort_by_size(batch, listed, leaves.rests.shape[1])
    for start in range(0, listed, BLOCK):
        _sum_block(leaves, own, start, min(start + BLOCK, listed), with_moments)

    if with_moments:
        for i in range(listed):
            mean = own.mean[i] / own.ratio[i]
            known.answers[batch.place[own.place[i]], 0] = mean
            known.answers[batch.place[own.place[i]], 1] = own.square[i] / own.ratio[i] - mean * mean
    else:
        for i in range(padded(listed)):
            own.term[i] = own.largest[i] + fast_log(own.ratio[i])
        for i in range(listed):
            known.answers[batch.place[own.place[i]], 0] = own.term[i]


@inline
def _find_places(batch: Batch, count: int, known: Known) -> int:
    """Fill `batch.place`, and list and count the leaves that are new."""
    table = known.by_hash
    new = batch.by_size.new
    mask = len(table) - 1
    first_new = known.next_number[0]
    oldest = first_new + count - len(table)  # This batch may overwrite the answers of any before it.
    for i in range(count):  # Till the next loop, a leaf's place is its slot.
        key = np.float64(batch.total[i] + batch.rows[i]).view(np.uint64) * GOLDEN
        key ^= np.float64(batch.second[i]).view(np.uint64)
        batch.place[i] = ((key ^ (key >> HASH_SHIFT)) * SCRAMBLE >> HASH_SHIFT) & np.uint64(mask)
    listed = 0
    for i in range(count):  # With no branch, as it could not be foreseen.
        prefetch(table, table.shape[1] * np.int64(batch.place[min(i + FETCHED_AHEAD, count - 1)]))
        rows = batch.rows[i]
        total = batch.total[i]
        second = batch.second[i]
        slot = batch.place[i]
        last = np.int64(table[slot, NUMBER])
        same = (table[slot, ROWS] == rows) & (table[slot, TOTAL] == total) & (table[slot, SECOND] == second)
        is_known = same & (last >= oldest)
        number = last if is_known else first_new + listed
        table[slot, ROWS] = rows
        table[slot, TOTAL] = total
        table[slot, SECOND] = second
        table[slot, NUMBER] = number
        batch.place[i] = number & mask
        new[np.uint64(listed)] = i
        listed += not is_known
    known.next_number[0] += listed
    return listed


@inline
def _sort_by_size(batch: Batch, count: int, tabled: int) -> None:
    """Fill `batch.by_size` with the new leaves, and with sums of no terms."""
    own = batch.by_size
    listed = np.uint64(0)
    above = -np.inf
    for most in SIZE_CLASSES:
        for i in range(count):  # With no branch, as it could not be foreseen.
            place = own.place[listed] = own.new[i]
            listed += np.uint64((batch.rows[place] > above) & (batch.rows[place] <= most))
        above = most
    for i in range(count):
        own.rows[i] = batch.rows[own.place[i]]
        own.total[i] = max(batch.total[own.place[i]], 0.0)
        own.second[i] = batch.second[own.place[i]]
        own.entry[i] = min(np.int64(own.rows[i]), tabled - 1)
    for i in range(padded(count)):
        rows = own.rows[i]
        own.misfit[i] = rows * fast_log(own.total[i] / rows) - own.second[i] if own.total[i] * rows > 0 else NEVER
        own.largest[i] = NEVER
        own.ratio[i] = own.mean[i] = own.square[i] = 0.0


@inline
def _log_peak(leaves: NumberLeaves, own: BySize, index: np.uint64, i: np.uint64) -> float:
    """A bound on a leaf's term for one shape: its likelihood at the best mean, which no average over means exceeds."""
    return own.rows[i] * leaves.by_shape[index] - leaves.shapes[index] * own.misfit[i] + leaves.ceiling


@inline
def _sum_block(leaves: NumberLeaves, own: BySize, start: int, end: int, with_moments: bool) -> None:
    """Fill the sums of some sorted leaves.

    The larger a leaf, the fewer shapes it can have. So a shape is tried only as far along the leaves as it matters, and
    the first to be tried is the one that best fits the largest leaf.
    """
    last = np.uint64(end - 1)
    shapes = len(leaves.shapes)
    first = 0
    while first + 1 < shapes:
        if _log_peak(leaves, own, np.uint64(first + 1), last) <= _log_peak(leaves, own, np.uint64(first), last):
            break
        first += 1

    for turn in range(shapes):
        index = np.uint64(first - turn if turn <= first else turn)
        needed = padded(end)
        while needed > start and not _matters(leaves, own, index, needed - 2 * LANES, min(needed, end)):
            needed -= 2 * LANES
        _fill_terms(leaves, index, own, np.uint64(start), np.uint64(needed))
        _add_terms(leaves, leaves.shapes[index], own, np.uint64(start), np.uint64(needed), with_moments)


@inline
def _matters(leaves: NumberLeaves, own: BySize, index: np.uint64, start: int, end: int) -> bool:
    """Whether a shape can change the sum of any of some leaves."""
    matters = False
    for i in range(np.uint64(start), np.uint64(end)):
        matters |= _log_peak(leaves, own, index, i) > own.largest[i] - NEGLIGIBLE
    return matters


@inline
def _fill_terms(leaves: NumberLeaves, index: np.uint64, own: BySize, start: np.uint64, end: np.uint64) -> None:
    """Each leaf's log term for one shape."""
    shape = leaves.shapes[index]
    by_shape = leaves.by_shape[index]
    strength = leaves.strength
    rests = leaves.rests[index]
    rows = own.rows
    term = own.term
    for i in range(start, end):
        term[i] = rests[own.entry[i]]
    if leaves.outgrows_table:
        for i in range(start, end):
            weight, _ = _given_shape(strength, shape, rows[i], 0.0)
            term[i] = stirling_rest(weight, fast_log(weight)) if rows[i] >= len(rests) else term[i]
    for i in range(start, end):
        weight, size = _given_shape(strength, shape, rows[i], own.total[i])
        term[i] += shape * own.second[i] + rows[i] * by_shape + weight * fast_log(weight / size)


@inline
def _add_terms(
    leaves: NumberLeaves, shape: float, own: BySize, start: np.uint64, end: np.uint64, with_moments: bool
) -> None:
    """Add each leaf's term to its sums."""
    if with_moments:
        strength = leaves.strength
        for i in range(start, end):
            of_sum, of_term = _scales(own, i)
            weight, size = _given_shape(strength, shape, own.rows[i], own.total[i])
            mean, square = _next_moments(shape, weight, size)
            own.mean[i] = own.mean[i] * of_sum + mean * of_term
            own.square[i] = own.square[i] * of_sum + square * of_term
    for i in range(start, end):
        of_sum, of_term = _scales(own, i)
        own.ratio[i] = own.ratio[i] * of_sum + of_term
        own.largest[i] = own.term[i] if own.term[i] > own.largest[i] else own.largest[i]


@inline
def _scales(own: BySize, i: np.uint64) -> tuple[float, float]:
    """The largest term so far and the one at hand, each over the larger of the two."""
    gain = own.term[i] - own.largest[i]
    smaller = fast_exp(-abs(gain))
    return (smaller if gain > 0 else 1.0), (1.0 if gain > 0 else smaller)
