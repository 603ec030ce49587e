"""The picture of a posterior over trees."""

from collections.abc import Hashable
from itertools import count
from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes

from epicurus.inference.families.trees import TreePosterior
from epicurus.models.data.printing import show_number
from epicurus.models.drawing import Box, Drawing

from .hypotheses import most_probable
from .style import COLOURS, GREY, SMALL_SIZE, TITLE_SIZE, axes, words

WIDTH_OF_THE_ROOT = 2.6
INCHES_A_LEVEL = 1.9
MARGIN = 1
INCHES_A_LEAF = 0.62


class Place(NamedTuple):
    """Where a node is drawn: its depth runs to the right, and the lines run down."""

    depth: int
    line: float


def draw_best_tree(posterior: TreePosterior, ax: Axes | None) -> Axes:
    """The MAP. The root is at the left and each leaf has a line of its own, so that long names stay legible."""
    (best,), among = most_probable(posterior, 1, "trees")
    ax = _draw_tree(best.drawing(), ax)
    probability = posterior.score(best).probability
    title = f"The most probable of {among} (probability {show_number(probability, 2)})"
    ax.set_title(title, fontsize=TITLE_SIZE)
    return ax


def _draw_tree(drawing: Drawing, ax: Axes | None) -> Axes:
    places = _lay_out(drawing)
    tests = {edge.start for edge in drawing.edges}
    leaves = len(places) - len(tests)
    depth = max(place.depth for place in places.values())
    ax = axes(ax, WIDTH_OF_THE_ROOT + INCHES_A_LEVEL * depth, MARGIN + INCHES_A_LEAF * leaves)
    for edge in drawing.edges:
        _draw_branch(ax, places[edge.start], places[edge.end], edge.text)
    for node, box in drawing.nodes.items():
        if node in tests:
            _draw_box(ax, places[node], words(box.text, width=22, lines=2), GREY, thickness=1)
        else:
            text = words(f"{box.text}\n[{box.support}]", width=30, lines=2)
            _draw_box(ax, places[node], text, _colour(box), thickness=2)
    ax.set(xlim=(-0.55, depth + 0.65), ylim=(leaves - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _lay_out(drawing: Drawing) -> dict[Hashable, Place]:
    """The leaves take the lines in turn, and a test stands midway between its branches."""
    places: dict[Hashable, Place] = {}
    free_lines = count()

    def place(node: Hashable, depth: int) -> float:
        below = [place(edge.end, depth + 1) for edge in drawing.edges if edge.start == node]
        places[node] = Place(depth, fmean(below) if below else next(free_lines))
        return places[node].line

    (root,) = drawing.nodes.keys() - {edge.end for edge in drawing.edges}
    place(root, 0)
    return places


def _draw_branch(ax: Axes, start: Place, end: Place, answer: str) -> None:
    ax.plot([start.depth, start.depth, end.depth], [start.line, end.line, end.line], color=GREY, linewidth=1)
    corner = start.depth, end.line
    ax.annotate(
        answer, corner, (-3, 0), textcoords="offset points", ha="right", va="center", fontsize=SMALL_SIZE, color=GREY
    )


def _draw_box(ax: Axes, place: Place, text: str, colour: str, thickness: float) -> None:
    outline = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour, "linewidth": thickness}
    ax.text(*place, text, ha="center", va="center", fontsize=SMALL_SIZE, bbox=outline)


def _colour(leaf: Box) -> str:
    """A colour for each class, and grey for a number."""
    return GREY if leaf.label is None else COLOURS[leaf.label % len(COLOURS)]
