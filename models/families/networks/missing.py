"""A network learns from the complete rows. That is right only if values are missing completely at random."""

import pandas as pd

from epicurus.models.data.frames import listing, missing_counts
from epicurus.models.errors import EpicurusError

from .predictability import predictors

AS_STATE = 'use missing="state" if a blank is an answer in itself'
CHOICES = (
    f"Fill the values in, or leave out the columns that lack them; {AS_STATE}; "
    'or use missing="drop" to learn from the complete rows all the same'
)


def incomplete_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that lack a value, by position, and the columns that lack any: True where a value is missing."""
    is_missing = table.isna().set_axis(pd.RangeIndex(len(table), name="position"))
    return is_missing.loc[is_missing.any(axis=1), is_missing.any(axis=0)]


def require_some_complete(table: pd.DataFrame, incomplete: pd.DataFrame) -> None:
    """Refuse a table of which nothing would be left."""
    if len(incomplete) < len(table):
        return
    empty = incomplete.columns[incomplete.all()]
    if len(empty):
        raise EpicurusError(f"no row has a value for {listing(empty)}, so no row is complete: leave out what is empty")
    raise EpicurusError(
        f"no row is complete ({missing_counts(incomplete)}), and a network learns from complete rows: "
        f"fill the values in, leave out the columns that lack them, or {AS_STATE}"
    )


def require_fair_sample(table: pd.DataFrame, incomplete: pd.DataFrame) -> None:
    """Refuse to let the complete rows stand for the table if they are too few, or clearly unlike the others."""
    complete = len(table) - len(incomplete)
    if 2 * complete < len(table):
        raise EpicurusError(
            f"only {complete:,} of the {len(table):,} rows are complete ({missing_counts(incomplete)}), "
            f"and a network learns from complete rows. {CHOICES}"
        )
    names = predictors(table, pd.RangeIndex(len(table)).isin(incomplete.index))
    if names:
        raise EpicurusError(
            f"the values of {listing(names)} predict which rows are incomplete ({missing_counts(incomplete)}), "
            f"so the complete rows alone could give a wrong network. {CHOICES}"
        )
