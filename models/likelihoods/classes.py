"""Likelihoods, as users declare them. Each binds to an `BoundLikelihood`, which does the arithmetic."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes, read_classes, read_concept
from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.hypotheses import Hypotheses
from epicurus.models.settings import Parameter, check_range

from .base import BoundLikelihood, Likelihood
from .conjugate import ClassShares
from .noise import Noise, StrongSampling, UnknownNoise

MOST_CLASSES = 100


class OfClasses(Likelihood[Hypotheses, Classes]):
    """A likelihood of classes: those that the hypotheses name, or else a concept's yes and no."""

    takes: tuple[str, ...] = ("label",)

    def labels(self, y: Data | None, hypotheses: Hypotheses, positive: Hashable) -> Classes:
        if hypotheses.classes is None:
            return read_concept(y, positive)
        if positive is not None:
            raise EpicurusError("these hypotheses name their classes, so there is no positive label to set")
        return read_classes(y, hypotheses.classes)


@dataclass(frozen=True)
class NoiseFree(OfClasses):
    """Labels are just as the hypothesis says: its class, or a draw from its probabilities."""

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return Noise(hypotheses, labels)


@dataclass(frozen=True)
class LabelNoise(OfClasses):
    """Each label is wrong with probability `rate`. With None, the rate is uniform on (0, ½) and integrated out."""

    rate: Parameter | None = None

    def __post_init__(self) -> None:
        check_range("the noise rate", self.rate, 0, 1, closed=True)

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return UnknownNoise(hypotheses, labels) if self.rate is None else Noise(hypotheses, labels, self.rate)


@dataclass(frozen=True)
class SizePrinciple(OfClasses):
    """Each positive example has probability 1 / |h|. Without y, every row is a positive example.

    A prediction is the probability that the concept covers the new input.
    """

    takes = ("extension",)

    def complete(self, x: Any, y: Any) -> Data | None:
        return [True] * len(x) if y is None else y

    def bind(self, hypotheses: Hypotheses, labels: Classes) -> BoundLikelihood:
        return StrongSampling(hypotheses, labels)


@dataclass(frozen=True)
class Dirichlet(OfClasses):
    """Each group of rows has its own class probabilities, with this prior count for every class.

    By default the classes share half a row.
    """

    concentration: Parameter | None = None
    takes = ("group",)

    def __post_init__(self) -> None:
        check_range("concentration", self.concentration, 0, math.inf)

    def labels(self, y: Any, hypotheses: Hypotheses, positive: Any) -> Classes:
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
