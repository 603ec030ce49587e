"""The pictures of a comparison and of a penalty path."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epicurus.command.summary.words import joined
from epicurus.inference.analysis.comparison import Comparison
from epicurus.inference.analysis.path import PenaltyPath
from epicurus.models.data.printing import show_number

from .style import BLUE, GREY, LABEL_SIZE, VERMILION, axes, number_ticks, panel_below, state, words

MARGIN = 2.1
INCHES_A_MODEL = 0.5
OFFSET = 0.13
"""A model's two marks stand this far above and below its line, so that neither hides the other."""
PAST_THE_LAST_CHANGE = 1.5
EXTRA_PENALTIES = 8
ABOVE_THE_AXIS = 3
PENALTY_TICKS = (0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000)


def draw_comparison(comparison: Comparison, ax: Axes | None) -> Axes:
    """Each model's log evidence and leave-one-out score, below the best."""
    solved = comparison[np.isfinite(comparison["log_evidence"])]
    evidence = solved["log_evidence"] - solved["log_evidence"].max()
    loo = solved["loo"] - solved["loo"].max()
    lines = np.arange(len(solved))
    is_new = ax is None
    ax = axes(ax, height=MARGIN + INCHES_A_MODEL * len(solved))
    ax.plot(evidence, lines - OFFSET, "s", color=BLUE, label="all the labels at once (evidence)")
    label = "each label from the others (leave-one-out), ± standard error"
    ax.errorbar(loo, lines + OFFSET, xerr=solved["loo_se"], fmt="o", color=VERMILION, label=label)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(lines, [words(name, width=30, lines=2) for name in solved.index])
    ax.set(xlabel="log probability of the labels, less that of the best model", ylim=(len(solved) - 0.5, -0.5))
    ax.legend(frameon=False, fontsize=LABEL_SIZE, loc="lower right", bbox_to_anchor=(1, 1))
    if is_new and len(solved):
        state(f"The evidence is highest for {joined(evidence.index[np.isclose(evidence, 0)])}", ax)
    return ax


def draw_path(path: PenaltyPath, ax: Axes | None) -> Axes:
    """The size of the MAP above, and the evidence below."""
    table = path.table()
    starts = table["from"].tolist()
    sizes = table["size"].tolist()
    evidence = _evidence_up_to(path, PAST_THE_LAST_CHANGE * max(starts))
    end = evidence.index.max()

    is_new = ax is None
    ax = axes(ax, height=5)
    ax.step([*starts, end], [*sizes, sizes[-1]], where="post", color=BLUE, linewidth=2)
    ax.plot(starts[1:], sizes[1:], "o", color=BLUE, markersize=4)
    ax.set_xscale("symlog", linthresh=1)
    ax.set(ylabel="size of the\nbest hypothesis", xlim=(0, end))
    ax.locator_params(axis="y", integer=True)

    below = panel_below(ax, share=0.45)
    below.plot(evidence, color=VERMILION)
    peak = evidence.idxmax()
    label = f"highest at λ = {show_number(peak, 2)}"
    # The highest may be at either end, where the axis would hide half of its mark.
    below.plot(peak, evidence.max(), "*", color=VERMILION, ms=13, clip_on=False, zorder=ABOVE_THE_AXIS, label=label)
    below.margins(y=0.12)
    below.set(xlabel="penalty λ for each unit of size", ylabel="log probability of\nthe labels (evidence)")
    number_ticks(below.xaxis)
    number_ticks(below.yaxis)
    below.set_xticks([tick for tick in PENALTY_TICKS if tick <= end])
    below.legend(fontsize=LABEL_SIZE)
    if is_new:
        first, last = show_number(sizes[0]), show_number(sizes[-1])
        change = f"stays at size {first}" if first == last else f"shrinks from size {first} to {last}"
        state(f"As λ grows, the best hypothesis {change}", ax)
    return ax


def _evidence_up_to(path: PenaltyPath, end: float) -> pd.Series:
    """The log evidence at the path's usual penalties, and at a few more if those stop short of `end`."""
    evidence = path.log_evidence()
    last = evidence.index.max()
    if last >= end:
        return evidence
    further = np.geomspace(last, end, EXTRA_PENALTIES + 1)[1:]
    return pd.concat([evidence, path.log_evidence(further.tolist())])
