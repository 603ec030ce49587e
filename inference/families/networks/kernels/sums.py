"""The sum over graphs, its adjoint, and exact draws, by recurrences over the sets of variables.

A_j(U) is the summed weight of variable j's parent sets inside U, and `tables[j]` holds its logarithm. H(S) is the sum
over the graphs on S. It is held as `totals[S]`, in units of exp(scale[S]). A set is extended only by its `steps`.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, fast_log, kernel, lowest_bit, step

from .orders import best_orders, position_of, steps_within

NO_LAYER = -1
"""In place of the set of the layers before the last, for the first layer of a graph."""
NEGLIGIBLE_GAP = 50.0
"""Sets that are so many nats lighter than others add under 1e-19 to an entropy."""


class Extensions(NamedTuple):
    """The sets U + T that extend one set U. Bit k of a position says whether T has the variable added[k]."""

    sets: np.ndarray
    terms: np.ndarray
    signs: np.ndarray
    added: np.ndarray


def room_for_extensions(most_steps: int) -> Extensions:
    """Enough for any set that has no more than so many steps."""
    length = 1 << most_steps
    return Extensions(np.empty(length, np.uint32), np.empty(length), np.empty(length), np.empty(most_steps, np.int64))


room_in_kernel = kernel(room_for_extensions)


@step
def add_up_subsets(tables: np.ndarray, spare: np.ndarray) -> None:
    """In place in each of several tables, table[U] = log Σ_{P inside U} exp(table[P]). `spare` is as long as one.

    Each pass takes in the item of the lowest bit, and makes that the highest. So all the passes are alike and use
    vector instructions, and after the last the bits are back in their places.
    """
    half = len(spare) // 2
    within = spare[half:]
    for number in range(len(tables)):
        table = tables[number]
        for _ in range(lowest_bit(np.uint64(len(table)))):
            for i in range(half):
                one = table[2 * i]
                other = table[2 * i + 1]
                spare[i] = one
                larger = one if one > other else other
                within[i] = larger + fast_log(1 + fast_exp(-abs(one - other)))
            for i in range(len(table)):
                table[i] = spare[i]


@step
def fill_entropies(scores: np.ndarray, entropies: np.ndarray) -> None:
    """entropies[U], zero at first, becomes that of a set inside U drawn in proportion to exp(score). Overwrites scores.

    Each pass mixes the sets that have one more item with those that lack it. Only differences of scores are used.
    """
    for item in range(lowest_bit(np.uint64(len(scores)))):
        bit = 1 << item
        for start in range(0, len(scores), 2 * bit):
            for without in range(start, start + bit):
                within = without + bit
                heavy, light = (without, within) if scores[without] > scores[within] else (within, without)
                score = scores[heavy]
                entropy = entropies[heavy]
                gap = score - scores[light]
                if gap < NEGLIGIBLE_GAP:
                    odds = fast_exp(-gap)
                    gain = fast_log(1 + odds)
                    score += gain
                    entropy += gain + odds / (1 + odds) * (gap + entropies[light] - entropy)
                scores[within] = score
                entropies[within] = entropy


@step
def extend(tables: np.ndarray, scale: np.ndarray, members: int, steps: int, extensions: Extensions) -> int:
    """For each T among the steps, list U + T and the term

        (-1)^(|T| + 1) · Π_{j in T} A_j(U) · exp(scale(U) - scale(U + T))

    No term is above 1, and that of the empty T is 0. Returns the number of variables that can be added.
    """
    sets, terms, signs, added = extensions
    sets[0] = members
    terms[0] = scale[members]
    signs[0] = -1.0
    count = 0
    for j in range(len(tables)):
        if not steps >> j & 1:
            continue
        score = tables[j, position_of(members, j)]
        # Each variable doubles the list. Slices for the new half let the loop use vector instructions.
        half = 1 << count
        bit = np.uint32(1 << j)
        new_sets = sets[half:]
        new_terms = terms[half:]
        new_signs = signs[half:]
        for i in range(half):
            new_sets[i] = sets[i] | bit
            new_terms[i] = terms[i] + score
            new_signs[i] = -signs[i]
        added[count] = j
        count += 1
    # The scattered reads have a loop of their own, so that the exponentials' loop can use vector instructions.
    for i in range(1 << count):
        terms[i] -= scale[sets[i]]
    for i in range(1 << count):
        terms[i] = signs[i] * fast_exp(terms[i])
    terms[0] = 0.0
    return count


@step
def add_extensions(
    tables: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
    sources: np.ndarray,
    totals: np.ndarray,
    extensions: Extensions,
    out: np.ndarray,
) -> None:
    """Inclusion and exclusion on the variables T that have no child (Tian and He, 2009).

    The sets U are of one size, or else they ascend from the empty one and `out` is `totals`.

    H(U + T) += (-1)^(|T| + 1) · H(U) · Π_{j in T} A_j(U)
    """
    for members in sources:
        if steps[members]:
            total = totals[members]
            for i in range(1 << extend(tables, scale, members, steps[members], extensions)):
                out[extensions.sets[i]] += total * extensions.terms[i]


@kernel
def sum_over_graphs(
    tables: np.ndarray, margin: float, extensions: Extensions
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scale, the steps within `margin` and the totals: the whole forward pass on one thread, for small sums."""
    scale = best_orders(tables, np.bool_(False))
    steps = steps_within(tables, scale, best_orders(tables, np.bool_(True)), margin)
    ascending = np.empty(len(scale), np.int64)
    totals = np.empty(len(scale))
    for members in range(len(scale)):
        ascending[members] = members
        totals[members] = members == 0
        if scale[members] == -np.inf:
            scale[members] = 0.0
    add_extensions(tables, scale, steps, ascending, totals, extensions, totals)
    return scale, steps, totals


@step
def find_adjoints(
    tables: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
    sources: np.ndarray,
    totals: np.ndarray,
    extensions: Extensions,
    adjoints: np.ndarray,
    chances: np.ndarray,
) -> None:
    """The backward pass of `add_extensions`, for sets U of one size, or for any sets from the last to the empty one.

    adjoints(U) = ∂ log Z / ∂ H(U) = Σ_T term(U, T) · adjoints(U + T)
    chances[j](U) = ∂ log Z / ∂ log A_j(U) = H(U) · Σ_{T with j} term(U, T) · adjoints(U + T)
    """
    sets, terms, _, added = extensions
    for members in sources:
        if not steps[members]:
            continue
        count = extend(tables, scale, members, steps[members], extensions)
        for i in range(1 << count):
            terms[i] *= adjoints[sets[i]]
        # The upper half has the last variable. Folding it onto the lower half sums that variable out.
        for place in range(count - 1, -1, -1):
            upper = terms[1 << place :]
            total = 0.0
            for i in range(1 << place):
                total += upper[i]
                terms[i] += upper[i]
            chances[added[place], position_of(members, added[place])] = totals[members] * total
        adjoints[members] = terms[0]


@step
def weigh_next_layers(
    tables: np.ndarray,
    scale: np.ndarray,
    steps: np.ndarray,
    adjoints: np.ndarray,
    members: int,
    earlier: int,
    extensions: Extensions,
) -> int:
    """List each U + T with the weight of T being the next layer (Talvitie and others, 2019). Returns the list's length.

    T must be just the variables with all parents in U, and none of them may have all its parents in `earlier`, the
    layers before the last. So the weight is

        Π_{j in T} (1 - A_j(earlier) / A_j(U)) · Σ_{T' ⊇ T} (-1)^(|T'| - |T|) · |term(U, T')| · adjoints(U + T')
    """
    sets, terms, signs, added = extensions
    count = extend(tables, scale, members, steps[members], extensions)
    for i in range(1 << count):
        terms[i] *= signs[i] * adjoints[sets[i]]
    for place in range(count):
        j = added[place]
        needs_last_layer = 1.0
        if earlier != NO_LAYER:
            needs_last_layer = -np.expm1(tables[j, position_of(earlier, j)] - tables[j, position_of(members, j)])
        half = 1 << place
        for start in range(0, 1 << count, 2 * half):
            for i in range(np.uint64(start), np.uint64(start + half)):
                terms[i] -= terms[i + np.uint64(half)]
                terms[i + np.uint64(half)] *= needs_last_layer
    terms[0] = 0.0
    return 1 << count


@step
def draw_parents(
    child: int,
    table: np.ndarray,
    candidates: np.ndarray,
    scores: np.ndarray,
    before: np.ndarray,
    earlier: np.ndarray,
    uniforms: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """For each draw, a parent set inside `before` but not inside `earlier`, in proportion to exp(score).

    Such sets weigh A(before) - A(earlier) in all. Candidates come heaviest first, so that most scans are short.
    """
    for draw in range(len(before)):
        if earlier[draw] == NO_LAYER:
            continue
        allowed = position_of(before[draw], child)
        too_early = position_of(earlier[draw], child)
        remaining = -uniforms[draw] * np.expm1(table[too_early] - table[allowed])
        for i in range(len(candidates)):
            if not candidates[i] & ~allowed and candidates[i] & ~too_early:
                drawn[draw] = candidates[i]
                remaining -= np.exp(scores[i] - table[allowed])
                if remaining <= 0:
                    break
