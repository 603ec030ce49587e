"""The columns that a user's functions see. A value must mean the same to them whichever dtype it came in."""

import numpy as np
import pandas as pd

from epicurus.models.data.attributes import numbers_of
from epicurus.models.data.cells import distinct_cells, find_categories, python_values, widen
from epicurus.models.data.printing import show_value


def widened(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame with its numbers in 64 bits, and a plain index. In uint8, 1 - 2 is 255."""
    wide = frame.reset_index(drop=True)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "iu" and dtype != np.int64:
            column = wide.iloc[:, place]
            if not (column > np.iinfo(np.int64).max).any():
                wide.isetitem(place, column.astype(np.int64 if isinstance(dtype, np.dtype) else "Int64"))
        elif dtype in (np.float16, np.float32):
            wide.isetitem(place, widen(wide.iloc[:, place].to_numpy()))
    return wide


def as_trained(column: pd.Series, trained: pd.Series) -> pd.Series:
    """A column of new rows, written as the training rows' was: the code 1 as "1", or a category with its old number."""
    if isinstance(trained.dtype, pd.CategoricalDtype):
        return _as_categories(column, trained.dtype)
    if column.dtype == trained.dtype or trained.isna().all():
        return column
    if trained.dtype.kind in "bif":
        return _as_numbers(column, trained.dtype.kind)
    if pd.api.types.infer_dtype(trained) == "string":
        return _as_text(column, trained)
    return column


def _as_categories(column: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """A value that is none of the categories becomes one more. If they have an order, it counts as missing."""
    codes, cells = distinct_cells(column)
    known = python_values(dtype.categories)
    places = find_categories(cells, known)
    unseen = [] if dtype.ordered else [cell for cell, place in zip(cells, places) if place is None]
    further = {cell: place for place, cell in enumerate(unseen, len(known))}
    numbers = [further.get(cell, -1) if place is None else place for cell, place in zip(cells, places)]
    categories = dtype.categories.append(pd.Index(unseen)) if unseen else dtype.categories
    recoded = pd.Categorical.from_codes(np.array([*numbers, -1])[codes], categories, dtype.ordered)
    return pd.Series(recoded, name=column.name)


def _as_numbers(column: pd.Series, kind: str) -> pd.Series:
    """Numbers are bools or whole if the training rows' were, and if that changes none of them."""
    numbers = column if column.dtype.kind in "bif" else pd.Series(numbers_of(column), name=column.name)
    if numbers.hasnans:
        return numbers
    if kind == "b" and numbers.isin((0, 1)).all():
        return numbers.astype(bool)
    if kind == "f":
        return numbers.astype(np.float64)
    with np.errstate(invalid="ignore"):
        whole = numbers.to_numpy().astype(np.int64)
    return pd.Series(whole, name=column.name) if (whole == numbers).all() else numbers


def _as_text(column: pd.Series, trained: pd.Series) -> pd.Series:
    codes, cells = distinct_cells(column)
    _, known = distinct_cells(trained)
    places = find_categories(cells, known)
    texts = [
        known[place] if place is not None else cell if isinstance(cell, str) else show_value(cell)
        for cell, place in zip(cells, places)
    ]
    return pd.Series(np.array([*texts, None], object)[codes], dtype=trained.dtype, name=column.name)
