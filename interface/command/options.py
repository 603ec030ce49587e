"""The command's options, and the data and prior that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from epicurus.examples import example_table
from epicurus.models.data.frames import listing
from epicurus.models.data.labels import labels_in
from epicurus.models.data.polarity import opposite, says_yes
from epicurus.models.errors import EpicurusError
from epicurus.models.priors.base import Prior
from epicurus.models.priors.penalties import Complexity, DescriptionLength, Uniform
from epicurus.reading.cells import fold
from epicurus.reading.table import FileTable, read_table


@dataclass(frozen=True)
class Options:
    file: str | None = None
    example: str | None = None
    target: str | None = None
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    sheet: str | None = None
    header: bool | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    budget: float | None = None
    memory: float | None = None
    family: str | None = None
    noise: float | None = None
    prior: str | None = None
    penalty: float | None = None
    predict: str | None = None
    report: str | None = None
    output: str | None = None
    top: int = 5
    depth: int | None = None
    thresholds: int | None = None
    regression: bool | None = None
    explain: bool | None = None
    max_parents: int | None = None
    interventions: str | None = None
    score: str | None = None
    ess: float | None = None
    require: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    samples: int | None = None
    input: tuple[str, ...] = ()
    trials: str | None = None
    likelihood: str | None = None
    direction: str | None = None
    order: int | None = None
    force: tuple[str, ...] = ()
    max_size: int | None = None

    @cached_property
    def table(self) -> FileTable:
        if (self.file is None) == (self.example is None):
            raise EpicurusError("give either a FILE or --example NAME")
        if self.file is None:
            frame = example_table(str(self.example))
            note = f"Example {self.example}: {len(frame):,} rows and {frame.shape[1]} columns"
            return FileTable(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), (note,))
        settings = {name: getattr(self, name) for name in ("sheet", "header", "decimal", "dayfirst", "categorical")}
        return read_table(self.file, **settings)

    def new_rows(self) -> FileTable:
        return read_table(str(self.predict), decimal=self.decimal, dayfirst=self.dayfirst, like=self.table)

    @property
    def limits(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("budget", "memory") if getattr(self, name) is not None}

    def chosen_prior(self) -> Prior | None:
        if self.penalty is not None:
            if self.prior not in (None, "complexity"):
                raise EpicurusError(f"--penalty sets the complexity prior, so it cannot go with --prior {self.prior}")
            return Complexity(self.penalty)
        priors = {"uniform": Uniform(), "complexity": Complexity(), "description-length": DescriptionLength()}
        return priors.get(str(self.prior))

    def positive_among(self, y: pd.Series) -> Any:
        """The label that --positive spells."""
        if self.positive is None:
            return None
        labels = labels_in(y)
        labels += [opposite(labels[0])] if len(labels) == 1 and opposite(labels[0]) is not None else []
        wanted = fold(self.positive)
        matches = [label for label in labels if str(label) == self.positive]
        matches += [label for label in labels if wanted in (fold(str(label)), fold(str(label)).removesuffix(".0"))]
        matches += [label for label in labels if says_yes(wanted) is not None and says_yes(label) == says_yes(wanted)]
        if not matches and len(labels) > 1:
            raise EpicurusError(f"--positive {self.positive} is not one of the labels {listing(labels)}")
        return matches[0] if matches else self.positive
