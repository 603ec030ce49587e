"""Finding the table among a file's rows: titles above it, its header, and notes below it."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from epicurus.models.errors import EpicurusError

from .cells import among, as_mask, one_line
from .footers import Ending
from .grid import Grid
from .likeness import SAMPLE_COLUMNS, SAMPLE_ROWS, Judge, Likeness
from .names import loose
from .values.kinds import Kind, kind_of_cell

_MOST_TITLE_ROWS = 50
_MOST_HEADER_ROWS = 8
_MOST_QUOTED = 40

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


def find_layout(grid: Grid, header: bool | None, known: Collection[str] = ()) -> Layout:
    """Find the table. `header` says whether it has one, if the user did; `known` has the column names to expect."""
    return _Search(grid, {loose(name) for name in known}).run(header)


class _Search:
    """Takes rows off `rows`, with a note for each, until only the table's body is left."""

    def __init__(self, grid: Grid, known: set[str]) -> None:
        self.known = known
        self.notes: list[str] = []
        self.grid = grid
        self.rows = grid if grid.filled.all() else grid[grid.filled > 0]
        if not len(self.rows):
            raise EpicurusError("the file is empty")
        # The first rows may be titles, so the later ones show the table's shape.
        sample = self.rows[:SAMPLE_ROWS]
        widths, counts = np.unique(sample.widths, return_counts=True)
        self.usual_width = int(widths[counts == counts.max()].max())
        self.columns_in_use = self._columns_in_use(sample[len(sample) // 2 :])
        self.judge = Judge()

    def _columns_in_use(self, sample: Grid) -> int:
        sample = sample[sample.widths <= self.usual_width]
        if len(sample) and sample.filled.max() == self.usual_width:
            return self.usual_width
        return len({j for i in range(len(sample)) for j, cell in enumerate(sample.row(i)) if cell})

    def run(self, header: bool | None) -> Layout:
        self._skip_comments()
        self._skip_titles()
        has_header = self._has_header() if header is None else header
        names = self._take_header() if has_header else None
        if names is not None and header is None:
            self._check_second_header()
        end = Ending(self.grid, self.rows, self.usual_width, self.columns_in_use, self.judge).first_footer()
        self._set_aside(range(end, len(self.rows)), "a note below the table")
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

    def _likeness(self, position: int) -> Likeness:
        return self.judge.likeness(self.rows, position)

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
        if start is None:
            start = self._header_below_titles(top)
        if start > 0 and self._are_groups(start - 1):
            start -= 1
        self._set_aside(range(start), "a title")

    def _header_below_titles(self, top: range) -> int:
        """Titles have few cells. Those that have many are known by an empty row, and then a header, below them."""
        start = self._first_full_row(top)
        after_blank = [i for i in top[start + 1 : len(self.rows) - 1] if self._is_after_blank(i)]
        for i in after_blank[:_MOST_HEADER_ROWS]:
            if self._is_full(i) and self.rows.row(i) != self.rows.row(start) and self._heads_table(start, i):
                self._check_titles(start, i)
                return i
        return start

    def _is_after_blank(self, position: int) -> bool:
        return self.grid.filled[np.searchsorted(self.grid.lines, self.rows.lines[position]) - 1] == 0

    def _is_full(self, position: int) -> bool:
        """Whether a row could name every column. The first may be an index, which needs no name."""
        unnamed_index = not self.rows.row(position, 1)[0]
        return self.rows.filled[position] + unnamed_index >= self.columns_in_use

    def _heads_table(self, start: int, position: int) -> bool:
        """Whether a row is a better header than the row at `start`."""
        likeness = self._likeness(position)
        if likeness.has_numbers_for_names():
            return True
        if likeness.like_data or any(map(_has_number_among_words, likeness.labels)):
            return False
        first = self.rows.row(start)
        if not self._is_full(start) or self.rows.filled[start] > self.usual_width or first[0].endswith(":"):
            return True
        could_be_header = position == start + 1 and not any(map(_STANDALONE_NUMBER.search, first))
        if could_be_header and likeness.labels and all(map(_UNIT.fullmatch, likeness.labels)):
            return False
        return bool(likeness.labels) or 2 * likeness.unlike_data >= likeness.filled

    def _check_titles(self, start: int, header: int) -> None:
        """Refuse to set aside the rows above a header if they look like the top of the same table."""
        others = [self.judge.likeness(self.rows, i, header + 1) for i in range(start + 1, header)]
        like_data = sum(each.values > each.outlying and not each.unlike_data for each in others)
        if self._is_full(start) and 2 * like_data > len(others):
            first, second = self.rows.lines[[start, header]]
            raise EpicurusError(
                f"line {first} and line {second} could each be the header: "
                f"delete the lines above line {second} if it is, or else correct or delete line {second}"
            )

    def _check_second_header(self) -> None:
        """Refuse a first row of which no cell fits its column, since the header above it may be a title."""
        if len(self.rows) < 2 or self.known or not self.rows.filled[0] >= self.columns_in_use > 1:
            return
        likeness = self._likeness(0)
        if likeness.unlike_data == likeness.filled:
            raise EpicurusError(
                f"line {self.rows.lines[0]} could be column names or data: "
                "if it has the names, put an empty line above it; if not, pass --header"
            )

    def _first_full_row(self, top: range) -> int:
        """The first row that is over half full, or a full row of names soon after it, as under a row of groups."""
        filled = self.rows.filled
        start = next((i for i in top if 2 * filled[i] > self.columns_in_use), 0)
        for i in top[start : min(start + _MOST_HEADER_ROWS, len(top) - 2)]:
            if self._is_full(i):
                break
            if filled[i + 1] >= self.columns_in_use and self._are_names(i + 1):
                return i + 1
        return start

    def _are_names(self, position: int) -> bool:
        likeness = self._likeness(position)
        return likeness.has_numbers_for_names() or not (likeness.like_data or self._are_units(position))

    def _are_groups(self, position: int) -> bool:
        """Whether a row has names such as before and after, each above several that they alone tell apart."""
        if position + 2 >= len(self.rows) or self._is_after_blank(position + 1):
            return False
        upper = self.rows.row(position)
        lower = self.rows.row(position + 1)
        if len(upper) > len(lower) or not _has_repeats(lower) or _has_repeats(_grouped(upper, lower)):
            return False
        spans = itertools.zip_longest(upper, lower, fillvalue="")
        spanning = any(name and not group for group, name in itertools.dropwhile(lambda pair: not pair[0], spans))
        return spanning and not self._likeness(position + 1).like_data

    def _has_header(self) -> bool:
        cells = self.rows.row(0)
        if self.known and 2 * sum(loose(cell) in self.known for cell in cells) >= min(len(self.known), len(cells)):
            return True
        filled = [cell for cell in cells[:SAMPLE_COLUMNS] if cell]
        # pandas numbers the columns of a frame that has no names.
        numbered = len(cells) > 2 and filled == [str(j) for j in range(len(filled))]
        likeness = self._likeness(0)
        if numbered or 3 * likeness.like_data <= len(filled) or likeness.has_numbers_for_names():
            return True
        if 2 * likeness.like_data >= len(filled) and not (likeness.labels or likeness.may_have_numbers_for_names()):
            return False
        raise EpicurusError(
            f"line {self.rows.lines[0]} could be column names or data: say which with --header or --no-header"
        )

    def _take_header(self) -> list[str]:
        cells = self.rows.row(0)
        line = self.rows.lines[0]
        names = [one_line(cell) for cell in cells]
        if self._are_groups(0):
            self.rows = self.rows[1:]
            line = self.rows.lines[0]
            names = _grouped(cells, self.rows.row(0))
            self.notes.append(f"Read line {line} as the second line of the header")
        self.rows = self.rows[1:]
        self._set_aside(self._repeats_of(cells), "a repeat of the header")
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
        positions = np.flatnonzero((self.rows.widths == len(cells)) & among(self.rows.text(0), cells[:1]))
        for j, cell in enumerate(cells[1:], 1):
            if not len(positions):
                break
            positions = positions[among(self.rows[positions].text(j), [cell])]
        return positions

    def _is_rule(self) -> bool:
        """Whether the next row is a line of dashes, as in Markdown."""
        return all(_RULE.fullmatch(cell) for cell in self.rows.row(0) if cell) and not self._likeness(0).values

    def _are_units(self, position: int) -> bool:
        """Whether a row has no value of its columns, and has mostly units above numbers, or a dash for no unit."""
        words = [self.judge.fold(cell) for cell in self.rows.row(position, SAMPLE_COLUMNS) if cell]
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
        """Whether the next row has no value of its columns, and has several words above numbers, or is mostly empty.

        A mostly empty row needs a word that cannot be data. A new word among others may be a rare category.
        """
        cells = self.rows.row(0)
        if len(cells) != len(names) or any(map(_STANDALONE_NUMBER.search, cells)):
            return False
        likeness = self._likeness(0)
        new = sum(cell not in ("", name) for cell, name in zip(cells, names))
        if likeness.like_data:
            return False
        misplaced = len(likeness.labels) + likeness.non_answers
        return len(likeness.labels) > 1 or (misplaced > 0 and 2 * new < self.columns_in_use)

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


def _has_number_among_words(cell: str) -> bool:
    """Whether a cell is like about 5, which is more often a mistyped value than a name."""
    return bool(_STANDALONE_NUMBER.search(cell)) and kind_of_cell(cell) is Kind.CATEGORIES


def _has_repeats(names: list[str]) -> bool:
    filled = [name for name in names if name]
    return len(set(filled)) < len(filled)


def _grouped(upper: list[str], lower: list[str]) -> list[str]:
    """The names from two lines, where an upper one holds until the next."""
    names = []
    group = ""
    for above, name in itertools.zip_longest(upper, lower, fillvalue=""):
        group = above or group
        names.append(_joined(one_line(group), one_line(name)) if above or name else "")
    return names


def _joined(upper: str, lower: str) -> str:
    return upper if upper == lower else f"{upper} {lower}".strip()
