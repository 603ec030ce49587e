"""All 2^p regressions, in blocks that `Elimination` fits together."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.subset_tables import halves, sizes
from epicurus.inference.cache import Key
from epicurus.inference.enumeration import MOST_KEPT, Enumeration
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction
from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.families.subsets.regression import GPrior, SubsetRegression
from epicurus.models.families.subsets.space import BetaBinomial
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .elimination import Elimination
from .moments import FEWEST_FOR_VARIANCE, Moments, added, moments_by_listing, noise_variance

INNER = 17
"""Columns that vary within a block. Its arrays then take a few megabytes, and stay in the processor's cache."""
OPERATIONS_A_SUBSET = 40
"""For columns of one term each. It grows as the square of a column's terms."""
OPERATIONS_WITH_DETERMINANTS = 3 * OPERATIONS_A_SUBSET
"""With a row added or removed, there are two matrices, and a logarithm for each."""
FEW_FITS = 3000
"""Below this many subsets × columns, fitting each subset once is quicker than one pass over them for each row."""
BY_SIZE = (*PENALTIES, BetaBinomial)
"""The priors under which subsets of one size have one weight."""


class SubsetEngine(Enumeration[Tensor]):
    """It takes any prior. A subset's number has a bit for each free column, so a block is a range of numbers."""

    name = "subsets"
    likelihoods = (GPrior,)
    problem: BoundModel
    hypotheses: SubsetSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.regression = narrow(problem.bound_likelihood, SubsetRegression)
        subsets = self.regression.hypotheses
        self.inner = min(len(subsets.free), INNER)
        self.elimination = Elimination(subsets, self.inner)
        self.sums = self.regression.sums(problem.x, problem.y)
        self.has_all_rows = torch.equal(problem.x, subsets.design.x)
        super().__init__(problem, resources)

    def plan(self) -> list[tuple[int, int]]:
        widest = max(map(len, self.elimination.terms_of[: self.inner]), default=1)
        self.afford("scoring", self.size, OPERATIONS_A_SUBSET * widest**2)
        return spans(self.size, 1 << self.inner)

    def _log_likelihoods(self, start: int) -> Tensor:
        """Those of a block."""
        if not self.has_all_rows:
            return self._log_likelihoods_given(start, self.problem.rows, self.sums.scatter)
        # The posterior's precision is then 1 + g times the prior's, so the determinants follow from the rank.
        fits = self.elimination.run(self.sums.scatter[None], start, determinants=False)
        log_shrinkage = -fits.ranks * double(self.regression.g).log1p()
        return self.regression.log_marginal(self.problem.rows, log_shrinkage, fits.residuals)

    def _log_likelihoods_given(self, start: int, rows: int, scatter: Tensor) -> Tensor:
        """Those of a block, for other rows than the ones that fixed the prior."""
        matrices = torch.stack([scatter, self.regression.padded_gram(scatter.device)])
        fits = self.elimination.run(matrices, start, determinants=True)
        of_posterior, of_gram = fits.log_determinants
        of_prior = of_gram - fits.ranks * double(self.regression.g).log()
        return self.regression.log_marginal(rows, of_prior - of_posterior, fits.residuals)

    @once
    def _inner_sizes(self) -> Tensor:
        return sizes(self.inner).int()

    def _log_weights(self, start: int, stop: int) -> Tensor:
        if self._objection_to(self.problem.model.prior, BY_SIZE):
            return self.log_prior_weights(self.codes(torch.arange(start, stop)))
        one_of_each_size = self.codes(start + (1 << torch.arange(self.inner + 1)) - 1)
        return self.log_prior_weights(one_of_each_size).index_select(0, self._inner_sizes)

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        log_weights = self._log_weights(start, stop)
        if self.size > MOST_KEPT or self.sums.scatter.requires_grad:
            return log_weights, self._log_likelihoods(start)
        key = Key[Tensor](("subsets", double(self.regression.g).item(), start))
        return log_weights, self.resources.cache.get(key, lambda: self._log_likelihoods(start))

    def _chances(self, what: str) -> Iterator[tuple[int, Tensor]]:
        """The first number and the posterior probabilities of each block that matters."""
        for start, stop in self.heavy_blocks(what):
            yield start, (self.joint(start, stop) - self.log_total).exp()

    def tally(self) -> Tensor:
        total = torch.zeros(self.hypotheses.width, dtype=torch.float64)
        for start, chances in self._chances("Inclusion probabilities"):
            # Summing each inner column out halves the table, and in the end leaves the block's probability.
            for column in reversed(range(self.inner)):
                without, within = halves(chances, column)
                total[column] += within.sum()
                chances = (without + within).flatten()
            total += chances * self.codes(torch.tensor([start]))[0]
        return total

    @once
    def moments(self) -> Moments:
        """Those of the coefficients, averaged over the subsets."""
        if not self.elimination.independent:
            return moments_by_listing(self)
        return added(self._block_moments(*block) for block in self._chances("Averaging coefficients"))

    @torch.enable_grad()
    def _block_moments(self, start: int, chances: Tensor) -> Moments:
        """Gradients by the scatter matrix: a residual's is (β, -1)(β, -1)ᵀ, and a log determinant's the inverse."""
        scatter = self.sums.scatter.detach().requires_grad_()
        symmetric = (scatter + scatter.T) / 2
        fits = self.elimination.run(symmetric[None], start, determinants=True)
        noises = chances * noise_variance(fits.residuals.detach(), self.problem.rows)
        (gradient,) = torch.autograd.grad(chances @ fits.residuals + noises @ fits.log_determinants[0], scatter)
        return Moments(-gradient[:-1, -1], gradient[:-1, :-1], noises.sum())

    def predict(self, inputs: Tensor) -> Distribution:
        by_listing = narrow(super().predict(inputs), Distribution)
        rows = self.problem.rows
        if rows < FEWEST_FOR_VARIANCE:
            return by_listing

        def moments() -> tuple[Tensor, Tensor]:
            labels = self.regression.labels
            shift, of_coefficients = self.moments.linear(inputs - self.sums.means[:-1])
            variance = of_coefficients + self.moments.noise * (1 + 1 / rows)
            return labels.location + labels.scale * (self.sums.means[-1] + shift), labels.scale**2 * variance

        def log_prob(y: Tensor) -> Tensor:
            if not self.elimination.independent:  # A new row need not keep to the training terms' dependence.
                return by_listing.log_prob(y)
            return self._log_evidence_changed(inputs, y, 1) - self.log_evidence

        return Prediction(len(inputs), moments, log_prob, lambda n: self.draw_labels(inputs, n))

    def _log_evidence_changed(self, x: Tensor, y: Tensor, change: int) -> Tensor:
        """The log evidence with each row added, or for change -1 removed. That changes the scatter by rank one."""
        self.afford(f"one pass for each of {len(x):,} rows over", self.size, OPERATIONS_WITH_DETERMINANTS * len(x))
        rows_after = self.problem.rows + change
        factor = change * self.problem.rows / max(rows_after, 1)
        totals = []
        for deviation in self.resources.track(self.regression.joined(x, y) - self.sums.means, "Rows"):
            scatter = self.sums.scatter + factor * deviation.outer(deviation)
            by_block = []
            for start, stop in self.blocks:
                joint = self._log_weights(start, stop) + self._log_likelihoods_given(start, rows_after, scatter)
                by_block.append(joint.logsumexp(0).item())
            totals.append(double(by_block).logsumexp(0))
        return torch.stack(totals) - self.log_normaliser

    def log_evidence_without(self) -> Tensor:
        if self.size * self.hypotheses.width < FEW_FITS:
            return super().log_evidence_without()
        return self._log_evidence_changed(self.problem.x, self.problem.y, -1)
