"""All monotone functions of several inputs, point by point.

What the points so far leave to the rest is a floor under each of the next few, and those floors are the state.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.lattice import Lattice
from epicurus.inference.families.curves.terms import LogStep, log_sum_by_group
from epicurus.inference.resources import Resources
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.curves.curve_set import CurveSet
from epicurus.models.logspace import double

OPERATIONS_TO_BUILD_AN_EDGE = 500
BYTES_AN_EDGE = 120
BYTES_A_FLOOR = 8
"""An edge is a state and a choice of the next level. While a layer is built, each of its edges has its own floors."""


@dataclass(frozen=True)
class Frontier:
    """For each point: the state after each choice of its level (states × levels), and each state's floor under it."""

    children: list[Tensor]
    floors: list[Tensor]

    @classmethod
    def of(cls, curves: CurveSet, resources: Resources) -> Self:
        """The states that an increasing function can reach, if there are few enough."""
        shape = curves.grid.shape
        levels = curves.level_count
        job = f"summing over the monotone functions on a grid of {' x '.join(map(str, shape))} with {levels} levels"
        # The furthest point just above any point is one step along the first input, which is this many points on.
        window = math.prod(shape[1:])
        states = np.zeros((1, window), np.int16)
        children, floors = [], []
        edges = 0
        for point in range(curves.grid.points):
            new_edges = len(states) * levels
            edges += new_edges
            memory = BYTES_AN_EDGE * edges + BYTES_A_FLOOR * window * new_edges
            resources.check(job, "use fewer levels or knots", OPERATIONS_TO_BUILD_AN_EDGE * edges, memory)

            state, level = np.nonzero(np.arange(levels) >= states[:, :1])
            following = np.hstack([states[state, 1:], np.zeros((len(state), 1), np.int16)])
            above = _above(point, window, shape)
            following[:, above] = np.maximum(following[:, above], level[:, None])
            next_states, child = distinct_rows(following)

            layer = torch.full((len(states), levels), -1)
            layer[state, level] = torch.from_numpy(child)
            children.append(layer)
            floors.append(torch.from_numpy(states[:, 0].astype(np.int64)))
            states = next_states
        return cls(children, floors)

    @property
    def edges(self) -> int:
        """The number of pairs of a state and a level, over all the points."""
        return sum(layer.numel() for layer in self.children)


def _above(point: int, window: int, shape: tuple[int, ...]) -> np.ndarray:
    """The positions, among the next `window` points, of those that are no lower than this one on any input."""
    later = np.arange(point + 1, min(point + 1 + window, math.prod(shape)))
    places = np.array(np.unravel_index(later, shape)).T
    return np.flatnonzero((places >= np.unravel_index(point, shape)).all(1))


class PartialOrder:
    """The functions on a frontier under one strength of the prior. `log_steps` is floors × levels."""

    def __init__(self, frontier: Frontier, log_step: LogStep) -> None:
        self.frontier = frontier
        levels = torch.arange(frontier.children[0].shape[1])
        rises = (levels - levels[:, None]).clamp(min=0)  # A level under the floor is barred, whatever its weight.
        self.log_steps = log_step(double([1.0]), rises[..., None])

    def paths(self, fits: Tensor) -> "OrderPaths":
        """The functions, weighted by the prior and by the log likelihood of each level at each point."""
        return OrderPaths(self, fits)


class OrderPaths(Lattice):
    """Layer k chooses the level at point k. The first point has nothing below it, so the prior does not weigh it."""

    def __init__(self, order: PartialOrder, fits: Tensor) -> None:
        self.order = order
        later = [(order.log_steps + fit)[floors] for floors, fit in zip(order.frontier.floors[1:], fits[1:])]
        super().__init__(order.frontier.children, [fits[0], *later], final=double([0.0]))

    def log_totals_by_level(self) -> Tensor:
        """The log total with each point held at each level, and its own fit left out: points × levels."""
        before = double([0.0])
        totals = []
        for layer, (children, floors) in enumerate(zip(self.children, self.order.frontier.floors)):
            after = self.sums[layer + 1]
            log_steps = self.order.log_steps[floors] if layer else 0.0
            totals.append((before[:, None] + log_steps + after[children]).logsumexp(0))
            allowed = children >= 0
            arriving = (before[:, None] + self.weights[layer])[allowed]
            before = log_sum_by_group(arriving, children[allowed], len(after) - 1)
        return torch.stack(totals)
