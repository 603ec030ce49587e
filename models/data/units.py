"""Estimates of a numeric column, in the user's terms."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .columns import scale_of
from .numeric import origin_of
from .printing import show_number, show_value
from .scales import Scale
from .times import DurationScale, PeriodScale

MARGINS_PER_SPREAD = 10
"""A time is rounded by at most a tenth of the spread around it."""


@dataclass(frozen=True)
class Units:
    """What the numbers of a column stand for: themselves, or values of the scale `time`.

    Those are in seconds, from 1970 for dates and from midnight for times of day, or in periods from 1970.
    """

    time: Scale | None = None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """The units of a training column."""
        scale = scale_of(column)
        return cls(None if scale is None or scale.kind == "numbers" else scale)

    @property
    def name(self) -> str:
        """What the numbers of a time count."""
        return "periods" if isinstance(self.time, PeriodScale) else "seconds"

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """The values that some finite numbers stand for."""
        return numbers if self.time is None else self.time.decode(numbers - origin_of(self.time)).to_numpy()

    def value(self, number: float) -> Hashable:
        """The value that one number stands for."""
        if self.time is None or not math.isfinite(number):
            return number
        return self.time.decode(np.array([number - origin_of(self.time)]))[0]

    @property
    def of_spreads(self) -> "Units":
        """The units of a distance between values: a duration, or else a number."""
        return Units() if self.time is None or isinstance(self.time, PeriodScale) else Units(DurationScale())

    def show(self, number: float, spread: float, digits: int = 4) -> str:
        """An estimate, as finely as its spread calls for. A number has at least `digits` significant digits."""
        if self.time is None or not math.isfinite(number):
            return show_number(number, digits, spread)
        if not 0 < spread < math.inf:
            return show_value(self.value(number))
        return show_value(self.time.rounded(number - origin_of(self.time), spread / MARGINS_PER_SPREAD))

    def show_spread(self, spread: float, digits: int) -> str:
        """A standard deviation, as a rounded duration or a number of `digits` significant digits."""
        text = self.of_spreads.show(spread, spread, digits)
        return f"{text} periods" if isinstance(self.time, PeriodScale) else text


AS_NUMBERS = Units()
"""The units of a column that holds no times."""
