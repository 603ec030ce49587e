"""Exact inference over all decision trees up to a depth.

`cells` finds the sets of rows that paths of tests select, and `sums` runs the recurrence up through them. `backward`
and `routing` go down again, for what is asked of the whole posterior and of single rows. `choices` picks out trees.
`depth` chooses the resolutions, and `union` averages over them.
"""

from collections.abc import Sequence

from epicurus.inference.engine import Engine
from epicurus.inference.family import Family
from epicurus.models.bound import ModelParts

from .depth import settle
from .engine import TreeEngine
from .posterior import TreePosterior
from .union.engine import TreeUnionEngine
from .union.parts import has_parts

__all__ = ["TREES", "TreePosterior"]


class _TreeFamily(Family):
    def _engines_for(self, model: ModelParts) -> Sequence[type[Engine]]:
        return [TreeUnionEngine] if self.engines and has_parts(model) else self.engines


TREES = _TreeFamily(TreeEngine, TreePosterior, settle)
