"""The distributions of labels under hypotheses."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Categorical, Distribution, Gamma, constraints

from epicurus.models.errors import EpicurusError
from epicurus.models.logspace import deviance, double, log_gamma_rest, log_poisson

from .cumulative import cdf_of, special


class Unchecked(TorchDistribution):
    """The base of our own distributions, whose arguments have been checked before they get here."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    support: constraints.Constraint = constraints.dependent

    def __init__(self, batch_shape: Sequence[int], event_shape: Sequence[int] = ()) -> None:
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)


class Given(Unchecked):
    """An input that is conditioned on. P(x) cancels from every query, so it is taken as 1."""

    def __init__(self, value: Tensor, batch_shape: Sequence[int] = ()) -> None:
        self.value = value
        super().__init__(batch_shape, value.shape[len(batch_shape) :])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.value.expand(*sample_shape, *self.value.shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.zeros(self.batch_shape, dtype=torch.float64, device=value.device)


class NoisyLabel(Unchecked):
    """The class that a hypothesis `says`, or with probability exp(log_wrong) each, one of the others."""

    support = constraints.nonnegative_integer

    def __init__(self, says: Tensor, log_right: Tensor, log_wrong: Tensor, classes: int) -> None:
        self.says = says
        self.log_right = log_right
        self.log_wrong = log_wrong
        self.classes = classes
        super().__init__(says.shape)

    @property
    def logits(self) -> Tensor:
        said = self.says[..., None] == torch.arange(self.classes, device=self.says.device)
        return torch.where(said, self.log_right[..., None], self.log_wrong[..., None])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return Categorical(logits=self.logits).sample(torch.Size(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(self.says == value.to(self.says.dtype), self.log_right, self.log_wrong)


class Coupled(Unchecked):
    """A whole vector of labels, which share parameters that have been integrated out."""

    def __init__(
        self,
        log_prob: Callable[[Tensor], Tensor],
        sample: Callable[[], Tensor],
        batch_shape: Sequence[int],
        event_shape: Sequence[int],
    ) -> None:
        self._log_prob = log_prob
        self._sample = sample
        super().__init__(batch_shape, event_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = [self._sample() for _ in range(math.prod(sample_shape))]
        return torch.stack(draws).reshape(self.shape(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob(value)


class NextCount(Unchecked):
    """The negative binomial: a Poisson count whose rate is Gamma(shape, rate). Large counts keep their digits."""

    support = constraints.nonnegative_integer

    def __init__(self, shape: Tensor, rate: Tensor) -> None:
        self.of_rate = Gamma(shape, rate, validate_args=False)
        super().__init__(self.of_rate.batch_shape)

    @property
    def mean(self) -> Tensor:
        return self.of_rate.mean

    @property
    def variance(self) -> Tensor:
        return self.of_rate.mean + self.of_rate.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return torch.poisson(self.of_rate.sample(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        """P(count) = P(count | λ) P(λ) / P(λ | count) at any rate λ. At its posterior mean, no term is huge."""
        shape, rate = self.of_rate.concentration, self.of_rate.rate
        count = double(value).nan_to_num(posinf=0.0).clamp(min=0)
        likeliest = (shape + count) / (rate + 1)
        of_rate = log_gamma_rest(shape + count) - log_gamma_rest(shape) - deviance(shape, rate * likeliest)
        return log_poisson(double(value), likeliest) + of_rate

    def cdf(self, value: Tensor) -> Tensor:
        rate = self.of_rate.rate
        return special("betainc", self.of_rate.concentration, value.floor() + 1, rate / (rate + 1))


class WithinSupport(Unchecked):
    """Another distribution of numbers, under which a value outside its support has probability 0 and is no error."""

    def __init__(self, inner: Distribution) -> None:
        self.inner = _unvalidated(inner)
        self.support = inner.support or constraints.real
        super().__init__(inner.batch_shape, inner.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._moment("mean")

    @property
    def variance(self) -> Tensor:
        return self._moment("variance")

    def _moment(self, name: str) -> Tensor:
        try:
            return double(getattr(self.inner, name))
        except NotImplementedError:
            kind = type(self.inner).__name__
            raise EpicurusError(f"torch has no {name} for a {kind}: use the prediction's log_prob or sample") from None

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return double(self.inner.sample(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(self.support.check(value), double(self.inner.log_prob(value)), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return cdf_of(self.inner, value)


def _unvalidated(distribution: Distribution) -> Distribution:
    """A copy that does not check the values that it scores, nor do the distributions inside it."""
    twin = copy.copy(distribution)
    inner = {name: _unvalidated(part) for name, part in vars(twin).items() if isinstance(part, Distribution)}
    vars(twin).update(inner, _validate_args=False)
    return twin
