"""The picture of a posterior over regressions."""

from matplotlib.axes import Axes

from epicurus.inference.families.subsets import SubsetPosterior
from epicurus.models.errors import amount

from .style import bars


def draw_inclusion(posterior: SubsetPosterior, ax: Axes | None) -> Axes:
    """A bar for each column, as long as it is probable."""
    chances = posterior.marginals().sort_values(ascending=False)
    title = f"Averaged over {amount(posterior.size)} regressions"
    return bars(ax, chances.index, chances, "probability that the column is in the regression", title)
