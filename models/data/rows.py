"""The inputs one by one, as a user's function of one row gets them and as a set holds them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from epicurus.models.errors import EpicurusError

from .frames import Data, as_frame, plain


class Row(dict[Hashable, object]):
    """A row of a frame: row["Sky"] or row.Sky."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(f"there is no column {name!r}")
        return self[name]


def rows_of(x: Data) -> list[object]:
    """The inputs one by one, as a user's function of one row gets them."""
    if isinstance(x, Tensor | np.ndarray) and x.ndim > 1:
        return list(x)
    inputs = plain(x)
    if isinstance(inputs, pd.DataFrame | Mapping):
        return [Row(row) for row in as_frame(inputs).to_dict("records")]
    if not pd.api.types.is_list_like(inputs):
        raise EpicurusError(f"x must be a sequence with one input per example, not {inputs!r}")
    return inputs.tolist() if isinstance(inputs, np.ndarray) else list(inputs)


def as_python(value: object) -> object:
    """An array or a tensor as Python's own numbers and lists. The rest is left alone."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value


def key_of(row: object) -> Any:
    """A row as a member of a set or an index of a table: its one cell, or a tuple of its cells."""
    cells = list(row.values()) if isinstance(row, Row) else as_python(row)
    if not isinstance(cells, list):
        return cells
    return cells[0] if len(cells) == 1 else tuple(cells)
