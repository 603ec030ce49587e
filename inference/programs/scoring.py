"""The log joint of a block of hypotheses that lie on one branch of a function."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from epicurus.inference.resources import Resources
from epicurus.models.logspace import sum_of_others
from epicurus.models.runtime import once

from .elimination import Elimination, Table
from .layout import Layout
from .running.runs import Call, Tensors, for_each, total


class Listing:
    """For a branch on which nothing is summed out, so that the log joint is the sum of the sites' terms."""

    def __init__(self, call: Call, layout: Layout, resources: Resources, baseline: Tensors | None = None) -> None:
        """`baseline` is taken off the terms of some sites."""
        self.baseline = baseline or {}
        self.call = call
        self.layout = layout
        self.resources = resources
        self.scored = frozenset(layout.scopes)

    def _terms(self, digits: Tensors) -> Tensors:
        terms = self.call.run(self.layout.sites, digits, self.scored, self.layout.survey.draws).terms
        terms = {name: term.to(self.call.device) for name, term in terms.items()}
        return terms | {name: terms[name] - baseline for name, baseline in self.baseline.items()}

    def _each(self, summarise: Callable[[Tensors], Tensors], codes: Tensor) -> Tensors:
        results = for_each(lambda digits: summarise(self._terms(digits)), self.layout.digits(codes))
        return {name: each.expand(len(codes), *each.shape[1:]) for name, each in results.items()}

    def _total(self, terms: Tensors, names: Sequence[str]) -> Tensor:
        return total([terms[name] for name in names], self.call.device)

    def terms(self, codes: Tensor) -> Tensors:
        """Every site's term, with hypotheses first."""
        return self._each(lambda terms: terms, codes)

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The log prior and the log likelihood of each hypothesis."""

        def both(terms: Tensors) -> Tensors:
            return {"prior": self._total(terms, self.layout.prior), "fit": self._total(terms, self.layout.likelihood)}

        results = self._each(both, codes)
        return results["prior"], results["fit"]

    def log_rows(self, codes: Tensor, labels: Sequence[str]) -> Tensor:
        """The log probability of each element of some observed sites: hypotheses × rows."""
        terms = self.terms(codes)
        return torch.cat([terms[name].reshape(len(codes), -1) for name in labels], 1)

    def best_rows(self, codes: Tensor, labels: Sequence[str]) -> Tensor:
        """The same, with any sites that are summed out at the values that suit each element best."""
        return self.log_rows(codes, labels)

    def log_without(self, codes: Tensor, labels: Sequence[str]) -> Tensor:
        """The log likelihood without each of those elements in turn."""
        others = sorted(set(self.layout.likelihood).difference(labels))

        def apart(terms: Tensors) -> Tensors:
            return {"rows": torch.cat([terms[name].flatten() for name in labels]), "rest": self._total(terms, others)}

        results = self._each(apart, codes)
        return sum_of_others(results["rows"]) + results["rest"][:, None]


class Summing(Listing):
    """For a branch with sites to sum out. Each hypothesis is run at every point of the grid."""

    @once
    def _states(self) -> Tensors:
        layout = self.layout
        return layout.grid.states(layout.grid.trials(layout.count * layout.cells_a_point))

    def terms(self, codes: Tensor) -> Tensors:
        """Every site's term: hypotheses × points × the site's shape."""
        grid = self.layout.grid
        points = grid.digits(self._states)

        def on_grid(hypothesis: Tensors) -> Tensors:
            return for_each(lambda point: self._terms(hypothesis | point), points)

        terms = {}
        for name, term in for_each(on_grid, self.layout.digits(codes)).items():
            verified = grid.verified(name, term, self.layout.scopes[name], self._states)
            terms[name] = verified.expand(len(codes), *verified.shape[1:])
        return terms

    def best_rows(self, codes: Tensor, labels: Sequence[str]) -> Tensor:
        terms = self.terms(codes)
        by_point = torch.cat([terms[name].reshape(*terms[name].shape[:2], -1) for name in labels], 2)
        return by_point.masked_fill(by_point.isnan(), -math.inf).amax(1)

    def _eliminate(self, terms: Tensors, names: Sequence[str], keep: bool = False) -> Elimination:
        layout = self.layout
        tables = {
            name: Table(layout.sites[name], *layout.grid.table(terms[name], layout.scopes[name])) for name in names
        }
        return Elimination(tables, list(layout.grid.variables), self.resources, keep)

    def _prior_and_rest(self, terms: Tensors, hypotheses: int) -> tuple[Tensor, list[str], Tensor]:
        """The log prior; the sites that are left to sum over; and the part of the prior that their sum includes."""
        layout = self.layout
        zero = torch.zeros(hypotheses, dtype=torch.float64, device=self.call.device)
        apart = {name for name in layout.prior if not layout.scopes[name]}
        log_apart = sum(
            (terms[name][:, 0].reshape(hypotheses, -1).sum(1) for name in layout.prior if name in apart), zero
        )
        entangled = [name for name in layout.prior if name not in apart]
        sums_to_one = all(name in layout.grid.variables and layout.sites[name].normalised for name in entangled)
        included = zero if sums_to_one else self._eliminate(terms, entangled).log_total
        return log_apart + included, entangled + layout.likelihood, included

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        terms = self.terms(codes)
        log_prior, rest, included = self._prior_and_rest(terms, len(codes))
        return log_prior, _divide(self._eliminate(terms, rest).log_total, included)

    def log_without(self, codes: Tensor, labels: Sequence[str]) -> Tensor:
        terms = self.terms(codes)
        _, rest, included = self._prior_and_rest(terms, len(codes))
        return _divide(torch.cat(self._eliminate(terms, rest, keep=True).without(labels), 1), included[:, None])


def _divide(log_joint: Tensor, log_prior: Tensor) -> Tensor:
    """A joint over a prior, in logarithms, which is zero where the prior is."""
    return log_joint - log_prior.masked_fill(log_prior == -math.inf, 0.0)
