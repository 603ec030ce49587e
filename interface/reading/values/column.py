"""A column waiting to be read, what settles its doubtful cells, and the result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import NO_VALUE, among, fold_all, keep_where

_USUALLY_MISSING = ("", "?", "NA", "N/A", "NaN", "nan", "NaT", "NULL", "None")
"""What programs write for a missing value. The other spellings are found once the cells are folded."""

_MOST_QUOTED = 60
"""How many characters of a cell a message shows."""


class Ambiguous(EpicurusError):
    """A column can be read in two ways, and the conventions do not say which."""


@dataclass(frozen=True)
class Conventions:
    """How a file writes the cells that can be read in two ways. None means that it is not known.

    `decimal` settles 1,234 and 1.234, and `dayfirst` settles 01/02/2024. While the decimal mark is not known, a cell
    with the `trusted` mark is still taken for a fraction. `separator` is the file's own, or None if it is not text.
    """

    decimal: str | None = None
    dayfirst: bool | None = None
    trusted: str | None = None
    separator: str | None = None


@dataclass(frozen=True)
class Precedent:
    """A column of the training table, which the same column of new rows follows.

    It is `typed` if its file stores values and not text, and so does not show which numbers are percentages.
    """

    values: pd.Series
    unit: str = ""
    typed: bool = False


@dataclass(frozen=True)
class Reading:
    """A column's `values`, missing wherever a cell could not be read, and `notes` on the choices made.

    `shown` has the conventions that the cells themselves leave in no doubt, and `unit` is the one that they carried,
    or the zone of times of day.
    """

    values: pd.Series
    notes: tuple[str, ...] = ()
    shown: Conventions = Conventions()
    unit: str = ""


@dataclass(frozen=True)
class Column:
    """The trimmed text of each row's cell, and each row's line of the file.

    In a workbook, `stored` has each cell's number, date or truth value, or None if it is text. The text of such a cell
    serves for messages and as a category, and is never parsed.
    """

    name: str
    cells: pa.StringArray
    lines: np.ndarray
    stored: np.ndarray | None = None

    @cached_property
    def is_stored(self) -> np.ndarray:
        """Which rows have a stored value."""
        return np.zeros(len(self.cells), dtype=bool) if self.stored is None else pd.notna(self.stored)

    @cached_property
    def text(self) -> pa.StringArray:
        """The cells to be parsed: null in place of stored values and of the usual spellings of a missing value."""
        return keep_where(self.cells, ~(self.is_stored | among(self.cells, _USUALLY_MISSING)))

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return self.text.fill_null("").dictionary_encode()

    @cached_property
    def words(self) -> pa.StringArray:
        """The different cells of `text`, folded, with null for a missing value. Each is parsed only once."""
        folded = fold_all(self._encoded.dictionary)
        return keep_where(folded, ~among(folded, NO_VALUE))

    @property
    def codes(self) -> np.ndarray:
        """The position among `words` of each row's cell."""
        return self._encoded.indices.to_numpy()

    def stored_values(self, kind: type | tuple[type, ...]) -> pd.Series:
        """The stored values of a type, indexed by row. Truth values do not count as integers."""
        if self.stored is None:
            return pd.Series(dtype=object)
        chosen = {row: value for row, value in enumerate(self.stored) if isinstance(value, kind)}
        return pd.Series({row: value for row, value in chosen.items() if not isinstance(value, bool)}, dtype=object)

    def strays(self, values: pd.Series) -> np.ndarray:
        """The rows whose cells say something, but which have no value in a reading."""
        unread = np.flatnonzero(values.isna().to_numpy())
        words = fold_all(self.cells.take(unread))
        return unread[~among(words, NO_VALUE)]

    def quote(self, row: int) -> str:
        """A row's cell, for a message."""
        cell = self.cells[row].as_py()
        return repr(cell if len(cell) <= _MOST_QUOTED else cell[:_MOST_QUOTED] + "...")

    def locate(self, row: int) -> str:
        """The start of a message about a row's cell."""
        return f"line {self.lines[row]}, column {self.name!r}: {self.quote(row)}"
