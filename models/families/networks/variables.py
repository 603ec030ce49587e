"""The columns of a network's table, and the prediction of one of them from the others."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.attributes import MOST_CATEGORIES, Attributes, is_continuous, read_attribute
from epicurus.models.data.frames import Data, as_frame, labelled_like, listing, plain, with_columns
from epicurus.models.data.labels import Labels, Measure, read_numbers
from epicurus.models.data.numeric import numeric_scale, origin_of
from epicurus.models.data.scales import Scale
from epicurus.models.distributions import Prediction, mixture_moments
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

LogRow = Callable[[Tensor], Tensor]
"""From whole encoded rows to the log probability of each as one more row."""

NODES_A_SIDE = 120
NODE_SPACING = 0.075
"""A continuous value is integrated out at sinh(k · spacing) standard deviations, for k up to 120 on either side: out to
4,000 of them, in steps that leave an error far below 1e-7."""

ON_MISSING = "BGe cannot use that, so fill it in, drop the row, or use BDeu(), for which it is a state of its own"


class Fillings(NamedTuple):
    """New rows, completed with each value of the column to predict.

    `rows` is rows × values × variables. `log_widths` is the log of the stretch that each value stands for.
    """

    column: int
    rows: Tensor
    log_widths: Tensor

    def log_masses(self, log_row: LogRow) -> Tensor:
        """The log probability of each value together with the rest of its row: rows × values."""
        if not len(self.rows):
            return double(self.rows[..., 0])
        return log_row(self.rows.flatten(0, 1)).view(self.rows.shape[:2]) + self.log_widths


class StatePrediction(Categorical):
    """The distribution of a discrete variable in each row: a torch `Categorical` that knows the variable's states.

    Attributes
    ----------
    probs : Tensor
        Of shape (rows, states).
    classes : list
        The states, in that order.

    Examples
    --------
    >>> table = pd.DataFrame({"sky": ["sun", "rain"] * 10, "road": ["dry", "wet"] * 10})
    >>> prediction = ep.infer(ep.Model(ep.Networks()), table).predict({"road": ["wet"]})
    >>> prediction.classes, prediction.probs.numpy().round(2)
    (['rain', 'sun'], array([[0.98, 0.02]]))
    """

    def __init__(self, logits: Tensor, classes: list[Hashable]) -> None:
        super().__init__(logits=logits, validate_args=False)
        self.classes = classes

    def expand(self, batch_shape: Sequence[int], _instance: Distribution | None = None) -> "StatePrediction":
        return StatePrediction(self.logits.expand(*batch_shape, -1), self.classes)


class TimePrediction(Prediction):
    """The distribution of a date, a duration, a time of day or a period in each row.

    `mean` and `stddev` are in seconds, counted from 1970 for dates and from midnight for times of day; for periods
    they count periods since 1970. `log_prob` takes such numbers, or one value of the column's own kind for each row.

    Examples
    --------
    >>> table = pd.DataFrame({"km": [1.0, 2.1, 2.9], "time": pd.to_timedelta([10, 20, 30], "min")})
    >>> prediction = ep.infer(ep.Model(ep.Networks()), table).predict({"km": [2.0]})
    >>> prediction.mean.round().tolist(), str(prediction.expected[0])
    ([1200.0], '0 days 00:20:00')
    """

    def __init__(self, of_numbers: Prediction, scale: Scale) -> None:
        (rows,) = of_numbers.batch_shape
        super().__init__(
            rows, lambda: (of_numbers.mean, of_numbers.variance), of_numbers.log_prob, lambda n: of_numbers.sample((n,))
        )
        self._scale = scale

    @property
    def expected(self) -> pd.Index:
        """Each row's `mean` as a value of the column's own kind."""
        return self._scale.decode(self.mean.numpy() - origin_of(self._scale))

    def log_prob(self, value: Data | float) -> Tensor:
        values = np.asarray(plain(value))
        if values.dtype.kind not in "iuf":
            values = origin_of(self._scale) + self._scale.encode_finite(pd.Series(values, name="value"))
        return super().log_prob(values)


class Variables(Labels):
    """A network's label is a whole row."""

    dtype: ClassVar[torch.dtype]

    @property
    @abstractmethod
    def names(self) -> list[Hashable]:
        """The columns' names."""

    @property
    def predicted(self) -> Literal["row"]:
        return "row"

    @abstractmethod
    def _encode_column(self, variable: int, column: pd.Series) -> np.ndarray:
        """One variable's cells as numbers."""

    def _encode_columns(self, frame: pd.DataFrame) -> Tensor:
        """Rows × variables, with zeros for a variable that the frame lacks."""
        columns = torch.zeros(len(self.names), len(frame), dtype=self.dtype)
        for name, column in frame.items():
            variable = self.names.index(name)
            columns.numpy()[variable] = self._encode_column(variable, column)
        return columns.T

    def encode(self, y: Data) -> Tensor:
        return self._encode_columns(with_columns(y, self.names))

    def _encode_others(self, x: Data) -> tuple[int, Tensor]:
        """The column to predict, which is the one that x lacks or else the last; and x with zeros in that column."""
        labelled = labelled_like(x, self.names)
        frame = as_frame(x) if labelled is None else labelled
        absent = [j for j, name in enumerate(self.names) if name not in frame.columns]
        column = absent[0] if len(absent) == 1 else len(self.names) - 1
        others = [name for j, name in enumerate(self.names) if j != column]
        has_names = len(absent) <= 1
        return column, self._encode_columns(frame[others] if has_names else with_columns(x, others))

    @abstractmethod
    def fillings(self, x: Data, y: Tensor) -> Fillings:
        """The ways to complete the new rows x, given the training table."""

    @abstractmethod
    def prediction(self, fillings: Fillings, log_row: LogRow) -> Distribution:
        """The distribution of the filled column, given the rest of each row."""

    @abstractmethod
    def expectation(self, fillings: Fillings, chances: Tensor) -> Tensor:
        """What is reported of probabilities over the fillings, ... × rows × values: themselves, or their mean."""


@dataclass(frozen=True, eq=False)
class States(Variables):
    """Discrete variables. "Missing" is a state of any column that has missing values."""

    attributes: Attributes
    dtype = torch.int32

    @classmethod
    def of(cls, table: pd.DataFrame, bins: int) -> Self:
        """The states of a training table, with a continuous column cut into `bins`."""
        attributes = []
        for _, column in table.items():
            most_values = bins if is_continuous(column) else MOST_CATEGORIES
            attributes.append(read_attribute(column, bins, most_values))
        return cls(Attributes(attributes))

    @property
    def names(self) -> list[Hashable]:
        return self.attributes.names

    @property
    def measure(self) -> Measure:
        states = " × ".join(map(str, self.levels))
        return Measure(detail=tuple(self.attributes), subject=f"the table in its own {states} states")

    @property
    def levels(self) -> list[int]:
        """The number of states of each variable. A table with no rows has one."""
        return [max(attribute.levels, 1) for attribute in self.attributes]

    def states(self, variable: int) -> list[Hashable]:
        """A variable's states in the user's terms."""
        attribute = self.attributes[variable]
        return [attribute.value(level) for level in range(attribute.levels)]

    def _encode_column(self, variable: int, column: pd.Series) -> np.ndarray:
        return self.attributes[variable].encode(column)

    def fillings(self, x: Data, y: Tensor) -> Fillings:
        column, others = self._encode_others(x)
        states = torch.arange(self.levels[column])
        rows = others[:, None].repeat(1, len(states), 1)
        rows[..., column] = states
        return Fillings(column, rows, double(0.0))

    def prediction(self, fillings: Fillings, log_row: LogRow) -> StatePrediction:
        return StatePrediction(fillings.log_masses(log_row), self.states(fillings.column))

    def expectation(self, fillings: Fillings, chances: Tensor) -> Tensor:
        return chances

    def best_guess(self, prediction: Distribution) -> np.ndarray:
        of_states = narrow(prediction, StatePrediction)
        return pd.Series(of_states.classes).to_numpy()[of_states.probs.argmax(-1).numpy()]


@dataclass(frozen=True, eq=False)
class Measurements(Variables):
    """Continuous variables, each encoded as (its number on its scale - centre) / spread."""

    columns: list[Hashable]
    scales: list[Scale]
    centres: list[float]
    spreads: list[float]
    dtype = torch.float64

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """The means and standard deviations of a training table."""
        scales = [numeric_scale(column) for _, column in table.items()]
        units = [read_numbers(scale.encode_finite(table[name], ON_MISSING)) for name, scale in zip(table, scales)]
        return cls(list(table.columns), scales, [each.location for each in units], [each.scale for each in units])

    @property
    def names(self) -> list[Hashable]:
        return self.columns

    @property
    def measure(self) -> Measure:
        # A union encodes new rows once for all its parts, so their units must agree too.
        units = tuple(zip(self.columns, self.scales, self.centres, self.spreads))
        return Measure(density=True, detail=units, subject=f"the columns {listing(self.columns)} in their own units")

    def _encode_column(self, variable: int, column: pd.Series) -> np.ndarray:
        numbers = self.scales[variable].encode_finite(column, ON_MISSING)
        return (numbers - self.centres[variable]) / self.spreads[variable]

    def _location(self, variable: int) -> float:
        """The user's number for a variable's centre."""
        return origin_of(self.scales[variable]) + self.centres[variable]

    def fillings(self, x: Data, y: Tensor) -> Fillings:
        """Nodes of the trapezoid rule, close together around the regression on all other columns and far apart beyond.

        No graph predicts more sharply than that regression, and the rule converges geometrically.
        """
        column, others = self._encode_others(x)
        # The regression is that of the complete graph under the default BGe().
        deviations = y - y.sum(0) / (len(y) + 1)
        precision = (deviations.T @ deviations + torch.eye(y.shape[1]) / 2).inverse()[column]
        means = -(others @ precision) / precision[column]
        sd = (precision[column] * (len(y) + 2)).rsqrt()

        # With few rows, Student's tails are heavy, so the nodes reach up to three times as far in their logarithm.
        spacing = NODE_SPACING * (1 + 8 / (len(y) + 4))
        steps = torch.arange(-NODES_A_SIDE, NODES_A_SIDE + 1, dtype=torch.float64) * spacing
        rows = others[:, None].repeat(1, len(steps), 1)
        rows[..., column] = means[:, None] + sd * steps.sinh()
        widths = self.spreads[column] * sd * spacing * steps.cosh()
        return Fillings(column, rows, widths.log())

    def _values(self, fillings: Fillings) -> Tensor:
        """The filled values in the user's units: rows × values."""
        column = fillings.column
        return self._location(column) + self.spreads[column] * fillings.rows[..., column]

    def prediction(self, fillings: Fillings, log_row: LogRow) -> Prediction:
        column = fillings.column
        log_masses = fillings.log_masses(log_row)

        def moments() -> tuple[Tensor, Tensor]:
            return mixture_moments(log_masses.softmax(-1).T, self._values(fillings).T, double(0.0))

        def log_prob(value: Tensor) -> Tensor:
            rows = fillings.rows[:, 0].clone()
            rows[:, column] = (value - self._location(column)) / self.spreads[column]
            return log_row(rows) - log_masses.logsumexp(-1)

        def sample(n: int) -> Tensor:
            raise EpicurusError("a continuous variable's prediction has a mean, a variance and a density, but no draws")

        of_numbers = Prediction(len(fillings.rows), moments, log_prob, sample)
        scale = self.scales[column]
        return of_numbers if scale.kind == "numbers" else TimePrediction(of_numbers, scale)

    def expectation(self, fillings: Fillings, chances: Tensor) -> Tensor:
        return (chances * self._values(fillings)).sum(-1)

    def best_guess(self, prediction: Distribution) -> np.ndarray:
        if isinstance(prediction, TimePrediction):
            return prediction.expected.to_numpy()
        return super().best_guess(prediction)
