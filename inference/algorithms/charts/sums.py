"""Sums over the programs in each cell of a chart, given a log weight for each production.

    mass(cell) = Σ weight(production) · Π mass(child), over the edges into the cell

An edge's *share* is its term over that sum. Given a number for each root, its *flow*, each cell divides its flow among
its edges by their shares, and each edge passes it on to all its children. If the roots' flows are their probabilities,
that of a cell is the expected number of a program's subtrees in it. If they are gradients, so are all the flows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from epicurus.models.data.scales import LARGEST_EXACT_INTEGER

from .chart import Chart, sides

WIDEST_PLAIN_SUM = 600
"""Nats within which all the weights and masses must lie around 1, to be summed without logarithms."""
SAME_WEIGHT = 1e-10
"""Nats within which two programs of one cell are tied: their productions' weights were added in another order."""
WRAP = 2**64
LARGEST_MODULUS = 2**31 - 1


class Flows(NamedTuple):
    by_cell: np.ndarray
    by_production: np.ndarray
    entropy: float
    """The entropy of the program within its root, summed over the roots' flows. None of its terms is negative."""


class Sums:
    """A chart under one prior."""

    def __init__(self, chart: Chart, log_weights: np.ndarray) -> None:
        self.chart = chart
        self.log_weights = log_weights
        self._even = self._if_even()
        self.log_masses = self._log_masses()

    def _extremes(self) -> Iterator[tuple[float, float]]:
        """For each level, the least and the greatest log weight of a program."""
        found: dict[int, tuple[float, float]] = {}
        weights = self.log_weights.tolist()
        for level in self.chart.levels:
            ends = [
                weights[block.production] + sum(found[child.first][end] for child in block.children)
                for block in level.blocks
                for end in (0, 1)
            ]
            found[level.first] = (min(ends), max(ends))
            yield found[level.first]

    def _if_even(self) -> np.ndarray | None:
        """The log weight of each cell's programs, if it depends only on their level, as a charge for size does."""
        by_level = []
        for least, greatest in self._extremes():
            if not greatest - least <= math.ulp(least) * len(self.chart.levels) < math.inf:
                return None
            by_level.append(least)
        return np.repeat(by_level, [len(level) for level in self.chart.levels])

    def _log_masses(self) -> np.ndarray:
        from .kernels import add_logs

        if self._even is not None:
            return self._even + np.log(self.chart.counts)
        chart = self.chart
        largest = max(level.size for level in chart.levels)
        nodes = 2 * largest  # No program has more productions.
        farthest = np.abs(self.log_weights).max(where=self.log_weights > -math.inf, initial=0)
        if nodes * (farthest + math.log(2 * len(self.log_weights))) < WIDEST_PLAIN_SUM:
            with np.errstate(divide="ignore"):
                return np.log(chart.totals(np.exp(self.log_weights)))
        log_masses = np.empty(len(chart))
        for level in chart.levels:
            sums = np.tile([-math.inf, 1.0], (len(level), 1))
            for block in level.blocks:
                own = self.log_weights[block.production] + math.log(block.orders)
                add_logs(block.by_sides, *sides(block, log_masses, own, np.add), sums)
            log_masses[level.cells] = sums[:, 0] + np.log(sums[:, 1])
        return log_masses

    def tracked(self, log_weights: Tensor) -> Tensor:
        """The roots' log masses, as a function of the tensor that the weights came from."""
        if log_weights.requires_grad:
            return _RootMasses.apply(log_weights, self)
        return torch.from_numpy(self.log_masses[self.chart.roots])

    def flows(self, of_roots: np.ndarray) -> Flows:
        from .kernels import pass_down

        flows = np.zeros(len(self.chart))
        flows[self.chart.roots] = of_roots
        by_production = np.zeros(len(self.log_weights))
        entropy = 0.0
        for level in reversed(self.chart.levels):
            for block in level.blocks:
                left, right = sides(block, self.log_masses, self.log_weights[block.production], np.add)
                to_left, to_right = np.zeros_like(left), np.zeros_like(right)
                masses = self.log_masses[level.cells]
                entropy += block.orders * pass_down(
                    block.by_sides, left, right, masses, flows[level.cells], to_left, to_right
                )
                by_production[block.production] += block.orders * to_left.sum()
                others = to_left.reshape(block.targets.shape[:-1])
                for axis, child in enumerate(block.children):
                    is_last = axis == others.ndim
                    own = to_right if is_last else np.moveaxis(others, axis, 0).reshape(len(child), -1).sum(1)
                    flows[child.cells] += block.orders * own
        return Flows(flows, by_production, entropy)

    def entropy(self, chances: np.ndarray) -> float:
        """That of the program within its root, given the roots' probabilities."""
        if self._even is None:
            return self.flows(chances).entropy
        return float(chances @ np.log(self.chart.counts[self.chart.roots]))

    def best(self) -> np.ndarray:
        """The greatest log weight of a program in each cell."""
        from .kernels import raise_best

        if self._even is not None:
            return self._even
        best = np.full(len(self.chart), -math.inf)
        for level in self.chart.levels:
            for block in level.blocks:
                left, right = sides(block, best, self.log_weights[block.production], np.add)
                raise_best(block.by_sides, left, right, best[level.cells])
        return best

    def count(self, chosen: np.ndarray, best: np.ndarray | None = None) -> int:
        """The exact number of programs of positive weight in the chosen roots; or, given `best`, of their best ones.

        It is counted modulo several numbers, which the Chinese remainder theorem joins.
        """
        cells = self.chart.roots[chosen]
        in_all = self.chart.counts[cells].sum()
        if self._even is not None and in_all < LARGEST_EXACT_INTEGER:
            return int(in_all)
        total, known_modulo = 0, 1
        for modulus in _coprime_moduli():
            if known_modulo > 2 * in_all:
                break
            counts = self._counts(best, modulus)[cells]
            # Summed in halves, which cannot overflow.
            remainder = (int((counts >> np.uint64(32)).sum()) << 32) + int(
                counts.astype(np.uint32).sum(dtype=np.uint64)
            )
            total += known_modulo * ((remainder - total) * pow(known_modulo, -1, modulus) % modulus)
            known_modulo *= modulus
        return total

    def _counts(self, best: np.ndarray | None, modulus: int) -> np.ndarray:
        from .kernels import count_above

        scores = self.log_masses if best is None else best
        floors = np.full(len(scores), -math.inf) if best is None else best - SAME_WEIGHT
        small = np.uint64(modulus % WRAP)
        counts = np.zeros(len(scores), np.uint64)
        for level in self.chart.levels:
            for block in level.blocks:
                left = np.array([block.orders], np.uint64)
                for child in block.children[:-1]:
                    left = np.outer(left, counts[child.cells]).ravel()
                    left = left % small if small else left
                right = counts[block.children[-1].cells] if block.children else np.ones(1, np.uint64)
                by_side = sides(block, scores, self.log_weights[block.production], np.add)
                count_above(block.by_sides, *by_side, floors[level.cells], left, right, counts[level.cells], small)
        return counts


def _coprime_moduli() -> Iterator[int]:
    """First the one that needs no division."""
    yield WRAP
    product = 1
    for modulus in range(LARGEST_MODULUS, 1, -2):
        if math.gcd(modulus, product) == 1:
            product *= modulus
            yield modulus


class _Context(Protocol):
    sums: Sums


class _RootMasses(torch.autograd.Function):
    @staticmethod
    def forward(context: _Context, log_weights: Tensor, sums: Sums) -> Tensor:
        context.sums = sums
        return torch.from_numpy(sums.log_masses[sums.chart.roots])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: _Context, outer: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.sums.flows(outer.numpy()).by_production), None
