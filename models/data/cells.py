"""The single values in a column: their Python form, and which category each one is."""

from collections.abc import Hashable, Sequence
from typing import SupportsFloat

import numpy as np
import pandas as pd
import pyarrow as pa

from .errors import CellTypeError
from .printing import show_value

MISSING = -1
"""The code of a missing value, as in `pandas.factorize`. As an index, it takes the last entry of a table."""
FEW_VALUES = 16
"""Arrow prints floats several times faster than NumPy, but takes as long to start as NumPy does for this many."""


def widen(values: np.ndarray) -> np.ndarray:
    """Floats as the float64 that prints the same. A cast would turn float32 0.2 into 0.20000000298."""
    if values.dtype == np.float64:
        return values
    if values.dtype == np.float32 and len(values) > FEW_VALUES:
        return pa.array(values).cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    return np.array([float(str(value)) for value in values])


def float_type(column: pd.Series | pd.Index) -> np.dtype:
    """The NumPy type that holds a column of numbers and NaN: its own if it has floats, and otherwise float64."""
    dtype = column.dtype
    if dtype.kind != "f":
        return np.dtype(np.float64)
    if isinstance(dtype, np.dtype):
        return dtype
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype.numpy_dtype


def python_value(value: Hashable) -> Hashable:
    """A NumPy scalar as the Python or pandas object with the same value."""
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    return value.item() if isinstance(value, np.generic) else value


def python_values(values: pd.Index) -> list[Hashable]:
    """The values of an index as Python objects, with short floats widened."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if values.dtype.kind == "f":
        return widen(values.to_numpy(float_type(values))).tolist()
    if values.dtype != object:
        return values.tolist()
    return [float(str(cell)) if isinstance(cell, np.floating) else python_value(cell) for cell in values.tolist()]


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Hashable]]:
    """Each row's position among the column's different values, or MISSING; and those values."""
    if column.dtype == np.float16:  # pandas has no index of these.
        column = pd.Series(widen(column.to_numpy()))
    try:
        codes, values = column.factorize()
    except (TypeError, pa.ArrowNotImplementedError):
        row = next(i for i, cell in enumerate(column) if not pd.api.types.is_hashable(cell))
        complaint = (
            f"has a {type(column.iloc[row]).__name__} for {column.name!r}, but each argument must be a string or a "
            "number: give each of its parts a column, or drop the column"
        )
        raise CellTypeError(row, complaint, column.name) from None
    return codes, python_values(values)


def read_number(cell: object) -> int | float:
    """The number that a cell holds or spells. An integer keeps all its digits."""
    if isinstance(cell, int):
        return int(cell)
    if isinstance(cell, str) and cell.strip().lstrip("+-").isdecimal():
        return int(cell)
    if isinstance(cell, float | str | SupportsFloat):
        return float(cell)
    raise TypeError(f"{cell!r} is not a number")


def find_categories(cells: Sequence[Hashable], categories: Sequence[Hashable]) -> list[int | None]:
    """The position of each cell among the categories, or None.

    Text also matches the number, date or truth value that it spells, since a file of the codes 1, 2 and 3+ is read as
    text and one of 1 and 2 as integers. Text never matches other text: versions 1.1 and 1.10 differ.
    """
    positions = {category: position for position, category in enumerate(categories)}
    found = [positions.get(cell) for cell in cells]
    if None not in found:
        return found

    texts = [category for category in categories if isinstance(category, str)]
    # Where both "1" and "01" are categories, the exact spelling overwrites the other.
    by_text = {_spelling(text): positions[text] for text in texts} | {text: positions[text] for text in texts}
    by_value = {show_value(each): position for each, position in positions.items() if not isinstance(each, str)}
    for i, cell in enumerate(cells):
        if found[i] is None and isinstance(cell, str):
            found[i] = by_value.get(_spelling(cell), positions.get(_spelled_value(cell)))
        elif found[i] is None:
            found[i] = by_text.get(show_value(cell))
    return found


def _spelled_value(text: str) -> int | float | str:
    """The truth value or the number that some text spells, or else the text."""
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    try:
        return read_number(text)
    except ValueError:
        return text


def _spelling(text: str) -> str:
    """Text as its value would print: "1.0" as "1", and "TRUE" as "True"."""
    return show_value(_spelled_value(text))
