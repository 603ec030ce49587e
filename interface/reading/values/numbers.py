"""Numbers: with either decimal mark, thousands marks, accountants' minus signs, a currency or a unit."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epicurus.reading.cells import all_match, among, as_mask, cast_all, fields, keep_where, matching

from .column import Ambiguous, Column, Conventions, Precedent, Reading
from .units import CURRENCY_NAME, CURRENCY_SIGN, PERCENT, check_fractions, check_scale, common_unit, unit_as_written

LARGEST_EXACT = 2**53
"""Floats hold every whole number below this."""

_THOUSANDS_MARKS = {".": ", '’", ",": ". '’"}
"""For each decimal mark, the characters that may group digits."""


def _numeral(decimal: str) -> str:
    group = f"[{_THOUSANDS_MARKS[decimal]}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"  # India groups by twos: 12,34,567.
    return rf"[+-]?(?:(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?|inf|infinity)"


_NUMERALS = {decimal: _numeral(decimal) for decimal in _THOUSANDS_MARKS}
_UNIT_LETTER = r"(?:[a-z]|[^\x00-\x7f])"
_DECORATED = (
    r"""(?:="|')?"""  # What spreadsheets put before a number to keep it as text.
    rf"(?P<bracket>\()?(?P<sign>[-+−])?(?:(?P<currency>{CURRENCY_SIGN}|(?:{CURRENCY_NAME})[. ]) ?(?P<late_sign>[-−])?)?"
    r"(?P<numeral>(?:[.,]?\d+(?:[., '’]\d+)*[.,]?)(?:e[+-]?\d+)?|inf|infinity)"
    rf" ?(?P<unit>%|{CURRENCY_SIGN}|{_UNIT_LETTER}(?:{_UNIT_LETTER}|/){{0,7}})?"
    r"""(?P<minus>-)?(?P<close>\))?"?"""
)
_NUMBER = re.compile(_DECORATED, re.ASCII)

_FIRST_NUMERALS = 50
"""How many cells are searched for one such as 0.5, which shows that the point is no thousands mark."""


def is_number(word: str) -> bool:
    """Whether a folded cell is a well-formed number, as 1,5 kg is, and 1.5,2.5 and 1,no are not."""
    parts = _NUMBER.fullmatch(word)
    if parts is None or (parts["unit"] and parts["numeral"].endswith(",")):
        return False
    return any(re.fullmatch(pattern, parts["numeral"]) for pattern in _NUMERALS.values())


def whole_if_possible(values: pd.Series) -> pd.Series:
    """Floats as integers, if all are whole and none is missing."""
    if values.dtype.kind != "f":
        return values
    numbers = values.to_numpy(dtype=float)
    whole = (np.abs(numbers) < LARGEST_EXACT).all() and (numbers == numbers.round()).all()
    return values.astype(np.int64) if whole else values


def read_bare_numbers(column: Column, conventions: Conventions) -> Reading | None:
    """The quick way for numbers as programs write them, or None if a cell needs more thought."""
    if column.stored is not None or column.text.null_count == len(column.text):
        return None
    floats = cast_all(column.text, pa.float64())
    if floats is None:
        return None
    numbers = floats.to_numpy(zero_copy_only=False, writable=True)
    if (np.abs(numbers) >= LARGEST_EXACT).any() or np.isnan(numbers).all():
        return None
    values = whole_if_possible(pd.Series(numbers, copy=False))
    if not all_match(column.text[:_FIRST_NUMERALS], _NUMERALS[","]):
        return Reading(values, shown=Conventions(decimal="."))
    if (conventions.decimal or conventions.trusted) == ".":
        return Reading(values)
    has_point = as_mask(pc.match_substring(column.text, "."))
    if not has_point.any():
        return Reading(values)
    if conventions.decimal is None and all_match(column.text, _NUMERALS[","]):
        raise _unclear_mark(column, has_point)
    return None


def _unclear_mark(column: Column, doubtful: np.ndarray) -> Ambiguous:
    where = column.locate(int(doubtful.argmax()))
    return Ambiguous(f"{where} has a decimal mark or a thousands mark: pass --decimal . or --decimal ,")


def read_numbers(column: Column, conventions: Conventions, precedent: Precedent | None) -> Reading:
    """The cells that are numbers."""
    numerals = column.text
    units = pa.nulls(len(numerals), pa.string())
    unit = ""
    marks = [mark for mark, pattern in _NUMERALS.items() if all_match(numerals, pattern)]
    if not marks:
        numerals, units, unit = _undecorated(column, precedent)
        numerals, marks = _under_best_mark(numerals, conventions)
        numerals = numerals.take(column.codes)
        units = units.take(column.codes)
    decimal, notes = _choose_mark(column, numerals, marks, conventions)
    values = _parse(numerals, decimal)
    if unit == PERCENT:
        values = _hundredths(values)
        notes.append(f"In {column.name}, read the percentages as fractions, so that 5% is 0.05")
    elif unit:
        unit = unit_as_written(column, unit, precedent)
        notes.append(f"In {column.name}, read the numbers without their {unit!r}")
    stored = column.stored_values((int, float)).astype(float)
    if len(stored):
        by_line = stored.set_axis(column.lines[stored.index]).rename(column.name)
        if precedent is not None and precedent.unit == PERCENT:
            check_fractions(by_line, precedent.values)
        elif unit == PERCENT:
            check_fractions(by_line, values)
        values = values.astype(float)
        values.iloc[stored.index] = stored.to_numpy()
    if precedent is not None:
        check_scale(column, values, units, precedent)
    shown = Conventions(decimal=decimal if len(marks) == 1 else None)
    return Reading(whole_if_possible(values), tuple(notes), shown, unit)


def _hundredths(values: pd.Series) -> pd.Series:
    """The floats that a workbook stores for percentages. Dividing floats would make 0.7% 0.006999999999999999."""
    codes, distinct = pd.factorize(values.astype(float), use_na_sentinel=False)
    return pd.Series(np.array([float(Decimal(str(value)) / 100) for value in distinct])[codes])


def _undecorated(column: Column, precedent: Precedent | None) -> tuple[pa.StringArray, pa.StringArray, str]:
    """Each of the column's words as a sign and digits, or null; the unit of each; and the one that was taken off."""
    parts = fields(column.words, _DECORATED)
    units = pc.binary_join_element_wise(pc.utf8_rtrim(parts["currency"], ". "), parts["unit"], "")
    unit = common_unit(column, units, precedent)
    bracketed = among(parts["bracket"], ["("])
    negative = bracketed | among(parts["minus"], ["-"])
    for sign in (parts["sign"], parts["late_sign"]):
        negative |= among(sign, ["-", "−"])
    readable = among(units, ["", unit]) & (bracketed == among(parts["close"], [")"]))
    signed = pc.binary_join_element_wise(pc.if_else(negative, "-", ""), parts["numeral"], "")
    return keep_where(signed, readable), units, unit


def _under_best_mark(numerals: pa.StringArray, conventions: Conventions) -> tuple[pa.StringArray, list[str]]:
    """The numerals that are well formed under the decimal mark that suits most, and the marks that suit all those."""
    valid = {mark: matching(numerals, pattern) for mark, pattern in _NUMERALS.items()}
    best = max(valid, key=lambda mark: (valid[mark].sum(), mark == conventions.decimal))
    return keep_where(numerals, valid[best]), [mark for mark in valid if valid[mark][valid[best]].all()]


def _choose_mark(
    column: Column, numerals: pa.StringArray, marks: list[str], conventions: Conventions
) -> tuple[str, list[str]]:
    """The decimal mark, and a note if it makes thousands of a cell that could have been a fraction."""
    if len(marks) == 1:
        return marks[0], []
    has = {mark: as_mask(pc.match_substring(numerals, mark)) for mark in marks}
    doubtful = np.any([has[mark] for mark in marks if mark != conventions.trusted], axis=0)
    if conventions.decimal is None and doubtful.any():
        raise _unclear_mark(column, doubtful)
    decimal = conventions.decimal or conventions.trusted or "."
    thousands = "," if decimal == "." else "."
    if not has[thousands].any():
        return decimal, []
    example = column.quote(int(has[thousands].argmax()))
    return decimal, [f"In {column.name}, read the {thousands!r} of {example} as a thousands mark (see --decimal)"]


def _parse(numerals: pa.StringArray, decimal: str) -> pd.Series:
    """Well-formed numerals as floats, or as integers where floats would lose digits."""
    if decimal == ",":
        numerals = pc.replace_substring(pc.replace_substring(numerals, ".", ""), ",", ".")
    floats = cast_all(numerals, pa.float64())
    if floats is None:
        for mark in _THOUSANDS_MARKS["."]:
            numerals = pc.replace_substring(numerals, mark, "")
        floats = numerals.cast(pa.float64())
    values = pd.Series(floats.to_numpy(zero_copy_only=False, writable=True))
    exact = cast_all(numerals, pa.int64()) if (values.abs() >= LARGEST_EXACT).any() else None
    if exact is None:
        return values
    return pd.Series(exact.to_pylist(), dtype="Int64" if exact.null_count else "int64")
