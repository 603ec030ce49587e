"""CSV, TSV and their kin: which separator and quotation mark a file uses, and its cells."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from epicurus.models.errors import EpicurusError
from epicurus.reading.cells import fold, matching
from epicurus.reading.grid import Grid
from epicurus.reading.values.kinds import Kind, kind_of_cell

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
"""The separators that are tried. A space stands for any run of spaces and tabs."""

NO_SEPARATOR = "\x1f"
"""What splits the lines of a file of one column: a control character that text does not contain."""

_INSIDE_VALUES = (",", " ")
"""The separators that a number or a date may contain."""

_FEWEST_SAMPLED = 20
_MOST_SAMPLED = 300
_SAMPLE_BYTES = 100_000
"""The dialect is judged on the first lines: as many as fill this many bytes, within the two bounds above."""

_EVEN = 0.9
_UNEVEN = 0.2
"""Shares of the rows that have the usual width. Spaces must split them evenly; any other separator, not unevenly."""

_BLOCK_BYTES = 16_000_000
"""How much Arrow parses at a time. In a wide table, small blocks would cut each column into many pieces."""

_CELLS_AT_ONCE = 200_000
"""How many cells are held as Python strings before they are packed."""

_ALIGNED_NUMBERS = re.compile(r"\d\.?  +-?\d")
"""Numbers lined up with spaces. In such a file a tab is just more space."""


@dataclass(frozen=True)
class Dialect:
    """How a file marks its cells, and the usual `width` of a row. With no `quote`, quotation marks are just text."""

    separator: str
    quote: str | None = '"'
    width: int = 1

    def lines(self, text: bytes) -> Iterator[str]:
        """The lines of a text, as `reader` takes them."""
        lines = io.TextIOWrapper(io.BytesIO(text), "utf-8")
        return (line.replace("\t", " ").strip() + "\n" for line in lines) if self.separator == " " else lines

    def reader(self, lines: Iterator[str], strict: bool = False) -> "Reader":
        """A reader of the rows."""
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def describe(self) -> str:
        """The separator, in words."""
        return "one value a line" if self.separator == NO_SEPARATOR else f"separated by {SEPARATORS[self.separator]}"


def find_dialect(text: bytes) -> Dialect:
    """The dialect under which the lines of a text in UTF-8 split most evenly."""
    sample = _first_lines(text)
    dialects = [Dialect(separator, _quote(sample, separator)) for separator in SEPARATORS]
    rows = {dialect: _sample_rows(sample, dialect) for dialect in dialects}
    table = _below_titles(sample)
    table_rows = rows if table == sample else {dialect: _sample_rows(table, dialect) for dialect in dialects}
    scores = {dialect: _evenness(table_rows[dialect]) for dialect in dialects}
    *marked, spaces = dialects
    # Commas lose a tie, since they may be decimal. Spaces are the last resort, since they are found inside cells.
    best = max(marked, key=lambda dialect: (scores[dialect], dialect.separator != ","))
    aligned = best.separator == "\t" and 2 * len(_ALIGNED_NUMBERS.findall(sample)) >= len(rows[best])
    if scores[spaces] > _EVEN and (scores[best] < _UNEVEN or aligned):
        best = spaces
    if scores[best] < _UNEVEN or _is_one_column(rows[best], best.separator):
        return Dialect(NO_SEPARATOR, _quote(sample, NO_SEPARATOR))
    unquoted = best.separator == "\t" and _has_unquoted_cells(text)
    width = Counter(map(len, table_rows[best])).most_common(1)[0][0]
    return Dialect(best.separator, None if unquoted else best.quote, width)


def _first_lines(text: bytes) -> str:
    end = 0
    for count in range(_MOST_SAMPLED):
        if count >= _FEWEST_SAMPLED and end > _SAMPLE_BYTES:
            break
        end = text.find(b"\n", end) + 1 or len(text)
    return text[:end].decode()


def _below_titles(sample: str) -> str:
    """The lines after the first empty one, if they are the greater part. Titles split in their own ways."""
    titles, _, rest = sample.strip("\n").partition("\n\n")
    return rest if rest.strip("\n").count("\n") > titles.count("\n") + 1 else sample


def _quote(sample: str, separator: str) -> str:
    """The single quotation mark if cells open with it and it closes them all, as it does not in '90s."""
    if "'" not in sample:
        return '"'
    start = rf"(?:^|(?<=[{separator}])) *"
    opened = len(re.findall(f"{start}'", sample, re.MULTILINE))
    closed = len(re.findall(rf"{start}'(?:[^'\n]|'')*' *(?=[{separator}]|$)", sample, re.MULTILINE))
    doubled = len(re.findall(f'{start}"', sample, re.MULTILINE))
    return "'" if opened == closed > 0 and not doubled else '"'


def _sample_rows(sample: str, dialect: Dialect) -> list[list[str]]:
    rows = []
    try:
        for cells in dialect.reader(dialect.lines(sample.encode())):
            if len(cells) > 1 or any(cells):
                rows.append(cells)
    except csv.Error:
        pass  # Under the wrong separator a whole wide line is one cell, which may be too long for the reader.
    return rows


def _evenness(rows: list[list[str]]) -> float:
    """The share of the rows that split into the usual number of cells, which must be at least two."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return 0.0
    width, count = widths.most_common(1)[0]
    # R leaves the column of row names out of the header.
    if len(rows[0]) == width - 1 > 1 and [cells[:1] for cells in rows[1:3]] == [["1"], ["2"]]:
        count += 1
    return count / len(rows)


def _is_one_column(rows: list[list[str]], separator: str) -> bool:
    """Whether one name heads lines that only seem to split, such as 12,5 or 5 Jan 2024 or New York."""
    header, *body = rows
    if separator not in _INSIDE_VALUES or len(header) > 1 or header[0].startswith("#"):
        return False
    split = [cells for cells in body if len(cells) > 1][:_FEWEST_SAMPLED]
    if _has_names_above_values(split):
        return False
    if separator == " " and max(map(len, body)) == 2:
        return True
    return _are_mostly_values([separator.join(cells) for cells in split])


def _has_names_above_values(rows: list[list[str]]) -> bool:
    """Whether the first row is all words, and a column below it has numbers or dates. A line above is then a title."""
    names, *below = rows
    if any(map(_is_value, names)):
        return False
    return any(_are_mostly_values([cell for cell in column if cell]) for column in zip(*below))


def _are_mostly_values(cells: list[str]) -> bool:
    return 2 * sum(map(_is_value, cells)) > len(cells)


def _is_value(cell: str) -> bool:
    return kind_of_cell(fold(cell)) is not Kind.CATEGORIES


def _has_unquoted_cells(text: bytes) -> bool:
    """Whether a TSV file was written without quoting, as many are.

    Then all lines have the same number of tabs, and a quotation mark starts a cell that it does not enclose.
    """
    if b'"' not in text:
        return False
    lines = pc.list_flatten(pc.split_pattern(pa.array([text.strip(b"\n")], pa.string()), "\n"))
    if len(pc.count_substring(lines, "\t").unique()) > 1:
        return False
    well_quoted = r'(?: *"(?:[^"]|"")*" *|(?: *[^"\t ][^\t]*| *))'
    if not matching(lines, rf"{well_quoted}(?:\t{well_quoted})*").all():
        return True
    # Two lone quotation marks side by side would pass for one cell that holds a tab.
    return bool(matching(lines, r'(?:.*\t)?"\t"(?:\t.*)?').any())


def split_cells(text: bytes, dialect: Dialect) -> tuple[Grid, list[str]]:
    """The cells of a text, and a note if a row takes several lines."""
    grid = _split_with_arrow(text, dialect)
    if grid is not None:
        return grid, []
    grid, last_lines = _split_with_python(text, dialect)
    long_rows = np.flatnonzero(last_lines > grid.lines)
    if not len(long_rows):
        return grid, []
    spans = list(zip(grid.lines[long_rows].tolist(), last_lines[long_rows].tolist()))
    _check_quotes(list(dialect.lines(text)), spans, dialect)
    first, last = spans[0]
    more = f" ({len(spans):,} such rows in all)" if len(spans) > 1 else ""
    return grid, [f"Read lines {first} to {last} as one row, since a quoted cell has line breaks{more}"]


def _split_with_arrow(text: bytes, dialect: Dialect) -> Grid | None:
    """The quick way, or None if it does not apply.

    Arrow cannot skip spaces before a cell, and does not say where a row begins unless each row is one line.
    """
    if dialect.separator == " " or _has_space_before_quote(text, dialect):
        return None
    irregular: dict[int, str] = {}

    def put_aside(row: pyarrow.csv.InvalidRow) -> str:
        irregular[row.number] = row.text
        return "skip"

    names = [str(j) for j in range(dialect.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=put_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None  # A quotation mark that is never closed makes a row longer than a block.
    line_count = text.count(b"\n") + (not text.endswith(b"\n"))
    if len(table) + len(irregular) != line_count:
        return None
    other_lines = np.array(list(irregular), dtype=np.int64)
    others, _ = _split_with_python("\n".join(irregular.values()).encode(), dialect)
    lines = np.delete(np.arange(1, line_count + 1), other_lines - 1)
    return Grid.by_column(table, lines, replace(others, lines=other_lines))


def _has_space_before_quote(text: bytes, dialect: Dialect) -> bool:
    if dialect.quote is None:
        return False
    quote = dialect.quote.encode()
    if quote not in text or b" " + quote not in text:
        return False
    return re.search(f"(?:^|[{dialect.separator}]) +{dialect.quote}".encode(), text, re.MULTILINE) is not None


def _split_with_python(text: bytes, dialect: Dialect) -> tuple[Grid, np.ndarray]:
    """The cells, and the last line of each row."""
    reader = dialect.reader(dialect.lines(text))
    packed: list[pa.StringArray] = []
    cells: list[str] = []
    widths = array("i")
    last_lines = array("q", [0])
    try:
        for row in reader:
            cells += row
            widths.append(len(row))
            last_lines.append(reader.line_num)
            if len(cells) > _CELLS_AT_ONCE:
                packed.append(pa.array(cells, pa.string()))
                cells.clear()
    except csv.Error:
        raise EpicurusError(
            f"line {last_lines[-1] + 1} has a cell of more than {csv.field_size_limit():,} characters: "
            "look for a quotation mark that is not closed"
        ) from None
    packed.append(pa.array(cells, pa.string()))
    ends = np.asarray(last_lines)
    return Grid.by_row(pa.concat_arrays(packed), np.asarray(widths), ends[:-1] + 1), ends[1:]


def _check_quotes(lines: list[str], spans: list[tuple[int, int]], dialect: Dialect) -> None:
    """Refuse a row of several lines if a stray quotation mark made it. `spans` has the first and last line of each."""
    strict = dialect.reader((line for first, last in spans for line in lines[first - 1 : last]), strict=True)
    for first, last in spans:
        try:
            next(strict)
            stray = _are_ditto_marks(lines[first - 1], lines[last - 1], dialect)
        except csv.Error:
            stray = True
        if stray:
            raise EpicurusError(
                f"line {first} has a quotation mark that opens a cell, which then runs over the rows below: "
                'remove it, or write the cell in quotation marks with this one doubled ("")'
            )


def _are_ditto_marks(first: str, last: str, dialect: Dialect) -> bool:
    """Whether two lines are rows of one width, each with a lone quotation mark for a cell."""
    if first.count(dialect.separator) != last.count(dialect.separator):
        return False
    return all(dialect.quote in line.rstrip("\n").split(dialect.separator) for line in (first, last))
