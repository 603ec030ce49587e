"""One unknown noise for all the rows: the rate of wrong labels, or the sd about a function."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyro.distributions as dist
import scipy
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.averaging import draw
from epicurus.models.distributions import NoisyLabel, PartlyDefined, Predictive
from epicurus.models.likelihoods.noise import UnknownNoise
from epicurus.models.likelihoods.responses import Residuals
from epicurus.models.likelihoods.undefined import WhereDefined
from epicurus.models.logspace import double

from .base import Drawn, Sample, for_each_code, undefined_as_nan
from .variates import inverse_gamma

BINOMIAL_REACH = 10
"""A binomial count is further than this many sds from where it is likeliest with a probability under e^-50."""


@dataclass(frozen=True, eq=False)
class DrawnNoiseRate(Drawn[Tensor]):
    """`rate` is drawn, and `expected_rate` is its posterior mean given the hypothesis."""

    likelihood: UnknownNoise
    rate: Tensor
    expected_rate: Tensor

    @classmethod
    def of(cls, likelihood: UnknownNoise, codes: Tensor, x: Tensor, y: Tensor, generator: np.random.Generator) -> Self:
        """Given h, the rate is Beta(errors + 1, rows - errors + 1) cut off at ½."""
        (errors,) = for_each_code(
            codes, likelihood.cells(len(x)), lambda some: [likelihood.errors(likelihood.says(codes[some], x), y)]
        )
        rate, expected_rate = np.empty((2, len(codes)))
        for count in errors.unique().tolist():
            here = (errors == count).numpy()
            rate[here], expected_rate[here] = _rates_under_half(count, likelihood.examples(x), here.sum(), generator)
        return cls(codes, likelihood.counting(None), double(rate), double(expected_rate))

    def _log_classes(self, rate: Tensor, inputs: Tensor) -> Tensor:
        others = self.likelihood.others
        says = self.likelihood.says(self.codes, inputs)
        return NoisyLabel(says, (-rate[:, None]).log1p(), (rate[:, None] / others).log(), others + 1).logits

    def predictive(self, inputs: Tensor) -> Tensor:
        return self._log_classes(self.expected_rate, inputs)

    def means(self, inputs: Tensor) -> Tensor:
        return self._log_classes(self.rate, inputs).exp()

    def samples(self) -> dict[str, Sample]:
        return {"noise rate": Sample(self.rate)}


def _rates_under_half(errors: int, rows: int, n: int, generator: np.random.Generator) -> tuple[np.ndarray, float]:
    """n draws, and the mean. Inverting the distribution function would underflow where most labels are wrong.

    The beta variable is number errors + 1 in order among rows + 1 uniform ones. So draw how many of those are under ½,
    which must be more than the errors, and then its place among them.
    """
    reach = math.ceil(BINOMIAL_REACH * math.sqrt(rows + 1) / 2)
    likeliest = max(errors + 1, (rows + 1) // 2)
    under = np.arange(max(errors + 1, likeliest - reach), min(likeliest + reach, rows + 1) + 1)
    log_chances = -scipy.special.gammaln(under + 1) - scipy.special.gammaln(rows + 2 - under)
    mean = np.average((errors + 1) / (under + 1), weights=np.exp(log_chances - log_chances.max())) / 2
    return generator.beta(errors + 1, under[draw(log_chances, n, generator)] - errors) / 2, float(mean)


@dataclass(frozen=True, eq=False)
class DrawnNoiseScale(Drawn[Tensor]):
    """In standard units the variance is InverseGamma(shape, rate) given the hypothesis, and `variance` is drawn."""

    likelihood: Residuals
    shape: Tensor
    rate: Tensor
    variance: Tensor

    @classmethod
    def of(cls, likelihood: Residuals, codes: Tensor, x: Tensor, y: Tensor, generator: np.random.Generator) -> Self:
        """From each hypothesis's sum of squared residuals."""
        (squares,) = for_each_code(
            codes, likelihood.cells(len(x)), lambda some: [likelihood.sum_of_squares(codes[some], x, y)]
        )
        rate = double(likelihood.rate) + squares / 2
        shape = (double(likelihood.shape) + likelihood.examples(x) / 2).expand_as(rate)
        return cls(codes, likelihood.counting(None), shape, rate, inverse_gamma(shape, rate, generator))

    def predictive(self, inputs: Tensor) -> Distribution:
        spread = self.likelihood.labels.scale * (self.rate / self.shape).sqrt()
        return dist.StudentT(2 * self.shape[:, None], self.means(inputs), spread[:, None])

    def means(self, inputs: Tensor) -> Tensor:
        return double(self.likelihood.outputs(self.codes, inputs))

    def samples(self) -> dict[str, Sample]:
        return {"sd": Sample(self.likelihood.labels.scale * self.variance.sqrt())}


@dataclass(frozen=True, eq=False)
class DrawnWhereDefined(Drawn[Tensor]):
    """Either of those, for hypotheses that have no say on a row where they have no value."""

    likelihood: WhereDefined
    inner: Drawn[Tensor]

    def predictive(self, inputs: Tensor) -> Predictive:
        predictive = self.inner.predictive(inputs)
        log_defined = self.likelihood._log_defined(self.codes, inputs)
        if isinstance(predictive, Tensor):
            return predictive + log_defined[..., None]
        return PartlyDefined(predictive, log_defined)

    def means(self, inputs: Tensor) -> Tensor:
        return undefined_as_nan(self.inner.means(inputs), self.likelihood._log_defined(self.codes, inputs))

    def samples(self) -> dict[str, Sample]:
        return self.inner.samples()
