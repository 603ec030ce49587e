"""Parquet: one file, or a folder of them that is partitioned by some columns."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from epicurus.models.errors import EpicurusError
from epicurus.reading.names import find_name
from epicurus.reading.values.column import Column, Conventions
from epicurus.reading.values.kinds import read_column

from .files import check_size

SUFFIXES = (".parquet", ".pq")

_BYTES_PER_CELL = 2
"""The least that a cell takes in a CSV file, by which a compressed file is held to the same limit."""


def read_parquet(path: Path, categorical: Collection[str]) -> pd.DataFrame:
    """The columns in their own types, a saved index first. Parquet has no lines, so the rows are numbered from 1.

    A column of lists or the like is refused, unless it is among the `categorical`, which take each cell whole.
    """
    try:
        dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        if not dataset.files:
            raise EpicurusError(f"{path} is a folder with no Parquet files: name a file")
        check_size(path, _BYTES_PER_CELL * dataset.count_rows() * len(dataset.schema))
        table = dataset.to_table()
        in_files = next(dataset.get_fragments()).physical_schema.names
    except pa.ArrowException as error:
        reason = str(error).splitlines()[0]
        raise EpicurusError(f"{path.name} cannot be read as Parquet: {reason}") from None
    frame = _with_index_as_columns(_in_saved_order(table).to_pandas(date_as_object=False))
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="line")
    whole = {find_name(name, list(frame.columns)) for name in categorical}
    for field in table.schema:
        if field.name not in frame:
            continue
        if field.name in in_files:
            frame[field.name] = _one_value_per_cell(frame[field.name], field.type, field.name in whole)
        elif pa.types.is_string(field.type):
            frame[field.name] = _read_folder_names(field.name, table[field.name])
    return frame


def _in_saved_order(table: pa.Table) -> pa.Table:
    """Put back the columns that name the folders, which come last and would be taken for the target."""
    metadata = table.schema.pandas_metadata or {"columns": []}
    saved = [column["field_name"] for column in metadata["columns"] if column["field_name"] in table.column_names]
    return table.select([*saved, *(name for name in table.column_names if name not in saved)]) if saved else table


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Every level of the index is data, but for pandas' own unnamed row numbers and a copy of a column."""
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    frame = frame.set_axis(names, axis=1)
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level)
        if name is None and frame.index.nlevels == 1 and _are_row_numbers(values):
            continue
        unnamed = "index" if frame.index.nlevels == 1 else f"index {level + 1}"
        label = unnamed if name is None else str(name)
        if label not in frame:
            frame.insert(0, label, values.array)
    return frame


def _are_row_numbers(index: pd.Index) -> bool:
    """Whether an index counts from zero, once or, in frames that were joined end to end, several times."""
    return index.dtype.kind in "iu" and (index.has_duplicates or index.equals(pd.RangeIndex(len(index))))


def _one_value_per_cell(values: pd.Series, dtype: pa.DataType, as_categories: bool) -> pd.Series:
    if pa.types.is_decimal(dtype):
        return values.astype(float)
    if not pa.types.is_nested(dtype):
        return values
    if as_categories:
        return values.map(str, na_action="ignore")
    raise EpicurusError(
        f"column {values.name!r} holds lists or records, but a cell must be one value: "
        "split it into columns, or pass --categorical to take each cell as one category"
    )


def _read_folder_names(name: str, values: pa.ChunkedArray) -> pd.api.extensions.ExtensionArray:
    """The values in folder names such as day=2024-01-05 are the only ones that Parquet keeps as text."""
    column = Column(name, values.combine_chunks().fill_null(""), np.arange(1, len(values) + 1))
    return read_column(column, Conventions(decimal="."), codes_expected=True).values.array
