"""The picture of a posterior example by example."""

from itertools import chain

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from scipy.sparse import issparse

from epicurus.command.summary.words import counted
from epicurus.inference.analysis.history import History
from epicurus.inference.posterior import Posterior, ties_if_countable
from epicurus.models.data.frames import Data, as_frame, plain, take_rows
from epicurus.models.data.printing import show_number, show_value
from epicurus.models.errors import amount
from epicurus.models.problem import Hypothesis

from .hypotheses import most_probable
from .style import BLUE, GREY, VERMILION, axes, state, words

MOST_LISTED = 16
"""An H of up to this many hypotheses is shown whole."""
MOST_LEADERS = 10
MOST_CELLS = 6
"""Of an example's row."""
LONGEST_BAR = 0.58
"""As a share of a column's width. The rest is for the bar's number."""
SMALLEST_SHOWN = 0.001
NAME_LETTERS = 34
HEADING_LETTERS = 17
# The figure's lengths are in units of the type's size, so that it grows with the type.
WIDTH_OF_A_LETTER = 0.58
WIDTH_OF_A_STEP = 10
HEIGHT_OF_A_LINE = 1.25
SPACE_BETWEEN_ROWS = 0.4
MARGIN = 3
HEIGHT_OF_THE_FINDING = 2.5
POINTS_AN_INCH = 72


def draw_history(history: History, ax: Axes | None) -> Axes:
    """A column of bars for each step, all on one scale. A cross marks where a hypothesis fell to zero."""
    shown = _hypotheses(history)
    names = [words(hypothesis.brief, NAME_LETTERS, lines=2) for hypothesis in shown]
    scores = [[step.score(hypothesis) for hypothesis in shown] for step in history]
    chances = np.array([[score.probability for score in step] for step in scores])
    # A probability can round to 0 without being 0.
    is_out = np.array([[score.log_joint == -np.inf for score in step] for step in scores])
    if len(shown) < history[0].size:
        names.append("all the others together")
        chances = np.column_stack([chances, (1 - chances.sum(1)).clip(min=0)])
        is_out = np.column_stack([is_out, np.zeros(len(history), bool)])
    headings = [_heading(step) for step in history]

    is_new = ax is None
    ax = axes(ax, *_inches(names, headings))
    colours = [BLUE] * len(shown) + [GREY] * (len(names) - len(shown))
    lengths = chances * LONGEST_BAR / chances.max()
    was_out = np.zeros(len(names), bool)
    for column, (step_chances, step_is_out) in enumerate(zip(chances, is_out)):
        bars = ax.barh(range(len(names)), lengths[column], left=column, color=colours)
        ax.bar_label(bars, ["" if out else _chance(each) for each, out in zip(step_chances, step_is_out)], padding=3)
        for row in np.flatnonzero(step_is_out & ~was_out):
            ax.text(column, row, " × ruled out", color=VERMILION, va="center")
        ax.axvline(column, color=GREY, linewidth=0.8)
        was_out = step_is_out

    ax.set_yticks(range(len(names)), names)
    ax.xaxis.tick_top()
    ax.set_xticks(range(len(history)), headings, ha="left")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-0.02, len(history)), ylim=(len(names) - 0.4, -0.6), xlabel="probability of each hypothesis")
    if is_new:
        state(_finding(history, shown, chances[-1, : len(shown)]), ax)
    return ax


def _finding(history: History, shown: list[Hypothesis], chances: np.ndarray) -> str:
    """Which hypothesis leads at the last step, given each one's probability there."""
    last = history[-1]
    leader = shown[int(chances.argmax())].brief
    ties = ties_if_countable(last) or 1
    lead = f'"{leader}" leads, at' if ties == 1 else f"{amount(ties)} hypotheses share the lead, each at"
    return f"After {counted(last.rows, 'example')}, {lead} {_chance(chances.max())}"


def _hypotheses(history: list[Posterior]) -> list[Hypothesis]:
    """A small H whole, and of a large one the leaders of the steps, the longest-lived first."""
    first = history[0]
    if first.size <= MOST_LISTED:
        shown = sorted(most_probable(first, MOST_LISTED, "hypotheses")[0], key=lambda each: each.code)
    else:
        rankings = [most_probable(step, MOST_LEADERS, "hypotheses")[0] for step in reversed(history)]
        # Each step's MAP comes first, and then the runners-up from the last step backwards.
        best = [ranking[0] for ranking in rankings]
        leaders = (first.hypothesis(each) for each in chain(best, *rankings))
        shown = list(dict.fromkeys(leaders))[: max(MOST_LEADERS, len(history))]
    return sorted(shown, key=lambda each: -sum(step.score(each).log_joint > -np.inf for step in history))


def _chance(probability: float) -> str:
    return f"< {SMALLEST_SHOWN}" if probability < SMALLEST_SHOWN else show_number(probability, 2)


def _heading(step: Posterior) -> str:
    """Which step it is, and the example that it has just seen."""
    if not step.rows:
        return "Prior"
    x, y = step.data
    if step.counts is not None:  # Rows that never occurred may follow the last example.
        x, y = (take_rows(each, np.flatnonzero(step.counts)) for each in (x, y))
    lines = [f"After example {step.rows}"]
    if inputs := _last_row(x):
        lines.append(words(inputs, HEADING_LETTERS, lines=4))
    if label := _last_row(y):
        lines.append(words(f"→ {label}", HEADING_LETTERS, lines=2))
    return "\n".join(lines)


def _last_row(data: Data | None) -> str:
    if data is None:
        return ""
    rows = plain(take_rows(data, slice(-1, None)))
    if isinstance(rows, pd.DataFrame) or issparse(rows):
        cells = [column.iloc[0] for _, column in as_frame(rows).items()]
    else:
        (row,) = rows
        cells = list(row) if isinstance(row, list | tuple) or np.ndim(row) else [row]
    texts = [_cell(cell) for cell in cells[:MOST_CELLS] if cell is not None]
    return ", ".join(texts + ["..."] * (len(cells) > MOST_CELLS))


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "?" if np.isnan(value) else show_number(float(value))
    return show_value(value)


def _inches(names: list[str], headings: list[str]) -> tuple[float, float]:
    """The width and the height of a new figure."""
    letters = max(len(line) for name in names for line in name.splitlines() or [""])
    name_lines, heading_lines = (max(text.count("\n") + 1 for text in texts) for texts in (names, headings))
    width = MARGIN + WIDTH_OF_A_LETTER * letters + WIDTH_OF_A_STEP * len(headings)
    rows = len(names) * (HEIGHT_OF_A_LINE * name_lines + SPACE_BETWEEN_ROWS)
    height = MARGIN + HEIGHT_OF_THE_FINDING + HEIGHT_OF_A_LINE * heading_lines + rows
    unit = rcParams["font.size"] / POINTS_AN_INCH
    return width * unit, height * unit
