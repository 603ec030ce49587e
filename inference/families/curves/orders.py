"""All monotone functions of several inputs, point by point.

What the points so far leave to the rest is a floor under each of the next few, and those floors are the state.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.lattice import Lattice
from epicurus.inference.resources import Resources
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.curves.levels import CurveSet
from epicurus.models.logspace import double

from .chains import LogStep


@dataclass(frozen=True)
class Frontier:
    """For each point: the state after each choice of its level, and each state's floor under it."""

    children: list[Tensor]
    floors: list[Tensor]

    @classmethod
    def of(cls, curves: CurveSet, resources: Resources) -> "Frontier":
        shape, levels = curves.grid.shape, len(curves.levels)
        window = math.prod(shape[1:])
        states, children, floors, edges = np.zeros((1, window), np.int16), [], [], 0
        for point in range(curves.grid.points):
            edges += len(states) * levels
            job = f"summing over the monotone functions on a grid of {' x '.join(map(str, shape))} with {levels} levels"
            resources.check(
                job, "use fewer levels or knots", 500 * edges, 120 * edges + 8 * window * len(states) * levels
            )
            old, level = np.nonzero(np.arange(levels) >= states[:, :1])
            following = np.hstack([states[old, 1:], np.zeros((len(old), 1), np.int16)])
            later = np.array(
                np.unravel_index(np.arange(point + 1, min(point + 1 + window, curves.grid.points)), shape)
            ).T
            above = np.flatnonzero((later >= np.unravel_index(point, shape)).all(1))
            following[:, above] = np.maximum(following[:, above], level[:, None])
            children.append(torch.full((len(states), levels), -1))
            floors.append(torch.from_numpy(states[:, :1].astype(np.int64)))
            states, child = distinct_rows(following)
            children[-1][old, level] = torch.from_numpy(child)
        return cls(children, floors)


class Order:
    """The functions on a frontier under one strength of the prior."""

    def __init__(self, frontier: Frontier, log_step: LogStep) -> None:
        levels = torch.arange(frontier.children[0].shape[1])
        self.frontier = frontier
        self.tables = log_step(double([1.0]), (levels - levels[:, None]).clamp(min=0)[..., None])

    def paths(self, emissions: Tensor) -> "OrderPaths":
        floors = self.frontier.floors
        weights = [emissions[0], *((self.tables + row)[floor[:, 0]] for floor, row in zip(floors[1:], emissions[1:]))]
        return OrderPaths(self, weights)


class OrderPaths(Lattice):
    def __init__(self, order: Order, weights: list[Tensor]) -> None:
        super().__init__(order.frontier.children, weights, double([0.0]))
        self.order = order

    def cavities(self) -> Tensor:
        """The log total with each point held at each level, and its own emission left out."""
        before, rows = double([0.0]), []
        for layer, (children, floors) in enumerate(zip(self.children, self.order.frontier.floors)):
            ahead, prior = self.sums[layer + 1], self.order.tables[floors[:, 0]] if layer else 0
            rows.append((before[:, None] + prior + ahead[children]).logsumexp(0))
            arriving, target = (before[:, None] + self.weights[layer])[children >= 0], children[children >= 0]
            peak = torch.full_like(ahead[:-1], -1e300).scatter_reduce(0, target, arriving, "amax")
            before = peak + target.bincount((arriving - peak[target]).exp(), len(peak)).log()
        return torch.stack(rows)
