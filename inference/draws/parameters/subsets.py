"""The coefficients and the noise of each drawn regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.errors import EpicurusError
from epicurus.models.families.subsets.regression import FEWEST_TO_PREDICT, SubsetRegression
from epicurus.models.logspace import double

from .base import Drawn, Sample, for_each_code
from .variates import inverse_gamma, normal


@dataclass(frozen=True, eq=False)
class DrawnRegressions(Drawn[Tensor]):
    """All in standard units, with the label last in `centre`, the mean of the `rows` training rows.

    Given the subset, the coefficients are Normal(expected, σ² root rootᵀ), and σ² is InverseGamma((rows - 1) / 2,
    residual / 2). The rest is drawn: `height` is the label's mean at the centre.
    """

    likelihood: SubsetRegression
    rows: int
    centre: np.ndarray
    expected: Tensor
    root: Tensor
    residual: Tensor
    coefficients: Tensor
    height: Tensor
    sd: Tensor

    @classmethod
    def of(
        cls, likelihood: SubsetRegression, codes: Tensor, x: Tensor, y: Tensor, generator: np.random.Generator
    ) -> Self:
        """The noise is drawn first, and then the coefficients given it."""
        rows = len(x)
        if rows < FEWEST_TO_PREDICT:
            raise EpicurusError("a regression needs at least three labels for its coefficients to be drawn")
        sums = likelihood.sums(x, y)
        cells = likelihood.cells(1) + 8 * sums.stacked.numel()

        def fitted(some: Tensor) -> list[Tensor]:
            fit = likelihood.fit(codes[some], sums)
            return [fit.coefficients, fit.root, fit.residual]

        expected, root, residual = for_each_code(codes, cells, fitted)
        sd = inverse_gamma(double((rows - 1) / 2), residual / 2, generator).sqrt()
        coefficients = expected + sd[:, None] * (root @ normal(expected, generator)[..., None])[..., 0]
        height = sums.means[-1] + sd * normal(sd, generator) / rows**0.5
        return cls(codes, likelihood, rows, sums.means.numpy(), expected, root, residual, coefficients, height, sd)

    def _in_units(self, standard: Tensor) -> Tensor:
        return self.likelihood.labels.location + self.likelihood.labels.scale * standard

    def predictive(self, inputs: Tensor) -> Distribution:
        deviations = inputs - double(self.centre[:-1])
        # One draw at a time, as draws × rows × terms could fill the memory.
        leverage = torch.stack([(deviations @ root).square().sum(-1) for root in self.root])
        spread = (self.residual[:, None] / (self.rows - 1) * (1 + 1 / self.rows + leverage)).sqrt()
        mean = self._in_units(self.centre[-1] + self.expected @ deviations.T)
        return dist.StudentT(double(self.rows - 1), mean, self.likelihood.labels.scale * spread)

    def means(self, inputs: Tensor) -> Tensor:
        return self._in_units(self.height[:, None] + self.coefficients @ (inputs - double(self.centre[:-1])).T)

    def samples(self) -> dict[str, Sample]:
        subsets = self.likelihood.hypotheses
        design = subsets.design
        scale = self.likelihood.labels.scale
        at_zero = -(design.origins + design.centres) / design.spreads
        terms = pd.Index(design.terms, name="term", tupleize_cols=False)
        columns = pd.Index(subsets.free, name="column", tupleize_cols=False)
        return {
            "included": Sample(self.codes[:, : len(columns)], [columns]),
            "intercept": Sample(self.means(at_zero[None])[:, 0]),
            "coefficient": Sample(scale * self.coefficients / design.spreads, [terms]),
            "sd": Sample(scale * self.sd),
        }
