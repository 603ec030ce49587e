"""Sweeps that score a few parent sets at every step, from the table as it stands.

Each member of a block is *offered* the other members as parents, and a few more variables at random. Its other parents
stay. A present parent is offered with a higher chance than an absent one. The offers are drawn given the graph, so they
are part of the state: a set's weight is multiplied by the chance of these offers under it, and the draw stays exact.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel
from epicurus.inference.families.networks.kernels.tails import score_sets
from epicurus.inference.families.networks.listed.walk_kernels import Walk, eliminate, list_parents, walk

from .block_kernels import Graph, Menus, blocks_of_a_sweep, learn_links, make_menus, redraw_block

NEW_OFFERS = 2.5
"""About how many of the absent parents are offered, by an even chance."""
LINKED_OFFER = 0.3
LIKELIEST_OFFER = 0.6
"""A variable that was always linked to the child in the warm-up has the first chance on top, up to the second."""
MOST_OFFERS = 7
"""With more than this from outside the block, none is made. The rule looks only at the offers, so it biases nothing."""


class Table(NamedTuple):
    """The rows of one chain, with any missing values filled in. A likelihood leaves the other's arrays empty."""

    states: np.ndarray  # variables × rows
    scores: np.ndarray  # for each group, `score_sets` of all the variables; or empty, if they are too many
    values: np.ndarray  # variables × rows
    moments: np.ndarray  # for each group, the prior's and its rows' sums of products; the last column is a constant 1


class Terms(NamedTuple):
    """What the prior and the likelihood need besides."""

    max_parents: int
    block: int  # how many variables it has
    is_optional: np.ndarray  # parent × child: whether an edge is neither required nor ruled out
    log_odds: np.ndarray  # parent × child, with a row of zeros for empty slots
    group_of: np.ndarray
    weights: np.ndarray  # groups × rows: how often a row counts, which is 0 where the group's variables were set
    levels: np.ndarray
    ess: float  # or 0 for K2
    alphas: np.ndarray  # the prior counts under which a set is scored; the first is for a child with its parents
    alpha_of: np.ndarray  # for each child, the position of that for its parents alone
    constants: np.ndarray  # BGe: child × the number of parents
    degrees: np.ndarray  # BGe: each child's, with no parent


@kernel
def local_scores(
    table: Table, terms: Terms, child: int, subsets: Walk, kept: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    """The log likelihood of the `kept` parents with each of a walk's subsets of the `offered` ones."""
    group = terms.group_of[child]
    sets = len(subsets.sizes)
    scores = np.empty(sets)

    if len(table.moments):
        # Eliminating the constant first leaves the scale matrix R.
        extended = np.empty(len(kept) + 1, np.int64)
        for k in range(len(extended)):
            extended[k] = kept[k] if k < len(kept) else len(table.values)
        found = eliminate(subsets, extended, offered, table.moments[group], child)
        for i in range(sets):
            parents = len(kept) + subsets.sizes[i]
            spread = (terms.degrees[child] + parents + 1) * np.log(found[1, i]) + found[0, i]
            scores[i] = terms.constants[child, parents] - (spread - np.log(table.moments[group, -1, -1])) / 2
        return scores

    # The child and then each variable that is offered, and the bit of each in a set's position among the scores.
    scope = np.empty(len(offered) + 1, np.int64)
    bits = np.empty(len(scope), np.int64)
    for k in range(len(scope)):
        scope[k] = offered[k - 1] if k else child
        bits[k] = 1 << (scope[k] if len(table.scores) else k)
    positions = np.zeros(len(subsets.firsts), np.int64)
    if len(table.scores):
        of_sets = table.scores[group]
        for parent in kept:
            positions[0] |= 1 << parent
    else:
        rows = (table.states, terms.weights[group], terms.levels)
        largest = len(kept) + len(positions)
        of_sets = score_sets(*rows, kept, scope, largest, terms.alphas, terms.ess > 0, np.bool_(False))
    for i in range(sets):
        size = subsets.sizes[i]
        if i:
            positions[size] = positions[size - 1] | bits[1 + subsets.items[i]]
        scores[i] = of_sets[0, positions[size] | bits[0]] - of_sets[terms.alpha_of[child], positions[size]]
    return scores


@kernel
def _make_offers(
    graph: Graph, terms: Terms, block: np.ndarray, child: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parents that stay, the variables that are offered, and the log odds of each variable as a parent."""
    variables = len(graph.parents)
    is_parent = np.zeros(variables + 1, np.bool_)
    for parent in graph.parents[child]:
        is_parent[parent] = True
    is_member = np.zeros(variables, np.bool_)
    for member in block:
        is_member[member] = True
    candidates = 0
    for variable in range(variables):
        candidates += terms.is_optional[variable, child]

    # The chance varies from step to step, so that a variable with very many parents sometimes gets few enough offers.
    if_present = LIKELIEST_OFFER * (1 - generator.random() ** 3)
    log_odds = np.zeros(variables + 1)
    is_offered = np.zeros(variables, np.bool_)
    offers = 0
    for variable in range(variables):
        log_odds[variable] = terms.log_odds[variable, child]
        if terms.is_optional[variable, child] and not is_member[variable]:
            if_absent = min(NEW_OFFERS / candidates + LINKED_OFFER * graph.links[variable, child], LIKELIEST_OFFER)
            if generator.random() < (if_present if is_parent[variable] else if_absent):
                is_offered[variable] = True
                log_odds[variable] += np.log(if_present / if_absent)
                offers += 1

    kept = np.empty(variables, np.int64)
    offered = np.empty(variables, np.int64)
    kept_count = offered_count = 0
    for variable in range(variables):
        is_open = is_member[variable] or (is_offered[variable] and offers <= MOST_OFFERS)
        if is_open and terms.is_optional[variable, child]:
            offered[offered_count] = variable
            offered_count += 1
        elif is_parent[variable]:
            kept[kept_count] = variable
            kept_count += 1
    return kept[:kept_count], offered[:offered_count], log_odds


@inline
def _rank(scores: np.ndarray, order: np.ndarray) -> None:
    """The positions of the scores, best first, by Shell's sort. NumPy's takes seconds to compile."""
    for i in range(len(scores)):
        order[i] = i
    gap = len(scores)
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(scores)):
            moved = order[i]
            place = i
            while place >= gap and scores[order[place - gap]] < scores[moved]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = moved


@kernel
def _menus_for(graph: Graph, table: Table, terms: Terms, block: np.ndarray, generator: np.random.Generator) -> Menus:
    variables = len(graph.parents)
    slots = 0
    for child in block:
        for slot in range(terms.max_parents):
            if graph.parents[child, slot] < variables:
                slots = max(slots, slot + 1)
    offers = min(MOST_OFFERS + len(block), variables) - 1
    slots = max(min(slots + offers, terms.max_parents), 1)
    most_sets = 1 << offers
    parents = np.empty((slots, len(block) * most_sets), np.uint8)
    scores = np.empty(len(block) * most_sets)
    order = np.empty(most_sets, np.int64)
    firsts = np.zeros(len(block) + 1, np.int64)

    for member in range(len(block)):
        kept, offered, log_odds = _make_offers(graph, terms, block, block[member], generator)
        subsets = walk(len(offered), min(len(offered), terms.max_parents - len(kept)))
        own_parents = list_parents(subsets, kept, offered, variables)
        own_scores = local_scores(table, terms, block[member], subsets, kept, offered)
        for i in range(len(own_scores)):
            for slot in range(len(own_parents)):
                own_scores[i] += log_odds[own_parents[slot, i]]
        _rank(own_scores, order)
        for i in range(len(own_scores)):
            scores[firsts[member] + i] = own_scores[order[i]]
            for slot in range(slots):
                parents[slot, firsts[member] + i] = (
                    own_parents[slot, order[i]] if slot < len(own_parents) else variables
                )
        firsts[member + 1] = firsts[member] + len(own_scores)
    return make_menus(parents, scores[: firsts[-1]], firsts)


@kernel
def take_sweep(graph: Graph, table: Table, terms: Terms, warming: bool, generator: np.random.Generator) -> None:
    """Redraw some of the parents of every variable."""
    menu_of = np.arange(terms.block)
    unnoticed = np.zeros(0, np.bool_)
    blocks = blocks_of_a_sweep(graph.links, terms.block, generator)
    for number in range(len(blocks)):
        block = blocks[number]
        menus = _menus_for(graph, table, terms, block, generator)
        redraw_block(graph, block, menus, menu_of, unnoticed, generator)
    if warming:
        learn_links(graph)
