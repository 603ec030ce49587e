"""New rows with a value that is unknown. The prediction for one is a mixture.

A tree *spreads* it over the groups that it may be in. A formula *completes* it in each way that the training rows show.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.frames import Data
from epicurus.models.distributions import Predictive, Unchecked, cdf_of, mixture_moments
from epicurus.models.logspace import log
from epicurus.models.settings import narrow

NextLabel = Callable[[Tensor], Predictive]
"""From the summed statistics of some groups to the distribution of one more label in each."""


class Spread(NamedTuple):
    """Where some hypotheses may put some rows. The axes in front are those of the codes."""

    rows: Tensor  # The positions of these rows among all the new ones.
    groups: Tensor  # ... × places: the groups that each hypothesis uses. Spare places have probability 0.
    chances: Tensor  # ... × places × rows

    def totals(self, by_group: Tensor) -> Tensor:
        """From the statistics of every group, those at each place: ... × places × statistics."""
        return by_group.gather(-2, self.groups[..., None].expand(*self.groups.shape, by_group.shape[-1]))

    def mean(self, by_place: Tensor) -> Tensor:
        """Each row's mean of something that the places have, which may be infinite where the row cannot be."""
        return torch.where(self.chances > 0, self.chances * by_place[..., None], 0.0).sum(-2)


@runtime_checkable
class Spreads(Protocol):
    """An H whose hypotheses may be unsure of a new row's group."""

    def spread(self, codes: Tensor, x: Tensor) -> Spread | None:
        """The rows of x that may be in several groups, if there are any. `evaluate` is right for all the others."""


class Completions(NamedTuple):
    """Encoded rows with nothing unknown, which between them stand for some new rows."""

    inputs: Tensor
    rows: Tensor  # For each, the position of the new row.
    chances: Tensor  # For each, its probability, given that row.

    def average(self, log_classes: Tensor) -> Tensor:
        """From the log weights of the classes for each completion, those for each new row."""
        by_row = log_classes.new_zeros(int(self.rows.max()) + 1, log_classes.shape[-1])
        return log(by_row.index_add(0, self.rows, self.chances[:, None] * log_classes.softmax(-1)))


@runtime_checkable
class Completes(Protocol):
    """An H of hypotheses that give labels, and that need every value of a row."""

    def completions(self, x: Data) -> Completions | None:
        """The ways to complete the user's rows, or None if they have no unknown value."""


def mixed(sure: Predictive, spread: Spread, totals: Tensor, next_label: NextLabel) -> Predictive:
    """The predictions `sure`, with a mixture for each row that is spread. `totals` has the statistics by place."""
    if isinstance(sure, Distribution):
        return _Mixed(sure, spread, totals, next_label)
    by_place = narrow(next_label(totals), Tensor).exp()
    return sure.index_copy(-2, spread.rows, (spread.chances.mT @ by_place).log())


class _Mixed(Unchecked):
    """What `mixed` gives for numbers."""

    def __init__(self, sure: Distribution, spread: Spread, totals: Tensor, next_label: NextLabel) -> None:
        self.sure = sure
        self.spread = spread
        self.totals = totals
        self.next_label = next_label
        self.by_place = narrow(next_label(totals[..., None, :]), Distribution)  # Its last axis stands for the rows.
        super().__init__(sure.batch_shape)

    def _joined(self, sure: Tensor, of_spread_rows: Tensor) -> Tensor:
        return sure.index_copy(-1, self.spread.rows, of_spread_rows)

    def _moments(self) -> tuple[Tensor, Tensor]:
        parts = self.spread.chances, self.by_place.mean, self.by_place.variance
        return mixture_moments(*(part.movedim(-2, 0) for part in parts))

    @property
    def mean(self) -> Tensor:
        return self._joined(self.sure.mean, self._moments()[0])

    @property
    def variance(self) -> Tensor:
        return self._joined(self.sure.variance, self._moments()[1])

    def log_prob(self, value: Tensor) -> Tensor:
        sure = self.sure.log_prob(value)
        labels = value.expand_as(sure)[..., None, self.spread.rows]
        return self._joined(sure, (self.spread.chances.log() + self.by_place.log_prob(labels)).logsumexp(-2))

    def cdf(self, value: Tensor) -> Tensor:
        sure = cdf_of(self.sure, value)
        labels = value.expand_as(sure)[..., None, self.spread.rows]
        return self._joined(sure, (self.spread.chances * cdf_of(self.by_place, labels)).sum(-2))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = torch.Size(sample_shape)
        places = Categorical(self.spread.chances.mT).sample(shape)
        totals = self.totals.expand(*shape, *self.totals.shape).take_along_dim(places[..., None], -2)
        return self._joined(self.sure.sample(shape), narrow(self.next_label(totals), Distribution).sample())
