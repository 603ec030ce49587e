"""The places along an input at which a curve has a value. Every x takes the value of its nearest knot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import kind_of, numbers_of, show_number
from epicurus.models.data.frames import ordered, with_columns
from epicurus.models.data.polarity import plain_positive
from epicurus.models.errors import EpicurusError


@dataclass(frozen=True, eq=False)
class Axis:
    """An ordered input. `categories` are its values in order, if it is not a number or a date."""

    name: Any
    knots: np.ndarray
    dates: bool = False
    categories: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, column: pd.Series, most: int, fill: bool = False, by_rank: float = 0.5) -> "Axis":
        """The distinct values as knots, or if there are too many, or with `fill`, `most` knots across their range.

        Those are evenly spaced in a blend of x and its rank, in which the rank has the share `by_rank`.
        """
        if kind_of(column) == "categories":
            categories = _in_order(column)
            return cls(column.name, np.arange(max(len(categories), 1), dtype=float), categories=categories)
        dates = kind_of(column) == "dates"
        distinct, counts = np.unique(cls(column.name, np.zeros(1), dates).positions(column), return_counts=True)
        if len(distinct) > most or (fill and len(distinct) > 1):
            rank = counts.cumsum() - counts / 2
            blend = by_rank * _share(rank) + (1 - by_rank) * _share(distinct)
            distinct = np.unique(np.interp(np.linspace(0, 1, most), blend, distinct))
        return cls(column.name, distinct if len(distinct) else np.zeros(1), dates)

    def positions(self, column: pd.Series) -> np.ndarray:
        if self.categories is None:
            values = numbers_of(column, self.dates)
        else:
            values = column.astype(object).map({value: i for i, value in enumerate(self.categories)}).to_numpy(float)
        if not np.isfinite(values).all():
            row = int(np.isfinite(values).argmin())
            raise EpicurusError(
                f"row {row + 1} has {column.iloc[row]!r} for {self.name!r}, which has no place on the curve: "
                "correct it or drop the row"
            )
        return values

    def nearest(self, column: pd.Series) -> np.ndarray:
        return np.searchsorted(self.knots[:-1] / 2 + self.knots[1:] / 2, self.positions(column))

    @property
    def gaps(self) -> Tensor:
        """The distances between the knots, over their mean. Rounding makes even spacing exactly even."""
        gaps = np.diff(_share(self.knots)) * (len(self.knots) - 1) if len(self.knots) > 1 else np.zeros(0)
        return torch.from_numpy(np.where(np.abs(gaps - 1) < 1e-9, 1.0, gaps))

    def labels(self) -> pd.Index:
        """The knots in the user's terms."""
        if self.categories is not None:
            return pd.Index(self.categories, name=self.name)
        if self.dates:
            return pd.Index(pd.to_datetime(self.knots, unit="s"), name=self.name)
        whole = (self.knots == self.knots.round()).all() and np.abs(self.knots).max() < 2**53
        return pd.Index(self.knots.astype(np.int64) if whole else self.knots, name=self.name)

    def text(self, knot: int) -> str:
        if self.categories is not None:
            return str(self.categories[knot])
        value = self.knots[knot]
        digits = 4 + int(np.log10(max(abs(value) / (np.ptp(self.knots) or 1), 1)))
        return show_number(value if self.dates or value == round(value) else float(f"{value:.{digits}g}"), self.dates)


def _share(values: np.ndarray) -> np.ndarray:
    return (values - values[0]) / (values[-1] - values[0])


def _in_order(column: pd.Series) -> tuple[Any, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return tuple(column.cat.categories.tolist())
    values = ordered(getattr(column.dtype, "categories", column.dropna().unique()))
    if len(values) > 2:
        raise EpicurusError(
            f"the values of {column.name!r} have no order: give numbers, dates or an ordered pandas Categorical"
        )
    return tuple(values[::-1] if len(values) == 2 and plain_positive(*values) == values[0] else values)


class KnotGrid(tuple[Axis, ...]):
    """The product of the axes. Its points are numbered with the last axis running fastest."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.knots) for axis in self)

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    def encode(self, x: Any) -> Tensor:
        frame = with_columns(x, [axis.name for axis in self])
        return torch.from_numpy(np.ravel_multi_index([axis.nearest(frame[axis.name]) for axis in self], self.shape))

    def labels(self) -> pd.Index:
        return self[0].labels() if len(self) == 1 else pd.MultiIndex.from_product([axis.labels() for axis in self])
