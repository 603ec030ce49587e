"""Excel and OpenDocument workbooks."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError
from epicurus.reading.grid import Grid
from epicurus.reading.values.numbers import LARGEST_EXACT

from .files import check_size

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

_BYTES_PER_CELL = 8


def read_sheet(path: Path, name: str | None) -> tuple[Grid, str]:
    """The cells of the sheet named, or of the one visible sheet that has a table, and the sheet's name."""
    has_merges = path.suffix.lower() != ".ods"  # The library cannot list those of an OpenDocument file.
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = _candidates(book, path, name)
            sheets = [book.get_sheet_by_name(each, load_merged_cells=has_merges) for each in names]
    except CalamineError as error:
        raise EpicurusError(f"{path.name} cannot be read as a workbook: {error}") from None
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if len(tables) > 1:
        found = listing([sheet.name for sheet in tables])
        raise EpicurusError(f"{path.name} has a table on each of the sheets {found}: choose one with --sheet")
    sheet = tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)
    check_size(path, _BYTES_PER_CELL * sheet.total_height * sheet.total_width)
    return _grid(sheet, has_merges), sheet.name


def _candidates(book: CalamineWorkbook, path: Path, name: str | None) -> list[str]:
    if name is not None:
        if name not in book.sheet_names:
            raise EpicurusError(f"{path.name} has no sheet {name!r}; it has {listing(book.sheet_names)}")
        return [name]
    worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise EpicurusError(f"{path.name} has no visible sheet of cells: choose a hidden one with --sheet")
    return visible


def _grid(sheet: CalamineSheet, has_merges: bool) -> Grid:
    values = np.array(sheet.to_python(skip_empty_area=False), dtype=object, ndmin=2)
    if has_merges:
        # A cell merged downwards belongs to each of its rows. One merged sideways is a title, and stays single.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            values[top + 1 : bottom + 1, left : left + 1] = values[top : top + 1, left : left + 1]
    height, width = values.shape
    text = pa.array([_shown(value) for value in values.flat], pa.string())
    stored = np.array([None if isinstance(value, str) else value for value in values.flat], dtype=object)
    return Grid.by_row(text, np.full(height, width), np.arange(1, height + 1), stored)


def _shown(value: object) -> str:
    """A cell as a column name or a category. A workbook stores the 3 that was typed as 3.0."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < LARGEST_EXACT
    return f"{value:.0f}" if whole else str(value)
