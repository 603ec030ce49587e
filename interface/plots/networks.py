"""The picture of a posterior over networks."""

import math
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from epicurus.command.summary.links import links_of
from epicurus.inference.families.networks import NetworkPosterior
from epicurus.inference.families.networks.posterior import FAINTEST_EDGE

from .style import BLUE, GREY, LABEL_SIZE, axes, words

WIDTH = 6.5
MARGIN = 1.6
INCHES_A_LINE = 0.2
INCHES_BETWEEN_NAMES = 0.5
NAME_WIDTH = 18
NAME_LINES = 6
NEAREST_THE_MIDDLE = 0.75
"""The share of the ring's half width that its top and bottom keep, so that the names there do not meet."""
ABOVE_THE_LINES = 4
SHADES = LinearSegmentedColormap.from_list("probability", ["white", BLUE])


def draw_edges(posterior: NetworkPosterior, ax: Axes | None) -> Axes:
    """The variables on a ring, with each link as dark as it is probable."""
    return draw_links(posterior.marginals(), ax)


def draw_links(edges: pd.DataFrame, ax: Axes | None) -> Axes:
    """From the probability of each edge, parent × child. A link has an arrowhead only if its direction is clear."""
    texts = {name: words(name, NAME_WIDTH, NAME_LINES) for name in edges.index}
    lines = max(text.count("\n") + 1 for text in texts.values())
    levels = math.ceil(len(texts) / 2)
    ax = axes(ax, WIDTH, MARGIN + levels * (INCHES_BETWEEN_NAMES + INCHES_A_LINE * lines))
    outline = {"boxstyle": "round", "facecolor": "white", "edgecolor": GREY}
    boxes = {}
    for number, (name, text) in enumerate(texts.items()):
        write = partial(ax.text, *_place(number, levels), text, ha="center", va="center", fontsize=LABEL_SIZE)
        # A line can end at a box only if that is drawn first. A second copy then covers the lines that cross it.
        boxes[name] = write(bbox=outline, color="none")
        write(bbox=outline, zorder=ABOVE_THE_LINES)
    for link in reversed(links_of(edges, FAINTEST_EDGE)):  # The darkest are drawn last, on top.
        start = boxes[link.start]
        end = boxes[link.end]
        arrow = {
            "arrowstyle": "-|>" if link.is_directed else "-",
            "mutation_scale": 16,
            "connectionstyle": f"arc3,rad={_bend(start.get_position(), end.get_position())}",
            "color": SHADES(link.probability),
            "linewidth": 0.8 + 1.5 * link.probability,
            "patchA": start.get_bbox_patch(),
            "patchB": end.get_bbox_patch(),
        }
        ax.annotate("", end.get_position(), start.get_position(), arrowprops=arrow)
    label = "probability of the link\n(no arrowhead: its direction is open)"
    ax.figure.colorbar(ScalarMappable(cmap=SHADES), ax=ax, label=label, shrink=0.6, location="bottom")
    ax.set(xlim=(-1.45, 1.45), ylim=(-1, 1))
    ax.set_axis_off()
    return ax


def _place(number: int, levels: int) -> tuple[float, float]:
    """Down the right side and up the left, in even steps, so that the names stay apart however narrow the figure is."""
    side, level = (1, number) if number < levels else (-1, 2 * levels - 1 - number)
    height = 1 - (2 * level + 1) / levels
    return side * (NEAREST_THE_MIDDLE + (1 - NEAREST_THE_MIDDLE) * math.sqrt(1 - height**2)), height


def _bend(start: tuple[float, float], end: tuple[float, float]) -> float:
    """A link along one side bends inwards, clear of the names between its ends."""
    if start[0] * end[0] < 0:
        return 0.0
    return math.copysign(0.3, start[0] * (start[1] - end[1]))
