"""Pictures of curves: the data, the average with its band, and the MAP."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epicurus.models.data.frames import as_frame
from epicurus.models.data.printing import show_value
from epicurus.models.data.scales import NumberScale
from epicurus.models.data.times import DateScale
from epicurus.models.families.curves.knots import Axis
from epicurus.models.families.curves.levels import CurveSet
from epicurus.models.families.curves.segments import SegmentSet

from .style import BLUE, GREY, ORANGE, SKY, VERMILION, axes, panel_below, words

TICKS = 5


def _places(axis: Axis, values: pd.Index | pd.Series) -> np.ndarray:
    """Values of x as matplotlib takes them. It knows text and dates, and the rest are drawn as their numbers."""
    column = pd.Series(values)
    if axis.scale is None:
        return np.asarray(column.astype(str))
    return np.asarray(axis.scale.read(column)) if isinstance(axis.scale, DateScale) else axis.scale.encode(column)


def _label_ticks(ax: Axes, axis: Axis) -> None:
    """Write durations, periods and the like under the numbers that stand for them."""
    scale = axis.scale
    if scale is None or isinstance(scale, NumberScale | DateScale):
        return
    places = np.unique(np.linspace(axis.knots[0], axis.knots[-1], TICKS))
    margin = (np.ptp(places) or 1) / (4 * TICKS)  # Ticks may move this far to land on a round value.
    values = [scale.rounded(place, margin) for place in places]
    ax.set_xticks(scale.encode(pd.Series(values)), [show_value(value) for value in values])


def _curve(posterior: Any, bands: Any, ax: Any, label: str) -> Any:
    """The data, the averaged curve with its band, and the MAP."""
    ax, problem = axes(ax), posterior.map().problem
    axis, (x, y) = problem.hypotheses.grid[0], posterior.data
    places = _places(axis, bands.index)
    seen = problem.y[:, 0] / problem.y[:, 1] if problem.y.dim() == 2 else problem.y
    x = as_frame(x).iloc[:, 0]
    ax.fill_between(places, bands["lower"], bands["upper"], color=SKY, alpha=0.4, linewidth=0, label=label)
    dots = {
        "color": GREY,
        "alpha": min(0.8, 30 / max(len(x), 1) ** 0.7 + 0.1),
        "markersize": 3,
        "rasterized": len(x) > 2000,
    }
    ax.plot(_places(axis, x), seen, "o", label="data", **dots)
    ax.plot(places, bands["mean"], color=BLUE, linewidth=2, label="average")
    best = getattr(posterior, "conditional_map", posterior.map)().predict(axis.labels().to_frame(index=False))
    ax.step(
        _places(axis, axis.labels()),
        best.probs[:, 1] if posterior.classes else best.mean,
        where="mid",
        color=VERMILION,
        linestyle="--",
        linewidth=1.2,
        label="MAP, at the likeliest settings" if hasattr(posterior, "conditional_map") else "MAP",
    )
    name = getattr(y, "name", None) or next(iter(getattr(y, "columns", ["y"])))
    name = (
        f"P({name} = {posterior.classes[1]})"
        if posterior.classes
        else f"{name} per trial"
        if problem.y.dim() == 2
        else name
    )
    ax.set(xlabel=words(axis.name, 60), ylabel=words(name))
    _label_ticks(ax, axis)
    ax.legend(frameon=False, fontsize=9)
    return ax


def draw_levels(hypotheses: CurveSet, posterior: Any, ax: Any) -> Any:
    bands = posterior.bands()
    if len(hypotheses.grid) == 1:
        return _curve(posterior, bands, ax, "90% band")
    table = bands["mean"].unstack(list(range(len(hypotheses.grid) // 2, len(hypotheses.grid))))
    ax = axes(ax, 7, 5)
    ax.figure.colorbar(ax.imshow(table, origin="lower", cmap="cividis", aspect="auto"), ax=ax, label="posterior mean")
    for side, index in ((ax.xaxis, table.columns), (ax.yaxis, table.index)):
        ticks = [
            ", ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in row)
            for row in index.to_frame().to_numpy(object)
        ]
        side.set_ticks(range(len(index)), [words(tick, 14) for tick in ticks], fontsize=8)
        side.set_label_text(words(", ".join(map(str, index.names)), 60))
    return ax


def draw_segments(hypotheses: SegmentSet, posterior: Any, ax: Any) -> Any:
    knots = hypotheses.axis.labels()
    shown = knots[np.unique(np.linspace(0, len(knots) - 1, 500).round().astype(int))]
    exact = len(knots) <= 150
    bands = posterior.bands() if exact else posterior.sampled_bands(shown.to_frame(index=False), seed=0).set_axis(shown)
    ax, breaks = _curve(posterior, bands, ax, "90% band" + " (400 draws)" * (not exact)), posterior.marginals()
    below = panel_below(ax, 0.22)
    below.vlines(
        _places(hypotheses.axis, breaks.index),
        0,
        breaks,
        color=ORANGE,
        linewidth=2,
    )
    below.set(xlabel=ax.get_xlabel(), ylabel="P(break)", ylim=(0, 1))
    ax.set_xlabel("")
    return ax
