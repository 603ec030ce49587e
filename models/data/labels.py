"""The user's labels, and the numbers that stand for them in the model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.counts import RowCounts, mean
from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import double, log_binomial, log_poisson
from epicurus.models.settings import narrow

from .attributes import numbers_of
from .cells import distinct_cells, find_categories, python_values
from .errors import RowError
from .frames import Data, as_frame, as_series, listing, ordered, plain
from .polarity import opposite, plain_positive
from .printing import show_value
from .units import AS_NUMBERS, Units

KINDS_IN_WORDS = {
    "labels": "",
    "improper": " that is known only up to a constant factor, as under the GPrior of Subsets",
}


@dataclass(frozen=True)
class Measure:
    """What an evidence is a probability or a density of. Two evidences can be compared only if this is the same."""

    kind: str = "labels"
    density: bool = False
    detail: Hashable = None
    subject: str = field(default="the labels", compare=False)

    def __str__(self) -> str:
        kind = KINDS_IN_WORDS.get(self.kind, f", of the kind {self.kind!r}")
        return f"a {'density' if self.density else 'probability'} of {self.subject}{kind}"


class Labels(ABC):
    """How y is encoded. It is read from the training labels once, and then held fixed."""

    classes: tuple[Hashable, ...] | None = None
    settled: bool = True
    shape: tuple[int, ...] = ()
    """The shape of one encoded label."""

    @abstractmethod
    def encode(self, y: Data) -> Tensor:
        """The user's labels as numbers, rows first."""

    @property
    def predicted(self) -> Literal["class", "number", "vector", "trial", "row"]:
        """What a prediction is of. For a network it is a whole row."""
        return "number" if self.classes is None else "class"

    @property
    def event(self) -> tuple[int, ...]:
        """The shape of the prediction for one row, where that is numeric."""
        return self.shape if self.predicted == "vector" else ()

    @property
    def measure(self) -> Measure:
        """What the evidence of these labels is a probability or a density of."""
        return Measure()

    def best_guess(self, prediction: Distribution) -> np.ndarray:
        """The most probable class of each row, or its expected value."""
        return prediction.mean.cpu().numpy()

    def require_settled(self) -> None:
        """Refuse a concept whose positive label is still open."""
        if not self.settled:
            raise EpicurusError(f"which of {self.classes} is positive? Say so with Model(..., positive=label)")


class Summable(Labels):
    """Labels that a likelihood needs only sums of."""

    @abstractmethod
    def statistics(self, y: Tensor) -> Tensor:
        """What is summed of each encoded label: rows × statistics."""

    def log_base(self, y: Tensor) -> Tensor:
        """The part of each label's log probability that no hypothesis changes."""
        return torch.zeros(y.shape[:1], dtype=torch.float64, device=y.device)


@dataclass(frozen=True)
class Classes(Summable):
    """Class labels. For a concept they are (negative, positive).

    With `rest`, the first class stands for every label but the second. `settled` is false while nothing says which
    of the two is positive.
    """

    classes: tuple[Hashable, ...] = ()
    rest: bool = False
    settled: bool = True

    def encode(self, y: Data) -> Tensor:
        series = as_series(y)
        codes, seen = distinct_cells(series)
        numbers = find_categories(seen, self.classes)
        if None in numbers and not self.rest:
            unknown = numbers.index(None)
            complaint = f"has the label {seen[unknown]!r}, which is not one of {listing(self.classes)}: correct it"
            raise RowError(int((codes == unknown).argmax()), complaint, series.name)
        return torch.from_numpy(np.array([0 if number is None else number for number in numbers], np.int64)[codes])

    @property
    def measure(self) -> Measure:
        return Measure(detail=self.classes[1], subject=f"{self.classes[1]!r} or not") if self.rest else Measure()

    def best_guess(self, prediction: Distribution) -> np.ndarray:
        return self.decode(narrow(prediction, Categorical).logits.argmax(-1))

    def decode(self, codes: Tensor) -> np.ndarray:
        """The labels that some class numbers stand for."""
        return pd.Series(self.classes).to_numpy()[codes.cpu().numpy()]

    def statistics(self, y: Tensor) -> Tensor:
        return (y[..., None] == torch.arange(len(self.classes), device=y.device)).double()


def labels_in(y: Data | None) -> list[Hashable]:
    """The declared categories of y, or else the labels that occur in it."""
    if y is None:
        return []
    series = as_series(y)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return python_values(series.cat.categories)
    _, labels = distinct_cells(series)
    # Labels joined from two sources can have both 1 and "1", which are one class.
    texts = [label for label in labels if isinstance(label, str)]
    values = [label for label in labels if not isinstance(label, str)]
    return ordered([*values, *_not_among(texts, values)])


def _not_among(labels: Sequence[Hashable], classes: Sequence[Hashable]) -> list[Hashable]:
    """The labels that are none of the classes, in any spelling."""
    if not (labels and classes):
        return list(labels)
    return [label for label, number in zip(labels, find_categories(labels, classes)) if number is None]


def read_classes(y: Data | None, declared: Sequence[Hashable] = ()) -> Classes:
    """Two or more classes, none of them special."""
    found = [*declared, *_not_among(labels_in(y), declared)]
    return Classes(tuple(found)) if len(found) > 1 else _concept_among(found, None)


def read_concept(y: Data | None, positive: Hashable = None) -> Classes:
    """A positive class and a negative one."""
    return _concept_among(labels_in(y), positive)


def _concept_among(found: list[Hashable], positive: Hashable) -> Classes:
    if len(found) == 1 and opposite(found[0]) is not None:
        found = [*found, opposite(found[0])]
    if positive is not None:
        return _with_positive(found, positive)
    if not found:
        return Classes((False, True))
    if len(found) == 1:
        raise EpicurusError(
            f"every label is {found[0]!r}, so the other class is unknown: name the positive label (positive=...), "
            "or declare the classes with a pandas Categorical"
        )
    if len(found) > 2:
        raise EpicurusError(
            f"a concept has two classes, but the labels are {listing(found)}: name the positive label (positive=...)"
        )
    says_yes = plain_positive(*found)
    return Classes(tuple(found), settled=False) if says_yes is None else _with_positive(found, says_yes)


def _with_positive(found: list[Hashable], positive: Hashable) -> Classes:
    """A concept with a given positive label. That need not occur, if the examples all have one other label."""
    others = list(found)
    (positive,) = python_values(pd.Index([positive], dtype=object, tupleize_cols=False))
    (position,) = find_categories([positive], found)
    if position is not None:
        positive = others.pop(position)
    elif len(found) > 1:
        raise EpicurusError(f"the positive label {positive!r} is not one of {listing(found)}")
    if len(others) == 1:
        return Classes((others[0], positive))
    return Classes((f"not {positive}", positive), rest=True)


@dataclass(frozen=True)
class Numbers(Summable):
    """Numeric labels, with the location and the scale that priors over their values are stated in."""

    location: float = 0.0
    scale: float = 1.0
    units: Units = AS_NUMBERS

    @property
    def measure(self) -> Measure:
        return Measure(density=True)

    def encode(self, y: Data) -> Tensor:
        series = as_series(y)
        values = torch.tensor(numbers_of(series.rename("y") if series.name is None else series))
        if not values.isfinite().all():
            row = _first(~values.isfinite())
            what = "no label" if values[row].isnan() else "an infinite label"
            raise RowError(row, f"has {what}: correct it or drop the row", series.name)
        return values

    def best_guess(self, prediction: Distribution) -> np.ndarray:
        return self.units.values(super().best_guess(prediction))

    def statistics(self, y: Tensor) -> Tensor:
        """1, the label in standard units, and its square."""
        standard = (y - self.location) / self.scale
        return torch.stack([torch.ones_like(standard), standard, standard * standard], -1)

    def log_base(self, y: Tensor) -> Tensor:
        return torch.full_like(y, -math.log(2 * math.pi) / 2 - math.log(self.scale))


@dataclass(frozen=True)
class Amounts(Numbers):
    """Numeric labels above zero, whose standard unit is `scale`. `shapes` are those that a group of them may have."""

    shapes: tuple[float, ...] = ()

    def encode(self, y: Data) -> Tensor:
        values = super().encode(y)
        if (values <= 0).any():
            row = _first(values <= 0)
            label = show_value(self.units.value(values[row].item()))
            complaint = f"has {label}, but Gamma is for labels above 0: correct it, or use Normal or Poisson"
            raise RowError(row, complaint, as_series(y).name)
        return values

    def statistics(self, y: Tensor) -> Tensor:
        """1, the label in standard units, and its logarithm."""
        return torch.stack([torch.ones_like(y), y / self.scale, y.log() - math.log(self.scale)], -1)

    def log_base(self, y: Tensor) -> Tensor:
        """What turns a density of log y into one of y."""
        return -y.log()


@dataclass(frozen=True)
class Vectors(Labels):
    """Labels that are each an array of numbers."""

    shape: tuple[int, ...] = ()

    @property
    def predicted(self) -> Literal["vector"]:
        return "vector"

    @property
    def measure(self) -> Measure:
        return Measure(density=True, detail=self.shape)

    def encode(self, y: Data) -> Tensor:
        wrong = f"y must hold numbers, with a label of the shape {self.shape} for each row"
        rows = plain(y)
        try:
            values = torch.tensor(np.array(list(map(plain, rows)) if isinstance(rows, list) else rows, np.float64))
        except (TypeError, ValueError):
            raise EpicurusError(wrong) from None
        if values.numel() and values.shape[1:] != self.shape:
            raise EpicurusError(f"{wrong}, but its shape is {tuple(values.shape)}")
        if not values.isfinite().all():
            raise RowError(int((~values.isfinite()).nonzero()[0, 0]), "lacks a number: correct it or drop the row")
        return values.reshape(len(values), *self.shape)


def units_of(labels: Labels) -> Units:
    """What the numbers that are predicted for some labels stand for."""
    return labels.units if isinstance(labels, Numbers) else AS_NUMBERS


def _first(is_wrong: Tensor) -> int:
    return int(is_wrong.nonzero()[0])


def _whole(values: Tensor, what: str) -> Tensor:
    wrong = (values < 0) | (values != values.round())
    if wrong.any():
        row = _first(wrong)
        raise RowError(row, f"has {show_value(values[row].item())}, but {what} must be whole numbers, 0 or more")
    return values


@dataclass(frozen=True)
class Counts(Summable):
    """Counts of events, with the mean that priors over their rate are centred on."""

    mean: float = 1.0

    def encode(self, y: Data) -> Tensor:
        return _whole(Numbers().encode(y), "counts")

    def statistics(self, y: Tensor) -> Tensor:
        return torch.stack([torch.ones_like(y), y], -1)

    def log_base(self, y: Tensor) -> Tensor:
        """The log probability at the rate `mean`. What is left for a hypothesis to add is then not huge."""
        return log_poisson(y, double(self.mean, y.device))


@dataclass(frozen=True, eq=False)
class Trials(Summable):
    """Successes out of trials, encoded as pairs. `trials` serves where y has the successes alone.

    `share` is about that of the successes among all the trials. It changes no answer, only how many digits it keeps.
    """

    trials: int | Data | None = None
    share: float = 0.5
    shape = (2,)

    @property
    def predicted(self) -> Literal["trial"]:
        return "trial"

    def encode(self, y: Data) -> Tensor:
        successes, trials = self._columns(y)
        wins = _whole(Numbers().encode(successes), "successes")
        if np.ndim(plain(trials)) == 0:
            trials = np.full(len(wins), trials)
        tries = _whole(Numbers().encode(trials), "trials")
        if len(tries) != len(wins):
            raise EpicurusError(f"there are {len(tries)} numbers of trials for {len(wins)} rows: put them in y")
        if (wins > tries).any():
            raise RowError(_first(wins > tries), "has more successes than trials: correct it or drop the row")
        return torch.stack([wins, tries], -1)

    def _columns(self, y: Data) -> tuple[Data, int | Data]:
        """The successes, and the trials."""
        table = plain(y)
        if isinstance(table, list | tuple) and any(map(is_list_like, table)):
            table = as_frame(table)
        if isinstance(table, pd.DataFrame | np.ndarray) and table.shape[1:] == (2,):
            frame = pd.DataFrame(table)
            return frame.iloc[:, 0], frame.iloc[:, 1]
        if self.trials is None:
            raise EpicurusError("give y two columns, successes and trials, or use Binomial(trials)")
        return table, self.trials

    def statistics(self, y: Tensor) -> Tensor:
        """Failures and successes."""
        return torch.stack([y[..., 1] - y[..., 0], y[..., 0]], -1)

    def log_base(self, y: Tensor) -> Tensor:
        """The log probability at the chance `share`. What is left for a hypothesis to add is then not huge."""
        failures, successes = self.statistics(y).unbind(-1)
        return log_binomial(successes, failures, double(self.share, y.device))

    def draw(self, chance: Tensor) -> Tensor:
        """Encoded labels, drawn with these chances of success."""
        if self.trials is None:
            raise EpicurusError("to generate successes, give the numbers of trials: Binomial(trials)")
        trials = torch.tensor(np.asarray(self.trials, float)).expand(chance.shape)
        return torch.stack([torch.binomial(trials.contiguous(), chance.contiguous()), trials], -1)


def read_numbers(
    y: Data | None, location: float | None = None, scale: float | None = None, counts: RowCounts = None
) -> Numbers:
    """What is not declared is the labels' mean and standard deviation."""
    series = as_series([] if y is None else y)
    values = Numbers().encode(series)
    unit = values.abs().max().item() if values.any() else 1.0  # Squares of huge or tiny units would overflow.
    if location is None:
        location = mean(values / unit, counts) * unit if len(values) else 0.0
    if scale is None:
        scale = _sd(values / unit, counts) * unit if len(values.unique()) > 1 else unit
    return Numbers(float(location), float(scale), Units.of(series))


def _sd(values: Tensor, counts: RowCounts) -> float:
    if counts is None:
        return values.std(correction=0).item()
    return math.sqrt(mean((values - mean(values, counts)).square(), counts))
