"""Exact inference as a product over the strongly connected components of the edges that the prior allows.

A component is a largest set of variables in which allowed edges lead from each to every other, as they do in a tier.
Any cycle lies inside one component. So the components choose their parents independently, and the cost of the sum
follows the largest of them.
"""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import scipy
import torch
from torch import Tensor

from epicurus.inference.algorithms.k_best import Choices, best_first
from epicurus.inference.algorithms.ranking import NUDGE
from epicurus.inference.engine import Declined
from epicurus.inference.families.networks import costs
from epicurus.inference.families.networks.engine import GraphEngine, NetworkEngine
from epicurus.inference.families.networks.listed.lists import parent_lists
from epicurus.inference.families.networks.listed.scores import list_scores
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget, amount
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.runtime import once

from .parents import Parents

if TYPE_CHECKING:  # This loads numba.
    from .component import Component

FEWEST_VARIABLES = 13
"""With fewer, one sum over all of them takes no time."""
MOST_FOR_ONE_SUM = 22

Node: TypeAlias = int | tuple[Parents, int] | None
"""What is still to be chosen of a graph: a component's inner edges, one variable's other parents, or everything."""


class TierEngine(GraphEngine):
    """It declines unless there are several components, and they are cheaper than one sum over all the variables."""

    name = "tiers"

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        if self.variables < FEWEST_VARIABLES:
            raise Declined("there are few variables")
        count, component_of = scipy.sparse.csgraph.connected_components(self.edges.allowed(), connection="strong")
        if count == 1:
            raise Declined("the prior puts no variables in an order")
        self.groups = [np.flatnonzero(component_of == each).tolist() for each in range(count)]
        self.scores = list_scores(problem, parent_lists(self.edges), resources)
        self._list_bytes = sum(each.count * (costs.BYTES_A_LISTED_SET + each.slots) for each in self.scores.lists)
        self._table_bytes = sum(costs.table_bytes(len(group)) for group in self.groups)
        memory = self.scores.bytes + self._list_bytes + costs.TABLES_KEPT * self._table_bytes
        if self.variables <= MOST_FOR_ONE_SUM and memory > costs.TABLES_KEPT * costs.table_bytes(self.variables):
            raise Declined("the lists of parent sets would be longer than the tables of all sets")
        resources.check(
            f"scoring {amount(self.scores.sets)} parent sets in tiers of up to {max(map(len, self.groups))} variables",
            "use a max_parents of about 3, tiers of at most 20, or ep.sample",
            self.scores.operations,
            memory,
        )

    @property
    def footprint(self) -> float:
        return super().footprint + self._list_bytes + (costs.TABLES_KEPT + 2) * self._table_bytes

    @once
    def _components(self) -> list[Component]:
        from .component import Component

        return [Component(group, self.edges, self.scores, self.resources) for group in self.groups]

    def _log_prior_sum(self) -> Tensor:
        return torch.stack([each.log_prior_total() for each in self._components]).sum()

    def _log_joint_sum(self) -> Tensor:
        return torch.stack([each.total.tracked_total() for each in self._components]).sum()

    def top(self, k: int) -> list[Code]:
        """The k best graphs use only the k best of each component."""
        k = min(k, self.size)
        inner = [[each.inner_parts(graph) for graph in each.search.top(k)] for each in self._components]

        def options(node: Node) -> Choices[Node]:
            if node is None:
                return np.zeros(1), lambda _: range(len(inner))
            if isinstance(node, int):
                return np.array([_best_score(graph) for graph in inner[node]]), inner[node].__getitem__
            return node[0].with_inner(node[1])[1], lambda _: ()

        codes = []
        for choices in itertools.islice(best_first(None, options), k):
            parent_sets = [0] * self.variables
            for node, choice in choices:
                if isinstance(node, tuple):
                    parents, position = node
                    parent_sets[parents.child] = parents.bits(parents.with_inner(position)[0][choice])
            codes.append(self.hypotheses.code_of(parent_sets))
        return codes

    def ties(self) -> int:
        return math.prod(each.ties() for each in self._components)

    def maximum_likelihood(self) -> Code:
        try:
            return NetworkEngine(self.problem, self.resources).maximum_likelihood()
        except OverBudget:
            raise OverBudget(
                f"the graph that fits best ignores the prior's tiers, so it is out of reach for {self.variables} "
                "variables: under a prior with nothing but constraints, map() is the best fit that obeys them"
            ) from None

    def tally(self) -> Tensor:
        edges = {child: chances for each in self._components for child, chances in each.edges().items()}
        return torch.stack([edges[child] for child in range(self.variables)], 1).clamp(0, 1)

    def entropy(self) -> float:
        return sum(each.entropy() for each in self._components)

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        operations = sum(costs.drawing(len(group)) for group in self.groups)
        self.resources.check(f"drawing {n:,} graphs", "ask for fewer", n * operations)
        drawn = {child: sets for each in self._components for child, sets in each.sample(n, generator).items()}
        return [self.hypotheses.code_of(graph) for graph in zip(*(drawn[child] for child in range(self.variables)))]

    def require_budget_for_rows(self, rows: int, varying: list[int]) -> None:
        sums = [each.row_sums for each in self._components if np.isin(varying, each.scope).any()]
        sums[0].require_budget(rows, sum(each.operations(rows) for each in sums))

    def _log_ratios(self, rows: Tensor, was_set: Tensor | None = None) -> Tensor:
        """A component does one sum for all the rows that agree on its members and on their possible parents."""
        from epicurus.inference.families.networks.row_sums import different_rows

        jobs = [(each, *different_rows(rows, was_set, each.scope)) for each in self._components]
        operations = sum(each.row_sums.operations(len(some)) for each, some, _, _ in jobs)
        self._components[0].row_sums.require_budget(len(rows), operations)
        log_ratios = np.zeros(len(rows))
        for each, some, their_set, position in jobs:
            log_ratios += each.row_sums.log_ratios(each.changes, some, their_set)[position]
        return double(log_ratios)


def _best_score(graph: list[tuple[Parents, int]]) -> float:
    """That of a graph on one component, with the best other parents. Among ties, fewer edges score higher."""
    return sum(parents.best[position].item() - NUDGE * position.bit_count() for parents, position in graph)
