"""Kernels on covers: the sets of rows that conjunctions of the first few attributes accept."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel

VACANT = -1
"""A slot of the hash table that holds no cover."""


class CoverList(NamedTuple):
    """Covers end to end: cover s is the sorted rows members[starts[s]:starts[s + 1]].

    Each row has a random key, and a cover's hash is the sum of its rows' keys.
    """

    starts: np.ndarray
    members: np.ndarray
    hashes: np.ndarray


@inline
def _slot_for(covers: CoverList, slots: np.ndarray, rows: np.ndarray, first: int, size: int, hashed: int) -> int:
    """The slot of the cover that equals rows[first:first + size], or else the vacant slot where it belongs."""
    mask = len(slots) - 1
    slot = hashed & mask
    while slots[slot] != VACANT:
        other = slots[slot]
        start = covers.starts[other]
        if covers.hashes[other] == hashed and covers.starts[other + 1] - start == size:
            # Equal hashes nearly always mean equal rows, so a loop with no early exit is quickest.
            differs = False
            for i in range(size):
                differs |= covers.members[start + i] != rows[first + i]
            if not differs:
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _with_room(covers: CoverList, most_covers: int) -> tuple[CoverList, np.ndarray]:
    """A copy with room for more covers and as many rows again, and a hash table that stays half vacant."""
    roomy = CoverList(
        np.empty(most_covers + 1, np.int64),
        np.empty(2 * len(covers.members), covers.members.dtype),
        np.empty(most_covers, np.int64),
    )
    for i in range(len(covers.members)):
        roomy.members[i] = covers.members[i]
    for i in range(len(covers.starts)):
        roomy.starts[i] = covers.starts[i]
    mask = 1
    while mask < 2 * most_covers:
        mask = 2 * mask + 1
    slots = np.full(mask + 1, VACANT, np.int32)
    for cover in range(len(covers.hashes)):
        roomy.hashes[cover] = covers.hashes[cover]
        slot = covers.hashes[cover] & mask
        while slots[slot] != VACANT:
            slot = (slot + 1) & mask
        slots[slot] = cover
    return roomy, slots


@kernel
def split_covers(old: CoverList, keys: np.ndarray, column: np.ndarray, levels: int) -> tuple[CoverList, np.ndarray]:
    """Split every cover by one more attribute, and merge the pieces that are the same set of rows.

        children[s, 0]         = s
        children[s, 1 + level] = the number of the cover {row in s: column[row] = level}

    Returns all the covers, of which the old ones keep their numbers, and `children`.
    """
    count = len(old.hashes)
    # Each new cover takes at least one row from an old one, but for the cover of no rows.
    covers, slots = _with_room(old, count + min(count * levels, len(old.members)) + 1)
    children = np.empty((count, levels + 1), np.int32)
    piece_sizes = np.zeros(levels, np.int64)
    piece_hashes = np.zeros(levels, np.int64)
    piece_ends = np.zeros(levels, np.int64)
    by_level = np.empty(len(keys), old.members.dtype)
    for parent in range(len(children)):
        rows = old.members[old.starts[parent] : old.starts[parent + 1]]

        # A counting sort by level, which keeps each piece's rows in order.
        for level in range(levels):
            piece_sizes[level] = 0
            piece_hashes[level] = 0
        for row in rows:
            piece_sizes[column[row]] += 1
            piece_hashes[column[row]] += keys[row]
        filled = 0
        for level in range(levels):
            piece_ends[level] = filled
            filled += piece_sizes[level]
        for row in rows:
            by_level[piece_ends[column[row]]] = row
            piece_ends[column[row]] += 1

        children[parent, 0] = parent
        for level in range(levels):
            size = piece_sizes[level]
            if size == len(rows):
                children[parent, 1 + level] = parent
                continue
            first = piece_ends[level] - size
            slot = _slot_for(covers, slots, by_level, first, size, piece_hashes[level])
            if slots[slot] == VACANT:
                start = covers.starts[count]
                for i in range(size):
                    covers.members[start + i] = by_level[first + i]
                covers.starts[count + 1] = start + size
                covers.hashes[count] = piece_hashes[level]
                slots[slot] = count
                count += 1
            children[parent, 1 + level] = slots[slot]
    used = CoverList(covers.starts[: count + 1], covers.members[: covers.starts[count]], covers.hashes[:count])
    return used, children


@kernel
def cover_sums(covers: CoverList, values: np.ndarray) -> np.ndarray:
    """sums[s] = Σ values[row], over the rows of cover s."""
    sums = np.zeros(len(covers.hashes), np.int32)
    for cover in range(len(sums)):
        for i in range(covers.starts[cover], covers.starts[cover + 1]):
            sums[cover] += values[covers.members[i]]
    return sums


@kernel
def acceptance(matches: np.ndarray, children: np.ndarray, chances: np.ndarray, rejections: np.ndarray) -> np.ndarray:
    """For each row, the probability that a random conjunction rejects it, and that it accepts it: 2 × rows.

    `matches` (rows × layers) has the choice that requires the row's value, or 0 if there is none. The other arrays are
    those of `Edges`. With mass(s) the probability of reaching state s by choices that all accept the row,

        mass(child) = Σ mass(s) · chances[s + c], over c = 0 and c = match
        rejected    = Σ mass(s) · rejections[s + match]

    Neither result is found by subtraction, so both keep their precision when they are tiny.
    """
    rejected = np.zeros(len(matches))
    accepted = np.zeros(len(matches))
    mass = np.zeros(len(children))
    active = np.empty(len(children), np.int32)
    following = np.empty(len(children), np.int32)
    for row in range(len(matches)):
        active[0] = 0
        active_count = 1
        mass[0] = 1.0
        lost = 0.0
        for match in matches[row]:
            following_count = 0
            for i in range(active_count):
                state = active[i]
                here = mass[state]
                mass[state] = 0.0  # Clean for the next row.
                lost += here * rejections[state + match]
                # The free edge, and then the matching one if that is another.
                for edge in range(state, state + match + 1, max(match, 1)):
                    moved = here * chances[edge]
                    child = children[edge]
                    if moved > 0 and child >= 0:
                        if mass[child] == 0:
                            following[following_count] = child
                            following_count += 1
                        mass[child] += moved
            active, following = following, active
            active_count = following_count
        rejected[row] = lost
        accepted[row] = mass[0]
    return np.stack((rejected, accepted))
