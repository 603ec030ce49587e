"""Distributions that the model needs and torch lacks: exact at probability zero, and in float64."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Categorical, Distribution, constraints

from epicurus.models.data.frames import plain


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


class Prediction(Distribution):
    """The distribution of a number for each row, too large a mixture to write out. Its parts come on demand."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        rows: int,
        moments: Callable[[], tuple[Tensor, Tensor]],
        log_prob: Callable[[Tensor], Tensor],
        sample: Callable[[int], Tensor],
    ) -> None:
        """`moments` gives the mean and the variance; `log_prob` takes one value a row; `sample` gives n × rows."""
        self._moments, self._log_prob = torch.no_grad()(moments), torch.no_grad()(log_prob)
        self._sample = torch.no_grad()(sample)
        super().__init__(torch.Size([rows]), validate_args=False)

    @cached_property
    def _mean_and_variance(self) -> Any:
        return self._moments()

    @property
    def mean(self) -> Tensor:
        return self._mean_and_variance[0]

    @property
    def variance(self) -> Tensor:
        return self._mean_and_variance[1]

    def log_prob(self, value: Any) -> Tensor:
        value = torch.tensor(np.asarray(plain(value), dtype=float))
        value = value.expand(*value.shape[:-1], *self.batch_shape)
        if not value.numel():
            return value
        return torch.stack([self._log_prob(each) for each in value.reshape(-1, value.shape[-1])]).view(value.shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._sample(math.prod(sample_shape)).view(*sample_shape, *self.batch_shape)

    def __repr__(self) -> str:
        return f"Prediction(mean: {self.mean}, stddev: {self.stddev})"


def mixture(
    rows: int, components: Callable[[], Components], heavy: Callable[[], Components] | None = None
) -> Prediction:
    """A mixture whose components come in blocks: log weights and a distribution, both components × rows.

    `heavy()` may leave out components that cannot move a mean.
    """
    heavy = heavy or components

    def moments() -> tuple[Tensor, Tensor]:
        centre, sums = None, torch.zeros(2, rows, dtype=torch.float64)
        for log_weight, part in heavy():
            centre = part.mean[0].cpu() if centre is None else centre
            gap, weight = part.mean.cpu() - centre, log_weight.exp().cpu()
            sums += torch.where(weight > 0, weight * torch.stack([gap, part.variance.cpu() + gap**2]), 0.0).sum(1)
        return sums[0] + (0 if centre is None else centre), (sums[1] - sums[0] ** 2).clamp(min=0)

    def log_prob(value: Tensor) -> Tensor:
        blocks = [(weight + part.log_prob(value.to(weight.device))).logsumexp(0).cpu() for weight, part in components()]
        return torch.stack(blocks).logsumexp(0)

    def sample(n: int) -> Tensor:
        best = torch.full((n, rows), -math.inf, dtype=torch.float64)
        draws = torch.zeros_like(best)
        for log_weight, part in heavy():
            for start in range(0, n, step := max(1, 2**22 // max(math.prod(part.batch_shape), 1))):
                here = slice(start, start + step)
                values = part.sample((len(best[here]),)).double().cpu()
                # The Gumbel-max trick picks a component without seeing them all at once.
                key, pick = (log_weight.cpu() - torch.empty_like(values).exponential_().log()).max(1)
                draws[here] = torch.where(key > best[here], values.gather(1, pick[:, None])[:, 0], draws[here])
                best[here] = torch.maximum(best[here], key)
        return draws

    return Prediction(rows, moments, log_prob, sample)
