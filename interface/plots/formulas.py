"""The picture of a posterior over formulas."""

import pandas as pd
from matplotlib.axes import Axes

from epicurus.inference.families.formulas import FormulaPosterior

from .hypotheses import MOST_BARS
from .style import bars


def draw_functions(posterior: FormulaPosterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable functions."""
    return function_bars(posterior.functions(MOST_BARS), ax)


def function_bars(functions: pd.DataFrame, ax: Axes | None) -> Axes:
    """What a posterior's `functions` gives, as bars. Its first column is named for what spells a function."""
    noun = functions.columns[0]
    label = f"posterior probability, over all its {noun}s"
    return bars(ax, functions[noun], functions["probability"], label, "The most probable functions")
