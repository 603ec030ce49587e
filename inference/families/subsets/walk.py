"""The subsets up to a size, fitted a block at a time. `walk_kernels` has the method."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from epicurus.models.families.subsets.design import SubsetSet

from .layout import ByLane, Fits, Layout, in_stages

if TYPE_CHECKING:
    from .walk_kernels import Route, Stack

LANES = 1 << 17
OPERATIONS_A_SUBSET = 30
OPERATIONS_A_ROW = 0.25
"""A subset's fixed cost, and that for each row of each of its last column's terms."""
LABEL = -1


class Walk(Layout):
    """`order` has the terms as the kernels take them, and then the label."""

    def __init__(self, subsets: SubsetSet) -> None:
        super().__init__(subsets)
        terms, self.bounds = in_stages(self.forced_terms, self.terms_of)
        self.order = np.append(terms, LABEL)
        self.lanes = LANES
        self.rows = min(2 * len(self.design.factor), len(self.design.terms)) + 1

    @property
    def operations(self) -> float:
        """A column of w terms takes w² steps. With room for most columns, so does each of those still to come."""
        subsets = self.subsets
        steps = np.mean(np.maximum(np.diff(self.bounds), 1) ** 2) * (1 + subsets.max_size / subsets.width)
        passes = 1 if self.design.independent else 2
        return passes * (OPERATIONS_A_SUBSET + OPERATIONS_A_ROW * self.rows * float(steps))

    @property
    def memory(self) -> float:
        return 8.0 * len(self.order) * (self.rows * (self.subsets.max_size + 1) + self.subsets.most_terms)

    def route(self, start: int) -> "tuple[Route, int]":
        """The way through a block, and how many of its first subsets only lead to the block's own."""
        from . import walk_kernels as kernels

        subsets = self.subsets
        first = subsets.decode(torch.tensor([start]))[0].nonzero()[:, 0].numpy()
        length = len(first) + min(self.lanes, subsets.count - start)
        route = kernels.Route(np.empty(length, np.int64), np.empty(length, np.int64))
        path = np.zeros(subsets.max_size + 1, np.int64)
        path[1 : len(first) + 1] = first
        kernels.list_route(path, len(first), len(subsets.free), route)
        return route, len(first)

    def block(self, start: int) -> "WalkedBlock":
        return WalkedBlock(self, start)

    def _sizes(self, start: int) -> np.ndarray:
        route, leading = self.route(start)
        return route.sizes[leading:]

    def by_size(self, start: int, table: ByLane) -> ByLane:
        return table[self._sizes(start)]

    def size_counts(self, start: int) -> np.ndarray:
        return np.bincount(self._sizes(start), minlength=self.subsets.max_size + 1)

    def members(self, start: int, lanes: np.ndarray) -> np.ndarray:
        route, leading = self.route(start)
        nodes = leading + lanes
        members = np.full((len(lanes), self.subsets.max_size), -1)
        for size in range(1, route.sizes[nodes].max() + 1):
            of_size = np.flatnonzero(route.sizes == size)
            latest = of_size[of_size.searchsorted(nodes, "right") - 1]
            members[:, size - 1] = np.where(route.sizes[nodes] >= size, route.lasts[latest], -1)
        return members

    def tally(self, start: int, weights: np.ndarray) -> np.ndarray:
        from . import walk_kernels as kernels

        route, leading = self.route(start)
        tally = np.zeros(self.subsets.width)
        kernels.tally(route, np.pad(weights, (leading, 0)), np.zeros(self.subsets.max_size + 2), tally)
        return tally


class WalkedBlock(Fits):
    """Which terms add something is settled once, by the training inputs, whichever rows are then fitted."""

    def __init__(self, walk: Walk, start: int) -> None:
        self.walk = walk
        self.route, self.leading = walk.route(start)
        widest = np.diff(walk.bounds).max()
        self.verdicts = np.ones(walk.bounds[0] + widest * len(self.route.sizes), np.bool_)
        if not walk.design.independent:
            self._walk(np.pad(walk.design.factor.numpy(), ((0, 0), (0, 1))), judging=True)

    def stack(self, rows: np.ndarray) -> "Stack":
        """These rows, at the start of the walk."""
        from . import walk_kernels as kernels

        walk = self.walk
        stack = kernels.new_stack(walk.subsets.max_size, len(walk.order), len(rows), walk.subsets.most_terms)
        stack.vectors[0, :, : len(rows)] = rows.T[walk.order]
        stack.squares[0] = np.einsum("tr,tr->t", stack.vectors[0], stack.vectors[0])
        stack.roundings[0] = np.append(walk.design.rounding, 0.0)[walk.order] ** 2
        return stack

    def _walk(self, rows: np.ndarray, judging: bool) -> None:
        from . import walk_kernels as kernels

        self.found = np.empty((kernels.FINDINGS, len(self.route.sizes)))
        kernels.walk(self.stack(rows), self.walk.bounds, self.route, self.verdicts, judging, self.found)

    def fit(self, rows: np.ndarray) -> np.ndarray:
        from .walk_kernels import RESIDUAL

        self._walk(rows, judging=False)
        return self.found[RESIDUAL, self.leading :]

    def ranks(self) -> np.ndarray:
        from .walk_kernels import RANK

        return self.found[RANK, self.leading :]

    def log_determinants(self) -> np.ndarray:
        from .walk_kernels import LOG_SCALE, VOLUME

        return self.found[LOG_SCALE, self.leading :] + np.log(self.found[VOLUME, self.leading :])
