"""The Bayes network h → y ← x, as a Pyro model."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Labels
from epicurus.models.likelihoods.base import BoundLikelihood
from epicurus.models.likelihoods.classes import Likelihood
from epicurus.models.priors.base import LogWeight, Prior

from .distributions import Given
from .errors import EmptyVersionSpace, EpicurusError, OverBudget, amount
from .problem import Hypothesis, Problem, private_run
from .space import Hypotheses, Space

MOST_INDEXED = 1 << 24
ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, init=False)
class Model:
    """A hypothesis space, a prior over it and a likelihood. None is the family's default.

    `positive` names the label that a concept describes. Calling the model runs it in Pyro.
    """

    space: Space
    prior: Prior
    likelihood: Likelihood
    positive: Any

    def __init__(
        self, space: Space, prior: Prior | None = None, likelihood: Likelihood | None = None, *, positive: Any = None
    ) -> None:
        _check_part(space, Space, "a space, such as Conjunctions()")
        default_prior, default_likelihood = space.defaults()
        prior = default_prior if prior is None else prior
        likelihood = default_likelihood if likelihood is None else likelihood
        _check_part(prior, Prior, "a prior, such as priors.Uniform() or priors.Custom(log_weight)")
        _check_part(likelihood, Likelihood, "a likelihood, such as likelihoods.LabelNoise()")
        lacking = [(prior, need) for need in sorted(prior.needs - space.supplies)]
        if space.supplies.isdisjoint(likelihood.takes):
            lacking.append((likelihood, " or ".join(likelihood.takes)))  # type: ignore[arg-type]
        for part, need in lacking:
            raise EpicurusError(
                f"{type(part).__name__} does not fit this {type(space).__name__} space, which supplies no {need}; "
                f"its defaults are {default_prior} and {default_likelihood}"
            )
        vars(self).update(space=space, prior=prior, likelihood=likelihood, positive=positive)

    def bind(self, x: Any, y: Any = None) -> BoundModel:
        """Fix H and the classes from the data."""
        x, y = self.likelihood.complete(x, y)
        likelihood = self.likelihood.resolve(x, y)
        return self.space.bind(self if likelihood is self.likelihood else replace(self, likelihood=likelihood), x, y)

    def problem(self, hypotheses: Hypotheses, labels: Labels, x: Any, y: Any) -> BoundModel:
        inputs, targets = hypotheses.encode_training(x), None if y is None else labels.encode(y)
        if targets is not None and len(targets) != len(inputs):
            raise EpicurusError(f"x has {len(inputs):,} rows but y has {len(targets):,}: give one label per row")
        return BoundModel(self, hypotheses, labels, inputs, targets)

    def __call__(self, x: Any, y: Any = None, x_query: Any = None, y_query: Any = None) -> Tensor:
        """Run the network in Pyro and return h, the number of a hypothesis. Sites without a value are sampled."""
        problem = self.bind(x, y)
        problem.labels.require_settled()
        if problem.hypotheses.count > MOST_INDEXED:
            raise OverBudget(
                f"Pyro cannot index {amount(problem.hypotheses.count)} hypotheses: use infer, or a smaller space"
            )
        codes = problem.hypotheses.decode(torch.arange(problem.hypotheses.count))
        h = problem.run(codes, problem.log_prior_weights(codes), problem.x, problem.y)
        if x_query is not None:
            problem.ask(codes[h], problem.encode(x_query), None if y_query is None else problem.labels.encode(y_query))
        return h

    def __repr__(self) -> str:
        positive = "" if self.positive is None else f", positive={self.positive!r}"
        return f"Model({self.space}, {self.prior}, {self.likelihood}{positive})"


def _check_part(part: Any, kind: type, example: str) -> None:
    if not isinstance(part, kind):
        hint = f"; call it: {part.__name__}()" if isinstance(part, type) else ""
        raise EpicurusError(f"expected {example}, not {part!r}{hint}")


@dataclass(frozen=True, eq=False)
class BoundModel(Problem):
    """A model with its H fixed and its data encoded.

    `shared` holds counts that depend on the data but not on the prior, so that related problems count once.
    """

    model: Model
    hypotheses: Hypotheses
    labels: Labels
    x: Tensor
    y: Any
    shared: dict[str, Any] = field(default_factory=dict)

    def run(self, codes: Tensor, log_weights: Tensor, x: Tensor, y: Tensor | None) -> Tensor:
        """The diagram. h is drawn from among `codes`, which is all of H or, in enumeration, one block of it."""
        h = pyro.sample("h", dist.Categorical(logits=log_weights, validate_args=False), infer={"enumerate": "parallel"})
        self.observe(codes[h], x, y)
        return h

    def observe(self, code: Tensor, x: Tensor, y: Tensor | None) -> None:
        """The sites x and y, given h. If the likelihood couples the labels, y is one site for all of them."""
        if not self.bound_likelihood.per_row:
            x = pyro.sample("x", Given(x), obs=x)
            pyro.sample("y", self.bound_likelihood.distribution(code, x), obs=y)
        elif len(x):
            with pyro.plate("rows", len(x), dim=-1):
                x = pyro.sample("x", Given(x, (len(x),)), obs=x)
                pyro.sample("y", self.bound_likelihood.distribution(_in_plate(code), x), obs=y)

    def ask(self, code: Tensor, x: Tensor, y: Tensor | None) -> None:
        """The query pair, with each y drawn from P(y | x, h, D)."""
        if self.y is None and not self.bound_likelihood.per_row:
            raise EpicurusError("with this likelihood a query depends on the training labels: pass y as well")
        # Pyro's compute_marginals fails on a plate of one.
        with pyro.plate("queries", len(x), dim=-1) if len(x) > 1 else nullcontext():
            x = pyro.sample("x_query", Given(x, (len(x),)), obs=x)
            predictive = self.bound_likelihood.predictive(_in_plate(code), self.x, self.y, x)
            if isinstance(predictive, Tensor):
                infer = {"enumerate": "parallel"} if y is None else {}
                pyro.sample("y_query", dist.Categorical(logits=predictive), obs=y, infer=infer)
            else:
                pyro.sample("y_query", predictive, obs=y)

    @cached_property
    def bound_likelihood(self) -> BoundLikelihood:
        return self.model.likelihood.bind(self.hypotheses, self.labels)

    @cached_property
    def _prior(self) -> LogWeight:
        return self.model.prior.bind(self)

    def log_prior_weights(self, codes: Tensor) -> Tensor:
        return self._prior(codes)

    @property
    def rows(self) -> int:  # type: ignore[override]
        return len(self.x)

    @property
    def cells(self) -> int:
        rows = min(self.rows, ROWS_AT_ONCE) if self.bound_likelihood.per_row else self.rows
        return rows * self.hypotheses.effort + self.hypotheses.width + self.hypotheses.groups

    @property
    def operations(self) -> float:
        return (self.rows + 20) * (1.5 * self.hypotheses.effort + self.hypotheses.width / 8)

    def log_terms(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        log_weights = self.log_prior_weights(codes)
        return log_weights, self.log_likelihood(codes, log_weights)

    def log_likelihood(self, codes: Tensor, log_weights: Tensor) -> Tensor:
        """Run the Pyro program with h set to each of `codes`, and read the site y."""
        log_likelihood = torch.zeros_like(log_weights)
        every = torch.arange(len(codes), device=codes.device)[:, None]
        program = poutine.trace(poutine.condition(self.run, {"h": every}))
        step = ROWS_AT_ONCE if self.bound_likelihood.per_row else max(self.rows, 1)
        for start in range(0, self.rows, step):
            x, y = (data[start : start + step].to(codes.device) for data in (self.x, self.y))
            with private_run():
                site = program.get_trace(codes, log_weights, x, y).nodes["y"]
            log_likelihood = log_likelihood + site["fn"].log_prob(y).sum(-1)
        return log_likelihood

    def log_rows(self, codes: Tensor) -> Tensor:
        return self.bound_likelihood.distribution(codes, self.x.to(codes.device)).log_prob(self.y.to(codes.device))

    def log_without(self, codes: Tensor) -> Tensor:
        return self.bound_likelihood.log_without(codes, self.x.to(codes.device), self.y.to(codes.device))

    def encode(self, x: Any) -> Tensor:
        return self.hypotheses.encode(x)

    def predictive(self, codes: Tensor, inputs: Tensor) -> Tensor | Distribution:
        x, y, inputs = (data.to(codes.device) for data in (self.x, self.y, inputs))
        return self.bound_likelihood.predictive(codes, x, y, inputs)

    def emptied_at(self, row: int) -> EmptyVersionSpace:
        same = (self.x[:row] == self.x[row]).reshape(row, self.x[row].numel()).all(1) & (self.y[:row] != self.y[row])
        return EmptyVersionSpace(row + 1, int(same.nonzero()[0]) + 1 if same.any() else None)

    def describe(self, code: tuple[int, ...]) -> str:
        with torch.no_grad():
            return self.hypotheses.describe_fitted(code, self)

    def __getstate__(self) -> dict[str, Any]:
        """Counts can be large, and are made again when needed."""
        return {**{each.name: getattr(self, each.name) for each in fields(self)}, "shared": {}}

    def head(self, rows: int) -> BoundModel:
        return replace(self, x=self.x[:rows], y=self.y[:rows], shared={})

    def hypothesis(self, index: int | Tensor) -> Hypothesis:
        """The hypothesis that a value of the site h stands for."""
        return Hypothesis(self, tuple(self.hypotheses.decode(torch.tensor([int(index)]))[0].tolist()))


def _in_plate(codes: Tensor) -> Tensor:
    """An enumerated h has a last axis of length 1, where the plate puts its rows."""
    return codes.squeeze(-2) if codes.dim() > 1 else codes
