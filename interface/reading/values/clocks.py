"""Readings of a clock: times of day, durations, and the time and zone that follow a date."""

import datetime
import re
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import among, as_mask, fields, integers, matching

from .column import Column, Conventions, Precedent, Reading

_MINUTES = r"(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
_OFFSET = r"(?:utc|gmt)? ?([+-])(\d\d?)(?::?([0-5]\d))?"
_ZONE = r"(?:utc|gmt)? ?[+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?|z|utc|[a-z]{2,3}t"
HOURS = r"(?P<hours>[01]?\d|2[0-3])"
AFTER_HOURS = rf"{_MINUTES} ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>{_ZONE})?"
CLOCK = f"{HOURS}:{AFTER_HOURS}"
"""A time of day such as 8:15, 08:15:30.25, 8:15 pm or 10:00 UTC+02:00, in a folded cell."""

TIME = re.compile(CLOCK, re.ASCII)

_ELAPSED = rf"(?P<sign>-)?(?:(?P<days>\d{{1,5}}) days?,? ?\+?)?(?:(?P<hours>\d{{1,6}}):{_MINUTES})?"
_ISO_DURATION = r"-?p(?:\d+[wd])+(?:t(?:[\d.]+[hms])+)?|-?pt(?:[\d.]+[hms])+"
DURATION = re.compile(rf"(?=-?\d){_ELAPSED}|{_ISO_DURATION}", re.ASCII)
"""A duration such as 26:15:00, 3 days, 1 days 02:00:00 or PT1H30M, in a folded cell."""

_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
    "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13,
}  # fmt: skip
"""Hours ahead of UTC. Names with several meanings, such as CST and IST, are left out."""

_ZONES_THAT_CHANGE = (
    "Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow", "Asia/Jerusalem", "Asia/Tehran",
    "Africa/Cairo", "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles",
    "America/Anchorage", "America/Halifax", "America/St_Johns", "America/Mexico_City", "America/Santiago",
    "America/Sao_Paulo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland",
)  # fmt: skip
"""One zone for each widespread rule of summer time."""

_DAY = np.timedelta64(1, "D")
_NOON = 12


def elapsed(parts: dict[str, pa.StringArray]) -> np.ndarray:
    """The hours, minutes and seconds among `fields` as one duration, in microseconds unless that would lose digits."""
    return hours_and_rest(integers(parts["hours"]), parts, np.arange(len(parts["hours"])))


def hours_and_rest(hours: np.ndarray, rests: dict[str, pa.StringArray], codes: np.ndarray) -> np.ndarray:
    """`elapsed`, where the fields that follow each of the `hours` are found at its code among `rests`."""
    if "half" in rests:
        hours = np.where(among(rests["half"], ["a", "p"])[codes], hours % _NOON, hours)
        hours = hours + _NOON * among(rests["half"], ["p"])[codes]
    seconds = integers(rests["minutes"]) * 60 + integers(rests["seconds"])
    nanoseconds = integers(pc.utf8_rpad(rests["fraction"], 9, "0"))
    fraction = nanoseconds.astype("m8[ns]")
    if not (nanoseconds % 1000).any():
        fraction = fraction.astype("m8[us]")
    return hours.astype("m8[h]") + (seconds.astype("m8[s]") + fraction)[codes]


def zone_offsets(column: Column, zones: pa.StringArray, readable: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    """How far ahead of UTC each row is, and notes. None means that the clocks are taken as written.

    `zones` has the zone that each row names, and only the `readable` rows count.
    """
    names = pc.filter(zones, readable).unique().to_pylist()
    if not any(names):
        return None, []
    if "" in names or column.is_stored.any():
        unzoned = column.is_stored | (readable & among(zones, [""]))
        raise EpicurusError(f"{column.locate(int(unzoned.argmax()))} has no time zone, but others have: add its zone")
    minutes = {name: _minutes_ahead(name) for name in names}
    unknown = [name for name in names if minutes[name] is None]
    if unknown and len(names) == 1:
        return None, [f"In {column.name}, read the times as written, without their zone {names[0].upper()}"]
    if unknown:
        row = int(among(zones, unknown).argmax())
        raise EpicurusError(f"{column.locate(row)} has an unclear time zone: write it as an offset, such as +02:00")
    positions = pc.index_in(zones, pa.array(names)).fill_null(0).to_numpy()
    return np.array(list(minutes.values()), dtype="m8[m]")[positions], []


def _minutes_ahead(zone: str) -> int | None:
    if zone in _ZONE_HOURS:
        return 60 * _ZONE_HOURS[zone]
    offset = re.fullmatch(_OFFSET, zone)
    if offset is None:
        return None
    sign, hours, minutes = offset.groups("0")
    size = 60 * int(hours) + int(minutes)
    return -size if sign == "-" else size


def in_written_zone(name: str, clocks: np.ndarray, offsets: np.ndarray) -> tuple[pd.Series, list[str]]:
    """Dates and times with their offsets from UTC, in a zone in which they print as they were written, and notes.

    A column has one zone. Where the offset changes in summer, that is a zone whose clocks change on the same days.
    """
    moments = pd.Series(clocks - offsets).dt.tz_localize("UTC")
    known = ~np.isnat(clocks)
    distinct, counts = np.unique(offsets[known], return_counts=True)
    usual = datetime.timezone(distinct[counts.argmax()].item())
    if len(distinct) == 1:
        return moments.dt.tz_convert(usual), []
    years = moments.dt.year
    # Named zones fail at the ends of Python's calendar.
    if years.min() > datetime.MINYEAR and years.max() < datetime.MAXYEAR:
        for zone in _ZONES_THAT_CHANGE:
            local = moments.dt.tz_convert(ZoneInfo(zone))
            if (local.dt.tz_localize(None).to_numpy() == clocks)[known].all():
                return local, []
    return moments.dt.tz_convert(usual), [f"In {name}, the times are in several zones, and are all shown in {usual}"]


def read_times(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """The cells that are times of day, as `datetime.time`. With no date to keep a zone, they are in UTC."""
    parts = fields(column.words, CLOCK)
    readable = as_mask(parts["hours"].is_valid())[column.codes]
    clocks = elapsed(parts)[column.codes]
    offsets, notes = zone_offsets(column, parts["zone"].take(column.codes), readable)
    zone = "" if offsets is None else "UTC"
    stored = column.stored_values(datetime.time)
    if precedent is not None and precedent.unit != zone and (readable.any() or len(stored)):
        where = column.locate(int((readable | column.is_stored).argmax()))
        if zone:
            raise EpicurusError(f"{where} has a time zone, but the training table's times have none: remove it")
        raise EpicurusError(f"{where} has no time zone, but the training table's times have: add one, such as +02:00")
    if offsets is not None:
        clocks = (clocks - offsets) % _DAY
        notes.append(f"In {column.name}, read the times in UTC")
    microseconds = clocks.astype("m8[us]").astype(np.int64)
    values = pa.array(microseconds, pa.time64("us"), mask=~readable).to_numpy(zero_copy_only=False)
    values[stored.index.to_numpy(dtype=int)] = stored.to_numpy()
    return Reading(pd.Series(values, dtype=object), tuple(notes), unit=zone)


def has_durations(column: Column) -> bool:
    """Whether a cell is a duration that is no time of day, as 26:15 is. The 08:15 beside it is then a duration too."""
    written = matching(column.words, _ELAPSED) & ~matching(column.words, CLOCK)
    return bool(written.any() or len(column.stored_values(datetime.timedelta)))


def read_durations(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """The cells that are durations."""
    parts = fields(column.words, _ELAPSED)
    sign = np.where(among(parts["sign"], ["-"]), -1, 1)
    days = integers(parts["days"])
    # Python and pandas put the sign on the days alone: "-1 days +23:00:00" is an hour short of zero.
    durations = sign * days * _DAY + np.where(days == 0, sign, 1) * elapsed(parts)
    durations[~as_mask(parts["sign"].is_valid())] = np.timedelta64("NaT")
    iso = matching(column.words, _ISO_DURATION)
    durations[iso] = pd.to_timedelta(
        pc.ascii_upper(pc.filter(column.words, iso)).to_pylist(), errors="coerce"
    ).to_numpy()
    values = durations[column.codes]
    for row, value in column.stored_values((datetime.timedelta, datetime.time)).items():
        values[row] = _since_midnight(value) if isinstance(value, datetime.time) else value
    return Reading(pd.Series(values))


def _since_midnight(time: datetime.time) -> datetime.timedelta:
    return datetime.datetime.combine(datetime.date.min, time) - datetime.datetime.min
