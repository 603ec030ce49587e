"""The sum over all directed acyclic graphs of a product of parent-set weights, in O(3^n)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.averaging import draw
from epicurus.inference.algorithms.subset_tables import items_of, sizes, zeta
from epicurus.inference.resources import Resources
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import once

from . import kernels

ADVICE = "use at most 20 variables; map() alone reaches 24"


def widen(parents: int, child: int) -> int:
    """A parent set's bits among all the variables, from its position in the child's table."""
    return parents & ((1 << child) - 1) | parents >> child << (child + 1)


class NetworkSum:
    """`scores(j)` is the log weight of each parent set of variable j.

    H(S), the sum over the graphs on S, is kept relative to the best single order of S, so it lies between 1 and |S|!.
    """

    def __init__(self, variables: int, scores: Callable[[int], Tensor], resources: Resources) -> None:
        self.variables, self.scores, self.resources = variables, scores, resources
        tables = torch.empty(variables, 1 << variables - 1, dtype=torch.float64)
        self.offsets = np.zeros(variables)
        with torch.no_grad():
            for j, table in enumerate(tables):
                self.offsets[j] = table.copy_(scores(j)).max()
            self.tables = zeta(tables.sub_(torch.from_numpy(self.offsets)[:, None]), torch.logaddexp).numpy()
        best = kernels.best_orders(self.tables, False)
        # A term of the expanded sum is a chain of sets, and no heavier than the best order through any of them. There
        # are under n! / log(2)^n chains, so the sets that only far worse orders pass through can be left out.
        margin = 40 + math.lgamma(variables + 1) + 0.37 * variables
        kept = np.flatnonzero(best + kernels.best_orders(self.tables, True) > best[-1] - margin)
        size = sizes(variables).numpy()[kept]
        self.sources = [kept[size == k] for k in range(variables)]
        self.operations = sum(len(sets) * 2.0 ** (variables - k) for k, sets in enumerate(self.sources))
        resources.check(f"summing over the graphs of {variables} variables", ADVICE, 2.5 * self.operations)
        self.scale = np.where(best > -math.inf, best, 0.0)
        self.totals = self._forward()
        self.log_total = float(self.offsets.sum() + self.scale[-1] + math.log(self.totals[-1]))

    def _rounds(self, levels: range) -> list[list[np.ndarray]]:
        """Sets of one size, in a part for each thread. A round is about a tenth of a second."""
        rounds, threads = [], torch.get_num_threads()
        for k in levels:
            work = len(self.sources[k]) << self.variables - k
            for sets in np.array_split(self.sources[k], 1 + work // (threads * 50_000_000)):
                rounds.append([part for part in np.array_split(sets, threads if work > 1e5 else 1) if len(part)])
        return rounds

    def _forward(self) -> np.ndarray:
        totals, parts = np.zeros(len(self.scale)), np.zeros((torch.get_num_threads(), len(self.scale)))
        parts[0, 0] = 1
        for sets in self.resources.track(self._rounds(range(self.variables)), "Summing over graphs"):
            for some in sets:
                totals[some] = parts[:, some].sum(0)
            work = list(zip(sets, parts))
            list(
                self.resources.in_threads(
                    lambda job: kernels.push(self.tables, self.scale, job[0], totals, job[1]), work
                )
            )
        totals[-1] = parts[:, -1].sum()
        return totals

    @once
    def _backward(self) -> tuple[np.ndarray, Tensor]:
        """The adjoint of H, and for each variable the probability of each set being its non-descendants."""
        ahead, chances = np.zeros(len(self.scale)), np.zeros_like(self.tables)
        ahead[-1] = 1 / self.totals[-1]
        for sets in self.resources.track(self._rounds(range(self.variables - 1, -1, -1)), "Edge probabilities"):
            list(
                self.resources.in_threads(
                    lambda some: kernels.pull(self.tables, self.scale, some, self.totals, ahead, chances), sets
                )
            )
        return ahead, torch.from_numpy(chances).clamp_(min=0)

    def edges(self) -> Tensor:
        """Parent × child probabilities. Given non-descendants U, i is a parent with chance 1 - A(U ∖ i) / A(U)."""
        edges = torch.zeros(self.variables, self.variables, dtype=torch.float64)
        for j, (table, chances) in enumerate(zip(torch.from_numpy(self.tables), self._backward[1])):
            sets = (chances > 1e-18 / len(chances)).nonzero()[:, 0]
            for i in items_of(table):
                edges[i + (i >= j), j] = chances[sets] @ -(table[sets & ~(1 << i)] - table[sets]).expm1()
        return edges.clamp(0, 1) + 0.0

    @torch.no_grad()
    def families(self, j: int) -> tuple[Tensor, Tensor]:
        """The probability of each parent set of a variable, and its score less the variable's offset."""
        chances, scores = self._backward[1][j], self.scores(j) - self.offsets[j]
        shares = torch.where(chances > 0, chances.log() - torch.from_numpy(self.tables[j]), -math.inf)
        return (scores + zeta(shares, torch.logaddexp, supersets=True)).exp(), scores

    def entropy(self) -> float:
        families = map(self.families, range(self.variables))
        expected = sum((chances @ scores.nan_to_num(neginf=0.0)).item() for chances, scores in families)
        return self.scale[-1] + math.log(self.totals[-1]) - expected

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        """Peel off layers of roots, then draw each variable's parents given its layer."""
        bounds, full = np.empty((self.variables, n, 2), np.int64), len(self.scale) - 1
        waiting: list[dict[tuple[int, int], list[int]]] = [{} for _ in range(self.variables + 1)]
        waiting[0][0, -1] = list(range(n))
        for states in self.resources.track(waiting[:-1], "Drawing graphs"):
            for (members, earlier), draws in states.items():
                sets, weights = kernels.next_layer(self.tables, self.scale, self._backward[0], members, earlier)
                possible = np.flatnonzero(weights > 0)
                for index, chosen in zip(
                    draws, sets[possible[draw(np.log(weights[possible]), len(draws), generator)]].tolist()
                ):
                    bounds[[j for j in range(self.variables) if (chosen ^ members) >> j & 1], index] = members, earlier
                    waiting[chosen.bit_count()].setdefault((chosen, members), []).append(index)
        columns = []
        for j in range(self.variables):
            chances, scores = (table.numpy() for table in self.families(j))
            candidates = np.flatnonzero(chances > 1e-18 / full)
            candidates = candidates[np.argsort(-chances[candidates], kind="stable")]
            drawn = kernels.draw_parents(
                candidates, scores[candidates], self.tables[j], j, bounds[j], generator.random(n)
            )
            columns.append(widen(drawn, j).tolist())  # type: ignore[attr-defined]
        return list(zip(*columns))
