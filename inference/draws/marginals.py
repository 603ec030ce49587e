"""Tables of marginals, from draws and from the parts of a union."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import pandas as pd
from torch import Tensor

from epicurus.models.bound_union import UnionSet
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue
from epicurus.models.logspace import double

from .parameters.base import CELLS

Table: TypeAlias = pd.Series | pd.DataFrame


def marginals_of(hypotheses: Catalogue, codes: Tensor, weights: Tensor | None = None) -> Table:
    """The family's table for some weighted hypotheses. A part of a union that has none of them has zeros."""
    if weights is None:
        weights = double(1 / len(codes)).expand(len(codes))
    if isinstance(hypotheses, UnionSet):
        tables = {}
        for number, (name, part) in enumerate(zip(hypotheses.names, hypotheses.parts)):
            is_own = codes[:, 0] == number
            tables[name] = marginals_of(part, codes[is_own, 1 : 1 + part.width], weights[is_own])
        return joined_marginals(tables)
    length = max(CELLS // hypotheses.width, 1)
    tallies = map(hypotheses.tally, codes.split(length), weights.split(length))
    return hypotheses.tabulate(sum(tallies, double(0.0)))


def joined_marginals(tables: Mapping[Hashable, Table]) -> Table:
    """The sum of the parts' weighted tables, if all report the same pieces; or else one Series, by part and item."""
    # Whole hypotheses of different parts are different, even if they print alike.
    of_pieces = all(table.index.name != "hypothesis" for table in tables.values())
    if of_pieces and len({_heading(table) for table in tables.values()}) == 1:
        first, *others = tables.values()
        return sum(others, first)
    entries = {
        (name, item): value
        for name, table in tables.items()
        for item, value in (table.stack() if isinstance(table, pd.DataFrame) else table).items()
    }
    index = pd.MultiIndex.from_tuples(list(entries), names=["part", "item"])
    return pd.Series(list(entries.values()), index, name="probability")


def summed_importance(each: Sequence[pd.Series]) -> pd.Series:
    """The sum of the parts' weighted importances. A column that a part does not have counts as 0 there."""
    if len({series.name for series in each}) > 1:
        raise EpicurusError(
            "some of the parts give importance as a share of the variation, and some as a probability: "
            "ask each of the parts"
        )
    return pd.concat(each, axis=1, sort=False).sum(axis=1).rename(each[0].name)


def _heading(table: Table) -> Hashable:
    """What a table of marginals reports."""
    columns = tuple(table.columns) if isinstance(table, pd.DataFrame) else table.name
    return tuple(table.index.names), tuple(table.index), columns
