"""A learning problem as the engines see it, and one hypothesis of it as users see it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Categorical, Distribution

from epicurus.models.data.labels import Classes, Labels

from .distributions import mixture
from .drawing import Drawing
from .errors import EmptyVersionSpace, EpicurusError
from .logspace import sum_of_others
from .space import Hypotheses

_PYRO_STACK = threading.RLock()


@contextmanager
def private_run() -> Iterator[None]:
    """Run a Pyro program out of sight of the caller's handlers. Pyro has one handler stack for all threads."""
    with _PYRO_STACK, poutine.block(hide_fn=lambda site: site["type"] != "param"):
        yield


class Problem(ABC):
    """H, a prior, a likelihood and the data. Methods take a batch of codes."""

    model: Any
    hypotheses: Hypotheses
    labels: Labels
    rows: int
    normalised = False
    """Whether the prior weights already sum to one."""

    @property
    @abstractmethod
    def cells(self) -> int:
        """About how many numbers it takes to score one hypothesis."""

    @property
    def operations(self) -> float:
        """About how many operations it takes to score one hypothesis."""
        return 4.0 * self.cells

    @abstractmethod
    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The log prior weight and the log likelihood of each hypothesis."""

    def log_prior_weights(self, codes: Tensor) -> Tensor:
        return self.log_terms(codes)[0]

    @abstractmethod
    def log_rows(self, codes: Tensor) -> Tensor:
        """log P(y_i | x_i, h), hypotheses × rows, where the labels are independent given h."""

    def log_without(self, codes: Tensor) -> Tensor:
        """The log likelihood without each label in turn: hypotheses × rows."""
        return sum_of_others(self.log_rows(codes))

    @abstractmethod
    def encode(self, x: Any) -> Any:
        """New inputs, as `predictive` takes them."""

    @abstractmethod
    def predictive(self, codes: Tensor, inputs: Any) -> Tensor | Distribution:
        """P(y | x, h, D) for hypotheses × rows: log weights with an axis of classes, or a distribution of numbers."""

    def predict_with(self, codes: Tensor, x: Any) -> Distribution:
        """The prediction of one hypothesis."""
        inputs = self.encode(x)
        predictive = self.predictive(codes, inputs)
        if isinstance(predictive, Tensor):
            return Categorical(logits=predictive[0].cpu(), validate_args=False)
        return mixture(len(inputs), lambda: [(torch.zeros(1, 1, dtype=torch.float64), predictive)])

    def best_guess(self, prediction: Any) -> np.ndarray:
        if isinstance(self.labels, Classes):
            return self.labels.decode(prediction.logits.argmax(-1))
        return prediction.mean.cpu().numpy()

    def emptied_at(self, row: int) -> EmptyVersionSpace:
        """The error for a version space that this row, from 0, leaves empty."""
        return EmptyVersionSpace(row + 1)

    def head(self, rows: int) -> Problem:
        """The same H and prior, with the first rows only."""
        raise EpicurusError("a plain Pyro function has no rows to replay: call infer on each prefix of the data")

    def describe(self, code: tuple[int, ...]) -> str:
        return self.hypotheses.describe(code)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One member of H. It prints in the user's words, and calling it predicts."""

    problem: Problem = field(repr=False)
    code: tuple[int, ...]

    @property
    def codes(self) -> Tensor:
        return torch.tensor([self.code], dtype=torch.int64)

    @property
    def definition(self) -> Any:
        """The hypothesis as plain data: a name, a dict of constraints, and so on by family."""
        return self.problem.hypotheses.definition(self.code)

    @property
    def brief(self) -> str:
        """The hypothesis on one line."""
        return self.problem.hypotheses.describe(self.code)

    @property
    def size(self) -> float:
        size = self.problem.hypotheses.size(self.codes).item()
        return int(size) if size == int(size) else size

    @torch.no_grad()
    def predict(self, x: Any) -> Distribution:
        """P(y | x, h), given the training labels too where the likelihood has parameters to learn."""
        return self.problem.predict_with(self.codes, x)

    def __call__(self, x: Any) -> np.ndarray:
        """The most probable label of each row, or its expected value."""
        return self.problem.best_guess(self.predict(x))

    @torch.no_grad()
    def drawing(self) -> Drawing:
        return self.problem.hypotheses.drawing(self.code, self.problem)

    def to_dot(self) -> str:
        """The hypothesis in Graphviz's language."""
        return self.drawing().to_dot()

    def to_networkx(self) -> Any:
        return self.drawing().to_networkx()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hypothesis) and self.definition == other.definition

    def __hash__(self) -> int:
        definition = self.definition
        return hash(frozenset(map(repr, definition)) if isinstance(definition, dict | frozenset) else repr(definition))

    def __repr__(self) -> str:
        return self.problem.describe(self.code)
