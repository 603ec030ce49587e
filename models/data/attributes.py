"""The one encoder of tables: each column becomes an attribute with a few numbered levels."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from epicurus.models.errors import EpicurusError, OverBudget

from .frames import as_frame, ordered, with_columns

MOST_VALUES = 1000


@dataclass(frozen=True)
class Attribute:
    """A column's levels: its `values`, or the intervals between its `cuts`.

    If the training rows had gaps, "missing" is one more level. A value that has no level gets the code `levels`,
    which equals none of them and is above them all.
    """

    name: Hashable
    values: tuple[Any, ...] = ()
    cuts: tuple[float, ...] | None = None
    ordered: bool = False
    gaps: bool = False
    dates: bool = False

    @property
    def known(self) -> int:
        """The number of levels other than "missing"."""
        return len(self.values) if self.cuts is None else len(self.cuts) + 1

    @property
    def levels(self) -> int:
        return self.known + self.gaps

    def encode(self, column: pd.Series) -> np.ndarray:
        if self.cuts is not None:
            numbers = numbers_of(column, self.dates)
            codes = numbers > self.cuts[0] if len(self.cuts) == 1 else np.searchsorted(self.cuts, numbers)
            return np.where(np.isnan(numbers), self.known, codes)
        codes, seen = pd.factorize(column)
        level = {value: code for code, value in enumerate(self.values)}
        if self.values and all(isinstance(value, int | float) for value in self.values):
            seen = [_number_if_possible(value) for value in seen]
        return np.array([level.get(value, self.levels) for value in seen] + [self.known])[codes]

    def value(self, level: int) -> Any:
        """A level in the user's terms: a value, an interval as text, or None for "missing"."""
        if level == self.known:
            return None
        if self.cuts is None:
            return self.values[level]
        bounds = [f"> {self.bound(level - 1)}"] * (level > 0)
        if level < len(self.cuts):
            bounds.append(f"<= {self.bound(level)}")
        return ", ".join(bounds) or "any number"

    def bound(self, level: int) -> str:
        """The upper end of a level of an ordered attribute."""
        if self.cuts is None:
            return str(self.values[level])
        return show_number(self.cuts[level], self.dates)

    def describe(self, level: int) -> str:
        if level == self.known:
            return f"{self.name} is missing"
        if self.cuts is None:
            return f"{self.name} = {self.values[level]}"
        if 0 < level < len(self.cuts):
            return f"{self.bound(level - 1)} < {self.name} <= {self.bound(level)}"
        return f"{self.name} {self.value(level)}" if self.cuts else f"{self.name} is not missing"


def _number_if_possible(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def show_number(number: float, dates: bool = False) -> str:
    return str(pd.Timestamp(round(number), unit="s")).removesuffix(" 00:00:00") if dates else f"{number:.12g}"


def kind_of(column: pd.Series) -> str:
    """One of "numbers", "dates" and "categories"."""
    kind = column.dtype.kind
    if kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        inferred = pd.api.types.infer_dtype(column)
        if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
            return "numbers"
        return "dates" if inferred in ("date", "datetime", "datetime64") else "categories"
    if kind == "c":
        raise EpicurusError(f"Complex data not supported (column {column.name!r})")
    return "numbers" if kind in "iuf" else "dates" if kind == "M" else "categories"


def is_continuous(column: pd.Series) -> bool:
    """Whether a column measures something, as opposed to holding a few codes."""
    if kind_of(column) != "numbers":
        return kind_of(column) == "dates"
    known = numbers_of(column.dropna())
    distinct = np.unique(known)
    whole = (distinct == distinct.round()).all()
    return len(distinct) > 2 and (not whole or len(distinct) > 30 or len(distinct) > max(10, len(known) / 4))


def numbers_of(column: pd.Series, dates: bool = False) -> np.ndarray:
    """A column as floats with NaN for gaps. Dates are seconds since 1970."""
    try:
        if dates:
            column = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            return np.asarray(column.to_numpy(), dtype=np.float64)
        return pd.to_numeric(column.astype(object)).to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise EpicurusError(f"column {column.name!r} must hold {'dates' if dates else 'numbers'}: {error}") from None


def quantile_cuts(numbers: np.ndarray, gaps: np.ndarray, bins: int) -> tuple[float, ...]:
    """At most bins - 1 cuts that share out sorted numbers evenly. `gaps` are the places where the value rises."""
    if len(gaps) >= bins:
        wanted = len(numbers) * np.arange(1, bins) / bins
        gaps = gaps[np.unique(np.searchsorted((gaps[1:] + gaps[:-1]) / 2, wanted))]
    pairs = zip(numbers[gaps - 1].tolist(), numbers[gaps].tolist())
    return tuple(
        middle if (middle := max(low, -1e308) / 2 + high / 2) < high and middle >= low else low for low, high in pairs
    )


def read_attribute(column: pd.Series, bins: int, few: int = 0) -> Attribute:
    """The attribute of a training column. Numbers with at most `few` distinct values are taken as categories."""
    name, kind = column.name, kind_of(column)
    if kind != "categories":
        numbers = np.sort(numbers_of(column, kind == "dates"))
        known = numbers[: np.searchsorted(numbers, np.nan)]
        rises, gaps = (known[1:] != known[:-1]).nonzero()[0] + 1, len(known) < len(numbers)
        if len(rises) >= few or kind == "dates":
            return Attribute(
                name, cuts=quantile_cuts(known, rises, bins), ordered=True, gaps=gaps, dates=kind == "dates"
            )
        values = [int(value) if value.is_integer() else value for value in np.unique(known).tolist()]
        return Attribute(name, tuple(values), ordered=True, gaps=gaps)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Attribute(name, tuple(column.cat.categories.tolist()), ordered=column.cat.ordered, gaps=column.hasnans)
    try:
        codes, seen = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"each argument must be a string or a number, but column {name!r} has an {error}") from None
    if len(seen) > MOST_VALUES:
        raise OverBudget(
            f"column {name!r} has {len(seen):,} different values, and the limit is {MOST_VALUES:,}: "
            "drop it if it is an identifier, or group its values"
        )
    return Attribute(name, tuple(ordered(seen)), gaps=bool((codes < 0).any()))


class Attributes(tuple[Attribute, ...]):
    """The attributes of a table."""

    @classmethod
    def of(cls, x: Any, bins: int, few: int = 0) -> "Attributes":
        return cls(read_attribute(column, bins, few) for _, column in as_frame(x).items())

    @property
    def names(self) -> list[Hashable]:
        return [attribute.name for attribute in self]

    def encode(self, x: Any) -> torch.Tensor:
        """The level of each attribute in each row: rows × attributes."""
        frame = with_columns(x, self.names)
        codes = np.empty((len(self), len(frame)), dtype=np.int32)
        for j, (_, column) in enumerate(frame.items()):
            codes[j] = self[j].encode(column)
        return torch.from_numpy(codes).T


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of a table of codes, and the position among them of each row."""
    key, room = np.zeros(len(codes), np.int64), 1
    for column in codes.T:
        radix = int(column.max(initial=0)) + 1
        if room * radix >= 2**62:
            key, room = pd.factorize(key)[0], len(codes)
        key, room = key * radix + column, room * radix
    _, first, position = np.unique(key, return_index=True, return_inverse=True)
    return codes[first], position
