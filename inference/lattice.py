"""Sums, maxima and draws over the paths of a layered graph. A path is a hypothesis, and its choices are its code."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..models.logspace import entropy_of, log_sum
from .derivations import best_first
from .engine import Code


@dataclass(frozen=True, eq=False)
class Lattice:
    """From a state of layer j, choice c leads to the state `children[j][state, c]` of the next, or is barred (-1).

    Paths start at state 0. A path's log weight is the sum of `weights[j][c]` and of `final` at its last state.
    """

    children: Sequence[Tensor]
    weights: Sequence[Tensor]
    final: Tensor

    def _edges(self, layer: int, ahead: Tensor, states: Tensor | slice | int = slice(None)) -> Tensor:
        """The weight of each choice with everything after it. `ahead` ends in -inf, where barred choices point."""
        return self.weights[layer] + ahead[self.children[layer][states]]

    def _backward(self, combine: Callable[[Tensor], Tensor]) -> list[Tensor]:
        barred = torch.tensor([-math.inf], dtype=torch.float64)
        values = [torch.cat([self.final, barred])]
        for layer in reversed(range(len(self.children))):
            values.append(torch.cat([combine(self._edges(layer, values[-1])), barred]))
        return values[::-1]

    @cached_property
    def _sums(self) -> list[Tensor]:
        return self._backward(log_sum)

    @cached_property
    def _maxima(self) -> list[Tensor]:
        return self._backward(lambda edges: edges.detach().amax(-1))

    @property
    def log_total(self) -> Tensor:
        return self._sums[0][0]

    @property
    def log_best(self) -> float:
        return self._maxima[0][0].item()

    def flows(self, least: float = 0.0) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each layer: the states of probability above `least`, that probability, and log P(choice | state)."""
        states, mass, layers = torch.zeros(1, dtype=torch.int64), torch.ones(1, dtype=torch.float64), []
        for layer, children in enumerate(self.children):
            ahead = self._sums[layer + 1].detach()
            log_choices = self._edges(layer, ahead, states).detach().log_softmax(-1)
            layers.append((states, mass, log_choices))
            reached = children[states].flatten() % len(ahead)
            mass = torch.zeros_like(ahead).index_add(0, reached, (mass[:, None] * log_choices.exp()).flatten())
            states = (mass > least).nonzero()[:, 0]
            mass = mass[states]
        return layers

    def marginals(self) -> list[Tensor]:
        """The probability of each choice in each layer."""
        return [mass @ log_choices.exp() for _, mass, log_choices in self.flows()]

    def entropy(self) -> float:
        return sum((mass @ entropy_of(log_choices)).item() for _, mass, log_choices in self.flows())

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        states, choices = torch.zeros(n, dtype=torch.int64), []
        for layer, children in enumerate(self.children):
            edges = self._edges(layer, self._sums[layer + 1], states)
            choices.append((edges + torch.from_numpy(generator.gumbel(size=edges.shape))).argmax(-1))
            states = children[states, choices[-1]]
        return list(map(tuple, torch.stack(choices, 1).tolist()))

    def top(self, k: int) -> list[Code]:
        def options(node: tuple[int, int]) -> tuple[np.ndarray, Callable[[int], list[tuple[int, int]]]]:
            layer, state = node
            scores = self._edges(layer, self._maxima[layer + 1], state).detach().numpy()
            last = layer + 1 == len(self.children)
            return scores, lambda choice: [] if last else [(layer + 1, int(self.children[layer][state, choice]))]

        paths = itertools.islice(best_first((0, 0), options), k)
        return [tuple(choice for _, choice in path) for path in paths]

    def count_best(self, tolerance: float) -> int:
        """The exact number of paths whose every choice is within `tolerance` of the best."""
        if self.log_best == -math.inf:
            return 0
        wide = math.prod(children.shape[1] for children in self.children) >= 2**63
        states, counts = torch.zeros(1, dtype=torch.int64), np.ones(1, object if wide else np.int64)
        for layer, children in enumerate(self.children):
            edges = self._edges(layer, self._maxima[layer + 1], states)
            source, choice = (edges >= self._maxima[layer][states, None] - tolerance).nonzero().T
            states, target = children[states[source], choice].unique(return_inverse=True)
            counts, previous = np.zeros(len(states), counts.dtype), counts
            np.add.at(counts, target.numpy(), previous[source.numpy()])
        return int(counts.sum())
