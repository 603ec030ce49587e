"""Predictions and leave-one-out from exact draws of graphs, for where one sum a row is over the budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from epicurus.models.bound import BoundModel
from epicurus.models.data.frames import Data
from epicurus.models.families.networks.fillings import Fillings
from epicurus.models.families.networks.local_scores import NetworkScore
from epicurus.models.families.networks.variables import Variables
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
        """Estimate the column that some new rows lack, or else the last. Their missing values are summed out.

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
        problem = self.problem
        score = narrow(problem.bound_likelihood, NetworkScore)
        new = score.labels.new_rows(x)
        states = score.labels.states(new.column)
        shape = () if states is None else (len(states),)
        values, errors = torch.empty(2, len(new.values), *shape, dtype=torch.float64)
        for fillings in score.fillings(problem.x, problem.y, new, self._log_mean_row):
            length = max(1, FILLINGS_AT_ONCE // (len(self.codes) * fillings.rows.shape[1]))
            log_widths = fillings.log_widths.expand(fillings.rows.shape[:2])
            pieces = (fillings.positions.split(length), fillings.rows.split(length), log_widths.split(length))
            for some in map(Fillings, *pieces):
                values[some.positions], errors[some.positions] = self._predict(new.column, some)
        return Estimate(values, errors)

    def _log_rows(self, rows: Tensor) -> Iterator[Tensor]:
        """The log probability of whole rows under a few graphs at a time: graphs × rows."""
        for codes in self.codes.split(max(1, FILLINGS_AT_ONCE // len(rows))):
            yield narrow(self.problem.predictive(codes, rows), Tensor)[..., 0]

    def _log_mean_row(self, rows: Tensor) -> Tensor:
        """The log probability of whole rows, averaged over the draws."""
        log_shares = (self.counts / self.counts.sum()).log()[:, None]
        parts = rows.split(max(1, FILLINGS_AT_ONCE // len(self.codes)))
        return torch.cat([(log_shares + torch.cat(list(self._log_rows(part)))).logsumexp(0) for part in parts])

    def _predict(self, column: int, fillings: Fillings) -> tuple[Tensor, Tensor]:
        """Each graph is weighted by how probable it makes the rest of the row. The error is the delta method's."""
        variables = narrow(self.problem.labels, Variables)
        log_totals, expectations = [], []
        for log_rows in self._log_rows(fillings.rows.flatten(0, 1)):
            log_masses = log_rows.view(-1, *fillings.rows.shape[:2]) + fillings.log_widths
            log_totals.append(log_masses.logsumexp(-1))
            expectations.append(variables.expectation(column, fillings, log_masses.softmax(-1)))
        values = torch.cat(expectations)
        counts = self.counts[:, None]
        weights = (torch.cat(log_totals) + counts.log()).softmax(0)

        def over_graphs(factors: Tensor, terms: Tensor) -> Tensor:
            return torch.einsum("gr,gr...->r...", factors, terms)

        mean = over_graphs(weights, values)
        return mean, over_graphs(weights**2 / counts, (values - mean) ** 2).sqrt()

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
