"""Likelihoods for hypotheses that group the rows. Each group has parameters of its own, which are integrated out."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Classes, Counts, Numbers, Summable, Trials
from epicurus.models.distributions import Coupled
from epicurus.models.drawing import Box
from epicurus.models.hypotheses import Code, Summary
from epicurus.models.logspace import double, log_rising
from epicurus.models.settings import Parameter

from . import normal_gamma
from .base import OfOutputs


class Conjugate(OfOutputs):
    """A group's labels matter only through the sum of their statistics."""

    labels: Summable

    @property
    def per_row(self) -> bool:
        return False

    @abstractmethod
    def log_marginal(self, totals: Tensor) -> Tensor:
        """The log probability of a group's labels, less `labels.log_base`. It is 0 for an empty group."""

    @abstractmethod
    def level(self, totals: Tensor) -> Any:
        """The posterior of a group's level (its probability, rate or mean), as a scipy distribution."""

    @abstractmethod
    def next_label(self, totals: Tensor) -> Tensor | Distribution:
        """The distribution of one more label in a group: log probabilities of the classes, or of numbers."""

    @abstractmethod
    def draw(self, groups: Tensor, count: int) -> Tensor:
        """Labels from the prior, for rows in `count` numbered groups."""

    @abstractmethod
    def describe(self, totals: Tensor) -> Box:
        """What a group predicts, and from how many rows."""

    def totals(self, groups: Tensor, y: Tensor, count: int) -> Tensor:
        """The summed statistics of each group: batch × groups × statistics."""
        statistics = self.labels.statistics(y).expand(*groups.shape, -1)
        totals = statistics.new_zeros(*groups.shape[:-1], count, statistics.shape[-1])
        return totals.scatter_add(-2, groups[..., None].expand_as(statistics), statistics)

    def summary(self, code: Code, x: Tensor, y: Tensor) -> Summary:
        totals = self.totals(self.outputs(torch.tensor(code), x), y, self.hypotheses.groups)
        return lambda group: self.describe(totals[group])

    def _of_own_group(self, totals: Tensor, groups: Tensor) -> Tensor:
        return totals.gather(-2, groups[..., None].expand(*groups.shape, totals.shape[-1]))

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        groups, count = self.outputs(codes, x), self.hypotheses.groups

        def log_prob(y: Tensor) -> Tensor:
            return self.log_marginal(self.totals(groups, y, count)).sum(-1) + self.labels.log_base(y).sum()

        event = (len(x), 2) if isinstance(self.labels, Trials) else (len(x),)
        return Coupled(log_prob, lambda: self.draw(groups, count), groups.shape[:-1], event)

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        groups = self.outputs(codes, x)
        own = self._of_own_group(self.totals(groups, y, self.hypotheses.groups), groups)
        change = self.log_marginal(own - self.labels.statistics(y)) - self.log_marginal(own) - self.labels.log_base(y)
        return self.distribution(codes, x).log_prob(y)[..., None] + change

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor | Distribution:
        totals = self.totals(self.outputs(codes, x), y, self.hypotheses.groups)
        return self.next_label(self._of_own_group(totals, self.outputs(codes, x_new)))


def _rows(totals: Tensor) -> str:
    rows = int(totals[0])
    return "1 row" if rows == 1 else f"{rows:,} rows"


@dataclass(frozen=True, eq=False)
class ClassShares(Conjugate):
    """A group's class probabilities have a symmetric Dirichlet prior. The statistics are the class counts."""

    labels: Classes
    concentration: Parameter

    def level(self, totals: Tensor) -> Any:
        from scipy import stats

        counts = (totals + double(self.concentration)).numpy(force=True)
        return stats.beta(counts[..., -1], counts[..., :-1].sum(-1))

    def log_marginal(self, totals: Tensor) -> Tensor:
        alpha = double(self.concentration, totals.device)
        return log_rising(alpha, totals).sum(-1) - log_rising(alpha * totals.shape[-1], totals.sum(-1))

    def next_label(self, totals: Tensor) -> Tensor:
        return (totals + double(self.concentration, totals.device)).log().log_softmax(-1)

    def draw(self, groups: Tensor, count: int) -> Tensor:
        alpha = double(self.concentration).expand(*groups.shape[:-1], count, len(self.labels.classes))
        return dist.Categorical(self._of_own_group(dist.Dirichlet(alpha).sample(), groups)).sample()

    def describe(self, totals: Tensor) -> Box:
        counts, classes = totals.long().tolist(), self.labels.classes
        ranked = sorted((k for k, count in enumerate(counts) if count), key=lambda k: -counts[k])
        if not ranked:
            return Box("no rows")
        return Box(str(classes[ranked[0]]), ", ".join(f"{classes[k]} {counts[k]:,}" for k in ranked), ranked[0])


@dataclass(frozen=True, eq=False)
class SuccessShares(ClassShares):
    """The same for successes out of trials. A prediction is for one trial."""

    labels: Any

    def next_label(self, totals: Tensor) -> Any:
        return dist.Bernoulli(super().next_label(totals)[..., 1].exp())

    def draw(self, groups: Tensor, count: int) -> Tensor:
        alpha = double(self.concentration)
        return self.labels.draw(dist.Beta(alpha, alpha).sample((*groups.shape[:-1], count)).gather(-1, groups))

    def describe(self, totals: Tensor) -> Box:
        return Box(f"{self.next_label(totals).mean:.3g}", f"{int(totals[1]):,} of {int(totals.sum()):,}")


@dataclass(frozen=True, eq=False)
class EventRates(Conjugate):
    """A group's Poisson rate has a gamma prior with this shape, and the labels' mean. The statistics are 1 and y."""

    labels: Counts
    shape: Parameter

    def settings(self, device: torch.device | str = "cpu") -> Tensor:
        """The gamma prior's rate and shape, which a group's statistics add to."""
        return double(self.shape, device) * double([1 / self.labels.mean, 1], device)

    def log_marginal(self, totals: Tensor) -> Tensor:
        (rate, shape), (rows, events) = self.settings(totals.device), totals.unbind(-1)
        return log_rising(shape, events) + shape * rate.log() - (shape + events) * (rate + rows).log()

    def level(self, totals: Tensor) -> Any:
        from scipy import stats

        rate, shape = (each.numpy(force=True) for each in (totals + self.settings()).unbind(-1))
        return stats.gamma(shape, scale=1 / rate)

    def next_label(self, totals: Tensor) -> Distribution:
        rate, shape = (totals + self.settings(totals.device)).unbind(-1)
        return dist.NegativeBinomial(shape, logits=-rate.log())

    def draw(self, groups: Tensor, count: int) -> Tensor:
        rate, shape = self.settings()
        return torch.poisson(dist.Gamma(shape, rate).sample((*groups.shape[:-1], count)).gather(-1, groups))

    def describe(self, totals: Tensor) -> Box:
        return Box(f"{self.next_label(totals).mean:.4g}", _rows(totals))


@dataclass(frozen=True, eq=False)
class MeanAndVariance(Conjugate):
    """In standard units, a group's variance is InverseGamma(shape, rate) and its mean Normal(0, variance / strength).

    The statistics are 1, z and z².
    """

    labels: Numbers
    strength: Parameter
    shape: Parameter
    rate: Parameter

    def level(self, totals: Tensor) -> Any:
        from scipy import stats

        mean, strength, shape, rate = (each.numpy(force=True) for each in self._updated(totals))
        units = self.labels
        return stats.t(2 * shape, units.location + units.scale * mean, units.scale * (rate / shape / strength) ** 0.5)

    def settings(self, device: torch.device | str = "cpu") -> Tensor:
        return torch.stack([double(value, device) for value in (self.strength, self.shape, self.rate)])

    def _updated(self, totals: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The posterior's mean, strength, shape and rate."""
        (rows, total, squares), (strength, shape, rate) = totals.unbind(-1), self.settings(totals.device)
        mean = total / (strength + rows)
        rate = normal_gamma.posterior_rate(strength, rate, rows, total, squares)
        return mean, strength + rows, shape + rows / 2, rate

    def log_by_rows(self, rows: Tensor) -> Tensor:
        """The part of `log_marginal` that depends on the number of rows alone."""
        strength, shape, rate = self.settings(rows.device)
        return normal_gamma.log_constant(shape, rate, rows) + (strength / (strength + rows)).log() / 2

    def log_marginal(self, totals: Tensor) -> Tensor:
        rows, rate = totals[..., 0], self._updated(totals)[-1]
        return self.log_by_rows(rows) + normal_gamma.log_fit(double(self.shape, rows.device), rows, rate.log())

    def next_label(self, totals: Tensor) -> Distribution:
        mean, strength, shape, rate = self._updated(totals)
        spread = (rate / shape * (1 + 1 / strength)).sqrt()
        return dist.StudentT(2 * shape, self.labels.location + self.labels.scale * mean, self.labels.scale * spread)

    def draw(self, groups: Tensor, count: int) -> Tensor:
        strength, shape, rate = self.settings()
        spread = dist.Gamma(shape, rate).sample((*groups.shape[:-1], count)).rsqrt()
        mean = torch.randn_like(spread) * spread / strength.sqrt()
        z = dist.Normal(mean.gather(-1, groups), spread.gather(-1, groups)).sample()
        return self.labels.location + self.labels.scale * z

    def describe(self, totals: Tensor) -> Box:
        label = self.next_label(totals)
        return Box(f"{label.mean:.5g} +/- {label.stddev:.2g}", _rows(totals))
