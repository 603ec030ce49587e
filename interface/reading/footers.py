"""Where a table ends: totals, other summaries and notes below it."""

import re
from dataclasses import dataclass

import numpy as np

from epicurus.models.errors import EpicurusError

from .cells import NO_VALUE, fold, fold_all
from .grid import Grid
from .likeness import SAMPLE_COLUMNS, SAMPLE_ROWS, Judge
from .values.column import Conventions
from .values.kinds import Kind
from .values.numbers import read_numbers

_MOST_FOOTER_ROWS = 50
_MOST_COMPARED = 5000
"""How many cells of its column a possible note is looked for among."""

_TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum")
_AVERAGE = re.compile(r"average|mean|avg|median")
_OTHER_STATISTIC = re.compile(
    r"s\.?[de]|sem|st(d|andard)?\.? ?(dev(iation)?|err(or)?)?|var(iance)?|m(in|ax)(imum)?|range|mode|count|n|iqr|cv"
)
"""Words that alone prove nothing: SD may be South Dakota, and Max a person."""

_SENTENCE = re.compile(r".*:.*|\S+ \S+ .+|[`*].*", re.DOTALL)

_FIRST_COLUMNS = 5
"""In one of this many columns at least, a sum is larger than its terms."""

_FEWEST_TERMS = 3
_TERMS_FOR_CERTAINTY = 8
"""A sum of fewer numbers than the first is chance, as 3 is below 1 and 2. Sums of the second many in all are not."""


@dataclass(frozen=True)
class Ending:
    """The last of a table's `rows`. The whole `grid` has the empty ones too."""

    grid: Grid
    rows: Grid
    usual_width: int
    columns_in_use: int
    judge: Judge

    def first_footer(self) -> int:
        """The position at which the body ends."""
        count = len(self.rows)
        surely_body = max(count - _MOST_FOOTER_ROWS, 1)
        end = count
        while end > surely_body and (self._statistic(end - 1) or self._is_note(end - 1)):
            end -= 1
        while end < count and not self._starts_footer(end):
            end += 1
        return end - 1 if end > 1 and self._has_sums(end - 1) else end

    def _starts_footer(self, position: int) -> bool:
        """A word such as SD or Max needs an empty row above it, or another statistic below."""
        if not _OTHER_STATISTIC.fullmatch(self._statistic(position)) or self._follows_blank_line(position):
            return True
        following = self._statistic(position + 1) if position + 1 < len(self.rows) else ""
        return bool(following) and not _TOTAL.fullmatch(following)

    def _filled(self, position: int) -> list[tuple[int, str]]:
        return [(j, self.judge.fold(cell)) for j, cell in enumerate(self.rows.row(position)) if cell]

    def _statistic(self, position: int) -> str:
        """The name of a statistic, if a row has that and then only values, or else ""."""
        (j, first), *others = self._filled(position)
        name = fold(first.removesuffix(":"))
        if not any(pattern.fullmatch(name) for pattern in (_TOTAL, _AVERAGE, _OTHER_STATISTIC)):
            return ""
        only_values = all(word in NO_VALUE or self.judge.is_value(word) for _, word in others)
        return name if only_values and not self._occurs_above(first, position, j) else ""

    def _is_note(self, position: int) -> bool:
        """Whether a row is a lone text that is not a row with missing values."""
        (j, first), *others = self._filled(position)
        if others or first in NO_VALUE or self.judge.is_value(first) or self._occurs_above(first, position, j):
            return False
        if first.startswith("```"):
            return True
        if self.columns_in_use == 1:
            return False
        short = self.rows.widths[position] < self.usual_width
        return bool(short or _SENTENCE.fullmatch(first) or self._follows_blank_line(position))

    def _occurs_above(self, word: str, position: int, j: int) -> bool:
        above = self.rows[:position]
        above = above[above.filled >= min(2, self.columns_in_use)][:_MOST_COMPARED]
        return word in fold_all(above.text(j)).to_pylist()

    def _follows_blank_line(self, position: int) -> bool:
        """Whether an empty row lies between a row and the last one above it that has several cells."""
        earlier = self.grid.filled[self.grid.lines < self.rows.lines[position]]
        not_lone = earlier[earlier != 1]
        return len(not_lone) > 0 and not_lone[-1] == 0

    def _has_sums(self, position: int) -> bool:
        """Whether a row with no label has the sums of the columns above it."""
        cells = self._filled(position)[:SAMPLE_COLUMNS]
        if any(self.judge.kind(word) is not Kind.NUMBERS for _, word in cells):
            return False
        rows = self.rows[: position + 1]
        # Most last rows are ruled out by the few above them, which spares reading a whole column twice.
        if not any(_ends_with_largest(_numbers(rows[-SAMPLE_ROWS:], j)) for j, _ in cells[:_FIRST_COLUMNS]):
            return False
        terms = []
        for j, _ in cells:
            numbers = _numbers(rows, j)
            if not np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-9, atol=0):
                return False
            terms.append(np.count_nonzero(np.nan_to_num(numbers[:-1])))
        set_apart = rows.filled[-1] < self.columns_in_use or self._follows_blank_line(position)
        if not set_apart or max(terms) < _FEWEST_TERMS:
            return bool(max(terms) >= _TERMS_FOR_CERTAINTY)
        if sum(terms) < _TERMS_FOR_CERTAINTY:
            raise EpicurusError(
                f"line {rows.lines[-1]} could be an example or the total of the rows above: "
                "delete it if it is a total, or else move it up"
            )
        return True


def _numbers(rows: Grid, j: int) -> np.ndarray:
    """A column's numbers, with NaN for other cells, or throughout if they need the user's word."""
    try:
        values = read_numbers(rows.column(j, ""), Conventions(trusted="."), None).values
    except EpicurusError:
        return np.full(len(rows), np.nan)
    return values.to_numpy(dtype=float, na_value=np.nan)


def _ends_with_largest(numbers: np.ndarray) -> bool:
    sizes = np.abs(numbers)
    return bool(np.isfinite(sizes[-1]) and sizes[-1] > np.nanmax(sizes[:-1], initial=0))
