"""All 2^p regressions, in blocks that are fitted together."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from epicurus.inference.algorithms.gradients import with_gradients
from epicurus.inference.algorithms.subset_tables import sizes
from epicurus.inference.cache import Key
from epicurus.inference.enumeration import MOST_KEPT, Enumeration
from epicurus.inference.resources import Resources, spans
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction
from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.families.subsets.factors import about_means, factors_without, with_ones
from epicurus.models.families.subsets.regression import GPrior, SubsetRegression
from epicurus.models.families.subsets.space import BetaBinomial
from epicurus.models.logspace import double
from epicurus.models.priors.penalties import PENALTIES
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .elimination import Block, Elimination
from .moments import FEWEST_FOR_VARIANCE, Moments, Weighted, moments_by_listing, noise_variance, pooled

Answer = TypeVar("Answer")

PASSES_A_ROW = 2
"""With a row added or removed, a pass needs determinants too, and takes as long as this many."""
FEW_FITS = 3000
"""Below this many subsets × columns, fitting each subset once is quicker than one pass over them for each row."""
BY_SIZE = (*PENALTIES, BetaBinomial)
"""The priors under which subsets of one size have one weight."""
ROWS_AT_ONCE = 256
"""Rows whose factors are held together, and share a block's prior."""


class SubsetEngine(Enumeration[Tensor]):
    """It takes any prior. A subset's number has a bit for each free column, so a block is a range of numbers."""

    name = "subsets"
    likelihoods = (GPrior,)
    problem: BoundModel
    hypotheses: SubsetSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        self.regression = narrow(problem.bound_likelihood, SubsetRegression)
        self.design = self.regression.hypotheses.design
        self.elimination = Elimination(self.regression.hypotheses)
        self.g = double(self.regression.g)
        self.sums = self.regression.sums(problem.x, problem.y)
        self.stacked = self.sums.stacked.numpy(force=True)
        self.prior_rows = self.regression.prior_rows(problem.x.device).numpy(force=True)
        self.has_all_rows = torch.equal(problem.x, self.design.x)
        self.is_by_size = not self._objection_to(problem.model.prior, BY_SIZE)
        self._tallies: np.ndarray | None = None  # Within each block, if scoring found them on its way.
        super().__init__(problem, resources)

    def plan(self) -> list[tuple[int, int]]:
        self.afford("scoring", self.size, self.elimination.operations)
        return spans(self.size, self.elimination.lanes)

    def _each_block(
        self, work: Callable[[int], Answer], blocks: Iterable[tuple[int, int]], what: str
    ) -> Iterator[Answer]:
        """`work` on the first number of each block. Only the priors by size are known to be safe in threads."""
        starts = [start for start, _ in blocks]
        if self.is_by_size:
            return self.resources.in_threads(work, starts, what)
        return map(work, self.resources.track(starts, what))

    def _log_prior_volumes(self, block: Block) -> np.ndarray:
        """The log determinant of the prior's precision in each subset."""
        block.fit(self.prior_rows)
        return block.log_determinants()

    def _fit(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each subset's residual and its log likelihood."""
        if self.has_all_rows:
            # The posterior's precision is then 1 + g times the prior's, so the determinants follow from the rank.
            residuals = block.fit(self.stacked)
            log_shrinkage = block.ranks() * -math.log1p(self.g.item())
        else:
            of_prior = self._log_prior_volumes(block)
            residuals = block.fit(self.stacked)
            log_shrinkage = of_prior - block.log_determinants()
        return residuals, self._log_marginal(self.problem.rows, log_shrinkage, residuals)

    def _log_marginal(self, rows: int, log_shrinkage: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):  # With under two rows there is no residual.
            return self.regression.log_marginal(rows, log_shrinkage, np.log(residuals))

    def _log_likelihoods(self, start: int) -> np.ndarray:
        """Those of a block."""

        def fit() -> np.ndarray:
            return self._fit(Block(self.elimination, start))[1]

        if self.size > MOST_KEPT:
            return fit()
        return self.resources.cache.get(Key[np.ndarray](("subsets", self.g.item(), start)), fit)

    def _slopes_in_g(self, start: int, stop: int) -> np.ndarray:
        """The derivative of each log likelihood in a block."""
        g = self.g.item()
        rows = self.problem.rows
        if rows < 2:
            return np.zeros(stop - start)
        if self.has_all_rows:
            block = Block(self.elimination, start)
            explained = self.sums.label_squares.item() / block.fit(self.stacked) - 1
            return ((rows - 1) * explained / g - block.ranks()) / (2 * (1 + g))
        pieces = torch.arange(start, stop).split(max(self.cells // self.problem.cells, 1))
        return np.concatenate([self.regression.slopes_in_g(self.codes(each), self.sums) for each in pieces])

    @once
    def _inner_sizes(self) -> np.ndarray:
        return sizes(self.elimination.inner).long().numpy()

    @once
    def _log_weights_by_size(self) -> Tensor:
        return self.log_prior_weights(self.codes((1 << torch.arange(len(self.hypotheses.free) + 1)) - 1))

    def _log_weights(self, start: int) -> np.ndarray:
        """The prior's in a block, with no gradient."""
        if self.is_by_size:
            return self._log_weights_by_size.numpy(force=True)[start.bit_count() :].take(self._inner_sizes)
        codes = self.codes(start + torch.arange(self.elimination.lanes))
        return self.log_prior_weights(codes).numpy(force=True)

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        if self.is_by_size:
            log_weights = self._log_weights_by_size[start.bit_count() :][self._inner_sizes]
        else:
            log_weights = self.log_prior_weights(self.codes(torch.arange(start, stop)))
        log_likelihoods = torch.from_numpy(self._log_likelihoods(start))
        return log_weights, with_gradients(log_likelihoods, [self.g], lambda: [self._slopes_in_g(start, stop)])

    def _score_blocks(self) -> tuple[Tensor, ...]:
        """Where no gradient is wanted and the prior goes by size, the blocks are scored in threads."""
        if not self.is_by_size or self.g.requires_grad or self._log_weights_by_size.requires_grad:
            return super()._score_blocks()
        inner = self.elimination.inner
        log_counts = double([math.comb(inner, size) for size in range(inner + 1)]).log()
        prior_masses = (self._log_weights_by_size.unfold(0, inner + 1, 1) + log_counts).logsumexp(1).tolist()

        tallies = np.empty((len(self.blocks), self.hypotheses.width))

        def summary(start: int) -> list[float]:
            log_likelihoods = self._log_likelihoods(start)
            joint = self._log_weights(start) + log_likelihoods
            if self.scores is not None:
                self.scores.numpy()[start : start + len(joint)] = joint
            best, scaled = _below_peak(joint)
            total = scaled.sum()
            tallies[start >> inner] = self._tally(start, scaled) / total
            return [best + math.log(total), prior_masses[start.bit_count()], best, log_likelihoods.max()]

        summaries = self._each_block(summary, self.blocks, "Scoring hypotheses")
        self._tallies = tallies
        return self.checked(double(list(summaries)))

    @once
    def _flags(self) -> np.ndarray:
        """The subsets of half the inner columns, rounded up: subsets × columns."""
        half = (self.elimination.inner + 1) // 2
        return (np.arange(1 << half)[:, None] >> np.arange(half) & 1).astype(float)

    def _tally(self, start: int, weights: np.ndarray) -> np.ndarray:
        """The weight of each column in a block, from the margins of its table of high inner columns × low ones."""
        inner = self.elimination.inner
        low = inner // 2
        table = weights.reshape(-1, 1 << low)
        of_high = table.sum(1)
        tally = of_high.sum() * (start >> np.arange(self.hypotheses.width) & 1)
        tally[:low] = table.sum(0) @ self._flags[: 1 << low, :low]
        tally[low:inner] = of_high @ self._flags
        return tally

    def tally(self) -> Tensor:
        if self._tallies is not None:
            return double(np.exp(self.masses - self.log_total) @ self._tallies)
        starts = (start for start, _ in self.heavy_blocks("Inclusion probabilities"))
        return double(sum(self._tally(start, self._chances(start, self._log_likelihoods(start))) for start in starts))

    def _chances(self, start: int, log_likelihoods: np.ndarray) -> np.ndarray:
        """The posterior probabilities of a block."""
        log_posterior = self._log_weights(start) + log_likelihoods
        log_posterior -= self.log_total
        return np.exp(log_posterior, out=log_posterior)

    def _with_dependent_terms(self) -> Iterator[Weighted]:
        """The subsets that matter and have such terms. Each needs a fit of its own for the shortest coefficients."""
        for start, stop in self.heavy_blocks("Averaging coefficients"):
            block = Block(self.elimination, start)
            log_posterior = self.joint(start, stop) - self.log_total
            is_chosen = torch.from_numpy(block.ranks() < block.widths()) & (log_posterior > self.floor)
            yield start + is_chosen.nonzero()[:, 0], log_posterior[is_chosen]

    @once
    def moments(self) -> Moments:
        """Those of the coefficients, averaged over the subsets."""
        listed = [] if self.design.independent else moments_by_listing(self, self._with_dependent_terms)

        def of_block(start: int) -> Moments:
            block = Block(self.elimination, start)
            residuals, log_likelihoods = self._fit(block)
            noises = noise_variance(residuals, self.problem.rows)
            return block.moments(self.stacked, self._chances(start, log_likelihoods), noises)

        parts = self._each_block(of_block, self.heavy_blocks(""), "Averaging coefficients")
        return reduce(lambda total, part: pooled([total, part]), chain(listed, parts))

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
            if not self.design.independent:  # A new row need not keep to the training terms' dependence.
                return by_listing.log_prob(y)
            # A new row moves the means too, which is the same as adding this multiple of its deviation from them.
            deviations = (self.regression.joined(inputs, y) - self.sums.means).numpy() * math.sqrt(rows / (rows + 1))
            with_each = (np.vstack([self.stacked, deviation]) for deviation in deviations)
            return self._log_evidences(with_each, len(inputs), rows + 1) - self.log_evidence

        return Prediction(len(inputs), moments, log_prob, lambda n: self.draw_labels(inputs, n), by_listing.cdf)

    def _log_evidences(self, data_sets: Iterable[np.ndarray], count: int, rows: int) -> Tensor:
        """The log evidence of each of `count` sets of so many rows, given as `Sums.stacked` would have them."""
        operations = PASSES_A_ROW * self.elimination.operations * count
        self.afford(f"one pass for each of {count:,} rows over", self.size, operations)
        remaining = iter(data_sets)
        totals = []
        while batch := list(islice(remaining, ROWS_AT_ONCE)):
            masses = self._each_block(partial(self._log_masses, batch, rows), self.blocks, "Rows")
            totals.append(reduce(np.logaddexp, masses))
        return double(np.concatenate(totals)) - self.log_normaliser

    def _log_masses(self, data_sets: Sequence[np.ndarray], rows: int, start: int) -> np.ndarray:
        """For each set of rows, the log total of the joint in a block."""
        block = Block(self.elimination, start)
        log_weights = self._log_weights(start)
        of_prior = self._log_prior_volumes(block)
        masses = np.empty(len(data_sets))
        for position, stacked in enumerate(data_sets):
            residuals = block.fit(stacked)
            log_likelihoods = self._log_marginal(rows, of_prior - block.log_determinants(), residuals)
            peak, scaled = _below_peak(log_weights + log_likelihoods)
            masses[position] = peak + math.log(scaled.sum())
        return masses

    def log_evidence_without(self) -> Tensor:
        if self.size * self.hypotheses.width < FEW_FITS:
            return super().log_evidence_without()
        rows = with_ones(self.regression.joined(self.problem.x, self.problem.y))
        without_each = (np.vstack([about_means(factor), self.prior_rows]) for factor in factors_without(rows))
        return self._log_evidences(without_each, len(rows), len(rows) - 1)


def _below_peak(log_terms: np.ndarray) -> tuple[float, np.ndarray]:
    """The largest term, and in place of each its ratio to that. If all are zero, the ratios are 1."""
    peak = log_terms.max()
    if not math.isfinite(peak):
        return peak, np.ones_like(log_terms)
    log_terms -= peak
    return peak, np.exp(log_terms, out=log_terms)
