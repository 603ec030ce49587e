"""Predictions and leave-one-out from exact draws of graphs, for where one sum a row is over the budget."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.families.networks.variables import Fillings, Variables
from epicurus.models.runtime import computing
from epicurus.models.settings import narrow

FILLINGS_AT_ONCE = 1 << 22
ROWS_AT_ONCE = 1 << 24
"""The most pairs of a graph and a filled new row, and of a graph and a training row, that are scored together."""


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo estimate.

    Attributes
    ----------
    value, standard_error : Tensor
        Of the same shape.

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1, 1], "wet": [0, 1, 0]})
    >>> estimate = posterior.monte_carlo(seed=0).loo()
    >>> estimate.value.exp().numpy().round(1), bool(estimate.standard_error.max() < 0.1)
    (array([0.1, 0.1, 0.1]), True)
    """

    value: Tensor
    standard_error: Tensor


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """Averages over exact draws of graphs. A network posterior's `monte_carlo` makes it.

    Attributes
    ----------
    codes : Tensor
        Each different graph that was drawn, of shape (graphs, variables).
    counts : Tensor
        How often each was drawn, of shape (graphs,).

    Examples
    --------
    >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1, 1], "wet": [0, 1, 0]})
    >>> posterior.monte_carlo(100, seed=0).counts.sum().item()
    100.0
    """

    problem: BoundModel
    codes: Tensor
    counts: Tensor

    @computing()
    def predict(self, x: Data) -> Estimate:
        """Estimate the column that some new rows lack, or else the last.

        Parameters
        ----------
        x : table

        Returns
        -------
        Estimate
            The probability of each state, of shape (rows, states); or a continuous column's mean, of shape (rows,).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10})
        >>> posterior.monte_carlo(seed=0).predict({"rain": [1]}).value.numpy().round(2)
        array([[0.02, 0.98]])
        """
        fillings = narrow(self.problem.labels, Variables).fillings(x, self.problem.y)
        length = max(1, FILLINGS_AT_ONCE // (len(self.codes) * fillings.rows.shape[1]))
        parts = [self._predict(fillings._replace(rows=rows)) for rows in fillings.rows.split(length)]
        return Estimate(torch.cat([part.value for part in parts]), torch.cat([part.standard_error for part in parts]))

    def _predict(self, fillings: Fillings) -> Estimate:
        """Each graph is weighted by how probable it makes the rest of the row. The error is the delta method's."""
        log_rows = narrow(self.problem.predictive(self.codes, fillings.rows.flatten(0, 1)), Tensor)
        log_masses = log_rows.view(len(self.codes), *fillings.rows.shape[:2]) + fillings.log_widths
        values = narrow(self.problem.labels, Variables).expectation(fillings, log_masses.softmax(-1))
        counts = self.counts[:, None]
        weights = (log_masses.logsumexp(-1) + counts.log()).softmax(0)

        def over_graphs(factors: Tensor, terms: Tensor) -> Tensor:
            return torch.einsum("gr,gr...->r...", factors, terms)

        mean = over_graphs(weights, values)
        return Estimate(mean, over_graphs(weights**2 / counts, (values - mean) ** 2).sqrt())

    @computing()
    def loo(self) -> Estimate:
        """Estimate log P(row | the other rows), from the mean over the draws of 1 / P(row | graph, the other rows).

        Returns
        -------
        Estimate
            Of shape (rows,).

        Examples
        --------
        >>> posterior = ep.infer(ep.Model(ep.Networks()), {"rain": [0, 1] * 10, "wet": [0, 1] * 10})
        >>> round(posterior.monte_carlo(seed=0).loo().value[0].exp().item(), 2)
        0.46
        """
        problem = self.problem
        draws = self.counts.sum()
        log_mean = torch.full((problem.rows,), -math.inf, dtype=torch.float64)
        log_mean_square = log_mean.clone()
        length = max(1, ROWS_AT_ONCE // max(problem.rows, 1))
        for codes, counts in zip(self.codes.split(length), self.counts.split(length)):
            log_shares = (counts / draws).log()[:, None]
            log_inverses = problem.log_without(codes) - problem.log_likelihood(codes)[:, None]
            log_mean = log_mean.logaddexp((log_shares + log_inverses).logsumexp(0))
            log_mean_square = log_mean_square.logaddexp((log_shares + 2 * log_inverses).logsumexp(0))
        relative_variance = (log_mean_square - 2 * log_mean).expm1().clamp(min=0)
        return Estimate(-log_mean, (relative_variance / draws).sqrt())
