"""The posterior moments of a regression's coefficients, within a subset or averaged over all of them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.factors import factor_of
from epicurus.models.families.subsets.regression import MATRICES_A_FIT, Fit, SubsetRegression
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

Weighted = tuple[Tensor, Tensor]
"""The numbers of some subsets, and their log posteriors."""

FEWEST_FOR_VARIANCE = 4
"""With fewer labels, the posterior mean of the noise variance is infinite."""
OPERATIONS_A_FIT = 5000
OPERATIONS_AN_ENTRY = 60
"""Fitting one subset by itself takes a few factorisations: their fixed cost, and that for each entry of the matrix."""


class Moments(NamedTuple):
    """Those of some subsets, which together have a posterior `weight`, in standard units.

    The covariance is kept as a factor. A prediction's variance can be 1e-16 of a coefficient's, and be lost in it.
    """

    weight: float
    mean: np.ndarray  # of β
    factor: np.ndarray  # F, of any number of rows, where FᵀF is the weight times β's covariance
    noise: float  # the weight times the mean of σ²

    def times(self, share: float) -> "Moments":
        """The same subsets, with a share of the weight."""
        return Moments(share * self.weight, self.mean, share**0.5 * self.factor, share * self.noise)

    def linear(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each of `combinations` @ β, if the weight is 1."""
        return combinations @ double(self.mean), (combinations @ double(self.factor).T).square().sum(1)


def noise_variance(residuals: np.ndarray, rows: int) -> np.ndarray:
    """The posterior mean of σ² within a subset. Where that is infinite, a finite number that must not be shown."""
    return residuals / max(rows - FEWEST_FOR_VARIANCE + 1, 1)


def _mixed(weights: np.ndarray, means: np.ndarray, factors: np.ndarray, noise: float) -> Moments:
    """The covariance of a mixture is that within its components, and that of their means."""
    weight = weights.sum()
    mean = weights @ means / weight if weight else means[0]
    between = np.sqrt(weights)[:, None] * (means - mean)
    return Moments(weight, mean, factor_of(double(np.vstack([factors, between]))).numpy(), noise)


def moments_of(fit: Fit, weights: np.ndarray, rows: int) -> Moments:
    """Those of some subsets with these weights."""
    noises = weights * noise_variance(fit.residual.numpy(force=True), rows)
    factors = np.sqrt(noises)[:, None, None] * fit.root.mT.numpy(force=True)
    return _mixed(weights, fit.coefficients.numpy(force=True), np.concatenate(factors), noises.sum())


def pooled(parts: Iterable[Moments]) -> Moments:
    """Those of several sets of subsets together."""
    weights, means, factors, noises = zip(*parts)
    return _mixed(np.array(weights), np.array(means), np.vstack(factors), sum(noises))


def moments_by_listing(
    engine: Enumeration[Tensor], chosen: Callable[[], Iterable[Weighted]] | None = None
) -> list[Moments]:
    """Those of the `chosen` subsets, or of all that matter, each fitted by itself with the shortest coefficients."""
    problem = narrow(engine.problem, BoundModel)
    regression = narrow(problem.bound_likelihood, SubsetRegression)
    entries = regression.hypotheses.design.factor.numel()
    chosen = chosen or partial(engine.weighted, engine.floor, 1, "Averaging coefficients")
    count = sum(len(index) for index, _ in chosen())
    engine.afford("averaging the coefficients of", count, OPERATIONS_A_FIT + OPERATIONS_AN_ENTRY * entries)
    sums = regression.sums(problem.x, problem.y)
    parts: list[Moments] = []
    for index, log_posterior in chosen():
        for start, stop in spans(len(index), engine.cells // (MATRICES_A_FIT * entries + 1)):
            fit = regression.fit(engine.codes(index[start:stop]).cpu(), sums)
            weights = log_posterior[start:stop].exp().numpy(force=True)
            parts = [pooled([*parts, moments_of(fit, weights, problem.rows)])]
    return parts
