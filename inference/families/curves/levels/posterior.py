"""The questions that are particular to a posterior over monotone or smooth curves."""

import numpy as np
import pandas as pd
import torch

from epicurus.inference.distributed import Range
from epicurus.inference.engine import Engine
from epicurus.inference.families.curves.posterior import KnotPosterior, Tails
from epicurus.models.data.frames import Data
from epicurus.models.families.curves.codes import Setting
from epicurus.models.hypotheses import Code
from epicurus.models.logspace import double
from epicurus.models.problem import Hypothesis
from epicurus.models.runtime import computing

from .engine import CurveEngine


class CurvePosterior(KnotPosterior):
    """A posterior over `Monotone` or `Smooth` curves. Its `marginals()` is a table of knots × levels.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Monotone([0.25, 0.75], "increasing"), ep.priors.Uniform()), [1, 2], [0, 1])
    >>> posterior.marginals().to_numpy().round(2)
    array([[0.8, 0.2],
           [0.2, 0.8]])
    """

    @computing()
    def conditional_map(self) -> Hypothesis:
        """The most probable curve, given the most probable settings.

        The MAP over both together leans to a stiff prior, which has few curves to share its probability among.
        Under a `Mixture`, the choice among its priors and their strengths counts as one of the settings.

        Returns
        -------
        Hypothesis

        Examples
        --------
        >>> model = ep.Model(ep.Smooth([0, 1, 2]), likelihood=ep.likelihoods.Normal(0.3))
        >>> ep.infer(model, range(4), [0.1, 0.9, 2.2, 1.1]).conditional_map().definition["values"]
        [0.0, 1.0, 2.0, 1.0]
        """
        weights, engines = zip(*(self._by_prior or self._engine).components())
        within = torch.stack([self._curves.settings_in(engine.tally()).flatten() for engine in engines])
        part, combination = divmod(int((double(weights)[:, None] * within).argmax()), self._curves.combinations)
        return Hypothesis(self._problem, self._best_given(engines[part], combination))

    def _best_given(self, engine: Engine, combination: int) -> Code:
        """The best curve among those with one combination of the settings, given by its number."""
        curves = self._curves
        if isinstance(engine, CurveEngine):
            return engine.best_given(Setting(*map(int, np.unravel_index(combination, curves.settings))))
        span = (combination * curves.shapes, (combination + 1) * curves.shapes)
        return Range(engine.problem, engine.resources, span).top(1)[0]

    @computing()
    def bands(self, x: Data | None = None, level: float = 0.9) -> pd.DataFrame:
        """The curve's posterior mean, and an interval that it lies in with a given probability.

        Parameters
        ----------
        x : table or sequence, optional
            Where; by default at each knot.
        level : float
            That probability. At most half of the rest lies beyond each end.

        Returns
        -------
        DataFrame
            With the columns mean, lower and upper, and a row for each x.

        Examples
        --------
        >>> model = ep.Model(ep.Monotone([0.25, 0.75], "increasing"), ep.priors.Uniform())
        >>> ep.infer(model, [1, 2], [0, 1]).bands([2])
           mean  lower  upper
        0  0.65   0.25   0.75
        """

        def bands_at(knots: np.ndarray, tails: Tails) -> np.ndarray:
            marginals = self.marginals()
            levels = marginals.columns.to_numpy()
            chances = marginals.to_numpy()[knots]
            # The last level is left out, since rounding can keep the total of all of them under a tail.
            up_to = chances.cumsum(1)[:, :-1]
            lower, upper = (levels[(up_to < tail).sum(1)] for tail in tails)
            return np.column_stack([chances @ levels, lower, upper])

        return self._band_table(x, level, bands_at)
