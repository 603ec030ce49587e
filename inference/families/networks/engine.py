"""Exact inference over all directed acyclic graphs."""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.subset_tables import additive, sizes
from epicurus.inference.cache import Key
from epicurus.inference.engine import Engine
from epicurus.inference.resources import Resources
from epicurus.models.bound import BoundModel
from epicurus.models.errors import OverBudget
from epicurus.models.families.networks.edges import Edges
from epicurus.models.families.networks.scores import K2, BDeu, BGe, DiscreteScore
from epicurus.models.families.networks.space import NetworkSet, sum_over_graphs
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import PENALTIES, Penalty
from epicurus.models.runtime import once

from .scoring import Counting, Determinants, Scoring

if TYPE_CHECKING:
    from .search import NetworkSearch
    from .sums import NetworkSum


class NetworkEngine(Engine):
    """The scores are found at once. The sum and the search wait until needed, as the search reaches further."""

    name = "graphs"
    priors = (Edges, *PENALTIES)
    likelihoods = (BDeu, K2, BGe)
    problem: BoundModel
    hypotheses: NetworkSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        super().__init__(problem, resources)
        prior, n = problem.model.prior, self.hypotheses.width
        self.variables, self.table_bytes = n, 4 * n * 2**n
        self.cost = prior.cost(double(1.0), double(0.0)) if isinstance(prior, Penalty) else None
        edges = Edges(penalty=self.cost) if self.cost is not None else prior
        self.absent, self.present = edges.matrices(self.hypotheses)  # type: ignore[attr-defined]
        kind = Counting if isinstance(problem.bound_likelihood, DiscreteScore) else Determinants
        self.scoring = resources.cache.get(Key[Scoring]("parent sets"), lambda: kind(problem, resources))
        operations, self.scoring_bytes = self.scoring.cost()
        advice = "use at most 24 variables (22 for more than the MAP), a smaller max_parents, or fewer rows"
        memory = self.scoring_bytes + self.table_bytes + 28 * 2**n
        resources.check(f"scoring the parent sets of {n} variables", advice, operations, memory)

    @property
    def footprint(self) -> float:
        return 1e5 + self.scoring_bytes + 3 * self.table_bytes

    @once
    def _too_many(self) -> Tensor:
        return sizes(self.variables - 1) > self.hypotheses.max_parents

    def _restricted(self, scores: Tensor) -> Tensor:
        unlimited = self.hypotheses.max_parents == self.variables - 1
        return scores if unlimited else scores.masked_fill(self._too_many, -math.inf)

    def prior_scores(self, child: int) -> Tensor:
        others = [i for i in range(self.variables) if i != child]
        return self._restricted(additive(self.absent[others, child], self.present[others, child]))

    def scores(self, child: int) -> Tensor:
        if self.cost is not None and self.cost == 0 and not self.cost.requires_grad:
            return self._restricted(self.scoring.local(child))
        return self.prior_scores(child) + self.scoring.local(child)

    def _sum(self, scores: Callable[[int], Tensor], resources: Resources | None = None) -> NetworkSum:
        job, advice = f"summing over the graphs of {self.variables} variables", "use at most 22; map() alone reaches 24"
        self.resources.check(job, advice, memory=self.scoring_bytes + 4 * self.table_bytes)
        from .sums import NetworkSum

        return NetworkSum(self.variables, scores, resources or self.resources)

    def _differentiable(self, total: NetworkSum) -> Tensor:
        inputs = [total.scores(j) for j in range(self.variables)] if total.scores(0).requires_grad else []
        return with_gradients(total.log_total, inputs, lambda: [total.families(j)[0] for j in range(self.variables)])

    @once
    def sums(self) -> NetworkSum:
        return self._sum(self.scores)

    @once
    @torch.enable_grad()
    def _log_normaliser(self) -> Tensor:
        if self.cost is None:
            return self._differentiable(self._sum(self.prior_scores))
        # With one charge for every edge, only the sizes of the sets matter. The sum alternates, so use 120 digits.
        with decimal.localcontext(prec=120, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
            step = decimal.Decimal("1e-40")
            edges = [(shift - decimal.Decimal(self.cost.item())).exp() for shift in (0, -step)]
            value, shifted = (sum_over_graphs(self.variables, self.hypotheses.max_parents, edge).ln() for edge in edges)
            slope = np.array(float((shifted - value) / step))
        return with_gradients(float(value), [self.cost], lambda: [slope])

    @property
    def log_normaliser(self) -> float:  # type: ignore[override]
        return self._log_normaliser.item()

    @once
    @torch.enable_grad()
    def log_evidence(self) -> Tensor:  # type: ignore[override]
        self.scoring.local(0)  # The tables are cached, so they must be made while gradients are on.
        return self._differentiable(self.sums) - self._log_normaliser

    def _search(self, scores: Callable[[int], Tensor]) -> NetworkSearch:
        from .search import NetworkSearch

        with torch.enable_grad():
            self.scoring.local(0)
        return NetworkSearch(self.variables, scores, self.resources)

    @once
    def search(self) -> NetworkSearch:
        return self._search(self.scores)

    def top(self, k: int) -> list[Code]:
        return self.search.top(min(k, self.size))

    def ties(self) -> int:
        return self.size if not self.problem.rows and self.cost == 0 else self.search.ties()

    def maximum_likelihood(self) -> Code:
        if self.cost == 0:
            return self.top(1)[0]
        vars(self).pop("search", None)  # At 24 variables there is room for one.
        return self._search(lambda child: self._restricted(self.scoring.local(child))).top(1)[0]

    def tally(self) -> Tensor:
        return self.sums.edges()

    def entropy(self) -> float:
        return self.sums.entropy()

    def sample(self, n: int, generator: np.random.Generator) -> list[Code]:
        self.resources.check(f"drawing {n:,} graphs", "ask for fewer", n * (1e5 + 2.0**self.variables))
        return self.sums.sample(n, generator)

    def log_ratios(self, rows: Tensor, own: Tensor | None = None) -> Tensor:
        """log Z(with each row added, or with `own` removed) / Z: one whole sum for each different row."""
        keys = rows if own is None else torch.cat([rows, own], 1)
        _, first, position = np.unique(keys.numpy(), axis=0, return_index=True, return_inverse=True)
        each = 1e6 + 2 * self.sums.operations + 2 * self.variables**2 * 2**self.variables
        advice = "average over exact draws with posterior.monte_carlo(samples)"
        self.resources.check(f"one sum over graphs for each of {len(first):,} rows", advice, len(first) * each)
        scores, totals = [self.scores(j) for j in range(self.variables)], []
        for i in self.resources.track(first, "Summing for each row"):
            changed = list(map(torch.add, scores, self.scoring.steps(rows[i], None if own is None else own[i])))
            totals.append(self._sum(changed.__getitem__, self.resources.quiet()).log_total)
        return double(totals)[position.ravel()] - self.sums.log_total

    def log_evidence_without(self) -> Tensor:
        return self.log_evidence + self.log_ratios(self.problem.y, self.problem.x)

    def predict(self, inputs: Any) -> Any:
        return self.log_ratios(inputs)[:, None]

    def expected_entropy(self, inputs: Any) -> Tensor:
        raise OverBudget("information is not computed for networks")
