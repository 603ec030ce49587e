"""The containers that users pass as x and y, seen as pandas objects."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
import torch
from scipy.sparse import sparray, spmatrix

from epicurus.models.errors import EpicurusError


@runtime_checkable
class ConvertsToPandas(Protocol):
    """A table or a column of another library, such as polars or pyarrow."""

    def to_pandas(self) -> pd.DataFrame | pd.Series: ...


Data: TypeAlias = (
    pd.DataFrame
    | pd.Series
    | pd.Index
    | pd.api.extensions.ExtensionArray
    | np.ndarray
    | torch.Tensor
    | sparray
    | spmatrix
    | ConvertsToPandas
    | Mapping
    | Sequence[object]
)
"""What users pass as x or y: a table or a column, with one row per example."""


def plain(data: Any) -> Any:
    """Polars as pandas, and tensors as arrays."""
    if isinstance(data, torch.Tensor):
        return data.detach().cpu().numpy()
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def as_frame(x: Any) -> pd.DataFrame:
    """A table of inputs. Columns without names are called x0, x1 and so on."""
    x = plain(x)
    if x is None or np.isscalar(x):
        raise EpicurusError(f"x must be a table with one row per example, not {x!r}")
    if isinstance(x, Mapping) and not any(map(pd.api.types.is_list_like, x.values())):
        x = [x]
    try:
        frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame(x)
    except (TypeError, ValueError) as error:
        raise EpicurusError(f"x must be a table with one row per example: {error}") from None
    if _unnamed(frame):
        return frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1)
    if frame.columns.has_duplicates:
        raise EpicurusError(f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}: rename one")
    return frame


def _unnamed(frame: pd.DataFrame) -> bool:
    return frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def with_columns(x: Any, names: Sequence[Hashable]) -> pd.DataFrame:
    """New rows, with the training columns: matched by name if they have names, and otherwise by position."""
    x = plain(x)
    if isinstance(x, pd.Series) and len(names) > 1:
        x = x.to_dict()
    elif len(names) > 1 and isinstance(x, list | tuple | np.ndarray) and len(x) and _is_cell(x[0]):
        x = [list(x)]
    frame = as_frame(x)
    if list(frame.columns) == list(names):
        return frame
    absent = [name for name in names if name not in frame.columns]
    nameless = list(frame.columns) == [f"x{j}" for j in range(frame.shape[1])]
    if nameless and frame.shape[1] == len(names):
        return frame.set_axis(list(names), axis=1)
    if frame.shape == (0, 0):
        return pd.DataFrame(columns=list(names))
    if nameless:
        raise EpicurusError(f"the new rows have {frame.shape[1]} columns, but the model was given {len(names)}")
    if absent:
        raise EpicurusError(f"the new rows lack the column{'s' * (len(absent) > 1)} {listing(absent)}")
    return frame[list(names)]


def _is_cell(value: Any) -> bool:
    return not pd.api.types.is_list_like(value)


def as_series(y: Any) -> pd.Series:
    """One label per row."""
    y = plain(y)
    if isinstance(y, pd.DataFrame | np.ndarray) and y.shape[1:] == (1,):
        y = pd.DataFrame(y).iloc[:, 0]
    if _is_cell(y) or getattr(y, "ndim", 1) != 1 or isinstance(y, set | Mapping):
        raise EpicurusError("y must be a sequence with one label per row")
    if isinstance(y, list | tuple):
        y = [label.item() if isinstance(label, torch.Tensor) else label for label in y]
    series = y if isinstance(y, pd.Series) else pd.Series(y)
    if series.hasnans:
        raise EpicurusError(f"row {series.isna().to_numpy().argmax() + 1} has no label: fill it in or drop the row")
    return series


def ordered(values: Any) -> list[Any]:
    """Distinct values as Python objects, in an order that does not depend on the order of the rows."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


def listing(values: Any, most: int = 8) -> str:
    values = list(values)
    return ", ".join(map(repr, values[:most])) + (f" and {len(values) - most} more" if len(values) > most else "")


def snapshot(data: Any) -> Any:
    """A copy that later changes to the user's container do not reach."""
    if isinstance(data, torch.Tensor):
        return data.clone()
    if isinstance(data, dict):
        return {key: snapshot(value) for key, value in data.items()}
    return data.copy() if hasattr(data, "copy") else data


def append_rows(old: Any, new: Any) -> Any:
    """`old` followed by `new`, keeping declared categories."""
    if old is None or new is None:
        if old is not new:
            raise EpicurusError("the new rows must come in the same form as the first ones")
        return None
    if isinstance(old, torch.Tensor):
        return torch.cat([old, torch.as_tensor(new, device=old.device).reshape(-1, *old.shape[1:])])
    old, new = plain(old), plain(new)
    if isinstance(old, pd.DataFrame | Mapping):
        old = as_frame(old)
        new = with_columns(new, old.columns)
        return pd.DataFrame({name: append_rows(old[name], new[name]) for name in old.columns})
    if isinstance(old, pd.Series | pd.Categorical):
        old, new = pd.Series(old), pd.Series(new)
        joined = pd.concat([part for part in (old, new) if len(part)] or [old], ignore_index=True)
        if isinstance(old.dtype, pd.CategoricalDtype):
            extra = ordered(set(new.dropna()) - set(old.cat.categories))
            joined = joined.astype(pd.CategoricalDtype([*old.cat.categories, *extra], old.cat.ordered))
        return joined
    if isinstance(old, np.ndarray):
        return np.concatenate([old, np.asarray(new).reshape(-1, *old.shape[1:])])
    return [*old, *(new.to_numpy().tolist() if isinstance(new, pd.DataFrame) else new)]


def take_rows(data: Any, rows: slice | np.ndarray) -> Any:
    data = as_frame(data) if isinstance(data, Mapping) else data
    if isinstance(data, list | tuple | range) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    return None if data is None else getattr(data, "iloc", data)[rows]
