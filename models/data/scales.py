"""Scales: how the values of an ordered column are read, compared, turned into float64 and turned back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from .cells import MISSING, distinct_cells, float_type, read_number, widen
from .errors import RowError

Value = TypeVar("Value", bound=Hashable)
Real = TypeVar("Real", float, Fraction)

LARGEST_EXACT_INTEGER = 2**53
"""float64 holds every integer up to here."""
MARGINS_PER_INTERVAL = 20
"""A threshold may lie a twentieth of the interval to either side of its middle: that is the middle tenth."""
ROUNDING_ALLOWANCE = 1 + 1e-9
"""Keeps a decimal that is exactly on the edge of the middle tenth inside it, whichever way float64 rounds."""


def shortest_decimal(middle: Real, margin: Real) -> Real:
    """The decimal of fewest digits within `margin` of `middle`, and of those the nearest. Negation mirrors it."""
    # These places step by more than the window's width, so at most one such decimal is inside. One place further,
    # the nearest decimal is always inside.
    places = -math.floor(math.log10(2 * margin)) - 1
    coarse = round(middle, places)
    return coarse if abs(coarse - middle) <= margin * ROUNDING_ALLOWANCE else round(middle, places + 1)


class UnclearValue(ValueError):
    """A cell could mean several values. The message follows "which", and says what to do."""


class Scale(ABC, Generic[Value]):
    """The meaning of an ordered column, fixed from its training values by `scale_of`.

    Every method that takes a column accepts any dtype, time unit or zone, and text, and raises `RowError` for a cell
    that is no such value. Thresholds are the user's own kind of value, and are compared without going through float64.
    """

    kind: ClassVar[str]
    """What the column holds, such as "dates"."""
    expected: ClassVar[str]
    """One such value, in an error: "a date"."""

    def read(self, column: pd.Series) -> pd.Series:
        """The column as values of this scale."""
        codes, cells = distinct_cells(column)
        values: list[Value | None] = []
        for code, cell in enumerate(cells):
            try:
                is_blank = isinstance(cell, str) and not cell.strip()
                values.append(None if is_blank else self._read_cell(cell))
            except (TypeError, ValueError, OverflowError) as error:
                reason = error if isinstance(error, UnclearValue) else f"is not {self.expected}: correct it"
                row = int((codes == code).argmax())
                raise RowError(row, f"has {cell!r} for {column.name!r}, which {reason}", column.name) from None
        if (codes == MISSING).any():
            values.append(None)
        return self._column(values).take(codes).reset_index(drop=True).rename(column.name)

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """The column as float64, with NaN for missing values."""

    def encode_finite(self, column: pd.Series, advice: str = "fill it in or drop the row") -> np.ndarray:
        """`encode`, for a family that can use neither a missing value nor an infinite one."""
        numbers = self.encode(column)
        usable = np.isfinite(numbers)
        if not usable.all():
            row = int(usable.argmin())
            what = "a missing value (NaN)" if np.isnan(numbers[row]) else str(numbers[row])
            raise RowError(row, f"has {what} for {column.name!r}: {advice}", column.name)
        return numbers

    def decode(self, numbers: np.ndarray) -> pd.Index:
        """The values nearest to some finite encoded numbers."""
        return pd.Index(self._column([self._value_at(Fraction(number)) for number in numbers.tolist()]))

    def rounded(self, number: float, margin: float) -> Value:
        """The value that is shortest to write, of those within `margin` of an encoded number."""
        return self._value_at(self._shortest(Fraction(number), Fraction(margin)))

    def sort(self, column: pd.Series) -> np.ndarray:
        """The values that are not missing, in order, in the form that `thresholds` and `spacings` take."""
        return self.read(column).dropna().sort_values().array

    def thresholds(self, lows: np.ndarray, highs: np.ndarray) -> tuple[Value, ...]:
        """For each interval, the shortest value in its middle tenth, or its low end if no value lies inside."""
        return tuple(map(self._threshold, lows, highs))

    def _threshold(self, low: Value, high: Value) -> Value:
        start = self.position(low)
        end = self.position(high)
        threshold = self._value_at(self._shortest((start + end) / 2, (end - start) / MARGINS_PER_INTERVAL))
        return threshold if start < self.position(threshold) < end else low

    def intervals(self, column: pd.Series, thresholds: Sequence[Value]) -> np.ndarray:
        """How many of the thresholds each row is above. A missing value is one past the last interval."""
        values = self.read(column)
        is_known = values.notna().to_numpy()
        known = values.array[is_known]
        codes = np.full(len(values), len(thresholds) + 1)
        codes[is_known] = sum(np.asarray(known > threshold) for threshold in thresholds)
        return codes

    def spacings(self, values: np.ndarray) -> list[float]:
        """The encoded distances between some sorted values."""
        return [float(high - low) for low, high in pairwise(map(self.position, values))]

    def is_negative(self, value: Value) -> bool:
        """Whether a number or a duration is below zero. No other value in a training column is."""
        return self.position(value) < 0

    @abstractmethod
    def position(self, value: Value) -> Fraction:
        """What `encode` gives for one value, but without rounding."""

    @abstractmethod
    def _value_at(self, position: Fraction) -> Value:
        """The value nearest to a position."""

    @abstractmethod
    def _read_cell(self, cell: object) -> Value:
        """One cell as a value. Raises TypeError or ValueError if it is none."""

    @abstractmethod
    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        """The position within `margin` of `middle` whose value is shortest to write."""

    def _column(self, values: Sequence[Value | None]) -> pd.Series:
        """Values in the dtype that suits them."""
        return pd.Series(values, dtype=object)


@dataclass(frozen=True)
class NumberScale(Scale[float]):
    """Numbers, encoded as themselves. Most columns are of this kind, so its methods go straight to NumPy.

    In a comparison, a float32 is the decimal that it prints as. `encode` casts it, as `Tensor.double` does, which
    differs from that decimal by less than the float32's own precision.
    """

    kind = "numbers"
    expected = "a number"

    def read(self, column: pd.Series) -> pd.Series:
        if column.dtype.kind in "iu" and not column.hasnans:
            return column
        if column.dtype.kind in "iuf":
            return pd.Series(widen(self._floats(column)), name=column.name)
        return super().read(column)

    def _floats(self, column: pd.Series) -> np.ndarray:
        """The column as floats of its own precision."""
        dtype = column.dtype
        if dtype.kind not in "biuf":
            return super().read(column).to_numpy(np.float64, na_value=np.nan)
        if not isinstance(dtype, np.dtype):
            return column.to_numpy(float_type(column), na_value=np.nan)
        return column.values if dtype.kind == "f" else column.values.astype(np.float64)

    def encode(self, column: pd.Series) -> np.ndarray:
        return self._floats(column).astype(np.float64, copy=False)

    def decode(self, numbers: np.ndarray) -> pd.Index:
        is_whole = (numbers == numbers.round()) & (np.abs(numbers) <= LARGEST_EXACT_INTEGER)
        return pd.Index(numbers.astype(np.int64) if is_whole.all() else numbers)

    def sort(self, column: pd.Series) -> np.ndarray:
        return self.sort_floats(self._floats(column))

    def sort_floats(self, floats: np.ndarray) -> np.ndarray:
        """`sort`, for a column that is already an array of floats."""
        numbers = np.sort(floats)
        return numbers[: numbers.searchsorted(numbers.dtype.type(np.nan))]

    def thresholds(self, lows: np.ndarray, highs: np.ndarray) -> tuple[float, ...]:
        starts = widen(lows).tolist()
        thresholds = tuple(map(self._threshold, starts, widen(highs).tolist()))
        if lows.dtype == np.float64:
            return thresholds
        # Between neighbouring float32 values, a threshold could round up to the higher one.
        separates = np.array(thresholds, highs.dtype) < highs
        return tuple(np.where(separates, thresholds, starts).tolist())

    def _threshold(self, low: float, high: float) -> float:
        margin = high / MARGINS_PER_INTERVAL - low / MARGINS_PER_INTERVAL  # The width itself could overflow.
        if not 0 < margin < math.inf:
            return low
        threshold = shortest_decimal(low / 2 + high / 2, margin)
        return threshold if low < threshold < high else low

    def intervals(self, column: pd.Series, thresholds: Sequence[float]) -> np.ndarray:
        return self.intervals_of_floats(self._floats(column), thresholds)

    def intervals_of_floats(self, numbers: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
        """`intervals`, for a column that is already an array of floats."""
        if numbers.dtype == np.float64:
            bounds = np.array(thresholds)
        else:
            # Rounding the thresholds to the column's precision makes a float32 0.2 pass the test "<= 0.2".
            with np.errstate(over="ignore"):
                bounds = np.array(thresholds, numbers.dtype)
        codes = numbers > bounds[0] if len(bounds) == 1 else bounds.searchsorted(numbers)
        return np.where(np.isnan(numbers), len(bounds) + 1, codes)

    def spacings(self, values: np.ndarray) -> list[float]:
        return [high - low for low, high in pairwise(widen(values).tolist())]

    def is_negative(self, value: float) -> bool:
        return value < 0

    def position(self, value: float) -> Fraction:
        return Fraction(value)

    def _value_at(self, position: Fraction) -> float:
        return float(position)

    def _read_cell(self, cell: object) -> float:
        return read_number(cell)

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        return shortest_decimal(middle, margin)

    def _column(self, values: Sequence[float | None]) -> pd.Series:
        return pd.Series(values, dtype=np.float64 if None in values or not values else None)


@dataclass(frozen=True)
class LongIntegerScale(Scale[int | float]):
    """Integers with more digits than float64 holds, such as nanoseconds since 1970. They are encoded less `origin`."""

    origin: int
    kind = "numbers"
    expected = "a finite number"

    def encode(self, column: pd.Series) -> np.ndarray:
        return np.array([math.nan if pd.isna(value) else value - self.origin for value in self.read(column)], float)

    def is_negative(self, value: int | float) -> bool:
        return value < 0

    def position(self, value: int | float) -> Fraction:
        return Fraction(value) - self.origin

    def _value_at(self, position: Fraction) -> int:
        return round(position + self.origin)

    def _read_cell(self, cell: object) -> int | float:
        number = read_number(cell)
        return int(number) if number == int(number) else number

    def _shortest(self, middle: Fraction, margin: Fraction) -> Fraction:
        return shortest_decimal(middle + self.origin, margin) - self.origin
