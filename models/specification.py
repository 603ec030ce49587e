"""What a user asks to learn: a `Model`, or a `Union` of models."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import pyro.distributions as dist
import torch
from pyro.infer import config_enumerate
from torch import Tensor
from torch.distributions import Distribution

from .bound import BoundModel, ModelParts, SpaceKind, beside_plate
from .bound_union import BoundUnion, UnionParts
from .data.frames import Data, as_series, listing
from .errors import EpicurusError, OverBudget, amount
from .likelihoods.base import Automatic, Likelihood
from .likelihoods.custom import Custom
from .model import bayes_net
from .priors.base import Prior
from .priors.listed import log_shares
from .problem import Pairs, Problem
from .runtime import computing
from .space import IN_WORDS, Space
from .walks.batches import require_one_task

MOST_INDEXED = 1 << 24
"""The most values that torch can draw a `Categorical` from."""


@dataclass(frozen=True, init=False, repr=False)
class Model(ModelParts[SpaceKind]):
    """A learning problem without its data: a hypothesis space, a prior over it and a likelihood.

    Give it to `infer`. It is also a Pyro model: see `__call__`.

    Parameters
    ----------
    space : Space
        The hypotheses, such as `Conjunctions()` or `Trees()`.
    prior : Prior, optional
        P(h), from `ep.priors`. By default, the space's own choice.
    likelihood : Likelihood, optional
        P(y | x, h), from `ep.likelihoods`. By default, the space's own choice.
    positive : label, optional
        The label that a concept describes. It is not needed for yes and no, 1 and 0, and the like.

    Examples
    --------
    >>> ep.Model(ep.Conjunctions(), ep.priors.Complexity(2.0))
    Model(Conjunctions(), Complexity(nats=2.0), LabelNoise(rate=None))
    """

    def __init__(
        self,
        space: SpaceKind,
        prior: Prior | None = None,
        likelihood: Likelihood | Automatic | None = None,
        *,
        positive: Hashable = None,
    ) -> None:
        _check_kind(space, (Space,), "a space, such as Conjunctions()")
        default_prior, default_likelihood = space.defaults()
        prior = default_prior if prior is None else prior
        likelihood = default_likelihood if likelihood is None else likelihood
        _check_kind(prior, (Prior,), "a prior, such as priors.Uniform() or priors.Custom(log_weight)")
        _check_kind(likelihood, (Likelihood, Automatic), "a likelihood, such as likelihoods.LabelNoise()")
        supplied = set(space.supplies)
        for need in sorted(set(prior.needs) - supplied):
            raise _misfit(space, prior, need)
        if supplied.isdisjoint(likelihood.takes):
            raise _misfit(space, likelihood, likelihood.takes[0])
        super().__init__(space, prior, likelihood, positive)

    @computing(gradients=True)
    def bind(self, x: Data | None, y: Data | None = None) -> BoundModel:
        """Fix H and the classes from the data, without solving anything.

        Parameters
        ----------
        x : table or sequence
        y : sequence, optional

        Returns
        -------
        BoundModel
            Its `hypothesis(h)` reads a value of the Pyro site h.

        Examples
        --------
        >>> ep.Model(ep.Conjunctions()).bind(*ep.example("enjoysport")).hypothesis(1)
        Forecast = Same
        """
        require_one_task(self)
        if x is None:
            if self.space.needs_inputs:
                raise EpicurusError("x is missing: it must be a table with one row per example")
            x = [None] * (0 if y is None else len(as_series(y)))
        likelihood = self.likelihood.resolve(x, y)
        if isinstance(likelihood, Custom):
            return likelihood.fitted(partial(self._bind, x), self.space.supplies, x, y)
        return self._bind(x, likelihood, y)

    def _bind(self, x: Data, likelihood: Likelihood, y: Data | None) -> BoundModel:
        y = likelihood.complete(x, y)
        hypotheses, labels, inputs, targets, left_out = self.space.fix(x, y, self.prior, likelihood, self.positive)
        if targets is not None:
            likelihood.check(hypotheses, x, targets)
        model = self if likelihood is self.likelihood else replace(self, likelihood=likelihood)
        columns = tuple(x.columns) if isinstance(x, pd.DataFrame) else None
        return BoundModel(model, self.space.under(self.prior, hypotheses), labels, inputs, targets, columns, left_out)

    def __call__(
        self, x: Data | None, y: Data | None = None, x_query: Data | None = None, y_query: Data | None = None
    ) -> Tensor:
        """Run the Bayes network in Pyro, for up to 2^24 hypotheses. Sites without a value are drawn.

        Parameters
        ----------
        x, y : table or sequence
            The examples.
        x_query, y_query : table or sequence, optional
            More pairs, whose labels are predicted.

        Returns
        -------
        Tensor
            h, the number of a hypothesis.

        Examples
        --------
        >>> from pyro import poutine
        >>> trace = poutine.trace(ep.Model(ep.Conjunctions())).get_trace(*ep.example("enjoysport"))
        >>> trace.stochastic_nodes, trace.observation_nodes
        (['h'], ['x', 'y'])
        """
        return _run_in_pyro(self.bind(x, y), x_query, y_query)

    def __repr__(self) -> str:
        positive = "" if self.positive is None else f", positive={self.positive!r}"
        return f"Model({self.space}, {self.prior}, {self.likelihood}{positive})"


@dataclass(frozen=True, eq=False, repr=False)
class Union(UnionParts):
    """A mixture of models: one of them is true, and the data decides how probable each is.

    A hypothesis is a part together with one of that part's hypotheses. Each part is solved by its own engine.

    Parameters
    ----------
    models : dict
        By name: a `Model`, a `Union` or a Pyro function. Their evidences must be of the same labels, as for `compare`.
    weights : list or dict of float, optional
        In proportion to the parts' prior probabilities; equal by default. They may be tensors.

    Examples
    --------
    >>> union = ep.Union({"rules": ep.Model(ep.Conjunctions()), "trees": ep.Model(ep.Trees(2))}, weights=[2, 1])
    >>> posterior = ep.infer(union, *ep.example("enjoysport"))
    >>> list(posterior.weights.index)
    ['rules', 'trees']
    """

    def __post_init__(self) -> None:
        if not isinstance(self.models, Mapping) or not self.models:
            raise EpicurusError("Union takes a dict of name: model, with at least one model")
        for model in self.models.values():
            check_learnable(model)
        vars(self)["models"] = dict(self.models)
        self._log_shares()

    def _log_shares(self) -> Tensor:
        weights = self.weights
        if isinstance(weights, Mapping):
            if set(weights) != set(self.models):
                raise EpicurusError(f"the weights must have the names of the parts: {listing(self.models)}")
            weights = [weights[name] for name in self.models]
        return log_shares(weights, len(self.models))

    def bind(self, x: Data | None, y: Data | None = None) -> BoundUnion:
        """Fix every part's H and classes from the data, without solving anything.

        Parameters
        ----------
        x : table or sequence
        y : sequence, optional

        Returns
        -------
        BoundUnion
            Its `hypothesis(h)` reads a value of the Pyro site h.

        Examples
        --------
        >>> ep.Union({"rules": ep.Model(ep.Conjunctions())}).bind(*ep.example("enjoysport")).hypothesis(1)
        rules: Forecast = Same
        """
        return join(self, [model.bind(x, y) for model in declared_parts(self)])

    def __call__(
        self, x: Data | None, y: Data | None = None, x_query: Data | None = None, y_query: Data | None = None
    ) -> Tensor:
        """Run the Bayes network in Pyro, as a `Model` does. h numbers the hypotheses of all the parts in turn."""
        return _run_in_pyro(self.bind(x, y), x_query, y_query)

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={self.weights!r}"
        return f"Union({self.models!r}{weights})"


Learnable = Model | Union | Callable[..., object]
"""What `infer` takes."""


def join(union: Union, parts: Sequence[Problem]) -> BoundUnion:
    """A union as one problem, given each of its parts bound to the same data."""
    require_one_task(union)
    return BoundUnion(union, parts, union._log_shares().flatten())


def declared_parts(union: Union) -> list[Model | Union]:
    """The parts of a union, for a use that a Pyro function cannot be put to."""
    parts = []
    for name, model in union.models.items():
        if not isinstance(model, Model | Union):
            raise EpicurusError(f"the part {name!r} is a Pyro function, so only infer and compare take this Union")
        parts.append(model)
    return parts


def check_learnable(model: object) -> None:
    """Refuse anything but a model, a union or a Pyro function."""
    if not callable(model) or isinstance(model, type):
        raise EpicurusError(
            f"expected a Model, a Union or a Pyro function, not {model!r}: wrap a space as Model(space)"
        )


def with_prior(model: Learnable, prior: Prior) -> Model | Union:
    """A model under another prior; or a union with that prior within each of its parts."""
    if isinstance(model, Model):
        return replace(model, prior=prior)
    if isinstance(model, Union):
        return replace(model, models={name: with_prior(part, prior) for name, part in model.models.items()})
    raise EpicurusError("a Pyro function has its prior built in: call infer on another function")


def _check_kind(part: object, kinds: tuple[type, ...], example: str) -> None:
    if not isinstance(part, kinds):
        hint = f"; call it: {part.__name__}()" if isinstance(part, type) else ""
        raise EpicurusError(f"expected {example}, not {part!r}{hint}")


def _misfit(space: Space, part: object, need: str) -> EpicurusError:
    wanted = IN_WORDS.get(need, repr(need))
    prior, likelihood = space.defaults()
    return EpicurusError(
        f"{part} does not fit this {type(space).__name__} space, as it needs {wanted}; "
        f"the space's defaults are {prior} and {likelihood}"
    )


def _run_in_pyro(problem: BoundModel | BoundUnion, x_query: Data | None, y_query: Data | None) -> Tensor:
    problem.labels.require_settled()
    count = problem.hypotheses.count
    if count > MOST_INDEXED:
        raise OverBudget(f"Pyro cannot index {amount(count)} hypotheses: use infer, or a smaller space")
    codes = problem.hypotheses.decode(torch.arange(count))
    prior = dist.Categorical(logits=problem.bind_prior()(codes), validate_args=False)
    query = None if x_query is None else _query_pairs(problem, codes, x_query, y_query)
    return config_enumerate(bayes_net)(prior, problem.pairs(codes.__getitem__), query)


def _query_pairs(problem: Problem, codes: Tensor, x: Data, y: Data | None) -> Pairs:
    """New pairs, in which each y is drawn from P(y | x, h, D)."""
    if problem.labels.predicted == "row":
        raise EpicurusError("a network's table has no query pair: use predict on its posterior")
    inputs = problem.encode(x)

    def p_y(h: Tensor, x: Tensor) -> Distribution:
        predictive = problem.predictive(beside_plate(codes[h]), x if isinstance(inputs, Tensor) else inputs)
        return dist.Categorical(logits=predictive) if isinstance(predictive, Tensor) else predictive

    site = inputs if isinstance(inputs, Tensor) else torch.arange(len(inputs))
    labels = None if y is None else problem.labels.encode(y)
    return Pairs(site, labels, p_y, independent=len(inputs) > 1)  # Pyro's compute_marginals fails on a plate of one.
