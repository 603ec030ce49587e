"""Kernels on covers: the sets of rows that partial conjunctions accept, stored end to end as sorted lists."""

import numpy as np

from epicurus.inference.algorithms.machine import kernel


@kernel
def refine(
    starts: np.ndarray, members: np.ndarray, hashes: np.ndarray, keys: np.ndarray, column: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Split every cover by one more attribute, and merge the pieces that are the same set of rows.

    Cover s is members[starts[s]:starts[s + 1]], and its hash is the sum of its rows' random `keys`. Old covers keep
    their numbers. Returns the new starts, members and hashes, and for each old cover the number of its piece for
    each level, after its own number for "free".
    """
    old = count = len(hashes)
    room = old + min(old * levels, len(members)) + 1
    all_starts, all_hashes = np.empty(room + 1, np.int64), np.empty(room, np.int64)
    pool = np.empty(2 * len(members), members.dtype)
    for i in range(len(members)):
        pool[i] = members[i]
    mask = 1
    while mask < 2 * room:
        mask = 2 * mask + 1
    slots = np.full(mask + 1, -1, np.int32)
    all_starts[old] = starts[old]
    for s in range(old):
        all_starts[s], all_hashes[s] = starts[s], hashes[s]
        slot = hashes[s] & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = s
    children = np.empty((old, levels + 1), np.int32)
    sizes, sums = np.zeros(levels, np.int64), np.zeros(levels, np.int64)
    ends, pieces = np.zeros(levels, np.int64), np.empty(len(keys), members.dtype)
    for s in range(old):
        cover = members[starts[s] : starts[s + 1]]
        for level in range(levels):
            sizes[level] = sums[level] = 0
        for row in cover:
            sizes[column[row]] += 1
            sums[column[row]] += keys[row]
        filled = 0
        for level in range(levels):
            ends[level] = filled
            filled += sizes[level]
        for row in cover:
            pieces[ends[column[row]]] = row
            ends[column[row]] += 1
        children[s, 0] = s
        for level in range(levels):
            size, first = sizes[level], ends[level] - sizes[level]
            found, slot = s if size == len(cover) else -1, sums[level] & mask
            while found < 0 and slots[slot] >= 0:
                other = slots[slot]
                if all_hashes[other] == sums[level] and all_starts[other + 1] - all_starts[other] == size:
                    differs = False
                    for i in range(size):
                        differs |= pool[all_starts[other] + i] != pieces[first + i]
                    found = -1 if differs else other
                slot = (slot + 1) & mask
            if found < 0:
                for i in range(size):
                    pool[all_starts[count] + i] = pieces[first + i]
                all_starts[count + 1], all_hashes[count] = all_starts[count] + size, sums[level]
                slots[slot] = found = count
                count += 1
            children[s, level + 1] = found
    return all_starts[: count + 1], pool[: all_starts[count]], all_hashes[:count], children


@kernel
def cover_sums(starts: np.ndarray, members: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the rows' values over each cover."""
    sums = np.zeros(len(starts) - 1, np.int32)
    for s in range(len(sums)):
        for i in range(starts[s], starts[s + 1]):
            sums[s] += values[members[i]]
    return sums


@kernel
def follow(
    rows: np.ndarray, widths: np.ndarray, children: np.ndarray, chances: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """For each row, the probability that a random conjunction rejects it, and that it accepts it: 2 × rows.

    The edges of all layers lie end to end, and a state is the position of its first edge. `rows` holds the choice that
    matches each attribute, or 0 if only "free" does. Mass moves on by those choices; `misses` is the chance of all
    the others. The last layer leads to position 0, and -1 is a state too light to matter.
    """
    result = np.zeros((2, len(rows)))
    mass = np.zeros(len(children))
    active, following = np.empty(len(children), np.int32), np.empty(len(children), np.int32)
    for r in range(len(rows)):
        active[0], mass[0], count, missed = 0, 1.0, 1, 0.0
        for layer in range(len(widths)):
            match, reached = rows[r, layer], 0
            for i in range(count):
                state = active[i]
                here, mass[state] = mass[state], 0.0
                missed += here * misses[state + match]
                for edge in range(state, state + match + 1, max(match, 1)):
                    moved, child = here * chances[edge], children[edge]
                    if moved > 0 and child >= 0:
                        if mass[child] == 0:
                            following[reached] = child
                            reached += 1
                        mass[child] += moved
            active, following, count = following, active, reached
        result[0, r], result[1, r] = missed, mass[0]
    return result
