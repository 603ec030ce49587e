"""Priors over hypotheses. Each gives log weights, which inference normalises over H."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from epicurus.models.errors import EpicurusError, amount
from epicurus.models.logspace import Parameter, check_range, double, log, log_sum
from epicurus.models.problem import Hypothesis, Problem
from epicurus.models.space import Hypotheses

LogWeight = Callable[[Tensor], Tensor]


class Prior(ABC):
    """P(h), up to a constant."""

    @property
    def needs(self) -> frozenset[str]:
        """What the space must supply."""
        return frozenset()

    @abstractmethod
    def bind(self, problem: Problem) -> LogWeight:
        """The function from a batch of codes to their log weights."""


class Penalty(Prior):
    """A prior that charges for the size and the code length of a hypothesis, which fast engines add up by parts."""

    need: ClassVar[tuple[str, ...]] = ()

    @property
    def needs(self) -> frozenset[str]:
        return frozenset(self.need)

    @abstractmethod
    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        """Nats charged. It is linear in both arguments."""

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weight, problem.hypotheses)

    def _log_weight(self, hypotheses: Hypotheses, codes: Tensor) -> Tensor:
        size = hypotheses.size(codes)
        return -self.cost(size, hypotheses.bits(codes) if "bits" in self.need else size)


@dataclass(frozen=True)
class Uniform(Penalty):
    """Every hypothesis is equally probable, so the MAP is the maximum-likelihood hypothesis."""

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return torch.zeros_like(size)


@dataclass(frozen=True)
class Complexity(Penalty):
    """P(h) ∝ exp(-nats · size(h)). A negative `nats` favours large hypotheses."""

    nats: Parameter = 1.0
    need = ("size",)

    def __post_init__(self) -> None:
        check_range("nats", self.nats, -math.inf, math.inf)

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return double(self.nats, size.device) * size


@dataclass(frozen=True)
class DescriptionLength(Penalty):
    """P(h) ∝ 2^-(length of h in the family's prefix code), so the MAP is the minimum description length."""

    need = ("bits",)

    def cost(self, size: Tensor, bits: Tensor) -> Tensor:
        return math.log(2) * bits


def _log_weights(values: Any, logarithms: bool = False) -> Tensor:
    try:
        mixed = isinstance(values, list | tuple) and any(isinstance(value, Tensor) for value in values)
        weights = torch.stack([double(value) for value in values]) if mixed else double(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise EpicurusError(f"weights must be numbers: {error}") from None
    if weights.dim() != 1 or not (weights < math.inf).all() or (not logarithms and (weights < 0).any()):
        raise EpicurusError("weights must be a list of finite numbers, none of them negative")
    weights = weights if logarithms else log(weights)
    if weights.isneginf().all():
        raise EpicurusError("at least one weight must be above zero")
    return weights


@dataclass(frozen=True, eq=False)
class Weights(Prior):
    """One weight per hypothesis: a list in the order of H, or a dict by name. With `log`, they are logarithms."""

    weights: Sequence[Parameter] | Mapping[Any, Parameter] | Tensor
    log: bool = False

    def __post_init__(self) -> None:
        self._values()

    def _values(self) -> Tensor:
        weights = self.weights
        return _log_weights(list(weights.values()) if isinstance(weights, Mapping) else weights, self.log)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"list"})

    def bind(self, problem: Problem) -> LogWeight:
        values, hypotheses = self._values(), problem.hypotheses
        if len(values) != hypotheses.count:
            raise EpicurusError(f"there are {len(values)} weights for {amount(hypotheses.count)} hypotheses")
        if isinstance(self.weights, Mapping):
            values = values[torch.tensor([hypotheses.find(name)[0] for name in self.weights]).argsort()]
        return partial(_look_up, values)

    def __repr__(self) -> str:
        return f"Weights({len(self.weights)} given)"


def _look_up(values: Tensor, codes: Tensor) -> Tensor:
    return values[codes[:, 0].to(values.device)].to(codes.device)


@dataclass(frozen=True, eq=False)
class Mixture(Prior):
    """P(h) = Σ_k weight_k · P_k(h), with each P_k normalised first. The weights are equal by default."""

    priors: Sequence[Prior]
    weights: Sequence[Parameter] | Tensor | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.priors, Sequence) or not all(isinstance(prior, Prior) for prior in self.priors):
            raise EpicurusError("Mixture takes a list of priors, and optionally a list of their weights")
        if len(self._log_shares()) != len(self.priors):
            raise EpicurusError(f"a mixture of {len(self.priors)} priors needs as many weights")

    def _log_shares(self) -> Tensor:
        return _log_weights([1.0] * len(self.priors) if self.weights is None else self.weights)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset().union(*(prior.needs for prior in self.priors))

    def bind(self, problem: Problem) -> LogWeight:
        parts = [prior.bind(problem) for prior in self.priors]
        totals = [torch.stack([log_sum(part(codes)) for part in parts]) for codes in problem.hypotheses.blocks()]
        return partial(_mix, parts, self._log_shares() - log_sum(torch.stack(totals), 0))


def _mix(parts: list[LogWeight], offsets: Tensor, codes: Tensor) -> Tensor:
    return log_sum(torch.stack([part(codes) for part in parts], -1) + offsets.to(codes.device))


@dataclass(frozen=True)
class Custom(Prior):
    """Your own prior: `log_weight(h)` gets each `Hypothesis` and returns a number, or -inf to rule it out."""

    log_weight: Callable[[Hypothesis], Parameter]

    def bind(self, problem: Problem) -> LogWeight:
        return partial(self._log_weights, problem)

    def _log_weights(self, problem: Problem, codes: Tensor) -> Tensor:
        weights = [double(self.log_weight(Hypothesis(problem, tuple(code)))) for code in codes.tolist()]
        return torch.stack(weights).reshape(len(codes)).to(codes.device)
