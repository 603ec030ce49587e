"""A table as the columns of a regression, and the subsets of them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.counts import RowCounts, examples_in
from epicurus.models.data.attributes import Attribute, read_attribute
from epicurus.models.data.columns import scale_of
from epicurus.models.data.frames import Data, listing, with_columns
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.scales import Scale
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue, Code
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from .factors import (
    about_means,
    all_independent,
    columns_of,
    factor_of,
    rounding_lengths,
    spanning,
    stored_rounding,
    with_ones,
)

MOST_LISTED = 30
"""Columns that an error names."""
FORCED = -1
"""In place of the number of a free column."""


class Chosen(NamedTuple):
    """The terms of some subsets, in order: ... × as many as the largest has. Others fill up a subset that has fewer."""

    terms: Tensor
    has: Tensor  # 1 for a term of the subset's own, and 0 for filling

    def spread(self, values: Tensor, terms: int) -> Tensor:
        """A number for each chosen term, as one for each of all the terms. The rest are 0."""
        return values.new_zeros(*values.shape[:-1], terms).scatter(-1, self.terms, values)


class Design:
    """The terms of the regression: an ordered column is one, and a column of categories has one for each but the first.

    `x` is the training rows × terms, centred and with unit variances. A term's number is its `origin` plus what its
    scale encodes, and `centres` are of the latter. `factor` is x `shortened`, and `rounding` the length of the error
    that each of its columns may have. A term `varies` if it does so by more than that.
    """

    def __init__(self, frame: pd.DataFrame, counts: RowCounts = None) -> None:
        columns = dict(frame.items())
        self._name_terms({name: scale_of(each) or read_attribute(each, bins=2) for name, each in columns.items()})
        dtypes = [columns[name].dtype for name in self.column_of]

        numbers = self._numbers(columns, len(frame))
        centres, spreads = _centres_and_spreads(numbers, counts)
        stored = list(map(stored_rounding, numbers.T, dtypes)) / spreads
        self.centres = double(centres)
        self.spreads = double(spreads)
        self.varies = torch.from_numpy((numbers != numbers[:1]).any(0) & (stored < 1))
        self.rounding = rounding_lengths(stored, examples_in(len(numbers), counts))
        self._take_rows(self._standardised(numbers), counts)

    @classmethod
    def restored(
        cls,
        columns: Mapping[Hashable, Scale | Attribute],
        centres: Tensor,
        spreads: Tensor,
        varies: Tensor,
        rounding: np.ndarray,
        x: Tensor,
        counts: RowCounts,
    ) -> Self:
        """A design that was saved. That of draws has no rows."""
        design = cls.__new__(cls)
        design._name_terms(columns)
        vars(design).update(centres=centres, spreads=spreads, varies=varies, rounding=rounding)
        design._take_rows(x, counts)
        return design

    def _name_terms(self, columns: Mapping[Hashable, Scale | Attribute]) -> None:
        self.names: list[Hashable] = list(columns)
        self.scales = {name: each for name, each in columns.items() if isinstance(each, Scale)}
        self.categories = {name: each for name, each in columns.items() if isinstance(each, Attribute)}
        self.terms: list[Hashable] = []
        self.column_of: list[Hashable] = []
        origins = []
        for name, each in columns.items():
            terms = [name] if isinstance(each, Scale) else _indicator_names(each)
            origins += [float(origin_of(each)) if isinstance(each, Scale) else 0.0] * len(terms)
            self.terms += terms
            self.column_of += [name] * len(terms)
        self.origins = double(origins)

    def _take_rows(self, x: Tensor, counts: RowCounts) -> None:
        self.x = x
        self.counts = counts
        self.factor = about_means(with_ones(x, None if counts is None else double(counts)))
        self.independent = self._is_independent()

    @property
    def rows(self) -> int:
        """The number of training examples."""
        return examples_in(len(self.x), self.counts)

    @property
    def can_fit_anything(self) -> bool:
        """Whether there are terms enough, with the intercept, to pass through every row."""
        return int(self.varies.sum()) + 1 >= self.rows

    def _is_independent(self) -> bool:
        varying = self.factor[:, self.varies]
        if varying.shape[1] > len(varying):
            return False
        return all_independent(factor_of(varying).numpy(), self.rounding[self.varies.numpy()])

    def kept(self, chosen: Chosen) -> Tensor:
        """1 for each chosen term that adds something to those before it, and otherwise 0."""
        if self.independent:
            return chosen.has
        terms = chosen.terms.cpu()
        factors = factor_of(columns_of(self.factor, terms)).numpy()
        return double(spanning(factors, self.rounding[terms.numpy()], chosen.has.cpu().numpy() > 0), chosen.has.device)

    def _numbers(self, columns: Mapping[Hashable, pd.Series], rows: int) -> np.ndarray:
        """Rows × terms, as their scales encode them."""
        parts = [np.zeros((rows, 0))]
        for name, column in columns.items():
            if name in self.categories:
                parts.append(_indicators(self.categories[name], column))
            else:
                numbers = self.scales[name].encode_finite(column, "fill it in, or drop the row or the column")
                parts.append(numbers[:, None])
        return np.hstack(parts)

    def _standardised(self, numbers: np.ndarray) -> Tensor:
        """An unknown category gets the training mean, and so does any value of a term that never varied."""
        standard = (torch.from_numpy(numbers) - self.centres) / self.spreads
        return standard.nan_to_num() * self.varies

    def encode(self, x: Data) -> Tensor:
        """New rows × terms, in standard units."""
        frame = with_columns(x, self.names)
        return self._standardised(self._numbers(dict(frame.items()), len(frame)))

    @property
    def zero(self) -> Tensor:
        """In standard units, the row where every term is 0. The intercept is the prediction there."""
        return -(self.origins + self.centres) / self.spreads

    def coefficient_table(self, mean: Tensor, sd: Tensor) -> pd.DataFrame:
        """The intercept's moments and then each term's, under their names."""
        index = pd.Index(["intercept", *self.column_of], name="term", tupleize_cols=False)
        table = pd.DataFrame({"mean": mean, "sd": sd}, index)
        categories = [term if name in self.categories else "" for name, term in zip(self.column_of, self.terms)]
        return table.assign(category=["", *categories]) if any(categories) else table


def _centres_and_spreads(numbers: np.ndarray, counts: RowCounts) -> tuple[np.ndarray, np.ndarray]:
    """Each term's mean and standard deviation. One that has no spread gets 1."""
    examples = max(examples_in(len(numbers), counts), 1)

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(0) if counts is None else counts @ values

    centres = total(numbers / examples)
    deviations = numbers - centres
    units = np.abs(deviations).max(0, initial=0)  # Squares of huge or tiny units would overflow.
    units[units == 0] = 1
    shifts = total(deviations) / examples  # What rounding left of the mean.
    spreads = units * np.sqrt(total(np.square((deviations - shifts) / units)) / examples)
    return centres + shifts, np.where(spreads > 0, spreads, 1.0)


def _indicator_names(attribute: Attribute) -> list[Hashable]:
    return [attribute.describe(level) for level in range(1, attribute.levels)]


def _indicators(attribute: Attribute, column: pd.Series) -> np.ndarray:
    """Rows × (levels - 1). A value that training did not have is NaN in all of them."""
    codes = attribute.encode(column)[:, None]
    return np.where(codes < attribute.levels, codes == np.arange(1, attribute.levels), np.nan)


class SubsetSet(Catalogue):
    """A code is a flag for each free column, and the size is their sum. `owners` has each term's free column.

    A subset's number has its flags for bits. If the size `is_limited`, subsets are numbered as a dictionary would order
    the lists of their columns: none, (0), (0, 1), (0, 2), (1), (1, 2), (2).
    """

    def __init__(self, design: Design, forced: list[Hashable], max_size: int | None = None) -> None:
        self.names = design.names
        unknown = [name for name in forced if name not in self.names]
        if unknown:
            raise EpicurusError(
                f"cannot force in {listing(unknown)}: the columns are {listing(self.names, MOST_LISTED)}"
            )
        self.free = [name for name in self.names if name not in forced]
        self.width = max(len(self.free), 1)
        self.max_size = len(self.free) if max_size is None else min(max_size, len(self.free))
        self.design = design
        number_of = {name: number for number, name in enumerate(self.free)}
        self.owners = torch.tensor([number_of.get(name, FORCED) for name in self.design.column_of], dtype=torch.int64)

    @property
    def is_limited(self) -> bool:
        """Whether some subsets are too large to be in H."""
        return self.max_size < len(self.free)

    def up_to(self, size: int) -> "SubsetSet":
        """The subsets of the same design that have at most this size."""
        smaller = SubsetSet.__new__(SubsetSet)
        vars(smaller).update({name: vars(self)[name] for name in ("names", "free", "width", "design", "owners")})
        smaller.max_size = min(size, self.max_size)
        return smaller

    @once
    def _count(self) -> int:
        return _subsets(len(self.free), self.max_size) if self.is_limited else 2 ** len(self.free)

    @property
    def count(self) -> int:
        return self._count

    @once
    def most_terms(self) -> int:
        """The terms of the largest regression."""
        widths = self.owners[self.owners != FORCED].bincount(minlength=len(self.free))
        return int((self.owners == FORCED).sum() + widths.topk(self.max_size).values.sum())

    @once
    def _before(self) -> list[Tensor]:
        """With room for max_size columns, then for one fewer and so on: how many lists start before each column."""
        columns = len(self.free)
        starting_at = torch.ones(columns, dtype=torch.int64)
        tables = []
        for _ in range(self.max_size):
            tables.append(torch.nn.functional.pad(starting_at.cumsum(0), (1, 0)))
            starting_at = 1 + tables[-1][-1] - tables[-1][1:]
        return tables[::-1]

    def decode(self, index: Tensor) -> Tensor:
        if not self.is_limited:
            return index[:, None] >> torch.arange(self.width, device=index.device) & 1
        codes = index.new_zeros(len(index), self.width)
        unfinished = torch.arange(len(index), device=index.device)
        first_allowed = torch.zeros_like(index)
        for table in self._before:
            before = table.to(index.device)
            goes_on = index > 0
            unfinished = unfinished[goes_on]
            position = index[goes_on] - 1 + before[first_allowed[goes_on]]
            column = torch.searchsorted(before, position, right=True) - 1
            codes[unfinished, column] = 1
            index = position - before[column]
            first_allowed = column + 1
        return codes

    def chosen(self, codes: Tensor) -> Chosen:
        """The terms of each subset, less those that never vary."""
        with_forced_last = torch.nn.functional.pad(codes > 0, (0, 1), value=True)
        has = with_forced_last[..., self.owners.to(codes.device)] & self.design.varies.to(codes.device)
        most = int(has.sum(-1).max()) if has.numel() else 0
        count = has.shape[-1]
        own_first = torch.arange(count, dtype=torch.int32, device=codes.device) + ~has * count
        terms = own_first.topk(most, largest=False).indices
        return Chosen(terms, has.gather(-1, terms).double())

    @once
    def column_numbers(self) -> Tensor:
        """For each term, the position of its column among all the columns."""
        number_of = {name: number for number, name in enumerate(self.names)}
        return torch.tensor([number_of[name] for name in self.design.column_of], dtype=torch.int64)

    def size(self, codes: Tensor) -> Tensor:
        return codes.sum(1).double()

    def definition(self, code: Code) -> list[Hashable]:
        """The names of the columns in the regression."""
        left_out = {name for name, flag in zip(self.free, code) if not flag}
        return [name for name in self.names if name not in left_out]

    def find(self, definition: object) -> Code:
        names = column_names(definition)
        unknown = [name for name in names if name not in self.names]
        if unknown:
            raise EpicurusError(f"there is no column {listing(unknown)}")
        free = set(self.free)
        lacking = [name for name in self.names if name not in free and name not in names]
        if lacking:
            raise EpicurusError(f"the subset lacks {listing(lacking)}, which is forced in")
        code = tuple(int(name in names) for name in self.free) or (0,)
        if sum(code) > self.max_size:
            raise EpicurusError(
                f"the subset has {sum(code)} columns that are not forced in, and max_size is {self.max_size}"
            )
        return code

    def describe(self, code: Code) -> str:
        return " + ".join(map(str, self.definition(code))) or "the intercept alone"

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return weights @ codes.double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        of_free = dict(zip(self.free, tally.clamp(max=1).tolist()))
        chances = [of_free.get(name, 1.0) for name in self.names]
        return pd.Series(chances, pd.Index(self.names, name="column"), name="P(included)")


def _subsets(items: int, most: int) -> int:
    """How many subsets have at most so many of the items."""
    total = of_size = 1
    for size in range(most):
        of_size = of_size * (items - size) // (size + 1)
        total += of_size
    return total


def column_names(names: object) -> list[Hashable]:
    """One name or several, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
