"""A table as the columns of a regression, and the subsets of them."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.models.data.attributes import Attribute, read_attribute
from epicurus.models.data.columns import scale_of
from epicurus.models.data.frames import Data, listing, with_columns
from epicurus.models.data.numeric import origin_of
from epicurus.models.data.scales import Scale
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Catalogue, Code
from epicurus.models.logspace import double

from .factors import about_means, factor_of, rounding_lengths, spanning, stored_rounding, with_ones

MOST_FREE = 60
"""Subsets are numbered by the bits of one int64."""
MOST_LISTED = 30
"""Columns that an error names."""
FORCED = -1
"""In place of the number of a free column."""


class Design:
    """The terms of the regression: an ordered column is one, and a column of categories has one for each but the first.

    `x` is the training rows × terms, centred and with unit variances. A term's number is its `origin` plus what its
    scale encodes, and `centres` are of the latter. `factor` is that of x, and `rounding` the length of the error that
    each of its columns may have. A term `varies` if it does so by more than that.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.names: list[Hashable] = list(frame.columns)
        self.scales: dict[Hashable, Scale] = {}
        self.categories: dict[Hashable, Attribute] = {}
        self.terms: list[Hashable] = []
        self.column_of: list[Hashable] = []
        origins = []
        dtypes = []
        for name, column in frame.items():
            scale = scale_of(column)
            if scale is None:
                self.categories[name] = read_attribute(column, bins=2)
                terms = _indicator_names(self.categories[name])
                origins += [0.0] * len(terms)
            else:
                self.scales[name] = scale
                terms = [name]
                origins.append(float(origin_of(scale)))
            self.terms += terms
            self.column_of += [name] * len(terms)
            dtypes += [column.dtype] * len(terms)
        self.origins = double(origins)

        numbers = self._numbers(frame)
        centres, spreads = _centres_and_spreads(numbers)
        stored = list(map(stored_rounding, numbers.T, dtypes)) / spreads
        self.centres = double(centres)
        self.spreads = double(spreads)
        self.varies = torch.from_numpy((numbers != numbers[:1]).any(0) & (stored < 1))
        self.x = self._standardised(numbers)
        self.factor = about_means(factor_of(with_ones(self.x)))
        self.rounding = rounding_lengths(stored, len(numbers))
        varies = self.varies.numpy()
        self.independent = bool((spanning(self.factor.numpy(), self.rounding, varies) == varies).all())

    def kept(self, has_terms: Tensor) -> Tensor:
        """1 for each of a subset's terms that adds something to those before it, and otherwise 0: ... × terms."""
        if self.independent:
            return has_terms * self.varies.to(has_terms.device)
        return double(spanning(self.factor.numpy(), self.rounding, has_terms.cpu().numpy() > 0), has_terms.device)

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows × terms, as their scales encode them."""
        parts = [np.zeros((len(frame), 0))]
        for name, column in frame.items():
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
        return self._standardised(self._numbers(with_columns(x, self.names)))


def _centres_and_spreads(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's mean and standard deviation. One that has no spread gets 1."""
    rows = max(len(numbers), 1)
    centres = (numbers / rows).sum(0)
    deviations = numbers - centres
    units = np.abs(deviations).max(0, initial=0)  # Squares of huge or tiny units would overflow.
    units[units == 0] = 1
    shifts = deviations.sum(0) / rows  # What rounding left of the mean.
    spreads = units * np.sqrt(np.square((deviations - shifts) / units).sum(0) / rows)
    return centres + shifts, np.where(spreads > 0, spreads, 1.0)


def _indicator_names(attribute: Attribute) -> list[Hashable]:
    return [attribute.describe(level) for level in range(1, attribute.levels)]


def _indicators(attribute: Attribute, column: pd.Series) -> np.ndarray:
    """Rows × (levels - 1). A value that training did not have is NaN in all of them."""
    codes = attribute.encode(column)[:, None]
    return np.where(codes < attribute.levels, codes == np.arange(1, attribute.levels), np.nan)


class SubsetSet(Catalogue):
    """A code is a flag for each free column, and the size is their sum. `owners` has each term's free column."""

    def __init__(self, frame: pd.DataFrame, forced: list[Hashable]) -> None:
        self.names: list[Hashable] = list(frame.columns)
        unknown = [name for name in forced if name not in self.names]
        if unknown:
            raise EpicurusError(
                f"cannot force in {listing(unknown)}: the columns are {listing(self.names, MOST_LISTED)}"
            )
        self.free = [name for name in self.names if name not in forced]
        if len(self.free) > MOST_FREE:
            raise OverBudget(
                f"{len(self.free)} columns have too many subsets: about 32 fit, so force some in or drop them"
            )
        self.width = max(len(self.free), 1)
        self.design = Design(frame)
        owners = [self.free.index(name) if name in self.free else FORCED for name in self.design.column_of]
        self.owners = torch.tensor(owners, dtype=torch.int64)

    @property
    def count(self) -> int:
        return 2 ** len(self.free)

    def decode(self, index: Tensor) -> Tensor:
        return index[:, None] >> torch.arange(self.width, device=index.device) & 1

    def has_terms(self, codes: Tensor) -> Tensor:
        """1 for each term that a subset has, and otherwise 0: ... × terms."""
        with_forced_last = torch.nn.functional.pad(codes, (0, 1), value=1)
        return with_forced_last[..., self.owners.to(codes.device)].double()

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
        lacking = [name for name in self.names if name not in self.free and name not in names]
        if lacking:
            raise EpicurusError(f"the subset lacks {listing(lacking)}, which is forced in")
        return tuple(int(name in names) for name in self.free) or (0,)

    def describe(self, code: Code) -> str:
        return " + ".join(map(str, self.definition(code))) or "the intercept alone"

    def tally(self, codes: Tensor, weights: Tensor) -> Tensor:
        return weights @ codes.double()

    def tabulate(self, tally: Tensor) -> pd.Series:
        of_free = dict(zip(self.free, tally.clamp(max=1).tolist()))
        chances = [of_free.get(name, 1.0) for name in self.names]
        return pd.Series(chances, pd.Index(self.names, name="column"), name="P(included)")


def column_names(names: object) -> list[Hashable]:
    """One name or several, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
