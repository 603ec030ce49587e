"""Columns that are not attributes: those that identify the rows, and those that count them."""

import re

import numpy as np
import pandas as pd

from .cells import fold
from .values.kinds import Kind, kind_of_values

_ID_NAME = re.compile(r"(|.*[ _.-])(id|uuid|index|key)|id[ _.-].*|unnamed.*|line|#|n[or]\.?|s\.? ?no\.?")
_CAMEL_CASE_ID = re.compile(r"[a-z]I[Dd]$")
_ROW_NAME = re.compile(r"example|day|row|case|sample|instance|record|item|obs\w*|name|number|subject|patient")
_COUNT_NAME = re.compile(r"(|.*[ _.-])(freq|frequency|counts?)|n|n[ _.-]?(obs|rows|cases)|cases|num|number|tally")

_FEWEST_ROWS = 3
_ROWS_FOR_NAMES = 12
"""From this many rows on, words that nearly all differ are taken for names, whatever their column is called."""

_NEARLY_ALL = 0.9


def has_id_name(name: str) -> bool:
    """Whether a column is called id, patient_id, userID or the like."""
    return bool(_ID_NAME.fullmatch(fold(name)) or _CAMEL_CASE_ID.search(name))


def identifies_rows(name: str, frame: pd.DataFrame) -> bool:
    """Whether a column names the rows. Being all different is not enough in a small table, nor for numbers."""
    values = frame[name]
    first = name == frame.columns[0]
    rows = len(values)
    kind = kind_of_values(values)
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if rows < _FEWEST_ROWS or declared or kind not in (Kind.NUMBERS, Kind.CATEGORIES):
        return False
    # pandas and R save their row names as the one column without a name.
    named = has_id_name(name) or (name == "column 1" and "column 2" not in frame)
    hinted = bool(_ROW_NAME.fullmatch(fold(name)))
    if kind is Kind.NUMBERS and not (named or hinted or first):
        return False
    distinct = values.nunique()
    if distinct < _NEARLY_ALL * rows:
        return False
    if kind is Kind.NUMBERS:
        return _are_whole(values.dropna()) if named else distinct == rows and _is_running_number(values)
    if named or rows >= _ROWS_FOR_NAMES:
        return True
    numbered = values.astype(str).str.replace(r"\d+", "", regex=True).nunique() == 1  # D1, D2, D3
    return distinct == rows and (hinted or (numbered and first))


def _are_whole(values: pd.Series) -> bool:
    return bool(np.isfinite(values).all() and values.eq(values.round()).all())


def _is_running_number(values: pd.Series) -> bool:
    return values.dtype.kind in "iu" and values.min() in (0, 1) and values.max() - values.min() + 1 == len(values)


def counts_rows(name: str, frame: pd.DataFrame) -> bool:
    """Whether a column says how often each row occurs.

    It has such a name and holds counts, and the other columns list combinations of a few values, each only once.
    """
    values = frame[name]
    if not _COUNT_NAME.fullmatch(fold(name)) or kind_of_values(values) is not Kind.NUMBERS:
        return False
    if len(frame) < _FEWEST_ROWS or values.hasnans or values.min() < 0 or not _are_whole(values):
        return False
    others = frame.drop(columns=name)
    few_values = others.shape[1] > 1 and (3 * others.nunique() <= 2 * len(frame)).all()
    return bool(few_values and not others.duplicated().any())
