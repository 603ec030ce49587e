"""What every way of solving a problem answers. The `Posterior` puts it in the user's terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.problem import Problem

from .resources import Resources

Code = tuple[int, ...]

NUDGE = 2.0**-36
"""Nats charged per unit of size when ranking: too few to undo a real difference, enough to order ties."""


def tolerance(log_score: float) -> float:
    """Scores closer than this are tied: they may differ by rounding alone."""
    return 1e-9 + 1e-13 * abs(log_score)


class Engine(ABC):
    """An exact solution. Creating it computes `log_evidence`, and `log_normaliser`, the log of the summed prior."""

    name: str
    hypotheses: Any
    log_evidence: Tensor
    log_normaliser: float

    def __init__(self, problem: Problem, resources: Resources) -> None:
        self.problem, self.hypotheses, self.resources = problem, problem.hypotheses, resources

    @property
    def size(self) -> int:
        return self.hypotheses.count

    @property
    def footprint(self) -> float:
        """About how many bytes the solution holds."""
        return 1e5

    def by_size(self) -> tuple[Tensor, Tensor, Tensor] | None:
        """Under `Complexity(1)`: sizes, which may repeat, with the log count and log total likelihood of each."""
        return None

    def siblings(self, problems: list[Any]) -> Iterator["Engine"] | None:
        """Solutions for problems that differ from this one in their prior, if it is quicker to find them together."""
        return None

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The problem's log prior weights and log likelihoods, unless the weights need the engine's help."""
        return self.problem.log_terms(codes)

    @abstractmethod
    def top(self, k: int) -> list[Code]:
        """Up to k hypotheses of positive probability, best first, and among ties smallest first."""

    @abstractmethod
    def ties(self) -> int: ...

    def possible(self) -> int:
        """How many hypotheses have positive probability."""
        return self.size

    @abstractmethod
    def maximum_likelihood(self) -> Code: ...

    @abstractmethod
    def predict(self, inputs: Any) -> Tensor | Distribution:
        """The model average: log weights, rows × classes, or a distribution of numbers."""

    @abstractmethod
    def expected_entropy(self, inputs: Any) -> Tensor:
        """The posterior mean of the entropy of P(y | x, h, D), for each row. Classes only."""

    @abstractmethod
    def tally(self) -> Tensor:
        """The posterior mean of the family's tally."""

    @abstractmethod
    def sample(self, n: int, generator: np.random.Generator) -> list[Code]: ...

    def draw_labels(self, inputs: Any, n: int) -> Tensor:
        """n draws of a numeric label for each row. As any torch distribution does, it uses torch's generator."""
        codes = torch.tensor(self.sample(n, np.random.default_rng(int(torch.randint(2**62, ())))))
        return torch.cat([self.problem.predictive(some, inputs).sample() for some in codes.split(64)])  # type: ignore[union-attr]

    @abstractmethod
    def entropy(self) -> float: ...

    @abstractmethod
    def log_evidence_without(self) -> Tensor:
        """The log evidence without each label in turn."""


def draw(log_weights: np.ndarray, n: int, generator: np.random.Generator) -> np.ndarray:
    """n independent indices, with probabilities in proportion to exp(log_weights)."""
    cumulative = np.exp(log_weights - log_weights.max()).cumsum()
    return np.searchsorted(cumulative, generator.random(n) * cumulative[-1], side="right")
