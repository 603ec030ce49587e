"""A model with h summed out, as a Pyro distribution."""

import math
from collections.abc import Hashable, Sequence
from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.bound_union import BoundUnion
from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Classes
from epicurus.models.distributions import Unchecked
from epicurus.models.errors import EpicurusError, ImpossibleData
from epicurus.models.likelihoods.numeric import Normal, Poisson
from epicurus.models.logspace import double
from epicurus.models.runtime import computing, once
from epicurus.models.specification import Model, Union, declared_parts, join

from .algorithms.averaging import generator_from_torch
from .engine import DRAWS_AT_ONCE, Engine
from .solver import Limits, Solver


class Marginal(Unchecked):
    """The distribution of all the labels with h summed out: P(y | x) = Σ_h P(y | x, h) P(h).

    Use it as a site of a larger Pyro model, so that NUTS or SVI can learn the model's settings. Its values are tensors:
    of class numbers, in the order of `classes`, or of the labels themselves if they are numbers.

    Parameters
    ----------
    model : Model or Union
    x : table or sequence
    y : sequence, optional
        It only fixes the classes or the units. Otherwise those are 0 and 1, or as the likelihood declares.
    **limits
        As for `infer`.

    Attributes
    ----------
    classes : tuple or None

    Examples
    --------
    >>> coin = ep.Marginal(ep.Model(ep.Explicit({"fair": 0.5, "heads": 1.0})), [None, None])
    >>> round(coin.log_prob(torch.tensor([1, 1])).exp().item(), 3)
    0.625
    """

    @computing(gradients=True)
    def __init__(self, model: Model | Union, x: Data, y: Data | None = None, **limits: Unpack[Limits]) -> None:
        if not isinstance(model, Model | Union):
            raise EpicurusError(f"Marginal takes a Model or a Union, not {model!r}")
        limits.setdefault("progress", False)
        self._solver = Solver.within(**limits)
        self._problem = self._bind(model.snapshot(), x, y)
        self._problem.labels.require_settled()
        self.classes: tuple[Hashable, ...] | None = self._problem.labels.classes
        super().__init__((), (self._problem.rows, *self._problem.labels.shape))

    def _bind(self, model: Model | Union, x: Data, y: Data | None) -> BoundModel | BoundUnion:
        if isinstance(model, Union):
            return join(model, [self._bind(part, x, y) for part in declared_parts(model)])
        problem = model.bind(x, y)
        if problem.measure.kind != "labels":
            raise EpicurusError(
                f"this model's evidence is not a probability of labels (its kind: {problem.measure.kind})"
            )
        if y is None:
            _require_units(problem.model.likelihood)
            # The depth of trees depends on how the rows divide among the classes, so some labels must stand in.
            stand_in = torch.zeros(problem.rows, *problem.labels.shape)
            problem = problem.observing(stand_in.double() if problem.labels.classes is None else stand_in.long())
        return self._solver.afresh().settle(problem)

    def encode(self, y: Data) -> Tensor:
        """The user's labels as a value of this distribution.

        Parameters
        ----------
        y : sequence

        Returns
        -------
        Tensor
            Of shape (rows,).

        Examples
        --------
        >>> x, y = ep.example("enjoysport")
        >>> ep.Marginal(ep.Model(ep.Conjunctions()), x, y).encode(y)
        tensor([1, 1, 0, 1])
        """
        return self._problem.labels.encode(y)

    def decode(self, value: Tensor) -> np.ndarray:
        """A value of this distribution as the user's labels.

        Parameters
        ----------
        value : Tensor
            Of shape (..., rows).

        Returns
        -------
        ndarray
            Of the same shape.

        Examples
        --------
        >>> x, y = ep.example("enjoysport")
        >>> ep.Marginal(ep.Model(ep.Conjunctions()), x, y).decode(torch.tensor([1, 1, 0, 1])).tolist()
        ['yes', 'yes', 'no', 'yes']
        """
        labels = self._problem.labels
        return labels.decode(value) if isinstance(labels, Classes) else value.numpy()

    def _solution(self, y: Tensor) -> Engine:
        encoded = y.double() if self.classes is None else y.long()
        return self._solver.afresh().solve(self._problem.observing(encoded))

    def _log_evidence(self, y: Tensor) -> Tensor:
        try:
            return self._solution(y).log_evidence
        except ImpossibleData:
            return double(-math.inf)

    @computing(gradients=True)
    def log_prob(self, value: Data) -> Tensor:
        """The log evidence of some labels. It is differentiable in any tensors among the model's settings.

        Parameters
        ----------
        value : Tensor or sequence
            A tensor of shape (..., rows), or the user's own labels.

        Returns
        -------
        Tensor
            Of shape (...).

        Examples
        --------
        >>> ep.Marginal(ep.Model(ep.Explicit({"heads": 1.0})), [None]).log_prob(torch.tensor([[0], [1]])).tolist()
        [-inf, 0.0]
        """
        labels = value if isinstance(value, Tensor) else self.encode(value)
        batch = labels.shape[: labels.dim() - len(self.event_shape)]
        if labels.shape[len(batch) :] != self.event_shape:
            raise EpicurusError(f"the labels have shape {tuple(labels.shape)}, but x needs {tuple(self.event_shape)}")
        if self.classes is not None and not torch.isin(labels, torch.arange(len(self.classes)).to(labels.dtype)).all():
            raise EpicurusError(f"a tensor of labels must hold the numbers of the classes {self.classes}: see encode")
        each = labels.reshape(math.prod(batch), *self.event_shape)
        return torch.stack([self._log_evidence(y) for y in each]).view(batch)

    @once
    def _prior(self) -> Engine:
        return self._solution(torch.zeros(0, *self.event_shape[1:]))

    @computing()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Labels for all the rows, each set from one hypothesis drawn from the prior. It uses torch's generator.

        Parameters
        ----------
        sample_shape : tuple of int

        Returns
        -------
        Tensor
            Of shape (*sample_shape, rows).

        Examples
        --------
        >>> ep.Marginal(ep.Model(ep.Explicit({"heads": 1.0})), [None] * 3).sample()
        tensor([1, 1, 1])
        """
        codes = torch.tensor(self._prior.sample(math.prod(sample_shape), generator_from_torch()))
        draws = [self._problem.draw_labels(some) for some in codes.split(DRAWS_AT_ONCE)]
        return torch.cat(draws).view(*sample_shape, *self.event_shape)


def _require_units(likelihood: object) -> None:
    """Without labels, a likelihood cannot read from them the units that its prior is stated in."""
    if isinstance(likelihood, Normal) and likelihood.sd is None and None in (likelihood.location, likelihood.scale):
        raise EpicurusError("declare the likelihood's location and scale, or pass labels to read them from")
    if isinstance(likelihood, Poisson) and likelihood.mean is None:
        raise EpicurusError("declare the likelihood's mean, or pass labels to read it from")
