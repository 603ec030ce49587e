"""The questions that are particular to a posterior over regressions."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epicurus.inference.engine import Engine
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.posterior import Posterior
from epicurus.models.bound import BoundModel
from epicurus.models.families.subsets.regression import SubsetRegression, Sums
from epicurus.models.logspace import double
from epicurus.models.runtime import computing, once
from epicurus.models.settings import narrow

from .draws import SubsetDraws
from .engine import SubsetEngine
from .importance import variance_lost
from .moments import FEWEST_FOR_VARIANCE, Moments, moments_by_listing, moments_of, pooled


class SubsetPosterior(Posterior):
    """A posterior over linear regressions. `marginals` is the probability that each column is in the regression.

    Examples
    --------
    >>> x = pd.DataFrame({"dose": [1, 2, 3, 4, 5, 6], "room": [3, 1, 2, 2, 3, 1]})
    >>> ep.infer(ep.Model(ep.Subsets()), x, [2.1, 3.9, 6.2, 7.9, 10.1, 11.8]).marginals().round(1).to_dict()
    {'dose': 1.0, 'room': 0.4}
    """

    _problem: BoundModel
    _draws_kind = SubsetDraws

    @property
    def _regression(self) -> SubsetRegression:
        return narrow(self._problem.bound_likelihood, SubsetRegression)

    def _sums(self) -> Sums:
        if isinstance(self._engine, SubsetEngine):
            return self._engine.sums
        return self._regression.sums(self._problem.x, self._problem.y)

    @property
    @computing()
    def log_bayes_factor(self) -> float:
        """The log evidence over that of the intercept alone."""
        of_intercept = self._regression.log_marginal(self.rows, double(0.0), self._sums().label_squares.log())
        return (self.log_evidence - of_intercept).item()

    @once
    def _averaged_moments(self) -> Moments:
        return pooled(_moments_under(engine).times(weight) for weight, engine in self._engine.components())

    @computing()
    def coefficients(self, h: object = None) -> pd.DataFrame:
        """The posterior mean and sd of each coefficient, in the data's units.

        Parameters
        ----------
        h : Hypothesis or list of names, optional
            One subset. By default, the average over all of them, in which a column that is left out counts as 0.

        Returns
        -------
        DataFrame
            With the columns mean and sd, and a row for the intercept and for each column, under its name. A column of
            categories has a row for each but its first, and then a further column, category, says which. A slope on a
            date is for one second, counted from 1970. With under four rows, the sd is infinite.

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Subsets()), {"dose": [1, 2, 3, 4]}, [2, 4, 6, 8])
        >>> posterior.coefficients(["dose"])["mean"].round(2).to_dict()
        {'intercept': 1.0, 'dose': 1.6}
        """
        sums = self._sums()
        design = self._regression.hypotheses.design
        if h is None:
            moments = self._averaged_moments
        else:
            fit = self._regression.fit(self.hypothesis(h).codes, sums)
            moments = moments_of(fit, np.ones(1), self.rows, len(design.terms))

        # The intercept is the prediction where every term is zero, and a slope is the change for one of its units.
        at_zero, variance_at_zero = moments.linear((design.zero - sums.means[:-1])[None])
        mean = torch.cat([at_zero, double(moments.mean) / design.spreads])
        variance = torch.cat([variance_at_zero, (double(moments.factor) / design.spreads).square().sum(0)])
        mean[0] += sums.means[-1]
        variance[0] += moments.noise / max(self.rows, 1)

        labels = self._regression.labels
        mean *= labels.scale
        mean[0] += labels.location
        sd = labels.scale * variance.clamp(min=0).sqrt()
        if self.rows < FEWEST_FOR_VARIANCE:
            sd.fill_(math.inf)
        return design.coefficient_table(mean, sd)

    @computing()
    def importance(self) -> pd.Series:
        """The share of the label's variance that would no longer be explained without each column.

        In each regression that has the column, it is the fall in R² when the column is removed and the others are
        fitted again. That is averaged over the posterior, in which a regression without the column counts as 0. So
        noise is near 0, and columns that can stand in for one another share what they explain.

        Returns
        -------
        Series
            By column, each between 0 and 1.

        Examples
        --------
        >>> x = pd.DataFrame({"dose": [1, 2, 3, 4, 5, 6], "room": [3, 1, 2, 2, 3, 1]})
        >>> ep.infer(ep.Model(ep.Subsets()), x, [2.1, 3.9, 6.2, 7.9, 10.1, 11.8]).importance().round(1).to_dict()
        {'dose': 0.8, 'room': 0.0}
        """
        lost = sum(weight * variance_lost(_with_scores(engine)) for weight, engine in self._engine.components())
        index = pd.Index(self._regression.hypotheses.names, name="column")
        return pd.Series(lost, index, name="importance")


def _with_scores(engine: Engine[Tensor]) -> Enumeration[Tensor]:
    """An executor's tasks keep no scores, so then the subsets are scored again here."""
    return engine if isinstance(engine, Enumeration) else Enumeration(engine.problem, engine.resources)


def _moments_under(engine: Engine[Tensor]) -> Moments:
    return engine.moments if isinstance(engine, SubsetEngine) else pooled(moments_by_listing(_with_scores(engine)))
