"""The picture of a posterior over the programs of a grammar."""

from matplotlib.axes import Axes

from epicurus.inference.families.grammar import GrammarPosterior

from .formulas import function_bars
from .hypotheses import MOST_BARS


def draw_programs(posterior: GrammarPosterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable functions."""
    return function_bars(posterior.functions(MOST_BARS), ax)
