"""The cells of a text file or a sheet, before anything is known of the table among them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import as_mask
from .values.column import Column


@dataclass(frozen=True)
class Grid:
    """Rows of any widths, with all their cells in one array, so that a whole column is taken in one step.

    `cells` is the trimmed text, laid out by row or by column, and a row's cell j is at `starts + j * steps`. A row has
    `widths` cells, of which `filled` are not empty, and begins at `lines` in the file. A workbook also has `stored`,
    which beside each cell holds its number, date or truth value, or None if it is text.
    """

    cells: pa.StringArray
    starts: np.ndarray
    steps: np.ndarray
    widths: np.ndarray
    filled: np.ndarray
    lines: np.ndarray
    stored: np.ndarray | None = None

    @classmethod
    def by_row(
        cls, cells: pa.StringArray, widths: np.ndarray, lines: np.ndarray, stored: np.ndarray | None = None
    ) -> Grid:
        """The grid whose rows take `widths` of the cells in turn."""
        cells = _trimmed(cells)
        ends = np.cumsum(widths, dtype=np.int32)
        empty = np.flatnonzero(as_mask(pc.equal(cells, "")))
        filled = widths - np.bincount(np.searchsorted(ends, empty, side="right"), minlength=len(widths))
        return cls(cells, ends - widths, np.ones_like(ends), widths, filled, lines, stored)

    @classmethod
    def by_column(cls, table: pa.Table, lines: np.ndarray, others: Grid) -> Grid:
        """The rows of a table of text, which are at `lines`, together with the `others` among them."""
        height, width = table.shape
        chunks = [_trimmed(chunk) for column in table.columns for chunk in column.chunks]
        cells = pa.concat_arrays([*chunks, others.cells])
        filled = as_mask(pc.not_equal(cells[: height * width], "")).reshape(width, height).sum(0, dtype=np.int32)
        grid = cls(
            cells,
            starts=np.append(np.arange(height, dtype=np.int32), others.starts + height * width),
            steps=np.append(np.full(height, height, dtype=np.int32), others.steps),
            widths=np.append(np.full(height, width, dtype=np.int32), others.widths),
            filled=np.append(filled, others.filled),
            lines=np.append(lines, others.lines),
        )
        return grid[grid.lines.argsort(kind="stable")] if len(others) else grid

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Grid:
        return replace(
            self,
            starts=self.starts[rows],
            steps=self.steps[rows],
            widths=self.widths[rows],
            filled=self.filled[rows],
            lines=self.lines[rows],
        )

    def row(self, position: int, most: int | None = None) -> list[str]:
        """The text of a row, or of its first cells."""
        columns = np.arange(self.widths[position])[:most]
        return self.cells.take(self.starts[position] + columns * self.steps[position]).to_pylist()

    def text(self, position: int) -> pa.StringArray:
        """The text of a column, which is empty in a row that stops short of it."""
        places = self.starts + position * self.steps
        short = self.widths <= position
        if len(places) and not short.any() and (np.diff(places) == 1).all():
            return self.cells.slice(places[0], len(places))  # No copy is needed.
        return self.cells.take(pa.array(places, mask=short)).fill_null("")

    def column(self, position: int, name: str) -> Column:
        """A column, ready to be read."""
        stored = None if self.stored is None else self.stored[self.starts + position * self.steps]
        return Column(name, self.text(position), self.lines, stored)


def _trimmed(cells: pa.StringArray) -> pa.StringArray:
    """The cells without the spaces around them. Bare numbers have none, and are spared the copy."""
    data = np.frombuffer(cells.buffers()[2] or b"", dtype=np.uint8)
    printable = len(data) == 0 or (data.min() > ord(" ") and data.max() <= ord("~"))
    return cells if printable else pc.utf8_trim_whitespace(cells)
