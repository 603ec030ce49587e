"""The picture that suits any posterior."""

from matplotlib.axes import Axes

from epicurus.inference.posterior import Posterior
from epicurus.models.errors import amount

from .style import bars

MOST_BARS = 10


def draw_most_probable(posterior: Posterior, ax: Axes | None) -> Axes:
    """A bar for each of the most probable hypotheses."""
    table = posterior.table(MOST_BARS)
    title = f"The {len(table)} most probable of {amount(posterior.size)} hypotheses"
    return bars(ax, table["hypothesis"], table["probability"], "posterior probability", title)
