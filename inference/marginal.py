"""A model with h summed out, as a Pyro distribution."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from epicurus.models.data.labels import Classes, Counts, Numbers, Trials
from epicurus.models.errors import EmptyVersionSpace, EpicurusError
from epicurus.models.logspace import double
from epicurus.models.model import Model

from .engine import Engine
from .infer import solver
from .resources import Resources


class Marginal(TorchDistribution):
    """P(all the labels | x) = Σ_h P(labels | x, h) P(h). `log_prob` is differentiable in the model's settings.

    Values are tensors: of class numbers, in the order of `classes`, or of the labels themselves if they are numbers.
    `y`, if given, only fixes the classes or the units, which otherwise are 0 and 1, or as the likelihood declares.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.dependent

    def __init__(self, model: Model, x: Any, y: Any = None, **limits: Any) -> None:
        problem, self._solve = solver(model.bind(x, y), Resources(**{"progress": False, **limits}))
        labels, likelihood = problem.labels, problem.model.likelihood
        if problem.bound_likelihood.kind != "labels":
            raise EpicurusError(
                f"this model's evidence is not a probability of labels (its kind: {problem.bound_likelihood.kind})"
            )
        labels.require_settled()
        needed = {Numbers: ("location", "scale"), Counts: ("mean",)}.get(type(labels), ())
        if (
            y is None
            and getattr(likelihood, "sd", None) is None
            and any(getattr(likelihood, name) is None for name in needed)
        ):
            raise EpicurusError(f"declare the likelihood's {' and '.join(needed)}, or pass labels to read them from")
        self._problem, self.classes = problem, labels.classes
        super().__init__(
            torch.Size(), torch.Size([problem.rows] + [2] * isinstance(labels, Trials)), validate_args=False
        )

    def encode(self, y: Any) -> Tensor:
        """The user's labels as a value of this distribution."""
        return self._problem.labels.encode(y)

    def decode(self, value: Tensor) -> np.ndarray:
        labels = self._problem.labels
        return labels.decode(value) if isinstance(labels, Classes) else value.numpy()

    def _solution(self, y: Tensor, rows: int) -> Engine:
        y = y.double() if self.classes is None else y.long()
        return self._solve(replace(self._problem, x=self._problem.x[:rows], y=y, shared={}))

    def log_prob(self, value: Any) -> Tensor:
        value = value if isinstance(value, Tensor) else self.encode(value)
        batch = value.shape[: value.dim() - len(self.event_shape)]
        if value.shape[len(batch) :] != self.event_shape:
            raise EpicurusError(f"the labels have shape {tuple(value.shape)}, but x needs {tuple(self.event_shape)}")
        if self.classes is not None and not torch.isin(value, torch.arange(len(self.classes)).to(value.dtype)).all():
            raise EpicurusError(f"a tensor of labels must hold the numbers of the classes {self.classes}: see encode")
        totals = []
        for y in value.reshape(math.prod(batch), *self.event_shape):
            try:
                totals.append(self._solution(y, len(y)).log_evidence)
            except EmptyVersionSpace:
                totals.append(double(-math.inf))
        return torch.stack(totals).view(batch)

    @cached_property
    def _prior(self) -> Engine:
        return self._solution(torch.zeros(0, *self.event_shape[1:]), 0)

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        codes = self._prior.sample(math.prod(sample_shape), np.random.default_rng(int(torch.randint(2**62, ()))))
        draws = [
            self._problem.bound_likelihood.distribution(some, self._problem.x).sample()
            for some in torch.tensor(codes).split(64)
        ]
        return torch.cat(draws).view(*sample_shape, *self.event_shape)
