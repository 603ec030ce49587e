"""Exact inference over all decision trees up to a depth.

`cells` finds the sets of rows that paths of tests select, and `sums` runs the recurrence up through them. `backward`
and `routing` go down again, for what is asked of the whole posterior and of single rows. `choices` picks out trees.
"""

from epicurus.inference.family import Family

from .depth import settle
from .engine import TreeEngine
from .posterior import TreePosterior

__all__ = ["TREES", "TreePosterior"]

TREES = Family(TreeEngine, TreePosterior, settle)
