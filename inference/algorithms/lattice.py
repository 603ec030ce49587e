"""Sums, maxima and draws over the paths of a layered graph. A path is a hypothesis, and its choices are its code."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.engine import Code
from epicurus.models.logspace import entropy_of, log_sum

from .k_best import best_first


class Paths(ABC):
    """Paths start at state 0 of layer 0, and make one choice in each of `layers`."""

    layers: int

    @abstractmethod
    def step(self, layer: int, states: Any) -> tuple[Tensor, Tensor]:
        """From these states, the log weight of each choice and the state that it leads to, or -1 if it is barred."""

    @property
    @abstractmethod
    def sums(self) -> Sequence[Tensor]:
        """For each layer and after the last, the log total of the paths from each state on, and then one -inf."""

    @property
    @abstractmethod
    def maxima(self) -> Sequence[Tensor]:
        """The same for the best path."""

    def _edges(self, layer: int, ahead: Tensor, states: Any) -> tuple[Tensor, Tensor]:
        weights, children = self.step(layer, states)
        return weights + ahead[children], children

    @property
    def log_total(self) -> Tensor:
        return self.sums[0][0]

    @property
    def log_best(self) -> float:
        return self.maxima[0][0].item()

    @torch.no_grad()
    def flows(self, least: float = 0.0) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each layer: the states of probability above `least`, that probability, and log P(choice | state)."""
        states, mass, layers = torch.zeros(1, dtype=torch.int64), torch.ones(1, dtype=torch.float64), []
        for layer in range(self.layers):
            ahead = self.sums[layer + 1]
            edges, children = self._edges(layer, ahead, states)
            layers.append((states, mass, log_choices := edges.log_softmax(-1)))
            mass = (children.flatten() % len(ahead)).bincount((mass[:, None] * log_choices.exp()).flatten())
            states = (mass > least).nonzero()[:, 0]
            mass = mass[states]
        return layers

    def marginals(self) -> list[Tensor]:
        """The probability of each choice in each layer."""
        return [mass @ log_choices.exp() for _, mass, log_choices in self.flows()]

    def entropy(self, least: float = 0.0) -> float:
        return sum((mass @ entropy_of(log_choices)).item() for _, mass, log_choices in self.flows(least))

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        states, choices = torch.zeros(n, dtype=torch.int64), []
        for layer in range(self.layers):
            edges, children = self._edges(layer, self.sums[layer + 1], states)
            below = edges.softmax(-1).cumsum(-1)
            choices.append((below <= torch.from_numpy(generator.random((n, 1))) * below[:, -1:]).sum(-1))
            states = children.gather(1, choices[-1][:, None])[:, 0]
        return list(map(tuple, torch.stack(choices, 1).tolist()))

    def options(self, node: tuple[int, int]) -> tuple[np.ndarray, Callable[[int], list[tuple[int, int]]]]:
        layer, state = node
        scores, children = self._edges(layer, self.maxima[layer + 1], torch.tensor([state]))
        last = layer + 1 == self.layers
        return scores[0].numpy(force=True), lambda choice: [] if last else [(layer + 1, int(children[0, choice]))]

    def top(self, k: int) -> list[Code]:
        paths = itertools.islice(best_first((0, 0), self.options), k)
        return [tuple(choice for _, choice in path) for path in paths]

    def count_best(self, tolerance: float) -> int:
        """The exact number of paths whose every choice is within `tolerance` of the best."""
        if self.log_best == -math.inf:
            return 0
        states, counts = torch.zeros(1, dtype=torch.int64), np.ones(1, np.int64)
        for layer in range(self.layers):
            edges, children = self._edges(layer, self.maxima[layer + 1], states)
            if int(counts.sum()) * edges.shape[1] >= 2**63:
                counts = counts.astype(object)
            source, choice = (edges >= self.maxima[layer][states, None] - tolerance).nonzero().T
            states, target = children[source, choice].unique(return_inverse=True)
            counts, previous = np.zeros(len(states), counts.dtype), counts
            np.add.at(counts, target.numpy(), previous[source.numpy()])
        return int(counts.sum())


def with_barred(values: Tensor) -> Tensor:
    return torch.nn.functional.pad(values, (0, 1), value=-math.inf)


class Lattice(Paths):
    """Paths through stored layers: `children[j]` is states × choices.

    A path's log weight is the sum of `weights[j]`, by choice or by state and choice, and of `final` at its last state.
    """

    def __init__(self, children: Sequence[Tensor], weights: Sequence[Tensor], final: Tensor) -> None:
        self.children, self.weights, self.final, self.layers = children, weights, final, len(children)

    def step(self, layer: int, states: Any) -> tuple[Tensor, Tensor]:
        weights = self.weights[layer]
        return weights if weights.dim() == 1 else weights[states], self.children[layer][states]

    def _backward(self, combine: Callable[[Tensor], Tensor]) -> list[Tensor]:
        values = [with_barred(self.final)]
        for layer in reversed(range(self.layers)):
            values.append(with_barred(combine(self._edges(layer, values[-1], slice(None))[0])))
        return values[::-1]

    @cached_property
    def sums(self) -> list[Tensor]:
        return self._backward(log_sum)

    @cached_property
    def maxima(self) -> list[Tensor]:
        return self._backward(lambda edges: edges.detach().amax(-1))
