"""The posterior moments of a regression's coefficients, within a subset or averaged over all of them."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from epicurus.inference.enumeration import Enumeration
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.regression import Fit, SubsetRegression
from epicurus.models.settings import narrow

FEWEST_FOR_VARIANCE = 4
"""With fewer labels, the posterior mean of the noise variance is infinite."""
OPERATIONS_A_FIT = 5000
OPERATIONS_AN_ENTRY = 30
"""Fitting one subset by itself is an eigendecomposition: its fixed cost, and that for each entry of the matrix."""


class Moments(NamedTuple):
    """Posterior means, in standard units. They are linear in the posterior, so a mixture's are a weighted sum."""

    coefficients: Tensor  # of β
    products: Tensor  # of β βᵀ
    noise: Tensor  # of σ²

    def times(self, weight: float) -> "Moments":
        """Each of them, weighted."""
        return Moments(*(weight * each for each in self))

    def linear(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each of `combinations` @ β."""
        covariance = self.products - self.coefficients.outer(self.coefficients)
        return combinations @ self.coefficients, ((combinations @ covariance) * combinations).sum(1)


def noise_variance(residual: Tensor, rows: int) -> Tensor:
    """The posterior mean of σ² within a subset. Where that is infinite, a finite number that must not be shown."""
    return residual / max(rows - FEWEST_FOR_VARIANCE + 1, 1)


def moments_of(fit: Fit, weights: Tensor, rows: int) -> Moments:
    """The weighted sum of some subsets' moments."""
    noise = noise_variance(fit.residual, rows)
    products = fit.coefficients[:, :, None] * fit.coefficients[:, None] + noise[:, None, None] * fit.covariance
    return Moments(*(torch.tensordot(weights, each, 1) for each in (fit.coefficients, products, noise)))


def added(parts: Iterable[Moments]) -> Moments:
    """The sum of moments that are already weighted."""
    return Moments(*(torch.stack(each).sum(0) for each in zip(*parts)))


def moments_by_listing(engine: Enumeration[Tensor]) -> Moments:
    """The average, one subset at a time. Where terms depend on one another, it takes the shortest coefficients."""
    problem = narrow(engine.problem, BoundModel)
    regression = narrow(problem.bound_likelihood, SubsetRegression)
    entries = regression.hypotheses.design.gram.numel()
    engine.afford(
        "averaging the coefficients of", engine.heavy_count(), OPERATIONS_A_FIT + OPERATIONS_AN_ENTRY * entries
    )
    sums = regression.sums(problem.x, problem.y)
    parts = []
    for index, log_posterior in engine.weighted(engine.floor, entries + 1, "Averaging coefficients"):
        fit = regression.fit(engine.codes(index).cpu(), sums)
        parts.append(moments_of(fit, log_posterior.exp().cpu(), problem.rows))
    return added(parts)
