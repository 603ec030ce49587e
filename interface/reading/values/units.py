"""What is written beside a number: a currency, a unit or a percent sign."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import as_mask, fields

from .column import Column, Precedent

PERCENT = "%"
SCALES = (PERCENT, "‰", "k", "m", "mn", "b", "bn", "万", "億", "亿")
"""Units that change a number's size, so that 5k beside 500, or 5% beside 0.5, is not 5."""

CURRENCY_SIGN = r"[a-z]{0,2}\$|[€£¥₹₩₽]"
CURRENCY_NAME = (
    "usd|eur|gbp|chf|jpy|cny|inr|brl|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|mxn|zar|krw|rub|hkd|sgd|kr|rs|rp|zł|kč"
)
"""Other letters before a number make it a code, such as a room or a flight."""

_CURRENCY = re.compile(f"{CURRENCY_SIGN}|{CURRENCY_NAME}")
_CASE_MATTERS = re.compile(r"m([wvajnω]|hz|wh|pa|ev)|[kmgt]b(ps|/s)?")
"""Folded units that may be milli or mega, or bits or bytes."""

_FEW_WORDS = 10
"""Up to this many different cells such as 1st, 2a or 5more are codes, and their letters are not units."""

_NEARLY_ALL = 0.9
_NUMBERS_PER_UNIT = 4
"""Letters are units, and not part of a code, if nearly all the numbers have some and each is shared by this many."""

_PERCENT_MARGIN = 2
"""Stored numbers above 1 are still fractions if they are within this factor of the largest percentage."""


def common_unit(column: Column, units: pa.StringArray, precedent: Precedent | None) -> str:
    """The one unit or currency of a column, folded, or "" if it has none. `units` has that of each word."""
    if precedent is not None and precedent.unit:
        return precedent.unit.casefold()
    marked = as_mask(pc.not_equal(units, ""))
    found = pc.filter(units, marked).unique().to_pylist()
    numbers = len(units) - units.null_count
    if len(found) > 1:
        nearly_all_marked = marked.sum() > max(_FEW_WORDS, _NEARLY_ALL * numbers)
        measurements = nearly_all_marked and len(found) * _NUMBERS_PER_UNIT < numbers
        if measurements or all(map(_CURRENCY.fullmatch, found)):
            raise EpicurusError(
                f"column {column.name!r} mixes the units {listing(found)}: use one, or pass --categorical"
            )
    if len(found) != 1:
        return ""
    if found[0] in SCALES:
        fits_stored = found[0] == PERCENT or not column.is_stored.any()
        return found[0] if marked.sum() == numbers and fits_stored else ""
    if _CURRENCY.fullmatch(found[0]) or 2 * marked.sum() > numbers > 1:
        return found[0]
    return ""


def unit_as_written(column: Column, unit: str, precedent: Precedent | None) -> str:
    """A folded unit in its own letter case, where that matters. Every cell must then have it in that case."""
    if not _CASE_MATTERS.fullmatch(unit):
        return unit
    written = fields(column.text, rf".*\d\PL*(?P<unit>(?i:{unit}))\PL*")["unit"]
    if precedent is not None and precedent.unit:
        expected = precedent.unit
    else:
        expected = next(iter(written.drop_null().unique().to_pylist()), unit)
    others = as_mask(pc.not_equal(written, expected))
    if others.any():
        raise EpicurusError(f"{column.locate(int(others.argmax()))} is not in {expected} like the others: use one unit")
    return expected


def check_scale(column: Column, values: pd.Series, units: pa.StringArray, precedent: Precedent) -> None:
    """Refuse new rows that have a scale such as % where the training table has none, or none where it has one.

    `units` has that of each row. A workbook's fractions are the exception, since it stores 5% as 0.05.
    """
    if precedent.unit in SCALES:
        bare = values.notna().to_numpy() & ~as_mask(pc.equal(units, precedent.unit))
        if precedent.unit == PERCENT:
            bare &= ~column.is_stored
        if bare.any():
            raise EpicurusError(
                f"{column.locate(int(bare.argmax()))} has no {precedent.unit!r}, but the numbers in the training "
                "table have: write it as they are written"
            )
        return
    scaled = as_mask(pc.is_in(units, pa.array(SCALES)))
    if not scaled.any():
        return
    row = int(scaled.argmax())
    scale = units[row].as_py()
    if not (scale == PERCENT and precedent.typed and not _too_large(precedent.values, values).any()):
        raise EpicurusError(
            f"{column.locate(row)} has a {scale!r}, but the numbers in the training table have none: "
            "write it as they are written"
        )


def check_fractions(stored: pd.Series, percentages: pd.Series) -> None:
    """Refuse a stored number among percentages, such as 5, that is more likely 5% than 500%. Its index is its line."""
    if stored.dtype.kind not in "iuf":
        return
    large = stored[_too_large(stored, percentages)]
    if len(large):
        raise EpicurusError(
            f"line {large.index[0]}, column {stored.name!r}: {large.iloc[0]} is among percentages, and is too large "
            "to be a fraction: write it as text with a percent sign"
        )


def _too_large(fractions: pd.Series, percentages: pd.Series) -> np.ndarray:
    limit = np.fmax(1, _PERCENT_MARGIN * percentages.abs().max())
    return np.abs(fractions.to_numpy(dtype=float, na_value=np.nan)) > limit
