"""How labels depart from what a hypothesis says: not at all, at a given rate, or at an unknown one."""

import math
from dataclasses import dataclass

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.labels import Classes
from epicurus.models.distributions import Coupled, NoisyLabel
from epicurus.models.errors import EpicurusError
from epicurus.models.hypotheses import HasExtension
from epicurus.models.logspace import double, log
from epicurus.models.settings import Parameter, narrow

from .base import OfOutputs


@dataclass(frozen=True, eq=False)
class Noise(OfOutputs):
    """Each label is wrong with probability `rate`, and then is any other class with equal chance."""

    labels: Classes
    rate: Parameter = 0.0

    @property
    def others(self) -> int:
        return len(self.labels.classes) - 1

    def by_errors(self, rows: int) -> Tensor:
        """The log likelihood of a hypothesis that gets 0, 1, ..., `rows` of that many labels wrong."""
        errors = torch.arange(rows + 1, dtype=torch.float64)
        rate = double(self.rate, "cpu")
        return torch.xlogy(errors, rate / self.others) + torch.xlogy(rows - errors, 1 - rate)

    def says(self, codes: Tensor, x: Tensor) -> Tensor:
        """Each hypothesis's class for each row; or, as floats with one more axis, its probabilities of the classes."""
        says = self.outputs(codes, x)
        classes = len(self.labels.classes)
        if says.is_floating_point():
            valid = says.shape[codes.dim() :] == (classes,)
        else:
            in_range = says.dtype == torch.bool or bool(((says >= 0) & (says < classes)).all())
            valid = in_range and says.dim() == codes.dim()
        if not valid:
            raise EpicurusError(
                f"for {type(self.hypotheses).__name__} to give labels, evaluate must return bools, class numbers "
                f"below {classes}, or probabilities of the shape hypotheses × rows × {classes}"
            )
        return says

    def chances(self, codes: Tensor, x: Tensor) -> Tensor:
        """The probabilities of the classes that each hypothesis gives each row, before any noise."""
        says = self.says(codes, x)
        return says if says.is_floating_point() else self.labels.statistics(says)

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        says, rate = self.says(codes, x), double(self.rate, x.device)
        if says.is_floating_point():
            return dist.Categorical(logits=log(says * (1 - rate) + (1 - says) * (rate / self.others)))
        return NoisyLabel(says, log(1 - rate), log(rate / self.others), self.others + 1)


@dataclass(frozen=True, eq=False)
class UnknownNoise(Noise):
    """The rate is uniform on (0, ½), and integrated out."""

    @property
    def per_row(self) -> bool:
        return False

    def by_errors(self, rows: int) -> Tensor:
        """2 ∫ r^e (1 - r)^(n - e) dr over (0, ½), which is 2 B(e + 1, n - e + 1) P(Binomial(n + 1, ½) > e)."""
        errors = torch.arange(rows + 1, dtype=torch.float64)
        tail = (-torch.lgamma(errors + 2) - torch.lgamma(rows - errors + 1)).flip(0).logcumsumexp(0).flip(0)
        beta = torch.lgamma(errors + 1) + torch.lgamma(rows - errors + 1)
        return beta + tail - rows * math.log(2) - errors * math.log(self.others)

    def _says(self, codes: Tensor, x: Tensor) -> Tensor:
        says = self.says(codes, x)
        if says.is_floating_point():
            raise EpicurusError(
                "an unknown noise rate needs hypotheses that give definite labels, and these give probabilities: "
                "use LabelNoise(rate) or NoiseFree()"
            )
        return says

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        says, table = self._says(codes, x), self.by_errors(len(x)).to(x.device)

        def sample() -> Tensor:
            rate = torch.rand(*says.shape[:-1], 1, dtype=torch.float64, device=x.device) / 2
            return NoisyLabel(says, log(1 - rate), log(rate / self.others), self.others + 1).sample()

        return Coupled(lambda y: table[(says != y.to(says.dtype)).sum(-1)], sample, says.shape[:-1], (len(x),))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        wrong = (self._says(codes, x) != y).long()
        return self.by_errors(len(x) - 1).to(x.device)[wrong.sum(-1, keepdim=True) - wrong]

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
        errors = (self._says(codes, x) != y).sum(-1, keepdim=True)
        now, then = self.by_errors(len(x)).to(x.device)[errors], self.by_errors(len(x) + 1).to(x.device)
        return NoisyLabel(self._says(codes, x_new), then[errors] - now, then[errors + 1] - now, self.others + 1).logits


@dataclass(frozen=True, eq=False)
class StrongSampling(OfOutputs):
    """A positive example is drawn evenly from the concept. A negative one only refutes the concepts that cover it."""

    @property
    def kind(self) -> str:
        return "positive examples"

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        says, zero = self.outputs(codes, x), double(0.0, x.device)
        concepts = narrow(self.hypotheses, HasExtension)
        log_size = double(concepts.log_extension(codes.reshape(-1, codes.shape[-1]))).reshape(*codes.shape[:-1], 1)
        return NoisyLabel(says, torch.where(says, -log_size, zero), log(zero), 2)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
        zero = double(0.0, x.device)
        return NoisyLabel(self.outputs(codes, x_new), zero, log(zero), 2).logits
