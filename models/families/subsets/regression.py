"""The likelihood of a subset: a linear regression with its coefficients and its noise integrated out."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.models.counts import examples_in, one_fewer, quantile, weighted_rows
from epicurus.models.data.frames import Data
from epicurus.models.data.labels import Numbers, read_numbers
from epicurus.models.distributions import Coupled
from epicurus.models.errors import EpicurusError
from epicurus.models.likelihoods.base import OVERHEAD_IN_ROWS, BoundLikelihood, Likelihood
from epicurus.models.logspace import double
from epicurus.models.settings import Parameter, check_range

from .design import Chosen, SubsetSet
from .factors import about_means, columns_of, inverse, restricted, sharing, shortened, with_ones

Array = TypeVar("Array", Tensor, np.ndarray)

FEWEST_TO_PREDICT = 3
"""With fewer labels, a prediction has no mean."""
MATRICES_A_FIT = 8
"""Fitting one subset holds about this many matrices of terms × terms."""
OPERATIONS_A_NUMBER = 1.5
LEAST_LEFT = 1e-3
"""If removing a row leaves under this share of a determinant, subtracting would lose digits, so it is a refit."""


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
    _takes_counts = True

    def __post_init__(self) -> None:
        check_range("g", self.g, 0, math.inf)

    def labels(self, y: Data | None, hypotheses: SubsetSet, positive: Hashable) -> Numbers:
        labels = read_numbers(y, counts=self._counts)
        values = labels.encode([] if y is None else y)
        if examples_in(len(values), self._counts) > 1 and (values == values[0]).all():
            raise EpicurusError("every label is the same, so there is nothing to regress")
        # One wild label drags the mean so far from the others that taking it from them would round them.
        return replace(labels, location=quantile(values.numpy(), self._counts, 0.5, "lower")) if len(values) else labels

    def bind(self, hypotheses: SubsetSet, labels: Numbers) -> "SubsetRegression":
        rows = max(hypotheses.design.rows, 1)
        return SubsetRegression(hypotheses, labels, rows if self.g is None else self.g)


class Sums(NamedTuple):
    """All that a regression needs of its rows. The terms come first and the label last, in standard units."""

    rows: int
    means: Tensor
    stacked: Tensor  # any rows that have the factor of these less their means, together with the prior's rows

    @property
    def label_squares(self) -> Tensor:
        """The labels' sum of squares about their mean."""
        return self.stacked[:, -1].square().sum()


class Fit(NamedTuple):
    """The posterior within each of some subsets, in standard units. It goes by their chosen terms alone."""

    chosen: Chosen
    kept: Tensor  # ... × terms: 1 for those that add something
    factors: Tensor  # of those terms and the label
    root: Tensor  # ... × terms × terms: the covariance is σ² root rootᵀ

    @property
    def coefficients(self) -> Tensor:
        """The posterior mean: ... × terms."""
        return (self.root @ self.factors[..., :-1, -1:])[..., 0]

    @property
    def residual(self) -> Tensor:
        """The sum of squares, with the prior's penalty on the coefficients."""
        return self.factors[..., -1, -1] ** 2

    def shifts(self, deviations: Tensor) -> Tensor:
        """How far from its mean the label is expected, in rows at these deviations from the means: ... × rows."""
        return (columns_of(deviations, self.chosen.terms) @ self.coefficients[..., None])[..., 0]

    def leverage(self, deviations: Tensor) -> Tensor:
        """The variance over σ² that the coefficients give such rows: ... × rows."""
        return (columns_of(deviations, self.chosen.terms) @ self.root).square().sum(-1)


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
        rows = len(self.hypotheses.design.x)
        terms = self.hypotheses.most_terms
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

    def prior_rows(self, device: torch.device) -> Tensor:
        """The prior on the coefficients is what these rows would teach, whose labels are zero."""
        factor = self.hypotheses.design.factor.to(device)
        return torch.nn.functional.pad(factor, (0, 1, 0, 1)) / double(self.g, device).sqrt()

    def sums(self, x: Tensor, y: Tensor) -> Sums:
        """The means and the factor of these rows."""
        rows = self.joined(x, y)
        of_data = about_means(with_ones(rows, self.counts))
        stacked = torch.cat([of_data, self.prior_rows(x.device)])
        if not stacked.requires_grad:  # It is shorter so, but the factor of dependent terms has no gradient.
            stacked = shortened(stacked)
        examples = self.examples(x)
        return Sums(examples, weighted_rows(rows, self.counts).sum(0) / max(examples, 1), stacked)

    def log_marginal(self, rows: int, log_shrinkage: Array, log_residual: Array) -> Array:
        """The log likelihood of a subset with this fit: the normal-inverse-gamma marginal, with shape and rate 0."""
        degrees = rows - 1  # The first label only places the flat prior on the intercept.
        if degrees < 1:
            return 0 * log_shrinkage
        units = degrees * math.log(math.sqrt(math.pi) * self.labels.scale)
        constant = math.lgamma(degrees / 2) - math.log(rows) / 2 - units
        return log_residual * (-degrees / 2) + (log_shrinkage / 2 + constant)

    def _factors(self, terms: Tensor, kept: Tensor, sums: Sums) -> Tensor:
        """Each subset's factor, with the label last."""
        with_label = torch.nn.functional.pad(terms, (0, 1), value=len(self.hypotheses.design.terms))
        return restricted(columns_of(sums.stacked, with_label), torch.nn.functional.pad(kept, (0, 1), value=1.0))

    def _log_shrinkage(self, terms: Tensor, kept: Tensor, factors: Tensor) -> Tensor:
        """The log determinant of the prior's precision over the posterior's."""
        prior_factors = restricted(columns_of(self.prior_rows(kept.device), terms), kept)
        return 2 * (_log_pivots(prior_factors) - _log_pivots(factors)[..., :-1]).sum(-1)

    def fit(self, codes: Tensor, sums: Sums) -> Fit:
        """Least squares on the rows and the prior's rows. Terms that depend on one another get the shortest fit."""
        design = self.hypotheses.design
        chosen = self.hypotheses.chosen(codes)
        kept = design.kept(chosen)
        factors = self._factors(chosen.terms, kept, sums)
        root = inverse(factors[..., :-1, :-1]) * kept[..., None]
        is_short = (kept != chosen.has).any(-1)
        if is_short.any():
            terms = chosen.terms[is_short]
            rounding = double(design.rounding, codes.device)[terms]
            columns = columns_of(design.factor.to(codes.device), terms)
            shares = sharing(columns, rounding, chosen.has[is_short], kept[is_short])
            root = root.index_put((is_short,), shares @ root[is_short])
        return Fit(chosen, kept, factors, root)

    @torch.no_grad()
    def residual_gains(self, codes: Tensor, weights: Tensor, sums: Sums) -> Tensor:
        """For each column, the weighted sum over some subsets of how much their residual would rise without it."""
        subsets = self.hypotheses
        chosen = subsets.chosen(codes)
        columns = subsets.column_numbers[chosen.terms]

        def residuals(some: Chosen) -> Tensor:
            return self._factors(some.terms, subsets.design.kept(some), sums)[..., -1, -1] ** 2

        whole = residuals(chosen)
        gains = whole.new_zeros(len(subsets.names))
        starts_column = (columns != torch.nn.functional.pad(columns, (1, 0), value=-1)[:, :-1]) & (chosen.has > 0)
        for position in range(columns.shape[1]):
            some = starts_column[:, position]
            dropped = columns[some, position]
            without = Chosen(chosen.terms[some], chosen.has[some] * (columns[some] != dropped[:, None]))
            gains.index_add_(0, dropped, weights[some] * (residuals(without) - whole[some]))
        return gains

    @torch.no_grad()
    def slopes_in_g(self, codes: Tensor, sums: Sums) -> Tensor:
        """The derivative of each subset's log likelihood."""
        fit = self.fit(codes, sums)
        of_prior = self.prior_rows(codes.device)[:, :-1]
        penalty = fit.shifts(of_prior).square().sum(-1)
        learnt = fit.kept.sum(-1) - fit.leverage(of_prior).sum(-1)
        return ((sums.rows - 1) * penalty / fit.residual - learnt) / (2 * double(self.g, codes.device))

    def _log_likelihood(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self.examples(x) < 2:  # There is no residual, and a factor that has a zero on its diagonal has no gradient.
            return x.new_zeros(codes.shape[:-1])
        chosen = self.hypotheses.chosen(codes)
        kept = self.hypotheses.design.kept(chosen)
        factors = self._factors(chosen.terms, kept, self.sums(x, y))
        log_shrinkage = self._log_shrinkage(chosen.terms, kept, factors)
        return self.log_marginal(self.examples(x), log_shrinkage, 2 * _log_pivots(factors)[..., -1])

    def distribution(self, codes: Tensor, x: Tensor) -> Distribution:
        def sample() -> Tensor:
            raise EpicurusError("the g-prior is improper, so it cannot generate labels")

        return Coupled(partial(self._log_likelihood, codes, x), sample, codes.shape[:-1], (len(x),))

    def log_without(self, codes: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Removing a row is a change of rank one, whose size follows from the row's error and its leverage."""
        rows = self.examples(x)
        sums = self.sums(x, y)
        fit = self.fit(codes, sums)
        deviations = self.joined(x, y) - sums.means
        errors = deviations[:, -1] - fit.shifts(deviations[:, :-1])
        unexplained = 1 - 1 / rows - fit.leverage(deviations[:, :-1])
        with_all = self._log_shrinkage(fit.chosen.terms, fit.kept, fit.factors)
        log_shrinkage = with_all[..., None] - (unexplained * rows / max(rows - 1, 1)).log()
        residuals = fit.residual[..., None] - errors**2 / unexplained
        without = self.log_marginal(rows - 1, log_shrinkage, residuals.log())
        is_sound = unexplained * residuals / fit.residual[..., None] > LEAST_LEFT
        is_sound &= unexplained > LEAST_LEFT
        for row in (~is_sound).reshape(-1, len(x)).any(0).nonzero()[:, 0].tolist():
            others, counts = one_fewer(self.counts, row, len(x))
            without[..., row] = self.counting(counts)._log_likelihood(codes, x[others], y[others])
        return without

    def predictive(self, codes: Tensor, x: Tensor, y: Tensor, x_new: Tensor) -> Distribution:
        return self.next_label(codes, self.sums(x, y), x_new)

    def next_label(self, codes: Tensor, sums: Sums, x_new: Tensor) -> Distribution:
        """`predictive`, from the training rows' sums."""
        rows = sums.rows
        if rows < FEWEST_TO_PREDICT:
            raise EpicurusError("a regression needs at least three labels to predict")
        fit = self.fit(codes, sums)
        deviations = x_new - sums.means[:-1]
        centre = sums.means[-1] + fit.shifts(deviations)
        squared_scale = fit.residual[..., None] / (rows - 1) * (1 + 1 / rows + fit.leverage(deviations))
        return dist.StudentT(
            double(rows - 1, x_new.device),
            self.labels.location + self.labels.scale * centre,
            self.labels.scale * squared_scale.sqrt(),
        )


def _log_pivots(factors: Tensor) -> Tensor:
    return factors.diagonal(dim1=-2, dim2=-1).abs().log()
