"""What a training column holds, and new cells read in its terms."""

import datetime
import math
from dataclasses import replace
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from epicurus.models.errors import EpicurusError

from .cells import distinct_cells, find_categories, python_values
from .scales import LARGEST_EXACT_INTEGER, LongIntegerScale, NumberScale, Scale
from .times import DateScale, DurationScale, PeriodScale, TimeOfDayScale, exact_seconds

NUMBERS = NumberScale()


def scale_of(column: pd.Series) -> Scale | None:
    """The scale of a training column, or None if it holds categories."""
    dtype = column.dtype
    if dtype.kind == "f":
        return NUMBERS
    if dtype.kind in "iu":
        return _integer_scale(column.values if isinstance(dtype, np.dtype) else column.dropna().to_numpy())
    if dtype.kind == "m":
        return DurationScale()
    if dtype.kind == "c":
        raise EpicurusError(f"Complex data not supported (column {column.name!r}): give each part a column")
    if dtype.kind == "b" or isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return None
    if isinstance(dtype, pd.PeriodDtype):
        return _period_scale(column, dtype)
    if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
        return _date_scale(column, column.dt.tz)
    return None if pd.api.types.infer_dtype(column) == "string" else _scale_of_objects(column)


def _scale_of_objects(column: pd.Series) -> Scale | None:
    """The scale that all the cells' own types agree on."""
    _, cells = distinct_cells(column)
    types = set(map(type, cells))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) for each in types)

    if not cells or types == {bool}:
        return None
    if all_are(int):
        return _integer_scale(np.array(cells, object))
    if all_are(Real, Decimal):
        return NUMBERS
    if all_are(datetime.timedelta):
        return DurationScale()
    if all_are(datetime.time):
        return TimeOfDayScale()
    if all_are(datetime.date):
        zones = {str(cell.tzinfo): cell.tzinfo for cell in cells if isinstance(cell, datetime.datetime) and cell.tzinfo}
        return _date_scale(column, datetime.UTC if len(zones) > 1 else next(iter(zones.values()), None))
    if all_are(pd.Period):
        dtype = pd.Series(cells).dtype
        return _period_scale(column, dtype) if isinstance(dtype, pd.PeriodDtype) else None
    return None


def _integer_scale(integers: np.ndarray) -> Scale:
    if not len(integers):
        return NUMBERS
    lowest = int(integers.min())
    fits = lowest >= -LARGEST_EXACT_INTEGER and int(integers.max()) <= LARGEST_EXACT_INTEGER
    return NUMBERS if fits else LongIntegerScale(lowest)


def _date_scale(column: pd.Series, zone: datetime.tzinfo | None) -> DateScale:
    scale = DateScale(zone=zone)
    first = scale.read(column).min()
    return scale if first is pd.NaT else replace(scale, origin=math.floor(exact_seconds(first)))


def _period_scale(column: pd.Series, dtype: pd.PeriodDtype) -> PeriodScale:
    scale = PeriodScale(dtype)
    first = scale.read(column).min()
    return scale if first is pd.NaT else replace(scale, origin=first.ordinal)


def read_like(training: pd.Series, new: pd.Series) -> pd.Series:
    """New cells in the training column's terms: values of its scale, or its categories where they match one."""
    if have_same_type(training, new) or training.isna().all():
        return new
    scale = scale_of(training)
    if scale is not None:
        return scale.read(new.rename(training.name))
    if isinstance(training.dtype, pd.CategoricalDtype):
        categories = python_values(training.cat.categories)
    else:
        _, categories = distinct_cells(training)
    codes, cells = distinct_cells(new)
    positions = find_categories(cells, categories)
    values = [cell if position is None else categories[position] for cell, position in zip(cells, positions)]
    return pd.Series([*values, None], dtype=object).take(codes).infer_objects()


def have_same_type(training: pd.Series, new: pd.Series) -> bool:
    """Whether the new cells can follow the training cells as they are."""
    if training.dtype != new.dtype:
        return False
    return training.dtype != object or set(map(type, new.dropna())) <= set(map(type, training))
