"""Sums, maxima and draws over the paths of a layered graph. A path is a hypothesis, and its choices are its code.

In layer j, choice c at state s has a log weight w(j, s, c) and leads to a state s' of the next layer. A path's log
weight is the sum of its choices' and of its last state's. Every query reads one of two tables, filled from the end:

    sums[j][s]   = log Σ_c exp(w(j, s, c) + sums[j + 1][s'])
    maxima[j][s] = max_c (w(j, s, c) + maxima[j + 1][s'])

A barred choice leads to state -1. Each layer of a table ends with an extra -inf, so that needs no special case.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from epicurus.models.hypotheses import Code
from epicurus.models.logspace import entropy_of, log_sum
from epicurus.models.runtime import once

from .k_best import Choices, best_first

LARGEST_INT64 = 2**63 - 1


class Flow(NamedTuple):
    """How the probability of the paths passes through one layer."""

    states: Tensor
    mass: Tensor  # P(state), for each of `states`
    log_choices: Tensor  # log P(choice | state): states × choices


class Paths(ABC):
    """Paths start at state 0 of layer 0, and make one choice in each of `layers`.

    A path's probability is its share of the total weight. A subclass gives the graph and the two tables.
    """

    layers: int

    @abstractmethod
    def step(self, layer: int, states: Tensor) -> tuple[Tensor, Tensor]:
        """From these states, the log weight of each choice and the state that it leads to, or -1 if it is barred.

        Both are states × choices, though the weights may be one row that all states share.
        """

    @property
    @abstractmethod
    def sums(self) -> Sequence[Tensor] | Tensor:
        """For each layer and after the last, the log total of the paths from each state on, and then one -inf."""

    @property
    @abstractmethod
    def maxima(self) -> Sequence[Tensor] | Tensor:
        """The same for the best path."""

    def _edges(self, layer: int, ahead: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """w(layer, s, c) + ahead[s'], and s'. Both are states × choices."""
        weights, children = self.step(layer, states)
        return weights + ahead[children], children

    @property
    def log_total(self) -> Tensor:
        """The log of the total weight of all paths."""
        return self.sums[0][0]

    @property
    def log_best(self) -> float:
        """The log weight of the best path."""
        return self.maxima[0][0].item()

    @torch.no_grad()
    def flows(self, least: float = 0.0) -> list[Flow]:
        """Each layer's flow, through the states of probability above `least`.

        P(c | s) = exp(w(j, s, c) + sums[j + 1][s'] - sums[j][s])
        P(s')    = Σ P(s) P(c | s), over the choices that lead to s'
        """
        states = torch.zeros(1, dtype=torch.int64)
        mass = torch.ones(1, dtype=torch.float64)
        flows = []
        for layer in range(self.layers):
            ahead = self.sums[layer + 1]
            edges, children = self._edges(layer, ahead, states)
            log_choices = edges.log_softmax(-1)
            flows.append(Flow(states, mass, log_choices))
            moved = mass[:, None] * log_choices.exp()
            targets = children.flatten() % len(ahead)  # bincount takes no -1. Barred choices move nothing.
            arrived = targets.bincount(moved.flatten())
            states = (arrived > least).nonzero()[:, 0]
            mass = arrived[states]
        return flows

    def marginals(self) -> list[Tensor]:
        """The probability of each choice in each layer: Σ_s P(s) P(c | s)."""
        return [flow.mass @ flow.log_choices.exp() for flow in self.flows()]

    def entropy(self, least: float = 0.0) -> float:
        """The paths' entropy in nats, by the chain rule: Σ P(s) H(choice | s), over the states with P(s) > `least`."""
        return sum((flow.mass @ entropy_of(flow.log_choices)).item() for flow in self.flows(least))

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """Independent paths, each drawn a layer at a time from P(choice | state)."""
        states = torch.zeros(n, dtype=torch.int64)
        choices = []
        for layer in range(self.layers):
            edges, children = self._edges(layer, self.sums[layer + 1], states)
            cumulative = edges.softmax(-1).cumsum(-1)
            # Rounding can leave the total below 1. Scaling by it keeps a draw from passing the last possible choice.
            thresholds = torch.from_numpy(generator.random((n, 1))) * cumulative[:, -1:]
            chosen = (cumulative <= thresholds).sum(-1)
            choices.append(chosen)
            states = children.gather(1, chosen[:, None])[:, 0]
        return list(map(tuple, torch.stack(choices, 1).tolist()))

    def options(self, node: tuple[int, int]) -> Choices[tuple[int, int]]:
        """The choices at a (layer, state), as `best_first` takes them."""
        layer, state = node
        scores, children = self._edges(layer, self.maxima[layer + 1], torch.tensor([state]))

        def opened(choice: int) -> list[tuple[int, int]]:
            if layer + 1 == self.layers:
                return []
            return [(layer + 1, int(children[0, choice]))]

        return scores[0].numpy(force=True), opened

    def top(self, k: int) -> list[Code]:
        """The k best paths, best first, or all the possible ones if there are fewer."""
        paths = itertools.islice(best_first((0, 0), self.options), k)
        return [tuple(choice for _, choice in path) for path in paths]

    def count_best(self, tolerance: float) -> int:
        """The exact number of paths whose every choice is within `tolerance` of the best.

        count(s') = Σ count(s), over the choices with w(j, s, c) + maxima[j + 1][s'] ≥ maxima[j][s] - tolerance
        """
        if self.log_best == -math.inf:
            return 0
        states = torch.zeros(1, dtype=torch.int64)
        counts = np.ones(1, np.int64)
        for layer in range(self.layers):
            edges, children = self._edges(layer, self.maxima[layer + 1], states)
            if int(counts.sum()) * edges.shape[1] > LARGEST_INT64:
                counts = counts.astype(object)  # Python's ints are slower, but never overflow.
            tied = edges >= self.maxima[layer][states, None] - tolerance
            source, choice = tied.nonzero().T
            arriving = counts[source.numpy()]
            states, target = children[source, choice].unique(return_inverse=True)
            counts = np.zeros(len(states), arriving.dtype)
            np.add.at(counts, target.numpy(), arriving)
        return int(counts.sum())


def with_barred(values: Tensor) -> Tensor:
    """Append the -inf that a barred choice reads, along the last axis."""
    return torch.nn.functional.pad(values, (0, 1), value=-math.inf)


class Lattice(Paths):
    """Paths through stored layers: `children[j]` is states × choices.

    A path's log weight is the sum of `weights[j]`, by choice or by state and choice, and of `final` at its last state.
    """

    def __init__(self, children: Sequence[Tensor], weights: Sequence[Tensor], final: Tensor) -> None:
        self.children = children
        self.weights = weights
        self.final = final
        self.layers = len(children)

    def step(self, layer: int, states: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.weights[layer]
        if weights.dim() == 2:
            weights = weights[states]
        return weights, self.children[layer][states]

    def _backward(self, combine: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """Fill a table from the last layer to the first. `combine` turns states × choices into one number a state."""
        table = [with_barred(self.final)]
        for layer in reversed(range(self.layers)):
            edges = self.weights[layer] + table[-1][self.children[layer]]
            table.append(with_barred(combine(edges)))
        return table[::-1]

    @once
    def sums(self) -> list[Tensor]:
        return self._backward(log_sum)

    @once
    def maxima(self) -> list[Tensor]:
        return self._backward(lambda edges: edges.detach().amax(-1))
