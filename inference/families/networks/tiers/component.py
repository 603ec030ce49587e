"""The sum and the search over the parents of some variables that could be on a cycle together."""

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.ranking import tolerance
from epicurus.inference.families.networks import costs
from epicurus.inference.families.networks.listed.scores import ListScores
from epicurus.inference.families.networks.parent_sets import Scores, position_of
from epicurus.inference.families.networks.row_sums import RowSums
from epicurus.inference.families.networks.scoring import room_for_changes
from epicurus.inference.families.networks.search import NetworkSearch
from epicurus.inference.families.networks.sums import NetworkSum
from epicurus.inference.resources import Resources
from epicurus.models.families.networks.edges import EdgeWeights
from epicurus.models.hypotheses import Code
from epicurus.models.runtime import once

from .parents import Parents


class Component:
    """To the sum and the search it is a small network of its own, whose variables are numbered as in `members`."""

    def __init__(self, variables: list[int], edges: EdgeWeights, scores: ListScores, resources: Resources) -> None:
        self.members = [Parents(child, variables, edges, scores) for child in variables]
        self.scores = scores
        self.resources = resources
        read = [[each.child, *each.list.required, *each.list.optional] for each in self.members]
        self.scope = np.unique(np.concatenate(read))

    def _sum(self, scores: Scores) -> NetworkSum:
        self.resources.check(
            f"summing over the graphs of a tier of {len(self.members)} variables",
            "use tiers of at most 22, or ep.sample",
            memory=costs.TABLES_OF_A_SUM * costs.table_bytes(len(self.members)),
        )
        return NetworkSum(len(self.members), scores, self.resources)

    def _joint_table(self, member: int) -> Tensor:
        return self.members[member].table

    def _best_table(self, member: int) -> Tensor:
        return self.members[member].best

    def log_prior_total(self) -> Tensor:
        tables = [each.summed(each.log_priors) for each in self.members]
        return self._sum(tables.__getitem__).tracked_total()

    @once
    def total(self) -> NetworkSum:
        return self._sum(self._joint_table)

    @once
    def search(self) -> NetworkSearch:
        return NetworkSearch(len(self.members), self._best_table, self.resources)

    def inner_parts(self, graph: Code) -> list[tuple[Parents, int]]:
        """Each member, with the position in its table of its parents in a graph on the component."""
        return [(each, position_of(bits, member)) for member, (each, bits) in enumerate(zip(self.members, graph))]

    def ties(self) -> int:
        margin = tolerance(sum(self.search.offsets))
        return self.search.ties([each.ties(margin) for each in self.members])

    def edges(self) -> dict[int, Tensor]:
        """For each member, the probability that each variable is its parent."""
        return {each.child: each.edges(self.total.parent_chances(member)) for member, each in enumerate(self.members)}

    def entropy(self) -> float:
        """That of the inner parents, and then of the others given those."""
        entropy = self.total.entropy()
        for member, each in enumerate(self.members):
            entropy -= (each.chances(self.total.parent_chances(member)) @ each.log_shares).item()
        return entropy

    def sample(self, n: int, generator: np.random.Generator) -> dict[int, list[int]]:
        """For each member, its parents in each of n draws, as bits."""
        graphs = np.array(self.total.sample(n, generator), np.int64).reshape(n, len(self.members))
        return {
            each.child: each.draw(position_of(graphs[:, member], member), generator)
            for member, each in enumerate(self.members)
        }

    @once
    def row_sums(self) -> RowSums:
        operations = sum(self.scores.operations_a_row(each.child) for each in self.members)
        return RowSums(self.total, operations, self.resources)

    def changes(self, rows: Tensor, was_set: Tensor | None) -> Tensor:
        """As `Scoring.changes`, for the members' tables."""
        changes = room_for_changes(len(rows), len(self.members)).zero_()

        def fill(member: int) -> None:
            each = self.members[member]
            counted = slice(None) if was_set is None else ~was_set[:, each.child]
            with torch.no_grad():  # Each thread has its own setting.
                changes[counted, member] = each.changes(rows[counted], 1 if was_set is None else -1)

        list(self.resources.in_threads(fill, range(len(self.members))))
        return changes
