"""The library's messages in the command's terms: options for its settings, and the file's lines for its rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import listing
from epicurus.models.errors import EmptyVersionSpace, EpicurusError

from .options import Options

ADVICE = {
    "(positive=...)": "(--positive LABEL)",
    ", or declare the classes with a pandas Categorical": "",
    "with LabelNoise(), or use a larger space": "by leaving out --noise",
    "a smaller max_depth": "a smaller --depth",
    "or fewer thresholds": "or fewer --thresholds",
    "a smaller max_size": "a smaller --max-size",
    "a smaller max_parents": "a smaller --max-parents",
    ": leave out the others": ": choose with --input COLUMN",
    "with posterior.draws(n)": "with --samples N",
    "it with posterior.draws().": "it in Python, with posterior.draws().",
    "ep.sample": "--sample",
    "ask with query(...)": "ask with --query COLUMN",
    "or take more draws": "or raise --samples",
    "map() alone": "the MAP alone",
    "use BDeu()": "use --score bdeu",
    'use missing="state"': "use --missing state",
    'missing="draw"': "--missing draw",
    "tiers, or at most": "--tier, or at most",
    'use missing="drop"': "use --missing drop",
    "out the columns that lack them": "out the columns that lack them (--ignore COLUMN)",
    "use Normal()": "use --regression",
    "set max_size": "set --max-size",
    "name likelihood=GPrior()": "add --likelihood g-prior",
    "raise the budget setting": "raise --budget",
    "raise the memory setting": "raise --memory",
}
"""Whole phrases, never a setting's bare name: a column may well be called max_depth."""

SETTINGS = {
    "max_depth": "--depth",
    "thresholds": "--thresholds",
    "trees": "--trees",
    "max_size": "--max-size",
    "max_parents": "--max-parents",
    "ess": "--ess",
    "samples": "--samples",
    "sweeps": "--sweeps",
    "seed": "--seed",
    "nats": "--penalty",
    "budget": "--budget",
    "memory": "--memory",
}
"""A setting that is out of its range is named first, in a message that goes on with " must be "."""


def name_lines(lines: Sequence[int]) -> str:
    """Some lines of a file, such as "line 5" or "lines 5, 9"."""
    return f"line {lines[0]}" if len(lines) == 1 else f"lines {listing(lines)}"


@dataclass(frozen=True)
class Wording:
    """Restates what the library says about some rows.

    `lines` has the line of each row that the library was given. `file` is named if it is not the one learnt from.
    The user's own words are those in `options` and `tables`.
    """

    options: Options
    tables: Sequence[pd.DataFrame]
    lines: pd.Index
    file: str | None = None

    def for_new_rows(self, rows: pd.DataFrame) -> Self:
        """The wording for these rows of the file that --predict names."""
        return replace(self, tables=[*self.tables, rows], lines=rows.index, file=self.options.predict)

    @contextmanager
    def restating(self) -> Iterator[None]:
        """Restate any error that the library raises inside."""
        try:
            yield
        except EpicurusError as error:
            raise EpicurusError(self.of_error(error)) from None

    def of_error(self, error: EpicurusError) -> str:
        """An error's message."""
        if isinstance(error, EmptyVersionSpace):
            return self.of_text(self.by_line(str(error)))
        if isinstance(error, RowError):
            line = name_lines([self.lines[error.position]])
            return self.of_text(error.restate(line if self.file is None else f"{line} of {self.file}"))
        return self.of_text(str(error))

    def by_line(self, sentence: str) -> str:
        """A sentence about an empty version space. It has none of the user's words, and its only numbers are rows."""
        numbered = re.sub(r"\d+", lambda row: str(self.lines[int(row[0]) - 1]), sentence)
        return re.sub(r"\brow(?=s? \d)", "line", numbered)

    def of_text(self, message: str) -> str:
        """A message with options for settings. A phrase that is also in the user's own words is left as it is."""
        subject, _, _ = message.partition(" must be ")
        if subject in SETTINGS:
            message = SETTINGS[subject] + message.removeprefix(subject)
        for python, shell in ADVICE.items():
            if python in message and not any(python in words for words in self._own_words()):
                message = message.replace(python, shell)
        return message

    def _own_words(self) -> Iterator[str]:
        yield from map(str, vars(self.options).values())
        for table in self.tables:
            for name, column in table.items():
                yield str(name)
                yield from map(str, column.astype("category").cat.categories)
