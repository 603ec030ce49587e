"""Numbers and lists as they stand in a sentence."""

import math
from collections.abc import Iterable

import pandas as pd

from epicurus.models.data.printing import show_number, show_percent, show_value
from epicurus.models.errors import WRITTEN_IN_FULL

MOST_NAMED = 5
WITH_A_DECIMAL = (0.01, 0.095)
"""Between these, a whole percentage would be too coarse."""


def percentage(share: float) -> str:
    """A probability or a share of some rows."""
    if math.isnan(share):
        return "unknown"
    return f"{share:.1%}" if WITH_A_DECIMAL[0] <= share < WITH_A_DECIMAL[1] else show_percent(share)


def told_apart(values: pd.Series) -> list[str]:
    """Some different values of a column. Numbers are rounded, but not so far that two look the same."""
    if not pd.api.types.is_float_dtype(values):
        return ["missing" if pd.isna(value) else show_value(value) for value in values]
    closest = values.sort_values().diff().min()
    return ["missing" if pd.isna(value) else show_number(value, spread=closest) for value in values]


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 row", "5,000 rows" or "about 10^117 trees"."""
    if number == 1:
        return f"1 {noun}"
    text = f"{number:,}" if number < WRITTEN_IN_FULL else f"about 10^{round(math.log10(number))}"
    return f"{text} {plural or noun + 's'}"


def directions_in(setting: str, inputs: Iterable[object]) -> str:
    """A monotone curve's setting, such as "increasing, decreasing", with the input that each direction belongs to."""
    return joined(f"{direction} in {name}" for direction, name in zip(setting.split(", "), inputs))


def joined(values: Iterable[object], conjunction: str = "and", most: int = MOST_NAMED) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = [show_value(value) for value in values]
    if len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
