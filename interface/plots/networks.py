"""The picture of a posterior over networks."""

import math

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from epicurus.inference.families.networks import NetworkPosterior

from .style import BLUE, GREY, LABEL_SIZE, axes, words

LEAST_DRAWN = 0.05
SMALLEST_SIDE = 4.5
INCHES_A_VARIABLE = 0.25
SHADES = LinearSegmentedColormap.from_list("probability", ["white", BLUE])


def draw_edges(posterior: NetworkPosterior, ax: Axes | None) -> Axes:
    """The variables on a circle, with each edge as dark as it is probable."""
    drawing = posterior.drawing(LEAST_DRAWN)
    side = SMALLEST_SIDE + INCHES_A_VARIABLE * len(drawing.nodes)
    ax = axes(ax, side, side)
    outline = {"boxstyle": "round", "facecolor": "white", "edgecolor": GREY}
    labels = {}
    for j, (key, box) in enumerate(drawing.nodes.items()):
        angle = 2 * math.pi * j / len(drawing.nodes)
        text = words(box.text, width=14)
        place = math.sin(angle), math.cos(angle)
        labels[key] = ax.text(*place, text, ha="center", va="center", fontsize=LABEL_SIZE, bbox=outline)
    for edge in sorted(drawing.edges, key=lambda edge: edge.strength):  # The darkest are drawn last, on top.
        start = labels[edge.start]
        end = labels[edge.end]
        arrow = {
            "arrowstyle": "-|>",
            "connectionstyle": "arc3,rad=0.1",  # The bend keeps the two directions of an edge apart.
            "color": SHADES(edge.strength),
            "linewidth": 0.8 + 1.5 * edge.strength,
            "patchA": start.get_bbox_patch(),
            "patchB": end.get_bbox_patch(),
        }
        ax.annotate("", end.get_position(), start.get_position(), arrowprops=arrow)
    scale = ScalarMappable(cmap=SHADES)
    ax.figure.colorbar(scale, ax=ax, label="probability of the edge", shrink=0.5, location="bottom")
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    return ax
