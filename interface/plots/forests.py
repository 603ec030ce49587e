"""The picture of drawn forests: each main column's effect, with its band."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epicurus.inference.families.forests import ForestDraws
from epicurus.models.data.columns import scale_of
from epicurus.models.data.labels import units_of
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.printing import show_value
from epicurus.models.data.scales import NumberScale

from .inputs import TICKS, InputAxis, round_ticks
from .style import COLOURS, LABEL_SIZE, SMALL_SIZE, WIDTH, axes, number_ticks, state, words

PANELS_IN_A_ROW = 3
HEIGHT_OF_A_PANEL = 2.5
BAND_OPACITY = 0.25
WIDTH_OF_A_PLACE = 0.5
"""The classes' points at one category are spread over this much of the distance to the next."""
MOST_LEVEL_LETTERS = 22
"""Categories whose names have more letters than this in all are written upright."""
MISSING_AT = 1.12
"""How far across a column's range the point for its missing values stands."""


def draw_effects(draws: ForestDraws, ax: Axes | None) -> Axes:
    """A panel for each main column, all on one vertical scale. Of many classes, the most probable few are shown."""
    effects = draws.effects()
    panels = _panels(ax, len(effects))
    for panel, effect in zip(panels, effects.values()):
        curves = _curves(effect, _shown_classes(next(iter(effects.values()))))
        _draw_curves(panel, curves)
    first = panels[0]
    for panel in panels[::PANELS_IN_A_ROW]:
        panel.set_ylabel(words(_height_name(draws), width=25), fontsize=LABEL_SIZE)
    units = units_of(draws._answers.problem.labels)
    if units.time is None:
        number_ticks(first.yaxis)
    else:
        round_ticks(first.yaxis, units.time, np.array(first.get_ylim()), origin_of(units.time))
    if len(draws.classes or ()) > 2:
        handles, names = first.get_legend_handles_labels()
        if ax is None:
            first.figure.legend(handles, names, loc="outside lower center", ncols=4, frameon=False, fontsize=LABEL_SIZE)
        else:
            first.legend(frameon=False, fontsize=SMALL_SIZE)
    if ax is None:
        state(f"The column that matters most is {next(iter(effects))}", first)
    return first


def _panels(ax: Axes | None, count: int) -> list[Axes]:
    """The axes given become the first, and the others share their place."""
    across = min(count, PANELS_IN_A_ROW)
    down = math.ceil(count / across)
    first = axes(ax, WIDTH if count > 1 else WIDTH / 2, HEIGHT_OF_A_PANEL * down + 0.7)
    place = first.get_subplotspec()
    if place is None:  # Axes that were placed by hand have no cell of a grid to divide.
        return [first]
    grid = place.subgridspec(down, across)
    first.set_subplotspec(grid[0])
    panels = [first, *(axes(first.figure.add_subplot(grid[i], sharey=first)) for i in range(1, count))]
    for number, panel in enumerate(panels):
        panel.tick_params(labelleft=number % across == 0, labelsize=SMALL_SIZE)
    return panels


def _height_name(draws: ForestDraws) -> str:
    name = draws._with_rows("plot").target
    if draws.classes is None:
        return f"predicted {name}"
    return f"P({name} = {show_value(draws.classes[1])})" if len(draws.classes) == 2 else f"probability of each {name}"


def _shown_classes(effect: pd.DataFrame) -> list[Hashable]:
    """As many as there are colours, in their own order. An effect with one curve has none."""
    if effect.index.nlevels == 1:
        return []
    means = effect["mean"].groupby(level=1, sort=False).mean()
    return list(means.index[means.rank(ascending=False, method="first") <= len(COLOURS)])


def _curves(effect: pd.DataFrame, classes: list[Hashable]) -> dict[Hashable, pd.DataFrame]:
    if not classes:
        return {None: effect}
    return {name: effect[effect.index.isin([name], level=1)].droplevel(1) for name in classes}


def _draw_curves(ax: Axes, curves: dict[Hashable, pd.DataFrame]) -> None:
    """Lines with bands over an ordered column, and points with bars over categories and for missing values."""
    values = next(iter(curves.values())).index
    is_known = ~values.isna()
    scale = scale_of(values[is_known].to_series()) if is_known.sum() > 2 else None
    if scale is None:
        places = np.arange(len(values))
        _name_categories(ax, values)
    else:
        inputs = InputAxis(values[is_known], scale)
        places = inputs.places(values[is_known])
        ax.locator_params(axis="x", nbins=TICKS - 1)
        inputs.label(ax)
        if not isinstance(scale, NumberScale):  # Times take more room to write than a panel has across.
            ax.tick_params(axis="x", labelrotation=90, labelsize=SMALL_SIZE)
        missing_place = places[0] + (places[-1] - places[0]) * MISSING_AT
        if not is_known.all():
            above = ax.get_xaxis_transform()
            ax.text(missing_place, 1, "missing", transform=above, ha="center", va="bottom", fontsize=SMALL_SIZE)

    for number, ((name, curve), colour) in enumerate(zip(curves.items(), COLOURS)):
        label = None if name is None else words(show_value(name))
        if scale is None:
            shift = WIDTH_OF_A_PLACE * ((number + 0.5) / len(curves) - 0.5)
            _draw_points(ax, places + shift, curve, colour, label)
            continue
        known = curve[is_known]
        ax.fill_between(places, known["lower"], known["upper"], color=colour, alpha=BAND_OPACITY, linewidth=0)
        ax.plot(places, known["mean"], color=colour, label=label)
        _draw_points(ax, np.repeat(missing_place, (~is_known).sum()), curve[~is_known], colour, None)
    ax.xaxis.label.set_fontsize(LABEL_SIZE)


def _name_categories(ax: Axes, values: pd.Index) -> None:
    names = ["missing" if pd.isna(value) else words(show_value(value), width=16, lines=1) for value in values]
    is_crowded = sum(map(len, names)) > MOST_LEVEL_LETTERS
    ax.set_xticks(range(len(names)), names, rotation=90 if is_crowded else 0)
    ax.set(xlabel=words(values.name, width=30), xlim=(-0.5, len(names) - 0.5))


def _draw_points(ax: Axes, places: np.ndarray, curve: pd.DataFrame, colour: str, label: str | None) -> None:
    ax.vlines(places, curve["lower"], curve["upper"], color=colour, linewidth=1.2)
    ax.plot(places, curve["mean"], "o", color=colour, markersize=3.5, label=label)
