"""The picture of a posterior over trees."""

import re
from collections.abc import Hashable, Iterable
from itertools import count
from statistics import fmean
from typing import NamedTuple

from matplotlib import pyplot
from matplotlib.axes import Axes
from rich.cells import cell_len

from epicurus.inference.families.trees import TreePosterior
from epicurus.models.data.printing import show_number
from epicurus.models.drawing import Box, Drawing

from .hypotheses import most_probable
from .style import COLOURS, GREY, LABEL_SIZE, TITLE_SIZE, bars, words

INCHES_A_LETTER = 0.075
INCHES_BETWEEN_LEVELS = 0.3
MARGIN = 1
INCHES_A_LEAF = 0.75
INCHES_A_BAR = 0.38
MARGIN_OF_THE_BARS = 1.6
MOST_BARS = 10
LEAST_WIDTH = 6.5
IMPORTANCE_PLACES = 3
QUESTION_WIDTH = 20
QUESTION_LINES = 3
CONDITION = re.compile(r"(.*) ((?:<=|=) .*|is missing)", re.DOTALL)


class Place(NamedTuple):
    """Where a node is drawn: its depth runs to the right, and the lines run down."""

    depth: int
    line: float


def draw_best_tree(posterior: TreePosterior, ax: Axes | None) -> Axes:
    """The MAP, and on a new figure, under it, the columns that matter most over all the trees.

    The root is at the left and each leaf has a line of its own, so that long names stay legible.
    """
    (best,), among = most_probable(posterior, 1, "trees")
    drawing = best.drawing()
    places = _lay_out(drawing)
    if ax is None:
        ax = _above_importance(posterior, places, _texts(drawing).values())
    _draw_tree(drawing, places, ax)
    probability = posterior.score(best).probability
    title = f"The most probable of {among} (probability {show_number(probability, 2)})"
    ax.set_title(title, fontsize=TITLE_SIZE, fontweight="bold")
    return ax


def _extent(places: dict[Hashable, Place]) -> tuple[int, int]:
    """A tree's depth, and its number of leaves."""
    return max(place.depth for place in places.values()), (len(places) + 1) // 2


def _above_importance(posterior: TreePosterior, places: dict[Hashable, Place], texts: Iterable[str]) -> Axes:
    """The axes for a tree, on a new figure that has a bar for each of the most important columns."""
    importance = posterior.importance().nlargest(MOST_BARS).round(IMPORTANCE_PLACES)
    depth, leaves = _extent(places)
    letters = max(cell_len(line) for text in texts for line in text.splitlines())
    width = max((INCHES_A_LETTER * letters + INCHES_BETWEEN_LEVELS) * (depth + 1), LEAST_WIDTH)
    heights = [MARGIN + INCHES_A_LEAF * leaves, MARGIN_OF_THE_BARS + INCHES_A_BAR * len(importance)]
    figure = pyplot.figure(figsize=(width, sum(heights)), layout="constrained")
    # Each has a grid of its own, so that the bars' names take no width from the tree.
    above, below = (cell.subgridspec(1, 1).subplots() for cell in figure.add_gridspec(2, height_ratios=heights))
    label = "importance: the share of the labels'\nvariation that the column explains"
    leader = importance.idxmax() if importance.max() > 0 else "no column"
    bars(below, importance.index, importance, label, f"Over all the trees,\n{leader} matters most").set_xlim(0, 1)
    return above


def _draw_tree(drawing: Drawing, places: dict[Hashable, Place], ax: Axes) -> None:
    tests = {edge.start for edge in drawing.edges}
    depth, leaves = _extent(places)
    for edge in drawing.edges:
        _draw_branch(ax, places[edge.start], places[edge.end], edge.text)
    for node, text in _texts(drawing).items():
        _draw_box(ax, places[node], text, _colour(drawing.nodes[node]), thickness=1 if node in tests else 2)
    ax.set(xlim=(-0.5, depth + 0.5), ylim=(leaves - 0.5, -0.5))
    ax.set_axis_off()


def _texts(drawing: Drawing) -> dict[Hashable, str]:
    """What stands in each box."""
    tests = {edge.start for edge in drawing.edges}
    return {
        node: _question(box.text) if node in tests else words(f"{box.text}\n[{box.support}]", width=30, lines=2)
        for node, box in drawing.nodes.items()
    }


def _question(text: str) -> str:
    """A test in three lines. If it is too long for that, the column's name is cut short, and never its threshold."""
    whole = words(text, QUESTION_WIDTH, lines=len(text))
    parts = CONDITION.fullmatch(text)
    if whole.count("\n") < QUESTION_LINES or parts is None:
        return whole
    name, condition = parts.groups()
    return f"{words(name, QUESTION_WIDTH, QUESTION_LINES - 1)}\n{words(condition, 2 * QUESTION_WIDTH)}"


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
        answer, corner, (-3, 0), textcoords="offset points", ha="right", va="center", fontsize=LABEL_SIZE, color=GREY
    )


def _draw_box(ax: Axes, place: Place, text: str, colour: str, thickness: float) -> None:
    outline = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour, "linewidth": thickness}
    ax.text(*place, text, ha="center", va="center", fontsize=LABEL_SIZE, bbox=outline)


def _colour(box: Box) -> str:
    """A colour for each class, and grey for a number or a test."""
    return GREY if box.label is None else COLOURS[box.label % len(COLOURS)]
