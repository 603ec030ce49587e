"""Dates, with or without a time and a zone."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import as_mask, cast_all, fields, fold_all, integers

from .clocks import AFTER_HOURS, CLOCK, HOURS, hours_and_rest, in_written_zone, zone_offsets
from .column import Ambiguous, Column, Conventions, Precedent, Reading

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_EITHER_ORDER = re.compile(rf"{_WEEKDAY}(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?{_YEAR}")
_SPELLINGS = (
    re.compile(rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){_DAY}"),
    _EITHER_ORDER,
    re.compile(rf"{_WEEKDAY}{_DAY}[-/. ]*{MONTH_NAME}[-/, ]*{_YEAR}"),
    re.compile(rf"{_WEEKDAY}{MONTH_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}"),
    re.compile(rf"(?P<year>\d{{4}})[-/ ]{MONTH_NAME}[-/ ]{_DAY}"),
    re.compile(rf"(?P<year>\d{{4}})[年년] ?(?P<month>\d\d?)[月월] ?{_DAY}[日일]"),
    # A month among dates stands for its first day.
    re.compile(r"(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])"),
    re.compile(rf"{MONTH_NAME}[- ](?P<year>\d{{4}})"),
)
_BEFORE_CLOCK = r"(?:t|,? (?:at )?)"
_MOMENT = re.compile(rf"(?P<date>.*?)(?:{_BEFORE_CLOCK}{CLOCK})?", re.ASCII)

_FEWEST_IN_ORDER = 6
"""Fewer dates than this may be in order by chance."""

LONGEST_MONTH = 31
_CENTURY = 100
_YEARS_AHEAD = 30
"""How far into the future a series with two-digit years may run."""

_NANOSECOND_YEARS = range(1678, 2262)
"""The years that 64 bits of nanoseconds can hold."""


def month_number(month: str) -> int:
    """The number of a month, given in digits or by name."""
    return int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1


@dataclass(frozen=True)
class _WrittenDate:
    """The parts of a date. If it has `either_order`, the first number is under `day` until the order is known."""

    year: int
    month: int
    day: int
    short_year: bool
    either_order: bool

    def swapped(self) -> "_WrittenDate":
        return replace(self, month=self.day, day=self.month) if self.either_order else self

    def value(self, last_year: int) -> datetime.date | None:
        """The date, if there is such a day. A two-digit year is in the hundred years that end with `last_year`."""
        year = full_year(self.year, last_year) if self.short_year else self.year
        try:
            return datetime.date(year, self.month, self.day)
        except ValueError:
            return None


def _parse_date(text: str) -> _WrittenDate | None:
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            month = month_number(match["month"])
            day = int(match.groupdict().get("day", 1))
            if min(month, day) > len(_MONTHS) or max(month, day) > LONGEST_MONTH:
                return None
            return _WrittenDate(int(match["year"]), month, day, len(match["year"]) == 2, spelling is _EITHER_ORDER)
    return None


def is_date(word: str) -> bool:
    """Whether a folded cell is written as a date."""
    parts = _MOMENT.fullmatch(word)
    return parts is not None and _parse_date(parts["date"]) is not None


def read_dates(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """The cells that are dates."""
    standard = cast_all(column.text, pa.timestamp("us"))
    reading = (
        _parse_moments(column, conventions, precedent) if standard is None else Reading(standard.to_pandas().copy())
    )
    stored = column.stored_values(datetime.date)
    if not len(stored):
        return reading
    values = reading.values.to_numpy(copy=True)
    values[stored.index] = stored.to_numpy().astype("M8[us]")
    return replace(reading, values=pd.Series(values))


def _parse_moments(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """Read dates in any spelling. Many moments share a day, so Python parses the days and Arrow the clocks."""
    days, day_of_row, clocks, zones = _split_moments(column.text)
    written = [_parse_date(text) for text in days]

    dayfirst, shown = _day_order(column, written, day_of_row, conventions)
    if not dayfirst:
        written = [date and date.swapped() for date in written]
    short_years = {date.year for date in written if date and date.short_year}
    last_year = last_short_year(short_years, precedent)
    if conventions.dayfirst is None and dayfirst and _may_be_year_first(written, last_year):
        row = int(np.array([date is not None for date in written])[day_of_row].argmax())
        raise Ambiguous(
            f"{column.locate(row)} may have the day or the year first: pass --day-first, or write the years in full"
        )
    midnights = np.array([date and date.value(last_year) for date in written], dtype="M8[D]")

    if any(date and not date.short_year and date.year not in _NANOSECOND_YEARS for date in written):
        clocks = clocks.astype("m8[us]")
    moments = midnights[day_of_row] + clocks
    offsets, notes = zone_offsets(column, zones, ~np.isnat(moments))
    if offsets is None:
        values = pd.Series(moments)
    else:
        values, notes = in_written_zone(column.name, moments, offsets)

    if short_years:
        notes.append(note_on_short_years(column.name, short_years, last_year))
    if shown is None and any(date and date.either_order and date.day != date.month for date in written):
        notes.append(f"In {column.name}, read the {'day' if dayfirst else 'month'} first")
    return Reading(values, tuple(notes), Conventions(dayfirst=shown))


class _Moments(NamedTuple):
    """Cells in their parts. `days` has the different dates as they first appear, with "" where a clock is not valid."""

    days: list[str]
    day_of_row: np.ndarray
    clocks: np.ndarray
    zones: pa.StringArray


def _split_moments(cells: pa.StringArray) -> _Moments:
    """A million moments have few different texts on either side of their first colon, so each side is matched apart."""
    sides = pc.split_pattern(pc.replace_substring(cells.fill_null(""), "：", ":"), ":", max_splits=1)
    has_clock = pc.list_value_length(sides).to_numpy() == 2
    first_sides = sides.offsets.to_numpy()[:-1]
    starts, start_of_row = _different(sides.values.take(first_sides))
    ends, end_of_row = _different(sides.values.take(pa.array(first_sides + 1, mask=~has_clock)))
    starts = fold_all(starts)
    before = fields(starts, rf"(?P<date>.*?){_BEFORE_CLOCK}{HOURS}")
    after = fields(fold_all(ends), AFTER_HOURS)

    # A row's date is all of its start, or what precedes the hours there, or nothing.
    candidates = pa.concat_arrays([starts, before["date"], pa.array([""])])
    valid_clock = as_mask(after["minutes"].is_valid())[end_of_row]
    with_clock = np.where(valid_clock, len(starts) + start_of_row, len(candidates) - 1)
    candidate_of_row, used = pd.factorize(np.where(has_clock, with_clock, start_of_row))
    days, day_of_used = _different(candidates.take(used))

    hours = integers(before["hours"])[start_of_row] * has_clock
    clocks = hours_and_rest(hours, after, end_of_row)
    zones = after["zone"].fill_null("").take(end_of_row)
    return _Moments(days.to_pylist(), day_of_used[candidate_of_row], clocks, zones)


def _different(cells: pa.StringArray) -> tuple[pa.StringArray, np.ndarray]:
    """The different cells, with "" for none, and the position of each cell among them."""
    encoded = cells.fill_null("").dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _day_order(
    column: Column, written: list[_WrittenDate | None], day_of_row: np.ndarray, conventions: Conventions
) -> tuple[bool, bool | None]:
    """Whether to read the day first, and whether the cells themselves show it (None if they do not)."""
    dates = [date if date and date.either_order else None for date in written]
    day_first = np.array([date is not None and date.day > len(_MONTHS) for date in dates])[day_of_row]
    month_first = np.array([date is not None and date.month > len(_MONTHS) for date in dates])[day_of_row]
    if day_first.any() and month_first.any():
        rarer, other = sorted([day_first, month_first], key=np.sum)
        raise EpicurusError(
            f"{column.locate(int(rarer.argmax()))} has the day and the month in the opposite order to "
            f"{column.quote(int(other.argmax()))}: write them all in one way"
        )
    if day_first.any() or month_first.any():
        return bool(day_first.any()), bool(day_first.any())
    unclear = np.array([date is not None and date.day != date.month for date in dates])[day_of_row]
    if unclear.any() and conventions.dayfirst is None:
        raise Ambiguous(
            f"{column.locate(int(unclear.argmax()))} may have the day or the month first: "
            "pass --day-first or --month-first"
        )
    return bool(conventions.dayfirst), None


def _may_be_year_first(written: list[_WrittenDate | None], last_year: int) -> bool:
    """Whether dates such as 24/01/15 lie much closer together with the year first, or are in order only then."""
    dates = [date for date in written if date is not None]
    if not all(date.short_year and date.either_order for date in dates):
        return False
    turned = [replace(date, year=date.day, day=date.year) for date in dates]
    last_turned = last_short_year({date.year for date in turned}, None)
    year_first = np.array([date.value(last_turned) for date in turned], dtype="M8[D]")
    day_first = np.array([date.value(last_year) for date in dates], dtype="M8[D]")
    if np.isnat(year_first).any():
        return False
    if np.isnat(day_first).any() or 2 * np.ptp(year_first) < np.ptp(day_first):
        return True
    return len(dates) >= _FEWEST_IN_ORDER and _in_order(year_first) and not _in_order(day_first)


def _in_order(days: np.ndarray) -> bool:
    return bool((days[1:] >= days[:-1]).all() or (days[1:] <= days[:-1]).all())


def note_on_short_years(name: str, short_years: set[int], last_year: int) -> str:
    """Say which years a column's two-digit years were taken for."""
    years = [full_year(year, last_year) for year in short_years]
    span = str(years[0]) if len(years) == 1 else f"{min(years)} to {max(years)}"
    return f"In {name}, read the two-digit years as {span}"


def full_year(short_year: int, last_year: int) -> int:
    """The year with these last two digits in the hundred years that end with `last_year`."""
    return last_year - (last_year - short_year) % _CENTURY


def last_short_year(short_years: set[int], precedent: Precedent | None) -> int:
    """The end of the hundred years in which two-digit years lie.

    Data are about the past, so it is this year. But a series that runs on into next year does not jump back a century,
    and new rows lie as near as they can to the training rows.
    """
    this_year = datetime.date.today().year
    if not short_years:
        return this_year
    if precedent is not None:
        years = precedent.values.dt.year
        return int(years.min() + years.max() + _CENTURY) // 2

    def span(last_year: int) -> int:
        return int(np.ptp([full_year(year, last_year) for year in short_years]))

    later = this_year + _YEARS_AHEAD
    return later if 2 * span(later) < span(this_year) else this_year
