"""Which group each drawn hypothesis puts a row in. A *table* has some numbers for each: draws × groups × numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from epicurus.inference.resources import Resources, spans
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.likelihoods.spread import Spread

from .base import CELLS, ByDraw


@dataclass(frozen=True, eq=False)
class Grouping(ByDraw, ABC):
    """`used` is how many groups each draw has, and `count` is the most that any has."""

    used: Tensor
    count: int

    @abstractmethod
    def groups(self, x: Tensor) -> Tensor:
        """Each row's group: draws × rows. It is any group for a row that is in the `spread`."""

    def spread(self, x: Tensor) -> Spread | None:
        """The rows that may be in several groups, if there are any."""
        return None

    def entries(self, table: Tensor, x: Tensor) -> Tensor:
        """Each row's entry in a table, or its mean over the groups that it may be in: draws × rows × numbers."""
        return table.take_along_dim(self.groups(x)[..., None], 1)

    def total(self, table: Tensor, x: Tensor, resources: Resources) -> Tensor:
        """The sum of the `entries` over the draws."""
        total = table.new_zeros(len(x), table.shape[-1])
        for start, stop in resources.track(spans(len(table), CELLS // max(total.numel(), 1)), "Predicting"):
            total += self.take(slice(start, stop)).entries(table[start:stop], x).sum(0)
        return total

    def padded(self, by_group: Tensor) -> Tensor:
        """Draws × groups × any more axes, with NaN for the groups that a draw does not have."""
        by_group = by_group.clone()
        by_group[torch.arange(self.count) >= self.used[:, None]] = torch.nan
        return by_group


@dataclass(frozen=True, eq=False)
class OwnGrouping(Grouping):
    """The groups as the hypotheses themselves number them."""

    hypotheses: Hypotheses
    codes: Tensor

    def groups(self, x: Tensor) -> Tensor:
        return self.hypotheses.outputs(self.codes, x)
