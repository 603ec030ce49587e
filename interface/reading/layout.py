"""Finding the table among a file's rows: titles above it, its header, and notes below it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow.compute as pc

from epicurus.models.errors import EpicurusError

from .cells import NO_VALUE, among, as_mask, fold, fold_all, one_line
from .grid import Grid
from .names import loose
from .values.kinds import Kind, kind_of_cell

_SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 60
"""A row is judged against this much of the table below it."""

_MOSTLY = 0.7
"""The share of numbers or dates from which a column counts as numeric, although it has stray words."""

_MOST_TITLE_ROWS = 50
_MOST_HEADER_ROWS = 8
_MOST_FOOTER_ROWS = 50
_MOST_QUOTED = 40
_MOST_COMPARED = 5000
"""How many cells of its column a possible note is looked for among."""

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|average|mean", re.IGNORECASE)
_SENTENCE = re.compile(r".*:.*|\S+ \S+ .+|[`*].*", re.DOTALL)
_RULE = re.compile(r"[-=:+_ ]{3,}")
_DASHES = {"-", "–", "—"}
_STANDALONE_NUMBER = re.compile(r"(?<![\w^/-])\d(?!/)")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°‰$€£¥²³^].*"
    r"|[kmcdnµμu]?(g|m|l|s|mol|w|wh|v|a|j|hz|pa|n|b|bar|cal)[23]?|hpa|gwh?|[fkchdty]|in|ft|mi|lbs?|oz|ha|ppm|ppb|rpm|bpm|mmhg"
    r"|psi|mph|mpg|db|deg|(degree|year|yr|month|week|day|hour|hr|minute|min|second|sec|unit|count|dollar|euro)s?"
    r"|(kilo|centi|milli)?(gram|metre|meter|litre|liter)s?|per ?cent|usd|eur|gbp|jpy|chf"
)


@dataclass(frozen=True)
class Layout:
    """The table's rows, its number of columns, their `names` (None with no header), and `notes` on the rest."""

    body: Grid
    width: int
    names: list[str] | None
    notes: list[str]


@dataclass(frozen=True)
class _Likeness:
    """How a row compares with those below.

    It has so many `values` like those of its columns. Above numbers, it has the words `labels`, and so many `blanks`
    such as NA or a dash.
    """

    values: int
    labels: list[str]
    blanks: int


def find_layout(grid: Grid, header: bool | None, known: Collection[str] = ()) -> Layout:
    """Find the table. `header` says whether it has one, if the user did; `known` has the column names to expect."""
    return _Search(grid, {loose(name) for name in known}).run(header)


class _Search:
    """Takes rows off `rows`, with a note for each, until only the table's body is left."""

    def __init__(self, grid: Grid, known: set[str]) -> None:
        self.known = known
        self.notes: list[str] = []
        self.grid = grid
        self.rows = grid[grid.filled > 0]
        if not len(self.rows):
            raise EpicurusError("the file is empty")
        # The first rows may be titles, so the later ones show the table's shape.
        sample = self.rows[:_SAMPLE_ROWS]
        widths, counts = np.unique(sample.widths, return_counts=True)
        self.usual_width = int(widths[counts == counts.max()].max())
        self.columns_in_use = self._columns_in_use(sample[len(sample) // 2 :])
        self.fold = cache(fold)
        self.is_value = cache(lambda word: kind_of_cell(word) is not Kind.CATEGORIES)

    def _columns_in_use(self, sample: Grid) -> int:
        sample = sample[sample.widths <= self.usual_width]
        if len(sample) and sample.filled.max() == self.usual_width:
            return self.usual_width
        return len({j for i in range(len(sample)) for j, cell in enumerate(sample.row(i)) if cell})

    def run(self, header: bool | None) -> Layout:
        self._skip_comments()
        self._skip_titles()
        if header is None:
            header = self._has_header()
        names = self._take_header() if header else None
        self._skip_footers()
        if names is not None and self._has_row_names(names):
            names.insert(0, "")
        width = self.usual_width if names is None else len(names)
        self._check_widths(width, names)
        if self.columns_in_use == 1 and not self.known:
            self._restore_empty_rows()
        return Layout(self.rows, width, names, self.notes)

    def _set_aside(self, positions: np.ndarray | range, what: str) -> None:
        if not len(positions):
            return
        text = one_line(" ".join(self.rows.row(positions[0])))[:_MOST_QUOTED]
        more = f" and {len(positions) - 1} more" if len(positions) > 1 else ""
        self.notes.append(f"Set aside line {self.rows.lines[positions[0]]}{more} as {what}: {text!r}")
        kept = np.ones(len(self.rows), dtype=bool)
        kept[positions] = False
        self.rows = self.rows[kept]

    def _likeness(self, position: int) -> _Likeness:
        row = self.rows.row(position, _SAMPLE_COLUMNS)
        following = range(position + 1, min(position + _SAMPLE_ROWS, len(self.rows)))
        below = [cells for i in following if (cells := self.rows.row(i, _SAMPLE_COLUMNS)) != row]
        values = 0
        blanks = 0
        labels = []
        for j, cell in enumerate(row):
            if not cell:
                continue
            word = self.fold(cell)
            column = [self.fold(cells[j]) for cells in below if j < len(cells) and cells[j]]
            said = [other for other in column if other not in NO_VALUE]
            numeric = sum(map(self.is_value, said)) > _MOSTLY * len(said)
            if numeric and word in NO_VALUE:
                blanks += 1
            elif word in column or (numeric and self.is_value(word)):
                values += 1
            elif numeric:
                labels.append(word)
        return _Likeness(values, labels, blanks)

    def _skip_comments(self) -> None:
        """A line that starts with # is a comment, unless it has the shape of a row, as a colour code's row does."""
        first_cells = self.rows.text(0)
        if self.usual_width == 1:
            comments = as_mask(pc.starts_with(first_cells, "# "))
        else:
            comments = as_mask(pc.starts_with(first_cells, "#")) & (self.rows.widths != self.usual_width)
        if not comments.all():
            self._set_aside(np.flatnonzero(comments), "a comment")

    def _skip_titles(self) -> None:
        top = range(min(len(self.rows), _MOST_TITLE_ROWS))
        named = (i for i in top if self.known and self.known <= set(map(loose, self.rows.row(i))))
        start = next(named, None)
        self._set_aside(range(self._first_full_row(top) if start is None else start), "a title")

    def _first_full_row(self, top: range) -> int:
        """The first row that is over half full, or a full row of names soon after it, as under a row of groups."""
        filled = self.rows.filled
        start = next((i for i in top if 2 * filled[i] > self.columns_in_use), 0)
        for i in top[start : min(start + _MOST_HEADER_ROWS, len(top) - 2)]:
            unnamed_index = not self.rows.row(i, 1)[0]
            if filled[i] + unnamed_index >= self.columns_in_use:
                break
            if filled[i + 1] >= self.columns_in_use and self._are_names(i + 1):
                return i + 1
        return start

    def _are_names(self, position: int) -> bool:
        likeness = self._likeness(position)
        return not (likeness.values or likeness.blanks or self._are_units(position))

    def _has_header(self) -> bool:
        cells = self.rows.row(0)
        if self.known and 2 * sum(loose(cell) in self.known for cell in cells) >= min(len(self.known), len(cells)):
            return True
        filled = [cell for cell in cells[:_SAMPLE_COLUMNS] if cell]
        # pandas numbers the columns of a frame that has no names.
        numbered = len(cells) > 2 and filled == [str(j) for j in range(len(filled))]
        likeness = self._likeness(0)
        like_data = likeness.values + likeness.blanks
        if numbered or 3 * like_data <= len(filled):
            return True
        if 2 * like_data >= len(filled) and not likeness.labels:
            return False
        raise EpicurusError(
            f"line {self.rows.lines[0]} could be column names or data: say which with --header or --no-header"
        )

    def _take_header(self) -> list[str]:
        cells = self.rows.row(0)
        line = self.rows.lines[0]
        self.rows = self.rows[1:]
        self._set_aside(self._repeats_of(cells), "a repeat of the header")
        names = [one_line(cell) for cell in cells]
        while len(self.rows) > 1:
            if self._is_rule():
                self._set_aside(range(1), "a rule under the header")
            elif self._are_units(0):
                self._set_aside(range(1), "a row of units")
            elif not self._continues_header(names):
                break
            elif self.rows.lines[0] > line + 1:
                self._set_aside(range(1), "a stray piece of the header")
            else:
                line = self.rows.lines[0]
                names = [_joined(name, one_line(part)) for name, part in zip(names, self.rows.row(0))]
                self.notes.append(f"Read line {line} as the second line of the header")
                self.rows = self.rows[1:]
        return names

    def _repeats_of(self, cells: list[str]) -> np.ndarray:
        positions = np.flatnonzero(self.rows.widths == len(cells))
        for j, cell in enumerate(cells):
            if not len(positions):
                break
            positions = positions[among(self.rows[positions].text(j), [cell])]
        return positions

    def _is_rule(self) -> bool:
        """Whether the next row is a line of dashes, as in Markdown."""
        return all(_RULE.fullmatch(cell) for cell in self.rows.row(0) if cell) and not self._likeness(0).values

    def _are_units(self, position: int) -> bool:
        """Whether a row has no value of its columns, and has mostly units above numbers, or a dash for no unit."""
        words = [self.fold(cell) for cell in self.rows.row(position, _SAMPLE_COLUMNS) if cell]
        only_dashes = set(words) <= _DASHES
        if not only_dashes and not any(map(_UNIT.fullmatch, words)):
            return False
        likeness = self._likeness(position)
        if likeness.values:
            return False
        if only_dashes:
            return likeness.blanks > 0
        units = [label for label in likeness.labels if _UNIT.fullmatch(label) and not _STANDALONE_NUMBER.search(label)]
        return 2 * len(units) >= len(likeness.labels) > 0

    def _continues_header(self, names: list[str]) -> bool:
        """Whether the next row has no value of its columns, and is mostly empty or has several words above numbers."""
        cells = self.rows.row(0)
        if len(cells) != len(names) or any(map(_STANDALONE_NUMBER.search, cells)):
            return False
        likeness = self._likeness(0)
        new = sum(cell not in ("", name) for cell, name in zip(cells, names))
        like_data = likeness.values + likeness.blanks
        return not like_data and (2 * new < self.columns_in_use or len(likeness.labels) > 1)

    def _skip_footers(self) -> None:
        count = len(self.rows)
        surely_body = max(count - _MOST_FOOTER_ROWS, 1)
        end = count
        while end > surely_body and self._is_footer(end - 1):
            end -= 1
        self._set_aside(range(end, count), "a note below the table")

    def _is_footer(self, position: int) -> bool:
        """Whether a row at the end is a total, or a lone text that is not a row with missing values."""
        (j, first), *others = [(j, cell) for j, cell in enumerate(self.rows.row(position)) if cell]
        total = bool(_TOTAL.fullmatch(first)) and all(self.is_value(self.fold(cell)) for _, cell in others)
        if not total and (others or self.is_value(self.fold(first))):
            return False
        above = self.rows[:position]
        above = above[above.filled >= min(2, self.columns_in_use)][:_MOST_COMPARED]
        column = set(fold_all(above.text(j)).to_pylist()) - NO_VALUE
        if self.fold(first) in column or self.fold(first) in NO_VALUE:
            return False
        if total or first.startswith("```"):
            return True
        if self.columns_in_use == 1:
            return False
        short = self.rows.widths[position] < self.usual_width
        return bool(short or _SENTENCE.fullmatch(first) or self._follows_blank_line(position))

    def _follows_blank_line(self, position: int) -> bool:
        """Whether an empty row lies between a row and the last one above it that has several cells."""
        earlier = self.grid.filled[self.grid.lines < self.rows.lines[position]]
        not_lone = earlier[earlier != 1]
        return len(not_lone) > 0 and not_lone[-1] == 0

    def _restore_empty_rows(self) -> None:
        """In a series of one column, an empty row is a missing value, and holds its place in the order."""
        if len(self.rows):
            lines = self.grid.lines
            inside = (self.grid.filled == 0) & (lines > self.rows.lines[0]) & (lines < self.rows.lines[-1])
            self.rows = self.grid[inside | np.isin(lines, self.rows.lines)]

    def _has_row_names(self, names: list[str]) -> bool:
        """R leaves the column of row names out of the header."""
        if not len(self.rows) or (self.rows.widths != len(names) + 1).any():
            return False
        ends_in_separator = among(self.rows.text(len(names)), [""]).all()
        return not ends_in_separator and len(self.rows.text(0).unique()) == len(self.rows)

    def _check_widths(self, width: int, names: list[str] | None) -> None:
        """Refuse a row with a value beyond the last column, and report one that stops before it."""
        wide = self.rows[self.rows.widths > width]
        inside = sum(~among(wide.text(j), [""]) for j in range(width)) if len(wide) else 0
        overflowing = np.flatnonzero(wide.filled > inside)
        if len(overflowing):
            first = overflowing[0]
            raise EpicurusError(
                f"line {wide.lines[first]} has {wide.widths[first]} cells, but the table has {width} columns: "
                "put quotation marks around a value that contains the separator"
            )
        last_named = width if names is None else max((j + 1 for j, name in enumerate(names) if name), default=0)
        short = self.rows.lines[self.rows.widths < last_named]
        if len(short):
            self.notes.append(f"Read the end of line {short[0]} as missing values ({len(short)} short in all)")


def _joined(upper: str, lower: str) -> str:
    return upper if upper == lower else f"{upper} {lower}".strip()
