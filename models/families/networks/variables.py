"""The columns of a network's table, and the prediction of one of them from the others."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.attributes import Attributes, is_continuous, numbers_of, read_attribute
from epicurus.models.data.frames import as_frame, with_columns
from epicurus.models.data.labels import Labels, Measure, read_numbers
from epicurus.models.distributions import Prediction
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double

LogNext = Callable[[Tensor], Tensor]
"""From whole encoded rows to the log probability of each as one more row."""


class Variables(Labels):
    names: list[Any]

    @property
    def predicted(self) -> Literal["row"]:
        return "row"

    def best_guess(self, prediction: Any) -> np.ndarray:
        if hasattr(prediction, "classes"):
            return pd.Series(prediction.classes).to_numpy()[prediction.probs.argmax(-1).numpy()]
        return prediction.mean.numpy()

    def missing(self, x: Any) -> tuple[int, pd.DataFrame]:
        """The column to predict, which is the one that x lacks or else the last, and x with a stand-in for it."""
        frame = as_frame(x)
        absent = [j for j, name in enumerate(self.names) if name not in frame.columns]
        column = absent[0] if len(absent) == 1 else len(self.names) - 1
        others = [name for j, name in enumerate(self.names) if j != column]
        frame = frame[others] if len(absent) < 2 else with_columns(x, others)
        return column, frame.reindex(columns=self.names)

    @abstractmethod
    def fillings(self, x: Any, y: Tensor) -> tuple[int, Tensor, Tensor]:
        """The column to predict, the rows with each of its values (rows × values × variables), and log weights."""

    @abstractmethod
    def complete(self, x: Any, y: Tensor, log_next: LogNext) -> Distribution: ...


def _log_joint(rows: Tensor, log_next: LogNext) -> Tensor:
    return log_next(rows.flatten(0, 1)).view(rows.shape[:2]) if len(rows) else double(rows[..., 0])


@dataclass(frozen=True, eq=False)
class States(Variables):
    """Discrete variables. "Missing" is a state of any column that has gaps."""

    attributes: Attributes

    @classmethod
    def of(cls, table: pd.DataFrame, bins: int) -> States:
        read = (
            read_attribute(column, bins, few=bins if is_continuous(column) else 1000) for _, column in table.items()
        )
        return cls(Attributes(read))

    @property
    def names(self) -> list[Any]:  # type: ignore[override]
        return self.attributes.names

    @property
    def measure(self) -> Measure:
        return Measure(detail=tuple(self.attributes), subject="the table, with its own states and interventions")

    @property
    def levels(self) -> list[int]:
        return [max(attribute.levels, 1) for attribute in self.attributes]

    def encode(self, y: Any) -> Tensor:
        return self.attributes.encode(y)

    def states(self, column: int) -> list[Any]:
        return [self.attributes[column].value(level) for level in range(self.attributes[column].levels)]

    def fillings(self, x: Any, y: Tensor) -> tuple[int, Tensor, Tensor]:
        column, frame = self.missing(x)
        rows = self.encode(frame)[:, None].repeat(1, self.levels[column], 1)
        rows[..., column] = torch.arange(self.levels[column])
        return column, rows, double(0.0)

    def complete(self, x: Any, y: Tensor, log_next: LogNext) -> Distribution:
        column, rows, _ = self.fillings(x, y)
        prediction = Categorical(logits=_log_joint(rows, log_next), validate_args=False)
        vars(prediction)["classes"] = self.states(column)
        return prediction


@dataclass(frozen=True, eq=False)
class Measurements(Variables):
    """Continuous variables, encoded in standard units."""

    names: list[Any]
    locations: list[float]
    scales: list[float]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Measurements:
        units = [read_numbers(_finite(column)) for _, column in table.items()]
        return cls(list(table.columns), [each.location for each in units], [each.scale for each in units])

    @property
    def measure(self) -> Measure:
        return Measure(density=True, detail=tuple(self.names), subject="the table, with its own interventions")

    def encode(self, y: Any) -> Tensor:
        values = np.column_stack([_finite(column) for _, column in with_columns(y, self.names).items()])
        return (torch.from_numpy(values) - double(self.locations)) / double(self.scales)

    def fillings(self, x: Any, y: Tensor) -> tuple[int, Tensor, Tensor]:
        """Nodes of the trapezoid rule, close together around the regression on all other columns and far apart beyond.

        No graph predicts more sharply than that regression, and the rule converges geometrically.
        """
        column, frame = self.missing(x)
        frame[self.names[column]] = self.locations[column]
        rows, centred = self.encode(frame), y - y.sum(0) / (len(y) + 1)
        precision = (centred.T @ centred + torch.eye(y.shape[1]) / 2).inverse()[column]
        centre, spread = -(rows @ precision) / precision[column], (precision[column] * (len(y) + 2)).rsqrt()
        steps = torch.arange(-120, 121, dtype=torch.float64) * 0.075 * (1 + 8 / (len(y) + 4))
        rows = rows[:, None].repeat(1, len(steps), 1)
        rows[..., column] = centre[:, None] + spread * steps.sinh()
        return column, rows, (spread * (steps[1] - steps[0]) * steps.cosh() * self.scales[column]).log()

    def complete(self, x: Any, y: Tensor, log_next: LogNext) -> Distribution:
        column, rows, log_widths = self.fillings(x, y)
        log_masses = _log_joint(rows, log_next) + log_widths
        values, masses = self.locations[column] + self.scales[column] * rows[..., column], log_masses.softmax(-1)

        def moments() -> tuple[Tensor, Tensor]:
            mean = (masses * values).sum(-1)
            return mean, (masses * (values - mean[:, None]) ** 2).sum(-1)

        def log_prob(value: Tensor) -> Tensor:
            filled = rows[:, 0].clone()
            filled[:, column] = (value - self.locations[column]) / self.scales[column]
            return log_next(filled) - log_masses.logsumexp(-1)

        def sample(n: int) -> Tensor:
            raise EpicurusError("a continuous variable's prediction has a mean, a variance and a density, but no draws")

        return Prediction(len(rows), moments, log_prob, sample)


def _finite(column: pd.Series) -> np.ndarray:
    numbers = numbers_of(column)
    if not np.isfinite(numbers).all():
        raise EpicurusError(
            f"BGe needs a finite number in every cell, and row {np.isfinite(numbers).argmin() + 1} of {column.name!r} "
            "has none: fill or drop such rows, or use BDeu(), for which a gap is a state of its own"
        )
    return numbers
