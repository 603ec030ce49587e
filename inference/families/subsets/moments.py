"""The posterior moments of a regression's coefficients, within a subset or averaged over all of them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from epicurus.inference.enumeration import Enumeration
from epicurus.inference.resources import spans
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.design import Chosen
from epicurus.models.families.subsets.factors import factor_of, inverse, shortened
from epicurus.models.families.subsets.regression import MATRICES_A_FIT, Fit, SubsetRegression
from epicurus.models.logspace import double
from epicurus.models.settings import narrow

Weighted = tuple[Tensor, Tensor]
"""The numbers of some subsets, and their log posteriors."""

FEWEST_FOR_VARIANCE = 4
"""With fewer labels, the posterior mean of the noise variance is infinite."""
MILD_INFLATION = 1e4
"""If no term's variance is raised this much by the others, one that is read from a covariance has 12 good digits."""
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

    def among(self, terms: np.ndarray, count: int) -> "Moments":
        """The moments of these terms, as those of all `count` terms, where the others are 0."""
        mean = np.zeros(count)
        mean[terms] = self.mean
        factor = np.zeros((len(self.factor), count))
        factor[:, terms] = self.factor
        return Moments(self.weight, mean, factor, self.noise)

    def linear(self, combinations: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each of `combinations` @ β, if the weight is 1."""
        return combinations @ double(self.mean), (combinations @ double(self.factor).T).square().sum(1)


def noise_variance(residuals: np.ndarray, rows: int) -> np.ndarray:
    """The posterior mean of σ² within a subset. Where that is infinite, a finite number that must not be shown."""
    return residuals / max(rows - FEWEST_FOR_VARIANCE + 1, 1)


def differ_well(terms: np.ndarray) -> bool:
    """Whether a covariance itself keeps the digits, for every subset of these independent columns.

    A coefficient's variance is raised the most in the subset that has all the others.
    """
    factor = factor_of(double(terms))
    inflations = inverse(factor).square().sum(1) * factor.square().sum(0)
    return bool((inflations < MILD_INFLATION).all())


def root_of(covariance: np.ndarray) -> np.ndarray:
    """F with FᵀF the covariance, from its upper triangle. Scaling first keeps the digits of the improbable terms."""
    sds = np.sqrt(covariance.diagonal().clip(min=0))
    units = np.where(sds > 0, sds, 1.0)
    values, vectors = np.linalg.eigh(covariance / units / units[:, None], "U")
    return np.sqrt(values.clip(min=0))[:, None] * vectors.T * sds


def _mixed(weights: np.ndarray, means: np.ndarray, factors: np.ndarray, noise: float) -> Moments:
    """The covariance of a mixture is that within its components, and that of their means."""
    weight = weights.sum()
    mean = weights @ means / weight if weight else means[0]
    between = np.sqrt(weights)[:, None] * (means - mean)
    return Moments(weight, mean, shortened(double(np.vstack([factors, between]))).numpy(), noise)


def moments_of(fit: Fit, weights: np.ndarray, rows: int, count: int) -> Moments:
    """Those of some subsets with these weights, for a design with `count` terms."""
    noises = weights * noise_variance(fit.residual.numpy(force=True), rows)
    used, terms = fit.chosen.terms.unique(return_inverse=True)  # Of a wide table's terms, few are in any of them.
    among_used = Chosen(terms, fit.chosen.has)
    means = among_used.spread(fit.coefficients, len(used)).numpy(force=True)
    roots = Chosen(terms[:, None].expand_as(fit.root), fit.root).spread(fit.root.mT, len(used)).numpy(force=True)
    factors = np.concatenate(np.sqrt(noises)[:, None, None] * roots)
    return _mixed(weights, means, factors, noises.sum()).among(used.numpy(force=True), count)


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
    terms = len(regression.hypotheses.design.terms)
    entries = terms * regression.hypotheses.most_terms
    chosen = chosen or partial(engine.weighted, engine.floor, 1, "Averaging coefficients")
    count = sum(len(index) for index, _ in chosen())
    engine.afford(
        "averaging the coefficients of", count, OPERATIONS_A_FIT + OPERATIONS_AN_ENTRY * entries, "coefficients()"
    )
    sums = regression.sums(problem.x, problem.y)
    parts: list[Moments] = []
    for index, log_posterior in chosen():
        for start, stop in spans(len(index), engine.cells // (MATRICES_A_FIT * entries + 1)):
            fit = regression.fit(engine.codes(index[start:stop]).cpu(), sums)
            weights = log_posterior[start:stop].exp().numpy(force=True)
            parts = [pooled([*parts, moments_of(fit, weights, problem.examples, terms)])]
    return parts
