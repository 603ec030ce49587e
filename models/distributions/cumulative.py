"""P(label ≤ value) under one component of a prediction. torch lacks it for Student's t and for every count."""

import math
from collections.abc import Callable

import numpy as np
import pyro.distributions
import torch
from torch import Tensor, distributions
from torch.distributions import Distribution, constraints

from epicurus.models.errors import EpicurusError, OverBudget
from epicurus.models.logspace import double

Cdf = Callable[[Tensor], Tensor]
"""From finite values, any number × rows, to the probability that each row's label is at most each of them."""

USE_DRAWS = "interval(draws=1999) estimates an interval from draws"
MOST_TERMS = 10_000
"""The most counts whose probabilities are added up, where there is no formula for their sum."""


class _Elementwise(torch.autograd.Function):
    """A NumPy function of tensors of one shape. In this form it also runs under `vmap`, as a Pyro function does."""

    @staticmethod
    def forward(function: np.ufunc, *arguments: Tensor) -> Tensor:
        return double(function(*(each.numpy(force=True) for each in arguments)), arguments[0].device)

    @staticmethod
    def setup_context(context: object, inputs: object, output: Tensor) -> None:
        """There is no backward pass to keep anything for."""

    @staticmethod
    def vmap(info: object, axes: tuple[int | None, ...], function: np.ufunc, *arguments: Tensor) -> tuple[Tensor, int]:
        in_front = (each if axis is None else each.movedim(axis, 0) for each, axis in zip(arguments, axes[1:]))
        return _Elementwise.apply(function, *torch.broadcast_tensors(*in_front)), 0


def special(name: str, *arguments: Tensor) -> Tensor:
    """A function of `scipy.special`, of tensors that broadcast."""
    import scipy.special

    return _Elementwise.apply(getattr(scipy.special, name), *torch.broadcast_tensors(*map(double, arguments)))


def _by_formula(label: Distribution, value: Tensor) -> Tensor | None:
    """It need only be right within the support."""
    count = value.floor()
    match label:
        case distributions.StudentT():
            return special("stdtr", label.df, (value - label.loc) / label.scale)
        case distributions.Normal():  # torch's own rounds a far tail to 0.
            return special("ndtr", (value - label.loc) / label.scale)
        case distributions.Gamma():
            return special("gammainc", label.concentration, label.rate * value)
        case distributions.Beta():
            return special("betainc", label.concentration1, label.concentration0, value)
        case distributions.Poisson():
            return special("gammaincc", count + 1, label.rate)
        case distributions.Binomial():
            return special("betainc", label.total_count - count, count + 1, 1 - label.probs)
        case distributions.NegativeBinomial():
            return special("betainc", label.total_count, count + 1, 1 - label.probs)
        case distributions.Geometric():
            return -torch.special.xlog1py(count + 1, -label.probs).expm1()
        case pyro.distributions.Delta():
            return (value >= label.v).double()
    return None


def _by_counting(label: Distribution, support: constraints.Constraint, value: Tensor) -> Tensor:
    lowest = 0 if support is constraints.boolean else getattr(support, "lower_bound", None)
    if not support.is_discrete or lowest is None:
        raise EpicurusError(f"a {type(label).__name__} has no cdf: {USE_DRAWS}")
    highest = getattr(support, "upper_bound", math.inf)
    last = min(value.max().item(), highest if isinstance(highest, int) else math.inf)
    if last - lowest > MOST_TERMS:
        raise OverBudget(f"a {type(label).__name__} has no cdf, and its counts are too many to add up: {USE_DRAWS}")
    total = torch.zeros_like(value)
    for whole in range(int(lowest), math.floor(last) + 1):
        count = torch.full_like(value, whole)
        total = total + torch.where(support.check(count) & (count <= value), label.log_prob(count).exp(), 0.0)
    return total


def cdf_of(label: Distribution, value: Tensor) -> Tensor:
    """P(label ≤ value), for finite values that may lie outside the support."""
    try:
        support = label.support or constraints.real
    except NotImplementedError:
        support = constraints.real
    below = _by_formula(label, value)
    if below is None:
        try:
            below = double(label.cdf(value))
        except NotImplementedError:
            return _by_counting(label, constraints.real if constraints.is_dependent(support) else support, value)
    below = torch.where(value < getattr(support, "lower_bound", -math.inf), 0.0, below)
    return torch.where(value >= getattr(support, "upper_bound", math.inf), 1.0, below)
