"""The natural picture of each family's posterior. Every function returns its matplotlib axes."""

import math
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from epicurus.inference.analysis.path import PenaltyPath
from epicurus.inference.posterior import Posterior
from epicurus.models.errors import amount
from epicurus.models.families.curves.levels import CurveSet
from epicurus.models.families.curves.segments import SegmentSet
from epicurus.models.families.formulas import FormulaSet
from epicurus.models.families.networks.space import NetworkSet
from epicurus.models.families.subsets import SubsetSet
from epicurus.models.families.trees import TreeSet
from epicurus.models.families.weight_grid import WeightSet
from epicurus.models.problem import Hypothesis

from .curves import draw_levels, draw_segments
from .style import BLUE, COLOURS, GREY, VERMILION, axes, bars, panel_below, words


def draw(subject: Any, ax: Any) -> Any:
    """The picture of a posterior, a comparison or a penalty path."""
    if isinstance(subject, Posterior):
        return picture(subject._problem.hypotheses, subject, ax)
    return draw_path(subject, ax) if isinstance(subject, PenaltyPath) else draw_comparison(subject, ax)


@singledispatch
def picture(hypotheses: Any, posterior: Any, ax: Any) -> Any:
    """By default, the most probable hypotheses."""
    table = posterior.table(10)
    ax = bars(ax, table["hypothesis"], table["probability"], "posterior probability")
    ax.set_title(f"The {len(table)} most probable of {amount(posterior.size)} hypotheses", fontsize=11)
    return ax


picture.register(CurveSet, draw_levels)
picture.register(SegmentSet, draw_segments)


@picture.register
def _(hypotheses: TreeSet, posterior: Any, ax: Any) -> Any:
    ax = draw_tree(posterior.map(), ax)
    probability = posterior.score(posterior.map()).probability
    ax.set_title(f"The most probable of {amount(posterior.size)} trees (probability {probability:.2g})", fontsize=11)
    return ax


@picture.register
def _(hypotheses: NetworkSet, posterior: Any, ax: Any) -> Any:
    """Variables on a circle, with each edge as dark as it is probable."""
    drawing = posterior.drawing(0.05)
    ax = axes(ax, *[4.5 + 0.25 * len(drawing.nodes)] * 2)
    angles = {name: 2 * math.pi * j / len(drawing.nodes) for j, name in enumerate(drawing.nodes)}
    places = {name: (math.sin(angle), math.cos(angle)) for name, angle in angles.items()}
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": GREY}
    labels = {
        name: ax.text(*places[name], words(name, 14), ha="center", va="center", fontsize=9, bbox=box) for name in places
    }
    shades = LinearSegmentedColormap.from_list("probability", ["white", BLUE])
    for start, end, _, chance in sorted(drawing.edges, key=lambda edge: edge[3]):
        ends = {"patchA": labels[start].get_bbox_patch(), "patchB": labels[end].get_bbox_patch()}
        style = {"arrowstyle": "-|>", "color": shades(chance), "linewidth": 0.8 + 1.5 * chance, **ends}
        ax.annotate("", places[end], places[start], arrowprops={**style, "connectionstyle": "arc3,rad=0.1"})
    ax.figure.colorbar(
        ScalarMappable(cmap=shades), ax=ax, label="probability of the edge", shrink=0.5, location="bottom"
    )
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    return ax


@picture.register
def _(hypotheses: SubsetSet, posterior: Any, ax: Any) -> Any:
    chances = posterior.marginals().sort_values(ascending=False)
    ax = bars(ax, chances.index, chances, "probability that the column is in the regression")
    ax.set_title(f"Averaged over {amount(posterior.size)} regressions", fontsize=11)
    return ax


@picture.register
def _(hypotheses: WeightSet, posterior: Any, ax: Any) -> Any:
    """Each weight's marginal, and where the MAP puts it."""
    chances, ax = posterior.marginals(), axes(ax, 7, 1.6 + 0.35 * hypotheses.width)
    ax.figure.colorbar(ax.imshow(chances, cmap="Blues", aspect="auto", vmin=0), ax=ax, label="probability")
    ax.plot(posterior.map().code, range(len(chances)), "x", color=VERMILION, markeredgewidth=2, label="MAP")
    ticks = range(0, chances.shape[1], -(-chances.shape[1] // 11))
    ax.set_xticks(ticks, [f"{chances.columns[tick]:.3g}" for tick in ticks])
    ax.set_yticks(range(len(chances)), [words(name) for name in chances.index], fontsize=9)
    ax.set_xlabel("value of the weight")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


@picture.register
def _(hypotheses: FormulaSet, posterior: Any, ax: Any) -> Any:
    if posterior.engine == "enumerate":
        return picture.dispatch(object)(hypotheses, posterior, ax)
    functions = posterior.functions(10)
    ax = bars(ax, functions["formula"], functions["probability"], "posterior probability, over all its formulas")
    ax.set_title("The most probable functions", fontsize=11)
    return ax


def draw_comparison(table: Any, ax: Any = None) -> Any:
    """Each model's log evidence and leave-one-out score, below the best."""
    table = table[np.isfinite(table["log_evidence"])]
    ax, places = axes(ax, 7, 1.6 + 0.5 * len(table)), np.arange(len(table))
    ax.plot(table["log_evidence"] - table["log_evidence"].max(), places - 0.13, "s", color=BLUE, label="log evidence")
    ax.errorbar(
        table["loo"] - table["loo"].max(),
        places + 0.13,
        xerr=table["loo_se"],
        fmt="o",
        color=VERMILION,
        label="leave-one-out, with its standard error",
    )
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(places, [words(name, 30, 2) for name in table.index])
    ax.set(xlabel="nats relative to the best", ylim=(len(table) - 0.5, -0.5))
    ax.legend(frameon=False, fontsize=9, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def draw_path(path: Any, ax: Any = None) -> Any:
    """The size of the MAP above, and the evidence below."""
    ax, table, evidence = axes(ax, 7, 5), path.table(), path.log_evidence()
    end = max(1.5 * table["from"].max(), evidence.index.max())
    if end > evidence.index.max():
        evidence = pd.concat([evidence, path.log_evidence(np.geomspace(evidence.index.max(), end, 9)[1:].tolist())])
    ax.step([*table["from"], end], [*table["size"], table["size"].iloc[-1]], where="post", color=BLUE, linewidth=2)
    ax.plot(table["from"][1:], table["size"][1:], "o", color=BLUE, markersize=4)
    ax.set_xscale("symlog", linthresh=1)
    ax.set(ylabel="size of the MAP", xlim=(0, end))
    ax.yaxis.get_major_locator().set_params(integer=True)
    below = panel_below(ax, 0.45)
    below.plot(evidence, color=VERMILION)
    below.axvline(evidence.idxmax(), color=GREY, linestyle=":", label=f"highest at {evidence.idxmax():.2g}")
    below.set(xlabel="λ, nats per unit of size", ylabel="log evidence")
    below.xaxis.set_major_formatter("{x:g}")
    below.set_xticks([tick for tick in (0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000) if tick <= end])
    below.legend(frameon=False, fontsize=9)
    return ax


def draw_tree(tree: Hypothesis, ax: Any = None) -> Any:
    """The root is at the left and each leaf has a line of its own, so that long names stay legible."""
    drawing = tree.drawing()
    below = {start: [end for other, end, *_ in drawing.edges if other == start] for start in drawing.nodes}
    places: dict[int, tuple[int, float]] = {}

    def place(node: int, depth: int, line: int) -> int:
        for child in below[node]:
            line = place(child, depth + 1, line)
        places[node] = depth, sum(places[child][1] for child in below[node]) / 2 if below[node] else line
        return line + (not below[node])

    lines = place(0, 0, 0)
    depth = max(depth for depth, _ in places.values())
    ax = axes(ax, 2.6 + 1.9 * depth, 1 + 0.62 * lines)
    for start, end, label, _ in drawing.edges:
        (x, y), (x_end, y_end) = places[start], places[end]
        ax.plot([x, x, x_end], [y, y_end, y_end], color=GREY, linewidth=1)
        ax.annotate(
            label, (x, y_end), (-3, 0), textcoords="offset points", ha="right", va="center", fontsize=8, color=GREY
        )
    for node, content in drawing.nodes.items():
        shade = GREY if content.label is None else COLOURS[content.label % len(COLOURS)]
        box = {
            "boxstyle": "round",
            "facecolor": "white",
            "edgecolor": GREY if below[node] else shade,
            "linewidth": 1 if below[node] else 2,
        }
        text = words(content.text, 22, 2) if below[node] else words(f"{content.text}\n[{content.support}]", 30, 2)
        ax.text(*places[node], text, ha="center", va="center", fontsize=8, bbox=box)
    ax.set(xlim=(-0.55, depth + 0.65), ylim=(lines - 0.5, -0.5))
    ax.set_axis_off()
    return ax
