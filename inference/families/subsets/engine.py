"""Every regression in H, in blocks that are fitted together."""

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
from epicurus.inference.cache import Key
from epicurus.inference.enumeration import MOST_KEPT, Enumeration
from epicurus.inference.resources import Resources, by_draws, spans
from epicurus.models.bound import BoundModel
from epicurus.models.distributions import Prediction, Predictive
from epicurus.models.errors import OverBudget, amount
from epicurus.models.families.subsets.design import SubsetSet
from epicurus.models.families.subsets.factors import about_means, factors_without, shortened, with_ones
from epicurus.models.families.subsets.logistic import Logistic, LogisticRegression
from epicurus.models.families.subsets.regression import MATRICES_A_FIT, GPrior, SubsetRegression
from epicurus.models.logspace import double
from epicurus.models.runtime import once
from epicurus.models.settings import narrow

from .averages import walked_moments
from .descent import OPERATIONS_A_DESCENT, Descent, Part, whole_of
from .elimination import Block, Elimination
from .layout import Fits, below_peak
from .moments import (
    FEWEST_FOR_VARIANCE,
    OPERATIONS_A_FIT,
    Moments,
    Weighted,
    differ_well,
    moments_by_listing,
    noise_variance,
    pooled,
)
from .rows.ratios import Ratios
from .sizes import goes_by_size, log_weights_by_size
from .walk import Walk

Answer = TypeVar("Answer")

PASSES_A_ROW = 2
"""With a row removed, a pass needs determinants too, and takes as long as this many."""
FEW_FITS = 3000
"""Below this many subsets × columns, fitting each subset by itself is quicker than compiling a kernel."""
OPERATIONS_A_LABEL = 100
"""For its distribution under one subset."""
MOST_NUMBERED = 2**60
"""Subsets are numbered by one int64."""
MOST_FLAGS = 1 << 23
"""In the codes that a prior is given at once."""
ROWS_AT_ONCE = 256
"""Rows whose factors are held together, and share a block's prior."""


class SubsetEngine(Enumeration[Tensor]):
    """It takes any prior. A block is a range of numbers, which the `layout` fits together."""

    name = "subsets"
    likelihoods = (GPrior, Logistic)  # The second is only to say why not, before the size is objected to.
    problem: BoundModel
    hypotheses: SubsetSet

    def __init__(self, problem: BoundModel, resources: Resources) -> None:
        if isinstance(problem.bound_likelihood, LogisticRegression):
            raise problem.bound_likelihood.refusal()
        self.regression = narrow(problem.bound_likelihood, SubsetRegression)
        self.design = self.regression.hypotheses.design
        self.layout = _layout_within(self.regression.hypotheses, resources)
        self.g = double(self.regression.g)
        self.sums = self.regression.sums(problem.x, problem.y)
        self.stacked = self.sums.stacked.numpy(force=True)
        self.prior_rows = self.regression.prior_rows(problem.x.device).numpy(force=True)
        self.has_all_rows = torch.equal(problem.x, self.design.x) and problem.examples == self.design.rows
        self.is_by_size = goes_by_size(problem.model.prior)
        self.descent = self._descent()
        # The cache has the likelihoods, and such a prior is added again in no time.
        self.keeps_scores = not (self.descent and self.is_by_size)
        self._tallies: np.ndarray | None = None  # Within each block, if scoring found them on its way.
        super().__init__(problem, resources)

    def _descent(self) -> Descent | None:
        """It finds no determinants, so it needs all the rows."""
        layout = self.layout
        is_suited = self.has_all_rows and isinstance(layout, Elimination) and Descent.suits(layout)
        return Descent(narrow(layout, Elimination), self.regression, self.stacked) if is_suited else None

    def plan(self) -> list[tuple[int, int]]:
        return spans(self.size, self.layout.lanes)

    def _each_block(
        self, work: Callable[[int], Answer], blocks: Iterable[tuple[int, int]], what: str
    ) -> Iterator[Answer]:
        """`work` on the first number of each block. Only the priors by size are known to be safe in threads."""
        starts = [start for start, _ in blocks]
        if self.is_by_size:
            return self.resources.in_threads(work, starts, what)
        return map(work, self.resources.track(starts, what))

    def _log_prior_volumes(self, block: Fits) -> np.ndarray:
        """The log determinant of the prior's precision in each subset."""
        block.fit(self.prior_rows)
        return block.log_determinants()

    def _fit(self, block: Fits) -> tuple[np.ndarray, np.ndarray]:
        """Each subset's residual and its log likelihood."""
        if self.has_all_rows:
            # The posterior's precision is then 1 + g times the prior's, so the determinants follow from the rank.
            residuals = block.fit(self.stacked)
            log_shrinkage = block.ranks() * -math.log1p(self.g.item())
        else:
            of_prior = self._log_prior_volumes(block)
            residuals = block.fit(self.stacked)
            log_shrinkage = of_prior - block.log_determinants()
        return residuals, self._log_marginal(self.problem.examples, log_shrinkage, residuals)

    def _log_marginal(self, rows: int, log_shrinkage: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):  # With under two rows there is no residual.
            return self.regression.log_marginal(rows, log_shrinkage, np.log(residuals))

    def _log_likelihoods(self, start: int) -> np.ndarray:
        """Those of a block."""

        def fit() -> np.ndarray:
            return self.descent.log_likelihoods(start) if self.descent else self._fit(self.layout.block(start))[1]

        if self.size > MOST_KEPT:
            return fit()
        return self.resources.cache.get(Key[np.ndarray](("subsets", self.g.item(), start)), fit)

    def _slopes_in_g(self, start: int, stop: int) -> np.ndarray:
        """The derivative of each log likelihood in a block."""
        g = self.g.item()
        rows = self.problem.examples
        if rows < 2:
            return np.zeros(stop - start)
        if self.has_all_rows:
            block = self.layout.block(start)
            explained = self.sums.label_squares.item() / block.fit(self.stacked) - 1
            return ((rows - 1) * explained / g - block.ranks()) / (2 * (1 + g))
        pieces = torch.arange(start, stop).split(max(self.cells // self.problem.cells, 1))
        return np.concatenate([self.regression.slopes_in_g(self.codes(each), self.sums) for each in pieces])

    @once
    def _log_weights_by_size(self) -> Tensor:
        return log_weights_by_size(self.hypotheses, self.log_prior_weights)

    def _log_weights(self, start: int) -> np.ndarray:
        """The prior's in a block, with no gradient."""
        if self.is_by_size:
            return self.layout.by_size(start, self._log_weights_by_size.numpy(force=True))
        return self._listed_weights(start).numpy(force=True)

    def _listed_weights(self, start: int) -> Tensor:
        index = torch.arange(start, min(start + self.layout.lanes, self.size))
        pieces = index.split(max(MOST_FLAGS // self.hypotheses.width, 1))
        return torch.cat([self.log_prior_weights(self.codes(each)) for each in pieces])

    def terms(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        if self.is_by_size:
            log_weights = self.layout.by_size(start, self._log_weights_by_size)
        else:
            log_weights = self._listed_weights(start)
        log_likelihoods = torch.from_numpy(self._log_likelihoods(start))
        return log_weights, with_gradients(log_likelihoods, [self.g], lambda: [self._slopes_in_g(start, stop)])

    def _score_blocks(self) -> tuple[Tensor, ...]:
        """Where no gradient is wanted and the prior goes by size, the blocks are scored in threads."""
        if not self.is_by_size or self.g.requires_grad or self._log_weights_by_size.requires_grad:
            return super()._score_blocks()
        by_size = self._log_weights_by_size.numpy()
        tallies = np.empty((len(self.blocks), self.hypotheses.width))

        def summary(start: int) -> list[float]:
            log_likelihoods = self._log_likelihoods(start)
            if self.scores is not None:
                kept = self.scores.numpy()[start : start + len(log_likelihoods)]
                np.add(self._log_weights(start), log_likelihoods, out=kept)
            best, likeliest, total, tally = self.layout.summary(start, log_likelihoods, by_size)
            tallies[start // self.layout.lanes] = tally / total
            counts = self.layout.size_counts(start)
            prior_mass = np.logaddexp.reduce(by_size[counts > 0] + np.log(counts[counts > 0]))
            return [best + math.log(total), prior_mass, best, likeliest]

        summaries = self._each_block(summary, self.blocks, "Scoring hypotheses")
        self._tallies = tallies
        return self.checked(double(list(summaries)))

    def tally(self) -> Tensor:
        if self._tallies is not None:
            return double(np.exp(self.masses - self.log_total) @ self._tallies)
        starts = (start for start, _ in self.heavy_blocks("Inclusion probabilities"))
        tallies = (self.layout.tally(start, self._chances(start, self._log_likelihoods(start))) for start in starts)
        return double(sum(tallies))

    def _chances(self, start: int, log_likelihoods: np.ndarray) -> np.ndarray:
        """The posterior probabilities of a block."""
        log_posterior = self._log_weights(start) + log_likelihoods
        log_posterior -= self.log_total
        return np.exp(log_posterior, out=log_posterior)

    def _with_dependent_terms(self, elimination: Elimination) -> Iterator[Weighted]:
        """The subsets that matter and have such terms. Each needs a fit of its own for the shortest coefficients."""
        for start, stop in self.heavy_blocks("Averaging coefficients"):
            block = Block(elimination, start)
            log_posterior = self.joint(start, stop) - self.log_total
            is_chosen = torch.from_numpy(block.ranks() < block.widths()) & (log_posterior > self.floor)
            yield start + is_chosen.nonzero()[:, 0], log_posterior[is_chosen]

    @once
    def moments(self) -> Moments:
        """Those of the coefficients, averaged over the subsets."""
        layout = self.layout
        if isinstance(layout, Walk):
            return walked_moments(self, layout)
        blocks = self.heavy_blocks("")
        if self.descent and differ_well(self.stacked[:, :-1][:, self.design.varies.numpy()]):
            return whole_of(self._each_block(partial(self._part, self.descent), blocks, "Averaging coefficients"))
        dependent = partial(self._with_dependent_terms, layout)
        listed = [] if self.design.independent else moments_by_listing(self, dependent)

        def of_block(start: int) -> Moments:
            block = Block(layout, start)
            residuals, log_likelihoods = self._fit(block)
            noises = noise_variance(residuals, self.problem.examples)
            return block.moments(self.stacked, self._chances(start, log_likelihoods), noises)

        parts = self._each_block(of_block, blocks, "Averaging coefficients")
        return reduce(lambda total, part: pooled([total, part]), chain(listed, parts))

    def _part(self, descent: Descent, start: int) -> Part:
        log_weights = self._log_weights_by_size.numpy(force=True) if self.is_by_size else self._log_weights(start)
        return descent.part(start, log_weights - self.log_total, self.is_by_size)

    def _predictives(self, inputs: Tensor, floor: float) -> Iterator[tuple[Tensor, Predictive]]:
        """Each subset is fitted to the sums, so the training rows cost nothing."""
        terms = self.hypotheses.most_terms + 1
        cells = self.hypotheses.width + terms * (len(inputs) + MATRICES_A_FIT * len(self.stacked))
        each = OPERATIONS_A_FIT + OPERATIONS_A_LABEL * len(inputs)
        if not self.resources.allows(self.size * each):
            self.afford(f"predicting {len(inputs):,} rows with", self.heavy_count(floor), each, "predict(x)")
        for index, log_posterior in self.weighted(floor, cells, "Predicting"):
            codes = self.codes(index).cpu()
            yield log_posterior[:, None].cpu(), self.regression.next_label(codes, self.sums, inputs)

    def predict(self, inputs: Tensor) -> Distribution:
        by_listing = narrow(super().predict(inputs), Distribution)
        rows = self.problem.examples
        if rows < FEWEST_FOR_VARIANCE:
            return by_listing

        def moments() -> tuple[Tensor, Tensor]:
            labels = self.regression.labels
            shift, of_coefficients = self.moments.linear(inputs - self.sums.means[:-1])
            variance = of_coefficients + self.moments.noise * (1 + 1 / rows)
            return labels.location + labels.scale * (self.sums.means[-1] + shift), labels.scale**2 * variance

        def log_prob(y: Tensor) -> Tensor:
            # A new row need not keep to the training terms' dependence.
            if self._is_small or not self.design.independent:
                return by_listing.log_prob(y)
            return self._ratios(self.regression.joined(inputs, y), 1).with_each()

        return Prediction(len(inputs), moments, log_prob, lambda n: self.draw_labels(inputs, n), by_listing.cdf)

    @property
    def _is_small(self) -> bool:
        return self.size * self.hypotheses.width < FEW_FITS

    def _ratios(self, rows: Tensor, sign: int) -> Ratios:
        return Ratios(self, self.layout, self.regression, self.sums, rows, sign)

    def log_evidence_without(self) -> Tensor:
        if self._is_small:
            return super().log_evidence_without()
        rows = self.regression.joined(self.problem.x, self.problem.y)
        without = torch.full((len(rows),), math.nan, dtype=torch.float64)
        # Which terms add something is for all the training inputs to say.
        if self.problem.examples >= FEWEST_FOR_VARIANCE and (self.has_all_rows or self.design.independent):
            without = self.log_evidence + self._ratios(rows, -1).without_each()
        is_unsound = without.isnan()
        if is_unsound.any():
            without[is_unsound] = self._refitted_without(rows, is_unsound)
        return without

    def _refitted_without(self, rows: Tensor, chosen: Tensor) -> Tensor:
        """The log evidence without each chosen row, by a pass over the subsets that subtracts nothing."""
        count = int(chosen.sum())
        job = f"one pass for each of {count:,} rows over {amount(self.size)} hypotheses"
        operations = PASSES_A_ROW * self.layout.operations * count * self.size
        self.resources.check(job, by_draws("loo()"), operations)
        counts = self.problem.counts
        weighted = with_ones(rows, counts)
        factors = factors_without(weighted[chosen], shortened(weighted[~chosen]))
        if counts is not None:  # Each row's other copies go back in.
            factors = map(torch.vstack, zip(factors, with_ones(rows, counts - 1)[chosen]))
        data_sets = (np.vstack([about_means(factor), self.prior_rows]) for factor in factors)
        totals = []
        while batch := list(islice(data_sets, ROWS_AT_ONCE)):
            totals.append(reduce(np.logaddexp, self._each_block(partial(self._log_masses, batch), self.blocks, "Rows")))
        return double(np.concatenate(totals)) - self.log_normaliser

    def _log_masses(self, data_sets: Sequence[np.ndarray], start: int) -> np.ndarray:
        """For each set of one row fewer, as `Sums.stacked` would have it, the log total of the joint in a block."""
        block = self.layout.block(start)
        log_weights = self._log_weights(start)
        of_prior = self._log_prior_volumes(block)
        masses = np.empty(len(data_sets))
        for position, stacked in enumerate(data_sets):
            residuals = block.fit(stacked)
            log_shrinkage = of_prior - block.log_determinants()
            peak, scaled = below_peak(
                log_weights + self._log_marginal(self.problem.examples - 1, log_shrinkage, residuals)
            )
            masses[position] = peak + math.log(scaled.sum())
        return masses


def _advice(subsets: SubsetSet) -> str:
    return f"{'use a smaller' if subsets.is_limited else 'set'} max_size, or approximate with ep.sample"


def _layout_within(subsets: SubsetSet, resources: Resources) -> Elimination | Walk:
    """The layout, unless scoring the subsets would be past a limit."""
    job = f"scoring {amount(subsets.count)} hypotheses"
    if subsets.count > MOST_NUMBERED:
        raise OverBudget(f"{job} is past any budget: {_advice(subsets)}")
    layout = Walk(subsets) if subsets.is_limited else Elimination(subsets)
    each = OPERATIONS_A_DESCENT if isinstance(layout, Elimination) and Descent.suits(layout) else layout.operations
    resources.check(job, _advice(subsets), subsets.count * math.ceil(each), layout.memory)
    return layout
