"""The containers that users pass as x and y, seen as pandas objects."""

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, MutableSequence, MutableSet, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, cast, overload, runtime_checkable

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from pandas.api.types import is_list_like
from scipy.sparse import sparray, spmatrix

from epicurus.models.errors import EpicurusError, OverBudget

from .cells import distinct_cells, python_value, python_values, widen
from .columns import have_same_type, read_like, scale_of
from .errors import RowError
from .scales import LARGEST_EXACT_INTEGER

MOST_DENSE_CELLS = 250_000_000
"""Sparse inputs are filled in with their zeros, and this many cells take 2 GB."""


@runtime_checkable
class ConvertsToPandas(Protocol):
    """A table or a column of another library, such as polars or pyarrow."""

    def to_pandas(self, *, integer_object_nulls: bool = ...) -> pd.DataFrame | pd.Series: ...


Data: TypeAlias = (
    pd.DataFrame
    | pd.Series
    | pd.Index
    | ExtensionArray
    | np.ndarray
    | torch.Tensor
    | sparray
    | spmatrix
    | ConvertsToPandas
    | Mapping
    | Sequence[object]
)
"""What users pass as x or y: a table or a column, with one row per example."""

TABLE_TYPES = (pd.DataFrame, Mapping, sparray, spmatrix)
"""The containers that always hold a table, and never a lone column."""

Container = TypeVar("Container")


def plain(data: object) -> Any:
    """Tensors as NumPy arrays, and other libraries' tables as pandas. The rest is left alone."""
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list):
        return data
    if isinstance(data, torch.Tensor):
        tensor = _dense_tensor(data)
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    if isinstance(data, ConvertsToPandas):
        converted = data.to_pandas()
        if _rounded_columns(pd.DataFrame(converted)):
            converted = data.to_pandas(integer_object_nulls=True)
        is_unnamed = isinstance(converted, pd.Series) and converted.name == ""
        return converted.rename(None) if is_unnamed else converted
    return data


def _rounded_columns(frame: pd.DataFrame) -> list[int]:
    """The columns that may have lost digits: pandas turns long integers into floats if one of them is missing."""
    floats = np.flatnonzero([dtype == np.float64 for dtype in frame.dtypes])
    if not len(floats):
        return []
    numbers = frame.iloc[:, floats].to_numpy()
    return floats[np.isnan(numbers).any(0) & (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any(0)].tolist()


def _dense_tensor(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout == torch.strided:
        return tensor
    _check_dense_size(tensor.shape)
    return tensor.to_dense()


def _check_dense_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_DENSE_CELLS:
        raise OverBudget(
            f"the sparse table has {math.prod(shape):,} cells, zeros included, and the limit is "
            f"{MOST_DENSE_CELLS:,}: select some of its columns first"
        )


def target_name(y: Data | None) -> str:
    """What the user called the labels."""
    y = plain(y)
    if isinstance(y, pd.DataFrame) and y.shape[1]:
        return str(y.columns[0])
    if isinstance(y, pd.Series) and y.name is not None:
        return str(y.name)
    return "y"


def as_frame(x: Data | None) -> pd.DataFrame:
    """A table of inputs. Columns without names are called x0, x1 and so on, and names in several levels are joined."""
    table = plain(x)
    frame = table if isinstance(table, pd.DataFrame) else _build_frame(table)
    names = frame.columns
    if names.equals(pd.RangeIndex(len(names))):
        return frame.set_axis(_default_names(len(names)), axis=1)
    if names.dtype == object and any(isinstance(name, tuple) for name in names):
        frame = frame.set_axis([_joined(name) for name in names], axis=1)
    if frame.columns.has_duplicates:
        raise EpicurusError(f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}: rename one")
    return frame


def _build_frame(table: Data | None) -> pd.DataFrame:
    if table is None or np.isscalar(table):
        raise EpicurusError(f"x must be a table with one row per example, not {table!r}")
    if isinstance(table, sparray | spmatrix):
        _check_dense_size(table.shape)
        table = table.toarray()
    elif isinstance(table, Mapping):
        columns = {name: _without_tensors(plain(column)) for name, column in table.items()}
        is_one_row = not any(map(is_list_like, columns.values()))
        table = [columns] if is_one_row else columns
    elif isinstance(table, list | tuple):
        table = _without_tensors(table)
        _check_widths(table)
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise EpicurusError(f"x must be a table with one row per example: {error}") from None
    if isinstance(table, list | dict) and (rounded := _rounded_columns(frame)):
        is_flat = isinstance(table, list) and not is_list_like(table[0])
        cells = pd.DataFrame({0: table} if is_flat else table, dtype=object)
        frame.isetitem(rounded, cells.iloc[:, rounded])
    return frame


def _without_tensors(values: Data) -> Data:
    """A list's tensors, which may be rows or single cells, as NumPy's arrays or scalars."""
    if not isinstance(values, list | tuple):
        return values
    kinds = set(map(type, values))
    if len(kinds) > 1 and kinds & {np.float16, np.float32}:  # pandas would cast them, and 0.2 would not stay 0.2.
        values = [float(str(each)) if isinstance(each, np.floating) else each for each in values]
    if not any(issubclass(kind, torch.Tensor) for kind in kinds):
        return list(values)
    return [np.asarray(plain(each))[()] if isinstance(each, torch.Tensor) else each for each in values]


def _widths(rows: Data) -> list[int]:
    """The lengths of those rows of a list that are sequences of cells."""
    return [len(row) for row in cast(Sequence, rows) if isinstance(row, list | tuple | np.ndarray)]


def _check_widths(rows: Data) -> None:
    """Refuse rows of different lengths, which pandas would pad with missing values."""
    widths = _widths(rows)
    for row, width in enumerate(widths):
        if width != widths[0]:
            raise RowError(row, f"has {width} values, but the first has {widths[0]}: write None for a missing value")


def _default_names(columns: int) -> list[str]:
    return [f"x{j}" for j in range(columns)]


def _as_default_name(label: Hashable) -> Hashable:
    return f"x{label}" if isinstance(label, int | np.integer) else label


def _joined(name: Hashable) -> Hashable:
    return " ".join(str(level) for level in name if level != "") if isinstance(name, tuple) else name


def labelled_like(x: Data, names: Sequence[Hashable]) -> pd.DataFrame | None:
    """New rows under their training names, if they have labels and each is that of a training column.

    `as_frame` renames the labels 0, 1, ... only when they are in order, so either table may have x1 for the other's 1.
    """
    rows = plain(x)
    is_records = isinstance(rows, list | tuple) and any(isinstance(row, Mapping) for row in rows[:1])
    if not (is_records or isinstance(rows, pd.DataFrame | Mapping)):
        return None
    frame = as_frame(rows)
    given = frame.columns.tolist()
    if set(given) <= set(names):
        return frame
    training = {_as_default_name(name): name for name in names}
    labels = [_as_default_name(label) for label in given]
    return frame.set_axis([training[label] for label in labels], axis=1) if set(labels) <= set(training) else None


def with_columns(x: Data, names: Sequence[Hashable]) -> pd.DataFrame:
    """New rows, with the training columns: matched by name if they have names, and otherwise by position."""
    names = list(names)
    rows = _as_rows(plain(x), names)
    frame = as_frame(rows)
    given = frame.columns.tolist()
    if given == names:
        return frame
    labelled = labelled_like(rows, names) if len(given) == len(names) else None
    if labelled is not None:
        return labelled[names]
    if frame.shape == (0, 0):
        return pd.DataFrame(columns=names)
    if given == _default_names(len(given)):
        if len(given) != len(names):
            raise EpicurusError(f"the new rows have {len(given)} columns, but the model was given {len(names)}")
        return frame.set_axis(names, axis=1)
    absent = [name for name in names if name not in frame.columns]
    if not absent:
        return frame[names]
    message = f"the new rows lack the {'column' if len(absent) == 1 else 'columns'} {listing(absent)}"
    if names == _default_names(len(names)):
        message += ": the training columns had no names, so pass the new rows as an array too"
    raise EpicurusError(message)


def _as_rows(x: Data, names: list[Hashable]) -> Data:
    """A single row, which would otherwise be taken for a column, as a table of one row."""
    if isinstance(x, pd.Series):
        is_row = len(names) > 1 or (x.index.dtype.kind == "O" and x.index.tolist() == names)
        return x.to_dict() if is_row else x
    if isinstance(x, np.ndarray) and x.dtype.names:
        return x
    if len(names) > 1 and isinstance(x, list | tuple | np.ndarray) and len(x) and not is_list_like(x[0]):
        return [_without_tensors(list(x))]
    return x


def row_labels(x: Data, rows: int) -> pd.Index:
    """The index for a table of answers about some rows: their own if they have one, so that the two can be joined."""
    if isinstance(x, pd.DataFrame | pd.Series) and len(x) == rows:
        return x.index
    return pd.RangeIndex(rows)


def as_series(y: Data | None) -> pd.Series:
    """One label per row, none of them missing."""
    series = as_column(y)
    if series.hasnans:
        raise RowError(series.isna().to_numpy().argmax(), "has no label: fill it in or drop the row", series.name)
    return series


def as_column(y: Data | None) -> pd.Series:
    """One label per row, of which some may be missing."""
    labels = plain(y)
    if isinstance(labels, pd.DataFrame | np.ndarray) and labels.shape[1:] == (1,):
        labels = pd.DataFrame(labels).iloc[:, 0]
    if not is_list_like(labels) or isinstance(labels, set) or _is_table(labels):
        raise EpicurusError("y must be a sequence with one label per row")
    return labels if isinstance(labels, pd.Series) else pd.Series(_without_tensors(labels))


def _is_table(data: Data) -> bool:
    return data.ndim > 1 if isinstance(data, np.ndarray) else isinstance(data, TABLE_TYPES)


def ordered(values: Iterable[Hashable]) -> list[Hashable]:
    """Distinct values as Python objects, in an order that does not depend on the order of the rows."""
    objects: list = [python_value(value) for value in values]
    try:
        return sorted(objects)
    except TypeError:
        return sorted(objects, key=lambda value: (type(value).__name__, str(value)))


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    values = list(values)
    shown = ", ".join(map(repr, values[:most]))
    return f"{shown} and {len(values) - most} more" if len(values) > most else shown


def missing_counts(is_missing: pd.DataFrame, most: int = 8) -> str:
    """How many rows lack each column, the commonest first, for a message: "no 'age' in 12, no 'sex' in 1"."""
    counts = is_missing.sum().sort_values(ascending=False, kind="stable")
    shown = ", ".join(f"no {name!r} in {count:,}" for name, count in counts.iloc[:most].items())
    return f"{shown}, and more columns" if len(counts) > most else shown


def left_out_note(left_out: pd.DataFrame, kept: int, counts: np.ndarray | None = None) -> str:
    """How many rows were left out for a missing value, and for which columns. `counts` are of the whole table."""
    copies = np.ones(len(left_out), np.int64) if counts is None else counts[left_out.index]
    by_column = missing_counts(left_out.mul(copies, axis=0))
    return f"{copies.sum():,} of {kept + copies.sum():,} rows left out for a missing value ({by_column})"


def snapshot(data: Container) -> Container:
    """A copy that later changes to the user's container do not reach. A tensor keeps its gradient."""
    copied: object = data
    if isinstance(data, torch.Tensor):
        copied = data.clone()
    elif isinstance(data, np.ndarray | pd.DataFrame | pd.Series | ExtensionArray | sparray | spmatrix):
        copied = data.copy()
    elif isinstance(data, dict):
        copied = {name: snapshot(column) for name, column in data.items()}
    elif isinstance(data, list):
        copied = [snapshot(row) if type(row) in (list, dict, np.ndarray, torch.Tensor) else row for row in data]
    elif isinstance(data, MutableSequence | MutableSet | ConvertsToPandas):
        copied = copy.copy(data)
    return cast(Container, copied)


@overload
def take_rows(data: None, rows: slice | np.ndarray) -> None: ...
@overload
def take_rows(data: Data, rows: slice | np.ndarray) -> Data: ...
def take_rows(data: Data | None, rows: slice | np.ndarray) -> Data | None:
    """Some rows, by position, in the same kind of container, but for a dict, which becomes a frame."""
    if data is None:
        return None
    if isinstance(data, torch.Tensor):
        return _dense_tensor(data)[rows]
    if isinstance(data, sparray | spmatrix):
        return data.tocsr()[rows]
    if isinstance(data, Mapping):
        data = as_frame(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.iloc[rows]
    if isinstance(data, Sequence) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    return cast(np.ndarray, data)[rows]


def append_rows(old: Data | None, new: Data | None) -> Data | None:
    """`old` followed by `new`, which is read as `predict` reads new rows.

    Tensors, arrays and lists stay what they are, because a user's own functions may be given the result.
    """
    if old is None and new is None:
        return None
    if old is None or new is None:
        raise EpicurusError("the new rows must come in the same form as the first ones")
    if isinstance(old, torch.Tensor):
        return _append_to_tensor(_dense_tensor(old), new)
    first = plain(old)
    more = plain(new)
    if not is_list_like(more):
        more = [more.item() if isinstance(more, np.ndarray) else more]
    if isinstance(first, TABLE_TYPES):
        return _append_to_frame(as_frame(first), more)
    if isinstance(first, pd.Series | pd.Index | ExtensionArray):
        column = pd.Series(first)
        return _append_to_column(column, _new_column(column, more))
    if isinstance(first, np.ndarray):
        return _append_to_array(first, more)
    return _append_to_list(list(first), more)


def _append_to_frame(old: pd.DataFrame, new: Data) -> pd.DataFrame:
    rows = with_columns(new, old.columns)
    return pd.DataFrame({name: _append_to_column(column, rows[name]) for name, column in old.items()})


def _new_column(old: pd.Series, new: Data, dtype: type | None = None) -> pd.Series:
    """The cells to follow a lone column, whether they come as a column or as a table."""
    has_rows = isinstance(new, list | tuple) and any(map(is_list_like, new[:1]))
    if _is_table(new) or (has_rows and not any(map(is_list_like, old))):
        return with_columns(new, as_frame(old).columns).iloc[:, 0]
    return pd.Series(_without_tensors(new), dtype=dtype if isinstance(new, list | tuple) else None)


def _append_to_column(old: pd.Series, new: pd.Series) -> pd.Series:
    if not have_same_type(old, new):
        new = read_like(old, new)
        scale = scale_of(old)
        if scale is not None:
            old = scale.read(old)
    if isinstance(old.dtype, pd.CategoricalDtype):
        declared = python_values(old.cat.categories)
        codes, cells = distinct_cells(new)
        categories = [*declared, *ordered(set(cells) - set(declared))]
        old = old.cat.rename_categories(declared).cat.set_categories(categories)
        new = pd.Series([*cells, None], dtype=object).take(codes).astype(old.dtype)
    parts = [part for part in (old, new) if len(part)]  # An empty part has no say in the dtype.
    return pd.concat(parts or [old], ignore_index=True).rename(old.name)


def _append_to_array(old: np.ndarray, new: Data) -> Data:
    if old.dtype.names:
        return _append_to_frame(as_frame(old), new)
    is_alike = isinstance(new, np.ndarray) and new.dtype == old.dtype != object and new.shape[1:] == old.shape[1:]
    if is_alike or old.ndim > 2:
        return np.concatenate([old, np.asarray(new).reshape(-1, *old.shape[1:])])
    if old.ndim == 1:
        column = pd.Series(old)
        joined = _append_to_column(column, _new_column(column, new)).to_numpy()
    else:
        joined = _append_to_frame(as_frame(old), new).to_numpy()
    return _narrowed(joined, old.dtype)


def _narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Numbers in the first rows' type of float, if that changes none of them."""
    if dtype.kind != "f" or values.dtype.kind != "f":
        return values
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    return narrow if np.array_equal(widen(narrow.ravel()), values.ravel(), equal_nan=True) else values


def _append_to_tensor(old: torch.Tensor, new: Data) -> Data:
    if isinstance(new, torch.Tensor):
        is_alike = new.dtype == old.dtype and new.shape[1:] == old.shape[1:]
        if is_alike or old.requires_grad or new.requires_grad:
            return torch.cat([old, _dense_tensor(new).to(old.device).reshape(-1, *old.shape[1:])])
    joined = np.asarray(append_rows(plain(old), new))
    return torch.tensor(joined, device=old.device) if joined.dtype.kind in "biuf" else joined


def _append_to_list(old: list, new: Data) -> Data:
    if not old:
        return new
    if not isinstance(old[0], list | tuple | np.ndarray | Mapping):
        column = pd.Series(_without_tensors(old), dtype=object, name="x0")
        return [*old, *read_like(column, _new_column(column, new, object))]
    is_sequence = isinstance(new, list | tuple)
    if len({*_widths(old), *_widths(new if is_sequence else [])}) > 1:
        return [*old, *cast(Sequence, new)]  # These inputs are sequences of any length, not the rows of a table.
    frame = as_frame(old)
    given = with_columns(new, frame.columns)
    rows = zip(*(read_like(column, given[name]).tolist() for name, column in frame.items()))
    if isinstance(old[0], Mapping):
        keys = _build_frame(old).columns
        return [*old, *(dict(zip(keys, row)) for row in rows)]
    return [*old, *(row if isinstance(old[0], tuple) else list(row) for row in rows)]
