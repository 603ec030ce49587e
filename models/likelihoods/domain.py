"""The domain of a family of concepts: all the inputs that there are, which is what the size principle counts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence, Set, Sized
from typing import Protocol, Self, cast, runtime_checkable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.errors import RowError
from epicurus.models.data.frames import Data, as_frame, listing, ordered, plain, snapshot, take_rows, with_columns
from epicurus.models.data.rows import key_of, rows_of
from epicurus.models.errors import EpicurusError, OverBudget, amount
from epicurus.models.hypotheses import Catalogue, Hypotheses, hashable
from epicurus.models.runtime import once
from epicurus.models.walks.copying import Copies

MOST_LISTED = 10_000_000


class Domain(ABC):
    """Inputs, numbered from 0 up to `size`."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of inputs."""

    @abstractmethod
    def positions(self, x: Data) -> np.ndarray:
        """The number of each row's input, or -1 if it is not in the domain."""

    @abstractmethod
    def take(self, positions: np.ndarray, x: Data) -> Data:
        """The inputs with these numbers, in a container like that of x."""

    @abstractmethod
    def draw_covered(self, hypotheses: Hypotheses, codes: Tensor, n: int, x: Data) -> Tensor:
        """The numbers of n inputs drawn evenly from each concept: hypotheses × n, with -1 if it covers none."""

    def require(self, x: Data, rows: np.ndarray | bool = True) -> np.ndarray:
        """`positions`, refusing a row that is outside the domain if `rows` is true of it."""
        positions = self.positions(x)
        outside = (positions < 0) & rows
        if outside.any():
            row = int(outside.argmax())
            example = key_of(rows_of(x)[row])
            raise RowError(row, f"is the example {example!r}, which is not in the domain: correct it, or widen domain=")
        return positions


class Listed(Domain):
    """A domain that is written out, as a list of inputs or as a table with a row for each."""

    def __init__(self, inputs: Data) -> None:
        self.inputs = inputs
        self.keys = _keys(inputs)
        self._numbers = {key: number for number, key in enumerate(self.keys)}

    @classmethod
    def of(cls, given: Data | Set[Hashable] | Listed | None) -> Listed | None:
        """A copy of what a user declares as `domain=`."""
        if given is None or isinstance(given, Listed):
            return given
        inputs = as_frame(given) if isinstance(given, Mapping) else plain(given)
        if not (isinstance(inputs, Sized) and pd.api.types.is_list_like(inputs) and len(inputs)):
            raise EpicurusError(f"domain must list all the inputs that there are, as range(1, 101) does, not {given!r}")
        require_listable(len(inputs))
        if isinstance(inputs, pd.DataFrame) or (isinstance(inputs, np.ndarray) and inputs.ndim > 1):
            domain = cls(snapshot(inputs))
        else:
            domain = cls(ordered(inputs) if isinstance(inputs, Set) else snapshot(rows_of(cast(Data, inputs))))
        if len(domain._numbers) < domain.size:
            repeated = [key for number, key in enumerate(domain.keys) if domain._numbers[key] != number]
            raise EpicurusError(f"domain must list each input once, but it repeats {listing(dict.fromkeys(repeated))}")
        return domain

    @classmethod
    def joined(cls, domains: Sequence[Listed]) -> Listed:
        """The inputs that are in any of several domains."""
        if all(domain.keys == domains[0].keys for domain in domains):
            return domains[0]
        if all(isinstance(domain.inputs, pd.DataFrame) for domain in domains):
            return cls(pd.concat([domain.inputs for domain in domains]).drop_duplicates(ignore_index=True))
        return cls(list(dict.fromkeys(key for domain in domains for key in domain.keys)))

    def _snapshot(self, copies: Copies) -> Self:
        """A domain is a copy already, so copies of a model's settings share it."""
        return self

    def __repr__(self) -> str:
        return f"{self.size:,} inputs"

    @property
    def size(self) -> int:
        return len(self.keys)

    @once
    def numbers(self) -> Tensor | None:
        """The inputs as a tensor, if each is one number."""
        kinds = set(map(type, self.keys))
        if isinstance(self.inputs, pd.DataFrame) or not kinds <= {int, float}:
            return None
        return torch.tensor(self.keys, dtype=torch.float64 if float in kinds else torch.int64)

    def like(self, x: Data) -> Data:
        """All the inputs, in a container like that of x, since a user's functions are written for that."""
        return _like(self.inputs, x)

    def positions(self, x: Data) -> np.ndarray:
        if isinstance(self.inputs, pd.DataFrame):
            x = with_columns(x, list(self.inputs.columns))
        return np.array([self._numbers.get(key, -1) for key in _keys(x)], np.int64)

    def take(self, positions: np.ndarray, x: Data) -> Data:
        return _like(take_rows(self.inputs, positions), x)

    def draw_covered(self, hypotheses: Hypotheses, codes: Tensor, n: int, x: Data) -> Tensor:
        covered_so_far = hypotheses.outputs(codes, hypotheses.encode(self.like(x))).cumsum(-1)
        covered = covered_so_far[:, -1:]
        ranks = (torch.rand(len(codes), n, dtype=torch.float64) * covered).long()
        return torch.searchsorted(covered_so_far.contiguous(), ranks, right=True).masked_fill(covered == 0, -1)


@runtime_checkable
class OfSets(Protocol):
    """An H whose concepts list their own members, so that examples can be drawn with no declared domain."""

    def covered(self) -> Listed:
        """The inputs that some concept covers."""


def require_listable(inputs: int) -> None:
    """Refuse a domain that is too large to write out."""
    if inputs > MOST_LISTED:
        raise OverBudget(f"the domain has {amount(inputs)} inputs, and the limit is {MOST_LISTED:,}: use fewer")


def domain_of(hypotheses: Catalogue) -> Domain | None:
    """What some hypotheses have as their attribute `domain`. A user's own may give just the list of inputs."""
    given = getattr(hypotheses, "domain", None)
    return given if isinstance(given, Domain) else Listed.of(given)


def _keys(x: Data) -> list[Hashable]:
    keys = map(key_of, rows_of(x))
    return [key if type(key) in (int, str) else hashable(key) for key in keys]


def _like(inputs: Data, x: Data) -> Data:
    table = plain(x)
    if isinstance(table, pd.DataFrame | Mapping):
        columns = list(as_frame(table).columns)
        if isinstance(inputs, pd.DataFrame) and set(inputs.columns) < set(columns):  # x may also record other things.
            columns = [name for name in columns if name in inputs.columns]
        frame = with_columns(inputs, columns) if isinstance(inputs, pd.DataFrame) else as_frame(inputs)
        if frame.shape[1] != len(columns):
            raise EpicurusError(f"each input of the domain must have a value for each column of x: {listing(columns)}")
        return frame.set_axis(columns, axis=1).reset_index(drop=True)
    if isinstance(inputs, pd.DataFrame):
        return inputs.reset_index(drop=True)
    if isinstance(table, pd.Series):
        return pd.Series(inputs, name=table.name)
    if not isinstance(table, np.ndarray):
        return inputs
    array = np.asarray(inputs)
    array = array.reshape(len(array), *table.shape[1:])
    if not isinstance(x, Tensor):
        return array
    return torch.tensor(array, dtype=x.dtype if x.is_floating_point() else None)
