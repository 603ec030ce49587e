"""The best directed acyclic graphs, in O(n · 2^n) each (Silander and Myllymäki, 2006)."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.ranking import NUDGE, tolerance
from epicurus.inference.algorithms.subset_tables import sizes
from epicurus.inference.resources import Resources
from epicurus.models.errors import OverBudget
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import once

from . import kernels
from .sums import widen


class NetworkSearch:
    """`scores(j)` is the log weight of each parent set of variable j. Among ties, fewer edges come first."""

    def __init__(self, variables: int, scores: Callable[[int], Tensor], resources: Resources) -> None:
        self.variables, self.scores, self.resources = variables, scores, resources
        self.nudges, self.offsets = NUDGE * sizes(variables - 1).double(), [0.0] * variables
        self.tables = np.empty((variables, 1 << variables - 1))
        for j in resources.track(range(variables), "Best parents"):
            self.tables[j] = self._raw(j)
            self.offsets[j] = self.tables[j].max()
            self.tables[j] -= self.offsets[j]
            kernels.spread_maxima(self.tables[j])
        self.ahead = kernels.best_orders(self.tables, True)
        self.margin = tolerance(sum(self.offsets)) + NUDGE * variables**2

    @torch.no_grad()
    def _raw(self, j: int) -> np.ndarray:
        return (self.scores(j) - self.nudges).sub_(self.offsets[j]).numpy()

    @once
    def best(self) -> np.ndarray:
        return kernels.best_orders(self.tables, False)

    def _parents(self, table: np.ndarray, j: int, before: int) -> int:
        """The best parent set inside a set: drop variables while the best score stays."""
        parents = before & ((1 << j) - 1) | before >> (j + 1) << j
        for i in range(self.variables - 1):
            if table[parents & ~(1 << i)] == table[parents]:
                parents &= ~(1 << i)
        return parents

    def _first(self) -> tuple[list[int], list[float]]:
        """The best graph's parent sets and their scores, by following the best ending from the empty set."""
        parents, placed = [0] * self.variables, 0
        for _ in range(self.variables):
            choices = {
                j: self._parents(self.tables[j], j, placed) for j in range(self.variables) if not placed >> j & 1
            }
            j = max(choices, key=lambda j: self.tables[j, choices[j]] + self.ahead[placed | 1 << j])
            parents[j], placed = choices[j], placed | 1 << j
        return parents, [table[each] for table, each in zip(self.tables, parents)]

    def top(self, k: int) -> list[Code]:
        """Lawler's scheme: the other graphs are divided by the first variable whose parents differ from the best's."""
        operations = (k - 1) * self.variables * (2e5 + 15 * 2.0**self.variables)
        if k > 1:
            self.resources.check(f"listing {k:,} graphs", "ask for fewer", operations if self.variables > 6 else 0)
        serial, found = itertools.count(), []
        parents, scores = self._first()
        queue: list[Any] = [(-sum(scores), next(serial), parents, scores, 0, [])]
        for _ in self.resources.track(range(k), "Next best graphs"):
            if not queue:
                break
            _, _, parents, scores, first, banned = heapq.heappop(queue)
            found.append(tuple(widen(each, j) for j, each in enumerate(parents)))
            for j in range(first, self.variables if len(found) < k else 0):
                wanted = k - len(found)
                floor = -heapq.nsmallest(wanted, queue)[-1][0] if wanted <= min(len(queue), 100) else -math.inf
                own, bans = self._raw(j), [*(banned if j == first else []), parents[j]]
                own[bans] = -math.inf
                kernels.spread_maxima(own)
                fixed = np.array(found[-1][:j], np.int64), np.array(scores[:j], float)
                score, before = kernels.best_constrained(self.tables, own, *fixed, self.ahead, floor)
                if score > floor:
                    tables = [own, *self.tables[j + 1 :]]
                    rest = [self._parents(table, i, int(before[i])) for i, table in enumerate(tables, j)]
                    more = [table[each] for table, each in zip(tables, rest)]
                    heapq.heappush(queue, (-score, next(serial), parents[:j] + rest, scores[:j] + more, j, bans))
        return found

    def ties(self) -> int:
        sources = np.flatnonzero(self.best + self.ahead >= self.best[-1] - self.margin)
        rivals, scores = [], []
        for j, table in enumerate(self.tables):
            raw, outside = self._raw(j), sources[sources >> j & 1 == 0]
            useful = self.best[outside] + table[kernels.without.py_func(outside, j)] + self.ahead[outside | 1 << j]
            least = table[kernels.without.py_func(outside[useful >= self.best[-1] - self.margin], j)].min()
            sets = np.flatnonzero((raw >= table - self.margin) & (raw >= least - self.margin))
            rivals.append(np.column_stack([np.full_like(sets, j), sets]))
            scores.append(raw[sets])
        work = len(sources) * (sum(map(len, scores)) + len(sources) ** 0.585)
        self.resources.check("counting the tied graphs", "use a prior that tells them apart", 10 * work)
        arguments = self.tables, self.best, self.ahead, sources, np.concatenate(rivals), np.concatenate(scores)
        count, largest = kernels.count_best(*arguments, self.margin)
        if largest > 2**48:
            raise OverBudget("too many graphs tie to count them exactly: use a prior that tells them apart")
        return round(count)
