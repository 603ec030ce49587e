"""Exact inference over all directed acyclic graphs."""

from __future__ import annotations

import decimal
import math
from abc import abstractmethod
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.subset_tables import additive, sizes
from epicurus.inference.engine import Engine
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import listing
from epicurus.models.families.networks.edges import Edges, EdgeWeights, edge_weights
from epicurus.models.families.networks.graphs import NetworkSet, sum_over_graphs
from epicurus.models.families.networks.scores import K2, BDeu, BGe
from epicurus.models.families.networks.variables import Variables
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import PENALTIES, Penalty
from epicurus.models.runtime import Lock, once
from epicurus.models.settings import narrow

from . import costs
from .parent_sets import Scores
from .scoring import scoring_of

if TYPE_CHECKING:  # These load numba, so they are imported when they are first needed.
    from .row_sums import RowSums
    from .search import NetworkSearch
    from .sums import NetworkSum

MOST_SEARCHED = 24
"""With more variables the tables outgrow the default memory, whatever `max_parents` is."""
DIGITS = 120
NUDGED_BY = Decimal("1e-40")
"""The prior's normaliser is an alternating sum, taken to 120 digits. A difference over this step is then its slope to
40 digits, with 40 more to spare for what cancels."""


def edge_prior(problem: BoundModel) -> tuple[EdgeWeights, Tensor | None]:
    """The prior as weights on edges, and its charge for an edge if that is the same for all."""
    prior = problem.model.prior
    edge_cost = None
    if isinstance(prior, Penalty):
        edge_cost = prior.cost(double(1.0), double(0.0))
        prior = Edges(penalty=edge_cost)
    return edge_weights(narrow(prior, Edges), narrow(problem.hypotheses, NetworkSet)), edge_cost


class GraphEngine(Engine[Tensor]):
    """What follows from a sum over graphs. The sum waits until it is needed, as a search reaches more variables."""

    name = "graphs"
    priors = (Edges, *PENALTIES)
    likelihoods = (BDeu, K2, BGe)
    problem: BoundModel
    hypotheses: NetworkSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        narrow(problem.labels, Variables).require_complete(problem.y)
        self.variables = self.hypotheses.variables
        self.edges, self.edge_cost = edge_prior(problem)

    @abstractmethod
    def _log_prior_sum(self) -> Tensor:
        """log Σ_graphs weight."""

    @abstractmethod
    def _log_joint_sum(self) -> Tensor:
        """log Σ_graphs weight · P(D | graph)."""

    @abstractmethod
    def _log_ratios(self, rows: Tensor, was_set: Tensor | None = None) -> Tensor:
        """log(Z with one row added / Z), for each row; or removed, given which of its cells were set by hand."""

    @abstractmethod
    def require_budget_for_rows(self, rows: int, varying: list[int]) -> None:
        """Refuse to predict so many whole rows, which all differ in these variables, if they are over the budget."""

    @once
    def _log_prior_total(self) -> Tensor:
        with torch.enable_grad():
            if self.edge_cost is None:
                return self._log_prior_sum()
            return _log_total_under(self.edge_cost, self.hypotheses)

    @once
    def log_normaliser(self) -> float:  # type: ignore[override]
        return self._log_prior_total.item()

    @once
    def log_evidence(self) -> Tensor:  # type: ignore[override]
        with torch.enable_grad():
            return self._log_joint_sum() - self._log_prior_total

    def log_evidence_without(self) -> Tensor:
        return self.log_evidence + self._log_ratios(self.problem.y, self.problem.x)

    def predict(self, inputs: Tensor) -> Tensor:
        """log P(one more whole row | D), rows × 1."""
        return self._log_ratios(inputs)[:, None]

    def expected_entropy(self, inputs: Tensor) -> Tensor:
        """Zero, as under enumeration: the inputs are whole rows, which leave no value uncertain."""
        return torch.zeros(len(inputs), dtype=torch.float64)


class NetworkEngine(GraphEngine):
    """One sum over all the variables, with a table of every parent set of each."""

    name = "graphs"

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        self.scoring = scoring_of(problem, resources)
        self._kept_search: NetworkSearch | None = None
        self._search_lock = Lock()
        resources.check(
            f"scoring the parent sets of {self.variables} variables",
            self._advice(),
            self.scoring.operations,
            self._bytes_with(tables=1) + costs.SEARCH_BYTES_A_SET * 2**self.variables,
        )

    def _advice(self) -> str:
        prior = self.problem.model.prior
        tiers = prior.tiers if isinstance(prior, Edges) else ()
        unlisted = [name for name in self.hypotheses.names if not any(name in tier for tier in tiers)]
        if len(tiers) > 1 and unlisted:
            return f"put {listing(unlisted)} in a tier too, since a variable in none joins them all; or use ep.sample"
        if self.variables <= MOST_SEARCHED:
            return "use ep.sample, tiers, fewer variables, or a smaller max_parents"
        return f"use ep.sample, tiers, or at most {MOST_SEARCHED} variables (22 for more than the MAP)"

    def _bytes_with(self, tables: int) -> float:
        return self.scoring.bytes + tables * costs.table_bytes(self.variables)

    @property
    def footprint(self) -> float:
        return super().footprint + self._bytes_with(costs.TABLES_KEPT)

    @property
    def _is_uniform(self) -> bool:
        return self.edge_cost is not None and not self.edge_cost.requires_grad and self.edge_cost.item() == 0

    @once
    def _too_many_parents(self) -> Tensor:
        return sizes(self.variables - 1) > self.hypotheses.max_parents

    def _within_space(self, scores: Tensor, child: int) -> Tensor:
        """A variable's scores, with -inf for the parent sets that no graph has."""
        graphs = self.hypotheses
        if graphs.max_parents < self.variables - 1:
            scores = scores.masked_fill(self._too_many_parents, -math.inf)
        if not graphs.isolated:
            return scores
        others = [i for i in range(self.variables) if i != child]
        bans = double([0.0 if graphs.isolated.isdisjoint((i, child)) else -math.inf for i in others])
        return scores + additive(torch.zeros_like(bans), bans)

    def _prior_scores(self, child: int) -> Tensor:
        others = [i for i in range(self.variables) if i != child]
        return self._within_space(additive(self.edges.absent[others, child], self.edges.present[others, child]), child)

    def _likelihood_scores(self, child: int) -> Tensor:
        return self._within_space(self.scoring.local(child), child)

    def _joint_scores(self, child: int) -> Tensor:
        if self._is_uniform:
            return self._likelihood_scores(child)
        return self._prior_scores(child) + self.scoring.local(child)

    def _sum(self, scores: Scores) -> NetworkSum:
        self.resources.check(
            f"summing over the graphs of {self.variables} variables",
            "use ep.sample, or at most 22 variables; map() alone reaches 24",
            memory=self._bytes_with(costs.TABLES_OF_A_SUM),
        )
        from .sums import NetworkSum

        return NetworkSum(self.variables, scores, self.resources)

    @once
    def _joint_sum(self) -> NetworkSum:
        return self._sum(self._joint_scores)

    def _log_prior_sum(self) -> Tensor:
        return self._sum(self._prior_scores).tracked_total()

    def _log_joint_sum(self) -> Tensor:
        return self._joint_sum.tracked_total()

    def _search(self, scores: Scores) -> NetworkSearch:
        from .search import NetworkSearch

        return NetworkSearch(self.variables, scores, self.resources)

    def _joint_search(self) -> NetworkSearch:
        with self._search_lock:
            if self._kept_search is None:
                self._kept_search = self._search(self._joint_scores)
            return self._kept_search

    def top(self, k: int) -> list[Code]:
        return self._joint_search().top(min(k, self.size))

    def ties(self) -> int:
        if self._is_uniform and not self.problem.rows:
            return self.size
        return self._joint_search().ties()

    def maximum_likelihood(self) -> Code:
        if self._is_uniform:
            return self.top(1)[0]
        with self._search_lock:
            self._kept_search = None  # At 24 variables there is room for one search.
            return self._search(self._likelihood_scores).top(1)[0]

    def tally(self) -> Tensor:
        return self._joint_sum.edges()

    def entropy(self) -> float:
        return self._joint_sum.entropy()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        self.resources.check(f"drawing {n:,} graphs", "ask for fewer", n * costs.drawing(self.variables))
        return self._joint_sum.sample(n, generator)

    @once
    def _row_sums(self) -> RowSums:
        from .row_sums import RowSums

        return RowSums(self._joint_sum, self.scoring.operations_a_row, self.resources)

    def require_budget_for_rows(self, rows: int, varying: list[int]) -> None:
        self._row_sums.require_budget(rows, self._row_sums.operations(rows))

    def _log_ratios(self, rows: Tensor, was_set: Tensor | None = None) -> Tensor:
        from .row_sums import different_rows

        rows, was_set, position = different_rows(rows, was_set)
        return double(self._row_sums.log_ratios(self.scoring.changes, rows, was_set)[position])


def _log_total_under(edge_cost: Tensor, graphs: NetworkSet) -> Tensor:
    """log Σ_graphs exp(-edge_cost · edges). With one charge for every edge, only the sizes of the sets matter."""

    def shifted_by(step: Decimal) -> Decimal:
        edge = (-Decimal(edge_cost.item()) - step).exp()
        return sum_over_graphs(len(graphs.linkable), graphs.max_parents, edge).ln()

    with decimal.localcontext(prec=DIGITS, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
        log_total = shifted_by(Decimal(0))
        slope = float((shifted_by(NUDGED_BY) - log_total) / NUDGED_BY)
    return with_gradients(float(log_total), [edge_cost], lambda: [torch.full_like(edge_cost, slope)])
