"""One variable's parent sets, grouped by the part of each that lies in the variable's own component."""

import math

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.ranking import NUDGE
from epicurus.inference.families.networks.listed.scores import ListScores
from epicurus.inference.resources import spans
from epicurus.models.families.networks.edges import EdgeWeights
from epicurus.models.runtime import once

SCORES_AT_ONCE = 1 << 21


class Parents:
    """Only parents inside the component can close a cycle, so the sum over graphs sees only those.

    `inner` is each listed set's position in the variable's table over its component. An entry of that table adds up
    all the sets that have that position.
    """

    def __init__(self, child: int, component: list[int], edges: EdgeWeights, scores: ListScores) -> None:
        self.child = child
        self.scores = scores
        self.list = scores.lists[child]
        self.parents = self.list.parents()
        others = [variable for variable in component if variable != child]
        self.length = 1 << len(others)
        bits = np.zeros(self.list.variables + 1, np.int64)
        bits[others] = 1 << np.arange(len(others))
        self.inner = torch.from_numpy(bits[self.parents].sum(0))
        self._is_outer = np.append(bits[:-1] == 0, False)
        with torch.enable_grad():
            self.log_priors = self.list.log_priors(edges, self.parents)

    @once
    def log_joints(self) -> Tensor:
        with torch.enable_grad():
            return self.log_priors + self.scores.local(self.child, self.parents)

    def _maxima(self, values: Tensor) -> Tensor:
        return values.new_full((self.length,), -math.inf).scatter_reduce_(0, self.inner, values, "amax")

    def summed(self, values: Tensor) -> Tensor:
        """From the listed sets to the table, by adding up in log space."""
        maxima = self._maxima(values.detach())
        return maxima + torch.zeros_like(maxima).scatter_add(0, self.inner, (values - maxima[self.inner]).exp()).log()

    @once
    def table(self) -> Tensor:
        with torch.enable_grad():
            return self.summed(self.log_joints)

    @once
    def log_shares(self) -> Tensor:
        """log P(a listed set | its inner part, D)."""
        return self.log_joints.detach() - self.table.detach()[self.inner]

    @once
    def _ranked(self) -> Tensor:
        """Among tied sets the smaller are first. The search itself charges for the inner parents."""
        return self.log_joints.detach() - NUDGE * torch.from_numpy(self._is_outer[self.parents].sum(0)).double()

    @once
    def best(self) -> Tensor:
        """The table of the best scores, in place of their sums."""
        return self._maxima(self._ranked)

    def with_inner(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The listed sets that have this inner part, and their scores as `best` has them."""
        sets = np.flatnonzero(self.inner.numpy() == position)
        return sets, self._ranked.numpy()[sets]

    def ties(self, margin: float) -> np.ndarray:
        """For each entry of `best`, how many listed sets are within the margin of it."""
        is_tied = self._ranked >= self.best[self.inner] - margin
        return self.inner[is_tied].bincount(minlength=self.length).numpy()

    def bits(self, listed: int) -> int:
        """A listed set as bits."""
        return sum(1 << parent for parent in self.parents[:, listed].tolist() if parent < self.list.variables)

    def draw(self, positions: np.ndarray, generator: np.random.Generator) -> list[int]:
        """A whole parent set, as bits, for each drawn inner part."""
        drawn = np.empty(len(positions), np.int64)
        for position in np.unique(positions):
            sets, _ = self.with_inner(position)
            is_own = positions == position
            drawn[is_own] = sets[draw(self.log_shares.numpy()[sets], int(is_own.sum()), generator)]
        return [self.bits(listed) for listed in drawn.tolist()]

    def chances(self, of_inner: Tensor) -> Tensor:
        """The probability of each listed set, given that of each inner part."""
        return of_inner[self.inner] * self.log_shares.exp()

    def edges(self, of_inner: Tensor) -> Tensor:
        """The probability that each variable is a parent."""
        chances = self.chances(of_inner).numpy()
        total = np.zeros(self.list.variables + 1)
        for slot in self.parents:
            total += np.bincount(slot, chances, len(total))
        return torch.from_numpy(total[:-1])

    def changes(self, rows: Tensor, change: int) -> Tensor:
        """How the table changes if each row is added (change 1) or removed (-1): rows × the table."""
        from epicurus.inference.families.networks.listed.row_kernels import log_mean_changes

        changes = np.empty((self.length, len(rows)))
        shares = (self.log_shares.numpy(), self.inner.numpy(), self.length)
        for start, stop in spans(len(rows), SCORES_AT_ONCE // self.list.count):
            changes[:, start:stop] = log_mean_changes(
                self.scores.changes(self.child, rows[start:stop], change), *shares
            )
        return torch.from_numpy(changes).T
