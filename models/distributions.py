"""Distributions that the model needs and torch lacks: exact at probability zero, and in float64."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Categorical, Distribution, constraints


class Given(TorchDistribution):
    """An input that is conditioned on. P(x) cancels from every query, so it is taken as 1."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.dependent

    def __init__(self, value: Tensor, batch_shape: tuple[int, ...] = ()) -> None:
        self.value = value
        super().__init__(torch.Size(batch_shape), value.shape[len(batch_shape) :], validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return self.value.expand(*sample_shape, *self.value.shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.zeros(self.batch_shape, dtype=torch.float64, device=value.device)


class NoisyLabel(TorchDistribution):
    """The class that a hypothesis `says`, or with probability exp(log_wrong) each, one of the others."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative_integer

    def __init__(self, says: Tensor, log_right: Tensor, log_wrong: Tensor, classes: int) -> None:
        self.says, self.log_right, self.log_wrong, self.classes = says, log_right, log_wrong, classes
        super().__init__(says.shape, validate_args=False)

    @property
    def logits(self) -> Tensor:
        said = self.says[..., None] == torch.arange(self.classes, device=self.says.device)
        return torch.where(said, self.log_right[..., None], self.log_wrong[..., None])

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return Categorical(logits=self.logits).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(self.says == value.to(self.says.dtype), self.log_right, self.log_wrong)


class Coupled(TorchDistribution):
    """A whole vector of labels, which share parameters that have been integrated out."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.dependent

    def __init__(
        self,
        log_prob: Callable[[Tensor], Tensor],
        sample: Callable[[], Tensor],
        batch_shape: tuple[int, ...],
        event_shape: tuple[int, ...],
    ) -> None:
        self._log_prob, self._sample = log_prob, sample
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        draws = [self._sample() for _ in range(torch.Size(sample_shape).numel())]
        return torch.stack(draws).reshape(self.shape(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob(value)


Components = Iterable[tuple[Tensor, Distribution]]


class Mixture(Distribution):
    """A prediction of numbers: for each row, a mixture with too many components to hold at once.

    `components()` yields them in blocks, as log weights and a distribution, both components × rows.
    `heavy()` may leave out those that cannot move a mean.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, components: Callable[[], Components], rows: int, heavy: Callable[[], Components] | None = None
    ) -> None:
        self._components, self._heavy = components, heavy or components
        super().__init__(torch.Size([rows]), validate_args=False)

    @classmethod
    def of_one(cls, component: Distribution) -> Mixture:
        zero = torch.zeros(1, 1, dtype=torch.float64)
        return cls(lambda: [(zero, component)], component.batch_shape[-1])

    def _average(self, quantity: Callable[[Any], Tensor]) -> Tensor:
        total = torch.zeros(self.batch_shape, dtype=torch.float64)
        for log_weight, part in self._heavy():
            values = quantity(part)
            weight = log_weight.exp().to(values.device)
            total = total + torch.where(weight > 0, weight * values, 0.0).sum(0).cpu()
        return total

    @cached_property
    def mean(self) -> Tensor:
        return self._average(lambda part: part.mean)

    @cached_property
    def variance(self) -> Tensor:
        return self._average(lambda part: part.variance + (part.mean - self.mean.to(part.mean.device)) ** 2)

    def log_prob(self, value: Tensor) -> Tensor:
        value = torch.as_tensor(value, dtype=torch.float64)
        blocks = [
            (
                log_weight
                + part.log_prob(value.to(log_weight.device).expand(*value.shape[:-1], *self.batch_shape)[..., None, :])
            )
            .logsumexp(-2)
            .cpu()
            for log_weight, part in self._components()
        ]
        return torch.stack(blocks).logsumexp(0)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        best = torch.full(shape, -torch.inf, dtype=torch.float64)
        draw = torch.zeros_like(best)
        for log_weight, part in self._heavy():
            values = part.sample(sample_shape).double().cpu()
            # The Gumbel-max trick picks a component without seeing them all at once.
            key, pick = (log_weight.cpu() - torch.empty_like(values).exponential_().log()).max(-2)
            draw = torch.where(key > best, values.gather(-2, pick[..., None, :]).squeeze(-2), draw)
            best = torch.maximum(best, key)
        return draw

    def __repr__(self) -> str:
        return f"Mixture(mean: {self.mean})"
