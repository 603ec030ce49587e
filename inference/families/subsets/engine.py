"""All 2^p regressions. Taking a column in leaves the Schur complement of the scatter matrix for the columns after it.

The matrices shrink as their number doubles, so the whole tree costs a few dozen operations a subset.
"""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.subset_tables import halves, sizes
from epicurus.inference.cache import Key
from epicurus.inference.enumeration import Enumeration
from epicurus.inference.posterior import Posterior
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction
from epicurus.models.families.subsets import DEPENDENT, BetaBinomial, GPrior, SubsetRegression, SubsetSet
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once

INNER = 17
"""Columns that vary within a block."""


class SubsetEngine(Enumeration):
    name = "subsets"
    likelihoods = (GPrior,)
    problem: BoundModel
    hypotheses: SubsetSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.regression: SubsetRegression = problem.bound_likelihood  # type: ignore[assignment]
        subsets: Any = problem.hypotheses
        self.inner = min(len(subsets.free), INNER)
        self.rank = (
            int(torch.linalg.matrix_rank(subsets.gram, DEPENDENT * len(subsets.x), hermitian=True))
            if subsets.gram.numel()
            else 0
        )
        self.independent = self.rank == subsets.varies.sum()
        self.columns = [
            ((subsets.owners == owner) & subsets.varies).nonzero()[:, 0].tolist()
            for owner in [*range(len(subsets.free)), -1]
        ]
        self.means, self.scatter = self.regression.centred(problem.x, problem.y)
        super().__init__(problem, resources)

    def plan(self) -> list[tuple[int, int]]:
        self.afford("scoring", self.size, 40 * max(map(len, self.columns[: self.inner] or [[0]]), default=1) ** 2)
        return spans(self.size, 1 << self.inner)

    def _eliminate(self, matrices: Tensor, start: int, determinants: bool) -> tuple[Tensor, Tensor, Tensor]:
        """For each subset of a block: the first matrix's residual, the rank, and each matrix's log determinant.

        The last matrix decides which columns depend on those before them.
        """
        outer = [j for j in range(self.inner, len(self.columns) - 1) if start >> j & 1]
        groups = [[column for j in (-1, *outer) for column in self.columns[j]], *self.columns[: self.inner]]
        order = [*(column for group in groups for column in group), -1]
        rest, rank = matrices[:, order][:, :, order, None], torch.zeros(1, dtype=torch.float64)
        logs = matrices.new_zeros(len(matrices), 1)
        for position, group in enumerate(groups):
            out, before = rest[:, len(group) :, len(group) :], (rank, logs)
            for _ in group:
                pivot, column, counts = rest[:, 0, 0], rest[:, 1:, 0], 1.0
                if not self.independent:
                    counts = (pivot[-1] > DEPENDENT * len(self.hypotheses.x)) & (rank < self.rank)  # type: ignore[assignment]
                    pivot, column = torch.where(counts, pivot, 1.0), column * counts  # type: ignore[call-overload]
                rest = torch.addcmul(rest[:, 1:, 1:], column[:, :, None], (column / pivot[:, None])[:, None], value=-1)
                rank, logs = rank + counts, logs + pivot.log() if determinants else logs
            if position:
                rest, rank = torch.cat([out, rest], -1), torch.cat([before[0], rank])
                logs = torch.cat([before[1], logs], -1) if determinants else logs
        return rest[0, 0, 0], rank, logs

    def _log_likelihood(self, start: int, rows: int, scatter: Tensor) -> Tensor:
        g = double(self.regression.g)
        if rows == len(self.hypotheses.x) and scatter is self.scatter:  # Then the two matrices are in proportion.
            residual, rank, _ = self._eliminate(scatter[None], start, determinants=False)
            return self.regression.log_marginal(rows, -rank * g.log1p(), residual)
        prior = torch.nn.functional.pad(self.hypotheses.gram, (0, 1, 0, 1))
        residual, rank, logs = self._eliminate(torch.stack([scatter, prior]), start, determinants=True)
        return self.regression.log_marginal(rows, logs[1] - rank * g.log() - logs[0], residual)

    @once
    def _sizes(self) -> Tensor:
        return sizes(self.inner).int()

    def _log_weights(self, start: int, stop: int) -> Tensor:
        if self._objection_to(self.problem.model.prior, (*PENALTIES, BetaBinomial)):
            return self.log_prior_weights(self.codes(torch.arange(start, stop)))
        one_of_each_size = self.codes(start + (1 << torch.arange(self.inner + 1)) - 1)
        return self.log_prior_weights(one_of_each_size).index_select(0, self._sizes)

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        def fit() -> Tensor:
            return self._log_likelihood(start, self.problem.rows, self.scatter)

        if self.size > 1 << 24 or self.scatter.requires_grad:
            return self._log_weights(start, stop), fit()
        return self._log_weights(start, stop), self.resources.cache.get(Key[Tensor](("subsets", start)), fit)

    def _chances(self, what: str) -> Iterator[tuple[int, Tensor]]:
        for start, stop in self.heavy_blocks(what):
            yield start, (self.joint(start, stop) - self.log_total).exp()

    def tally(self) -> Tensor:
        total = torch.zeros(self.hypotheses.width, dtype=torch.float64)
        for start, chances in self._chances("Inclusion probabilities"):
            for j in reversed(range(self.inner)):
                total[j] += halves(chances, j)[1].sum()
                chances = torch.add(*halves(chances, j)).flatten()
            total += chances * self.codes(torch.tensor([start]))[0]
        return total

    def moments(self) -> tuple[Tensor, Tensor, Tensor]:
        """The posterior means of β, of ββᵀ + residual · covariance / (rows - 3), and of the residual.

        They are gradients by the scatter matrix: a residual's is (β, -1)(β, -1)ᵀ, and a log determinant's its inverse.
        """
        if not self.independent:
            return averaged_by_listing(self)
        scatter, residuals = self.scatter.detach().requires_grad_(), double(0.0)
        for start, chances in self._chances("Averaging coefficients"):
            with torch.enable_grad():
                residual, _, logs = self._eliminate(((scatter + scatter.T) / 2)[None], start, determinants=True)
                weighted = chances * residual.detach()
                (chances @ residual + weighted @ logs[0] / max(self.problem.rows - 3, 1)).backward()
            residuals += weighted.sum()
        assert scatter.grad is not None
        return -scatter.grad[:-1, -1], scatter.grad[:-1, :-1], residuals

    @once
    def averages(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.moments()

    def predict(self, inputs: Tensor) -> Distribution:
        listed: Any = super().predict(inputs)
        rows, labels, gaps = self.problem.rows, self.regression.labels, inputs - self.means[:-1]
        if rows < 4:
            return listed

        def moments() -> tuple[Tensor, Tensor]:
            coefficients, second, residual = self.averages
            variance = (
                ((gaps @ second) * gaps).sum(1) - (gaps @ coefficients) ** 2 + residual / (rows - 3) * (1 + 1 / rows)
            )
            return labels.location + labels.scale * (self.means[-1] + gaps @ coefficients), labels.scale**2 * variance

        def log_prob(y: Tensor) -> Tensor:
            return self._changed(inputs, y, 1) - self.log_evidence if self.independent else listed.log_prob(y)

        return Prediction(len(inputs), moments, log_prob, lambda n: self.draw_labels(inputs, n))

    def _changed(self, x: Tensor, y: Tensor, change: int) -> Tensor:
        """The log evidence with each row added, or for change -1 removed."""
        self.afford(f"one pass for each of {len(x):,} rows over", self.size, 120 * len(x))
        rows, labels, totals = self.problem.rows, self.regression.labels, []
        for gap in self.resources.track(
            torch.cat([x, ((y - labels.location) / labels.scale)[:, None]], 1) - self.means, "Rows"
        ):
            scatter = self.scatter + change * rows / max(rows + change, 1) * gap.outer(gap)
            joints = (
                self._log_weights(*block) + self._log_likelihood(block[0], rows + change, scatter)
                for block in self.blocks
            )
            totals.append(double([joint.logsumexp(0).item() for joint in joints]).logsumexp(0))
        return torch.stack(totals) - self.log_normaliser

    def log_evidence_without(self) -> Tensor:
        if self.size * self.hypotheses.width < 3000:
            return super().log_evidence_without()
        return self._changed(self.problem.x, self.problem.y, -1)


def averaged_by_listing(engine: Any) -> tuple[Tensor, Tensor, Tensor]:
    """`moments`, one subset at a time. Where columns depend on one another, it takes the shortest coefficients."""
    problem, width, sums = engine.problem, engine.hypotheses.gram.shape[0], []
    engine.afford("averaging the coefficients of", engine.heavy_count(), 5000 + 30 * width**2)
    for index, log_posterior in engine.weighted(engine.floor, width**2 + 1, "Averaging coefficients"):
        _, beta, covariance, residual, _ = problem.bound_likelihood.fit(engine.codes(index).cpu(), problem.x, problem.y)
        second = beta[:, :, None] * beta[:, None] + residual[:, None, None] * covariance / max(problem.rows - 3, 1)
        sums.append([torch.tensordot(log_posterior.exp().cpu(), each, 1) for each in (beta, second, residual)])
    return tuple(map(sum, zip(*sums)))  # type: ignore[return-value]


class SubsetPosterior(Posterior):
    """A posterior over linear regressions."""

    _problem: BoundModel

    @property
    def log_bayes_factor(self) -> float:
        """The log evidence over that of the intercept alone."""
        regression: Any = self._problem.bound_likelihood
        total = regression.centred(self._problem.x, self._problem.y)[1][-1, -1]
        return (self.log_evidence - regression.log_marginal(self.rows, double(0.0), total)).item()

    @torch.no_grad()
    def coefficients(self, h: Any = None) -> pd.DataFrame:
        """The posterior mean and sd of each coefficient, in the data's units: averaged over the subsets, or in one."""
        problem: Any = self._problem
        subsets, regression, degrees = problem.hypotheses, problem.bound_likelihood, self.rows - 3
        if h is not None:
            _, beta, covariance, residual, _ = regression.fit(self.hypothesis(h).codes[0], problem.x, problem.y)
            second = beta.outer(beta) + residual * covariance / max(degrees, 1)
        else:
            beta, second, residual = (
                self._engine.averages if isinstance(self._engine, SubsetEngine) else averaged_by_listing(self._engine)
            )
        means, units = regression.centred(problem.x, problem.y)[0], problem.labels
        # Each row of `combine` turns the standardised coefficients into one of the user's; the first, the intercept.
        combine = units.scale * torch.cat(
            [-(subsets.centres / subsets.scales + means[:-1])[None], (1 / subsets.scales).diag()]
        )
        mean, variance = combine @ beta, ((combine @ (second - beta.outer(beta))) * combine).sum(1)
        mean[0] += units.location + units.scale * means[-1]
        variance[0] += units.scale**2 * residual / max(degrees, 1) / max(self.rows, 1)
        spread = variance.clamp(min=0).sqrt() if degrees > 0 else torch.full_like(mean, math.inf)
        return pd.DataFrame(
            {"mean": mean, "sd": spread}, pd.Index(["intercept", *(term for _, term in subsets.terms)], name="term")
        )
