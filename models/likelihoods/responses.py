"""Likelihoods for hypotheses that give a number for each row: a probability, a rate or a mean."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from epicurus.models.counts import total, total_without_each
from epicurus.models.data.labels import Counts, Numbers, Summable, Trials
from epicurus.models.distributions import Coupled, Predictive, Unchecked
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import HasNoise
from epicurus.models.logspace import double, log, log_binomial, log_poisson
from epicurus.models.settings import Parameter

from . import normal_gamma
from .base import OfOutputs

STRAIGHT_MARGIN = 40
"""Below minus this margin, the log of the logistic function is the margin itself in float64. Torch's own 20 is not."""
LARGE_COUNT = 1e4
"""Up to this count, the textbook's formulas lose under 1e-10 to cancellation, and are the quicker."""


class Response(OfOutputs):
    """The labels of rows that share a value matter only through the sum of their statistics."""

    labels: Summable
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def check(self, values: Tensor) -> Tensor:
        """The values, which must be ones that this likelihood can take."""
        low, high = self.bounds
        if ((values < low) | (values > high)).any():
            raise EpicurusError(f"with this likelihood, the values of a hypothesis must be from {low:g} to {high:g}")
        return values

    def values(self, codes: Tensor, x: Tensor) -> Tensor:
        """The value that each hypothesis gives each row."""
        return self.check(self.outputs(codes, x))

    def noise(self, codes: Tensor) -> Tensor:
        """The sd that each hypothesis gives the noise, where that is part of it."""
        return self.hypotheses.noise(codes) if isinstance(self.hypotheses, HasNoise) else double([1.0], codes.device)

    @abstractmethod
    def log_fit(self, totals: Tensor, values: Tensor, sd: Tensor) -> Tensor:
        """The log probability, less `labels.log_base`, of rows with these totals at each value: ... × values."""

    @abstractmethod
    def next_label(self, values: Tensor, sd: Tensor) -> Distribution:
        """The distribution of one more label at each value."""

    def label_at(self, values: Tensor, sd: Tensor) -> Distribution:
        """The distribution of a training label at each value."""
        return self.next_label(values, sd)

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        return self.label_at(self.values(codes, x), self.noise(codes))


class Events(dist.Poisson):
    """A Poisson count that keeps its digits when it is large."""

    def log_prob(self, value: Tensor) -> Tensor:
        return log_poisson(double(value), self.rate) if (value > LARGE_COUNT).any() else super().log_prob(value)


class Successes(Unchecked):
    """Pairs of (successes, trials). Only the successes are random."""

    def __init__(self, chance: Tensor, labels: Trials) -> None:
        self.chance = chance
        self.labels = labels
        super().__init__(chance.shape, labels.shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.labels.draw(self.chance.expand(*sample_shape, *self.chance.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        failures, successes = self.labels.statistics(value).unbind(-1)
        if (value > LARGE_COUNT).any():
            return log_binomial(successes, failures, self.chance)
        log_orders = (value[..., 1] + 1).lgamma() - (successes + 1).lgamma() - (failures + 1).lgamma()
        return torch.xlogy(successes, self.chance) + torch.xlogy(failures, 1 - self.chance) + log_orders


def _log_ratios(counts: Tensor, values: Tensor, excess: Tensor, usual: float) -> Tensor:
    """counts · log(values / usual), where `excess` is values - usual. A ratio near 1 must not be rounded first."""
    near = torch.special.xlog1py(counts, excess / usual)
    return torch.where(excess.abs() < usual / 2, near, torch.xlogy(counts, values / usual))


class Chance(Response):
    """The value is the probability of the positive label, or of a success in each trial."""

    bounds = (0, 1)

    def log_fit(self, totals: Tensor, values: Tensor, sd: Tensor) -> Tensor:
        failures, successes = totals.split(1, -1)
        if not isinstance(self.labels, Trials):
            return torch.xlogy(failures, 1 - values) + torch.xlogy(successes, values)
        share = self.labels.share
        of_failures = _log_ratios(failures, 1 - values, share - values, 1 - share)
        return of_failures + _log_ratios(successes, values, values - share, share)

    def next_label(self, values: Tensor, sd: Tensor) -> Distribution:
        if isinstance(self.labels, Trials):
            return dist.Bernoulli(values)
        return dist.Categorical(logits=log(torch.stack([1 - values, values], -1)), validate_args=False)

    def label_at(self, values: Tensor, sd: Tensor) -> Distribution:
        return Successes(values, self.labels) if isinstance(self.labels, Trials) else self.next_label(values, sd)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Predictive:
        if isinstance(self.labels, Trials):  # A new row has no number of trials, so the prediction is for one.
            return self.next_label(self.values(codes, x_new), self.noise(codes))
        return super().predictive(codes, x, y, x_new)


class Rate(Response):
    """The value is the mean of a Poisson count."""

    labels: Counts
    bounds = (0, math.inf)

    def log_fit(self, totals: Tensor, values: Tensor, sd: Tensor) -> Tensor:
        rows, events = totals.split(1, -1)
        excess = values - self.labels.mean
        return _log_ratios(events, values, excess, self.labels.mean) - rows * excess

    def next_label(self, values: Tensor, sd: Tensor) -> Distribution:
        return Events(values)


@dataclass(frozen=True, eq=False)
class Mean(Response):
    """The value is the mean of Gaussian noise, whose sd is given or is part of the hypothesis."""

    labels: Numbers
    sd: Parameter | None

    def log_fit(self, totals: Tensor, values: Tensor, sd: Tensor) -> Tensor:
        """A label z in standard units adds -(z / spread - mean)² / 2 - log(spread), which is linear in 1, z and z²."""
        mean = (values - self.labels.location) / sd
        spread = sd / self.labels.scale
        per_row = -(mean**2) / 2 - spread.log()
        per_total = mean / spread
        per_square = (-0.5 / spread**2).expand_as(mean)
        return totals @ torch.stack([per_row, per_total, per_square])

    def next_label(self, values: Tensor, sd: Tensor) -> Distribution:
        return dist.Normal(values, sd if self.sd is None else double(self.sd, values.device))


@dataclass(frozen=True, eq=False)
class Residuals(OfOutputs):
    """The value is the mean of Gaussian noise, whose variance in standard units is InverseGamma(shape, rate)."""

    labels: Numbers
    shape: Parameter
    rate: Parameter

    @property
    def per_row(self) -> bool:
        return False

    def _squares(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The squared residuals, in standard units."""
        return ((self.outputs(codes, x) - y) / self.labels.scale) ** 2

    def sum_of_squares(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Their sum over the examples."""
        return total(self._squares(codes, x, y), self.counts)

    def _log_marginal(self, squares: Tensor, rows: int) -> Tensor:
        shape = double(self.shape, squares.device)
        rate = double(self.rate, squares.device)
        count = double(rows, squares.device)
        constant = normal_gamma.log_constant(shape, rate, count)
        units = rows * (math.log(2 * math.pi) / 2 + math.log(self.labels.scale))
        return constant - units + normal_gamma.log_fit(shape, count, (rate + squares / 2).log())

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def sample() -> Tensor:
            precision = dist.Gamma(double(self.shape), double(self.rate)).sample((*codes.shape[:-1], 1))
            return dist.Normal(self.outputs(codes, x), self.labels.scale * precision.rsqrt()).sample()

        def log_prob(y: Tensor) -> Tensor:
            return self._log_marginal(self.sum_of_squares(codes, x, y), self.examples(x))

        return Coupled(log_prob, sample, codes.shape[:-1], (len(x),))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self._log_marginal(total_without_each(self._squares(codes, x, y), self.counts), self.examples(x) - 1)

    def log_without_worst(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The largest `log_without` or a little more, so that rounding in the subtraction cannot make it less."""
        squares = self._squares(codes, x, y)
        others = (1 - 1e-12) * total(squares, self.counts) - squares.amax(-1)
        return self._log_marginal(others.clamp(min=0), self.examples(x) - 1)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Distribution:
        shape = double(self.shape, x.device) + self.examples(x) / 2
        rate = double(self.rate, x.device) + self.sum_of_squares(codes, x, y)[..., None] / 2
        return dist.StudentT(2 * shape, self.outputs(codes, x_new), self.labels.scale * (rate / shape).sqrt())


class MarginLabel(Unchecked):
    """A label weighted by a loss of its margin: the logistic loss, or with `strength` the hinge loss times that."""

    support = constraints.boolean

    def __init__(self, score: Tensor, strength: Parameter | None) -> None:
        self.score = score
        self.strength = strength
        super().__init__(score.shape)

    @property
    def logits(self) -> Tensor:
        """The log weights of the negative and the positive label, on a last axis."""
        return torch.stack([self.log_prob(double(label, self.score.device)) for label in (0, 1)], -1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return dist.Categorical(logits=self.logits).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        margin = self.score * (2 * value - 1).double()
        if self.strength is None:
            return torch.nn.functional.softplus(margin, beta=-1, threshold=STRAIGHT_MARGIN)
        return (margin - 1).clamp(max=0) * double(self.strength, margin.device)


@dataclass(frozen=True, eq=False)
class MarginLoss(OfOutputs):
    """The value is a logit, or with `strength` an SVM's margin."""

    strength: Parameter | None = None

    @property
    def kind(self) -> str:
        return "labels" if self.strength is None else f"unnormalised, C = {double(self.strength).item():g}"

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        return MarginLabel(self.outputs(codes, x), self.strength)

    def log_unlabelled(self, codes: Tensor, x: Tensor) -> Tensor:
        """Leaving a label out by summing over it also normalises the hinge loss."""
        return MarginLabel(self.outputs(codes, x), self.strength).logits.logsumexp(-1)
