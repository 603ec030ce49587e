"""The tables of a result, as cells of text. The terminal and the report each lay them out."""

import math
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import pandas as pd
from rich.cells import cell_len

from epicurus.models.data.printing import show_number, show_value
from epicurus.models.data.units import AS_NUMBERS, Units

from .predictions import INTERVAL_LEVEL, Estimate, Prediction
from .summary.links import Link
from .summary.rivals import Rivals

UNKNOWN = "-"
PREDICTED_DIGITS = 5
BOUND_DIGITS = 2
"""A bound comes from draws, so more digits would be noise."""
LEAST_SHOWN = 5e-4
"""A smaller probability would print as 0.000."""
MAP_WIDTH = 60
"""The characters of each model's MAP that a comparison has room for."""
SAME_TO_PLACES = 9
"""Marginals that differ only by rounding keep the order of the user's columns."""


@dataclass(frozen=True)
class Table:
    """`words` has the positions of the columns that are set to the left. The others hold numbers."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Collection[int] = (0,)


def fixed(value: float, places: int = 4) -> str:
    """A logarithm or a probability, to as many places as its neighbours in a column."""
    return f"{value:z.{places}f}" if math.isfinite(value) else UNKNOWN


def estimate(value: float, digits: int = 4) -> str:
    """A number of any size, to some significant digits."""
    return show_number(value, digits) if math.isfinite(value) else UNKNOWN


def rival_table(rivals: Rivals, show: Callable[[float], str] = estimate) -> Table:
    """The most probable answers, each by how it differs from the first. `show` writes a probability."""
    rows = []
    for rival in rivals.rows:
        probability = show(rival.probability)
        if rival.is_lower_bound and probability[0].isdigit():
            probability += "+"
        difference = f"{rival.difference} (tied)" if rivals.are_tied(rival) else rival.difference
        rows.append([probability, difference, *([rival.remark] if rivals.remarks else [])])
    return Table(["probability", "answer", *filter(None, [rivals.remarks])], rows, words=[1, 2])


def link_table(links: Sequence[Link], show: Callable[[float], str] = lambda chance: fixed(chance, 3)) -> Table:
    """Each link's probability, and how that is shared between its two directions."""
    rows = [[str(link), show(link.probability), f"{link.start} -> {link.end}: {show(link.forward)}"] for link in links]
    return Table(["link", "probability", "likelier direction, if linked"], rows, words=[0, 2])


def marginal_table(marginals: pd.DataFrame, most: int, least: float = 0.0) -> Table:
    """The `most` largest marginals, or most important columns, less any row that is all below `least`."""
    ranking = marginals["importance"] if "importance" in marginals else marginals.sum(axis=1)
    totals = ranking.round(SAME_TO_PLACES).to_numpy()
    largest = marginals.iloc[(-totals).argsort(kind="stable")[:most]]
    rows = [
        [show_value(name), *(fixed(chance, 3) for chance in chances)]
        for name, *chances in largest.itertuples()
        if max(chances) >= least
    ]
    return Table([str(marginals.index.name), *map(str, marginals.columns)], rows)


def prediction_table(predictions: Sequence[Prediction]) -> Table:
    """The MAP's prediction for each new row, beside the average's."""
    cells = [_prediction_cells(prediction) for prediction in predictions]
    head = list(max(cells, key=len, default=["line", "MAP", "average"]))
    words = range(head.index("average") + 1)
    return Table(head, [[row.get(name, UNKNOWN) for name in head] for row in cells], words)


def _prediction_cells(prediction: Prediction) -> dict[str, str]:
    """One row of the table, by the headings of its columns."""
    cells = {"line": str(prediction.line)}
    average = prediction.average.value
    probabilities = prediction.average.probabilities or {}
    if prediction.map is not None:
        best = prediction.map.value
        cells["MAP"] = _cell(best, PREDICTED_DIGITS) if isinstance(average, Estimate) else _label(best)
    if isinstance(average, Estimate):
        cells["average"] = _cell(average, PREDICTED_DIGITS)
        cells["its sd"] = _spread(average.spread, average.units, PREDICTED_DIGITS)
        if bounds := prediction.average.bounds:
            cells[f"{INTERVAL_LEVEL:.0%} from"] = _cell(bounds.lower, BOUND_DIGITS)
            cells["to"] = _cell(bounds.upper, BOUND_DIGITS)
    else:
        cells["average"] = _label(average)
        labels = list(probabilities)
        shown = labels[1:] if len(labels) == 2 else labels  # One probability of two gives the other.
        cells |= {f"P({_label(label)})": fixed(probabilities[label], 3) for label in shown}
    if prediction.monte_carlo_error is not None:
        units = average.units if isinstance(average, Estimate) else AS_NUMBERS
        cells["Monte Carlo error"] = _spread(prediction.monte_carlo_error, units, 2)
    return cells


def comparison_table(models: pd.DataFrame) -> Table:
    """Each model's scores and its MAP."""
    rows = [
        [
            model.Index,
            fixed(model.log_evidence, 2),
            estimate(model.probability, 3),
            fixed(model.loo, 2),
            fixed(model.loo_se, 2),
            fixed(model.entropy, 2),
            "" if pd.isna(model.map) else textwrap.shorten(model.map, MAP_WIDTH),
        ]
        for model in models.itertuples()
    ]
    head = ["model", "log evidence", "probability", "leave-one-out", "+/- to best", "entropy", "MAP"]
    return Table(head, rows, words=[0, 6])


def frame_table(frame: pd.DataFrame) -> Table:
    """A frame whose floats are estimates, and so are rounded."""
    rows = [[_cell(value) for value in row] for row in frame.itertuples(index=False)]
    return Table([str(name) for name in frame.columns], rows)


def _cell(value: object, digits: int = 4) -> str:
    if isinstance(value, Estimate):
        return value.units.show(value.number, value.spread, digits) if math.isfinite(value.number) else UNKNOWN
    return estimate(value, digits) if isinstance(value, float) else show_value(value)


def _spread(spread: float, units: Units, digits: int) -> str:
    return units.show_spread(spread, digits) if math.isfinite(spread) else UNKNOWN


def _label(label: object) -> str:
    """A class, which is never rounded. A network's class None is the state of being missing."""
    if label is None:
        return "missing"
    if isinstance(label, str):
        return label
    return UNKNOWN if pd.isna(label) else show_value(label)


def as_text(parts: Sequence[str | Table]) -> list[str]:
    """Sentences as they are, and tables aligned."""
    return [part if isinstance(part, str) else aligned(part) for part in parts]


def aligned(table: Table) -> str:
    """A table as lines of text. A cell may itself have several lines."""
    lines = [line for row in [table.head, *table.rows] for line in _lines_of(row)]
    columns = [_padded(column, j in table.words) for j, column in enumerate(zip(*lines))]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns))


def _lines_of(row: Sequence[str]) -> Iterable[Sequence[str]]:
    if "".join(row).isprintable():
        return [row]
    return zip_longest(*(cell.splitlines() or [""] for cell in row), fillvalue="")


def _padded(cells: Sequence[str], is_left: bool) -> list[str]:
    """Cells of one width. A Japanese letter takes two columns."""
    text = "".join(cells)
    lengths = list(map(len if text.isascii() and text.isprintable() else cell_len, cells))
    width = max(lengths)
    spaces = (" " * (width - length) for length in lengths)
    return [cell + space if is_left else space + cell for cell, space in zip(cells, spaces)]
