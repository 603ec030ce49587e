"""How a row compares with those below it, which tells names and units from data."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from epicurus.models.data.polarity import says_yes

from .cells import NO_VALUE, fold
from .grid import Grid
from .values.kinds import Kind, kind_of_cell

SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 60
"""A row is judged against this much of the table below it."""

_MOSTLY = 0.7
"""The share of numbers or dates from which a column counts as numeric, although it has stray words."""

_FEWEST_FOR_RANGE = 3
_FEWEST_FOR_CATEGORIES = 6
"""How many cells it takes to show the range of a column's numbers, and to show all its categories."""

_YEARS = range(1900, 2101)
_SIMPLE_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


@dataclass
class Likeness:
    """What the cells of a row are, beside their columns.

    Of its `filled` cells, so many `values` are like those of their columns. Among these are the `numbers`, of which so
    many are `outlying`. Above numbers or dates, it has the `labels`, which are neither, and so many `blanks` such as NA
    or a dash. So many `non_answers` are other words above yes and no, and so many `strangers` are new words above
    categories that all recur.
    """

    filled: int = 0
    values: int = 0
    numbers: list[float] = field(default_factory=list)
    outlying: int = 0
    labels: list[str] = field(default_factory=list)
    blanks: int = 0
    non_answers: int = 0
    strangers: int = 0

    @property
    def like_data(self) -> int:
        """How many cells could be in a row of data."""
        return self.values + self.blanks

    @property
    def unlike_data(self) -> int:
        """How many cells could hardly be."""
        return len(self.labels) + self.non_answers + self.strangers

    def has_numbers_for_names(self) -> bool:
        """Whether the row is surely like country, 2019, 2020 or 400, 410, 420, class."""
        has_words = self.filled > self.values
        return has_words and self.like_data == self.outlying > 1 and self._is_regular()

    def may_have_numbers_for_names(self) -> bool:
        """Whether the row has some of the signs of that."""
        if not self.numbers or self.like_data > len(self.numbers):
            return False
        if self.outlying < len(self.numbers):
            return self.unlike_data > 0 and self._is_regular()
        rising = len(self.numbers) > 1 and (np.diff(self.numbers) > 0).all()
        return self._is_regular() or bool(rising and self.filled > self.values)

    def _is_regular(self) -> bool:
        """Whether the numbers are different years, or go up or down in equal steps."""
        if len(set(self.numbers)) < len(self.numbers):
            return False
        steps = np.diff(self.numbers)
        return all(map(_is_year, self.numbers)) or (len(steps) > 1 and np.allclose(steps, steps[0]))


class Judge:
    """Compares rows with their columns, and remembers what each cell is, since it meets the same cells many times."""

    def __init__(self) -> None:
        self.fold = cache(fold)
        self.kind = cache(kind_of_cell)

    def is_value(self, word: str) -> bool:
        """Whether a folded cell is a number, a date or the like."""
        return self.kind(word) is not Kind.CATEGORIES

    def likeness(self, rows: Grid, position: int, start: int | None = None) -> Likeness:
        """How a row compares with the rows from `start` on, which by default are those below it."""
        row = rows.row(position, SAMPLE_COLUMNS)
        start = position + 1 if start is None else start
        following = range(start, min(start + SAMPLE_ROWS, len(rows)))
        below = [cells for i in following if (cells := rows.row(i, SAMPLE_COLUMNS)) != row]
        likeness = Likeness()
        for j, cell in enumerate(row):
            if cell:
                column = [self.fold(cells[j]) for cells in below if j < len(cells) and cells[j]]
                self._count(likeness, self.fold(cell), column)
        return likeness

    def _count(self, likeness: Likeness, word: str, column: list[str]) -> None:
        likeness.filled += 1
        said = [other for other in column if other not in NO_VALUE]
        kinds = Counter(map(self.kind, said))
        if len(said) - kinds[Kind.CATEGORIES] <= _MOSTLY * len(said):
            if word in column:
                likeness.values += 1
            elif word not in NO_VALUE and not self.is_value(word):
                answers = {says_yes(other) for other in said} == {True, False}
                likeness.non_answers += answers and says_yes(word) is None
                likeness.strangers += not answers and _all_recur(said)
        elif word in NO_VALUE:
            likeness.blanks += 1
        elif word in column or self._fits(word, kinds):
            likeness.values += 1
            for number in _simple_numbers([word]):
                likeness.numbers.append(number)
                likeness.outlying += _is_outlying(number, _simple_numbers(said))
        else:
            likeness.labels.append(word)

    def _fits(self, word: str, kinds: Counter[Kind]) -> bool:
        """Whether a cell could be in a numeric column. A date or a time above nothing but numbers is a name."""
        return self.kind(word) is Kind.NUMBERS or (self.is_value(word) and set(kinds) != {Kind.NUMBERS})


def _all_recur(words: list[str]) -> bool:
    """Whether a column is unlikely to have a word besides these. If one occurs only once, so may another."""
    return len(words) >= _FEWEST_FOR_CATEGORIES and min(Counter(words).values()) > 1


def _simple_numbers(words: list[str]) -> list[float]:
    return [float(word.replace(",", ".")) for word in words if _SIMPLE_NUMBER.fullmatch(word)]


def _is_year(number: float) -> bool:
    return number.is_integer() and int(number) in _YEARS


def _is_outlying(number: float, column: list[float]) -> bool:
    """Whether a number is a year above numbers that are not, or is further from them than they are from each other."""
    if _is_year(number) and 2 * sum(map(_is_year, column)) < len(column):
        return True
    if len(column) < _FEWEST_FOR_RANGE:
        return False
    spread = max(column) - min(column)
    return not min(column) - spread <= number <= max(column) + spread
