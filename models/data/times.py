"""The scales of dates, durations, times of day and periods."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from .printing import show_value
from .scales import Scale, UnclearValue, shortest_decimal

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MOST_TICKS = np.iinfo(np.int64).max


def _shortest_time(middle: Fraction, margin: Fraction) -> Fraction:
    """The seconds within `margin` of `middle` that make whole days, or else hours, minutes or the shortest decimal."""
    for step in (DAY, HOUR, MINUTE):
        candidate = Fraction(round(middle / step) * step)
        if abs(candidate - middle) <= margin:
            return candidate
    return shortest_decimal(middle, margin)


def exact_seconds(value: pd.Timestamp | pd.Timedelta) -> Fraction:
    """The length of a duration, or the time from 1970 in UTC to a date."""
    return Fraction(int(value.asm8.view(np.int64)), TICKS_PER_SECOND[value.unit])


def _duration(seconds: Fraction) -> np.timedelta64:
    """Seconds as microseconds, which reach far, unless they need nanoseconds and those reach them."""
    nanoseconds = round(seconds * TICKS_PER_SECOND["ns"])
    if nanoseconds % 1000 and abs(nanoseconds) < MOST_TICKS:
        return np.timedelta64(nanoseconds, "ns")
    return np.timedelta64(round(seconds * TICKS_PER_SECOND["us"]), "us")


def _seconds_after(origin: int, values: pd.Series) -> np.ndarray:
    """Dates or durations as seconds. Taking whole seconds apart gives the same floats in every time unit."""
    ticks_per_second = TICKS_PER_SECOND[values.dt.unit]
    whole, ticks = np.divmod(values.array.asi8, ticks_per_second)
    return np.where(values.isna(), np.nan, (whole.astype(np.float64) - origin) + ticks / ticks_per_second)


def _nearest_microsecond(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * TICKS_PER_SECOND["us"]).astype(np.int64).astype("timedelta64[us]")


@dataclass(frozen=True)
class DateScale(Scale[pd.Timestamp]):
    """Dates, with or without a time, encoded as seconds after `origin` and shown in `zone`.

    The origin, in seconds since 1970, is the first training date: counted from 1970, float64 would lose nanoseconds
    and make even samples uneven. A new date with no zone is taken to be in the training dates' zone.
    """

    origin: int = 0
    zone: datetime.tzinfo | None = None
    kind = "dates"
    expected = "a date such as 2024-12-31"

    def read(self, column: pd.Series) -> pd.Series:
        dtype = column.dtype
        if self.zone is None and isinstance(dtype, np.dtype) and dtype.kind == "M":
            return column
        if self.zone is not None and isinstance(dtype, pd.DatetimeTZDtype):
            return column.dt.tz_convert(self.zone)
        return super().read(column)

    def encode(self, column: pd.Series) -> np.ndarray:
        return _seconds_after(self.origin, self.read(column))

    def decode(self, numbers: np.ndarray) -> pd.Index:
        dates = pd.DatetimeIndex(np.datetime64(self.origin, "s") + _nearest_microsecond(numbers))
        return dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)

    def position(self, value: pd.Timestamp) -> Fraction:
        return exact_seconds(value) - self.origin

    def _value_at(self, position: Fraction) -> pd.Timestamp:
        date = pd.Timestamp(np.datetime64(0, "s") + _duration(position + self.origin))
        return date if self.zone is None else date.tz_localize("UTC").tz_convert(self.zone)

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        # A day starts at midnight on the user's clock, not in UTC.
        offset = self._value_at(middle).utcoffset() or datetime.timedelta(0)
        shift = self.origin + int(offset.total_seconds())
        return _shortest_time(middle + shift, margin) - shift

    def _read_cell(self, cell: object) -> pd.Timestamp:
        if not isinstance(cell, str | datetime.date):
            raise TypeError(cell)
        date = _parse_date(cell.strip()) if isinstance(cell, str) else pd.Timestamp(cell)
        if date.tzinfo is not None:
            if self.zone is None:
                raise UnclearValue("has a time zone, though the training dates have none: give both a zone, or neither")
            return date.tz_convert(self.zone)
        local = date.tz_localize(self.zone, ambiguous="NaT", nonexistent="NaT")
        if local is pd.NaT:
            raise UnclearValue(f"the clocks of {self.zone} skip or repeat: add its offset from UTC")
        return local

    def _column(self, values: Sequence[pd.Timestamp | None]) -> pd.Series:
        unit = _unit_for(values)
        return pd.Series(
            values, dtype=f"datetime64[{unit}]" if self.zone is None else pd.DatetimeTZDtype(unit, self.zone)
        )


def _unit_for(values: Sequence[pd.Timestamp | pd.Timedelta | None]) -> str:
    return "ns" if any(value is not None and value.unit == "ns" for value in values) else "us"


def _parse_date(text: str) -> pd.Timestamp:
    """A date written in a way that has one meaning."""
    if not re.search(r"\d{4}", text):  # The parser would guess the century, or fill in today.
        raise ValueError(text)
    date = pd.Timestamp(text)
    if not text[:4].isdecimal() and date != pd.to_datetime(text, format="mixed", dayfirst=True):
        raise UnclearValue("could have the day or the month first: write it as year-month-day")
    return date


@dataclass(frozen=True)
class DurationScale(Scale[pd.Timedelta]):
    """Durations, encoded as seconds."""

    kind = "durations"
    expected = "a duration such as '90 min'"

    def read(self, column: pd.Series) -> pd.Series:
        return column if isinstance(column.dtype, np.dtype) and column.dtype.kind == "m" else super().read(column)

    def encode(self, column: pd.Series) -> np.ndarray:
        return _seconds_after(0, self.read(column))

    def decode(self, numbers: np.ndarray) -> pd.Index:
        return pd.TimedeltaIndex(_nearest_microsecond(numbers))

    def position(self, value: pd.Timedelta) -> Fraction:
        return exact_seconds(value)

    def _value_at(self, position: Fraction) -> pd.Timedelta:
        return pd.Timedelta(_duration(position))

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        return _shortest_time(middle, margin)

    def _read_cell(self, cell: object) -> pd.Timedelta:
        has_unit = isinstance(cell, str) and re.search("[a-zA-Z:]", cell)  # pandas takes a bare "90" as nanoseconds.
        if not has_unit and not isinstance(cell, datetime.timedelta):
            raise TypeError(cell)
        duration = pd.Timedelta(cell)
        if duration is pd.NaT:
            raise ValueError(cell)
        return duration

    def _column(self, values: Sequence[pd.Timedelta | None]) -> pd.Series:
        return pd.Series(values, dtype=f"timedelta64[{_unit_for(values)}]")


@dataclass(frozen=True)
class TimeOfDayScale(Scale[datetime.time]):
    """Times of day, encoded as seconds after midnight."""

    kind = "times of day"
    expected = "a time of day such as 14:30"

    def encode(self, column: pd.Series) -> np.ndarray:
        microseconds = [math.nan if pd.isna(time) else _microseconds(time) for time in self.read(column)]
        return np.array(microseconds, np.float64) / TICKS_PER_SECOND["us"]

    def position(self, value: datetime.time) -> Fraction:
        return Fraction(_microseconds(value), TICKS_PER_SECOND["us"])

    def _value_at(self, position: Fraction) -> datetime.time:
        since_midnight = datetime.timedelta(microseconds=round(position * TICKS_PER_SECOND["us"]))
        if since_midnight.days:
            return datetime.time.min if position < 0 else datetime.time.max
        return (datetime.datetime.min + since_midnight).time()

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        return _shortest_time(middle, margin)

    def _read_cell(self, cell: object) -> datetime.time:
        if isinstance(cell, str):
            hour, rest = cell.strip().split(":", 1)
            cell = datetime.time.fromisoformat(f"{hour:0>2}:{rest}")
        if not isinstance(cell, datetime.time):
            raise TypeError(cell)
        if cell.tzinfo is not None:
            raise UnclearValue("has a time zone but no date: add the date, or drop the zone")
        return cell


def _microseconds(time: datetime.time) -> int:
    return (time.hour * HOUR + time.minute * MINUTE + time.second) * TICKS_PER_SECOND["us"] + time.microsecond


@dataclass(frozen=True)
class PeriodScale(Scale[pd.Period]):
    """Months, quarters and the like, encoded as the number of them after the one whose ordinal is `origin`.

    A new date, or a shorter period, is the period that it falls in.
    """

    dtype: pd.PeriodDtype
    origin: int = 0
    kind = "periods"
    expected = "a period such as 2024-12 or 2024Q4"

    def read(self, column: pd.Series) -> pd.Series:
        return column if column.dtype == self.dtype else super().read(column)

    def encode(self, column: pd.Series) -> np.ndarray:
        periods = self.read(column)
        return np.where(periods.isna(), np.nan, periods.array.asi8 - self.origin)

    def position(self, value: pd.Period) -> Fraction:
        return Fraction(value.ordinal - self.origin)

    def _value_at(self, position: Fraction) -> pd.Period:
        return pd.Period(ordinal=self.origin + round(position), freq=self.dtype.freq)

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        return middle

    def _read_cell(self, cell: object) -> pd.Period:
        frequency = self.dtype.freq
        if isinstance(cell, datetime.date):
            return pd.Period(cell, frequency)
        if isinstance(cell, pd.Period):
            if cell.asfreq(frequency, "start") != cell.asfreq(frequency, "end"):
                raise UnclearValue("is longer than the training periods: give periods of the same length")
            return cell.asfreq(frequency)
        text = show_value(cell)
        if not re.search(r"\d{4}", text):
            raise ValueError(text)
        return pd.Period(text, frequency)

    def _column(self, values: Sequence[pd.Period | None]) -> pd.Series:
        return pd.Series(values, dtype=self.dtype)
