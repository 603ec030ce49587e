"""From a file to rows of text cells, each with its line number."""

import csv
import gzip
import io
from collections import Counter
from pathlib import Path
from typing import Any

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError

Row = tuple[int, list[str]]

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
MOST_BYTES = 100_000_000


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise EpicurusError(
            f"{path.name} holds more than {MOST_BYTES // 10**6} MB, the limit for files: "
            "take a sample of its rows, or load it yourself and call epicurus.infer"
        )


def text_rows(path: Path) -> tuple[list[Row], str]:
    """The rows of a delimited text file, and its separator."""
    import charset_normalizer

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    check_size(path, len(data))
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise EpicurusError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV in UTF-8")
    separator = max(SEPARATORS, key=lambda candidate: _regularity(text[:100_000], candidate))
    reader, rows, line = _reader(text, separator), [], 1
    try:
        for cells in reader:
            if reader.line_num > line + 1 and any(cell.count(separator) >= len(cells) for cell in cells):
                raise csv.Error("a quotation mark opens a cell that runs over the rows below")
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise EpicurusError(f"line {line} of {path.name} cannot be read: {error}") from None
    return rows, separator


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _regularity(text: str, separator: str) -> tuple[float, bool]:
    """The share of lines that split into the usual number of cells. Commas lose a tie: they may be decimal."""
    widths = Counter(len(cells) for cells in _reader(text, separator) if any(cells))
    lines = max((count for width, count in widths.items() if width > 1), default=0)
    share = lines / max(widths.total(), 1)
    return (share * (share > 0.9) / 10 if separator == " " else share * (share >= 0.2)), separator != "," and share > 0


def workbook_rows(path: Path, sheet: str | None) -> tuple[list[Row], str]:
    """The rows of a workbook's one table, or of the sheet named, and the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise EpicurusError(f"{path.name} has no sheet {sheet!r}; it has {listing(book.sheet_names)}")
            names, merged = [sheet] if sheet else book.sheet_names, path.suffix.lower() != ".ods"
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
    except CalamineError as error:
        raise EpicurusError(f"{path.name} cannot be read as a workbook: {error}") from None
    tables = [each for each in sheets if min(each.height, each.width) > 1] or [max(sheets, key=lambda s: s.height)]
    if len(tables) > 1:
        found = listing(each.name for each in tables)
        raise EpicurusError(f"{path.name} has a table on each of the sheets {found}: choose one with --sheet")
    cells = [[_text(value) for value in row] for row in tables[0].to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in tables[0].merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return list(enumerate(cells, 1)), tables[0].name


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value)
