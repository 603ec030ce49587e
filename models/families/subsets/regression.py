"""The likelihood of a subset: a linear regression with its coefficients and its noise integrated out."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Numbers, read_numbers
from epicurus.models.distributions import Coupled
from epicurus.models.errors import EpicurusError
from epicurus.models.likelihoods import normal_gamma
from epicurus.models.likelihoods.base import OVERHEAD_IN_ROWS, BoundLikelihood, Likelihood
from epicurus.models.logspace import double
from epicurus.models.settings import Parameter, check_range

from .design import SubsetSet

FEWEST_TO_PREDICT = 3
"""With fewer labels, a prediction has no mean."""
MATRICES_A_FIT = 4
"""Fitting one subset holds about this many matrices of terms × terms."""
OPERATIONS_A_NUMBER = 1.5


@dataclass(frozen=True)
class GPrior(Likelihood[SubsetSet, Numbers]):
    """Normal noise, with coefficients Normal(0, g σ² (XᵀX)⁺) and p(intercept, σ²) ∝ 1 / σ².

    That prior is improper, so the evidence is compared only with others of this likelihood.

    Parameters
    ----------
    g : float or Tensor, optional
        Least squares' coefficients shrink by g / (1 + g). By default it is the number of rows.

    Examples
    --------
    >>> model = ep.Model(ep.Subsets(forced=["dose"]), likelihood=ep.likelihoods.GPrior(3))
    >>> float(ep.infer(model, {"dose": [1, 2, 3, 4]}, [2, 4, 6, 8]).coefficients().loc["dose", "mean"].round(6))
    1.5
    """

    g: Parameter | None = None
    takes = ("columns",)

    def __post_init__(self) -> None:
        check_range("g", self.g, 0, math.inf)

    def labels(self, y: Data | None, hypotheses: SubsetSet, positive: Hashable) -> Numbers:
        values = Numbers().encode([] if y is None else y)
        if len(values) > 1 and (values == values[0]).all():
            raise EpicurusError("every label is the same, so there is nothing to regress")
        return read_numbers(y)

    def bind(self, hypotheses: SubsetSet, labels: Numbers) -> "SubsetRegression":
        rows = max(len(hypotheses.design.x), 1)
        return SubsetRegression(hypotheses, labels, rows if self.g is None else self.g)


class Sums(NamedTuple):
    """All that a regression needs of its rows. The terms come first and the label last, in standard units."""

    means: Tensor
    scatter: Tensor  # about the means, with the prior's precision added for the terms


class Fit(NamedTuple):
    """The posterior within each of some subsets, in standard units. A term that is left out has zeros."""

    coefficients: Tensor  # ... × terms: the posterior mean
    covariance: Tensor  # ... × terms × terms: over σ²
    residual: Tensor  # the sum of squares, with the prior's penalty on the coefficients
    log_shrinkage: Tensor  # the log determinant of the prior's precision over the posterior's

    def leverage(self, deviations: Tensor) -> Tensor:
        """The variance over σ² that the coefficients give rows at these deviations from the means: ... × rows."""
        return ((deviations @ self.covariance) * deviations).sum(-1)


@dataclass(frozen=True, eq=False)
class SubsetRegression(BoundLikelihood):
    """The prior on the coefficients comes from all the training inputs, whichever rows have labels."""

    hypotheses: SubsetSet
    labels: Numbers
    g: Parameter

    @property
    def kind(self) -> str:
        return "improper"

    @property
    def per_row(self) -> bool:
        return False

    @property
    def _numbers_a_row(self) -> int:
        """A row of the design, and its share of the matrices."""
        rows, terms = self.hypotheses.design.x.shape
        return 1 + terms * (1 + MATRICES_A_FIT * terms // max(rows, 1))

    def cells(self, rows: int) -> int:
        return max(rows, 1) * self._numbers_a_row + self.hypotheses.width

    def operations(self, rows: int) -> float:
        return (rows + OVERHEAD_IN_ROWS) * OPERATIONS_A_NUMBER * self._numbers_a_row

    def encode(self, x: Data) -> Tensor:
        return self.hypotheses.design.encode(x)

    def joined(self, x: Tensor, y: Tensor) -> Tensor:
        """Rows × (terms + 1), with the label last, in standard units."""
        standard = (y - self.labels.location) / self.labels.scale
        return torch.cat([x, standard[:, None]], 1)

    def padded_gram(self, device: torch.device) -> Tensor:
        """g times the prior's precision, with zeros for the label."""
        return torch.nn.functional.pad(self.hypotheses.design.gram.to(device), (0, 1, 0, 1))

    def sums(self, x: Tensor, y: Tensor) -> Sums:
        """The means and the scatter of these rows."""
        rows = self.joined(x, y)
        means = rows.sum(0) / max(len(rows), 1)
        deviations = rows - means
        return Sums(means, deviations.T @ deviations + self.padded_gram(x.device) / double(self.g, x.device))

    def log_marginal(self, rows: int, log_shrinkage: Tensor, residual: Tensor) -> Tensor:
        """The log likelihood of a subset with this fit: the normal-inverse-gamma marginal, with shape and rate 0."""
        degrees = rows - 1  # The first label only places the flat prior on the intercept.
        if degrees < 1:
            return torch.zeros_like(residual)
        units = degrees * math.log(math.sqrt(math.pi) * self.labels.scale)
        constant = math.lgamma(degrees / 2) - math.log(rows) / 2 - units
        return constant + log_shrinkage / 2 + normal_gamma.log_fit(double(0.0), double(degrees), residual.log())

    def fit(self, codes: Tensor, sums: Sums) -> Fit:
        """Each subset is fitted in a basis of its terms' span in which the prior is standard Normal.

        So terms that depend on one another get the shortest coefficients that fit.
        """
        design = self.hypotheses.design
        device = sums.scatter.device
        has_terms = self.hypotheses.has_terms(codes)
        gram = design.gram.to(device) * has_terms[..., None] * has_terms[..., None, :]
        eigenvalues, eigenvectors = torch.linalg.eigh(gram)
        in_span = eigenvalues > design.least_pivot
        lengths = torch.where(in_span, eigenvalues.rsqrt(), 0.0) * double(self.g, device).sqrt()
        basis = eigenvectors * lengths[..., None, :] * has_terms[..., None]

        of_terms = sums.scatter[:-1, :-1]
        with_label = sums.scatter[:-1, -1]
        # Directions outside the span get a precision of 1, which changes neither the fit nor the determinant.
        precision = basis.mT @ of_terms @ basis + torch.diag_embed(~in_span)
        covariance = basis @ precision.inverse() @ basis.mT
        coefficients = covariance @ with_label
        return Fit(coefficients, covariance, sums.scatter[-1, -1] - coefficients @ with_label, -precision.logdet())

    def _log_likelihood(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        fit = self.fit(codes, self.sums(x, y))
        return self.log_marginal(len(x), fit.log_shrinkage, fit.residual)

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def sample() -> Tensor:
            raise EpicurusError("the g-prior is improper, so it cannot generate labels")

        return Coupled(partial(self._log_likelihood, codes, x), sample, codes.shape[:-1], (len(x),))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Removing a row is a change of rank one, whose size follows from the row's error and its leverage."""
        rows = len(x)
        sums = self.sums(x, y)
        fit = self.fit(codes, sums)
        deviations = self.joined(x, y) - sums.means
        errors = deviations[:, -1] - fit.coefficients @ deviations[:, :-1].T
        unexplained = 1 - 1 / rows - fit.leverage(deviations[:, :-1])
        log_shrinkage = fit.log_shrinkage[..., None] - (unexplained * rows / max(rows - 1, 1)).log()
        return self.log_marginal(rows - 1, log_shrinkage, fit.residual[..., None] - errors**2 / unexplained)

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Distribution:
        rows = len(x)
        if rows < FEWEST_TO_PREDICT:
            raise EpicurusError("a regression needs at least three labels to predict")
        sums = self.sums(x, y)
        fit = self.fit(codes, sums)
        deviations = x_new - sums.means[:-1]
        centre = sums.means[-1] + fit.coefficients @ deviations.T
        squared_scale = fit.residual[..., None] / (rows - 1) * (1 + 1 / rows + fit.leverage(deviations))
        return dist.StudentT(
            double(rows - 1, x.device),
            self.labels.location + self.labels.scale * centre,
            self.labels.scale * squared_scale.sqrt(),
        )
