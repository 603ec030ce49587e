"""Months, quarters and weeks."""

import datetime
import re

import numpy as np
import pandas as pd

from epicurus.reading.cells import NO_VALUE

from .column import Column, Conventions, Precedent, Reading
from .dates import LONGEST_MONTH, MONTH_NAME, full_year, last_short_year, month_number, note_on_short_years, read_dates

_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_QUARTER = r"q(?P<quarter>[1-4])"
_SPELLINGS = (
    re.compile(rf"{_YEAR}[-/m]{_MONTH}"),
    re.compile(rf"(?P<month>0?[1-9]|1[0-2])/{_YEAR}"),
    re.compile(rf"{MONTH_NAME}[- ]{_YEAR}"),
    re.compile(rf"{_YEAR}[- ]{MONTH_NAME}"),
    re.compile(rf"{_YEAR}[年년] ?(?P<month>0?[1-9]|1[0-2])[月월]"),
    re.compile(rf"{_YEAR}[- ]?{_QUARTER}"),
    re.compile(rf"{_QUARTER}[-/ ]{_YEAR}"),
    re.compile(rf"{_YEAR}-?w(?P<week>\d\d)"),
    re.compile(r"(?P<start>\d{4}-\d\d-\d\d)/(?P<end>\d{4}-\d\d-\d\d)"),
)
_COUNTED_MONTH = re.compile(rf"(?P<year>[1-9]\d?)-{_MONTH}")
"""The month of a year that is counted from the start of a study: 1-01, 1-02 and so on to 3-12."""

_SHORT_MONTH = re.compile(rf"{MONTH_NAME}(?:-| ?['’])(?P<year>\d\d)")
"""A month as spreadsheets show it: Jan-24."""

_MONTHS_IN_YEAR = 12
_FEW_YEARS = 10
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_FEWEST_COUNTED = 4


def _period(word: str, spellings: tuple[re.Pattern[str], ...]) -> pd.Period | None:
    match = next(filter(None, (spelling.fullmatch(word) for spelling in spellings)), None)
    if match is None:
        return None
    parts = match.groupdict()
    try:
        if "month" in parts:
            return pd.Period(year=int(parts["year"]), month=month_number(parts["month"]), freq="M")
        if "quarter" in parts:
            return pd.Period(year=int(parts["year"]), quarter=int(parts["quarter"]), freq="Q")
        if "week" in parts:
            return pd.Period(datetime.date.fromisocalendar(int(parts["year"]), int(parts["week"]), 1), freq="W")
        last_day = datetime.date.fromisoformat(parts["end"])
        week = pd.Period(last_day, freq=f"W-{_WEEKDAYS[last_day.weekday()]}")
    except ValueError:
        return None
    return week if str(week) == word else None


def is_period(word: str) -> bool:
    """Whether a folded cell is a month, a quarter or a week."""
    return _period(word, _SPELLINGS) is not None


def are_counted_months(words: list[str]) -> bool:
    """Whether cells such as 1-01 are months. Only their running on month by month tells them from ranges or scores."""
    months = [_period(word, (_COUNTED_MONTH,)) for word in dict.fromkeys(words)]
    ordinals = [month.ordinal for month in months if month is not None]
    if len(ordinals) < max(_FEWEST_COUNTED, len(months) / 2):
        return False
    steps = np.abs(np.diff(ordinals))
    return bool(np.median(steps) == 1)


def are_short_months(words: list[str]) -> bool:
    """Whether cells such as Jan-24 are months and not days: their names change faster than their numbers."""
    filled = [word for word in dict.fromkeys(words) if word not in NO_VALUE]
    matches = [match for word in filled if (match := _SHORT_MONTH.fullmatch(word))]
    if 2 * len(matches) <= len(filled):
        return False
    years = np.array([int(match["year"]) for match in matches])
    months = np.array([month_number(match["month"]) for match in matches])
    if years.max() > LONGEST_MONTH:
        return True
    if 2 * np.count_nonzero(np.diff(months)) < len(months):
        return False
    steps = np.abs(np.diff(years * _MONTHS_IN_YEAR + months))
    return bool(np.ptp(years) <= _FEW_YEARS or np.median(steps) < _MONTHS_IN_YEAR)


def _with_full_years(column: Column, precedent: Precedent | None) -> tuple[list[str | None], tuple[str, ...]]:
    """The column's words, with jan 2024 for jan-24, and a note if there is any such word."""
    words = column.words.to_pylist()
    short = {word: match for word in words if word and (match := _SHORT_MONTH.fullmatch(word))}
    if not short:
        return words, ()
    years = {int(match["year"]) for match in short.values()}
    last_year = last_short_year(years, precedent)
    full = {word: f"{match['month']} {full_year(int(match['year']), last_year)}" for word, match in short.items()}
    return [full.get(word, word) for word in words], (note_on_short_years(column.name, years, last_year),)


def read_periods(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """The cells that are periods of the column's usual length. In new rows, a date stands for its period."""
    words, notes = _with_full_years(column, precedent)
    periods = [_period(word, (*_SPELLINGS, _COUNTED_MONTH)) if word else None for word in words]
    if precedent is None:
        length = pd.Series([period.freqstr for period in periods if period]).mode()[0]
    else:
        length = precedent.values.array.freqstr
    alike = [period if period and period.freqstr == length else None for period in periods]
    values = pd.Series(pd.array(alike, dtype=pd.PeriodDtype(length)).take(column.codes))
    # A spreadsheet turns "Jan 2024" into a date.
    if precedent is not None and not any(periods):
        values = read_dates(column, conventions, None).values.dt.tz_localize(None).dt.to_period(length)
    return Reading(values, notes)
