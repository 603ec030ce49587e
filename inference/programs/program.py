"""A user's Pyro function, with its data, as a learning problem."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.enumeration import CELLS
from epicurus.inference.resources import Resources
from epicurus.models.data.frames import Data
from epicurus.models.distributions import Predictive, as_distribution
from epicurus.models.errors import EpicurusError, NotExact
from epicurus.models.problem import LogWeight, Problem
from epicurus.models.runtime import once

from .assignments import Assignments
from .labels import label_sites, read_labels, require_unused
from .layout import Layout, lay_out, operations_each
from .new_rows import require_one_label_a_row, require_rows_apart, with_columns
from .prediction import Query, VectorPrediction
from .running.branches import Branch, explore
from .running.generators import own_generators
from .running.parameters import read_parameters
from .running.runs import Call
from .running.survey import Route, survey
from .scoring import Listing, Summing

BRANCHES_RECHECKED = 8
"""How many branches are surveyed again before a query, to see that the function is as it was."""
CELLS_SHARED = 4
"""Sites count their data and their parameters, but most of those numbers are held once for a whole block."""


class Program(Problem[Query]):
    """The prior is the latent sites' distributions, and the likelihood is the observed sites and the factors."""

    hypotheses: Assignments
    normalised = True

    def __init__(
        self,
        function: Callable[..., object],
        x: Data | None,
        y: Data | None,
        sites: Sequence[str] | None,
        resources: Resources,
    ) -> None:
        if isinstance(sites, str):
            raise EpicurusError(f"sites takes a list of names: give sites=[{sites!r}]")
        self.model = function
        self.resources = resources
        arguments = [self._moved(x), self._moved(y)]
        while arguments and arguments[-1] is None:
            arguments.pop()
        self.call = Call(function, tuple(arguments), read_parameters(), own_generators(function), resources.device)
        self.branches = explore(self.call, resources)
        self.layouts = lay_out(self.branches, sites or (), resources)
        self.hypotheses = Assignments(self.layouts)
        self.scorers = [self._scorer(layout) for layout in self.layouts]
        by_branch = [[branch.survey.sites[name] for name in label_sites(branch.survey)] for branch in self.branches]
        self.labels = read_labels([site for each in by_branch for site in each])
        self.targets = {site.name: site.shape for site in by_branch[0]}
        self.same_labels = all({site.name: site.shape for site in each} == self.targets for each in by_branch)
        if len(self.branches) > BRANCHES_RECHECKED:  # `bind_prior` is about to do the others.
            self._recheck(self.branches)

    def _moved(self, data: Data | None) -> object:
        return data.to(self.resources.device) if isinstance(data, Tensor) else data

    def _scorer(self, layout: Layout) -> Listing:
        kind = Summing if layout.grid.variables else Listing
        return kind(self.call, layout, self.resources)

    @property
    def summed_out(self) -> list[str]:
        """The sites that the observations depend on, but that are not a part of the hypothesis."""
        return list(dict.fromkeys(name for layout in self.layouts for name in layout.grid.variables))

    @property
    def rows(self) -> int:
        return sum(shape.numel() for shape in self.targets.values())

    @once
    def cells(self) -> int:
        """No more than lets two hypotheses into a block, since one that comes alone is taken for a query."""
        return min(max(layout.cells for layout in self.layouts) // CELLS_SHARED + 1, CELLS // 2)

    @once
    def operations(self) -> float:
        return operations_each(self.layouts)

    def _require_unchanged(self) -> None:
        """Refuse to go on if the function is not what it was at `infer`, as a query would mix the two."""
        self._recheck(self.branches[:: math.ceil(len(self.branches) / BRANCHES_RECHECKED)])

    def _recheck(self, branches: Sequence[Branch]) -> None:
        for branch in branches:
            branch.survey.require_same(survey(self.call, Route(branch.fixed, repeat=True)))

    def bind_prior(self) -> LogWeight:
        """Every engine calls this once, so it is where a function that has crossed to another process is checked."""
        self._require_unchanged()
        return lambda codes: self._log_terms(codes)[0]

    def log_likelihood(self, codes: Tensor) -> Tensor:
        return self._log_terms(codes)[1]

    def log_terms(self, codes: Tensor, prior: LogWeight) -> tuple[Tensor, Tensor]:
        return self._log_terms(codes)

    def _gather(self, codes: Tensor, ask: Callable[[Listing, Tensor], Tensor], length: int) -> Tensor:
        """Each hypothesis's answer from its own branch: hypotheses × `length`."""
        here = codes.to(self.resources.device)
        answers = torch.zeros(len(codes), length, dtype=torch.float64, device=here.device)
        for branch, positions in self.hypotheses.by_branch(here):
            answers[positions] = ask(self.scorers[branch], here[positions])
        return answers.to(codes.device)

    def _log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        if len(codes) == 1:  # This is `score`, which may come long after `infer`.
            self._recheck([self.branches[int(codes[0, 0])]])
        both = self._gather(codes, self._checked_terms, 2)
        return both[:, 0], both[:, 1]

    def _checked_terms(self, scorer: Listing, codes: Tensor) -> Tensor:
        """The log prior and the log likelihood. A parameter may be out of range only where the prior is zero."""
        both = torch.stack(scorer.log_terms(codes), 1)
        doubtful = both.isnan().any(1)
        if not doubtful.any():
            return both
        suspects = codes[doubtful]
        terms = {name: term.reshape(len(suspects), -1) for name, term in scorer.terms(suspects).items()}
        impossible = torch.zeros_like(suspects[:, 0], dtype=torch.bool)
        for name, term in terms.items():
            for code in suspects[term.isnan().any(1) & ~impossible][:1].tolist():
                where = self.describe(tuple(code))
                raise EpicurusError(f"the site {name!r} has a parameter out of range, or NaN, where {where}")
            if name in scorer.layout.listed and not scorer.layout.scopes[name]:
                impossible |= term.isneginf().any(1)
        return both.masked_fill(doubtful.masked_scatter(doubtful, impossible)[:, None], -math.inf)

    def log_rows(self, codes: Tensor) -> Tensor:
        """This tells which row refutes a hypothesis. Where rows share summed-out sites none does, so it is zero."""
        if self.summed_out or not (self.same_labels and self.targets):
            return torch.zeros(len(codes), self.rows, dtype=torch.float64, device=codes.device)
        return self._gather(codes, lambda scorer, own: scorer.log_rows(own, list(self.targets)), self.rows)

    def best_rows(self, codes: Tensor) -> Tensor:
        if not (self.same_labels and self.targets):
            return self.log_rows(codes)
        return self._gather(codes, lambda scorer, own: scorer.best_rows(own, list(self.targets)), self.rows)

    def less(self, baseline: Tensor) -> Self:
        pieces = baseline.to(self.resources.device).split([shape.numel() for shape in self.targets.values()])
        by_site = {name: piece.reshape(shape) for (name, shape), piece in zip(self.targets.items(), pieces)}
        twin = copy.copy(self)
        twin.scorers = [type(each)(self.call, each.layout, self.resources, by_site) for each in self.scorers]
        return twin

    def log_without(self, codes: Tensor) -> Tensor:
        self._require_unchanged()
        labels = self._removable_labels
        without = self._gather(codes, lambda scorer, own: scorer.log_without(own, labels), self.rows)
        return without.masked_fill(without.isnan(), -math.inf)  # `infer` has let NaN pass only where the prior is zero.

    @once
    def _removable_labels(self) -> list[str]:
        if not self.same_labels:
            raise NotExact(
                "the function observes other sites on one branch than on another, so it has no leave-one-out"
            )
        for layout in self.layouts:
            require_unused(self.call, layout, self.targets)
        return list(self.targets)

    def _query(self, x: Data) -> Query:
        if len(self.targets) != 1 or not self.same_labels or len(self.call.arguments) != 2:
            raise EpicurusError(
                "to predict, write the function as model(x, y) with the labels in one site, named 'y', that is "
                "sampled when y is None"
            )
        self._require_unchanged()
        call = replace(self.call, arguments=(self._moved(x), None))
        query = Query.of(call, self.hypotheses, next(iter(self.targets)), self.resources)
        require_rows_apart(query, self.call.arguments[0])
        return query

    def encode(self, x: Data) -> Query:
        query = self._query(x)
        require_one_label_a_row(query)
        return query

    def prediction(self, x: Data, average: Callable[[Query], Predictive]) -> Distribution:
        query = self._query(x)
        by_element = VectorPrediction(query, average) if query.site.event else as_distribution(average(query))
        return with_columns(by_element, query.site)

    def predictive(self, codes: Tensor, inputs: Query) -> Predictive:
        labels = inputs.given(codes.to(self.resources.device))
        return labels if self.labels.classes is None else labels.log_classes(len(self.labels.classes))
