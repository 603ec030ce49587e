"""Which kind of value a column holds, and what becomes of the cells that are not of that kind."""

import datetime
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from enum import Enum

import numpy as np
import pandas as pd

from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import NO_VALUE, all_match, as_mask, fold, fold_all, matching

from .categories import read_categories
from .clocks import DURATION, TIME, has_durations, read_durations, read_times
from .column import Column, Conventions, Precedent, Reading
from .dates import is_date, read_dates
from .numbers import is_number, read_bare_numbers, read_numbers
from .periods import are_counted_months, are_short_months, is_period, read_periods
from .units import SCALES


class Kind(Enum):
    """What a column holds. Each value is how a message speaks of one cell."""

    NUMBERS = "a number"
    DATES = "a date"
    PERIODS = "a month, quarter or week"
    TIMES = "a time of day"
    DURATIONS = "a duration"
    CATEGORIES = "a category"


_READERS: dict[Kind, Callable[[Column, Conventions, Precedent | None], Reading]] = {
    Kind.NUMBERS: read_numbers,
    Kind.DATES: read_dates,
    Kind.PERIODS: read_periods,
    Kind.TIMES: read_times,
    Kind.DURATIONS: read_durations,
}

_STORED_KINDS = {
    int: Kind.NUMBERS,
    float: Kind.NUMBERS,
    datetime.date: Kind.DATES,
    datetime.datetime: Kind.DATES,
    datetime.time: Kind.TIMES,
    datetime.timedelta: Kind.DURATIONS,
}

_SAMPLE = 40
"""How many cells, spread over a column, suggest its kind. Every cell is then read as that kind."""

_MOST_CODES = 10
"""Up to this many different whole numbers may be codes, such as 1, 2 and 3 beside 4+."""

_STRAYS_AMONG_FRACTIONS = 1 / 3
_STRAYS_AMONG_WHOLE = 1 / 10
"""The largest shares of words that are taken for mistakes. Whole numbers are more often codes, as on tickets."""

_FEW_STRAYS = 2
_FEWEST_NUMBERS = 3
_OPEN_ENDED = re.compile(r"\d+ ?(\+|-\d+|plus|(or )?more)|[<>≤≥]=? ?\d+|more")
_BARE_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_TIME_NAME = re.compile(r"(.*[ _.-])?(year|month|week|day|hour|minute|second|time|yy|mm|dd|hh)s?([ _.-].*)?")
_DATE_NAME = re.compile(r"(.*[ _.-])?date([ _.-].*)?")
_SERIAL_DAYS = (20_000, 60_000)
"""A spreadsheet's numbers for the days from 1954 to 2064."""


def kind_of_cell(word: str) -> Kind:
    """What a folded cell looks like."""
    if _BARE_NUMBER.fullmatch(word):
        return Kind.NUMBERS
    if not any(map(str.isdigit, word)):
        return Kind.NUMBERS if is_number(word) else Kind.CATEGORIES
    if TIME.fullmatch(word):
        return Kind.TIMES
    if DURATION.fullmatch(word):
        return Kind.DURATIONS
    if is_period(word):
        return Kind.PERIODS
    if is_date(word):
        return Kind.DATES
    return Kind.NUMBERS if is_number(word) else Kind.CATEGORIES


def kind_of_values(values: pd.Series) -> Kind:
    """What a column that has been read holds."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return Kind.PERIODS
    if values.dtype == object and pd.api.types.infer_dtype(values) == "time":
        return Kind.TIMES
    if values.dtype.kind in "iuf":
        return Kind.NUMBERS
    return {"M": Kind.DATES, "m": Kind.DURATIONS}.get(values.dtype.kind, Kind.CATEGORIES)


def read_like(column: Column, conventions: Conventions, precedent: Precedent) -> Reading:
    """A column of new rows, as the kind that it has in the training table."""
    kind = kind_of_values(precedent.values)
    if kind is Kind.CATEGORIES:
        return read_categories(column, precedent)
    if kind is Kind.NUMBERS and precedent.unit not in SCALES and (numbers := read_bare_numbers(column, conventions)):
        return numbers
    return read_as(kind, column, conventions, precedent)


def read_as(kind: Kind, column: Column, conventions: Conventions, precedent: Precedent | None = None) -> Reading:
    """A column whose kind is settled, so that every cell must be of that kind or missing."""
    reading = _READERS[kind](column, conventions, precedent)
    strays = column.strays(reading.values)
    if len(strays):
        raise EpicurusError(
            f"{column.locate(strays[0])} is not {kind.value} like the others in that column: correct it"
        )
    return reading


def read_column(column: Column, conventions: Conventions, *, codes_expected: bool = False) -> Reading:
    """A column as the kind that most of its cells have.

    A few cells of another kind are mistakes, and are refused, unless `codes_expected` says that they need not be.
    """
    if not codes_expected and _are_padded_codes(column):
        note = f"Read {column.name} as categories, since its numbers are codes with leading zeros"
        return replace(read_categories(column, None), notes=(note,))
    if numbers := read_bare_numbers(column, conventions):
        return _noting_serial_days(column, numbers)
    truth_values = _truth_values(column)
    if truth_values is not None:
        return Reading(truth_values)
    kind = _likely_kind(column)
    if kind is Kind.CATEGORIES:
        return read_categories(column, None)
    reading = _READERS[kind](column, conventions, None)
    strays = column.strays(reading.values)
    if not len(strays):
        return _noting_serial_days(column, reading)
    if reading.values.count() <= len(strays):
        return read_categories(column, None)
    if not codes_expected and (kind is not Kind.NUMBERS or _are_mistakes(column, reading.values, strays)):
        raise EpicurusError(
            f"{column.locate(strays[0])} is not {kind.value} like the others: correct it, or pass --categorical"
        )
    categories = read_categories(column, None)
    note = f"Read {column.name} as categories, since line {column.lines[strays[0]]} has {column.quote(strays[0])}"
    return replace(categories, notes=(note, *categories.notes))


def _are_padded_codes(column: Column) -> bool:
    """Whether a few numbers of one length recur, such as 01 and 02. Months and hours are written so too, but count."""
    first = next((cell.as_py() for cell in column.text[:_SAMPLE] if cell.is_valid), "")
    if len(first) < 2 or not first.isdecimal() or _TIME_NAME.fullmatch(fold(column.name)):
        return False
    if len(column.text[:_SAMPLE].drop_null().unique()) > _MOST_CODES or column.is_stored.any():
        return False
    cells = column.text.drop_null()
    codes = cells.unique()
    if len(codes) > _MOST_CODES or len(codes) == len(cells):
        return False
    return all_match(codes, rf"\d{{{len(first)}}}") and bool(matching(codes, "0.*").any())


def _truth_values(column: Column) -> pd.Series | None:
    """A workbook's column of TRUE and FALSE, if that is what it is."""
    if column.stored is None or pd.api.types.infer_dtype(column.stored) != "boolean":
        return None
    values = pd.Series(column.stored, dtype=object)
    return None if len(column.strays(values)) else values.infer_objects()


def _likely_kind(column: Column) -> Kind:
    """The commonest kind, other than categories, in a sample of the cells; or categories if it is rare."""
    rows = np.flatnonzero(as_mask(column.text.is_valid()) | column.is_stored)
    sample = rows[np.linspace(0, len(rows), min(len(rows), _SAMPLE), endpoint=False, dtype=int)]
    written = sample[~column.is_stored[sample]]
    words = Counter(fold(cell) for cell in column.cells.take(written).to_pylist())
    votes: Counter[Kind] = Counter()
    for word in words.keys() - NO_VALUE:
        votes[kind_of_cell(word)] += words[word]
    if column.stored is not None:
        votes.update(
            _STORED_KINDS.get(type(value), Kind.CATEGORIES) for value in column.stored[sample] if value is not None
        )
    # A third, and not a half, since the sample may be unlucky and the full reading has the last word.
    kind = max(_READERS, key=votes.__getitem__)
    if 3 * votes[kind] <= votes.total():
        first_words = fold_all(column.cells[:_SAMPLE]).to_pylist()
        return Kind.PERIODS if are_counted_months(first_words) or are_short_months(first_words) else Kind.CATEGORIES
    if kind is Kind.TIMES and has_durations(column):
        return Kind.DURATIONS
    if kind is Kind.PERIODS and votes[Kind.DATES]:
        return Kind.DATES
    return kind


def _are_mistakes(column: Column, values: pd.Series, strays: np.ndarray) -> bool:
    """Whether the words among numbers are mistakes. If not, the numbers are codes, as in 2, 4, 5more or 9, 10, J, Q.

    The answer rests on what the cells are and on their shares, so that a short table is treated like a long one.
    """
    numbers = values.dropna()
    if len(numbers) < _FEWEST_NUMBERS:
        return False
    share = len(strays) / (len(strays) + len(numbers))
    if not numbers.eq(numbers.round()).all():
        return share <= _STRAYS_AMONG_FRACTIONS
    words = Counter(fold_all(column.cells.take(strays)).to_pylist())
    deliberate = all(times > 1 or _OPEN_ENDED.fullmatch(word) for word, times in words.items())
    if deliberate and numbers.nunique() <= _MOST_CODES:
        return False
    return len(strays) <= _FEW_STRAYS or share <= _STRAYS_AMONG_WHOLE


def _noting_serial_days(column: Column, reading: Reading) -> Reading:
    """Say so if a spreadsheet seems to have written its own numbers for dates. They are in the right order anyway."""
    if not _DATE_NAME.fullmatch(fold(column.name)) or kind_of_values(reading.values) is not Kind.NUMBERS:
        return reading
    if not reading.values.dropna().between(*_SERIAL_DAYS).all():
        return reading
    note = f"Read {column.name} as numbers. If they are a spreadsheet's dates, format them as dates and save it again"
    return replace(reading, notes=(*reading.notes, note))
