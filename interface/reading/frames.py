"""Putting a file's columns together: their names, their types, and the conventions that they share."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.models.errors import EpicurusError

from .cells import all_match, among
from .layout import Layout
from .names import find_name, match_name
from .roles import has_id_name
from .values.categories import read_as_written, read_categories
from .values.column import Ambiguous, Column, Conventions, Precedent, Reading
from .values.kinds import Kind, kind_of_values, read_column, read_like
from .values.units import PERCENT, check_fractions

Setting = TypeVar("Setting")

_PRINTS_AS_WRITTEN = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?"
"""A number with no leading zero, thousands mark or digit that a float would lose."""

_MOST_THREADS = 4
"""Each column that is being read holds a few copies of its cells."""


@dataclass(frozen=True)
class Training:
    """What new rows follow: the training table's `columns`, the names of its `identifiers`, and its `conventions`."""

    columns: Mapping[str, Precedent]
    identifiers: Collection[str]
    conventions: Conventions


@dataclass(frozen=True)
class Request:
    """What the user said about a file's columns."""

    conventions: Conventions
    categorical: Collection[str]
    training: Training | None


@dataclass(frozen=True)
class Contents:
    """A file's columns indexed by line, `notes` on them, and what new rows will need in order to follow them."""

    frame: pd.DataFrame
    notes: list[str]
    conventions: Conventions
    units: dict[str, str] = field(default_factory=dict)


def from_cells(layout: Layout, request: Request, separator: str | None) -> Contents:
    """Read the columns of a text file with the given separator, or of a workbook with none."""
    positions = _named_positions(layout, request.training)
    categorical = {find_name(name, list(positions)) for name in request.categorical}

    def read(name: str, conventions: Conventions) -> Reading:
        column = layout.body.column(positions[name], name)
        if name in categorical:
            return read_categories(column, None)
        if request.training is not None:
            return _read_new(column, conventions, request.training)
        return read_column(column, conventions, codes_expected=has_id_name(name))

    # A column that could be read in two ways waits for the others, which may show how the file is written.
    clear = _unambiguous(list(positions), lambda name: read(name, request.conventions))
    conventions = _settle(request, [reading.shown for reading in clear.values()], separator)
    readings = {name: clear.get(name) or read(name, conventions) for name in positions}

    frame = pd.DataFrame({name: reading.values for name, reading in readings.items()}, copy=False)
    frame.index = pd.Index(layout.body.lines, name="line")
    notes = [note for reading in readings.values() for note in reading.notes]
    return Contents(frame, notes, conventions, {name: reading.unit for name, reading in readings.items()})


def from_typed(frame: pd.DataFrame, request: Request) -> Contents:
    """Take the columns of a file that states its types. Only text in new rows is read again, to follow the training."""
    training = request.training
    frame = frame.set_axis(_checked_names(list(frame.columns), training), axis=1)
    notes: list[str] = []
    for name in request.categorical:
        frame = frame.astype({find_name(name, list(frame.columns)): "category"})
    if training is None:
        return Contents(frame, notes, request.conventions)
    conventions = _settle(request, [], None)
    for name in training.columns.keys() - training.identifiers:
        if name in frame and pd.api.types.infer_dtype(frame[name].astype(object)) == "string":
            cells = pa.array(frame[name].astype(object), pa.string(), from_pandas=True).fill_null("")
            column = Column(name, pc.utf8_trim_whitespace(cells), frame.index.to_numpy())
            reading = _read_new(column, conventions, training)
            frame[name] = reading.values.set_axis(frame.index).infer_objects()
            notes += reading.notes
        elif name in frame and training.columns[name].unit == PERCENT:
            check_fractions(frame[name], training.columns[name].values)
    return Contents(frame, sorted(notes), conventions)


def _named_positions(layout: Layout, training: Training | None) -> dict[str, int]:
    """The position of each column by its name, but for those with neither a name nor a value."""
    header = layout.names or [""] * layout.width
    positions = [j for j, name in enumerate(header) if name or not among(layout.body.text(j), [""]).all()]
    if training is not None and layout.names is None:
        # The target, which is usually last, may be left out.
        if len(training.columns) - len(positions) not in (0, 1):
            raise EpicurusError(f"the new rows have no header, and {len(positions)} columns: add the column names")
        return dict(zip(training.columns, positions))
    names = [header[position] or f"column {number}" for number, position in enumerate(positions, 1)]
    return dict(zip(_checked_names(names, training), positions))


def _checked_names(names: list[str], training: Training | None) -> list[str]:
    """The names as the training table spells them. No two may be the same."""
    if training is not None:
        known = list(training.columns)
        names = [name if name in training.columns else match_name(name, known) or name for name in names]
    repeated = [name for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise EpicurusError(f"two columns are called {repeated[0]!r}: rename one")
    return names


def _read_new(column: Column, conventions: Conventions, training: Training) -> Reading:
    precedent = training.columns.get(column.name)
    if precedent is None or precedent.values.isna().all():
        return read_as_written(column)
    if column.name in training.identifiers:
        # A running number is also the input of a curve, so it stays a number wherever that loses nothing.
        numeric = kind_of_values(precedent.values) is Kind.NUMBERS
        if not (numeric and all_match(column.cells, _PRINTS_AS_WRITTEN)):
            return read_as_written(column)
    return read_like(column, conventions, precedent)


def _unambiguous(names: list[str], read: Callable[[str], Reading]) -> dict[str, Reading]:
    """The columns that can be read in only one way. Arrow releases the GIL, so they are read side by side."""

    def attempt(name: str) -> Reading | None:
        try:
            return read(name)
        except Ambiguous:
            return None

    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as pool:
        readings = dict(zip(names, pool.map(attempt, names)))
    return {name: reading for name, reading in readings.items() if reading is not None}


def _settle(request: Request, shown: list[Conventions], separator: str | None) -> Conventions:
    """The conventions of a file: the user's word, or else what its own cells show, or else the training table's."""
    inherited = Conventions() if request.training is None else request.training.conventions
    decimal, trusted = _assumed_marks(separator, inherited)
    return Conventions(
        decimal=_first_known(request.conventions.decimal, [each.decimal for each in shown], decimal),
        dayfirst=_first_known(request.conventions.dayfirst, [each.dayfirst for each in shown], inherited.dayfirst),
        trusted=trusted,
        separator=separator,
    )


def _assumed_marks(separator: str | None, training: Conventions) -> tuple[str | None, str | None]:
    """The `decimal` and the `trusted` mark of a file whose cells do not show them."""
    if separator == ",":
        if training.decimal != ",":
            return ".", "."
        return None, "," if training.separator == "," else "."
    # Another separator means another program or country, so the training table's thousands mark does not carry over.
    decimal = training.decimal if separator == training.separator else None
    if training.decimal == ",":
        return decimal, ","
    # Semicolons are what spreadsheets use in the countries that write a thousand as 1.000.
    return decimal, None if separator == ";" else "."


def _first_known(given: Setting | None, shown: Sequence[Setting | None], assumed: Setting | None) -> Setting | None:
    """If the columns disagree with one another, nothing is known."""
    if given is not None:
        return given
    evidence = {setting for setting in shown if setting is not None}
    if evidence:
        return evidence.pop() if len(evidence) == 1 else None
    return assumed
