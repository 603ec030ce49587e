"""How small a term must be before an engine may skip it. Every such cut-off is derived here.

The rule is that all the terms skipped from a sum add up to under 1e-16 of it, which float64 could not hold anyway.
So each of n terms may be skipped if it is `NEGLIGIBLE + log n` nats below the sum. Cut-offs are in nats.
"""

import math

PRECISION = 1e-16
NEGLIGIBLE = math.ceil(-math.log(PRECISION))
"""37. One term this far below a sum does not change it."""

UNDERFLOW = 750
"""The exponential of anything this far below zero is zero in float64."""

RARE_CLASS = 38
"""A class whose probability is above exp(-38) is found from the heavy hypotheses, and a rarer one from them all."""
LIGHT = NEGLIGIBLE + RARE_CLASS
"""75. Hypotheses whose posterior adds up to under exp(-75) change no probability above exp(-RARE_CLASS)."""

RARE_LABEL = 14
"""Likewise for a numeric label's density, in standard units: under exp(-14), about 1e-6, it is found again in full."""

ROUNDED_TOTAL = 1e7
"""Float64 rounds a log total of this size by 1e-9."""
WILD_ROW = 100
"""If rows cost fewer nats than this on average, the total's size comes from their number, and nothing would help."""


def is_rounded(log_total: float, rows: int) -> bool:
    """Whether wild rows have made a total so large that it has lost digits which could be kept."""
    return abs(log_total) >= max(ROUNDED_TOTAL, WILD_ROW * rows)


def margin(terms: float) -> float:
    """How far below a sum each of so many terms must be for all of them to be skipped."""
    return NEGLIGIBLE + math.log(max(terms, 1))


DENSEST_LABEL = 5
"""In standard units, no label's density is above exp(5) under `Normal`'s defaults: the sharpest prediction, after
20,000 equal labels, has an sd of 0.003. Past that, the error grows from 1e-16 in proportion to the density."""
SEGMENT_WITHOUT_LABEL = NEGLIGIBLE + DENSEST_LABEL
"""42. For all the segments skipped in leave-one-out, whose sum is 1 / (a label's density)."""
SEGMENT_WITH_LABEL = NEGLIGIBLE + DENSEST_LABEL + RARE_LABEL
"""56. For all those skipped in a new label's density, which must be right down to exp(-RARE_LABEL)."""
SEGMENT_DROPPED = 340.0
"""A scaled sum over segments takes a factor this far below the largest, 2e-148 of it, as zero."""
SEGMENT_TRUSTED = 1e-125
"""Not in nats. Each term of that sum errs by under 2e-148, so a sum of a million that is above this is right."""
BAND_TAIL = math.ceil(-math.log(1e-9))
"""21. For all those skipped in a credible band, whose tail probabilities are promised to 1e-9."""

CHAIN_TERM = 50.0
"""For one level in a step along a chain, below the best. It is the `margin` of 440,000 levels, which no chain has."""
CHAIN_DROPPED = 680.0
"""A scaled product along a chain takes a factor this far below the largest, 5e-296 of it, as zero."""
CHAIN_TRUSTED = 1e-275
"""Not in nats. Each term of that product errs by under 5e-296, so a sum of 20,000 that is above this is right."""
GRADIENT_STATE = 1e-30
"""A chain's state of lower probability adds nothing to a gradient, even if its own derivative is 1e14 times larger."""
ENTROPY_SETTING = 1e-14
"""The curves of one setting have at most knots · log(levels) nats of entropy, about 600 by default. So a setting of
lower probability than this changes the whole by under 1e-11."""
ENTROPY_STATE = 1e-8
"""Within a setting, the entropy skips states whose joint probability with it is under `PRECISION`, but never one above
this share of it. There are at most 4096² states at a knot, so some always remain."""


def order_margin(variables: int) -> float:
    """How far below the best order of a network's variables the best order through a step must be, to skip the step.

    A step adds one variable to a set. Expanded, the sum over graphs has a term of either sign for each chain of sets,
    and there are under n! / log(2)^n chains. No term is larger than the best order that goes from one of its sets to
    any one variable that the next adds, and the sum is at least the best order.
    """
    return margin(math.factorial(variables) / math.log(2) ** variables)


# The tree engine keeps its posterior weights as probabilities, so its cut-offs are not in nats.

TREE_LEVEL = PRECISION / 100
"""1e-18. What the cells that are dropped from one level may weigh together. At most 10 levels lie below the root, so
the trees that are left out have a probability of under PRECISION / 10. A part of a union may drop that much of the
whole, so it divides this by its weight."""
TREE_TERM = PRECISION / 1e8
"""1e-24. For one leaf or split in the entropy or a gradient. Those that are skipped lie mostly far below this; it would
take 1e8 of them at the cut-off itself to make PRECISION."""
TREE_MOMENT = 1e-3
"""The smallest mean or variance of a numeric label, in standard units, that `tree_route` is asked to keep in full."""


def tree_route(smallest: float, tests: int, depth: int) -> float:
    """How light a row's route through the trees must be to be dropped from a sum that is at least `smallest`.

    The row's own values say which way each test sends it, so its leaf is fixed by the set of tests on its path. There
    are C(tests, depth) sets of the greatest size, and no more of any other size once tests ≥ 2 · depth. Shorter paths,
    and the last test of each, multiply that by at most (depth + 1)², which is left out: few lie near the cut-off.
    """
    return PRECISION * smallest / (1 + math.comb(max(tests, 2 * depth), depth))
