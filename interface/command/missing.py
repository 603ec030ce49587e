"""The rows that lack a value which the family cannot do without. They are set aside, and the notes say which."""

from collections.abc import Hashable, Sequence

import pandas as pd

from epicurus.models.data.frames import listing
from epicurus.models.errors import EpicurusError

from .inputs import Examples
from .wording import name_lines


def complete_examples(examples: Examples, required: Sequence[Hashable]) -> Examples:
    """The examples that have their whole label, and a value for each of the `required` inputs."""
    needed = pd.concat([examples.x[list(required)], examples.y], axis=1)
    is_complete = needed.notna().all(axis=1)
    if is_complete.all():
        return examples
    if not is_complete.any():
        lacking = needed.columns[needed.isna().any()]
        raise EpicurusError(
            f"every row has a missing value in one of {listing(lacking)}, and this family cannot use such a row: "
            "fill them in, or leave a column out with --ignore"
        )
    y = None if examples.y is None else examples.y[is_complete]
    return Examples(examples.x[is_complete], y, (*examples.notes, *set_aside_notes(needed)))


def set_aside_notes(needed: pd.DataFrame) -> list[str]:
    """For each column that has missing values, the lines that are set aside for it."""
    return _notes("Set aside the rows", needed)


def complete_new_rows(new: pd.DataFrame, required: Sequence[Hashable]) -> tuple[pd.DataFrame, list[str]]:
    """The new rows that have a value for each of the `required` inputs, and notes on the others."""
    needed = new[[name for name in required if name in new.columns]]  # The library names any column that is absent.
    return new[needed.notna().all(axis=1)], _notes("No prediction for the new rows", needed)


def _notes(opening: str, needed: pd.DataFrame) -> list[str]:
    notes = []
    for name, column in needed.items():
        if column.hasnans:
            notes.append(f"{opening} with no {name}: {name_lines(column.index[column.isna()].tolist())}")
    return notes
