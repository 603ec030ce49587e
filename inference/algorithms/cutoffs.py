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


def margin(terms: float) -> float:
    """How far below a sum each of so many terms must be for all of them to be skipped."""
    return NEGLIGIBLE + math.log(max(terms, 1))


JUMP_RATE = margin(20)
"""40. For one of the jump rates that segments average over, of which there are at most 8."""
SEGMENT_WITHOUT_LABEL = margin(150)
"""42. For a segment in leave-one-out, with 5 nats in hand, as a label's density in standard units can pass 1."""
SEGMENT_WITH_LABEL = margin(55) + RARE_LABEL
"""55. For a segment in a new label's density, which must be right down to exp(-RARE_LABEL), with 4 nats in hand."""
CURVE_SETTING = margin(3000)
"""45. For a combination of a curve's direction, strength and noise scale that has been summed; the search opens few."""
CURVE_SETTING_BOUND = margin(60_000)
"""48. For such a combination that is only bounded. There are at most 64 directions × 12 strengths × 78 scales for a
small table, and for a long one with one input 2 × 12 × 2,500."""


def order_margin(variables: int) -> float:
    """How far below the best order of a network's variables the best order through a set must be, to skip the set.

    Expanded, the sum over graphs has a term of either sign for each chain of sets, and there are under n! / log(2)^n
    chains. No term is larger than the best order through any of its sets, and the sum is at least the best order.
    """
    return margin(math.factorial(variables) / math.log(2) ** variables)
