"""All monotone functions of several inputs, point by point.

What the points so far leave to the rest is a floor under each of the next few, and those floors are the state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.cutoffs import GRADIENT_STATE
from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.lattice import Paths
from epicurus.inference.families.curves.terms import LogStep
from epicurus.inference.resources import Resources
from epicurus.models.data.attributes import distinct_rows
from epicurus.models.families.curves.curve_set import CurveSet
from epicurus.models.logspace import double
from epicurus.models.runtime import once

if TYPE_CHECKING:  # Importing the kernels loads numba.
    from .order_kernels import Layers

OPERATIONS_TO_BUILD_AN_EDGE = 500
BYTES_AN_EDGE = 120
BYTES_A_FLOOR = 8
"""An edge is a state and a choice of the next level. While a layer is built, each of its edges has its own floors."""


@dataclass(frozen=True)
class Frontier:
    """For each point: the state after each choice of its level (states × levels), and each state's floor under it.

    Those are kept end to end for the kernel. `counts` has the number of states at each point.
    """

    all_children: Tensor
    all_floors: Tensor
    counts: list[int]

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
        return cls(torch.cat(children), torch.cat(floors), list(map(len, floors)))

    @once
    def children(self) -> Sequence[Tensor]:
        """Point by point."""
        return self.all_children.split(self.counts)

    @once
    def floors(self) -> Sequence[Tensor]:
        """Point by point."""
        return self.all_floors.split(self.counts)

    @property
    def edges(self) -> int:
        """The number of pairs of a state and a level, over all the points."""
        return self.all_children.numel()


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


class OrderPaths(Paths):
    """Layer k chooses the level at point k. The first point has nothing below it, so the prior does not weigh it."""

    def __init__(self, order: PartialOrder, fits: Tensor) -> None:
        self.order = order
        self.frontier = order.frontier
        self.fits = fits
        self.layers = len(fits)

    def _log_steps(self, layer: int, floors: Tensor) -> Tensor | float:
        return self.order.log_steps[floors] if layer else 0.0

    def step(self, layer: int, states: Tensor) -> tuple[Tensor, Tensor]:
        log_steps = self._log_steps(layer, self.frontier.floors[layer][states])
        return self.fits[layer] + log_steps, self.frontier.children[layer][states]

    @once
    def _for_kernel(self) -> "Layers":
        from .order_kernels import Layers

        frontier = self.frontier
        tables = (frontier.all_children, frontier.all_floors, self.fits, self.order.log_steps)
        return Layers(np.array(frontier.counts), *(each.detach().contiguous().numpy() for each in tables))

    def _backward(self, best: bool) -> Sequence[Tensor]:
        from .order_kernels import log_weights_after

        after = torch.from_numpy(log_weights_after(self._for_kernel, best))
        return after.split([count + 1 for count in (*self.frontier.counts, 1)])

    @once
    def sums(self) -> Sequence[Tensor]:
        return self._backward(best=False)

    @once
    def maxima(self) -> Sequence[Tensor]:
        return self._backward(best=True)

    @property
    def log_total(self) -> Tensor:
        # A copy, as a view would keep every layer's sums alive.
        return with_gradients(super().log_total.clone(), [self.fits, self.order.log_steps], self._expected_uses)

    def _expected_uses(self) -> tuple[Tensor, Tensor]:
        """How often a function is expected to use each fit and each step, which is the gradient."""
        of_fits = torch.zeros(self.fits.shape, dtype=torch.float64)
        of_steps = torch.zeros(self.order.log_steps.shape, dtype=torch.float64)
        if self.sums[0][0] == -math.inf:
            return of_fits, of_steps
        for layer, flow in enumerate(self.flows(GRADIENT_STATE)):
            chances = flow.mass[:, None] * flow.log_choices.exp()
            of_fits[layer] = chances.sum(0)
            if layer:
                of_steps.index_add_(0, self.frontier.floors[layer][flow.states], chances)
        return of_fits, of_steps

    def log_totals_by_level(self) -> Tensor:
        """The log total with each point held at each level, and its own fit left out: points × levels."""
        from .order_kernels import log_totals_by_level

        return torch.from_numpy(log_totals_by_level(self._for_kernel, torch.cat(tuple(self.sums)).numpy()))
