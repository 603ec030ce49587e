"""The picture of a posterior over formulas."""

from matplotlib.axes import Axes

from epicurus.inference.families.formulas import FormulaPosterior

from .hypotheses import MOST_BARS
from .style import bars


def draw_functions(posterior: FormulaPosterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable functions."""
    functions = posterior.functions(MOST_BARS)
    label = "posterior probability, over all its formulas"
    return bars(ax, functions["formula"], functions["probability"], label, "The most probable functions")
