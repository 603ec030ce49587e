"""Small sets, turned into one table of bits, so that no set is asked about a row in Python."""

import itertools
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import Data, ordered
from epicurus.models.data.rows import key_of, rows_of
from epicurus.models.likelihoods.domain import Listed
from epicurus.models.walks.copying import Copies

from .named import TableSet
from .tables import BitTable

PLAIN_SETS: tuple[type, ...] = (set, frozenset, range, type({}.keys()))
"""Those whose members are just what they list. A subclass may decide membership in its own way."""
MOST_MEMBERS_A_SET = 2000
"""With larger sets on average, it is quicker to ask each about the rows than to read all of it."""
MOST_CELLS = 250_000_000
"""Sets × different members. Each is a byte while the table is made."""


@dataclass(frozen=True, eq=False)
class Memberships:
    """Sets × members. The table has one more column, of zeros, for every input that is in no set."""

    table: BitTable
    columns: dict[Hashable, int]

    def _snapshot(self, copies: Copies) -> Self:
        """It is a copy already, so copies of a model's settings share it."""
        return self


def as_memberships(members: Sequence[object]) -> Memberships | None:
    """The hypotheses as one table, if they are all sets and that is quicker."""
    sets = [member for member in members if isinstance(member, Collection) and type(member) in PLAIN_SETS]
    lengths = list(map(len, sets))
    if len(sets) < len(members) or sum(lengths) > MOST_MEMBERS_A_SET * len(sets):
        return None
    columns = {member: column for column, member in enumerate(set().union(*sets))}
    if len(sets) * len(columns) > MOST_CELLS:
        return None
    cells = np.fromiter(map(columns.__getitem__, itertools.chain.from_iterable(sets)), np.int64, sum(lengths))
    table = np.zeros((len(sets), len(columns) + 1), bool)
    table[np.repeat(np.arange(len(sets)), lengths), cells] = True
    return Memberships(BitTable(table), columns)


class SetTable(TableSet):
    """A table of sets. Unlike a user's own table, it has an answer for any input."""

    def __init__(
        self, names: pd.Index, sizes: Tensor, gives_numbers: bool, sets: Memberships, domain: Listed | None
    ) -> None:
        self.columns = sets.columns
        super().__init__(names, sizes, gives_numbers, sets.table, None, domain)

    def covered(self) -> Listed:
        """The inputs that are in any of the sets."""
        return Listed(ordered(self.columns))

    def encode(self, x: Data | None) -> Tensor:
        columns: list[int] = []
        for row in rows_of([None] if x is None else x):
            try:
                columns.append(self.columns.get(key_of(row), len(self.columns)))
            except TypeError:
                raise RowError(len(columns), f"is {row!r}, which cannot be a member of a set: correct it") from None
        return torch.tensor(columns, dtype=torch.int64)
