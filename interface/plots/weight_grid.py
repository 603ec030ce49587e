"""The picture of a posterior over a grid of weights."""

import math
from contextlib import suppress

from matplotlib.axes import Axes

from epicurus.inference.families.weight_grid import WeightPosterior
from epicurus.models.data.printing import show_number
from epicurus.models.errors import OverBudget

from .style import LABEL_SIZE, VERMILION, axes, words

MOST_TICKS = 11
MARGIN = 1.6
INCHES_A_WEIGHT = 0.35


def draw_weights(posterior: WeightPosterior, ax: Axes | None) -> Axes:
    """Each weight's marginal as a row of shades, and where the MAP puts it."""
    chances = posterior.marginals()
    weights, values = chances.shape
    ax = axes(ax, height=MARGIN + INCHES_A_WEIGHT * weights)
    image = ax.imshow(chances, cmap="Blues", aspect="auto", vmin=0)
    ax.figure.colorbar(image, ax=ax, label="probability")
    with suppress(OverBudget):  # The marginals are worth seeing even where the MAP is refused.
        ax.plot(posterior.map().code, range(weights), "x", color=VERMILION, markeredgewidth=2, label="MAP")
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1))
    ticks = range(0, values, math.ceil(values / MOST_TICKS))
    ax.set_xticks(ticks, [show_number(chances.columns[tick], 3) for tick in ticks])
    ax.set_yticks(range(weights), [words(name) for name in chances.index], fontsize=LABEL_SIZE)
    ax.set_xlabel("value of the weight")
    return ax
