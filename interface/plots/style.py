"""What all pictures share: colours that colour-blind readers can tell apart, and users' words as they were written."""

from collections.abc import Iterable

from matplotlib import pyplot, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from epicurus.models.data.printing import show_number

from .wrapping import folded

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
YELLOW = "#F0E442"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW)
"""Okabe and Ito's palette."""
GREY = "#666666"

TITLE_SIZE = 12
LABEL_SIZE = 10
SMALL_SIZE = 9
FINDING_LETTERS_AN_INCH = 9
TITLE_LETTERS = 42
"""Over bars, whose names may take nearly half the width."""
TICK_DIGITS = 14
"""Enough for any tick, and too few for the error in computing one."""
WIDTH = 7
"""Of a new figure, in inches, as all lengths are."""
MARGIN_AROUND_BARS = 1.2
SPACE_BETWEEN_BARS = 0.12
HEIGHT_OF_A_LINE = 0.18


def words(text: object, width: int = 40, lines: int = 3) -> str:
    """Text that is wrapped, cut short if very long, and never read as mathematics."""
    parts = (line for part in str(text).splitlines() for line in folded(part, width, lines))
    return "\n".join(parts).replace("$", r"\$")


def number_ticks(side: Axis) -> None:
    """Write each tick's number in full, where matplotlib would put an offset or a power of ten at the axis's end."""
    side.set_major_formatter(lambda value, _: show_number(value, TICK_DIGITS))


def axes(ax: Axes | None, width: float = WIDTH, height: float = 4) -> Axes:
    """The axes given, or those of a new figure of this size."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def state(finding: str, ax: Axes) -> None:
    """Head the whole figure with what it shows. That is for a new figure: a user's own has its own heading."""
    figure = ax.figure.figure
    scale = rcParams["font.size"] / rcParamsDefault["font.size"]
    letters = int(FINDING_LETTERS_AN_INCH * figure.get_figwidth() / scale)
    figure.suptitle(words(finding, letters), fontweight="bold")


def panel_below(ax: Axes, share: float) -> Axes:
    """Give the lower part of the axes' place to new ones with the same x."""
    place = ax.get_subplotspec()
    if place is None:  # Axes that were placed by hand have no cell of a grid to divide.
        return ax.twinx()
    upper, lower = place.subgridspec(2, 1, height_ratios=[1 - share, share])
    ax.set_subplotspec(upper)
    ax.tick_params(labelbottom=False)
    return axes(ax.figure.add_subplot(lower, sharex=ax))


def bars(ax: Axes | None, names: Iterable[object], values: Iterable[float], label: str, title: str) -> Axes:
    """Horizontal bars with their values, the first on top."""
    texts = [words(name) for name in names]
    lines = max((text.count("\n") + 1 for text in texts), default=1)
    ax = axes(ax, height=MARGIN_AROUND_BARS + len(texts) * (SPACE_BETWEEN_BARS + lines * HEIGHT_OF_A_LINE))
    places = range(len(texts))
    drawn = ax.barh(places, list(values), color=BLUE)
    ax.bar_label(drawn, fmt=lambda value: show_number(value, 3), padding=3, fontsize=LABEL_SIZE)
    ax.set_yticks(places, texts, fontsize=LABEL_SIZE)
    ax.set(xlabel=label, ylim=(len(texts) - 0.4, -0.6))
    ax.margins(x=0.15)
    ax.set_title(words(title, TITLE_LETTERS), fontsize=TITLE_SIZE, fontweight="bold")
    return ax
