"""An exact draw of the parents of a block of variables, given those of the others (Goudie and Mukherjee, 2016).

Cut the edges into the block. A variable's *mark* is the set of the block's members from which a path still leads to
it, itself included, and a parent set's mark is the union of its members'. New parents make a cycle just if their marks
do, taken as a graph on the block alone. So the sum over the block's choices is a sum over small graphs, and the kernels
of the exact engine draw from it.
"""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE
from epicurus.inference.algorithms.machine import fast_exp, fast_log, inline, kernel, step
from epicurus.inference.families.networks.kernels.orders import position_of
from epicurus.inference.families.networks.kernels.sums import (
    NO_LAYER,
    find_adjoints,
    room_in_kernel,
    sum_over_graphs,
    weigh_next_layers,
)

BAND = 600.0
"""In nats. Weights within this range of one another can be added as plain numbers."""
FAINT = 1e-5
"""The most that the sets too improbable to be worth adding up may take, all together, from an edge's probability."""
NOTICEABLE = 1e-3
STRANGERS = 0.05
"""The pull on a block of all the variables that have no edge with it, together, where an edge pulls with 1."""
MEMORY = 0.1
"""The weight of the latest sweep in the running average of the links."""


class Menus(NamedTuple):
    """Parent sets to choose from. Each menu is sorted best first, and is cut into bands of similar weight."""

    parents: np.ndarray  # slots × sets; an empty slot holds the number of variables, and comes last
    weights: np.ndarray  # of each set, relative to the top of its band
    tops: np.ndarray  # each band's best score
    starts: np.ndarray  # each band's first set, and then the number of sets
    bands: np.ndarray  # each menu's first band, and then the number of bands


class Graph(NamedTuple):
    """The state of a chain."""

    parents: np.ndarray  # variables × slots, filled as in `Menus`; the last slot is always empty
    scores: np.ndarray  # of each variable's parent set, in the menu from which it was drawn
    links: np.ndarray  # variables × variables: how often an edge joined the two in the warm-up
    chances: np.ndarray  # child × parent, and one for empty slots: the sum of an edge's conditional probabilities
    visits: np.ndarray  # how many terms each child's sums have


@kernel
def make_menus(parents: np.ndarray, scores: np.ndarray, firsts: np.ndarray) -> Menus:
    """`firsts` has each menu's first set, and then the number of sets. Within a menu the scores must not rise."""
    weights = np.empty(len(scores))
    tops = np.empty(len(scores))
    starts = np.empty(len(scores) + 1, np.int64)
    bands = np.zeros(len(firsts), np.int64)
    count = 0
    for menu in range(len(firsts) - 1):
        for i in range(firsts[menu], firsts[menu + 1]):
            if i == firsts[menu] or scores[i] < tops[count - 1] - BAND:
                tops[count] = scores[i]
                starts[count] = i
                count += 1
            weights[i] = fast_exp(scores[i] - tops[count - 1])
        bands[menu + 1] = count
    starts[count] = len(scores)
    return Menus(parents, weights, tops[:count], starts[: count + 1], bands)


@step
def pick(weights: np.ndarray, uniform: float) -> int:
    """A position, in proportion to the weights that are above 0; or -1 if there are none."""
    total = 0.0
    for weight in weights:
        total += max(weight, 0.0)
    remaining = uniform * total
    picked = -1
    for i in range(len(weights)):
        if weights[i] > 0:
            picked = i
            remaining -= weights[i]
            if remaining < 0:
                break
    return picked


@kernel
def blocks_of_a_sweep(links: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
    """Blocks × members, which together cover the variables. Each is grown from one that is not yet covered.

    A block's members tend to be linked. The choice ignores the present graph, as Gibbs sampling requires.
    """
    variables = len(links)
    blocks = np.empty((variables, size), np.int64)
    is_covered = np.zeros(variables, np.bool_)
    pulls = np.empty(variables)
    count = 0
    offset = int(generator.random() * variables)
    for turn in range(variables):
        latest = (offset + turn) % variables
        if is_covered[latest]:
            continue
        for variable in range(variables):
            pulls[variable] = STRANGERS / variables
        for member in range(size):
            if member:
                for variable in range(variables):
                    pulls[variable] += links[latest, variable]
                latest = pick(pulls, generator.random())
            blocks[count, member] = latest
            is_covered[latest] = True
            pulls[latest] = -np.inf
        count += 1
    return blocks[:count]


@step
def learn_links(graph: Graph) -> None:
    """Move the running average of the links towards the present graph."""
    variables = len(graph.parents)
    for one in range(variables):
        for other in range(variables):
            graph.links[one, other] *= 1 - MEMORY
    for child in range(variables):
        for parent in graph.parents[child]:
            if parent < variables:
                graph.links[parent, child] += MEMORY
                graph.links[child, parent] += MEMORY


@inline
def _mark_variables(parents: np.ndarray, block: np.ndarray, marks: np.ndarray, is_member: np.ndarray) -> None:
    """Pass the marks down the edges until none changes. `marks` has one more entry, which stays 0, for empty slots."""
    for member in range(len(block)):
        marks[block[member]] = 1 << member
        is_member[block[member]] = True
    has_changed = True
    while has_changed:
        has_changed = False
        for child in range(len(parents)):
            mark = marks[child]
            for parent in parents[child]:
                if is_member[child] or parent == len(parents):
                    break
                mark |= marks[parent]
            has_changed |= mark != marks[child]
            marks[child] = mark


@step
def _mark_sets(parents: np.ndarray, start: int, marks: np.ndarray, set_marks: np.ndarray) -> None:
    """Three slots at a time, since a pass over the sets costs as much as its look-ups. A repeated slot does no harm."""
    last = len(parents) - 1
    for i in range(len(set_marks)):
        set_marks[i] = 0
    for slot in range(0, len(parents), 3):
        one = parents[slot, start:]
        two = parents[min(slot + 1, last), start:]
        three = parents[min(slot + 2, last), start:]
        for i in range(len(set_marks)):
            set_marks[i] |= marks[one[i]] | marks[two[i]] | marks[three[i]]


@step
def _add_up(menus: Menus, menu: int, set_marks: np.ndarray, sums: np.ndarray, table: np.ndarray) -> None:
    """table[U] = log of the summed weight of the sets whose mark is inside U. Marks past the table close a cycle."""
    first = menus.starts[menus.bands[menu]]
    for band in range(menus.bands[menu], menus.bands[menu + 1]):
        for mark in range(len(sums)):
            sums[mark] = 0.0
        weights = menus.weights[menus.starts[band] : menus.starts[band + 1]]
        marks = set_marks[menus.starts[band] - first :]
        for i in range(len(weights)):
            sums[marks[i]] += weights[i]
        bit = 1
        while bit < len(table):
            for start in range(0, len(table), 2 * bit):
                for i in range(np.uint64(start), np.uint64(start + bit)):
                    sums[i + np.uint64(bit)] += sums[i]
            bit *= 2
        top = menus.tops[band]
        if band == menus.bands[menu]:
            for i in range(len(table)):
                table[i] = top + fast_log(sums[i]) if sums[i] > 0 else -np.inf
            continue
        for i in range(len(table)):
            own = top + fast_log(sums[i]) if sums[i] > 0 else -np.inf
            larger = max(own, table[i])
            table[i] = larger + fast_log(1 + fast_exp(min(own, table[i]) - larger)) if sums[i] > 0 else table[i]


@step
def _draw_set(
    menus: Menus, menu: int, set_marks: np.ndarray, table: np.ndarray, before: int, earlier: int, uniform: float
) -> tuple[int, float]:
    """A set whose mark is inside `before` but not inside `earlier`, and its score. It is -1 if there is none."""
    first = menus.starts[menus.bands[menu]]
    is_first = earlier == NO_LAYER
    remaining = uniform if is_first else -uniform * np.expm1(table[earlier] - table[before])
    for band in range(menus.bands[menu], menus.bands[menu + 1]):
        factor = np.exp(min(menus.tops[band] - table[before], BAND + 1))
        weights = menus.weights[menus.starts[band] : menus.starts[band + 1]]
        marks = set_marks[menus.starts[band] - first :]
        for i in range(len(weights)):
            fits = (marks[i] & ~before == 0) & (is_first | (marks[i] & ~earlier != 0))
            remaining -= fits * factor * weights[i]
            if remaining < 0:
                return menus.starts[band] + i, menus.tops[band] + np.log(weights[i])
    return -1, 0.0


@step
def _add_chances(
    menus: Menus,
    menu: int,
    set_marks: np.ndarray,
    table: np.ndarray,
    chances: np.ndarray,
    shares: np.ndarray,
    of_parents: np.ndarray,
    noticed: np.ndarray,
) -> None:
    """Add each parent's probability. A set's is its weight times Σ_{U ⊇ its mark} chances(U) / A(U).

    Unless `noticed` is empty, it is set for each set that is `NOTICEABLE`.
    """
    first = menus.starts[menus.bands[menu]]
    for band in range(menus.bands[menu], menus.bands[menu + 1]):
        for i in range(len(table)):
            excess = menus.tops[band] - table[i]  # Past the width of a band, none of its sets is inside U.
            shares[i] = max(chances[i], 0.0) * fast_exp(excess if excess < BAND + 1 else -np.inf)
            shares[len(table) + i] = 0.0
        bit = 1
        while bit < len(table):
            for start in range(0, len(table), 2 * bit):
                for i in range(np.uint64(start), np.uint64(start + bit)):
                    shares[i] += shares[i + np.uint64(bit)]
            bit *= 2
        weights = menus.weights[menus.starts[band] : menus.starts[band + 1]]
        marks = set_marks[menus.starts[band] - first :]
        least = FAINT / (menus.starts[menus.bands[menu + 1]] - first)
        for i in range(len(weights)):
            chance = weights[i] * shares[marks[i]]
            if chance > least:
                for slot in range(len(menus.parents)):
                    of_parents[menus.parents[slot, menus.starts[band] + i]] += chance
                if chance > NOTICEABLE and len(noticed):
                    noticed[menus.starts[band] + i] = True
            elif weights[i] * shares[0] <= least:
                break


@kernel
def redraw_block(
    graph: Graph,
    block: np.ndarray,
    menus: Menus,
    menu_of: np.ndarray,
    noticed: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Draw new parents for the block, each member's from its menu, and add up the probabilities of their edges.

    Returns the drawn sets, or none if rounding has left the block as it was.
    """
    variables = len(graph.parents)
    size = len(block)
    half = 1 << size - 1
    marks = np.zeros(variables + 1, np.uint16)
    _mark_variables(graph.parents, block, marks, np.zeros(variables, np.bool_))

    firsts = np.zeros(size + 1, np.int64)
    for member in range(size):
        menu = menu_of[member]
        firsts[member + 1] = firsts[member] + menus.starts[menus.bands[menu + 1]] - menus.starts[menus.bands[menu]]
    set_marks = np.empty(firsts[-1], np.uint16)
    own_marks = np.empty(variables + 1, np.uint16)
    sums = np.empty(2 * half)
    tables = np.empty((size, half))
    for member in range(size):
        menu = menu_of[member]
        for variable in range(variables + 1):  # The member's own bit moves past the end of its table.
            mark = np.int64(marks[variable])
            own_marks[variable] = position_of(mark, member) | half * (mark >> member & 1)
        own = set_marks[firsts[member] : firsts[member + 1]]
        _mark_sets(menus.parents, menus.starts[menus.bands[menu]], own_marks, own)
        _add_up(menus, menu, own, sums, tables[member])

    # Both passes of `NetworkSum`.
    extensions = room_in_kernel(size)
    scale, steps, totals = sum_over_graphs(tables, NEGLIGIBLE + math.lgamma(size + 1), extensions)
    adjoints = np.zeros(len(scale))
    adjoints[-1] = 1 / totals[-1]
    chances = np.zeros(tables.shape)
    find_adjoints(tables, scale, steps, np.arange(len(scale) - 1, -1, -1), totals, extensions, adjoints, chances)
    for member in range(size):
        own = set_marks[firsts[member] :]
        of_parents = graph.chances[block[member]]
        _add_chances(menus, menu_of[member], own, tables[member], chances[member], sums, of_parents, noticed)
        graph.visits[block[member]] += 1

    # Layer by layer, as `NetworkSum` draws. Rounding leaves a chance of about 1e-13 that nothing fits.
    drawn = np.empty(size, np.int64)
    scores = np.empty(size)
    placed = np.int64(0)
    earlier = np.int64(NO_LAYER)
    while placed != 2 * half - 1:
        layers = weigh_next_layers(tables, scale, steps, adjoints, placed, earlier, extensions)
        picked = pick(extensions.terms[:layers], generator.random())
        if picked < 0:
            return drawn[:0]
        for member in range(size):
            if (extensions.sets[picked] ^ placed) >> member & 1:
                before = position_of(placed, member)
                too_early = NO_LAYER if earlier == NO_LAYER else position_of(earlier, member)
                own = set_marks[firsts[member] :]
                drawn[member], scores[member] = _draw_set(
                    menus, menu_of[member], own, tables[member], before, too_early, generator.random()
                )
                if drawn[member] < 0:
                    return drawn[:0]
        earlier = placed
        placed = np.int64(extensions.sets[picked])

    for member in range(size):
        graph.scores[block[member]] = scores[member]
        parents = graph.parents[block[member]]
        for slot in range(len(parents)):
            parents[slot] = menus.parents[slot, drawn[member]] if slot < len(menus.parents) else variables
    return drawn
