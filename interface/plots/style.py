"""What all pictures share: colours that colour-blind readers can tell apart, and users' words as plain text."""

import textwrap
from typing import Any

BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442",
)  # fmt: skip
GREY = "#666666"


def words(text: Any, width: int = 40, lines: int = 3) -> str:
    """Wrapped, cut short if very long, and never read as mathematics."""
    parts = (textwrap.fill(part, width, max_lines=lines, placeholder=" ...") for part in str(text).splitlines())
    return "\n".join(parts).replace("$", r"\$")


def axes(ax: Any, width: float = 7, height: float = 4) -> Any:
    """The axes given, or those of a new figure of this size."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panel_below(ax: Any, share: float) -> Any:
    """Give the lower part of the axes' place to new ones with the same x."""
    if ax.get_subplotspec() is None:
        return ax.twinx()
    places = ax.get_subplotspec().subgridspec(2, 1, height_ratios=[1 - share, share])
    ax.set_subplotspec(places[0])
    ax.tick_params(labelbottom=False)
    return axes(ax.figure.add_subplot(places[1], sharex=ax))


def bars(ax: Any, names: Any, values: Any, label: str, colours: Any = BLUE) -> Any:
    """Horizontal bars with their values, the first on top."""
    names = [words(name) for name in names]
    ax = axes(
        ax, 7, 1.2 + 0.12 * len(names) + 0.17 * len(names) * max((name.count("\n") + 1 for name in names), default=1)
    )
    drawn = ax.barh(range(len(names)), values, color=colours)
    ax.bar_label(drawn, fmt="%.3g", padding=3, fontsize=9)
    ax.set_yticks(range(len(names)), names, fontsize=9)
    ax.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    ax.margins(x=0.15)
    return ax
