"""Pictures of curves: the data, the average with its band, and the MAP."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from torch.distributions import Categorical

from epicurus.inference.families.curves import CurvePosterior, SegmentPosterior
from epicurus.inference.posterior import Posterior
from epicurus.models.data.attributes import kind_of
from epicurus.models.data.frames import as_frame, plain
from epicurus.models.problem import Hypothesis

from .style import BLUE, GREY, LABEL_SIZE, ORANGE, SKY, SMALL_SIZE, VERMILION, axes, panel_below, words

MOST_EXACT_PLACES = 150
"""Exact bands take a sum at each place, so a longer series gets them from draws."""
MOST_SAMPLED_PLACES = 500
DRAWS = 400
MOST_VECTOR_DOTS = 2000
"""More dots than this become one bitmap, which keeps an SVG small."""


def draw_levels(posterior: CurvePosterior, ax: Axes | None) -> Axes:
    """A curve of one input, or the mean over several as a grid of shades."""
    bands = posterior.bands()
    if bands.index.nlevels > 1:
        return _draw_grid(bands["mean"], ax)
    ax = axes(ax)
    _draw_average(ax, posterior, bands, "90% band")
    _draw_best(ax, posterior.conditional_map(), bands.index, "MAP, at the likeliest settings")
    ax.legend(frameon=False, fontsize=LABEL_SIZE)
    return ax


def draw_segments(posterior: SegmentPosterior, ax: Axes | None) -> Axes:
    """The curve, and below it the probability of a break after each place."""
    breaks = posterior.marginals()
    ax = axes(ax)
    if len(breaks) < MOST_EXACT_PLACES:
        bands = posterior.bands()
        _draw_average(ax, posterior, bands, "90% band")
    else:
        bands = _sampled_bands(posterior)
        _draw_average(ax, posterior, bands, f"90% band ({DRAWS} draws)")
    _draw_best(ax, posterior.map(), bands.index, "MAP")
    ax.legend(frameon=False, fontsize=LABEL_SIZE)
    below = panel_below(ax, share=0.22)
    below.vlines(_places(breaks.index.to_series()), 0, breaks, color=ORANGE, linewidth=2)
    below.set(xlabel=ax.get_xlabel(), ylabel="P(break)", ylim=(0, 1))
    ax.set_xlabel("")
    return ax


def _inputs(posterior: Posterior) -> pd.Series:
    """The one column of x."""
    x, _ = posterior.data
    return as_frame(x).iloc[:, 0]


def _sampled_bands(posterior: SegmentPosterior) -> pd.DataFrame:
    distinct = pd.Index(_inputs(posterior)).unique().sort_values()
    shown = distinct[np.unique(np.linspace(0, len(distinct) - 1, MOST_SAMPLED_PLACES).round().astype(int))]
    return posterior.sampled_bands(shown.to_frame(index=False), samples=DRAWS, seed=0).set_axis(shown)


def _places(values: pd.Series) -> np.ndarray:
    return np.asarray(values.astype(str) if kind_of(values) == "categories" else values)


def _draw_average(ax: Axes, posterior: Posterior, bands: pd.DataFrame, label: str) -> None:
    """The band, the data and the mean curve, with the names of the axes."""
    places = _places(bands.index.to_series())
    ax.fill_between(places, bands["lower"], bands["upper"], color=SKY, alpha=0.4, linewidth=0, label=label)
    heights, name = _observed(posterior)
    opacity = min(0.8, 30 / max(len(heights), 1) ** 0.7 + 0.1)  # Fainter as they crowd, so that density shows.
    ax.plot(
        _places(_inputs(posterior)),
        heights,
        "o",
        label="data",
        color=GREY,
        alpha=opacity,
        markersize=3,
        rasterized=len(heights) > MOST_VECTOR_DOTS,
    )
    ax.plot(places, bands["mean"], color=BLUE, linewidth=2, label="average")
    ax.set(xlabel=words(bands.index.name, width=60), ylabel=words(name))


def _observed(posterior: Posterior) -> tuple[np.ndarray, str]:
    """The labels on the curve's own scale, and what to call that scale."""
    x, y = posterior.data
    encoded = posterior.model.bind(x, y).y.numpy()
    name = _target_name(plain(y))
    if posterior.classes:
        return encoded, f"P({name} = {posterior.classes[1]})"
    if encoded.ndim == 2:
        successes, trials = encoded.T
        return successes / trials, f"{name} per trial"
    return encoded, name


def _target_name(y: object) -> str:
    if isinstance(y, pd.DataFrame):
        return str(y.columns[0])
    if isinstance(y, pd.Series) and y.name is not None:
        return str(y.name)
    return "y"


def _draw_best(ax: Axes, best: Hypothesis, knots: pd.Index, label: str) -> None:
    prediction = best.predict(knots.to_frame(index=False))
    heights = prediction.probs[:, 1] if isinstance(prediction, Categorical) else prediction.mean
    places = _places(knots.to_series())
    ax.step(places, heights, where="mid", color=VERMILION, linestyle="--", linewidth=1.2, label=label)


def _draw_grid(means: pd.Series, ax: Axes | None) -> Axes:
    """The first half of the inputs run up the side, and the others along the bottom."""
    inputs = means.index.nlevels
    table = means.unstack(list(range(inputs // 2, inputs)))
    ax = axes(ax, height=5)
    image = ax.imshow(table, origin="lower", cmap="cividis", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="posterior mean")
    _label_side(ax.xaxis, table.columns)
    _label_side(ax.yaxis, table.index)
    return ax


def _label_side(side: Axis, knots: pd.Index) -> None:
    ticks = [", ".join(map(_tick, point)) for point in knots.to_frame().to_numpy(object)]
    side.set_ticks(range(len(knots)), [words(tick, width=14) for tick in ticks], fontsize=SMALL_SIZE)
    side.set_label_text(words(", ".join(map(str, knots.names)), width=60))


def _tick(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
