"""The user's labels, and the numbers that stand for them in the model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .attributes import numbers_of
from .errors import EpicurusError
from .frames import as_series, listing, ordered
from .polarity import opposite, plain_positive


class Labels(ABC):
    """How y is encoded. It is read from the training labels once, and then held fixed."""

    classes: tuple[Any, ...] | None = None
    settled: bool = True

    @abstractmethod
    def encode(self, y: Any) -> Tensor: ...


@dataclass(frozen=True)
class Classes(Labels):
    """Class labels. For a concept they are (negative, positive).

    With `rest`, the first class stands for every label but the second. `settled` is false while nothing says which
    of the two is positive.
    """

    classes: tuple[Any, ...] = ()
    rest: bool = False
    settled: bool = True

    def encode(self, y: Any) -> Tensor:
        codes, seen = pd.factorize(as_series(y))
        index = {label: code for code, label in enumerate(self.classes)}
        unknown = [label for label in seen if label not in index]
        if unknown and not self.rest:
            raise EpicurusError(f"the label {unknown[0]!r} is not one of {listing(self.classes)}")
        return torch.from_numpy(np.array([index.get(label, 0) for label in seen], dtype=np.int64)[codes])

    def decode(self, codes: Tensor) -> np.ndarray:
        return pd.Series(self.classes).to_numpy()[codes.cpu().numpy()]

    def reversed(self) -> "Classes":
        return replace(self, classes=self.classes[::-1])


def labels_in(y: Any) -> list[Any]:
    """The declared categories of y, or else the labels that occur in it."""
    if y is None:
        return []
    series = as_series(y)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return list(series.cat.categories.tolist())
    return ordered(series.unique())


def read_classes(y: Any, declared: Sequence[Any] = ()) -> Classes:
    """Two or more classes, none of them special."""
    found = [*declared, *(label for label in labels_in(y) if label not in declared)]
    if len(found) > 1:
        return Classes(tuple(found))
    return read_concept(y)


def read_concept(y: Any, positive: Any = None) -> Classes:
    """A positive class and a negative one."""
    found = labels_in(y)
    if len(found) == 1 and opposite(found[0]) is not None:
        found.append(opposite(found[0]))
    if positive is not None:
        others = [label for label in found if label != positive]
        if len(others) == len(found) > 1:
            raise EpicurusError(f"the positive label {positive!r} is not one of {listing(found)}")
        positive = next((label for label in found if label == positive), positive)
        return Classes((others[0], positive)) if len(others) == 1 else Classes((f"not {positive}", positive), True)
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
    positive = plain_positive(*found)
    return Classes(tuple(found), settled=False) if positive is None else read_concept(y, positive)


@dataclass(frozen=True)
class Numbers(Labels):
    """Numeric labels, with the location and the scale that priors over their values are stated in."""

    location: float = 0.0
    scale: float = 1.0

    def encode(self, y: Any) -> Tensor:
        series = as_series(y).rename("y")
        values = torch.tensor(numbers_of(series))
        if not values.isfinite().all():
            raise EpicurusError(f"row {int((~values.isfinite()).nonzero()[0]) + 1} has an infinite label")
        return values


def read_numbers(y: Any, location: float | None = None, scale: float | None = None) -> Numbers:
    """What is not declared is the labels' mean and standard deviation."""
    values = Numbers().encode([] if y is None else y)
    unit = values.abs().max().item() if values.any() else 1.0  # Squares of huge or tiny units would overflow.
    if location is None:
        location = (values / unit).mean().item() * unit if len(values) else 0.0
    if scale is None:
        scale = (values / unit).std(correction=0).item() * unit if len(values.unique()) > 1 else unit
    return Numbers(float(location), float(scale))
