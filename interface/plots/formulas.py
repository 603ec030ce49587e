"""The picture of a posterior over formulas, or over the programs of a grammar."""

from matplotlib.axes import Axes

from epicurus.inference.families.formulas import FormulaPosterior
from epicurus.inference.families.grammar import GrammarPosterior

from .hypotheses import MOST_BARS
from .style import bars


def draw_functions(posterior: FormulaPosterior | GrammarPosterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable functions."""
    functions = posterior.functions(MOST_BARS)
    noun = functions.columns[0]  # It is named for what spells a function.
    label = f"posterior probability, over all its {noun}s"
    return bars(ax, functions[noun], functions["probability"], label, "The most probable functions")
