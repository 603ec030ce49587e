"""Likelihoods for curves, and for any family whose hypotheses give numbers or group the rows."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from epicurus.models.data.labels import Counts, Labels, Numbers, Trials, read_concept, read_numbers
from epicurus.models.hypotheses import HasNoise, Hypotheses
from epicurus.models.logspace import double
from epicurus.models.settings import Parameter, changed_settings, check_range

from .base import BoundLikelihood, Likelihood
from .conjugate import ClassShares, EventRates, MeanAndVariance, SuccessShares
from .responses import Chance, MarginLoss, Mean, Rate, Residuals


class _Numeric(Likelihood):
    """For hypotheses that give each row a number, or that group the rows and leave each group's number open."""

    takes: tuple[str, ...] = ("value", "level", "group")

    @abstractmethod
    def levels(self, labels: Any, y: Tensor | None, count: int) -> Tensor:
        """A grid of values, evenly spaced on the scale where the noise is the same everywhere."""

    def noises(self, labels: Any, rows: int) -> Tensor:
        """The values of the noise's sd to average over."""
        return double([1.0])

    def __repr__(self) -> str:
        return changed_settings(self)


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float64) + 0.5) / count


@dataclass(frozen=True, repr=False)
class Bernoulli(_Numeric):
    """Two classes, and the number is the positive one's probability. A group's has a symmetric beta prior."""

    concentration: Parameter = 1.0
    takes = (*_Numeric.takes, "score")

    def __post_init__(self) -> None:
        check_range("concentration", self.concentration, 0, math.inf)

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        labels = read_concept(y, positive)
        return replace(labels, settled=True) if hypotheses is not None and hypotheses.groups else labels

    def levels(self, labels: Any, y: Tensor | None, count: int) -> Tensor:
        return (_midpoints(count) * math.pi / 2).sin() ** 2

    def bind(self, hypotheses: Hypotheses, labels: Any) -> BoundLikelihood:
        if hypotheses.logits:
            return MarginLoss(hypotheses, labels)
        shares = SuccessShares if isinstance(labels, Trials) else ClassShares
        return shares(hypotheses, labels, self.concentration) if hypotheses.groups else Chance(hypotheses, labels)


@dataclass(frozen=True, eq=False, repr=False)
class Binomial(Bernoulli):
    """Successes of trials: y has those two columns, or `trials` is a number or one per row. It predicts one trial."""

    concentration: Parameter = field(default=1.0, kw_only=True)
    trials: Any = field(default=None, repr=False)
    takes = _Numeric.takes
    __eq__, __hash__ = object.__eq__, object.__hash__  # Those inherited would ignore the trials.

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        return Trials(self.trials)


@dataclass(frozen=True, repr=False)
class Poisson(_Numeric):
    """Counts, and the number is their rate. A group's has a gamma prior: this `shape`, and `mean` or else y's."""

    mean: float | None = None
    shape: Parameter = 1.0

    def __post_init__(self) -> None:
        for name in ("mean", "shape"):
            check_range(name, getattr(self, name), 0, math.inf)

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        counts = Counts().encode([] if y is None else y)
        return Counts(self.mean or max(counts.sum().item(), 1) / max(len(counts), 1))

    def levels(self, labels: Counts, y: Tensor | None, count: int) -> Tensor:
        declared = self.mean is not None or y is None or not len(y)
        low, high = (0, 5 * labels.mean) if declared else (y.min().item(), y.max().item())  # type: ignore[union-attr]
        low, high = max(math.sqrt(low) - 1, 0), math.sqrt(high) + 1
        return (low + (high - low) * _midpoints(count)) ** 2

    def bind(self, hypotheses: Hypotheses, labels: Counts) -> BoundLikelihood:
        return EventRates(hypotheses, labels, self.shape) if hypotheses.groups else Rate(hypotheses, labels)


@dataclass(frozen=True, repr=False)
class Normal(_Numeric):
    """Numbers with Gaussian noise, whose `sd` is given or else summed out.

    An unknown variance is InverseGamma(shape, rate), but curves of levels average over a grid of sds. Each group of
    rows has its own variance, and its own mean, which the prior puts at `location` with the weight of `strength` rows.
    These are in units of `scale`. By default, `location` and `scale` are the mean and the standard deviation of y.
    """

    sd: Parameter | None = None
    _: KW_ONLY
    location: float | None = None
    scale: float | None = None
    strength: Parameter = 0.1
    shape: Parameter = 1.5
    rate: Parameter = 0.1
    takes = (*_Numeric.takes, "score")

    def __post_init__(self) -> None:
        check_range("location", self.location, -math.inf, math.inf)
        check_range("shape", self.shape, 1, math.inf)
        for name in ("sd", "scale", "strength", "rate"):
            check_range(name, getattr(self, name), 0, math.inf)
        if self.sd is not None:
            vars(self)["takes"] = ("value", "level", "score")

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        return read_numbers(y, self.location, self.scale)

    def levels(self, labels: Numbers, y: Tensor | None, count: int) -> Tensor:
        if self.scale is not None or y is None or len(y.unique()) < 2:
            return labels.location + labels.scale * (6 * _midpoints(count) - 3)
        return y.min() + (y.max() - y.min()) * (1.2 * _midpoints(count) - 0.1)

    def noises(self, labels: Numbers, rows: int) -> Tensor:
        """From 1/200 of the scale to 1.5 times it, in steps that the posterior of the sd is no narrower than."""
        if self.sd is not None:
            return double(self.sd).reshape(1)
        steps = math.ceil(math.log(300) * max(4, math.sqrt(rows)))
        return labels.scale * torch.linspace(math.log(1 / 200), math.log(1.5), steps, dtype=torch.float64).exp()

    def bind(self, hypotheses: Hypotheses, labels: Numbers) -> BoundLikelihood:
        if hypotheses.groups:
            return MeanAndVariance(hypotheses, labels, self.strength, self.shape, self.rate)
        if self.sd is None and not isinstance(hypotheses, HasNoise):
            return Residuals(hypotheses, labels, self.shape, self.rate)
        return Mean(hypotheses, labels, self.sd)
