"""Priors that charge for a hypothesis's size or code length, which the structured engines add up piece by piece."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import Catalogue, HasBits
from epicurus.models.logspace import double
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.settings import Parameter, check_range, narrow

from .base import Prior


class Penalty(Prior):
    """P(h) ∝ exp(-cost(size, bits))."""

    @abstractmethod
    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        """The nats charged for hypotheses, or pieces of them, with these sizes and code lengths. It is linear."""

    def bind(self, problem: Problem) -> LogWeight:
        hypotheses = problem.hypotheses
        if "size" in self.needs and type(hypotheses).size is Catalogue.size:
            raise EpicurusError(
                f"{type(self).__name__} charges for size, so {type(hypotheses).__name__} needs a size method"
            )

        def log_weight(codes: Tensor) -> Tensor:
            size = double(hypotheses.size(codes))
            bits = double(narrow(hypotheses, HasBits).bits(codes)) if "bits" in self.needs else torch.zeros_like(size)
            return -self.cost(size, bits)

        return log_weight


@dataclass(frozen=True)
class Uniform(Penalty):
    """Every hypothesis is equally probable, so the MAP is the maximum-likelihood hypothesis.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Conjunctions(), ep.priors.Uniform()), *ep.example("enjoysport"))
    >>> posterior.map() == posterior.maximum_likelihood()
    True
    """

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return torch.zeros_like(size)


@dataclass(frozen=True)
class Complexity(Penalty):
    """P(h) ∝ exp(-nats · size(h)). Each family says what its size is.

    Parameters
    ----------
    nats : float or Tensor
        The charge for each unit of size. A negative one favours large hypotheses.

    Examples
    --------
    >>> ep.infer(ep.Model(ep.Conjunctions(), ep.priors.Complexity(5.0)), *ep.example("enjoysport")).map()
    always
    """

    nats: Parameter = 1.0
    needs = frozenset({"size"})

    def __post_init__(self) -> None:
        check_range("nats", self.nats, -math.inf, math.inf)

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return double(self.nats, size.device) * size


@dataclass(frozen=True)
class DescriptionLength(Penalty):
    """P(h) ∝ 2^-(the length of h in its family's prefix code), so the MAP has the minimum description length.

    Scores under this prior print in bits.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Conjunctions(), ep.priors.DescriptionLength()), *ep.example("enjoysport"))
    >>> "bits" in str(posterior.score(posterior.map()))
    True
    """

    needs = frozenset({"bits"})

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return math.log(2) * bits


PENALTIES = (Uniform, Complexity, DescriptionLength)
"""For an engine's declaration of the priors that it accepts."""
