"""Likelihoods, as users declare them. Each binds to an `BoundLikelihood`, which does the arithmetic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyro.distributions as dist
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Classes, Labels, read_classes, read_concept
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.logspace import Parameter, check_range, log
from epicurus.models.space import Hypotheses

from .base import BoundLikelihood
from .conjugate import ClassShares
from .noise import Noise, StrongSampling, UnknownNoise

MOST_CLASSES = 100


class Likelihood(ABC):
    """P(y | x, h). The space must supply one of the things that it `takes`."""

    takes: tuple[str, ...] = ("label",)

    def complete(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The data, with anything that this likelihood lets users leave out."""
        return x, y

    def resolve(self, x: Any, y: Any) -> "Likelihood":
        """The likelihood to use for this data."""
        return self

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        if hypotheses.classes is None:
            return read_concept(y, positive)
        if positive is not None:
            raise EpicurusError("these hypotheses name their classes, so there is no positive label to set")
        return read_classes(y, hypotheses.classes)

    @abstractmethod
    def bind(self, hypotheses: Hypotheses, labels: Any) -> BoundLikelihood: ...


@dataclass(frozen=True, repr=False)
class Automatic(Likelihood):
    """A family's default where it depends on the kind of data. The posterior's `model` has the one chosen."""

    takes: tuple[str, ...] = field()
    choose: Callable[[Any, Any], Likelihood] = field(compare=False)

    def resolve(self, x: Any, y: Any) -> Likelihood:
        return self.choose(x, y)

    def bind(self, hypotheses: Hypotheses, labels: Any) -> BoundLikelihood:
        raise NotImplementedError("it is resolved first")

    def __repr__(self) -> str:
        return "a likelihood chosen from the data"


@dataclass(frozen=True)
class NoiseFree(Likelihood):
    """Labels are just as the hypothesis says: its class, or a draw from its probabilities."""

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return Noise(hypotheses, labels)


@dataclass(frozen=True)
class LabelNoise(Likelihood):
    """Each label is wrong with probability `rate`. With None, the rate is uniform on (0, ½) and integrated out."""

    rate: Parameter | None = None

    def __post_init__(self) -> None:
        check_range("the noise rate", self.rate, 0, 1, closed=True)

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return UnknownNoise(hypotheses, labels) if self.rate is None else Noise(hypotheses, labels, self.rate)


@dataclass(frozen=True)
class SizePrinciple(Likelihood):
    """Each positive example has probability 1 / |h|. Without y, every row is a positive example.

    A prediction is the probability that the concept covers the new input.
    """

    takes = ("extension",)

    def complete(self, x: Any, y: Any) -> tuple[Any, Any]:
        return x, [True] * len(x) if y is None and x is not None else y

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return StrongSampling(hypotheses, labels)


@dataclass(frozen=True)
class Dirichlet(Likelihood):
    """Each group of rows has its own class probabilities, with this prior count for every class.

    By default the classes share half a row.
    """

    concentration: Parameter | None = None
    takes = ("group",)

    def __post_init__(self) -> None:
        check_range("concentration", self.concentration, 0, math.inf)

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Labels:
        labels = read_classes(y) if positive is None else read_concept(y, positive)
        if len(labels.classes) > MOST_CLASSES:
            raise OverBudget(
                f"y has {len(labels.classes):,} classes, and the limit is {MOST_CLASSES}: "
                "for a numeric target use Normal(), and otherwise merge rare classes"
            )
        return labels

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        concentration = 0.5 / len(labels.classes) if self.concentration is None else self.concentration
        return ClassShares(hypotheses, labels, concentration)


@dataclass(frozen=True)
class Custom(Likelihood):
    """Your own noise: `probabilities(says)` maps what hypotheses say to the probability of each class.

    Both are float64 tensors whose last axis is the classes; a definite label comes one-hot.
    """

    probabilities: Callable[[Tensor], Tensor]

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return _CustomNoise(hypotheses, labels, self.probabilities)


@dataclass(frozen=True, eq=False)
class _CustomNoise(BoundLikelihood):
    labels: Classes
    probabilities: Callable[[Tensor], Tensor]

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        says = Noise(self.hypotheses, self.labels).distribution(codes, x).logits.exp()  # type: ignore[attr-defined]
        given = self.probabilities(says).double()
        if given.shape != says.shape or not ((given >= 0).all() and ((given.sum(-1) - 1).abs() < 1e-6).all()):
            raise EpicurusError("a Custom likelihood must return probabilities in the shape given, summing to one")
        return dist.Categorical(logits=log(given))
