"""The user's rows on their way to a likelihood that reads them.

Rows travel through the Pyro program as one tensor, and what a family has encoded may have lost them. So each row's own
cells are put after its encoding, as numbers, and are turned back where the user's function is called.
"""

import math
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import kind_of, numbers_of
from epicurus.models.data.cells import distinct_cells
from epicurus.models.data.frames import Data, as_frame, plain, with_columns
from epicurus.models.data.rows import Row
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.runtime import Lock

Rows = Tensor | np.ndarray | Row
"""Numbers are a float64 tensor, and other values an array. A table is a `Row` with one of those for each column."""


class RowReader:
    """What the training rows were like, and a number for each value that is not one."""

    def __init__(self, x: Data, encoded: Tensor) -> None:
        self.encoded_shape = encoded.shape[1:]
        self.encoded_type = encoded.dtype
        array = _as_array(x)
        self.shape = None if array is None else array.shape[1:]
        frame = as_frame(x) if array is None else pd.DataFrame()
        self.names = list(frame.columns)
        self.is_table = _has_names(x) or len(self.names) > 1
        self.flags = {name for name in frame if pd.api.types.is_bool_dtype(frame[name]) and not frame[name].hasnans}
        categories = [name for name in frame if name not in self.flags and kind_of(frame[name]) == "categories"]
        self.values: dict[Hashable, dict[Hashable, int]] = {name: {None: 0} for name in categories}
        self._lock = Lock()

    def cells(self, x: Data) -> Tensor:
        """Rows × numbers."""
        if self.shape is None:
            columns = [self._numbers(name, column) for name, column in with_columns(x, self.names).items()]
            return torch.from_numpy(np.stack(columns, 1).astype(np.float64))
        array = _as_array(x if not _has_names(x) else as_frame(x).to_numpy())
        if array is None or (len(array) and math.prod(array.shape[1:]) != math.prod(self.shape)):
            raise EpicurusError(f"each new row must be numbers of the shape {self.shape}, as the training rows were")
        return double(array.astype(np.float64)).reshape(len(array), math.prod(self.shape))

    def _numbers(self, name: Hashable, column: pd.Series) -> np.ndarray:
        if name in self.flags:
            return column.to_numpy(bool)
        if name not in self.values:
            return numbers_of(column)
        codes, cells = distinct_cells(column)
        known = self.values[name]
        with self._lock:
            numbers = [known.setdefault(cell, len(known)) for cell in cells]
        return np.array([*numbers, known[None]])[codes]

    @staticmethod
    def joined(encoded: Tensor, cells: Tensor) -> Tensor:
        """Each row's encoding, and then its cells."""
        return torch.cat([encoded.reshape(len(cells), encoded.shape[1:].numel()).double(), cells], 1)

    def split(self, joined: Tensor) -> tuple[Tensor, Rows]:
        """The encoded rows, and the rows as the user's function gets them."""
        width = self.encoded_shape.numel()
        encoded = joined[:, :width].reshape(len(joined), *self.encoded_shape)
        # A family may encode some rows as bools and others as probabilities.
        restored = encoded.to(self.encoded_type)
        encoded = restored if torch.equal(restored.double(), encoded) else encoded
        cells = joined[:, width:]
        if self.shape is not None:
            return encoded, cells.reshape(len(cells), *self.shape).clone()
        columns = {name: self._column(name, numbers) for name, numbers in zip(self.names, cells.T)}
        return encoded, Row(columns) if self.is_table else columns[self.names[0]]

    def _column(self, name: Hashable, numbers: Tensor) -> Tensor | np.ndarray:
        if name not in self.values:
            return numbers.bool() if name in self.flags else numbers.clone()
        with self._lock:
            values = np.fromiter(self.values[name], object)
        return values[numbers.long().cpu().numpy()]


def _has_names(x: Data) -> bool:
    rows = plain(x)
    return isinstance(rows, pd.DataFrame | Mapping) or (
        isinstance(rows, list) and any(isinstance(row, Mapping) for row in rows[:1])
    )


def _as_array(x: Data) -> np.ndarray | None:
    """The rows as an array of numbers, if that is all they are."""
    if _has_names(x):
        return None
    rows = plain(x)
    try:
        array = np.asarray(list(map(plain, rows)) if isinstance(rows, list) else rows)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None
