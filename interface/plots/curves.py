"""Pictures of curves: the data, the average with its band, and the MAP."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from torch.distributions import Categorical

from epicurus.command.summary.words import percentage
from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.data.columns import scale_of
from epicurus.models.data.frames import as_frame, target_name
from epicurus.models.data.labels import units_of
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.printing import show_number, show_value
from epicurus.models.errors import OverBudget
from epicurus.models.families.curves.segment_set import SegmentSet
from epicurus.models.likelihoods.numeric import Binomial
from epicurus.models.problem import Hypothesis
from epicurus.models.settings import narrow

from .inputs import InputAxis, round_ticks
from .style import (
    BLUE,
    GREY,
    LABEL_SIZE,
    ORANGE,
    SKY,
    SMALL_SIZE,
    VERMILION,
    axes,
    number_ticks,
    panel_below,
    state,
    words,
)

MOST_EXACT_TERMS = 150**3
"""Exact bands take about places³ terms for each trend and correlation, so a longer series gets them from draws."""
MOST_SAMPLED_PLACES = 500
DRAWS = 400
HEIGHT = 4.4
EVEN_CHANCE = 0.5
WOBBLE = 0.05
"""A curve still counts as rising if it falls back by no more than this share of its whole range."""
SMALLEST_DOT = 3
LARGEST_DOT = 120
"""In square points, for rows that have counts."""
MOST_VECTOR_DOTS = 2000
"""More dots than this become one bitmap, which keeps an SVG small."""


def draw_levels(posterior: CurvePosterior, ax: Axes | None) -> Axes:
    """A curve of one input, or the mean over several as a grid of shades."""
    bands = posterior.bands()
    if bands.index.nlevels > 1:
        return _draw_grid(posterior, bands["mean"], ax)
    is_new = ax is None
    ax = axes(ax, height=HEIGHT)
    inputs = _draw_average(ax, posterior, bands, "90% band")
    with suppress(OverBudget):  # The average is worth seeing even where the MAP is refused.
        _draw_best(ax, inputs, posterior.conditional_map(), "best single curve")
    _legend_above(ax)
    inputs.label(ax)
    if is_new:
        state(_course(posterior, bands), ax)
    return ax


def draw_segments(posterior: SegmentPosterior, ax: Axes | None) -> Axes:
    """The curve, and below it the probability of a break after each place."""
    breaks = posterior.marginals()
    is_new = ax is None
    ax = axes(ax, height=HEIGHT)
    settings = posterior.settings()
    sequences = math.prod(len(settings[name]) for name in ("trend", "correlation") if name in settings)
    if sequences * len(breaks) ** 3 < MOST_EXACT_TERMS:
        inputs = _draw_average(ax, posterior, posterior.bands(), "90% band")
    else:
        inputs = _draw_average(ax, posterior, _sampled_bands(posterior, breaks.index), f"90% band ({DRAWS} draws)")
    with suppress(OverBudget):
        _draw_best_segments(ax, inputs, posterior.map())
    _legend_above(ax)
    below = panel_below(ax, share=0.22)
    below.vlines(inputs.places(breaks.index), 0, breaks, color=ORANGE, linewidth=2)
    below.set(ylabel="chance of\na break", ylim=(0, 1))
    inputs.label(below if below.xaxis.get_visible() else ax)
    if is_new:
        state(_likeliest_break(posterior, breaks), ax)
    return ax


def _course(posterior: CurvePosterior, bands: pd.DataFrame) -> str:
    """Which way the mean curve runs. It has no clear course if a level line fits inside the band."""
    means = bands["mean"].to_numpy()
    name = bands.index.name
    if bands["lower"].max() <= bands["upper"].min():
        verb = "shows no clear change"
    elif (np.maximum.accumulate(means) - means).max() <= WOBBLE * np.ptp(means):
        verb = "rises"
    elif (means - np.minimum.accumulate(means)).max() <= WOBBLE * np.ptp(means):
        verb = "falls"
    else:
        verb = "both rises and falls"
    return f"{_height_name(posterior)} {verb} with {name}"


def _likeliest_break(posterior: SegmentPosterior, breaks: pd.Series) -> str:
    chance = posterior.any_break()
    finding = f"The probability of a break is {percentage(chance)}"
    return finding if chance < EVEN_CHANCE else f"{finding}, most likely after {show_value(breaks.idxmax())}"


def _legend_above(ax: Axes) -> None:
    """The data and the band may leave no room for it inside."""
    ax.legend(frameon=False, fontsize=LABEL_SIZE, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)


def _given(posterior: Posterior) -> pd.Series:
    """The one column of x, less any rows whose count is zero."""
    x, _ = posterior.data
    table = posterior._problem.table
    frame = as_frame(x) if table is None else as_frame(x).iloc[table.positions]
    return frame.iloc[:, 0] if frame.shape[1] else pd.Series(name="x0")  # An empty list has no columns.


def _sampled_bands(posterior: SegmentPosterior, knots: pd.Index) -> pd.DataFrame:
    """Bands at places spread over the data, or over these knots if there is none."""
    given = _given(posterior)
    distinct = pd.Index(given).unique().sort_values() if posterior.rows else knots.rename(given.name)
    shown = distinct[np.unique(np.linspace(0, len(distinct) - 1, MOST_SAMPLED_PLACES).round().astype(int))]
    return posterior.draws(DRAWS, seed=0).bands(shown.to_frame(index=False)).set_axis(shown)


def _draw_average(ax: Axes, posterior: Posterior, bands: pd.DataFrame, label: str) -> InputAxis:
    """The band, the data and the mean curve. Returns the axis that they were placed on."""
    given = _given(posterior)
    inputs = InputAxis(bands.index, scale_of(given if posterior.rows else bands.index.to_series()))
    places = inputs.places(bands.index)
    ax.fill_between(places, bands["lower"], bands["upper"], color=SKY, alpha=0.4, linewidth=0, label=label)
    if posterior.rows:
        counts = posterior._problem.counts
        if counts is None:
            _draw_data(ax, inputs.places(given), _observed(posterior))
        else:
            areas = SMALLEST_DOT + LARGEST_DOT * (counts / counts.max()).numpy()
            ax.scatter(inputs.places(given), _observed(posterior), areas, GREY, alpha=0.5, lw=0, label="data, by count")
    ax.plot(places, bands["mean"], color=BLUE, linewidth=2, label="average")
    ax.set_ylabel(words(_height_name(posterior)))
    _height_ticks(ax.yaxis, posterior)
    return inputs


def _height_ticks(side: Axis, posterior: Posterior) -> None:
    """Write the curve's heights in the labels' own terms."""
    units = units_of(posterior._problem.labels)
    if units.time is None:
        number_ticks(side)
    else:
        round_ticks(side, units.time, np.array(side.get_view_interval()), origin_of(units.time))


def _draw_data(ax: Axes, places: np.ndarray, heights: np.ndarray) -> None:
    opacity = min(0.8, 30 / len(heights) ** 0.7 + 0.1)  # Fainter as they crowd, so that their density shows.
    is_crowded = len(heights) > MOST_VECTOR_DOTS
    ax.plot(places, heights, "o", label="data", color=GREY, alpha=opacity, markersize=3, rasterized=is_crowded)


def _observed(posterior: Posterior) -> np.ndarray:
    """The labels on the curve's own scale: 1 for the positive class, a share of the trials, or the number itself."""
    encoded = narrow(posterior._problem, BoundModel).y
    if encoded.dim() == 1:
        return encoded.numpy()
    successes, trials = encoded.T
    return (successes / trials).numpy()


def _height_name(posterior: Posterior) -> str:
    _, y = posterior.data
    name = target_name(y)
    if posterior.classes:
        return f"P({name} = {show_value(posterior.classes[1])})"
    return f"{name} per trial" if isinstance(posterior.model.likelihood, Binomial) else name


def _draw_best(ax: Axes, inputs: InputAxis, best: Hypothesis, label: str, drawstyle: str = "steps-mid") -> None:
    prediction = best.predict(inputs.knots.to_frame(index=False))
    heights = prediction.probs[:, 1] if isinstance(prediction, Categorical) else prediction.mean
    places = inputs.places(inputs.knots)
    ax.plot(places, heights, drawstyle=drawstyle, color=VERMILION, ls="--", linewidth=1.2, label=label)


def _draw_best_segments(ax: Axes, inputs: InputAxis, best: Hypothesis) -> None:
    """Sloped segments are drawn as lines, since a staircase would look like many breaks."""
    is_sloped = narrow(best.problem.hypotheses, SegmentSet).is_sloped(best.codes).item()
    _draw_best(ax, inputs, best, "most probable breaks", "default" if is_sloped else "steps-mid")


def _draw_grid(posterior: Posterior, means: pd.Series, ax: Axes | None) -> Axes:
    """The first half of the inputs run up the side, and the others along the bottom."""
    inputs = list(range(means.index.nlevels))
    half = len(inputs) // 2
    # The knots come in each input's own order, which `unstack` would replace with the alphabet's.
    rows = means.index.droplevel(inputs[half:]).unique()
    columns = means.index.droplevel(inputs[:half]).unique()
    ax = axes(ax, height=5)
    image = ax.imshow(means.to_numpy().reshape(len(rows), len(columns)), origin="lower", cmap="cividis", aspect="auto")
    shades = ax.figure.colorbar(image, ax=ax, label=words(f"{_height_name(posterior)}, on average"))
    _height_ticks(shades.ax.yaxis, posterior)
    _label_side(ax.xaxis, columns)
    _label_side(ax.yaxis, rows)
    return ax


def _label_side(side: Axis, knots: pd.Index) -> None:
    ticks = [", ".join(map(_tick, point)) for point in knots.to_frame().astype(object).to_numpy()]
    side.set_ticks(range(len(knots)), [words(tick, width=14) for tick in ticks], fontsize=SMALL_SIZE)
    side.set_label_text(words(", ".join(map(str, knots.names))))


def _tick(value: object) -> str:
    return show_number(value) if isinstance(value, float) else show_value(value)
