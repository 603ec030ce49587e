"""Ordered columns as numbers to compute with, for the families that fit slopes, weights or covariances.

As for numeric labels, a date is its seconds since 1970 in UTC, a duration its seconds, a time of day its seconds after
midnight, and a period the number of such periods since 1970.
"""

import pandas as pd

from .columns import NUMBERS, scale_of
from .scales import LongIntegerScale, Scale
from .times import DateScale, PeriodScale


def numeric_scale(column: pd.Series) -> Scale:
    """The scale of a training column that must be ordered. Truth values and text are read as numbers."""
    return scale_of(column) or NUMBERS


def origin_of(scale: Scale) -> int:
    """The number that a scale encodes as zero. Adding it last keeps the digits that tell close values apart."""
    return scale.origin if isinstance(scale, DateScale | PeriodScale | LongIntegerScale) else 0
